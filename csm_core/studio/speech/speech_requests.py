"""Turns what people ask for, such as a line, another take or a render, into queued requests."""

import math
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from csm_core.errors import InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.requests import Compare, Manner, Reproduce, Speak, TakeRequest
from csm_core.studio.conversation.rewording import Meaning
from csm_core.studio.conversation.speakers import next_speaker
from csm_core.studio.conversation.staleness import Staleness, spoken_text
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.conversation.values import new_id
from csm_core.studio.recordings.listening import Recordings
from csm_core.studio.recordings.words import WordTimer
from csm_core.studio.scripts.examples import COMPARED, load_example
from csm_core.studio.speech.assembly import Assembler, random_seed
from csm_core.studio.speech.new_words import set_new_words_apart
from csm_core.studio.speech.openings import opening_before
from csm_core.studio.speech.planning import Planner
from csm_core.studio.speech.queue import SpeechQueue
from csm_core.studio.speech.queued_lines import QueuedLines
from csm_core.studio.speech.render_plan import RenderPlan
from csm_core.studio.speech.take_store import NEW_TAKE
from csm_core.studio.store.conversations import Stepped
from csm_core.studio.store.history import Stack
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.voices.library import Library
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.request import reseed
from csm_core.text.script.cues import cues_of
from csm_core.text.script.layout import TextRow

MAX_PLAYED_LINES = 8  # A longer render isn't played, since it would go on long after it is done.
#: For time estimates: starting and checking a line takes as long as speaking this many characters.
LINE_OVERHEAD = 15


