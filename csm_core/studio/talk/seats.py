"""Which of a conversation's speakers are the person who talks, and the one who answers."""

from itertools import count
from typing import NamedTuple

from csm_core.studio.conversation import edits
from csm_core.studio.conversation.schema import Conversation, OwnVoice, Speaker
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.library import Library, keep

PERSON, OWN_NAME = "You", "Partner"


class Seats(NamedTuple):
    person: int
    answerer: int


def talk_voice(library: Library, workspace: Workspace) -> str:
    chosen = workspace.settings().talk_voice
    return chosen if chosen in library.offered(workspace) else library.default()


def seat(library: Library, workspace: Workspace, conversation_id: str, page: str) -> Seats:
    """The speaker called You and the one with the chosen voice, who are added if need be."""
    name = talk_voice(library, workspace)
    own = library.own_voice(workspace, name)

    def has_the_voice(speaker: Speaker) -> bool:
        return (
            speaker.own_voice == own if own else bool(speaker.voice and speaker.voice.name == name)
        )

    def found(conversation: Conversation) -> tuple[int | None, int | None]:
        speakers = [*enumerate(conversation.speakers)]
        person = next((n for n, one in speakers if one.name.casefold() == PERSON.casefold()), None)
        return person, next((n for n, one in speakers if n != person and has_the_voice(one)), None)

    person, answerer = found(workspace.conversations.snapshot(conversation_id).conversation)
    if person is not None and answerer is not None:
        return Seats(person, answerer)
    voice = keep(workspace, library.find(workspace, name))
    with workspace.conversations.edit(conversation_id, "cast for the talk", page) as conversation:
        person, answerer = found(conversation)
        if person is None:
            person = _add(conversation, PERSON)
        if answerer is None:
            answerer = _add(conversation, OWN_NAME if isinstance(voice, OwnVoice) else name)
            edits.cast(conversation, answerer, voice)
    return Seats(person, answerer)


def _add(conversation: Conversation, name: str) -> int:
    """In the place of a speaker whom nobody has named, cast or given a turn."""
    taken = {speaker.name.casefold() for speaker in conversation.speakers}
    names = (f"{name[:70]} {number}" if number > 1 else name for number in count(1))
    name = next(one for one in names if one.casefold() not in taken)
    used = {turn.speaker for turn in conversation.turns.values()}
    for number, speaker in enumerate(conversation.speakers):
        if number not in used and speaker == Speaker(name=f"Speaker {number + 1}"):
            edits.rename_speaker(conversation, number, name)
            return number
    edits.add_speaker(conversation, name)
    return len(conversation.speakers) - 1
