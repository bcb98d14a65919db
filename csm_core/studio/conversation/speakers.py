"""What a person can do to the cast, and who speaks next."""

from itertools import count, islice

from csm_core.errors import InputError
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.records import Speaker
from csm_core.studio.conversation.values import one_line
from csm_core.studio.conversation.voice import OwnVoice, Voice

LOOK_BACK = 100  # turns, for someone to answer a monologue


def add_speaker(conversation: Conversation, name: str = "") -> Speaker:
    """Add a speaker at the end of the cast. With no name, they are numbered."""
    if not name:
        taken = {speaker.name.casefold() for speaker in conversation.speakers}
        numbered = (f"Speaker {number}" for number in count(len(taken) + 1))
        name = next(one for one in numbered if one.casefold() not in taken)
    position = conversation.speakers[-1].position + 1 if conversation.speakers else 0
    speaker = Speaker(position=position, name=name)
    _check_name(conversation, speaker)
    conversation.put(speaker)
    return speaker


def rename_speaker(conversation: Conversation, speaker_id: str, name: str) -> None:
    speaker = conversation.speaker(speaker_id).replace(name=one_line(name))
    _check_name(conversation, speaker)
    conversation.put(speaker)


def remove_speaker(conversation: Conversation, speaker_id: str) -> None:
    speaker = conversation.speaker(speaker_id)
    has_turns = any(turn.speaker == speaker_id for turn in conversation.turns.values())
    if has_turns or len(conversation.speakers) == 1:
        raise InputError("This speaker is needed. Give their turns to another, or delete them.")
    conversation.remove(speaker)


def merge_speakers(conversation: Conversation, speaker_id: str, into: str) -> None:
    """Give all of a speaker's turns and takes to another, and remove the first speaker."""
    speaker = conversation.speaker(speaker_id)
    if speaker is conversation.speaker(into):
        raise InputError("Choose another speaker.")
    for turn in conversation.in_order():
        if turn.speaker == speaker_id:
            conversation.put(turn.replace(speaker=into))
    for take in list(conversation.takes.values()):
        if take.speaker == speaker_id:
            conversation.put(take.replace(speaker=into))
    conversation.remove(speaker)


def cast(conversation: Conversation, speaker_id: str, voice: Voice | OwnVoice | None) -> None:
    """Give a speaker a voice. With None, their own turns set it."""
    speaker = conversation.speaker(speaker_id)
    if isinstance(voice, OwnVoice):
        conversation.put(speaker.replace(voice=None, own_voice=voice))
    else:
        conversation.put(speaker.replace(voice=voice, own_voice=None))


def cast_all(conversation: Conversation, voices: dict[str, Voice | OwnVoice]) -> None:
    """Give each voice to the speaker of that name, in any case."""
    by_name = {name.casefold(): voice for name, voice in voices.items()}
    for speaker in list(conversation.speakers):
        if voice := by_name.get(speaker.name.casefold()):
            cast(conversation, speaker.id, voice)


def next_speaker(snapshot: Snapshot, after: str | None = None) -> str:
    """Go round the cast until someone who has spoken is next. Then two people answer each other.

    `after` is the speaker of a turn that is still on its way.
    """
    conversation = snapshot.conversation
    cast = conversation.speakers
    recent = (conversation.turns[one] for one in islice(reversed(conversation.order), LOOK_BACK))
    recent_speakers = (turn.speaker for turn in recent if turn.speaker)
    last = after or next(recent_speakers, None)
    if last is None:
        return cast[0].id
    following = cast[(conversation.speaker_number(last) + 1) % len(cast)].id
    if not snapshot.index.lines[following]:
        return following
    return next((speaker for speaker in recent_speakers if speaker != last), following)


def _check_name(conversation: Conversation, speaker: Speaker) -> None:
    others = {one.name.casefold() for one in conversation.speakers if one.id != speaker.id}
    if not speaker.name or speaker.name.casefold() in others:
        raise InputError("Give each speaker a name of their own.")
