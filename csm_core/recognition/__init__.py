"""Speech recognition: Whisper, and the jobs that use it."""
