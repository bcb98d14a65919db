"""What is left of a conversation when some of its files are missing or damaged."""

from collections import Counter
from dataclasses import replace
from functools import cache

from csm_core.audio.files import open_audio
from csm_core.audio.level import as_context
from csm_core.errors import InputError
from csm_core.studio import edits
from csm_core.studio.records import Conversation, Take
from csm_core.studio.store.files import Files


def salvage(conversation: Conversation, files: Files) -> tuple[Conversation, list[str]]:
    """A copy that names only whole files, and a phrase for each thing that it lacks."""
    is_whole, lost = cache(files.is_whole), []
    copy = replace(conversation, turns=dict(conversation.turns), takes={})
    for number, speaker in enumerate(conversation.speakers):
        if speaker.voice and not is_whole(speaker.voice.audio):
            lost.append(f"the voice of {speaker.name}")
            edits.cast(copy, number, None)
    numbers, counts = {turn: n for n, turn in enumerate(conversation.order, 1)}, Counter[str]()
    for take in (take for take in conversation.takes.values() if take.turn in numbers):
        counts[take.turn] += 1
        name = f"take {counts[take.turn]} of turn {numbers[take.turn]}"
        original = take.original if take.original and is_whole(take.original) else None
        kept = take if is_whole(take.audio) else original and _from_original(take, original, files)
        if not kept:
            lost.append(name)
            continue
        if original != take.original:
            lost.append(f"the original file of {name}")
            kept = kept.but(original=None)
        if kept.generation and kept.generation.codes and not is_whole(kept.generation.codes):
            lost.append(f"the codes of {name}, whose audio serves in their place")
            kept = kept.but(generation=kept.generation.but(codes=None))
        copy.takes[take.id] = kept
    latest = {take.turn: take.id for take in copy.takes.values()}
    for turn in conversation.in_order():
        if turn.chosen and turn.chosen not in copy.takes:
            copy.turns[turn.id] = turn.but(
                text=conversation.text_of(turn), chosen=latest.get(turn.id)
            )
    return copy, lost


def _from_original(take: Take, original: str, files: Files) -> Take | None:
    try:
        with (
            files.scratch() as scratch,
            open_audio(files.path(original), "", folder=scratch) as raw,
        ):
            audio = as_context(raw, "")
            return take.but(audio=files.put_audio(audio), samples=len(audio))
    except InputError:
        return None
