"""Turns typed text into the words that a speaker would say. `spoken_form.py` runs the rules."""
