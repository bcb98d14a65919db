"""Recordings as turns: they are added, split, transcribed, cut and joined."""
