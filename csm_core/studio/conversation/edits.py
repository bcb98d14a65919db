"""What a person can do to turns and takes. Each function changes the conversation it is given."""

from typing import Literal

from rapidfuzz.distance import LCSseq

from csm_core import limits
from csm_core.errors import InputError
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.positions import positions_between
from csm_core.studio.conversation.records import UNTITLED, Turn
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.conversation.values import clean_lines, one_line

NEW_PAUSE_SECONDS = 1


def rename(conversation: Conversation, title: str) -> None:
    conversation.put(conversation.details.replace(title=one_line(title) or UNTITLED))


def set_independent(conversation: Conversation, independent: bool) -> None:
    """Set whether a line's only context is its speaker's voice, without the turns before it."""
    conversation.put(conversation.details.replace(independent=independent))


# Where turns stand


def insert(conversation: Conversation, turn: Turn, index: int | None = None) -> None:
    """Put a new turn in this place of the order, or by default at the end."""
    if turn.kind == "speech":
        conversation.speaker(turn.speaker)  # raises if the speaker has been removed
    if index is None:
        index = len(conversation.order)
    before = conversation.turn_at(index - 1)
    after = conversation.turn_at(index)
    (position,) = positions_between(before, after)
    conversation.put(turn.replace(position=position))


def insert_blank(
    conversation: Conversation,
    beside: str,
    below: bool,
    kind: Literal["speech", "direction", "pause"] = "speech",
) -> None:
    """Insert an empty turn above or below the turn whose id is `beside`."""
    neighbour = conversation.turn(beside)
    speaker_id = _speaker_after(conversation, neighbour) if kind == "speech" else None
    seconds = NEW_PAUSE_SECONDS if kind == "pause" else 0
    turn = Turn(kind=kind, speaker=speaker_id, seconds=seconds)
    index = conversation.index_of(beside)
    insert(conversation, turn, index + 1 if below else index)


def _speaker_after(conversation: Conversation, turn: Turn) -> str:
    """Return the id of the speaker who follows this turn's in the cast, or else the first one's."""
    speakers = conversation.speakers
    if not turn.speaker:
        return speakers[0].id
    number = conversation.speaker_number(turn.speaker)
    return speakers[(number + 1) % len(speakers)].id


def move(conversation: Conversation, turn_id: str, by: int) -> None:
    """Move a turn down `by` places, or up if `by` is negative."""
    index = conversation.index_of(turn_id)
    target = min(max(index + by, 0), len(conversation.order) - 1)
    if target == index:
        return
    # The turn is still in its old place, so to move down it is inserted after the target.
    insert_at = target + 1 if target > index else target
    insert(conversation, conversation.turn(turn_id), insert_at)


def arrange(conversation: Conversation, turns: list[Turn]) -> None:
    """Make these the conversation's turns, in this order. As few as possible change position."""
    new_order = [turn.id for turn in turns]
    for turn_id in conversation.turns.keys() - new_order:
        conversation.remove(conversation.turns[turn_id])
    staying = _longest_common_subsequence(conversation.order, new_order)

    previous: Turn | None = None  # the latest turn that has kept its position
    moving: list[Turn] = []  # the turns since then, which need new positions
    for turn in turns:
        if turn.id not in staying:
            moving.append(turn)
            continue
        position = conversation.turns[turn.id].position
        unmoved = turn.model_copy(update={"position": position})
        conversation.put(unmoved)
        _put_between(conversation, moving, previous, unmoved)
        previous = unmoved
        moving = []
    _put_between(conversation, moving, previous, None)


def _longest_common_subsequence(old_order: list[str], new_order: list[str]) -> set[str]:
    """Return as many ids as possible that stand in the same order in both lists."""
    common: set[str] = set()
    for block in LCSseq.editops(old_order, new_order).as_matching_blocks():
        common.update(new_order[block.b : block.b + block.size])
    return common


def _put_between(
    conversation: Conversation, turns: list[Turn], before: Turn | None, after: Turn | None
) -> None:
    if not turns:
        return
    positions = positions_between(before, after, len(turns))
    for turn, position in zip(turns, positions, strict=True):
        conversation.put(turn.replace(position=position))


def delete(conversation: Conversation, *turn_ids: str) -> None:
    """Delete turns, with their takes. An id may be given twice."""
    for turn_id in dict.fromkeys(turn_ids):
        conversation.remove(conversation.turn(turn_id))


# What turns say


def set_text(conversation: Conversation, turn_id: str, text: str) -> None:
    """Change the words that a turn shows. If they are a recording's, that is a correction."""
    turn = conversation.turn(turn_id)
    recorded = conversation.chosen_if_recorded(turn)
    if recorded and not turn.text:
        correct_transcript(conversation, recorded.id, text)
    else:
        reword(conversation, turn_id, text)


def correct_transcript(conversation: Conversation, take_id: str, text: str) -> None:
    """Change the words that a recorded take is known to say. Its sound stays."""
    take = recorded_take(conversation, take_id)
    text = clean_lines(text)
    if text == take.text:
        return
    conversation.put(take.replace(text=text, is_typed=True))
    turn = conversation.turn(take.turn)
    if turn.chosen == take_id and not turn.text:  # the turn's spoken form was for the old words
        change_turn(conversation, turn.id, spoken="")


