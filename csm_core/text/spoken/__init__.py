"""The spoken form of a text."""
