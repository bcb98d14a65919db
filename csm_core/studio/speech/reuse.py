"""Gives a script's lines the takes that earlier renders made of them.

Each render is stored as a conversation, whose title stands for the options that it was made with.
"""

from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Speaker, Turn
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.store.files import Files
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.store.workspace import Workspace

TakesByText = dict[str, list[StoredTake]]  # by the text of their turns


def store_with_earlier_takes(workspace: Workspace, conversation: Conversation) -> OpenConversation:
    """Store a render's conversation, with the takes that fit it from renders of the same title.

    Those renders are then deleted, except any with a chosen take that the new render doesn't use.
    """
    saved = workspace.conversations
    title = conversation.details.title
    earlier = [saved.get(summary.id) for summary in saved.search() if summary.title == title]
    _reuse_takes(conversation, earlier, workspace.files)
    conversation_id = saved.add(conversation)
    used = _chosen_take_ids(conversation)
    saved.remove([render.id for render in earlier if _chosen_take_ids(render) <= used])
    return OpenConversation(workspace, conversation_id)


def _reuse_takes(conversation: Conversation, earlier: list[Conversation], files: Files) -> None:
    """Give each turn an earlier take of its text and voice. `earlier` has the latest first."""
    line_ids = _line_ids_by_take(earlier)
    known_line_ids = set(line_ids.values())
    for speaker in conversation.speakers:
        turns = [turn for turn in conversation.in_order() if turn.speaker == speaker.id]
        sources = _sources_for(speaker, turns, earlier)
        # Lines with the same text should each get their own take back. So lines whose ids occur in
        # an earlier render choose first, and each prefers a take that was chosen for its id.
        for turn in sorted(turns, key=lambda turn: turn.line_id not in known_line_ids):
            candidates = [take for source in sources for take in source.get(turn.text, ())]
            candidates.sort(key=lambda take: line_ids.get(take.id, "") != turn.line_id)
            for take in candidates:
                is_free = take.id not in conversation.takes
                if take.generation and is_free and files.is_whole(take.audio):
                    edits.add_take(conversation, take.replace(turn=turn.id, speaker=speaker.id))
                    break


def _line_ids_by_take(earlier: list[Conversation]) -> dict[str | None, str]:
    """Return the script's id of the line for which each take was last chosen."""
    line_ids: dict[str | None, str] = {}
    for render in reversed(earlier):
        for turn in render.in_order():
            if turn.line_id:
                line_ids[turn.chosen] = turn.line_id
    return line_ids


def _sources_for(
    speaker: Speaker, turns: list[Turn], earlier: list[Conversation]
) -> list[TakesByText]:
    """List what each earlier render has for a speaker's turns, the one with most texts first."""
    texts = {turn.text for turn in turns}
    sources = [_matching_takes(render, speaker, texts) for render in earlier]
    sources.sort(key=len, reverse=True)
    if speaker.has_voice:
        return sources
    return sources[:1]  # Each render invented another voice for this speaker, so don't mix them.


def _matching_takes(render: Conversation, speaker: Speaker, texts: set[str]) -> TakesByText:
    """Find a render's chosen takes that say one of these texts in this speaker's voice."""
    takes: TakesByText = {}
    for turn in render.in_order():
        take = render.chosen(turn)
        if not take or turn.text not in texts:
            continue
        if _voice_key(render.speaker(turn.speaker)) == _voice_key(speaker):
            takes.setdefault(turn.text, []).append(take)
    return takes


def _voice_key(speaker: Speaker) -> object:
    """Return a value that is equal for speakers who sound the same."""
    if speaker.voice:
        return speaker.voice.audio, speaker.voice.transcript
    return speaker.own_voice or speaker.name.casefold()


def _chosen_take_ids(conversation: Conversation) -> set[str]:
    return {turn.chosen for turn in conversation.in_order() if turn.chosen}
