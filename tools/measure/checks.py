"""How often the check of a take is right, on good takes and on takes damaged on purpose.

python -m tools.measure.checks        (also needs tools/practice/requirements.txt)
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random

import numpy as np

from csm_core import Engine, spoken_form
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.options import Clip, WhisperOptions
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.speech.checks import judge
from harness.practice import SENTENCES, deal_voices
from tools.practice.speech import load_piper, say

NATURAL = Path(__file__).with_name("natural.txt").read_text("utf-8").splitlines()
DAMAGES = ("cut short", "a word dropped", "a phrase repeated", "another sentence")
Speak = Callable[[str, int], Audio]  # text, and a number that picks the voice


def takes(lines: list[str], speak: Speak) -> Iterator[tuple[str, str, Audio]]:
    """Each line's good take and one damaged take: what kind, what it should say, and its sound."""
    for number, line in enumerate(lines):
        random, words = Random(number), line.split()
        yield "good", line, (good := speak(line, number))
        at, damage = random.randrange(len(words) - 1), DAMAGES[number % len(DAMAGES)]
        if damage == "cut short":
            yield damage, line, good[: int(len(good) * random.uniform(0.4, 0.75))]
            continue
        wrong = {
            "a word dropped": words[:at] + words[at + 1 :],
            "a phrase repeated": words[: at + 2] + words[at:],
            "another sentence": lines[number - 1].split(),
        }
        yield damage, line, speak(" ".join(wrong[damage]), number)


def _passes(line: str, seconds: float, heard: str) -> bool:
    return not ((check := judge(line, seconds, "end", heard)) and check.faults)


def report(source: str, lines: list[str], speak: Speak, transcriber: Transcriber) -> None:
    marked = defaultdict(list)
    for kind, line, audio in takes([*map(spoken_form, lines)], speak):
        passes = partial(_passes, line, len(audio) / SAMPLE_RATE)
        (heard,) = transcriber.check([Clip(audio, passes)], WhisperOptions()).result()
        marked[kind].append(not passes(heard))
        if marked[kind][-1] == (kind == "good"):
            print(f"  misjudged, {kind}: {line!r}, heard as {heard!r}")
    counts = (f"{kind} {sum(marks)} of {len(marks)}" for kind, marks in marked.items())
    print(f"{source}, marked as bad: {'; '.join(counts)}", flush=True)


def main() -> None:
    transcriber, pipers = Transcriber(), [load_piper("linda"), load_piper("john")]
    # Three times over, each sentence has both voices and three kinds of damage.
    lines = [line for turn in range(3) for line in NATURAL[turn:] + NATURAL[:turn]]
    report("Piper", lines, lambda text, n: say(pipers[n % 2], text).astype(np.float32), transcriber)
    with Engine.load("practice") as engine:
        voices = list(deal_voices(Random(0)).values())

        def practice(text: str, number: int) -> Audio:
            voice = voices[number % len(voices)]
            return engine.generate(text, speaker=voice.speaker, context=[voice], seed=number).audio

        report("The practice model", SENTENCES, practice, transcriber)


if __name__ == "__main__":
    main()
