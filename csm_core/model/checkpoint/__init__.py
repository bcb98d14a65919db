"""Finding, reading and converting a model's files."""
