"""How a recording is transcribed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WhisperOptions:
    size: str = "base"
    language: str | None = "en"  # None: Whisper detects it
    task: str = "transcribe"
