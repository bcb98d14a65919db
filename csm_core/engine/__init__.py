"""Turns text and context into audio.

engine.py builds a prompt and queues it as a line. On the worker's thread, the scheduler gives each
line a slot of the cache and decides what runs next, and the runner does that on the device: it
prefills prompts, and runs the frame step. Frames go back to the caller through a Stream.
"""
