"""Finds, checks, reads and converts a model's files."""
