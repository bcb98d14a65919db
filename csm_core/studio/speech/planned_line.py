"""A line that is ready to be spoken: its spans, its context, and the request that it answers."""

from dataclasses import dataclass, replace

from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.requests import TakeRequest
from csm_core.studio.conversation.take import Generation, StoredTake
from csm_core.studio.speech.context import ContextItem
from csm_core.studio.speech.openings import KeptOpening
from csm_core.synthesis.request import SpanRequest, reseed


@dataclass(frozen=True)
class PlannedLine:
    """All that is needed to synthesize one take of a turn, and to store it."""

    request: TakeRequest
    turn: Turn  # as it was when the line was planned
    speaker: int  # their number in the cast
    position: int  # the turn's index in the conversation
    text: str  # as it is typed
    spans: list[SpanRequest]
    context: list[ContextItem]  # what the model hears before the line
    reproduces: Generation | None = None  # set to reuse an earlier take's sampling settings
    is_alone: bool = False  # its context is only its speaker's reference
    kept: KeptOpening | None = None  # set if the line continues the opening of an earlier take

    @property
    def characters(self) -> int:
        """The length of the line's spoken form."""
        return sum(len(span.text) for span in self.spans)

    def reseeded(self, label: str) -> "PlannedLine":
        """Return the line with other seeds, which are derived from its own and the label."""
        spans = [replace(span, seed=reseed(span.seed, label)) for span in self.spans]
        return replace(self, spans=spans)


def spans_of(take: StoredTake, speaker: int) -> list[SpanRequest]:
    """Return the spans from which a generated take was made, with their seeds and pauses."""
    (_, lead), *parts = take.parts
    spans = []
    for index, (piece, (text, pause)) in enumerate(zip(take.pieces, parts, strict=True)):
        span = SpanRequest(
            speaker=speaker,
            text=text,
            seed=piece.seed or 0,
            ends_line=index == len(parts) - 1,
            lead=lead.amount if index == 0 else 0.0,
            pause=pause,
        )
        spans.append(span)
    return spans
