"""Reading and writing scripts. `reader.py` lists the formats, each of which has a file."""
