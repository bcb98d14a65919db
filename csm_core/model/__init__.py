"""The networks and their weights: CSM, the Mimi codec and the watermark.

A *line* is one sequence of a batch: a line of speech with its context. A *row* is one position of
that sequence, which holds a text token or a frame. A *frame* is 80 ms of sound, as one *code* from
each of the codec's codebooks.

Shapes use these letters: B lines, T rows, D width, H heads, K codebooks, V codes in a codebook.
"""
