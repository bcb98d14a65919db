"""Handles text as people type it: its spoken form, its sentences, its captions, and scripts."""
