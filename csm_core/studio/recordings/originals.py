"""Reads a recording's original: the uploaded file, which may be better than the studio's copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from csm_core.audio.files import open_audio
from csm_core.audio.level import speech_span, trimmed
from csm_core.audio.samples import Samples
from csm_core.errors import InputError, NotFoundError
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.take import Recording
from csm_core.studio.store.files import Files

NAME_IN_ERRORS = "The original recording"
TOLERANCE_SAMPLES = SAMPLE_RATE // 10  # how far two decoders may disagree about a file's length


@contextmanager
def open_original(files: Files, recording: Recording, rate: int) -> Iterator[Samples]:
    """Decode the original at this rate, unlevelled, and lined up with the recording's audio."""
    if not recording.original:
        raise NotFoundError("This recording has no original.")
    path = files.path(recording.original)
    with files.scratch() as folder:
        lead = recording.lead
        if lead is None:
            lead = _find_lead(path, recording.samples, folder)
        start = samples_at_rate(lead, rate)
        stop = start + samples_at_rate(recording.samples, rate)
        with open_audio(path, NAME_IN_ERRORS, folder=folder, rate=rate) as decoded:
            yield trimmed(decoded, start, stop)


def _find_lead(path: Path, expected_samples: int, scratch_folder: Path) -> int:
    """Return the sample at which a file's speech begins. Raise if its length is unexpected."""
    with open_audio(path, NAME_IN_ERRORS, folder=scratch_folder) as decoded:
        start, stop = speech_span(decoded, NAME_IN_ERRORS)
    if abs(stop - start - expected_samples) > TOLERANCE_SAMPLES:
        raise InputError(f"{NAME_IN_ERRORS} doesn't match its take.")
    return start


def samples_at_rate(samples: int, rate: int) -> int:
    """Convert a number of the studio's samples to another sample rate."""
    return round(samples * rate / SAMPLE_RATE)
