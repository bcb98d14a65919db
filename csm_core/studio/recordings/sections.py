"""Arithmetic on the sections of recordings from which takes are made."""

from collections.abc import Iterable, Iterator

from csm_core.studio.conversation.take import Section


def cut(sections: Iterable[Section], start: int, stop: int) -> list[Section]:
    """Return what lies between two samples of the sound that these sections make together."""
    inside = []
    offset = 0
    for section in sections:
        first = max(start - offset, 0)
        last = min(stop - offset, section.samples)
        if first < last:
            inside.append(section.replace(start=section.start + first, stop=section.start + last))
        offset += section.samples
    return inside


def fused(sections: Iterable[Section]) -> list[Section]:
    """Make one section of each two that follow each other with nothing between them."""
    result: list[Section] = []
    for section in sections:
        if result and (result[-1].recording, result[-1].stop) == (section.recording, section.start):
            result[-1] = result[-1].replace(stop=section.stop)
        else:
            result.append(section)
    return result


def union(sections: Iterable[Section]) -> Iterator[Section]:
    """Yield the sound that some sections of one recording cover, in order and without repeats."""
    current: Section | None = None
    for section in sorted(sections, key=lambda one: one.start):
        if current and section.start > current.stop:
            yield current
            current = None
        if not current:
            current = section
        elif section.stop > current.stop:
            current = current.replace(stop=section.stop)
    if current:
        yield current
