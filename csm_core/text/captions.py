"""SRT and VTT captions, and labels, in which what people typed stays text."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

CHARACTERS = 84  # in one caption, roughly
SECONDS = 4  # after which a caption ends with its sentence, however short that is


@dataclass(frozen=True)
class Utterance:
    name: str
    words: list[str]
    starts: list[float]  # of the words, in seconds
    stop: float


@dataclass(frozen=True)
class Caption:
    start: float
    stop: float
    name: str
    text: str


def captions(utterances: Iterable[Utterance], kind: str) -> str:
    if kind == "txt":  # Audacity's labels, one for each
        whole = (one for one in utterances if one.words)
        return "".join(
            f"{u.starts[0]:.6f}\t{u.stop:.6f}\t{u.name}: {' '.join(u.words)}\n" for u in whole
        )
    parts = [part for utterance in utterances for part in _parts(utterance)]
    if kind == "vtt":
        return "\n".join(["WEBVTT\n", *map(_vtt, parts)])
    return "\n".join(f"{number}\n{_srt(part)}" for number, part in enumerate(parts, start=1))


def _parts(whole: Utterance) -> Iterator[Caption]:
    """A long utterance has several captions, of about one length, that end with sentences."""
    length = len(" ".join(whole.words))
    even, first, size = length // (1 + length // CHARACTERS) + 12, 0, 0
    times = [*whole.starts, whole.stop]
    for end, word in enumerate(whole.words, start=1):
        size += len(word) + 1
        is_enough = size > even / 2 or times[end] - times[first] > SECONDS
        ends_sentence = length > CHARACTERS and word[-1] in ".?!" and is_enough
        if end == len(whole.words) or ends_sentence or size + len(whole.words[end]) > even:
            yield Caption(times[first], times[end], whole.name, " ".join(whole.words[first:end]))
            first, size = end, 0


def _vtt(part: Caption) -> str:
    voice = part.name and f"<v {html.escape(part.name, False)}>"
    return f"{_times(part)}\n{voice}{html.escape(part.text, False)}\n"


def _srt(part: Caption) -> str:
    # SRT has no escapes, so an invisible joiner breaks up what would be markup.
    inert = re.sub(
        r"(?<=[<{\\])|(?<=--)(?=>)", "\u2060", f"{part.name}: {part.text}".removeprefix(": ")
    )
    return f"{_times(part).replace('.', ',')}\n{inert}\n"


def _times(part: Caption) -> str:
    return f"{_clock(part.start)} --> {_clock(part.stop)}"


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
