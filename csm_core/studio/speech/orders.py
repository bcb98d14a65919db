"""What people ask of the speech queue: a new line, another take, a render, or a redo."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from csm_core.errors import InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.casting import next_speaker
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.schema import TakeRequest, Turn, new_id
from csm_core.studio.conversation.staleness import Staleness
from csm_core.studio.speech.lane import Lane
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.synthesis.request import reseed

PLAYED = 8  # lines at most; a longer render would be heard long after it is done
LINE_OVERHEAD = 15  # characters that take as long as starting and checking a line


@dataclass(frozen=True)
class Orders:
    studio: Studio
    workspace: Workspace
    conversation_id: str
    seed: int | None = None
    page: str = ""  # that wants to hear the lines as they are made

    def say(self, text: str, speaker: int | None = None, turn_id: str | None = None) -> Lane:
        """A typed line is a turn at once. Sent again with the same id, it is still one turn."""
        if not text.strip():
            raise InputError("There is no text to speak. Type a line first.")
        conversations = self.workspace.conversations
        with conversations.edit(self.conversation_id, "new line") as conversation:
            if known := conversation.turns.get(turn_id or ""):
                turn = known
            else:
                if speaker is None:  # no other can write now, so this reads the same conversation
                    speaker = next_speaker(conversations.snapshot(self.conversation_id))
                turn = Turn(id=turn_id or new_id(), speaker=speaker, text=text)
                edits.insert(conversation, turn)
        request = self._request(turn, self.seed, awaited=True, again=not known)
        return self._submit([] if turn.chosen else [request])

    def again(self, turn_id: str, like: str | None = None) -> Lane:
        """`like` is a take to reproduce."""
        turn = self._snapshot().conversation.turn(turn_id)
        return self._submit([self._request(turn, self.seed, awaited=True, again=True, like=like)])

    def render(self) -> Lane:
        """Every turn that has no take, or a stale or unchecked one."""
        snapshot = self._snapshot()
        need = self._staleness(snapshot).need
        return self._in_order(
            (n, t) for n, t in enumerate(snapshot.conversation.in_order()) if need(t)
        )

    def redo_from(self, turn_id: str) -> Lane:
        """New takes of this turn and of all later ones, but for recordings."""
        snapshot = self._snapshot()
        conversation, need = snapshot.conversation, self._staleness(snapshot).need
        first = conversation.order.index(conversation.turn(turn_id).id)
        turns = [
            (place, turn)
            for place, turn in enumerate(conversation.in_order()[first:], start=first)
            if need(turn) or ((take := conversation.chosen(turn)) and take.generation)
        ]
        if not turns:
            raise InputError("From here on there is no line to speak. Recordings stay as they are.")
        return self._in_order(turns, again=True)

    def _in_order(self, placed: Iterable[tuple[int, Turn]], again: bool = False) -> Lane:
        requests = [
            self._request(
                turn, None if self.seed is None else reseed(self.seed, place), again=again
            )
            for place, turn in placed
        ]
        return self._submit(
            requests if len(requests) <= PLAYED else [r.replace(page="") for r in requests]
        )

    def _request(self, turn: Turn, seed: int | None, **how: object) -> TakeRequest:
        info = self.studio.models.info
        facts = {"turn": turn.id, "seed": seed, "page": self.page, "made": time.time()}
        sizes = {"model": info and info.id.name, "characters": len(turn.text) + LINE_OVERHEAD}
        return TakeRequest.model_validate(facts | sizes | how)

    def _submit(self, requests: list[TakeRequest]) -> Lane:
        return self.studio.queue.submit(self.workspace, self.conversation_id, requests)

    def _snapshot(self) -> Snapshot:
        return self.workspace.conversations.snapshot(self.conversation_id)

    def _staleness(self, snapshot: Snapshot) -> Staleness:
        return self.studio.staleness(self.workspace, snapshot)
