"""The CPU's fast path: int8 weights, int16 activations, and kernels that numba compiles.

parallel.py explains the `counters` and the `cursor` that the kernels pass around, and tile.py the
panels in which matrices are stored. `-(-a // b)` is a division that rounds up.
"""
