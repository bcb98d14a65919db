"""Finds or adds the two speakers of a talk: the person who talks, and the one who answers."""

from collections.abc import Callable

from csm_core.studio.conversation import speakers
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Speaker
from csm_core.studio.conversation.voice import OwnVoice, Voice
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.library import Library, as_stored_voice

PERSON_NAME = "You"
OWN_VOICE_NAME = "Partner"  # for an answerer who has one of a fine-tuned model's own voices
NUMBERED_NAME_CHARACTERS = 70  # a name is cut to this length, so that a number fits after it


def talk_voice(library: Library, workspace: Workspace) -> str:
    """Return the name of the voice that is chosen for answers, or the default if it is gone."""
    chosen = workspace.settings().talk_voice
    return chosen if chosen in library.offered(workspace) else library.default()


def person_in(opened: OpenConversation) -> str:
    """Return the id of the speaker called "You", who is added if need be."""
    return _find_or_add(opened, is_person, lambda: (PERSON_NAME, None))


def answerer_in(library: Library, opened: OpenConversation) -> str:
    """Return the id of the speaker who has the voice for answers, who is added if need be."""
    workspace = opened.workspace
    voice_name = talk_voice(library, workspace)
    own_voice = library.own_voice(workspace, voice_name)

    def is_answerer(speaker: Speaker) -> bool:
        if is_person(speaker):
            return False
        if own_voice:
            return speaker.own_voice == own_voice
        return bool(speaker.voice and speaker.voice.name == voice_name)

    def name_and_voice() -> tuple[str, Voice | OwnVoice]:
        name = OWN_VOICE_NAME if own_voice else voice_name
        return name, as_stored_voice(workspace, library.find(workspace, voice_name))

    return _find_or_add(opened, is_answerer, name_and_voice)


def is_person(speaker: Speaker) -> bool:
    """Return whether this speaker stands for the person at the microphone."""
    return speaker.name.casefold() == PERSON_NAME.casefold()


def _find_or_add(
    opened: OpenConversation,
    matches: Callable[[Speaker], bool],
    name_and_voice: Callable[[], tuple[str, Voice | OwnVoice | None]],
) -> str:
    """Return the id of the first speaker who matches, or add one with that name and voice."""

    def find(conversation: Conversation) -> str | None:
        return next((speaker.id for speaker in conversation.speakers if matches(speaker)), None)

    if speaker_id := find(opened.read()):
        return speaker_id
    name, voice = name_and_voice()
    with opened.edit("new speaker") as conversation:
        speaker_id = find(conversation)  # another thread may have added them meanwhile
        if not speaker_id:
            speaker_id = _add_speaker(conversation, name)
            speakers.cast(conversation, speaker_id, voice)
    return speaker_id


def _add_speaker(conversation: Conversation, name: str) -> str:
    """Add a speaker and return their id. An untouched default "Speaker N" is reused, if any."""
    name = _unused_name(conversation, name)
    with_turns = {turn.speaker for turn in conversation.turns.values()}
    for number, speaker in enumerate(conversation.speakers, start=1):
        untouched = Speaker(id=speaker.id, position=speaker.position, name=f"Speaker {number}")
        if speaker.id not in with_turns and speaker == untouched:
            speakers.rename_speaker(conversation, speaker.id, name)
            return speaker.id
    return speakers.add_speaker(conversation, name).id


def _unused_name(conversation: Conversation, name: str) -> str:
    """Return the name, or if a speaker has it already, the first free one such as "Ann 2"."""
    taken = {speaker.name.casefold() for speaker in conversation.speakers}
    candidate = name
    number = 1
    while candidate.casefold() in taken:
        number += 1
        candidate = f"{name[:NUMBERED_NAME_CHARACTERS]} {number}"
    return candidate
