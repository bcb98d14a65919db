"""Converts the index of a project file of format 1 or 2."""

from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.store.migration.old import Json, OldConversation
from csm_core.studio.store.migration.records import Converter, LengthOf


def convert_project(index: Json, length_of: LengthOf) -> Conversation:
    """Convert a parsed project.json of format 1 or 2 to a conversation.

    A damaged index raises a LookupError, a TypeError, an AttributeError or a ValueError.
    """
    old = OldConversation(
        title=index["title"],
        independent=index.get("independent", False),
        speakers=index["speakers"],
        order=[turn["id"] for turn in index["turns"]],
        turns={turn["id"]: turn for turn in index["turns"]},
        takes={take["id"]: take for take in index["takes"]},
        failures={},
    )
    if not old.is_whole:
        raise ValueError("two turns have one id, or a turn's speaker is missing")
    return Converter(old, length_of).convert(old)
