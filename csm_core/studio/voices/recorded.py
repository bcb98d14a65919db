"""Makes the takes that are recordings, whole or cut from a longer one."""

import time

from csm_core.audio.level import MARGIN, WINDOW, levelled, outline, split_at_pauses
from csm_core.audio.samples import Samples, between
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.schema import Piece, Source, StoredTake
from csm_core.studio.store.files import Files

WHOLE_SECONDS = 35  # a recording up to this is heard whole
WHOLE_SAMPLES = WHOLE_SECONDS * SAMPLE_RATE + 2 * (MARGIN + 2 * WINDOW)  # once it has margins
EXCERPT_SECONDS = 20


def excerpt(audio: Samples) -> Audio:
    """What the model hears of a recording: all of it, or its opening up to a pause."""
    if len(audio) <= WHOLE_SAMPLES:
        return audio[:]
    return next(split_at_pauses(audio[: 2 * EXCERPT_SECONDS * SAMPLE_RATE], EXCERPT_SECONDS))


def recorded_take(files: Files, turn_id: str, audio: Samples, text: str = "") -> StoredTake:
    heard = len(excerpt(audio))
    return StoredTake(
        turn=turn_id,
        made=time.time(),
        text=text,
        audio=files.put_audio(audio),
        samples=len(audio),
        outline=outline(audio),
        pieces=(Piece(text="", start=0, stop=heard),) * (heard < len(audio)),
    )


def source_of(take: StoredTake) -> Source:
    return take.source or Source(audio=take.audio, start=0)


def cut_take(
    files: Files, turn_id: str, source: Source, samples: int, text: str, original: str | None
) -> StoredTake:
    """Levelled by itself, since one person is often further from the microphone."""
    audio = levelled(between(files.audio(source.audio), source.start, source.start + samples))
    return recorded_take(files, turn_id, audio, text).replace(source=source, original=original)
