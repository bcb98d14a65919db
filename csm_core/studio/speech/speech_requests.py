"""What people ask of the speech queue: a new line, another take, a render, or a redo."""

import math
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass

from csm_core.errors import InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.requests import Compare, Manner, Reproduce, Speak, TakeRequest
from csm_core.studio.conversation.rewording import Meaning, true_transcript
from csm_core.studio.conversation.speakers import next_speaker
from csm_core.studio.conversation.staleness import Staleness, spoken_text
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.conversation.values import new_id
from csm_core.studio.recordings.listening import Recordings
from csm_core.studio.recordings.words import WordTimer
from csm_core.studio.scripts.examples import COMPARED, load_example
from csm_core.studio.speech.assembly import Assembler
from csm_core.studio.speech.openings import check_word, opening_before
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

PLAYED = 8  # lines at most; a longer render would be heard long after it is done
LINE_OVERHEAD = 15  # characters that take as long as starting and checking a line


@dataclass(frozen=True)
class SpeechRequests:
    """What is asked for in one conversation. The page that has opened it hears the lines."""

    opened: OpenConversation
    seed: int | None
    models: ModelLoader
    queue: SpeechQueue
    recordings: Recordings
    words: WordTimer
    library: Library

    def say(self, text: str, speaker: str | None = None, turn_id: str | None = None) -> QueuedLines:
        """A typed line is a turn at once. Sent again with the same id, it is still one turn."""
        if not text.strip():
            raise InputError("There is no text to speak. Type a line first.")
        with self.opened.edit("new line") as conversation:
            if known := conversation.turns.get(turn_id or ""):
                turn = known
            else:
                if speaker is None:  # no other can write now, so this reads the same conversation
                    speaker = next_speaker(self.opened.snapshot())
                turn = Turn(id=turn_id or new_id(), speaker=speaker, text=text)
                edits.insert(conversation, turn := _unless_an_aside(turn))
        request = self._request(turn, self._now([turn])).replace(awaited=True, again=not known)
        return self._submit([] if turn.chosen or turn.kind != "speech" else [request])

    def again(
        self,
        turn_id: str,
        like: str | None = None,
        takes: int = 1,
        word: int = 0,
        meaning: Meaning | None = None,
    ) -> QueuedLines:
        """`like` is a take to reproduce. Of several `takes`, the checks choose the best.

        The sound before the `word` with that index stays. `meaning` answers the question of what
        edits of a recording's words were.
        """
        self._set_new_words_apart(turn_id, word, meaning)
        conversation = self.opened.read()
        turn = conversation.turn(turn_id)
        request = self._request(turn, self._now([turn])).replace(
            manner=Reproduce(take=like) if like else self._from_word(conversation, turn, word),
            takes=takes,
            awaited=True,
            again=True,
            keeps_voice=self.queue.status(self.opened) is not None,
        )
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

    def _set_new_words_apart(self, turn_id: str, word: int, meaning: Meaning | None) -> None:
        """Move the words that the new take is to say from a recording's transcript to its turn."""
        conversations = self.opened.workspace.conversations
        seen = self.opened.read()
        take = seen.chosen_if_recorded(seen.turn(turn_id))
        corrections = take and conversations.corrections_of(self.opened.id, take.id)
        if not (take and corrections) or seen.turns[turn_id].text:
            return
        if word:  # a request that is refused must change nothing
            check_word(take.text.split(), word)
        transcript = true_transcript(corrections.words_before, take.text, word, meaning)
        if transcript == take.text:
            return
        # This says what the latest edit meant, so it joins that edit's step of undo.
        with self.opened.edit("text edit", corrections.cause) as conversation:
            turn = conversation.turn(turn_id)
            if turn != seen.turns[turn_id] or conversation.takes[take.id].text != take.text:
                raise InputError("The turn has just been changed. Look at it, and try again.")
            edits.correct_transcript(conversation, take.id, transcript)
            edits.reword(conversation, turn_id, take.text)
            edits.set_spoken(conversation, turn_id, turn.spoken)

    def render(self, anew: Collection[str] = ()) -> QueuedLines:
        """Every turn that has no take, or a stale or unchecked one; and those to speak `anew`."""
        snapshot = self.opened.snapshot()
        need, turns = self._staleness(snapshot).need, enumerate(snapshot.conversation.in_order())
        return self._in_order(snapshot, [(n, t) for n, t in turns if need(t) or t.id in anew], anew)

    def redo_from(self, turn_id: str) -> QueuedLines:
        conversation = self.opened.read()
        first = conversation.index_of(turn_id)
        return self.redo(set(conversation.order[first:]))

    def redo(self, turn_ids: Collection[str]) -> QueuedLines:
        """New takes of these turns, but for recordings."""
        snapshot = self.opened.snapshot()
        conversation, need = snapshot.conversation, self._staleness(snapshot).need
        turns = [
            (place, turn)
            for place, turn in enumerate(conversation.in_order())
            if turn.id in turn_ids
            and (need(turn) or ((take := conversation.chosen(turn)) and take.generation))
        ]
        if not turns:
            raise InputError("There is no line to speak among these. Recordings stay as they are.")
        return self._in_order(snapshot, turns, turn_ids)

    def undo(self, stack: Stack, step: int | None) -> str:
        """Undo or redo a step, and return its label."""
        stepped = self.opened.workspace.conversations.step(
            self.opened.id, stack, self.opened.page, step
        )
        self.recordings.transcribe_wordless(self.opened, stepped.changes)
        if stack == "undo":
            self._stop_what_builds_on(stepped)
        return stepped.label

    def _stop_what_builds_on(self, undone: Stepped) -> None:
        """Stop the takes that would bring back what has just been undone.

        They are the rest of an order whose first takes were undone, and any other take of a
        turn that was asked for because of the undone change. A turn without sound still gets one.
        """
        items = [change.new for change in undone.changes]
        changed = {item.id for item in items if isinstance(item, Turn)}
        changed |= {item.turn for item in items if isinstance(item, StoredTake)}
        turns = self.opened.read().turns
        with_sound = {one for one in changed if one in turns and turns[one].chosen}

        def builds_on_it(request: TakeRequest) -> bool:
            if request.awaited:
                return request.turn in with_sound and request.made >= undone.made
            is_own_order = request.again and request.page == self.opened.page
            return is_own_order and undone.label == NEW_TAKE

        self.queue.stop(self.opened, builds_on_it)

    def compare(self, turn_id: str, awaited: bool = True) -> QueuedLines:
        """Two takes with one seed: with the speaker's voice alone, and with the conversation."""
        turn = self.opened.read().turn(turn_id)
        request = self._request(turn, self._now([turn])).replace(
            manner=Compare(),
            seed=secrets.randbits(31) if self.seed is None else self.seed,
            awaited=awaited,
            again=True,
        )
        if awaited:  # else what it is to hear is still to be spoken
            assembler = Assembler(self.models.synthesizer(), self.opened.workspace)
            Planner(assembler, self.opened.snapshot(), None).check_comparable(request)
        return self._submit([request])

    def example(self, title: str) -> QueuedLines:
        load_example(self.library, self.opened, title)
        lines = self.render()
        if title == COMPARED:
            self.compare(self.opened.read().order[-1], awaited=False)
        return lines

    def _in_order(
        self, snapshot: Snapshot, turns: list[tuple[int, Turn]], anew: Collection[str]
    ) -> QueuedLines:
        """Queue turns, which come with their places in the conversation, as one render."""
        is_played = bool(self.opened.page) and len(turns) <= PLAYED
        made = self._now([turn for _, turn in turns])
        requests = []
        for place, turn in turns:
            seed = None if self.seed is None else reseed(self.seed, place)
            old = snapshot.conversation.chosen(turn) if turn.id in anew else None
            if seed is not None and old and old.generation and not self.opened.page:
                seed = reseed(seed, f"after {old.generation.seed}")  # or it would be the same take
            request = self._request(turn, made)
            requests.append(request.replace(seed=seed, again=turn.id in anew, is_played=is_played))
        # Lines that are played must come in order.
        if self.models.capabilities.speaks_side_by_side and not is_played:
            plan = RenderPlan(snapshot, {request.turn for request in requests})
            requests = [plan.placed(request) for request in requests]
        return self._submit(requests)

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

    def _now(self, turns: list[Turn]) -> float:
        """Date a request after these turns' takes, even if a wrong clock has dated those."""
        conversation = self.opened.read()
        takes = (take for turn in turns for take in conversation.takes_of(turn.id))
        return max([time.time(), *(math.nextafter(take.made, math.inf) for take in takes)])

    def _submit(self, requests: list[TakeRequest]) -> QueuedLines:
        return self.queue.submit(self.opened, requests)

    def _staleness(self, snapshot: Snapshot) -> Staleness:
        return Staleness(
            snapshot, self.opened.workspace.settings().pronunciations, self.models.chosen_id
        )


def _unless_an_aside(turn: Turn) -> Turn:
    """A direction or a pause that is typed alone is one, as in a script."""
    if not (line := TextRow(0, turn.text, True).direction) or turn.text[0] not in "[(":
        return turn
    (cue,) = cues_of(line)
    return turn.replace(
        kind=cue.kind, speaker=None, text=cue.text, seconds=cue.seconds, is_relative=cue.is_relative
    )
