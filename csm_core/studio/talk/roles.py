"""Which of a conversation's speakers are the person who talks, and the one who answers."""

from collections.abc import Callable
from itertools import count

from csm_core.studio.conversation import edits
from csm_core.studio.conversation.schema import Conversation, OwnVoice, Speaker, Voice
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.library import Library, keep

PERSON, OWN_NAME = "You", "Partner"


def talk_voice(library: Library, workspace: Workspace) -> str:
    chosen = workspace.settings().talk_voice
    return chosen if chosen in library.offered(workspace) else library.default()


def person_in(workspace: Workspace, conversation_id: str, page: str) -> int:
    """The speaker called You, who is added if need be."""
    return _found_or_added(workspace, conversation_id, page, is_person, lambda: (PERSON, None))


def answerer_in(library: Library, workspace: Workspace, conversation_id: str, page: str) -> int:
    """The speaker who has the chosen voice, likewise."""
    name = talk_voice(library, workspace)
    own = library.own_voice(workspace, name)

    def has_the_voice(speaker: Speaker) -> bool:
        fits = (
            speaker.own_voice == own if own else bool(speaker.voice and speaker.voice.name == name)
        )
        return fits and not is_person(speaker)

    def new() -> tuple[str, Voice | OwnVoice]:
        return OWN_NAME if own else name, keep(workspace, library.find(workspace, name))

    return _found_or_added(workspace, conversation_id, page, has_the_voice, new)


def is_person(speaker: Speaker) -> bool:
    return speaker.name.casefold() == PERSON.casefold()


def _found_or_added(
    workspace: Workspace,
    conversation_id: str,
    page: str,
    fits: Callable[[Speaker], bool],
    new: Callable[[], tuple[str, Voice | OwnVoice | None]],
) -> int:
    def found(conversation: Conversation) -> int | None:
        return next((n for n, one in enumerate(conversation.speakers) if fits(one)), None)

    if (
        number := found(workspace.conversations.snapshot(conversation_id).conversation)
    ) is not None:
        return number
    name, voice = new()
    with workspace.conversations.edit(conversation_id, "new speaker", page) as conversation:
        if (number := found(conversation)) is None:
            edits.cast(conversation, number := _add(conversation, name), voice)
    return number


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
