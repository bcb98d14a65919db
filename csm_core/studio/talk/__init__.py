"""Talking with the studio: who has the floor, the words of an answer, and its sound."""