def reword(conversation: Conversation, turn_id: str, text: str) -> None:
    """Change the words that a turn is to say. Its take keeps the old words, and so goes stale."""
    turn = conversation.turn(turn_id)
    take = conversation.chosen(turn)
    text = clean_lines(text)
    if not text and take and take.generation:
        raise InputError("A spoken turn can't be empty. Delete the turn instead.")
    if len(text) > limits.LINE_CHARACTERS:
        raise InputError(f"A line may have {limits.LINE_CHARACTERS:,} characters. Split it.")
    if take and not take.generation and text == take.text:
        text = ""  # the recording says that already
    if text != turn.text:
        change_turn(conversation, turn_id, text=text, spoken="")


def set_spoken(conversation: Conversation, turn_id: str, spoken: str) -> None:
    """Overrule the spoken form of a turn's text. An empty string restores the automatic one."""
    change_turn(conversation, turn_id, spoken=clean_lines(spoken))


def reassign(conversation: Conversation, speaker_id: str, *turn_ids: str) -> None:
    """Reassign lines to a speaker. For a recorded line, this also says who speaks in its takes."""
    conversation.speaker(speaker_id)  # raises if the speaker has been removed
    for turn_id in turn_ids:
        turn = conversation.turn(turn_id)
        if turn.kind != "speech":
            continue
        change_turn(conversation, turn_id, speaker=speaker_id)
        if conversation.chosen_if_recorded(turn):
            for take in conversation.takes_of(turn_id):
                if not take.generation:
                    conversation.put(take.replace(speaker=speaker_id))


def set_pause(
    conversation: Conversation, turn_id: str, seconds: float, is_relative: bool = False
) -> None:
    change_turn(conversation, turn_id, seconds=seconds, is_relative=is_relative)


def set_speed_or_gain(conversation: Conversation, target: str, **changes: float) -> None:
    """Set the `speed` or the `gain` of the speaker or the turn whose id is `target`."""
    owner = conversation.find_speaker(target) or conversation.turn(target)
    conversation.put(owner.replace(**changes))


def include(
    conversation: Conversation, where: Literal["context", "export"], included: bool, *turn_ids: str
) -> None:
    """Put turns into the context or the export, or leave them out of it."""
    for turn_id in turn_ids:
        if where == "context":
            change_turn(conversation, turn_id, in_context=included)
        else:
            change_turn(conversation, turn_id, in_export=included)


def change_turn(conversation: Conversation, turn_id: str, **changes: object) -> None:
    """Set some fields of a turn, and change nothing else."""
    conversation.put(conversation.turn(turn_id).replace(**changes))


# Takes


def add_take(conversation: Conversation, take: StoredTake, is_chosen: bool = True) -> StoredTake:
    """Add a take after its turn's others, and return it as it is stored."""
    turn = conversation.turn(take.turn)
    earlier = conversation.takes_of(turn.id)
    number = earlier[-1].number + 1 if earlier else 0
    take = take.replace(number=number)
    if not take.generation and not take.speaker:
        take = take.replace(speaker=turn.speaker)
    conversation.put(take)
    if not is_chosen:
        return take
    if take.generation:
        # If the turn has shown a recording's words, they now become its own text.
        change_turn(conversation, turn.id, chosen=take.id, text=conversation.text_of(turn))
    else:
        change_turn(conversation, turn.id, chosen=take.id, recorded=take.id, text="")
    return take


def choose(conversation: Conversation, take_id: str) -> None:
    """Choose the take that a person picked. This clears `draft`, so it won't be spoken again."""
    take = conversation.take(take_id)
    turn = conversation.turn(take.turn)
    if take.generation:
        conversation.put(take.replace(draft=False))
        new_turn = turn.replace(chosen=take_id, text=turn.text or take.text)
    else:
        new_turn = _with_recording_chosen(conversation, turn, take)
        conversation.put(take.replace(speaker=new_turn.speaker))
    if new_turn.text != turn.text:
        new_turn = new_turn.replace(spoken="")
    conversation.put(new_turn)


def _with_recording_chosen(conversation: Conversation, turn: Turn, take: StoredTake) -> Turn:
    """Return the turn with a recorded take chosen, which brings back its words and its speaker.

    If the turn's text differs from both this take's and the previously chosen take's, it is an edit
    that hasn't been spoken yet, so it is kept.
    """
    previous = conversation.chosen(turn)
    previous_text = previous.text if previous else ""
    is_text_said = turn.text in (take.text, previous_text)
    return turn.replace(
        chosen=take.id,
        recorded=take.id,
        text="" if is_text_said else turn.text,
        speaker=take.speaker if conversation.find_speaker(take.speaker) else turn.speaker,
    )


def accept(conversation: Conversation, take_id: str) -> None:
    """Let a take stand, whatever its checks have found."""
    conversation.put(conversation.take(take_id).replace(accepted=True, unfinished=False))


def recorded_take(conversation: Conversation, take_id: str) -> StoredTake:
    """Return the take with this id, or raise if it is a generated one."""
    take = conversation.take(take_id)
    if take.generation:
        raise InputError("This take is not a recording.")
    return take
