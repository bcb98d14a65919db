"""A recording from which a voice is being cut. It goes as deleted things do."""

import math
from pathlib import Path

from csm_core.audio.files import open_audio
from csm_core.audio.level import as_context
from csm_core.audio.samples import Samples, between
from csm_core.errors import InputError
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.recorded import WHOLE_SAMPLES, WHOLE_SECONDS, excerpt


def add_clip(workspace: Workspace, path: Path, name: str) -> tuple[str, float]:
    """Returns its stored file, and how many of its first seconds to suggest."""
    with open_audio(path, name, folder=path.parent) as decoded:
        audio = as_context(decoded, name)
        return workspace.files.put_audio(audio), math.ceil(
            10 * len(excerpt(audio)) / SAMPLE_RATE
        ) / 10


def part_of(workspace: Workspace, clip: str, start: float, stop: float) -> Samples:
    whole = workspace.files.audio(clip)
    first, last = (int(min(max(at * SAMPLE_RATE, 0), len(whole))) for at in (start, stop))
    if not SAMPLE_RATE <= last - first <= WHOLE_SAMPLES:
        raise InputError(
            f"Choose at least a second of the recording, and {WHOLE_SECONDS} at most. "
            f"It lasts {len(whole) / SAMPLE_RATE:.1f}."
        )
    return between(whole, first, last)
