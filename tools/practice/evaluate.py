"""Has the engine speak unseen sentences with the practice model, and scores words and voices.

python -m tools.practice.evaluate [--model FOLDER] [--precision NAME] [--sentences N]
"""

import argparse

from csm_core import Engine
from harness.practice import SENTENCES, after_the_clips, at_the_end, score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="practice")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--sentences", type=int, default=len(SENTENCES))
    options = parser.parse_args()
    with Engine.load(options.model, precision=options.precision) as engine:
        for trials in (after_the_clips, at_the_end):
            error, right = score(list(trials(engine, SENTENCES[: options.sentences])))
            print(f"{trials.__name__}: word error {error:.1%}, right voice {right:.1%}", flush=True)


if __name__ == "__main__":
    main()
