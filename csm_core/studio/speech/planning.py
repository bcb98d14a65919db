"""Turns the speech queue's requests into planned lines, and those into a request to synthesize."""

from collections.abc import Collection
from dataclasses import replace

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
from csm_core.studio.speech.openings import split_at_opening
from csm_core.studio.speech.planned_line import PlannedLine, spans_of
from csm_core.synthesis.context_window import references_of
from csm_core.synthesis.request import ContextTurn, SpanRequest, SynthesisRequest
from csm_core.synthesis.synthesizer import ModelId


class Planner:
    """Plans lines for one conversation as it is at one moment.

    Wherever a method takes `respoken`, those are the ids of earlier turns that get new takes in the
    same request, so that their present takes are no context.
    """

    def __init__(
        self, assembler: Assembler, snapshot: Snapshot, chosen_model: ModelId | None
    ) -> None:
        """A take that `chosen_model` didn't make is stale. With None, the model is ignored."""
        self.assembler = assembler
        self.conversation = snapshot.conversation
        self._staleness = Staleness(snapshot, assembler.settings.pronunciations, chosen_model)
        self._context = ConversationContext(snapshot, self._staleness, assembler.info)

    # What a request still needs

    def wants_speech(self, request: TakeRequest) -> bool:
        """Tell whether a request still needs a new take.

        If not, its turn has been deleted or spoken meanwhile, and needs a check at most.
        """
        turn = self.conversation.turns.get(request.turn)
        if not turn:
            return False
        take = self.conversation.chosen(turn)
        if request.again and (not take or take.made < request.made):
            return True
        need = self._staleness.need(turn)
        if need == "context":  # Its take is provisional, and only the final request replaces that.
            return not request.final_placement
        return need not in ("", "check")

    def unfinished_take(self, request: TakeRequest) -> StoredTake | None:
        """Return the chosen take of a request's turn, if its check and retakes aren't done."""
        turn = self.conversation.turns.get(request.turn)
        take = self.conversation.chosen(turn) if turn else None
        return take if take and take.unfinished else None

    # Planning a line

    def line(self, request: TakeRequest, respoken: Collection[str] = ()) -> PlannedLine:
        """Plan the line that a request asks for, or raise an error that says why it can't be."""
        turn = self.conversation.turn(request.turn)
        self._check_speakable(turn, request.takes)
        speaker = self.conversation.speaker_number(turn.speaker)

        manner = request.manner
        reproduces: Generation | None = None
        if isinstance(manner, Reproduce):
            original = self.conversation.takes.get(manner.take)
            if not (original and original.generation):
                raise NotFoundError("Only a generated take can be reproduced.")
            text = original.text
            spans = spans_of(original, speaker)
            reproduces = original.generation
            is_alone = original.generation.alone
        else:
            text = self.conversation.text_of(turn)
            spans = self.assembler.spans(speaker, turn.spoken or text, request.seed)
            is_alone = self.conversation.details.independent and not isinstance(manner, Compare)

        position = self.conversation.index_of(turn.id)
        line = PlannedLine(
            request=request,
            turn=turn,
            speaker=speaker,
            position=position,
            text=text,
            spans=spans,
            context=self._context_for(request, position, speaker, respoken),
            reproduces=reproduces,
        )
        if is_alone:
            line = self.alone(line)
        if isinstance(manner, Continue):
            line = self._after_opening(line, manner)
        return line

    def alone(self, line: PlannedLine) -> PlannedLine:
        """Return the line with no context but its speaker's reference."""
        index = references_of(line.context).get(line.speaker)
        context = [] if index is None else [line.context[index]]
        return replace(line, context=context, is_alone=True)

    def check_comparable(self, request: TakeRequest) -> None:
        """Raise unless the line can be compared with and without the conversation as context.

        Its speaker needs a voice for both takes to share, and its context needs some other turn.
        """
        line = self.line(request)
        speaker = self.conversation.speakers[line.speaker]
        reference = self.alone(line).context
        if not (reference or speaker.own_voice):
            raise InputError(
                f"{speaker.name} has no voice apart from this line. Choose one under Cast, or "
                "compare a later line."
            )
        if not any(item.turn and item not in reference for item in line.context):
            raise InputError("This line hears no earlier turn but its voice. Compare a later one.")

    def followed_voice(self, line: PlannedLine) -> FollowedVoice | None:
        """Return the chosen voice or the recording from which a line gets its voice."""
        own = [item for item in line.context if item.speaker == line.speaker]
        stored_recordings = [
            item for item in own if not item.generation and isinstance(item.audio, str)
        ]
        if not stored_recordings:
            return None
        reference = max(stored_recordings, key=lambda item: item.rank)
        sections = self.conversation.takes[reference.take].sections if reference.take else ()
        return FollowedVoice(digest=digest_of(str(reference.audio)), sections=sections)

    def _check_speakable(self, turn: Turn, new_takes: int) -> None:
        if turn.kind != "speech" or not self.conversation.text_of(turn):
            raise InputError("There is no text to speak. Type a line first.")
        if len(self.conversation.takes_of(turn.id)) + new_takes > limits.TAKES:
            raise InputError(f"A turn holds {limits.TAKES} takes. Insert a new turn instead.")

    def _after_opening(self, line: PlannedLine, opening: Continue) -> PlannedLine:
        """Change a line so that it says only what follows the opening of an earlier take."""
        old_take = self.conversation.takes.get(opening.take)
        if not old_take:
            raise NotFoundError("The take that was to be continued has been deleted.")
        workspace = self.assembler.workspace
        audio = workspace.files.audio(old_take.audio)[: opening.starts[-1]]
        kept, spans = split_at_opening(opening, audio, line.spans)
        codes = self.assembler.synthesizer.encode(kept.open_piece_audio, workspace.key)
        spans[0] = replace(spans[0], opening=codes)

        kept_items = [
            ContextItem.of_piece(
                piece,
                speaker=line.speaker,
                audio=audio,
                position=line.position,
                turn_id=line.turn.id,
                first_frame=piece.start,  # With no stored codes, this only tells the pieces apart.
            )
            for piece in kept.whole_pieces
        ]
        context = self.assembler.fit_to_window([*line.context, *kept_items], line.speaker)
        return replace(line, spans=spans, context=context, kept=kept)

    # Choosing context

    @property
    def fixed_ids(self) -> dict[int, int]:
        """The id in the prompt of each speaker who has one of the model's own voices."""
        return self._context.fixed_ids

    def references(self) -> dict[int, ContextItem]:
        """Return the item that defines each speaker's voice, by their number in the cast."""
        return self._context.references()

    def candidates_at(
        self, position: int, speaker: int, respoken: Collection[str] = ()
    ) -> list[ContextItem]:
        """List all that could be the context of a line at this position, whether or not it fits."""
        return self._context.before(position, speaker, respoken)

    def context_at(
        self, position: int, speaker: int, respoken: Collection[str] = ()
    ) -> list[ContextItem]:
        """Return the context of a speaker's line at this position."""
        candidates = self.candidates_at(position, speaker, respoken)
        return self.assembler.fit_to_window(candidates, speaker)

    def _context_for(
        self, request: TakeRequest, position: int, speaker: int, respoken: Collection[str]
    ) -> list[ContextItem]:
        placement = request.placement
        if placement and placement.since in self.conversation.turns:
            since = self.conversation.index_of(placement.since)
            candidates = self._context.in_a_section(since, position, speaker)
            context = self.assembler.fit_to_window(candidates, speaker)
        else:
            context = self.context_at(position, speaker, respoken)
        if request.keeps_voice and speaker not in references_of(context):
            own_take = self._context.own_take_as_reference(position)
            context = self.assembler.fit_to_window([*own_take, *context], speaker)
        return context

    # Making the request

    def request(self, lines: list[PlannedLine]) -> SynthesisRequest:
        """Make one request of the lines and all their context, in the conversation's order."""
        by_position: list[tuple[int, ContextTurn | SpanRequest]] = []
        for item in _joint_context(lines):
            by_position.append((item.position, self.encode(item)))
        for line in lines:
            by_position.extend((line.position, span) for span in line.spans)
        by_position.sort(key=lambda pair: pair[0])

        original = lines[0].reproduces
        return self.assembler.request(
            turns=[turn for _, turn in by_position],
            fixed_ids=self.fixed_ids,
            temperature=original.temperature if original else None,
            top_k=original.top_k if original else None,
            affinity=self._affinity_of(lines[0].request),
        )

    def encode(self, item: ContextItem) -> ContextTurn:
        """Encode an item of context. If it can't be used, the error names its turn or voice."""
        if item.turn:
            name = f"Turn {self.conversation.index_of(item.turn) + 1}"
        else:
            name = f"The voice of {self.conversation.speakers[item.speaker].name}"
        if not item.text:
            raise InputError(
                f"{name} has no transcript. "
                "Type what is said in it, or leave it out of the context."
            )
        try:
            return self.assembler.encode(item)
        except NotFoundError as error:
            raise NotFoundError(f"{name}: {error}") from error

    def _affinity_of(self, request: TakeRequest) -> str:
        """Return a key shared by lines whose prompts begin alike: per conversation or section."""
        if request.placement and request.placement.section:
            return f"{self.conversation.id} section {request.placement.section}"
        return self.conversation.id


def _joint_context(lines: list[PlannedLine]) -> list[ContextItem]:
    """List each item that is in the context of any of these lines, once."""
    items: dict[object, ContextItem] = {}
    for line in lines:
        for item in line.context:
            identity = (item.turn, item.take, item.speaker, item.first_frame)
            items.setdefault(identity, item)
    return list(items.values())
