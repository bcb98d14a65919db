"""What a person can do to the cast, and who speaks next."""

from collections.abc import Iterator
from itertools import islice

from csm_core.errors import InputError
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.records import Speaker
from csm_core.studio.conversation.values import one_line
from csm_core.studio.conversation.voice import OwnVoice, Voice

LOOK_BACK_TURNS = 100  # how far back someone is sought who could answer a monologue


def add_speaker(conversation: Conversation, name: str = "") -> Speaker:
    """Add a speaker at the end of the cast. With no name, they are numbered."""
    if not name:
        taken = {speaker.name.casefold() for speaker in conversation.speakers}
        name = numbered_name(len(taken) + 1, taken)
    position = conversation.speakers[-1].position + 1 if conversation.speakers else 0
    speaker = Speaker(position=position, name=name)
    _check_name(conversation, speaker)
    conversation.put(speaker)
    return speaker


def numbered_name(number: int, taken: set[str]) -> str:
    """Return the first free name like "Speaker 3", from this number on. `taken` is casefolded."""
    while f"speaker {number}" in taken:
        number += 1
    return f"Speaker {number}"


def rename_speaker(conversation: Conversation, speaker_id: str, name: str) -> None:
    speaker = conversation.speaker(speaker_id).replace(name=one_line(name))
    _check_name(conversation, speaker)
    conversation.put(speaker)


def remove_speaker(conversation: Conversation, speaker_id: str) -> None:
    """Remove a speaker from the cast, or raise if they have turns or are its only member."""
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
    _pass_on_talk_role(conversation, speaker_id, into)
    conversation.remove(speaker)


def _pass_on_talk_role(conversation: Conversation, speaker_id: str, into: str) -> None:
    """Give a speaker's role in Talk to another speaker, unless that one has the other role."""
    partner = conversation.details.partner
    if not partner or into in (partner.person, partner.answerer):
        return
    if partner.person == speaker_id:
        conversation.put(conversation.details.replace(partner=partner.replace(person=into)))
    elif partner.answerer == speaker_id:
        conversation.put(conversation.details.replace(partner=partner.replace(answerer=into)))


def cast(conversation: Conversation, speaker_id: str, voice: Voice | OwnVoice | None) -> None:
    """Choose where a speaker's voice comes from.

    That is a recorded `Voice`, or an `OwnVoice` that a fine-tuned model has by itself. With None,
    the speaker sounds like their turns in the conversation.
    """
    speaker = conversation.speaker(speaker_id)
    if isinstance(voice, OwnVoice):
        conversation.put(speaker.replace(voice=None, own_voice=voice))
    else:
        conversation.put(speaker.replace(voice=voice, own_voice=None))


def cast_all(conversation: Conversation, voices: dict[str, Voice | OwnVoice]) -> None:
    """Give each voice to the speaker of that name, ignoring case."""
    by_name = {name.casefold(): voice for name, voice in voices.items()}
    for speaker in list(conversation.speakers):
        if voice := by_name.get(speaker.name.casefold()):
            cast(conversation, speaker.id, voice)


def next_speaker(snapshot: Snapshot, after: str | None = None) -> str:
    """Return the id of the speaker who is likely to say the next line.

    The lines go round the cast until that would reach someone who has spoken. From then on, the
    last two speakers answer each other. `after` is the speaker of a turn that isn't stored yet.
    """
    conversation = snapshot.conversation
    speakers = conversation.speakers
    recent = _recent_speakers(conversation)
    last = after or next(recent, None)
    if last is None:
        return speakers[0].id
    next_number = (conversation.speaker_number(last) + 1) % len(speakers)
    next_in_cast = speakers[next_number].id
    if snapshot.index.lines[next_in_cast]:
        for speaker_id in recent:
            if speaker_id != last:
                return speaker_id
    return next_in_cast


def _recent_speakers(conversation: Conversation) -> Iterator[str]:
    """Yield the speaker's id of each of the last lines, the latest first."""
    for turn_id in islice(reversed(conversation.order), LOOK_BACK_TURNS):
        if speaker_id := conversation.turns[turn_id].speaker:
            yield speaker_id


def _check_name(conversation: Conversation, speaker: Speaker) -> None:
    """Raise if the speaker's name is empty, or is another speaker's."""
    taken = {other.name.casefold() for other in conversation.speakers if other.id != speaker.id}
    if not speaker.name or speaker.name.casefold() in taken:
        raise InputError("Give each speaker a name of their own.")
