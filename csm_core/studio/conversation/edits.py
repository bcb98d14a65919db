"""What a person can do to a conversation. Each function changes the one that it is given."""

from typing import Literal

from csm_core import limits
from csm_core.errors import InputError
from csm_core.studio.conversation.schema import (
    UNTITLED,
    Conversation,
    Id,
    LongText,
    Name,
    OwnVoice,
    Pause,
    Piece,
    Speaker,
    SpeakerId,
    StoredTake,
    Text,
    Turn,
    Voice,
)


def rename(conversation: Conversation, title: Name) -> None:
    conversation.title = title or UNTITLED


def insert(conversation: Conversation, turn: Turn, after: Id | None = None) -> None:
    """At the end, unless `after` names a turn that is still there."""
    check_room(conversation)
    speaker_of(conversation, turn.speaker)
    order = conversation.order
    at = order.index(after) + 1 if after in conversation.turns else len(order)
    conversation.turns[turn.id] = turn
    conversation.order = (*order[:at], turn.id, *order[at:])


def insert_blank(
    conversation: Conversation,
    beside: Id,
    below: bool,
    kind: Literal["speech", "direction", "pause"] = "speech",
) -> None:
    speaker = (conversation.turn(beside).speaker + 1) % len(conversation.speakers)
    insert(conversation, turn := Turn(kind=kind, speaker=speaker, seconds=kind == "pause"), beside)
    if not below:
        move(conversation, turn.id, -1)


def move(conversation: Conversation, turn: Id, by: int) -> None:
    order = list(conversation.order)
    order.pop(at := order.index(conversation.turn(turn).id))
    order.insert(min(max(at + by, 0), len(order)), turn)
    conversation.order = tuple(order)


def delete(conversation: Conversation, *turns: Id) -> None:
    order = list(conversation.order)
    for turn in dict.fromkeys(turns):
        del conversation.turns[conversation.turn(turn).id]
        order.remove(turn)
    conversation.order = tuple(order)


def set_text(conversation: Conversation, turn: Id, text: LongText) -> None:
    old = conversation.turn(turn)
    take = conversation.chosen(old)
    if not text and take and take.generation:
        raise InputError("A spoken turn can't be empty. Delete the turn instead.")
    if len(text) > limits.LINE_CHARACTERS and not conversation.recording_of(old):
        raise InputError(f"A line may have {limits.LINE_CHARACTERS:,} characters. Split it.")
    if text != old.text:
        _change(conversation, turn, text=text, spoken="")


def set_spoken(conversation: Conversation, turn: Id, spoken: Text) -> None:
    _change(conversation, turn, spoken=spoken)


def give(conversation: Conversation, speaker: SpeakerId, *turns: Id) -> None:
    speaker_of(conversation, speaker)
    for turn in turns:
        _change(conversation, turn, speaker=speaker)


def set_pause(
    conversation: Conversation, turn: Id, seconds: Pause, is_relative: bool = False
) -> None:
    _change(conversation, turn, seconds=seconds, is_relative=is_relative)


def sounding(conversation: Conversation, target: str | int) -> Turn | Speaker:
    """What has a speed and a gain: a turn by its id, or a speaker by their number."""
    return (
        speaker_of(conversation, target) if isinstance(target, int) else conversation.turn(target)
    )


def set_sound(conversation: Conversation, target: str | int, **changes: float) -> None:
    if isinstance(target, int):
        _change_speaker(conversation, target, **changes)
    else:
        _change(conversation, target, **changes)


def include(
    conversation: Conversation, where: Literal["context", "export"], included: bool, *turns: Id
) -> None:
    for turn in turns:
        _change(conversation, turn, **{f"in_{where}": included})


def add_take(conversation: Conversation, take: StoredTake) -> None:
    conversation.takes[take.id] = take
    choose(conversation, take.id)


def choose(conversation: Conversation, take: Id) -> None:
    _change(conversation, _take(conversation, take).turn, chosen=take)


def prefer(conversation: Conversation, take: Id) -> None:
    """A person's choice, which stands even if it was a draft."""
    conversation.takes[take] = new = _take(conversation, take).replace(draft=False)
    old = conversation.chosen(turn := conversation.turns[new.turn])
    if old and old.id != take and not (old.generation and new.generation):  # each has its own words
        if turn.text and not old.generation:
            conversation.takes[old.id] = old.replace(text=turn.text)
        text = new.text if new.generation else "" if new.text else turn.text
        _change(conversation, turn.id, text=text, spoken="")
    choose(conversation, take)


