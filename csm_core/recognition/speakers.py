"""Loads the speaker model on first use, and tells whether a take has the wrong voice."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from csm_core import bundled
from csm_core.audio.files import load_audio
from csm_core.errors import LoadError
from csm_core.jobs import Jobs, Steps
from csm_core.model.checkpoint.repository import damaged_file_error
from csm_core.recognition.embeddings import Embedding, are_one_person
from csm_core.recognition.on_demand import ModelOnDemand

if TYPE_CHECKING:
    from csm_core.recognition.voice_encoder import VoiceEncoder

MODEL_FILE = "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
#: What a person is told if the model fails to load.
WITHOUT_THE_MODEL = (
    "The speaker model can't be loaded, so people in a recording aren't told apart, and takes "
    "aren't checked for their voice."
)
#: A take is doubted if its similarity to another voice exceeds that to its own by this much.
MIN_SIMILARITY_LEAD = 0.1


class SpeakerModel:
    """Provides the voice encoder, by which people are told apart."""

    def __init__(self, name: str | None, jobs: Jobs) -> None:
        self.name = name or bundled.SPEAKER_MODEL
        self._model = ModelOnDemand(jobs, self.name, [MODEL_FILE], _load_encoder, WITHOUT_THE_MODEL)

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

    path = folder / MODEL_FILE
    try:
        encoder = VoiceEncoder(path)
    except RuntimeError as error:
        raise damaged_file_error(path, error) from error
    if not _tells_built_in_voices_apart(encoder):
        raise LoadError(
            f"{path.name} can't tell the built-in voices apart, so it isn't the right model. "
            f"Delete {path.resolve()} and download it again."
        )
    return encoder


def _tells_built_in_voices_apart(encoder: "VoiceEncoder") -> bool:
    """Test that the first half of each built-in clip matches its second half, and no other's."""
    halves: list[tuple[Embedding, Embedding]] = []
    for path in bundled.asset("voices").glob("*.flac"):
        first, second = map(encoder.voice_in, np.array_split(load_audio(path), 2))
        if first is None or second is None:
            return False
        halves.append((first, second))
    return all(
        are_one_person(first, second) == (first_clip == second_clip)
        for first_clip, (first, _) in enumerate(halves)
        for second_clip, (_, second) in enumerate(halves)
    )


def mistaken_speaker(take: Embedding, speaker: int, voices: Mapping[int, Embedding]) -> int | None:
    """Return the other speaker whose voice a take has, or None if it passes for its own speaker's.

    Two speakers whose voices sound alike are never mistaken for each other.
    """
    similarities = {number: float(take @ voice) for number, voice in voices.items()}
    nearest = max(similarities, key=lambda number: similarities[number])
    lead = similarities[nearest] - similarities[speaker]
    if lead > MIN_SIMILARITY_LEAD and not are_one_person(voices[speaker], voices[nearest]):
        return nearest
    return None
