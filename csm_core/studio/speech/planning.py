"""Turns the requests at the head of a queue into lines, and those into a request to synthesize."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from csm_core import limits
from csm_core.errors import InputError, NotFoundError
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.requests import Compare, Continue, Reproduce, TakeRequest
from csm_core.studio.conversation.staleness import Staleness
from csm_core.studio.conversation.take import FollowedVoice, Generation, StoredTake
from csm_core.studio.conversation.values import digest_of
from csm_core.studio.speech.assembly import Assembler
from csm_core.studio.speech.context import ContextItem, ConversationContext
from csm_core.studio.speech.openings import Kept, continuing
from csm_core.synthesis.context_window import references_of
from csm_core.synthesis.request import ContextTurn, SpanRequest, SynthesisRequest, reseed
from csm_core.synthesis.synthesizer import ModelId


@dataclass(frozen=True)
class PlannedLine:
    request: TakeRequest
    turn: Turn
    speaker: int  # the number in the cast of the turn's speaker
    position: int
    text: str  # as it is typed
    spans: list[SpanRequest]
    heard: list[ContextItem]
    like: Generation | None  # whose sampling it uses
    is_alone: bool = False
    kept: Kept | None = None  # of the take that it continues

    def reseeded(self, change: object) -> "PlannedLine":
        spans = [replace(span, seed=reseed(span.seed, change)) for span in self.spans]
        return replace(self, spans=spans)

    @property
    def characters(self) -> int:
        return sum(len(span.text) for span in self.spans)


class Planner:
    """For one conversation as it is at one moment."""

    def __init__(self, assembler: Assembler, snapshot: Snapshot, chosen: ModelId | None) -> None:
        self.assembler, self.conversation = assembler, snapshot.conversation
        self._staleness = Staleness(snapshot, assembler.settings.pronunciations, chosen)
        self._context = ConversationContext(snapshot, self._staleness, assembler.info)

    def wants_speech(self, request: TakeRequest) -> bool:
        """Else it has been deleted or spoken meanwhile, and its take needs a check at most."""
        if not (turn := self.conversation.turns.get(request.turn)):
            return False
        take = self.conversation.chosen(turn)
        is_older = not take or take.made < request.made
        accepts = ("", "check", "context") if request.final_placement else ("", "check")
        return (request.again and is_older) or self._staleness.need(turn) not in accepts

    def unfinished(self, request: TakeRequest) -> StoredTake | None:
        turn = self.conversation.turns.get(request.turn)
        take = turn and self.conversation.chosen(turn)
        return take if take and take.unfinished else None

    def line(self, request: TakeRequest, respoken: Collection[str] = ()) -> PlannedLine:
        turn = self.conversation.turn(request.turn)
        text, like = self.conversation.text_of(turn), None
        if turn.kind != "speech" or not text:
            raise InputError("There is no text to speak. Type a line first.")
        if len(self.conversation.takes_of(turn.id)) + request.takes > limits.TAKES:
            raise InputError(f"A turn holds {limits.TAKES} takes. Insert a new turn instead.")
        speaker = self.conversation.speaker_number(turn.speaker)
        manner = request.manner
        if isinstance(manner, Reproduce):
            model = self.conversation.takes.get(manner.take)
            if not (model and (like := model.generation)):
                raise NotFoundError("Only a generated take can be reproduced.")
            text, spans = model.text, spans_of(model, speaker)
        else:
            spans = self.assembler.spans(speaker, turn.spoken or text, request.seed)
        position = self.conversation.index_of(turn.id)
        if request.placement and request.placement.since in self.conversation.turns:
            since = self.conversation.index_of(request.placement.since)
            items = self._context.in_a_section(since, position, speaker)
            heard = self.assembler.window(items, speaker)
        else:
            heard = self.heard_at(position, speaker, respoken)
        if request.keeps_voice and speaker not in references_of(heard):
            heard = self.assembler.window([*self._context.own_take(position), *heard], speaker)
        line = PlannedLine(request, turn, speaker, position, text, spans, heard, like)
        is_independent = self.conversation.details.independent and not isinstance(manner, Compare)
        is_alone = like.alone if like else is_independent
        line = self.alone(line) if is_alone else line
        return self._continuing(line, manner) if isinstance(manner, Continue) else line

    def _continuing(self, line: PlannedLine, opening: Continue) -> PlannedLine:
        if not (old := self.conversation.takes.get(opening.take)):
            raise NotFoundError("The take that was to be continued has been deleted.")
        audio = self.assembler.workspace.files.audio(old.audio)[: opening.starts[-1]]
        kept, (head, *rest) = continuing(opening, audio, line.spans)
        own = [
            ContextItem.of_piece(
                piece, line.speaker, audio, line.position, line.turn.id, piece.start
            )
            for piece in kept.pieces
        ]
        codes = self.assembler.synthesizer.encode(kept.open_end, self.assembler.workspace.key)
        heard = self.assembler.window([*line.heard, *own], line.speaker)
        return replace(line, spans=[replace(head, opening=codes), *rest], heard=heard, kept=kept)

    def alone(self, line: PlannedLine) -> PlannedLine:
        """The line with nothing to hear but its speaker's reference."""
        reference = references_of(line.heard).get(line.speaker)
        heard = [] if reference is None else [line.heard[reference]]
        return replace(line, heard=heard, is_alone=True)

    def check_comparable(self, request: TakeRequest) -> None:
        line = self.line(request)
        speaker, voice = self.conversation.speakers[line.speaker], self.alone(line).heard
        if not (voice or speaker.own_voice):
            raise InputError(
                f"{speaker.name} has no voice apart from this line. Choose one under Cast, or "
                "compare a later line."
            )
        if all(item in voice or not item.turn for item in line.heard):
            raise InputError("This line hears no earlier turn but its voice. Compare a later one.")

    def followed_voice(self, line: PlannedLine) -> FollowedVoice | None:
        """Return the chosen voice or the recording from which a line gets its voice."""
        own = [item for item in line.heard if item.speaker == line.speaker and not item.made]
        stored = [item for item in own if isinstance(item.audio, str)]
        if not stored:
            return None
        reference = max(stored, key=lambda item: item.rank)
        sections = self.conversation.takes[reference.take].sections if reference.take else ()
        return FollowedVoice(digest=digest_of(str(reference.audio)), sections=sections)

    def references(self) -> dict[int, ContextItem]:
        """What sets each speaker's voice now."""
        return self._context.references()

    def heard_at(
        self, position: int, speaker: int, respoken: Collection[str] = ()
    ) -> list[ContextItem]:
        return self.assembler.window(self.context_at(position, speaker, respoken), speaker)

    def context_at(
        self, position: int, speaker: int, respoken: Collection[str] = ()
    ) -> list[ContextItem]:
        """All that a line there may hear, before the window is chosen."""
        return self._context.before(position, speaker, respoken)

    @property
    def fixed_ids(self) -> dict[int, int]:
        return self._context.fixed_ids

    def batch(self, first: PlannedLine, following: Sequence[TakeRequest]) -> list[PlannedLine]:
        """Where each request spends quota, the lines after it that can share its request."""
        lines, room = (
            [first],
            self.assembler.info.capabilities.characters_per_call - first.characters,
        )
        for request in following:
            last = lines[-1]
            if (
                room <= 0
                or last.like
                or last.is_alone
                or last.kept
                or not request.is_plain
                or not last.turn.in_context
            ):
                break
            if not self.wants_speech(request):
                continue
            try:
                line = self.line(request, {one.turn.id for one in lines})
            except (InputError, NotFoundError):  # it fails in its own time, and stops no other
                continue
            room -= line.characters
            if (
                room < 0
                or line.position < last.position
                or not all(item.text for item in line.heard)
            ):
                break
            lines.append(line)
        return lines

    def request(self, lines: list[PlannedLine]) -> SynthesisRequest:
        """Each line stands in its place among all that any of them hears."""
        items: dict[object, ContextItem] = {}
        for item in (item for line in lines for item in line.heard):
            items.setdefault((item.turn, item.take, item.speaker, item.first_frame), item)
        placed: list[tuple[int, ContextTurn | SpanRequest]] = [
            (item.position, self.encode(item)) for item in items.values()
        ]
        placed += [(line.position, span) for line in lines for span in line.spans]
        turns = (turn for _, turn in sorted(placed, key=lambda pair: pair[0]))
        like = lines[0].like
        temperature, top_k = (like.temperature, like.top_k) if like else (None, None)
        placement = lines[0].request.placement
        affinity = self.conversation.id
        if placement and placement.section:
            affinity += f" section {placement.section}"
        return self.assembler.request(turns, self.fixed_ids, temperature, top_k, affinity)

    def encode(self, item: ContextItem) -> ContextTurn:
        name = f"The voice of {self.conversation.speakers[item.speaker].name}"
        if item.turn:
            name = f"Turn {self.conversation.index_of(item.turn) + 1}"
        if not item.text:
            raise InputError(
                f"{name} has no transcript. "
                "Type what is said in it, or leave it out of the context."
            )
        try:
            return self.assembler.encode(item)
        except NotFoundError as error:
            raise NotFoundError(f"{name}: {error}") from error


def spans_of(take: StoredTake, speaker: int) -> list[SpanRequest]:
    (_, lead), *parts = take.parts
    return [
        SpanRequest(speaker, said, piece.seed or 0, n == len(parts), lead.amount * (n == 1), pause)
        for n, (piece, (said, pause)) in enumerate(zip(take.pieces, parts, strict=True), start=1)
    ]
