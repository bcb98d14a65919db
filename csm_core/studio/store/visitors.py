"""Counts for how long a visitor has stayed away.

Only time in which the studio was running counts, since nobody can visit one that is down. And as
the count is a sum of short intervals, a clock that jumps can't fill it.
"""

import os
from contextlib import suppress
from pathlib import Path

IDLE = "idle"  # a file in the workspace that holds the seconds so far, dated when they were counted


def note_visit(folder: Path) -> None:
    with suppress(OSError):  # there is no such file unless they have been away
        (folder / IDLE).unlink()


def count_idle_time(folder: Path, now: float, running_seconds: float) -> float:
    """Add the time for which the studio has run since it last counted, and return the sum."""
    path = folder / IDLE
    try:
        seconds = float(path.read_text())
        since_last_count = now - path.stat().st_mtime  # which another server may have made
    except (FileNotFoundError, ValueError):
        seconds = since_last_count = 0
    seconds += max(0, min(running_seconds, since_last_count))
    path.write_text(str(seconds))
    os.utime(path, (now, now))
    return seconds
