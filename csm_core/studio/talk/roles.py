"""Finds or adds the two speakers of a talk: the person who talks, and the one who answers.

A conversation keeps both roles, and the answerer's character, in its `Partner` record. Until its
first talk it has none, and follows the voice and the character that were chosen last.
"""

from collections.abc import Callable
from typing import Literal

from csm_core.errors import NotFoundError
from csm_core.studio.conversation import speakers
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Partner, Speaker
from csm_core.studio.conversation.voice import OwnVoice, Voice
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.library import OWN, Library, as_stored_voice

PERSON_NAME = "You"
OWN_VOICE_NAME = "Partner"  # for an answerer who has one of a fine-tuned model's own voices
NUMBERED_NAME_CHARACTERS = 70  # a name is cut to this length, so that a number fits after it

Role = Literal["person", "answerer"]


def partner_of(workspace: Workspace, conversation: Conversation) -> Partner:
    """Return the conversation's roles in Talk, or those that its first talk would begin with."""
    if partner := conversation.details.partner:
        return partner
    settings = workspace.settings()
    return Partner(voice=settings.talk_voice, character=settings.character)


def talk_voice(library: Library, opened: OpenConversation) -> str:
    """Return the name of the voice that answers in this conversation.

    That is the answerer's, even if the library no longer has it. Before there is an answerer it is
    the chosen voice, or the default if the chosen one is gone.
    """
    conversation = opened.read()
    if answerer := _speaker_in_role(conversation, "answerer"):
        return _voice_name(answerer)
    chosen = partner_of(opened.workspace, conversation).voice
    return chosen if chosen in library.offered(opened.workspace) else library.default()


def choose_voice(library: Library, opened: OpenConversation, name: str) -> None:
    """Have this voice answer from now on, here and in conversations that have had no talk."""
    is_new = name != talk_voice(library, opened)
    answerer = None  # The role is filled when it is next needed.
    if not name or name in library.offered(opened.workspace):
        opened.workspace.change_settings(talk_voice=name)
    else:  # It is the voice of an earlier answerer, which the library doesn't hold.
        owners = (one.id for one in opened.read().speakers if _voice_name(one) == name)
        answerer = next(owners, None)
        if not answerer:
            raise NotFoundError(f"There is no voice called {name!r} any more. Choose another.")
    if is_new:
        _change_partner(opened, "Talk's voice", voice=name, answerer=answerer)


def _voice_name(speaker: Speaker) -> str:
    if speaker.own_voice:
        return OWN
    return speaker.voice.name if speaker.voice else speaker.name


def choose_character(opened: OpenConversation, character: str) -> None:
    """Have this character answer from now on, here and in conversations that have had no talk."""
    opened.workspace.change_settings(character=character)
    _change_partner(opened, "Talk's character", character=character)


def _change_partner(opened: OpenConversation, label: str, **changes: str | None) -> None:
    with opened.edit(label) as conversation:
        details = conversation.details
        if details.partner:
            conversation.put(details.replace(partner=details.partner.replace(**changes)))


def find_person(conversation: Conversation) -> Speaker | None:
    """Return the speaker who stands for the person at the microphone, if there is one yet."""
    return _find(conversation, "person", is_called_you)


def person_in(opened: OpenConversation) -> str:
    """Return the id of the person's speaker. If there is none, "You" is found or added."""
    return _fill_role(opened, "person", is_called_you, lambda: (PERSON_NAME, None))


def answerer_in(library: Library, opened: OpenConversation) -> str:
    """Return the id of the answerer. If there is none, one with the voice is found or added."""
    workspace = opened.workspace
    voice_name = talk_voice(library, opened)
    own_voice = library.own_voice(workspace, voice_name)

    def has_the_voice(speaker: Speaker) -> bool:
        if is_called_you(speaker):
            return False
        if own_voice:
            return speaker.own_voice == own_voice
        return bool(speaker.voice and speaker.voice.name == voice_name)

    def name_and_voice() -> tuple[str, Voice | OwnVoice]:
        name = OWN_VOICE_NAME if own_voice else voice_name
        return name, as_stored_voice(workspace, library.find(workspace, voice_name))

    return _fill_role(opened, "answerer", has_the_voice, name_and_voice)


def is_called_you(speaker: Speaker) -> bool:
    return speaker.name.casefold() == PERSON_NAME.casefold()


def _speaker_in_role(conversation: Conversation, role: Role) -> Speaker | None:
    partner = conversation.details.partner
    return conversation.find_speaker(getattr(partner, role)) if partner else None


def _find(
    conversation: Conversation, role: Role, suits: Callable[[Speaker], bool]
) -> Speaker | None:
    """Return the speaker who has a role, or else the first who suits it and has no other role."""
    if speaker := _speaker_in_role(conversation, role):
        return speaker
    partner = conversation.details.partner or Partner()
    for speaker in conversation.speakers:
        if suits(speaker) and speaker.id not in (partner.person, partner.answerer):
            return speaker
    return None


def _fill_role(
    opened: OpenConversation,
    role: Role,
    suits: Callable[[Speaker], bool],
    name_and_voice: Callable[[], tuple[str, Voice | OwnVoice | None]],
) -> str:
    """Return the id of a role's speaker. A vacant role goes to one who suits it, or a new one."""
    if speaker := _speaker_in_role(opened.read(), role):
        return speaker.id
    first_partner = partner_of(opened.workspace, opened.read())

    def give_role(conversation: Conversation, speaker_id: str) -> str:
        partner = conversation.details.partner or first_partner
        partner = partner.replace(**{role: speaker_id})
        conversation.put(conversation.details.replace(partner=partner))
        return speaker_id

    with opened.land() as conversation:  # Nothing visible changes, so this is no step of undo.
        if speaker := _find(conversation, role, suits):
            return give_role(conversation, speaker.id)

    name, voice = name_and_voice()
    with opened.edit("new speaker") as conversation:
        if speaker := _find(conversation, role, suits):  # Another thread has added them meanwhile.
            return give_role(conversation, speaker.id)
        speaker_id = _add_speaker(conversation, name)
        speakers.cast(conversation, speaker_id, voice)
        return give_role(conversation, speaker_id)


def _add_speaker(conversation: Conversation, name: str) -> str:
    """Add a speaker and return their id. An untouched default "Speaker N" is reused, if any."""
    name = _unused_name(conversation, name)
    partner = conversation.details.partner or Partner()
    in_use = {turn.speaker for turn in conversation.turns.values()}
    in_use |= {partner.person, partner.answerer}
    for number, speaker in enumerate(conversation.speakers, start=1):
        untouched = Speaker(id=speaker.id, position=speaker.position, name=f"Speaker {number}")
        if speaker.id not in in_use and speaker == untouched:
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
