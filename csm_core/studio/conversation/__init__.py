"""What a conversation is, and the rules for changing it."""
