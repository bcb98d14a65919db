"""Stand-ins for the models, in a language of tones, so that a test can tell which sound is where.

A recorded word is a tone of its own pitch, and a pause parts two people. Generated speech is a hum.
"""

import io
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import soundfile

from csm_core.rates import FRAME_SAMPLES, SAMPLE_RATE
from csm_core.recognition.diarization import Diarization, Stretch
from csm_core.recognition.passage import Passage
from csm_core.recognition.transcriber import Transcriber
from csm_core.synthesis.request import Chunk, SpanResult
from csm_core.synthesis.synthesizer import ModelId, ModelInfo
from csm_core.text.compare import count_syllables

TONES = 200
PEOPLE = 3
WINDOWS_A_SECOND = 50  # which is also the distance between two tones, in hertz
WINDOW = SAMPLE_RATE // WINDOWS_A_SECOND
LOWEST = 10  # the bin of tone 0
WORD_WINDOWS = 12
CLEAR_WINDOWS = 4  # for which a tone must last to be made out
HUM_HERTZ = 200


def spelt(number):
    """Spell a number in letters, since the studio would say digits in words."""
    return "".join("bdfgklmnpr"[int(digit)] + "o" for digit in str(number))


def sine(hertz, samples):
    return (0.2 * np.sin(2 * np.pi * hertz * np.arange(samples) / SAMPLE_RATE)).astype(np.float32)


def recording_of(phrases):
    """Return a WAV file with these lists of tones, and a pause after each list."""
    sounds = []
    for phrase in phrases:
        pitches = [(LOWEST + tone) * WINDOWS_A_SECOND for tone in phrase]
        sounds += [sine(pitch, WORD_WINDOWS * WINDOW) for pitch in pitches]
        sounds.append(np.zeros(25 * WINDOW, np.float32))
    soundfile.write(file := io.BytesIO(), np.concatenate(sounds), SAMPLE_RATE, format="WAV")
    return file.getvalue()


def tones_in(audio, least_windows=CLEAR_WINDOWS):
    """List each tone that lasts so long, with its first and its last sample."""
    windows = audio[: len(audio) // WINDOW * WINDOW].reshape(-1, WINDOW)
    spectra = abs(np.fft.rfft(windows))
    tones = np.where(spectra.max(1, initial=0) > 1, spectra.argmax(1) - LOWEST, -1)
    found, start = [], 0
    for tone, run in groupby(tones.tolist()):
        length = len(list(run))
        if tone >= 0 and length >= least_windows:
            found.append((tone, start * WINDOW, (start + length) * WINDOW))
        start += length
    return found


def diarize(audio, _encoder, people=None):
    """Each four tones are another person's, and a pause or another person ends a stretch."""
    yield 0.5
    stretches, seen = [], {}
    for tone, start, stop in tones_in(audio[:]):
        person = seen.setdefault(tone // 4 % (people or PEOPLE), len(seen))
        if stretches and stretches[-1].person == person and start - stretches[-1].stop < 9 * WINDOW:
            start = stretches.pop().start
        stretches.append(Stretch(person, start, stop, 0.5 + tone % 5 / 10))
    return Diarization(stretches, [None] * len(seen))


class HummingSynthesizer:
    def __init__(self):
        self.texts = {}  # by the length of their hums, each of which has its own
        words = SimpleNamespace(encode=lambda text, **_: text.split())
        self.info = ModelInfo(ModelId("hum", "1"), words, 8, 2048, 40, 1500, "cpu", "none", slots=2)

    def encode(self, audio, _cache_key):
        return np.zeros((-(-len(audio) // FRAME_SAMPLES), self.info.codebooks), np.int64)

    def synthesize(self, request):
        for span in request.spans:
            samples = count_syllables(span.text.split()) * SAMPLE_RATE // 10
            while self.texts.setdefault(samples, span.text) != span.text:
                samples += 1
            hum = sine(HUM_HERTZ, samples)
            yield Chunk(hum)
            yield SpanResult(span, hum, self.encode(hum, ""), "end")

    def close(self):
        pass


class ToneTranscriber(Transcriber):
    """Hears tones as their words, and a hum as its text, but now and then as nothing."""

    def __init__(self, jobs, synthesizer, random):
        super().__init__(jobs)
        self._synthesizer, self._random = synthesizer, random

    def word_starts(self, clip, words, _options):
        yield 0
        starts = [start for _, start, _ in tones_in(clip)]
        return starts if len(starts) == len(words) else []

    def _load(self, _size):
        yield from ()

    def _hear(self, clips, _options):
        return [Passage(0, len(clip.audio), self._words(clip.audio)) for clip in clips]

    def _words(self, audio):
        if tones := tones_in(audio):
            return " ".join(f"ta{spelt(tone)}" for tone, _, _ in tones)
        return self._synthesizer.texts.get(len(audio), "") if self._random.random() < 0.7 else ""
