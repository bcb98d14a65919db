"""The library of voices, and recorded turns."""
