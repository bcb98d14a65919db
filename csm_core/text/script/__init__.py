"""Reading and writing scripts."""
