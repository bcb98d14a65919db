"""Reads and writes scripts.

`files.py` turns a file into text. `reader.py` offers that text to each format, which has a module
of its own. The format that accepts it turns its *rows*, the lines of the file, into *lines*: what
one speaker says, or one stage direction. `cues.py` splits those into the cues that the studio uses.

Every format has `evidence.py` judge which of its *labels* are speakers. `speakers.py` holds the
person's corrections of that, and `summary.py` tells the person how the script was read.
"""
