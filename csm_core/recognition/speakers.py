"""Loads the speaker model on first use, and tells whether a take has the wrong voice."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from csm_core import bundled
from csm_core.errors import LoadError
from csm_core.jobs import Jobs, Steps
from csm_core.recognition.clustering import are_different_people
from csm_core.recognition.embeddings import SpeechWindows
from csm_core.recognition.on_demand import ModelOnDemand

if TYPE_CHECKING:
    from csm_core.recognition.voice_encoder import VoiceEncoder

WEIGHTS_FILE = "ve.safetensors"
#: What a person is told if the model fails to load.
WITHOUT_THE_MODEL = (
    "The speaker model can't be loaded, so people in a recording aren't told apart, and takes "
    "aren't checked for their voice."
)
#: A take is doubted if it is this many times as far from its own voice as from another.
MIN_DISTANCE_RATIO = 1.1
MIN_SPEECH_STEPS = 20  # steps of 32 ms; shorter speech is too little to identify a voice


class SpeakerModel:
    """Provides the voice encoder, by which people are told apart."""

    def __init__(self, name: str | None, jobs: Jobs) -> None:
        self.name = name or bundled.SPEAKER_MODEL
        self._model = ModelOnDemand(
            jobs, self.name, [WEIGHTS_FILE], _load_encoder, WITHOUT_THE_MODEL
        )

    @property
    def status(self) -> str:
        """Why the last attempt to load the model failed, or an empty string."""
        return self._model.failure

    def encoder(self) -> Steps["VoiceEncoder | None"]:
        """Wait for the model, as steps of a job. Return None if it can't be loaded."""
        try:
            return (yield from self._model.get())
        except LoadError:
            return None

    def retry(self) -> None:
        """Let the next job try to load the model at once, if that has failed."""
        self._model.retry()


def _load_encoder(folder: Path) -> "VoiceEncoder":
    from csm_core.recognition.voice_encoder import VoiceEncoder

    return VoiceEncoder(folder / WEIGHTS_FILE)


def mistaken_speaker(
    take: SpeechWindows, speaker: int, voices: Mapping[int, SpeechWindows]
) -> int | None:
    """Return the other speaker whose voice a take has, or None if it passes for its own speaker's.

    Two speakers whose voices sound alike are never mistaken for each other.
    """
    voices = {number: voice for number, voice in voices.items() if len(voice.spans)}
    if speaker not in voices or take.steps.max(initial=0) < MIN_SPEECH_STEPS:
        return None
    distances = {number: 1 - take.mean @ voice.mean for number, voice in voices.items()}
    nearest = min(distances, key=lambda number: distances[number])
    is_nearer_to_another = distances[speaker] > MIN_DISTANCE_RATIO * distances[nearest]
    if is_nearer_to_another and are_different_people(voices[speaker], voices[nearest]):
        return nearest
    return None
