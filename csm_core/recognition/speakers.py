"""The speaker model, loaded when it is first needed, and what it can tell of a take's voice."""

import logging
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from csm_core import bundled
from csm_core.jobs import JobRunner
from csm_core.recognition.clustering import are_apart
from csm_core.recognition.download import RETRY_SECONDS, fetch
from csm_core.recognition.voiceprints import Windows

if TYPE_CHECKING:
    from csm_core.recognition.voice_encoder import VoiceEncoder

log = logging.getLogger(__name__)
FURTHER = 1.1  # from its own voice than from another, for a take to be doubted
SHORTEST = 20  # steps of speech whose voice can be told


class SpeakerModel:
    def __init__(self, name: str | None, jobs: JobRunner) -> None:
        self.name, self._jobs = name or bundled.SPEAKER_MODEL, jobs
        #: Why it can't be had; else empty.
        self.status = ""
        self._encoder: VoiceEncoder | None = None
        self._next_try = 0.0

    def encoder(self) -> "VoiceEncoder | None":
        """For a job of `jobs`."""
        from csm_core.recognition.voice_encoder import FILE, VoiceEncoder

        if not self._encoder and time.monotonic() >= self._next_try:
            try:
                self._encoder = VoiceEncoder(fetch(self.name, [FILE], None, self._jobs) / FILE)
                self.status = ""
            except Exception as error:  # a damaged file raises many kinds
                was_told, self._next_try = self.status, time.monotonic() + RETRY_SECONDS
                self.status = (
                    "The speaker model can't be loaded, so people in a recording aren't told "
                    f"apart, and takes aren't checked for their voice. {error}"
                )
                if not was_told:
                    log.warning("%s", self.status)
        return self._encoder

    def retry(self) -> None:
        self._next_try = 0


def sounds_like(take: Windows, speaker: int, voices: Mapping[int, Windows]) -> int | None:
    """Another speaker, if the take is more like them. Those who sound alike are never mistaken."""
    voices = {who: voice for who, voice in voices.items() if len(voice.spans)}
    if speaker not in voices or take.steps.max(initial=0) < SHORTEST:
        return None
    distances = {who: 1 - take.mean @ voice.mean for who, voice in voices.items()}
    nearest = min(distances, key=distances.__getitem__)
    is_other = distances[speaker] > FURTHER * distances[nearest]
    return nearest if is_other and are_apart(voices[speaker], voices[nearest]) else None
