"""Writes the outcome of speaking into a conversation: takes, retakes, checks and failures.

The person may have edited the conversation meanwhile, so each write first looks at what is there.
"""

from dataclasses import replace

from csm_core.errors import InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.speech.planned_line import PlannedLine
from csm_core.studio.store.opened import OpenConversation

NEW_TAKE = "new take"  # the label of a step of undo


def best_of(takes: list[StoredTake]) -> StoredTake:
    """Return the first of the takes that have the fewest faults."""
    return min(takes, key=lambda take: take.faults)


class TakeStore:
    """Stores the generated takes of one conversation."""

    def __init__(self, opened: OpenConversation) -> None:
        self._opened = opened

    def add(self, line: PlannedLine, take: StoredTake, is_chosen: bool = True) -> StoredTake:
        """Add a take that was asked for. It is chosen unless the person has chosen another since.

        A turn's first take is no step of undo, since the turn itself is one. Nor is the take that
        follows a render's provisional take: an undo removes the two together.
        """
        request = line.request
        old_take_id = line.turn.chosen  # when the line was planned
        old_take = self._opened.read().takes.get(old_take_id or "")
        if old_take and old_take.draft and request.placement:
            take = take.replace(retake_of=old_take.id)

        conversations = self._opened.workspace.conversations
        is_first = not conversations.has_had_a_take(self._opened.id, take.turn)
        label = "" if is_first or take.retake_of else NEW_TAKE
        cause = f"speech at {request.made}"  # Lines requested together share one step of undo.
        by_asking_page = replace(self._opened, page=request.page)
        with by_asking_page.land(label, cause) as conversation:
            turn = conversation.turn(take.turn)
            old_take_is_gone = old_take_id and old_take_id not in conversation.takes
            if old_take_is_gone or not conversation.text_of(turn):
                raise InputError("The turn was cut, emptied or undone while it was being spoken.")
            has_chosen_another = turn.chosen not in (old_take_id, None)
            return edits.add_take(conversation, take, is_chosen and not has_chosen_another)

    def add_retake(self, take: StoredTake, of: StoredTake) -> StoredTake:
        """Add another attempt at a take, or raise if that take has been undone meanwhile."""
        with self._opened.land() as conversation:
            original = conversation.take(of.id)
            retake = take.replace(retake_of=original.id)
            return edits.add_take(conversation, retake, is_chosen=False)

    def note_checks(self, checked: list[StoredTake], wants_retakes: bool) -> bool:
        """Store the checks of a take and its retakes, and return whether more retakes are due.

        The best of them is chosen, unless the person has accepted one or chosen some other take.
        """
        take_ids = [take.id for take in checked]
        with self._opened.land() as conversation:
            if any(take_id not in conversation.takes for take_id in take_ids):
                return False  # they have been undone
            turn = conversation.turn(checked[0].turn)
            is_accepted = any(conversation.takes[take_id].accepted for take_id in take_ids)
            is_unfinished = wants_retakes and not is_accepted
            for take in checked:
                stored = conversation.takes[take.id]
                conversation.put(stored.replace(pieces=take.pieces, unfinished=is_unfinished))
            if turn.chosen in take_ids and not is_accepted:
                edits.change_turn(conversation, turn.id, chosen=best_of(checked).id)
        return is_unfinished

    def note_failure(self, turn_id: str, cause: str) -> None:
        """Mark a turn with the reason why it couldn't be spoken, if the turn is still there."""
        with self._opened.land() as conversation:
            if turn := conversation.turns.get(turn_id):
                conversation.put(turn.failed(cause))
