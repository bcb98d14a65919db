"""Finds the voices that a conversation's speakers can be given."""

from collections.abc import Collection

from csm_core.errors import InputError
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.excerpts import context_samples, context_words
from csm_core.studio.conversation.voice import OwnVoice, Voice
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.library import Library, Sample, as_stored_voice


def voices_by_name(
    library: Library, source: Workspace, target: Workspace, names: Collection[str]
) -> dict[str, Voice | OwnVoice]:
    """Copy into `target` each voice of `source`'s library that has one of these names."""
    # Voices that must be downloaded are left out, so that a script's names start no download.
    known = {name.casefold() for name in library.names(source, fetched=False)}
    wanted = [name for name in names if name.casefold() in known]
    return {name: as_stored_voice(target, library.sample(source, name)) for name in wanted}


def voice_of_turn(
    workspace: Workspace, conversation: Conversation, turn_id: str
) -> Voice | OwnVoice:
    """Make a voice of a recorded turn: of all of it, or of its excerpt if it is long."""
    turn = conversation.turn(turn_id)
    take = conversation.chosen_if_recorded(turn)
    if not take:
        raise InputError("Only a recording can be made a voice.")
    words = context_words(turn, take)
    if not words:
        raise InputError("The recording has no words yet. Wait for them, or type them.")
    audio = workspace.files.audio(take.audio)[: context_samples(take)]
    return as_stored_voice(workspace, Sample(audio, words, "their recording"))
