"""The speaker model, loaded when it is first needed, and what it can tell of a take's voice."""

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
WITHOUT_THE_MODEL = (
    "The speaker model can't be loaded, so people in a recording aren't told apart, and takes "
    "aren't checked for their voice."
)
FURTHER = 1.1  # from its own voice than from another, for a take to be doubted
SHORTEST = 20  # steps of speech whose voice can be told


class SpeakerModel:
    def __init__(self, name: str | None, jobs: Jobs) -> None:
        self.name = name or bundled.SPEAKER_MODEL
        self._model = ModelOnDemand(jobs, self.name, [WEIGHTS_FILE], _encoder_in, WITHOUT_THE_MODEL)

    @property
    def status(self) -> str:
        """Why the model can't be had, or nothing if it can."""
        return self._model.failure

    def encoder(self) -> Steps["VoiceEncoder | None"]:
        """Wait for the model, as steps of a job. Return None if it can't be had."""
        try:
            return (yield from self._model.get())
        except LoadError:
            return None

    def retry(self) -> None:
        self._model.retry()


def _encoder_in(folder: Path) -> "VoiceEncoder":
    from csm_core.recognition.voice_encoder import VoiceEncoder

    return VoiceEncoder(folder / WEIGHTS_FILE)


def sounds_like(
    take: SpeechWindows, speaker: int, voices: Mapping[int, SpeechWindows]
) -> int | None:
    """Another speaker, if the take is more like them. Those who sound alike are never mistaken."""
    voices = {who: voice for who, voice in voices.items() if len(voice.spans)}
    if speaker not in voices or take.steps.max(initial=0) < SHORTEST:
        return None
    distances = {who: 1 - take.mean @ voice.mean for who, voice in voices.items()}
    nearest = min(distances, key=distances.__getitem__)
    is_other = distances[speaker] > FURTHER * distances[nearest]
    return nearest if is_other and are_different_people(voices[speaker], voices[nearest]) else None
