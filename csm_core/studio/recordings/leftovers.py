"""Finds and removes the recorded sound that no turn uses.

A recording stays whole when its turns are trimmed or deleted. What is left over then is never
exported, and a person can discard it.
"""

from collections import defaultdict

from csm_core.audio.files import sample_rate_of
from csm_core.audio.samples import between, concatenated
from csm_core.errors import InputError, NotFoundError
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import Extent, Recording, Section, StoredTake
from csm_core.studio.recordings.originals import NAME_IN_ERRORS, open_original, samples_at_rate
from csm_core.studio.recordings.recorded import sounds_of
from csm_core.studio.recordings.sections import union
from csm_core.studio.store.files import Files
from csm_core.studio.store.opened import OpenConversation

# An original (the uploaded file) that has had its unused sound cut out is stored with these:
MAX_ORIGINAL_RATE = 48_000  # the highest rate at which anything is exported
ORIGINAL_BITS = 24


def leftover_seconds(conversation: Conversation) -> float:
    """Measure the recorded sound that is kept although no turn uses it."""
    used = sum(map(_total_samples, _used_sections(conversation).values()))
    stored = sum(recording.samples for recording in conversation.recordings.values())
    return (stored - used) / SAMPLE_RATE


def without_leftovers(conversation: Conversation, source: Files, target: Files) -> Conversation:
    """Return a copy that holds only the sound in use. Shortened files are stored in `target`."""
    copy = conversation.copy()
    for take in _replaced_takes(conversation):
        copy.remove(take)
    copy.remove_unused_recordings()
    for recording_id, sections in _used_sections(conversation).items():
        recording = conversation.recordings[recording_id]
        if _total_samples(sections) < recording.samples:
            copy.put(_shortened(recording, sections, source, target))
    return copy


def discard_leftovers(opened: OpenConversation) -> None:
    """Remove the leftovers, as a step of undo. Their files go when that step expires."""
    before = opened.read()
    # Shortening takes a while, so it is done before the workspace is locked.
    shortened = without_leftovers(before, opened.files, opened.files)
    with opened.edit("discarding unused sound") as now:
        if now.recordings != before.recordings or _used_sections(now) != _used_sections(before):
            raise InputError("The recorded turns have just been changed. Try again.")
        for take in _replaced_takes(now):
            now.remove(take)
        for recording in shortened.recordings.values():
            now.put(recording)


def _replaced_takes(conversation: Conversation) -> list[StoredTake]:
    """List the takes that may hold what has been trimmed off their turns.

    Those are a turn's recorded takes other than its last, and the takes that were generated before
    that last one. A take that is in use is never listed.
    """
    replaced = []
    for turn in conversation.turns.values():
        recorded = conversation.last_recorded(turn)
        if not recorded:
            continue
        in_use = _takes_in_use(conversation, turn, recorded)
        for take in conversation.takes_of(turn.id):
            is_generated_since = take.generation and take.number >= recorded.number
            if take.id not in in_use and not is_generated_since:
                replaced.append(take)
    return replaced


def _takes_in_use(conversation: Conversation, turn: Turn, recorded: StoredTake) -> set[str]:
    """Return the ids of a turn's last recorded take, its chosen take, and any earlier attempts.

    If the chosen take is a retake, the attempts that it replaced must stay, since removing a take
    also removes its retakes.
    """
    in_use = {recorded.id}
    take = conversation.chosen(turn)
    while take and take.id not in in_use:
        in_use.add(take.id)
        take = conversation.takes.get(take.retake_of or "")
    return in_use


def _used_sections(conversation: Conversation) -> dict[str, list[Section]]:
    """Return, by recording, the sections that are in use, in order and without overlaps."""
    by_recording = defaultdict(list)
    for turn in conversation.turns.values():
        if take := conversation.last_recorded(turn):
            for section in take.sections:
                by_recording[section.recording].append(section)
    return {recording_id: union(sections) for recording_id, sections in by_recording.items()}


def _total_samples(sections: list[Section]) -> int:
    return sum(section.samples for section in sections)


def _shortened(
    recording: Recording, sections: list[Section], source: Files, target: Files
) -> Recording:
    """Return the recording with new files that hold only these sections, one after another."""
    extents = []
    offset = 0
    for section in sections:
        extents.append(Extent(start=section.start, stop=section.stop, offset=offset))
        offset += section.samples
    audio = concatenated(sounds_of(source, {recording.id: recording}, sections))
    try:
        original = _shortened_original(recording, extents, source, target)
    except (InputError, NotFoundError):  # the original can't be read, so `audio` is the best left
        original = None
    return recording.replace(
        audio=target.put_audio(audio), extents=extents, original=original, lead=0
    )


def _shortened_original(
    recording: Recording, extents: list[Extent], source: Files, target: Files
) -> str | None:
    """Store these extents of the original without loss, at its own rate and level.

    Return the new file's name, or None if the recording has no original.
    """
    if not recording.original:
        return None
    rate = sample_rate_of(source.path(recording.original), NAME_IN_ERRORS)
    rate = min(max(rate, SAMPLE_RATE), MAX_ORIGINAL_RATE)
    with open_original(source, recording, rate) as original:
        pieces = []
        for extent in extents:
            section = Section(recording=recording.id, start=extent.start, stop=extent.stop)
            old_start = samples_at_rate(recording.offset_of(section) or 0, rate)
            # Round the new start and stop, and not the length, so rounding errors don't add up.
            new_start = samples_at_rate(extent.offset, rate)
            new_stop = samples_at_rate(extent.offset + section.samples, rate)
            length = new_stop - new_start
            pieces.append(between(original, old_start, old_start + length))
        return target.put_audio(concatenated(pieces), rate, ORIGINAL_BITS)
