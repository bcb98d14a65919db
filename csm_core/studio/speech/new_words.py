"""Separates new words from corrections, when a recorded turn is to be spoken anew.

Typing in a recorded turn edits its transcript. If some edits were meant as words to say instead,
they move to the turn's own text here. conversation/rewording.py tells which edits those are.
"""

from csm_core.errors import InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.rewording import Meaning, true_transcript
from csm_core.studio.store.opened import OpenConversation


def set_new_words_apart(
    opened: OpenConversation, seen: Conversation, turn_id: str, word: int, meaning: Meaning | None
) -> Conversation:
    """Move the words that the new take is to say from a recording's transcript to its turn.

    `seen` is the conversation as the caller has read it, and the new take begins at the `word` with
    that index. Return the conversation afterwards, in which the turn shows the same words.
    """
    seen_turn = seen.turn(turn_id)
    take = seen.chosen_if_recorded(seen_turn)
    if not take or seen_turn.text:
        return seen
    corrections = opened.workspace.conversations.corrections_of(opened.id, take.id)
    if not corrections:
        return seen
    transcript = true_transcript(corrections.words_before, take.text, word, meaning)
    if transcript == take.text:
        return seen

    # This only reinterprets the latest edit. Passing that edit's cause joins its step of undo.
    with opened.edit("text edit", corrections.cause) as conversation:
        turn = conversation.turn(turn_id)
        if turn != seen_turn or conversation.takes[take.id].text != take.text:
            raise InputError("The turn has just been changed. Look at it, and try again.")
        edits.correct_transcript(conversation, take.id, transcript)
        edits.reword(conversation, turn_id, take.text)
        edits.set_spoken(conversation, turn_id, turn.spoken)  # The two calls above cleared it.
    return conversation
