"""What was heard of an answer that was broken off."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.take import Word
from csm_core.studio.conversation.word_times import places_among, untimed
from csm_core.studio.speech.context import frames_in
from csm_core.studio.talk.answer import Clause
from csm_core.synthesis.request import SpanResult
from csm_core.text.asides import NO_PAUSE

FADE = SAMPLE_RATE // 100
RECOGNISED = SAMPLE_RATE // 4  # after which a word counts as heard, if half of it takes longer
TimeWords = Callable[[Audio, str], list[Word]]


def heard_of(
    clauses: Sequence[Clause], played: int, time_words: TimeWords
) -> tuple[str, list[SpanResult]]:
    """The text as it was written, and the sound, up to the last word within so many samples."""
    texts, kept = list[str](), list[SpanResult]()
    for clause in clauses:
        results = []
        for result in clause.results:
            before, after = result.span.silences(len(result.audio))
            if part := _up_to(result, played - before, time_words):
                results.append(part)
            played -= before + len(result.audio) + after
        kept += results
        all_words, words = (
            [word for span in spans for word in span.text.split()]
            for spans in (clause.spans, [result.span for result in results])
        )
        written = clause.text.split()
        if len(words) < len(all_words):
            places = places_among(written, untimed(all_words))
            written = written[: sum(place < len(words) for place in places)]
        texts += written
    return " ".join(texts), kept


def _up_to(result: SpanResult, samples: int, time_words: TimeWords) -> SpanResult | None:
    if not 0 < samples < len(result.audio):
        return result if samples > 0 else None
    words = [
        word
        for word in time_words(result.audio, result.span.text)
        if word.start + min((word.stop - word.start) // 2, RECOGNISED) <= samples
    ]
    if not words or (stop := min(samples, words[-1].stop)) < FADE:
        return None
    audio = result.audio[:stop].copy()
    audio[-FADE:] *= np.linspace(1, 0, FADE)
    span = replace(result.span, text=" ".join(word.text for word in words), pause=NO_PAUSE)
    return replace(result, span=span, audio=audio, codes=result.codes[: frames_in(stop)])
