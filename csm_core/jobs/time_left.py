"""Estimates how long a job will still take, from how fast it has lately been getting on."""

from collections import deque

WINDOW_SECONDS = 20  # A job's phases differ in speed, so older progress is forgotten.
MIN_WINDOW_SECONDS = 2  # An estimate from less is only noise.
MIN_GAP_SECONDS = 0.2  # between the reports that are kept


class TimeLeft:
    """Times are seconds on any one clock."""

    def __init__(self) -> None:
        self._reports: deque[tuple[float, float]] = deque()  # of a time and the fraction done
        self._expected_end: float | None = None

    def note(self, now: float, fraction: float) -> None:
        reports = self._reports
        if reports and (now - reports[-1][0] < MIN_GAP_SECONDS or fraction <= reports[-1][1]):
            return
        reports.append((now, fraction))
        while len(reports) > 2 and now - reports[1][0] >= WINDOW_SECONDS:
            reports.popleft()
        then, fraction_then = reports[0]
        if now - then >= MIN_WINDOW_SECONDS:
            self._expected_end = now + (1 - fraction) * (now - then) / (fraction - fraction_then)

    def seconds(self, now: float) -> int | None:
        """Count down to the expected end. Return None if there is none, or if it has passed."""
        if self._expected_end is None or self._expected_end < now:
            return None
        return round(self._expected_end - now)
