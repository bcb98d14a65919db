"""A take that is redone from a word: what stays of it, and the spans that continue it."""

from dataclasses import dataclass, replace

import numpy as np

from csm_core.errors import InputError
from csm_core.rates import FRAME_SAMPLES, SAMPLE_RATE, Audio
from csm_core.studio.conversation.requests import Continue
from csm_core.studio.conversation.take import Piece
from csm_core.studio.conversation.word_times import normalized_word
from csm_core.studio.recordings.words import TurnWords
from csm_core.studio.speech.context import frames_in
from csm_core.synthesis.request import SpanRequest


@dataclass(frozen=True, eq=False)
class Kept:
    audio: Audio
    pieces: list[Piece]  # that stay whole
    start: int  # of the piece that is continued

    @property
    def open_end(self) -> Audio:
        """In whole frames, of which the last ends where the new speech begins."""
        sound = self.audio[self.start :]
        return np.pad(sound, (-len(sound) % FRAME_SAMPLES, 0))


def check_word(written: list[str], word: int) -> None:
    if not 0 <= word < len(written):
        raise InputError("The turn has no such word. It may have been changed in another tab.")


def opening_before(words: TurnWords, word: int, to_say: str) -> Continue | None:
    """None if nothing would stay. Where earlier words have been changed, it ends at the first."""
    check_word(words.written, word)
    new = to_say.split()
    pairs = enumerate(zip(words.said, new, strict=False))
    same = next(
        (n for n, (old, now) in pairs if normalized_word(old.text) != normalized_word(now)),
        len(words.said),
    )
    count = min(int(words.places[word]), same, len(new) - 1)
    if count < 1:
        return None
    starts = [*(one.start for one in words.said), words.said[-1].stop][: count + 1]
    return Continue(take=words.take.id, starts=tuple(starts))


def continuing(
    opening: Continue, audio: Audio, spans: list[SpanRequest]
) -> tuple[Kept, list[SpanRequest]]:
    """`spans` are the whole line's. Returns those that are still to be spoken, if only in part."""
    pieces, first, starts = (
        list[Piece](),
        0,
        (round(spans[0].lead * SAMPLE_RATE), *opening.starts[1:]),
    )
    for span in spans[:-1]:
        if (last := first + len(span.text.split())) >= len(starts):
            break
        start, stop = starts[first], max(starts[last], starts[first] + 1)
        sound = {"start": start, "stop": stop, "frames": frames_in(stop - start)}
        pause = {"pause": span.pause.amount, "is_relative": span.pause.is_relative}
        pieces.append(Piece.model_validate({"text": span.text} | sound | pause))
        first = last
    head, *rest = spans[len(pieces) :]
    return Kept(audio, pieces, min(starts[first], len(audio))), [replace(head, lead=0), *rest]
