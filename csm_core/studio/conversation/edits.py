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


def rename(conversation: Conversation, title: str) -> None:
    conversation.put(conversation.details.replace(title=one_line(title) or UNTITLED))


def set_independent(conversation: Conversation, independent: bool) -> None:
    conversation.put(conversation.details.replace(independent=independent))


# Where turns stand


def insert(conversation: Conversation, turn: Turn, index: int | None = None) -> None:
    """Put a new turn in this place of the order, or by default at the end."""
    if turn.kind == "speech":
        conversation.speaker(turn.speaker)  # which says so if the speaker has gone
    if index is None:
        index = len(conversation.order)
    (position,) = positions_between(conversation.turn_at(index - 1), conversation.turn_at(index))
    conversation.put(turn.replace(position=position))


def insert_blank(
    conversation: Conversation,
    beside: str,
    below: bool,
    kind: Literal["speech", "direction", "pause"] = "speech",
) -> None:
    """Insert an empty turn. A line goes to the speaker who follows its neighbour's in the cast."""
    neighbour = conversation.turn(beside)
    turn = Turn(kind=kind, seconds=1 if kind == "pause" else 0)
    if kind == "speech":
        number = conversation.speaker_number(neighbour.speaker) + 1 if neighbour.speaker else 0
        speakers = conversation.speakers
        turn = turn.replace(speaker=speakers[number % len(speakers)].id)
    index = conversation.index_of(beside)
    insert(conversation, turn, index + 1 if below else index)


def move(conversation: Conversation, turn_id: str, by: int) -> None:
    """Move a turn down by so many places, or up if the number is negative."""
    index = conversation.index_of(turn_id)
    target = min(max(index + by, 0), len(conversation.order) - 1)
    if target != index:
        gap = target + 1 if target > index else target
        insert(conversation, conversation.turn(turn_id), gap)


def arrange(conversation: Conversation, turns: list[Turn]) -> None:
    """Make these the conversation's turns, in this order. As few as possible change position."""
    wanted = [turn.id for turn in turns]
    for turn_id in conversation.turns.keys() - wanted:
        conversation.remove(conversation.turns[turn_id])
    blocks = LCSseq.editops(conversation.order, wanted).as_matching_blocks()
    staying = {wanted[block.b + offset] for block in blocks for offset in range(block.size)}

    def place(waiting: list[Turn], before: Turn | None, after: Turn | None) -> None:
        positions = positions_between(before, after, len(waiting)) if waiting else []
        for turn, position in zip(waiting, positions, strict=True):
            conversation.put(turn.replace(position=position))

    anchor: Turn | None = None
    waiting: list[Turn] = []
    for turn in turns:
        if turn.id in staying:
            stays = turn.model_copy(update={"position": conversation.turns[turn.id].position})
            conversation.put(stays)
            place(waiting, anchor, stays)
            anchor, waiting = stays, []
        else:
            waiting.append(turn)
    place(waiting, anchor, None)


def delete(conversation: Conversation, *turn_ids: str) -> None:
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
    if turn.chosen == take_id and not turn.text:
        change_turn(conversation, turn.id, spoken="")


def reword(conversation: Conversation, turn_id: str, text: str) -> None:
    """Change the words that a turn is to say. Its take keeps its own, and so goes stale."""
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
    change_turn(conversation, turn_id, spoken=clean_lines(spoken))


def give(conversation: Conversation, speaker_id: str, *turn_ids: str) -> None:
    """Give lines to a speaker. For a recorded line, this says who is heard in it."""
    conversation.speaker(speaker_id)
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


def set_sound(conversation: Conversation, target: str, **changes: float) -> None:
    """Set the `speed` or the `gain` of the speaker or the turn with this id."""
    owner = conversation.find_speaker(target) or conversation.turn(target)
    conversation.put(owner.replace(**changes))


def include(
    conversation: Conversation, where: Literal["context", "export"], included: bool, *turn_ids: str
) -> None:
    for turn_id in turn_ids:
        change_turn(conversation, turn_id, **{f"in_{where}": included})


def change_turn(conversation: Conversation, turn_id: str, **changes: object) -> None:
    conversation.put(conversation.turn(turn_id).replace(**changes))


# Takes


def add_take(conversation: Conversation, take: StoredTake, is_chosen: bool = True) -> StoredTake:
    """Add a take after its turn's others, and return it as it is stored."""
    turn = conversation.turn(take.turn)
    earlier = conversation.takes_of(turn.id)
    take = take.replace(number=earlier[-1].number + 1 if earlier else 0)
    if not (take.generation or take.speaker):
        take = take.replace(speaker=turn.speaker)
    conversation.put(take)
    if is_chosen and take.generation:  # a recording's words then become the turn's own
        change_turn(conversation, turn.id, chosen=take.id, text=conversation.text_of(turn))
    elif is_chosen:
        change_turn(conversation, turn.id, chosen=take.id, recorded=take.id, text="")
    return take


def choose(conversation: Conversation, take_id: str) -> None:
    """Choose a take as a person does, so that it stands even if it is a draft."""
    take = conversation.take(take_id)
    turn = conversation.turn(take.turn)
    if take.generation:
        conversation.put(take.replace(draft=False))
        chosen = turn.replace(chosen=take_id, text=turn.text or take.text)
    else:
        chosen = _with_recording_chosen(conversation, turn, take)
        conversation.put(take.replace(speaker=chosen.speaker))
    conversation.put(chosen if chosen.text == turn.text else chosen.replace(spoken=""))


def _with_recording_chosen(conversation: Conversation, turn: Turn, take: StoredTake) -> Turn:
    """A recording brings back its words and its speaker. Words that no take says yet stay."""
    old = conversation.chosen(turn)
    is_text_said = turn.text in (take.text, old.text if old else "")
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
    take = conversation.take(take_id)
    if take.generation:
        raise InputError("This take is not a recording.")
    return take
