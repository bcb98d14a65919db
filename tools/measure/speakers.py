"""Measures how well recordings are split, and how well the check of a take's voice works.

    python -m tools.measure.speakers SPEAKER_MODEL READERS [--clips 0 1] [--rttm FILE RECORDING...]

READERS is a folder of clips named READER-*.flac, from which conversations are spliced.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from csm_core import Engine, Segment, load_audio
from csm_core.audio.level import speech_span
from csm_core.jobs import finish
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.diarization import diarize
from csm_core.recognition.speakers import MODEL_FILE, mistaken_speaker
from csm_core.recognition.voice_encoder import VoiceEncoder
from csm_core.studio.voices.library import built_in_voices, transcript_beside

Readers = dict[str, list[Audio]]  # each reader's clips
#: The kinds of conversation: how many people speak, and the least and most seconds of a turn.
KINDS = {
    "two to four readers": ((2, 3, 4), (2, 10)),
    "turns of 2 s": ((2, 3, 4), (2, 2)),
    "one reader": ((1,), (2, 10)),
}


class Labelled(NamedTuple):
    """A recording, and who speaks when in it."""

    audio: Audio
    is_speaking: np.ndarray  # (people, samples)


class Score(NamedTuple):
    """How well one recording was split."""

    in_turns: float  # the share of the speech that is in some turn
    right: float  # of that, the share that is in the right person's turn
    counted: int
    people: int


def readers_in(folder: Path) -> Readers:
    """Load a folder's clips, by the reader's name with which each file's name begins."""
    readers = defaultdict(list)
    for path in sorted(folder.glob("*-*.*")):
        readers[path.name.split("-")[0]].append(load_audio(path))
    return readers


def spliced(readers: Readers, people: int, seconds: tuple[int, int], random: Random) -> Labelled:
    """Cut so many readers' clips into turns, and shuffle those, with no pause between them."""
    turns: list[tuple[int, Audio]] = []
    for person, name in enumerate(random.sample(sorted(readers), people)):
        for clip in readers[name]:
            turns += [(person, turn) for turn in _cut_into_turns(clip, seconds, random)]
    random.shuffle(turns)
    who = np.concatenate([np.full(len(audio), person) for person, audio in turns])
    audio = np.concatenate([audio for _, audio in turns])
    return Labelled(audio, is_speaking=who == np.arange(people)[:, None])


def _cut_into_turns(clip: Audio, seconds: tuple[int, int], random: Random) -> Iterator[Audio]:
    start, stop = speech_span(clip, "A clip")
    speech = clip[max(start, 0) : stop]
    while len(speech) >= seconds[0] * SAMPLE_RATE:
        samples = int(random.uniform(*seconds) * SAMPLE_RATE)
        yield speech[:samples]
        speech = speech[samples:]


def labelled_by_rttm(rttm: Path, recording: Path) -> Labelled:
    """Load a recording with its lines of an RTTM file."""
    audio = load_audio(recording)
    people: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(audio), bool))
    for line in rttm.read_text("utf-8").splitlines():
        _, name, _, start, length, _, _, person, *_ = line.split()
        if recording.stem.endswith(name):
            first = int(float(start) * SAMPLE_RATE)
            people[person][first : first + int(float(length) * SAMPLE_RATE)] = True
    return Labelled(audio, np.stack(list(people.values())))


def score(encoder: VoiceEncoder, recording: Labelled) -> Score:
    """Split a recording. Where several people talk at once, any of them counts as right."""
    audio, is_speaking = recording
    stretches = finish(diarize(audio, encoder)).stretches
    counted = len({stretch.person for stretch in stretches})
    shared = np.zeros((counted, len(is_speaking)))  # samples, by found person and true person
    in_turns = 0
    for person, start, stop, _ in stretches:
        shared[person] += is_speaking[:, start:stop].sum(1)
        in_turns += is_speaking[:, start:stop].any(0).sum()
    right = shared[linear_sum_assignment(shared, maximize=True)].sum()
    speech = is_speaking.any(0).sum()
    return Score(in_turns / speech, right / in_turns, counted, len(is_speaking))


def summary(scores: list[Score]) -> str:
    """Put the scores of some recordings into a line of text."""
    counted_right = sum(one.counted == one.people for one in scores)
    return (
        f"{counted_right} of {len(scores)} counted right; "
        f"{fmean(one.in_turns for one in scores):.1%} of the speech in turns, "
        f"and of that {fmean(one.right for one in scores):.1%} the right person's"
    )


def voice_check(encoder: VoiceEncoder, voices: list[list[Audio]]) -> str:
    """Judge takes in every cast of two voices. A voice's first clip is its reference."""
    embedded = [[encoder.voice_in(clip) for clip in clips] for clips in voices]
    caught = []
    false_alarms = []
    for (own, *takes), (other, *_) in permutations(embedded, 2):
        cast = {0: own, 1: other}
        for take in takes:
            is_judged = take is not None
            false_alarms.append(is_judged and mistaken_speaker(take, 0, cast) is not None)
            caught.append(is_judged and mistaken_speaker(take, 1, cast) is not None)
    return f"{sum(caught)} caught and {sum(false_alarms)} false alarms, of {len(caught)} each"


def readers_voices(readers: Readers, seconds: int) -> list[list[Audio]]:
    """Return each reader's first clip as a reference, and pieces of their other clips as takes."""
    voices = []
    for reference, *others in readers.values():
        takes = []
        for clip in others:
            takes += _cut_into_turns(clip, (seconds, seconds), Random(0))
        voices.append([reference, *takes])
    return voices


def practice_voices() -> list[list[Audio]]:
    """Return each built-in clip as a reference, and the practice model's takes in its voice."""
    lines = Path(__file__).with_name("natural.txt").read_text("utf-8").splitlines()
    voices = []
    with Engine.load("practice") as engine:
        for path in built_in_voices().values():
            reference = load_audio(path)
            context = [Segment(0, transcript_beside(path), reference)]
            takes = [
                engine.generate(line, context=context, seed=seed).audio
                for seed, line in enumerate(lines)
            ]
            voices.append([reference, *takes])
    return voices


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("readers", type=Path)
    parser.add_argument("--clips", type=int, nargs="+", default=[0, 1], help="of each reader")
    parser.add_argument("--each", type=int, default=40, help="conversations of each kind")
    parser.add_argument("--rttm", type=Path, nargs="+", default=[])
    options = parser.parse_args()
    encoder = VoiceEncoder(options.model / MODEL_FILE)
    readers = readers_in(options.readers)
    chosen = {name: [clips[index] for index in options.clips] for name, clips in readers.items()}

    random = Random(sum(options.clips))
    for kind, (counts, seconds) in KINDS.items():
        conversations = (
            spliced(chosen, counts[number % len(counts)], seconds, random)
            for number in range(options.each)
        )
        print(f"{kind}: {summary([score(encoder, one) for one in conversations])}", flush=True)
    for recording in options.rttm[1:]:
        result = score(encoder, labelled_by_rttm(options.rttm[0], recording))
        print(f"{recording.name}: {result.counted} of {result.people} people; {summary([result])}")
    for seconds in (1, 3):
        voices = readers_voices(readers, seconds)
        print(f"The voice check, on {seconds} s of a reader: {voice_check(encoder, voices)}")
    print(f"The voice check, on the practice model: {voice_check(encoder, practice_voices())}")


if __name__ == "__main__":
    main()
