"""Finds and removes the recorded sound that no turn uses.

A recording stays whole when its turns are trimmed or deleted. What is left over then is never
exported, and a person can discard it.
"""

from collections import defaultdict
from itertools import accumulate

from csm_core.audio.files import sample_rate_of
from csm_core.audio.samples import between, concatenated
from csm_core.errors import InputError, NotFoundError
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.take import Extent, Recording, Section, StoredTake
from csm_core.studio.recordings.originals import NAME, open_original, samples_at_rate
from csm_core.studio.recordings.recorded import sounds_of
from csm_core.studio.recordings.sections import union
from csm_core.studio.store.files import Files
from csm_core.studio.store.opened import OpenConversation

HIGHEST_RATE = 48_000  # at which anything is exported
ORIGINAL_BITS = 24


def leftover_seconds(conversation: Conversation) -> float:
    """Measure the recorded sound that is kept although no turn uses it."""
    used = sum(one.samples for sections in _used(conversation).values() for one in sections)
    stored = sum(recording.samples for recording in conversation.recordings.values())
    return (stored - used) / SAMPLE_RATE


def without_leftovers(conversation: Conversation, source: Files, target: Files) -> Conversation:
    """Return a copy that holds only the sound in use. Shortened files are stored in `target`."""
    copy = conversation.copy()
    for take in _replaced_takes(conversation):
        copy.remove(take)
    copy.remove_unused_recordings()
    for recording_id, sections in _used(conversation).items():
        recording = conversation.recordings[recording_id]
        if sum(section.samples for section in sections) < recording.samples:
            copy.put(_shortened(recording, sections, source, target))
    return copy


def discard_leftovers(opened: OpenConversation) -> None:
    """Remove the leftovers, as a step of undo. Their files go when that step expires."""
    seen = opened.read()
    shortened = without_leftovers(seen, opened.files, opened.files)  # which takes a while
    with opened.edit("discarding unused sound") as now:
        if (now.recordings, _used(now)) != (seen.recordings, _used(seen)):
            raise InputError("The recorded turns have just been changed. Try again.")
        for take in _replaced_takes(now):
            now.remove(take)
        for recording in shortened.recordings.values():
            now.put(recording)


def _replaced_takes(conversation: Conversation) -> list[StoredTake]:
    """List the takes that may hold what has been trimmed off their turns.

    Those are a turn's other recordings, and what was generated before its last one was cut.
    """
    replaced = []
    for turn in conversation.turns.values():
        recorded = conversation.last_recorded(turn)
        if not recorded:
            continue
        in_use = {recorded.id}
        chosen = conversation.chosen(turn)
        while chosen and chosen.id not in in_use:  # a retake would go with its first attempt
            in_use.add(chosen.id)
            chosen = conversation.takes.get(chosen.retake_of or "")
        for take in conversation.takes_of(turn.id):
            if take.id not in in_use and (not take.generation or take.number < recorded.number):
                replaced.append(take)
    return replaced


def _used(conversation: Conversation) -> dict[str, list[Section]]:
    """Return the sections that are in use, in order, for each recording."""
    sections = defaultdict(list)
    for turn in conversation.turns.values():
        if take := conversation.last_recorded(turn):
            for section in take.sections:
                sections[section.recording].append(section)
    return {recording_id: list(union(found)) for recording_id, found in sections.items()}


def _shortened(
    recording: Recording, sections: list[Section], source: Files, target: Files
) -> Recording:
    offsets = accumulate((section.samples for section in sections), initial=0)
    extents = [
        Extent(start=section.start, stop=section.stop, offset=offset)
        for section, offset in zip(sections, offsets, strict=False)
    ]
    audio = concatenated(sounds_of(source, {recording.id: recording}, sections))
    try:
        original = _shortened_original(recording, extents, source, target)
    except (InputError, NotFoundError):  # there is none that can be read, so `audio` is the best
        original = None
    return recording.replace(
        audio=target.put_audio(audio), extents=extents, original=original, lead=0
    )


def _shortened_original(
    recording: Recording, extents: list[Extent], source: Files, target: Files
) -> str | None:
    """Store these extents of the original without loss, at its own rate and level."""
    if not recording.original:
        return None
    rate = sample_rate_of(source.path(recording.original), NAME)
    rate = min(max(rate, SAMPLE_RATE), HIGHEST_RATE)
    with open_original(source, recording, rate) as original:
        pieces = []
        for extent in extents:
            section = Section(recording=recording.id, start=extent.start, stop=extent.stop)
            start = samples_at_rate(recording.offset_of(section) or 0, rate)
            # The length is rounded by where the extent will lie, so that no error adds up.
            end = extent.offset + section.samples
            length = samples_at_rate(end, rate) - samples_at_rate(extent.offset, rate)
            pieces.append(between(original, start, start + length))
        return target.put_audio(concatenated(pieces), rate, ORIGINAL_BITS)
