"""Conversations that an empty page offers. Each is a script whose speakers are built-in voices."""

from pathlib import Path

from csm_core.bundled import asset
from csm_core.errors import NotFoundError
from csm_core.studio.scripts.editing import edit_script
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.voices.library import Library

#: The title of the example whose last line is spoken both with and without the conversation.
COMPARED = "What context does"


def examples() -> dict[str, Path]:
    paths = sorted(asset("examples").glob("*.txt"))
    return {path.stem.replace("-", " ").capitalize(): path for path in paths}


def load_example(library: Library, opened: OpenConversation, title: str) -> None:
    """Apply an example to a conversation that has no turns."""
    if title not in examples():
        raise NotFoundError("There is no such example. Reload the page.")
    script = examples()[title].read_text("utf-8")
    edit_script(library, opened, script, was="", title=title)
