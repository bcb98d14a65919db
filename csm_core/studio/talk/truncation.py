"""Cuts an interrupted answer's text and audio back to the words that were played."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from rapidfuzz.distance import Indel

from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.take import Word
from csm_core.studio.conversation.word_times import normalized_word, said_word_indices, untimed
from csm_core.studio.speech.assembly import SECONDS_PER_SYLLABLE
from csm_core.studio.speech.context import frames_in
from csm_core.studio.talk.answer import Clause
from csm_core.synthesis.request import SpanRequest, SpanResult
from csm_core.text.asides import NO_PAUSE
from csm_core.text.compare import count_syllables
from csm_core.text.spoken.spoken_form import spoken_form

FADE_SAMPLES = SAMPLE_RATE // 100
# A word counts as played once half of it, or this many of its samples, have been played.
RECOGNISABLE_SAMPLES = SAMPLE_RATE // 4

TimeWords = Callable[[Audio, str], list[Word]]  # finds when each word of a text is said


def played_part_of(
    clauses: Sequence[Clause], played: int, time_words: TimeWords
) -> tuple[str, list[SpanResult]]:
    """Return the written text and the spans, up to the last word within `played` samples."""
    written_words: list[str] = []
    played_spans: list[SpanResult] = []
    remaining = played  # counted from where the next span's leading silence begins
    for clause in clauses:
        of_clause: list[SpanResult] = []
        for result in clause.results:
            before, after = result.span.silences(len(result.audio))
            if part := _played_part(result, remaining - before, time_words):
                of_clause.append(part)
            remaining -= before + len(result.audio) + after
        played_spans += of_clause
        written_words += _written_words(clause, of_clause)
    return " ".join(written_words), played_spans


def with_only_said_words(broken: SpanResult, transcript: str | None) -> SpanResult:
    """Cut the text of a span that broke off back to the words that its audio has.

    Those are the first words that best match Whisper's `transcript` of the audio. With no
    transcript, they are as many as are usually said in that time.
    """
    words = broken.span.text.split()

    def mismatch(count: int) -> float:
        if transcript is None:
            seconds = count_syllables(words[:count]) * SECONDS_PER_SYLLABLE
            return abs(seconds - len(broken.audio) / SAMPLE_RATE)
        letters = normalized_word("".join(words[:count]))
        return Indel.distance(letters, normalized_word(spoken_form(transcript)))

    said_count = min(range(len(words) + 1), key=mismatch)
    span = replace(broken.span, text=" ".join(words[:said_count]), pause=NO_PAUSE)
    return replace(broken, span=span, audio=_faded_out(broken.audio))


def _faded_out(audio: Audio) -> Audio:
    faded = audio.copy()
    faded[-FADE_SAMPLES:] *= np.linspace(1, 0, FADE_SAMPLES)
    return faded


def _written_words(clause: Clause, played_spans: list[SpanResult]) -> list[str]:
    """Return those of a clause's written words whose spoken form has begun to play.

    The two forms differ, as "21" and "twenty one" do, so their words can't just be counted off.
    """
    written = clause.text.split()
    spoken = _spoken_words(clause.spans)
    played_count = len(_spoken_words(result.span for result in played_spans))
    if played_count >= len(spoken):
        return written
    spoken_indices = said_word_indices(written, untimed(spoken))
    return written[: sum(index < played_count for index in spoken_indices)]


def _spoken_words(spans: Iterable[SpanRequest]) -> list[str]:
    return [word for span in spans for word in span.text.split()]


def _played_part(result: SpanResult, samples: int, time_words: TimeWords) -> SpanResult | None:
    """Cut a span back to the words in its first `samples`. Return None if that leaves no word."""
    if samples <= 0 or not result.span.text:
        return None
    if samples >= len(result.audio):
        return result
    words = [
        word for word in time_words(result.audio, result.span.text) if _is_played(word, samples)
    ]
    if not words:
        return None
    stop = min(samples, words[-1].stop)
    if stop < FADE_SAMPLES:
        return None
    audio = _faded_out(result.audio[:stop])
    span = replace(result.span, text=" ".join(word.text for word in words), pause=NO_PAUSE)
    return replace(result, span=span, audio=audio, codes=result.codes[: frames_in(stop)])


def _is_played(word: Word, samples: int) -> bool:
    half = (word.stop - word.start) // 2
    return word.start + min(half, RECOGNISABLE_SAMPLES) <= samples
