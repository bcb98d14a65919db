"""Times `csm-studio split` on a conversation of so many minutes, and gives its peak memory.

python -m tools.measure.split READERS MINUTES...

It is spliced from the clips in READERS, each time cut anew and at a slightly other speed.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import soundfile

from csm_core.audio.files import resampled
from csm_core.rates import SAMPLE_RATE
from tools.measure.speakers import readers_in


def main() -> None:
    readers, random = [*readers_in(Path(sys.argv[1])).values()], Random(0)
    for minutes in map(float, sys.argv[2:]):
        with TemporaryDirectory() as folder:
            path = Path(folder) / "talk.wav"
            with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as file:
                while file.frames < minutes * 60 * SAMPLE_RATE:
                    clip = random.choice(random.choice(readers))
                    clip = clip[: int(SAMPLE_RATE * random.uniform(2, 15))]
                    file.write(resampled(clip, random.randrange(23_500, 24_500, 100)))
            command = [sys.executable, "-m", "csm_core", "split", path, "--data-dir", folder]
            started = time.monotonic()
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            said = process.stderr.read().decode().splitlines()[-1]
            peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1e6
            print(f"{minutes:g} min: {time.monotonic() - started:.0f} s, {peak:.2f} GB. {said}")


if __name__ == "__main__":
    main()
