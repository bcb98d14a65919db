"""Times `say` of two words on the practice model, beside a Python that only imports torch.

python -m tools.measure.start
"""

import subprocess
import sys
import time
from statistics import median
from tempfile import TemporaryDirectory


def seconds(*arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    with TemporaryDirectory() as folder:
        say = ["-m", "csm_core", "say", "Good morning", "--model", "practice", "--no-check"]
        say += ["--data-dir", folder, "-o", f"{folder}/out.wav"]
        _, *rounds = [(seconds(*say), seconds("-c", "import torch")) for _ in range(8)]
    ours, least = map(median, zip(*rounds, strict=True))
    print(f"say {ours:.1f} s, import torch {least:.1f} s: {ours / least:.1f} times")


if __name__ == "__main__":
    main()
