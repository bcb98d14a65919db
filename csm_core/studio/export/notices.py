"""Tells a person which turns are missing from an exported file, or are out of date in it."""

from collections.abc import Iterable

from csm_core.studio.conversation.phrases import listed, turns_numbered
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.staleness import STALE, Staleness


def export_notice(staleness: Staleness, turns: Iterable[Turn]) -> str:
    """Name the turns of an export that have no take, and those whose take is stale."""
    conversation = staleness.conversation
    unspoken: list[int] = []  # the turns' numbers, from 1
    stale: list[int] = []
    for turn in turns:
        need = staleness.need(turn)
        if need == "unspoken":
            unspoken.append(conversation.index_of(turn.id) + 1)
        elif need in STALE:
            stale.append(conversation.index_of(turn.id) + 1)
    sentences = []
    if unspoken:
        sentences.append(f"It lacks the turns that aren't spoken yet: {listed(unspoken)}.")
    if stale:
        sentences.append(
            f"It has stale takes of {turns_numbered(stale)}: it holds what was spoken, "
            "without the changes that have been made since."
        )
    return " ".join(sentences)
