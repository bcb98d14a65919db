"""Applies an edited script to the turns of a stored conversation."""

from csm_core.errors import InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.scripts import (
    AS_DETECTED,
    ReadAs,
    Rewording,
    ScriptEdit,
    as_script,
    read_edited_script,
)
from csm_core.studio.conversation.speakers import cast_all
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.voices.casting import voices_by_name
from csm_core.studio.voices.library import Library
from csm_core.text.script.summary import Script


def edit_script(
    library: Library,
    opened: OpenConversation,
    script: str,
    was: str | None,
    rewording: Rewording | None = None,
    title: str | None = None,
    read_as: ReadAs = AS_DETECTED,
) -> Script:
    """Apply a script as one step of undo, and return how it was read.

    `was` is the script as it stood before the person's edit. If the conversation has changed since,
    this raises rather than overwrite that change. None skips the check.
    """
    before = opened.read()
    if was is not None and was != as_script(before):
        raise _changed_meanwhile()
    # Reading and matching can take seconds, so the workspace is locked only afterwards.
    read = read_edited_script(before, script, read_as)
    edit = ScriptEdit(before, read.cues, rewording)
    voices = voices_by_name(library, opened.workspace, opened.workspace, edit.newcomers)
    with opened.edit("script") as conversation:
        if not edit.still_fits(conversation):
            raise _changed_meanwhile()
        edit.apply(conversation)
        cast_all(conversation, voices)
        if title:
            edits.rename(conversation, title)
    return read


def script_once_applied(conversation: Conversation, script: str, read_as: ReadAs) -> str:
    """Return the conversation's script as it would be after this one is applied. Store nothing."""
    cues = read_edited_script(conversation, script, read_as).cues
    copy = conversation.copy()
    ScriptEdit(conversation, cues).apply(copy)
    return as_script(copy)


def _changed_meanwhile() -> InputError:
    return InputError("The conversation has changed in this very moment. Apply the script again.")
