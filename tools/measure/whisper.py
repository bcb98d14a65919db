"""Times our Whisper beside transformers' on some recordings, and counts each one's word errors.

python -m tools.measure.whisper RECORDING...

Each is heard whole and in pieces of up to five seconds. Whisper-small's transcripts serve as the
truth, so the labels are a model's.
"""

import sys
import time
from collections.abc import Callable
from statistics import fmean

from csm_core import load_audio
from csm_core.audio.level import split_at_pauses
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.options import MAX_CLIP_SECONDS, Clip, WhisperOptions
from csm_core.recognition.transcriber import Transcriber
from harness.listen import hear, word_error


def main() -> None:
    recordings, transcriber = [*map(load_audio, sys.argv[1:])], Transcriber()
    clips = [clip for audio in recordings for clip in split_at_pauses(audio, MAX_CLIP_SECONDS)]
    longer = [audio for audio in recordings if len(audio) > 7 * SAMPLE_RATE]
    clips += [clip for audio in longer for clip in split_at_pauses(audio, 5)]
    truth = [transcriber.transcribe(clip, WhisperOptions("small")).result() for clip in clips]
    ways: dict[str, Callable[[Audio], str]] = {
        "transformers": lambda clip: hear([clip])[0],
        "a transcript": lambda clip: transcriber.transcribe(clip).result(),
        "a check that passes": lambda clip: transcriber.check(
            [Clip(clip, lambda _: True)], WhisperOptions()
        ).result()[0],
    }
    texts: dict[str, list[str]] = {name: [] for name in ways}
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for way in ways.values():
        way(clips[0])
    for clip, true in zip(clips, truth, strict=True):
        for name, way in ways.items() if true else ():
            started = time.perf_counter()
            texts[name].append(way(clip))
            if 4 <= len(clip) / SAMPLE_RATE <= 6:
                seconds[name].append(time.perf_counter() - started)
    for name in ways:
        error = word_error([*filter(None, truth)], texts[name])
        print(f"{name}: {fmean(seconds[name]):.2f} s for 4 to 6 s; word error {error:.1%}")


if __name__ == "__main__":
    main()
