"""Which of a conversation's speakers are the person who talks, and the one who answers."""

from collections.abc import Callable
from itertools import count

from csm_core.studio.conversation import speakers
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Speaker
from csm_core.studio.conversation.voice import OwnVoice, Voice
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.library import Library, keep

PERSON, OWN_NAME = "You", "Partner"


def talk_voice(library: Library, workspace: Workspace) -> str:
    chosen = workspace.settings().talk_voice
    return chosen if chosen in library.offered(workspace) else library.default()


def person_in(opened: OpenConversation) -> str:
    """The speaker called You, who is added if need be."""
    return _found_or_added(opened, is_person, lambda: (PERSON, None))


def answerer_in(library: Library, opened: OpenConversation) -> str:
    """The speaker who has the chosen voice, likewise."""
    workspace = opened.workspace
    name = talk_voice(library, workspace)
    own = library.own_voice(workspace, name)

    def has_the_voice(speaker: Speaker) -> bool:
        fits = (
            speaker.own_voice == own if own else bool(speaker.voice and speaker.voice.name == name)
        )
        return fits and not is_person(speaker)

    def new() -> tuple[str, Voice | OwnVoice]:
        return OWN_NAME if own else name, keep(workspace, library.find(workspace, name))

    return _found_or_added(opened, has_the_voice, new)


def is_person(speaker: Speaker) -> bool:
    return speaker.name.casefold() == PERSON.casefold()


def _found_or_added(
    opened: OpenConversation,
    fits: Callable[[Speaker], bool],
    new: Callable[[], tuple[str, Voice | OwnVoice | None]],
) -> str:
    def found(conversation: Conversation) -> str | None:
        return next((speaker.id for speaker in conversation.speakers if fits(speaker)), None)

    if speaker_id := found(opened.read()):
        return speaker_id
    name, voice = new()
    with opened.edit("new speaker") as conversation:
        speaker_id = found(conversation)
        if not speaker_id:
            speaker_id = _add(conversation, name)
            speakers.cast(conversation, speaker_id, voice)
    return speaker_id


def _add(conversation: Conversation, name: str) -> str:
    """Add a speaker, if possible in the place of one whom nobody has named, cast or used."""
    taken = {speaker.name.casefold() for speaker in conversation.speakers}
    names = (f"{name[:70]} {number}" if number > 1 else name for number in count(1))
    name = next(one for one in names if one.casefold() not in taken)
    used = {turn.speaker for turn in conversation.turns.values()}
    for number, speaker in enumerate(conversation.speakers, start=1):
        untouched = Speaker(id=speaker.id, position=speaker.position, name=f"Speaker {number}")
        if speaker.id not in used and speaker == untouched:
            speakers.rename_speaker(conversation, speaker.id, name)
            return speaker.id
    return speakers.add_speaker(conversation, name).id
