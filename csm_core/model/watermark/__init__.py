"""Resemble's Perth watermark: a small network that shapes the spectrum below 2 kHz."""
