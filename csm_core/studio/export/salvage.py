"""What is left of a conversation when some of its files are missing or damaged."""

from collections import Counter
from dataclasses import replace
from functools import cache

from csm_core.audio.files import open_audio
from csm_core.audio.level import as_context, levelled
from csm_core.audio.samples import between
from csm_core.errors import InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.schema import Conversation, StoredTake
from csm_core.studio.store.files import Files


def salvage(conversation: Conversation, files: Files) -> tuple[Conversation, list[str]]:
    """A copy that names only whole files, and a phrase for each thing that it lacks."""
    is_whole, lost = cache(files.is_whole), []
    copy = replace(conversation.copy(), takes={})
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
            kept = kept.replace(original=None)
        if kept.source and not is_whole(kept.source.audio):
            lost.append(f"the recording from which {name} was cut")
            kept = kept.replace(source=None, original=None)
        if kept.generation and kept.generation.codes and not is_whole(kept.generation.codes):
            lost.append(f"the codes of {name}, whose audio serves in their place")
            kept = kept.replace(generation=kept.generation.replace(codes=None))
        copy.takes[take.id] = kept
    latest = {take.turn: take.id for take in copy.takes.values()}
    for turn in conversation.in_order():
        if turn.chosen and turn.chosen not in copy.takes:
            copy.turns[turn.id] = turn.replace(
                text=conversation.text_of(turn), chosen=latest.get(turn.id)
            )
    return copy, lost


def _from_original(take: StoredTake, original: str, files: Files) -> StoredTake | None:
    try:
        with (
            files.scratch() as scratch,
            open_audio(files.path(original), "", folder=scratch) as raw,
        ):
            audio = as_context(raw, "")
            if take.source:
                audio = levelled(
                    between(audio, take.source.start, take.source.start + take.samples)
                )
            return take.replace(audio=files.put_audio(audio), samples=len(audio))
    except InputError:
        return None
