"""The Synthesizer: plain requests in, events out, wherever the model runs."""
