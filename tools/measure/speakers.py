"""Measures how well recordings are split: the speech given to the right person, and the count.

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

import numpy as np
from scipy.optimize import linear_sum_assignment

from csm_core import Engine, Segment, load_audio
from csm_core.jobs import finish
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.diarization import diarize
from csm_core.recognition.speakers import WEIGHTS_FILE, mistaken_speaker
from csm_core.recognition.voice_encoder import VoiceEncoder
from csm_core.studio.voices.library import built_in_voices, transcript_beside

Truth = np.ndarray  # (people, samples): who speaks when


def readers_in(folder: Path) -> dict[str, list[Audio]]:
    readers = defaultdict(list)
    for path in sorted(folder.glob("*-*.*")):
        readers[path.name.split("-")[0]].append(load_audio(path))
    return readers


def spliced(
    readers: dict[str, list[Audio]], clips: list[int], each: int
) -> Iterator[tuple[Audio, Truth]]:
    """Of one to four readers, in turns of 2 to 10 seconds that follow with no added pause."""
    random = Random(sum(clips))
    for count in [1, 2, 3, 4] * each:
        names = random.sample(sorted(readers), count)
        turns = [(n, readers[name][clip]) for n, name in enumerate(names) for clip in clips]
        random.shuffle(turns)
        turns = [(n, audio[: int(SAMPLE_RATE * random.uniform(2, 10))]) for n, audio in turns]
        who = np.concatenate([np.full(len(audio), n) for n, audio in turns])
        yield np.concatenate([audio for _, audio in turns]), who == np.arange(count)[:, None]


def labelled(rttm: Path, recording: Path) -> tuple[Audio, Truth]:
    audio = load_audio(recording)
    people: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(audio), bool))
    for fields in map(str.split, rttm.read_text("utf-8").splitlines()):
        if recording.stem.endswith(fields[1]):
            start, length = (int(float(field) * SAMPLE_RATE) for field in fields[3:5])
            people[fields[7]][start : start + length] = True
    return audio, np.stack([*people.values()])


def score(encoder: VoiceEncoder, audio: Audio, truth: Truth) -> tuple[float, float, int]:
    """Of the speech in turns, the right person's share; the share in turns; and the count."""
    stretches = finish(diarize(audio, encoder)).stretches
    shared = np.zeros((count := len({one.person for one in stretches}), len(truth)))
    kept = 0
    for person, start, stop, _ in stretches:
        shared[person] += truth[:, start:stop].sum(1)
        kept += truth[:, start:stop].any(0).sum()
    return shared[linear_sum_assignment(-shared)].sum() / kept, kept / truth.any(0).sum(), count


def voice_check(encoder: VoiceEncoder, voices: list[list[Audio]]) -> str:
    """Each voice's first clip is its reference, and the others are takes, in every cast of two."""
    prints = [[*map(encoder.of_clip, clips)] for clips in voices]
    caught, alarms = [], []
    for own, other in permutations(prints, 2):
        cast = {0: own[0], 1: other[0]}
        alarms += [mistaken_speaker(take, 0, cast) is not None for take in own[1:]]
        caught += [mistaken_speaker(take, 1, cast) is not None for take in own[1:]]
    return f"{fmean(caught):.1%} caught and {fmean(alarms):.1%} false alarms, of {len(caught)} each"


def practice_voices() -> list[list[Audio]]:
    voices = []
    with Engine.load("practice") as engine:
        for clip in built_in_voices().values():
            context = [Segment(0, transcript_beside(clip), audio := load_audio(clip))]
            lines = enumerate(
                Path(__file__).with_name("natural.txt").read_text("utf-8").splitlines()
            )
            voices.append(
                [
                    audio,
                    *(engine.generate(line, context=context, seed=n).audio for n, line in lines),
                ]
            )
    return voices


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("readers", type=Path)
    parser.add_argument("--clips", type=int, nargs="+", default=[0, 1], help="of each reader")
    parser.add_argument("--each", type=int, default=10, help="conversations of each size")
    parser.add_argument("--rttm", type=Path, nargs="+", default=[])
    options = parser.parse_args()
    encoder, results = VoiceEncoder(options.model / WEIGHTS_FILE), defaultdict(list)
    readers = readers_in(options.readers)
    for audio, truth in spliced(readers, options.clips, options.each):
        results[len(truth)].append(score(encoder, audio, truth))
    for count, scores in results.items():
        right, kept, counts = zip(*scores, strict=True)
        print(
            f"{count} readers: {fmean(right):.1%} right of {fmean(kept):.1%} kept; counted {counts}"
        )
    for recording in options.rttm[1:]:
        print(
            recording.name,
            "{:.1%} right of {:.1%} kept; counted {}".format(
                *score(encoder, *labelled(options.rttm[0], recording))
            ),
        )
    cut = [
        [one[0], *(one[n][: 3 * SAMPLE_RATE] for n in options.clips if n)]
        for one in readers.values()
    ]
    print("The voice check, on 3 s of readers:", voice_check(encoder, cut))
    print("On the practice model:", voice_check(encoder, practice_voices()))


if __name__ == "__main__":
    main()
