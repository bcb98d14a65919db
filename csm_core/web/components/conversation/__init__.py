"""The conversation, with its composer and its player."""
