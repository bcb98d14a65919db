"""Arithmetic on the sections of recordings from which takes are made."""

from collections.abc import Iterable

from csm_core.studio.conversation.take import Section


def cut(sections: Iterable[Section], start: int, stop: int) -> list[Section]:
    """Lay the sections end to end, and return their parts between samples `start` and `stop`."""
    inside = []
    offset = 0  # where the current section begins, with all laid end to end
    for section in sections:
        first = max(start - offset, 0)
        last = min(stop - offset, section.samples)
        if first < last:
            inside.append(section.replace(start=section.start + first, stop=section.start + last))
        offset += section.samples
    return inside


def merge_adjacent(sections: Iterable[Section]) -> list[Section]:
    """Make one section of each two that follow each other with nothing between them."""
    merged: list[Section] = []
    for section in sections:
        last = merged[-1] if merged else None
        if last and last.recording == section.recording and last.stop == section.start:
            merged[-1] = last.replace(stop=section.stop)
        else:
            merged.append(section)
    return merged


def with_gaps(sections: Iterable[Section], gaps: Iterable[Section]) -> list[Section]:
    """Return the sections with each gap that borders on one of them, once, in its place."""
    unused = set(gaps)
    by_start = {(gap.recording, gap.start): gap for gap in unused}
    by_stop = {(gap.recording, gap.stop): gap for gap in unused}
    filled = []
    for section in sections:
        before = by_stop.get((section.recording, section.start))
        after = by_start.get((section.recording, section.stop))
        if before and before in unused:
            filled.append(before)
        filled.append(section)
        if after and after in unused:
            filled.append(after)
        unused -= {before, after}
    return filled


def union(sections: Iterable[Section]) -> list[Section]:
    """Return the sound that some sections of one recording cover, in order and without repeats."""
    merged: list[Section] = []
    for section in sorted(sections, key=lambda section: section.start):
        if not merged or section.start > merged[-1].stop:
            merged.append(section)
        elif section.stop > merged[-1].stop:
            merged[-1] = merged[-1].replace(stop=section.stop)
    return merged
