"""The Synthesizer, which takes plain requests and yields speech, wherever the model runs."""
