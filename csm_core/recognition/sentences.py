"""Times the words of a transcript, and groups them into sentences, as captions need them."""

from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from csm_core.audio.level import MARGIN_SAMPLES
from csm_core.audio.samples import Samples
from csm_core.jobs import Steps
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.activity import speech_in
from csm_core.recognition.alignment import word_stops
from csm_core.recognition.options import WhisperOptions
from csm_core.recognition.passage import Passage, TimedWord, Transcript
from csm_core.recognition.transcriber import Transcriber
from csm_core.text.sentences import split_sentences

LONG_PAUSE_SAMPLES = 2 * SAMPLE_RATE  # which ends a sentence, whatever its punctuation


@dataclass(frozen=True)
class TimedSentence:
    """Some words that follow each other, and the passage in which Whisper heard them."""

    words: list[TimedWord]
    passage: Passage

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


def timed_sentences(
    transcriber: Transcriber, audio: Samples, transcript: Transcript, options: WhisperOptions
) -> Steps[list[TimedSentence]]:
    """Align each passage of a recording's transcript with its sound, in a step of its own."""
    sentences = []
    for passage in transcript.passages:
        yield passage.start / len(audio)
        words = yield from _timed_words(transcriber, audio, passage, options)
        sentences += [TimedSentence(group, passage) for group in _group_into_sentences(words)]
    return sentences


def _timed_words(
    transcriber: Transcriber, audio: Samples, passage: Passage, options: WhisperOptions
) -> Steps[list[TimedWord]]:
    sound = audio[passage.start : passage.stop]
    # The aligner spreads the words over all that it is given, so music or silence must go first.
    first, last = _speech_range(sound)
    clip = sound[first:last]
    words = passage.text.split()
    options = replace(options, usual_language=passage.language)
    starts = yield from transcriber.word_starts(clip, words, options)
    if not starts:  # The text is too long for the aligner, so its words are spaced evenly.
        starts = np.linspace(0, len(clip), len(words), endpoint=False, dtype=int).tolist()
    offset = passage.start + first
    return [
        TimedWord(word, offset + start, offset + stop)
        for word, start, stop in zip(words, starts, word_stops(clip, starts), strict=True)
    ]


def _speech_range(sound: Audio) -> tuple[int, int]:
    """Return the samples at which the speech starts and stops, or all of them if none is found."""
    regions = speech_in(sound)
    if not regions:
        return 0, len(sound)
    first = regions[0][0] - MARGIN_SAMPLES
    last = regions[-1][1] + MARGIN_SAMPLES
    return max(first, 0), min(last, len(sound))


def _group_into_sentences(words: list[TimedWord]) -> list[list[TimedWord]]:
    sentences = split_sentences(" ".join(word.text for word in words))
    first_words = set(accumulate((len(sentence.split()) for sentence in sentences), initial=0))
    groups: list[list[TimedWord]] = []
    for index, word in enumerate(words):
        if index in first_words or word.start - words[index - 1].stop > LONG_PAUSE_SAMPLES:
            groups.append([])
        groups[-1].append(word)
    return groups
