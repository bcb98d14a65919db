"""A conversation as audio, captions or a project file."""