@dataclass(frozen=True)
class SpeechRequests:
    """The ways to ask for speech in one conversation. The page that has opened it plays the lines.

    A method that asks for speech returns at once, with all of the conversation's queued lines.
    """

    opened: OpenConversation
    seed: int | None  # With None, each line gets a random one.
    models: ModelLoader
    queue: SpeechQueue
    recordings: Recordings
    words: WordTimer
    library: Library

    # One line

    def say(self, text: str, speaker: str | None = None, turn_id: str | None = None) -> QueuedLines:
        """Add a typed line as a turn, and speak it. Repeating a `turn_id` adds no second turn."""
        if not text.strip():
            raise InputError("There is no text to speak. Type a line first.")
        with self.opened.edit("new line") as conversation:
            turn = conversation.turns.get(turn_id or "")
            is_new = turn is None
            if turn is None:
                if speaker is None:  # The edit holds the write lock, so the snapshot is current.
                    speaker = next_speaker(self.opened.snapshot())
                turn = _typed_turn(turn_id or new_id(), speaker, text)
                edits.insert(conversation, turn)
        request = self._request(turn, self._time_after_takes([turn]))
        if turn.chosen or turn.kind != "speech":
            return self._submit([])
        return self._submit([request.replace(awaited=True, again=is_new)])

    def again(
        self,
        turn_id: str,
        like: str | None = None,
        takes: int = 1,
        word: int = 0,
        meaning: Meaning | None = None,
    ) -> QueuedLines:
        """Speak a turn again. Of several `takes`, the checks choose the best.

        `like` is the id of a take to reproduce. `word` is the index of the word from which to speak
        again: the sound before it stays, and 0 keeps nothing.
        `meaning` is the person's answer, if they were asked what their edits of a recording's
        words meant.
        """
        seen = self.opened.read()
        # The word is checked before anything is stored, so that a refusal changes nothing.
        written = seen.text_of(seen.turn(turn_id)).split()
        if word and not 0 <= word < len(written):
            raise InputError("The turn has no such word. It may have been changed in another tab.")
        conversation = set_new_words_apart(self.opened, seen, turn_id, word, meaning)

        turn = conversation.turn(turn_id)
        request = self._request(turn, self._time_after_takes([turn])).replace(
            manner=Reproduce(take=like) if like else self._from_word(conversation, turn, word),
            takes=takes,
            awaited=True,
            again=True,
            keeps_voice=self.queue.status(self.opened) is not None,
        )
        return self._submit([request])

    def compare(self, turn_id: str, awaited: bool = True) -> QueuedLines:
        """Speak two takes with one seed: with the speaker's voice alone, and with all context."""
        turn = self.opened.read().turn(turn_id)
        request = self._request(turn, self._time_after_takes([turn])).replace(
            manner=Compare(),
            seed=random_seed() if self.seed is None else self.seed,
            awaited=awaited,
            again=True,
        )
        if awaited:  # Otherwise it follows a render, and has no context to check yet.
            assembler = Assembler(self.models.synthesizer(), self.opened.workspace)
            planner = Planner(assembler, self.opened.snapshot(), chosen_model=None)
            planner.check_comparable(request)
        return self._submit([request])

    def _from_word(self, conversation: Conversation, turn: Turn, word: int) -> Manner:
        """Choose how to say a turn so that its sound stays up to the word with this index."""
        if not word:
            return Speak()
        workspace = self.opened.workspace
        words = self.words.of_turn(workspace, conversation, turn.id)
        text = turn.spoken or conversation.text_of(turn)
        to_say = spoken_text(text, workspace.settings().pronunciations)
        return opening_before(words, word, to_say) or Speak()

    # Many lines

    def render(self, anew: Collection[str] = ()) -> QueuedLines:
        """Speak each turn whose take is missing, stale or unchecked, and the turns in `anew`."""
        snapshot = self.opened.snapshot()
        staleness = self._staleness(snapshot)
        turns = {
            position: turn
            for position, turn in enumerate(snapshot.conversation.in_order())
            if staleness.need(turn) or turn.id in anew
        }
        return self._submit_render(snapshot, turns, anew)

    def redo_from(self, turn_id: str) -> QueuedLines:
        """Speak new takes of this turn and of all that follow it."""
        conversation = self.opened.read()
        first = conversation.index_of(turn_id)
        return self.redo(set(conversation.order[first:]))

    def redo(self, turn_ids: Collection[str]) -> QueuedLines:
        """Speak new takes of these turns. A recording stays, unless its turn has new words."""
        snapshot = self.opened.snapshot()
        staleness = self._staleness(snapshot)
        turns = {}
        for position, turn in enumerate(snapshot.conversation.in_order()):
            if turn.id not in turn_ids:
                continue
            take = snapshot.conversation.chosen(turn)
            if staleness.need(turn) or (take and take.generation):
                turns[position] = turn
        if not turns:
            raise InputError("There is no line to speak among these. Recordings stay as they are.")
        return self._submit_render(snapshot, turns, anew=turn_ids)

    def example(self, title: str) -> QueuedLines:
        """Load one of the example scripts into the conversation, and speak it."""
        load_example(self.library, self.opened, title)
        lines = self.render()
        if title == COMPARED:
            self.compare(self.opened.read().order[-1], awaited=False)
        return lines

    def _submit_render(
        self, snapshot: Snapshot, turns: dict[int, Turn], anew: Collection[str]
    ) -> QueuedLines:
        """Queue turns, which are keyed by their positions in the conversation, as one render."""
        is_played = bool(self.opened.page) and len(turns) <= MAX_PLAYED_LINES
        made = self._time_after_takes(turns.values())
        requests = []
        for position, turn in turns.items():
            is_anew = turn.id in anew
            replaced = snapshot.conversation.chosen(turn) if is_anew else None
            seed = self._seed_in_render(position, replaced)
            request = self._request(turn, made)
            requests.append(request.replace(seed=seed, again=is_anew, is_played=is_played))
        # Lines that are played must come in order, and so can't be spoken in sections.
        if self.models.capabilities.speaks_side_by_side and not is_played:
            plan = RenderPlan(snapshot, {request.turn for request in requests})
            requests = [plan.placed(request) for request in requests]
        return self._submit(requests)

    def _seed_in_render(self, position: int, replaced: StoredTake | None) -> int | None:
        """Derive a line's seed from the render's. `replaced` is the take that it is to redo."""
        if self.seed is None:
            return None
        seed = reseed(self.seed, position)
        is_command = not self.opened.page
        if replaced and replaced.generation and is_command:  # The same seed would repeat the take.
            return reseed(seed, f"after {replaced.generation.seed}")
        return seed

    # Undo

    def undo(self, stack: Stack, step: int | None) -> str:
        """Undo or redo a step, start or stop the work that this calls for, and return its label."""
        conversations = self.opened.workspace.conversations
        stepped = conversations.step(self.opened.id, stack, self.opened.page, step)
        self.recordings.transcribe_wordless(self.opened, stepped.changes)
        if stack == "undo":
            self._stop_what_builds_on(stepped)
        return stepped.label

    def _stop_what_builds_on(self, undone: Stepped) -> None:
        """Stop the requests that would bring back what has just been undone.

        They are the rest of a redo whose first takes were undone, and any other take of a turn
        that was asked for because of the undone change. A turn without sound still gets its take.
        """
        items = [change.new for change in undone.changes]
        changed = {item.id for item in items if isinstance(item, Turn)}
        changed |= {item.turn for item in items if isinstance(item, StoredTake)}
        turns = self.opened.read().turns
        with_sound = {turn_id for turn_id in changed if turn_id in turns and turns[turn_id].chosen}

        def builds_on_it(request: TakeRequest) -> bool:
            if request.awaited:
                return request.turn in with_sound and request.made >= undone.made
            is_own_redo = request.again and request.page == self.opened.page
            return is_own_redo and undone.label == NEW_TAKE

        self.queue.stop(self.opened, builds_on_it)

    # The parts that all requests share

    def _request(self, turn: Turn, made: float) -> TakeRequest:
        """Make a request for one ordinary take of a turn, if it needs one."""
        info = self.models.info
        return TakeRequest(
            turn=turn.id,
            made=made,
            seed=self.seed,
            page=self.opened.page,
            model=info.id.name if info else None,
            characters=len(turn.text) + LINE_OVERHEAD,
        )

    def _time_after_takes(self, turns: Iterable[Turn]) -> float:
        """Return the current time, or just after these turns' newest take if that is later.

        A wrong clock can date a take in the future, and a request must be newer to replace it.
        """
        conversation = self.opened.read()
        latest = time.time()
        for turn in turns:
            for take in conversation.takes_of(turn.id):
                latest = max(latest, math.nextafter(take.made, math.inf))
        return latest

    def _submit(self, requests: list[TakeRequest]) -> QueuedLines:
        return self.queue.submit(self.opened, requests)

    def _staleness(self, snapshot: Snapshot) -> Staleness:
        pronunciations = self.opened.workspace.settings().pronunciations
        return Staleness(snapshot, pronunciations, self.models.chosen_id)


def _typed_turn(turn_id: str, speaker: str, text: str) -> Turn:
    """Make a turn of typed text. A lone direction or pause becomes that kind, as in a script."""
    turn = Turn(id=turn_id, speaker=speaker, text=text)
    direction = TextRow(number=0, text=turn.text, opens_paragraph=True).direction
    if not direction or turn.text[0] not in "[(":
        return turn
    (cue,) = cues_of(direction)
    return turn.replace(
        kind=cue.kind, speaker=None, text=cue.text, seconds=cue.seconds, is_relative=cue.is_relative
    )
