"""Writes SRT and VTT captions and Audacity's labels. What people typed never becomes markup."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

CAPTION_CHARACTERS = 84  # in one caption, roughly
SLACK_CHARACTERS = 12  # by which a caption may exceed its equal share of an utterance
LONG_CAPTION_SECONDS = 4  # a caption that lasts longer may end at a sentence, even if it is short

#: Matches the places where SRT's markup would begin: after "<", "{" or "\", and inside "-->".
INSIDE_SRT_MARKUP = re.compile(r"(?<=[<{\\])|(?<=--)(?=>)")
WORD_JOINER = "\u2060"  # an invisible character


@dataclass(frozen=True)
class TimedWords:
    """The words that one speaker says in one turn, with their times."""

    name: str  # the speaker's, or empty
    words: list[str]
    starts: list[float]  # when each word starts, in seconds
    stop: float  # when the last word ends


@dataclass(frozen=True)
class Caption:
    """The text that is on the screen from `start` to `stop`, in seconds."""

    start: float
    stop: float
    name: str
    text: str


def write_captions(utterances: Iterable[TimedWords], kind: str) -> str:
    """Return the text of a caption file. Its kind is "srt", "vtt", or "txt" for Audacity."""
    if kind == "txt":
        return "".join(_audacity_label(utterance) for utterance in utterances if utterance.words)
    all_captions: list[Caption] = []
    for utterance in utterances:
        all_captions += _split_into_captions(utterance)
    if kind == "vtt":
        return "\n".join(["WEBVTT\n", *map(_vtt_block, all_captions)])
    return "\n".join(
        _srt_block(number, caption) for number, caption in enumerate(all_captions, start=1)
    )


def _split_into_captions(utterance: TimedWords) -> Iterator[Caption]:
    """Split a long utterance into captions of about equal length, at sentences if possible."""
    words = utterance.words
    times = [*utterance.starts, utterance.stop]
    total_size = len(" ".join(words))
    needs_several = total_size > CAPTION_CHARACTERS
    caption_count = 1 + total_size // CAPTION_CHARACTERS
    max_size = total_size // caption_count + SLACK_CHARACTERS

    first = 0  # the caption that is being filled holds words[first:end]
    size = 0
    for end, word in enumerate(words, start=1):
        size += len(word) + 1
        is_long_enough = size > max_size / 2 or times[end] - times[first] > LONG_CAPTION_SECONDS
        ends_with_sentence = needs_several and word[-1] in ".?!" and is_long_enough
        is_last_word = end == len(words)
        if is_last_word or ends_with_sentence or size + len(words[end]) > max_size:
            yield Caption(times[first], times[end], utterance.name, " ".join(words[first:end]))
            first = end
            size = 0


def _audacity_label(utterance: TimedWords) -> str:
    text = " ".join(utterance.words)
    label = f"{utterance.name}: {text}" if utterance.name else text
    return f"{utterance.starts[0]:.6f}\t{utterance.stop:.6f}\t{label}\n"


def _vtt_block(caption: Caption) -> str:
    voice = f"<v {html.escape(caption.name, quote=False)}>" if caption.name else ""
    return f"{_time_range(caption)}\n{voice}{html.escape(caption.text, quote=False)}\n"


def _srt_block(number: int, caption: Caption) -> str:
    time_range = _time_range(caption).replace(".", ",")
    text = f"{caption.name}: {caption.text}".removeprefix(": ")
    # SRT has no escapes, so an invisible joiner breaks up what would be markup.
    text = INSIDE_SRT_MARKUP.sub(WORD_JOINER, text)
    return f"{number}\n{time_range}\n{text}\n"


def _time_range(caption: Caption) -> str:
    return f"{_timestamp(caption.start)} --> {_timestamp(caption.stop)}"


def _timestamp(seconds: float) -> str:
    """Format a time as 01:02:03.456."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
