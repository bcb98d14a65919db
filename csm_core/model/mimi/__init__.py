"""Mimi, Kyutai's codec, which turns 24 kHz audio into frames of codes and back."""
