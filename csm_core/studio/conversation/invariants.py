"""What must be true of every stored conversation. Each commit checks it for what it changes."""

from collections.abc import Iterable

from csm_core import limits
from csm_core.errors import InputError
from csm_core.studio.conversation.conversation import Change, Conversation
from csm_core.studio.conversation.records import Speaker, Turn
from csm_core.studio.conversation.take import Recording, StoredTake

#: The fields of a stored take that may change. The others describe its sound and its origin, and
#: are fixed, but for the few exceptions in `_sound_and_origin`.
CHANGEABLE_FIELDS = {"speaker", "awaits_listening", "is_typed", "accepted", "unfinished", "draft"}


class InvariantError(InputError):
    """A change would leave a conversation in a state that must never be stored."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"That change can't be made, since {reason}.")
        self.reason = reason


def check_invariants(conversation: Conversation, changes: Iterable[Change]) -> None:
    """Raise if these changes have broken a rule. Only what they touch is looked at."""
    turn_ids: set[str] = set()
    is_cast_changed = False
    is_speaker_removed = False
    is_used_recording_changed = False
    for change in changes:
        if change.turn_id:
            turn_ids.add(change.turn_id)
        if isinstance(change.old, StoredTake) and isinstance(change.new, StoredTake):
            _check_sound_is_unchanged(change.old, change.new)
        if isinstance(change.item, Speaker):
            is_cast_changed = True
            if change.new is None:
                is_speaker_removed = True
        if isinstance(change.old, Recording) and conversation.is_in_use(change.old.id):
            is_used_recording_changed = True

    if is_cast_changed or not conversation.speakers:
        _check_cast(conversation.speakers)
    # Any turn may name a speaker who has gone, or be cut from a recording that has changed.
    if is_speaker_removed or is_used_recording_changed:
        turn_ids.update(conversation.turns)
    for turn_id in turn_ids:
        _check_turn(conversation, turn_id)


def check_growth(before: Conversation, after: Conversation) -> None:
    """Raise if a change has taken a conversation past a limit, or further past it."""
    if len(after.turns) > max(limits.TURNS, len(before.turns)):
        raise InputError(f"A conversation can have {limits.TURNS:,} turns. Begin a new one.")
    if len(after.speakers) > max(limits.SPEAKERS, len(before.speakers)):
        raise InputError(f"A conversation can have {limits.SPEAKERS} speakers at most.")


def _check_cast(speakers: list[Speaker]) -> None:
    if not speakers:
        raise InvariantError("the conversation would have no speaker")
    names = {speaker.name.casefold() for speaker in speakers if speaker.name}
    if len(names) < len(speakers):
        raise InvariantError("a speaker would have no name of their own")


def _check_turn(conversation: Conversation, turn_id: str) -> None:
    """Check a turn and its takes or, if the turn was removed, that none of its takes is left."""
    turn = conversation.turns.get(turn_id)
    takes = {take.id: take for take in conversation.takes_of(turn_id)}
    if not turn:
        if takes:
            raise InvariantError("a take would have no turn")
        return
    if turn.kind == "speech" and not conversation.find_speaker(turn.speaker):
        raise InvariantError("a turn would be left without its speaker")
    if turn.kind != "speech" and turn.speaker:
        raise InvariantError("a turn that is no line would have a speaker")
    if turn.chosen and turn.chosen not in takes:
        raise InvariantError("a turn would be left without its chosen take")
    if turn.recorded and (turn.recorded not in takes or takes[turn.recorded].generation):
        raise InvariantError("a turn would be left without its recorded take")
    if turn.chosen and takes[turn.chosen].generation and not turn.text:
        raise InvariantError("a spoken turn would be empty")
    for take in takes.values():
        _check_take(conversation, turn, take)


def _check_take(conversation: Conversation, turn: Turn, take: StoredTake) -> None:
    allowed_kinds = ("speech",) if take.generation else ("speech", "sound")
    if turn.kind not in allowed_kinds:
        raise InvariantError("a take would belong to a turn that has no sound")
    if not take.generation:
        _check_recorded_take(conversation, turn, take)
    elif take.sections:
        raise InvariantError("a take would be both generated and recorded")


def _check_recorded_take(conversation: Conversation, turn: Turn, take: StoredTake) -> None:
    if sum(section.samples for section in take.sections) != take.samples:
        raise InvariantError("a recorded take would not be made of its sections")
    for section in take.sections:
        recording = conversation.recordings.get(section.recording)
        if not recording or recording.offset_of(section) is None:
            raise InvariantError("a take would be left without its recording")
    if turn.chosen == take.id and turn.recorded != take.id:
        raise InvariantError("a chosen recording would not be the one that was chosen last")
    if turn.chosen == take.id and take.speaker != turn.speaker:
        raise InvariantError("a recording would be another speaker's than its turn")


def _check_sound_is_unchanged(old: StoredTake, new: StoredTake) -> None:
    if _sound_and_origin(old) != _sound_and_origin(new):
        raise InvariantError("the sound or the origin of a take would change")


def _sound_and_origin(take: StoredTake) -> dict[str, object]:
    """Return the fields of a take that must never change."""
    ignored: dict[str, object] = dict.fromkeys(CHANGEABLE_FIELDS, True)
    ignored["pieces"] = {"__all__": {"check"}}  # pydantic's way to say "of every piece"
    ignored["excerpt"] = {"heard"}
    if not take.generation:
        ignored["text"] = True  # a transcript can be corrected
        ignored["foreign_language"] = True  # which arrives with the transcript
    return take.model_dump(exclude=ignored)  # type: ignore[arg-type]
