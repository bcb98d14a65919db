"""Reads, writes and levels audio. Nothing here knows of a model."""
