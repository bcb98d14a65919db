"""Counts for how long a visitor has stayed away.

Only time in which the studio was running counts, since nobody can visit one that is down. And as
the count is a sum of short intervals, a clock that jumps can't fill it.
"""

import os
from contextlib import suppress
from pathlib import Path

#: The file in a workspace that holds the idle seconds so far. Its mtime is the last count's time.
IDLE_FILE = "idle"


def note_visit(folder: Path) -> None:
    """Reset the idle time of the workspace in this folder."""
    with suppress(OSError):  # there is no such file unless they have been away
        (folder / IDLE_FILE).unlink()


def count_idle_time(folder: Path, now: float, running_seconds: float) -> float:
    """Add the time for which the studio has run since it last counted, and return the sum."""
    path = folder / IDLE_FILE
    try:
        seconds = float(path.read_text())
        since_last_count = now - path.stat().st_mtime  # another server may have counted since
    except (FileNotFoundError, ValueError):
        seconds = 0
        since_last_count = 0
    seconds += max(0, min(running_seconds, since_last_count))
    path.write_text(str(seconds))
    os.utime(path, (now, now))
    return seconds
