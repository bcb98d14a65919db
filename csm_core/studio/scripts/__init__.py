"""Applies scripts to stored conversations, with the voices that their names stand for."""
