"""Who has which voice, and who speaks next."""

from collections.abc import Collection
from itertools import islice

from csm_core.studio.conversation import edits
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.schema import Conversation, OwnVoice, Voice
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.library import Library, keep

LOOK_BACK = 100  # turns, for someone to answer a monologue


def voices_by_name(
    library: Library, source: Workspace, target: Workspace, names: Collection[str]
) -> dict[str, Voice | OwnVoice]:
    """A speaker who is named as a voice of `source`'s library has that voice, kept in `target`."""
    known = {name.casefold() for name in library.names(source)}
    return {n: keep(target, library.sample(source, n)) for n in names if n.casefold() in known}


def cast_all(conversation: Conversation, voices: dict[str, Voice | OwnVoice]) -> None:
    by_name = {name.casefold(): voice for name, voice in voices.items()}
    for number, speaker in enumerate(conversation.speakers):
        if voice := by_name.get(speaker.name.casefold()):
            edits.cast(conversation, number, voice)


def next_speaker(snapshot: Snapshot) -> int:
    """It goes round until it reaches someone who has spoken. Then two people answer each other."""
    conversation = snapshot.conversation
    turns = map(conversation.turns.__getitem__, islice(reversed(conversation.order), LOOK_BACK))
    speakers = (turn.speaker for turn in turns if turn.kind == "speech")
    if (last := next(speakers, None)) is None:
        return 0
    following = (last + 1) % len(conversation.speakers)
    if not snapshot.index.lines[following]:
        return following
    return next((speaker for speaker in speakers if speaker != last), following)