def accept(conversation: Conversation, take: Id) -> None:
    conversation.takes[take] = _take(conversation, take).replace(accepted=True, unfinished=False)


def recording(conversation: Conversation, take: Id) -> StoredTake:
    if (found := _take(conversation, take)).generation:
        raise InputError("This take is not a recording.")
    return found


def excerpt_of(conversation: Conversation, take: Id) -> Piece:
    found = _take(conversation, take)
    if found.generation or not found.pieces:
        raise InputError("Only a long recording has an excerpt.")
    return found.pieces[0]


def set_excerpt(conversation: Conversation, take: Id, text: Text) -> None:
    piece = excerpt_of(conversation, take).replace(text=text)
    conversation.takes[take] = conversation.takes[take].replace(pieces=[piece])


def add_speaker(conversation: Conversation, name: Name = "") -> None:
    if len(conversation.speakers) == limits.SPEAKERS:
        raise InputError(f"A conversation can have {limits.SPEAKERS} speakers at most.")
    taken = {speaker.name.casefold() for speaker in conversation.speakers}
    free = (
        n for n in range(len(taken) + 1, 2 * limits.SPEAKERS + 2) if f"speaker {n}" not in taken
    )
    conversation.speakers += (Speaker(name=""),)
    rename_speaker(conversation, len(conversation.speakers) - 1, name or f"Speaker {next(free)}")


def remove_last_speaker(conversation: Conversation) -> None:
    last = len(conversation.speakers) - 1
    if not last or any(t.speaker == last and t.kind == "speech" for t in conversation.in_order()):
        raise InputError("This speaker is needed. Give their turns to another, or delete them.")
    conversation.speakers = conversation.speakers[:-1]


def merge_speakers(conversation: Conversation, speaker: SpeakerId, into: SpeakerId) -> None:
    """The first one's turns become the other's, and the speakers after the first move up."""
    if speaker_of(conversation, speaker) is speaker_of(conversation, into):
        raise InputError("Choose another speaker.")
    numbers = [n - (n > speaker) for n in range(limits.SPEAKERS)]
    for take in [*conversation.takes.values()]:
        if (made := take.generation) and made.speaker >= speaker:
            number = numbers[into if made.speaker == speaker else made.speaker]
            conversation.takes[take.id] = take.replace(generation=made.replace(speaker=number))
    for turn in conversation.in_order():
        _change(
            conversation,
            turn.id,
            speaker=numbers[into if turn.speaker == speaker else turn.speaker],
        )
    conversation.speakers = conversation.speakers[:speaker] + conversation.speakers[speaker + 1 :]


def rename_speaker(conversation: Conversation, speaker: SpeakerId, name: Name) -> None:
    name = " ".join(name.split())
    others = [s.name.casefold() for n, s in enumerate(conversation.speakers) if n != speaker]
    if not name or name.casefold() in others:
        raise InputError("Give each speaker a name of their own.")
    _change_speaker(conversation, speaker, name=name)


def cast(conversation: Conversation, speaker: int, voice: Voice | OwnVoice | None) -> None:
    own = voice if isinstance(voice, OwnVoice) else None
    _change_speaker(conversation, speaker, voice=None if own else voice, own_voice=own)


def speaker_of(conversation: Conversation, speaker: int) -> Speaker:
    if speaker not in range(len(conversation.speakers)):
        raise InputError("That speaker is not in this conversation. Choose another.")
    return conversation.speakers[speaker]


def check_room(conversation: Conversation) -> None:
    if len(conversation.order) >= limits.TURNS:
        raise InputError(f"A conversation can have {limits.TURNS:,} turns. Begin a new one.")


def _take(conversation: Conversation, take: str) -> StoredTake:
    conversation.turn(conversation.takes[take].turn if take in conversation.takes else "")
    return conversation.takes[take]


def _change(conversation: Conversation, turn: str, **changes: object) -> None:
    conversation.turns[turn] = conversation.turn(turn).replace(**changes)


def _change_speaker(conversation: Conversation, speaker: int, **changes: object) -> None:
    speakers = list(conversation.speakers)
    speakers[speaker] = speaker_of(conversation, speaker).replace(**changes)
    conversation.speakers = tuple(speakers)
