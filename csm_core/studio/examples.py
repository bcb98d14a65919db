"""Conversations that an empty page offers. Each is a script whose speakers are built-in voices."""

from pathlib import Path

from csm_core.bundled import asset
from csm_core.studio import edits
from csm_core.studio.records import Conversation
from csm_core.studio.scripts import apply_cues
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices import Library, keep
from csm_core.text.script import read_script


def examples() -> dict[str, Path]:
    paths = sorted(asset("examples").glob("*.txt"))
    return {path.stem.replace("-", " ").capitalize(): path for path in paths}


def load_example(library: Library, workspace: Workspace, conversation_id: str, title: str) -> None:
    example = Conversation("")
    apply_cues(example, read_script(examples()[title]))
    for number, speaker in enumerate(example.speakers):
        edits.cast(example, number, keep(workspace, library.sample(workspace, speaker.name)))
    with workspace.conversations.edit(conversation_id, "example") as conversation:
        conversation.title, conversation.speakers = title, example.speakers
        conversation.order, conversation.turns = example.order, example.turns
