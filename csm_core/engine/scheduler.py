"""Decides what runs next, and in which slot of the cache. It holds no tensors.

A slot holds the keys and values of one line. They stay there when the line ends, so a later prompt
that starts with the same rows needn't read those again. A prompt's last row is never prefilled: it
is the input of the frame step, which makes the line's first frame from it.

A row is one position in the model's context, and a round is one pass of the worker's loop.
"""

from collections import deque
from dataclasses import dataclass, field, replace

from csm_core.engine.request import LineState, Row
from csm_core.errors import BusyError

#: A line waits for another line's prefill and copies its rows, if that saves at least this many.
MIN_ROWS_WORTH_WAITING = 4


@dataclass(frozen=True)
class Limits:
    """Says how much work the engine takes on at once."""

    slots: int  # lines that are spoken together, and conversations that stay cached
    queue: int  # lines that may wait for a slot
    prefill: int  # prompt rows that are read in one round while nothing is being spoken
    prefill_beside_speech: int  # the same while lines are speaking; lower, as it delays their frame


@dataclass
class Slot:
    """Describes what one slot of the cache holds, and who uses it."""

    rows: list[Row] = field(default_factory=list)  # the rows whose keys and values are cached
    cache_key: str = ""
    line: LineState | None = None
    last_used: int = 0  # the higher, the more recently its line ended


@dataclass(frozen=True)
class Admission:
    """Tells the runner to start the line's slot with `line.cached_rows` rows of `source_slot`."""

    line: LineState
    source_slot: int  # if this is the line's own slot, nothing is copied


@dataclass(frozen=True)
class Prefill:
    """Tells the runner to read `line.rows[start:stop]` into the line's slot."""

    line: LineState
    start: int
    stop: int


class Scheduler:
    """Keeps the queue and the slots. It has no lock: the worker guards it."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.slots = [Slot() for _ in range(limits.slots)]
        self.waiting: deque[LineState] = deque()
        self._release_count = 0

    @property
    def running(self) -> list[LineState]:
        """The lines that have a slot."""
        return [slot.line for slot in self.slots if slot.line]

    def submit(self, line: LineState) -> None:
        """Queue a line, or raise if the queue is full."""
        self._drop_cancelled_from_queue()
        ahead = len(self.waiting) + sum(not other.cancelled for other in self.running)
        if ahead >= self.limits.slots + self.limits.queue:
            raise BusyError(f"The queue is full, with {ahead} lines ahead. Try again in a moment.")
        self.waiting.append(line)

    def admit(self) -> Admission | None:
        """Free the slots of cancelled lines, and give the next line a free slot, if there is one.

        A line is passed over while another line is reading rows that it can soon copy.
        """
        for line in self.running:
            if line.cancelled:
                self.release(line)
        self._drop_cancelled_from_queue()
        free_slots = [index for index, slot in enumerate(self.slots) if slot.line is None]
        if not free_slots:
            return None

        for line in self.waiting:
            cache_key = line.request.cache_key
            to_prefill = line.rows[:-1]
            cached_by_slot = self._rows_cached_by_slot(to_prefill, cache_key)
            rows_coming = self._rows_being_prefilled(to_prefill, cache_key)
            if rows_coming < max(cached_by_slot) + MIN_ROWS_WORTH_WAITING:
                self.waiting.remove(line)
                return self._assign_slot(line, cached_by_slot, free_slots)
        return None

    def prefills(self) -> list[Prefill]:
        """Return the pieces of prompts to read in this round, shortest unread prompt first."""
        is_speaking = any(line.frames for line in self.running)
        budget = self.limits.prefill_beside_speech if is_speaking else self.limits.prefill
        pieces: list[Prefill] = []
        for line in sorted(self.running, key=self._unread_rows):
            unread = self._unread_rows(line)
            size = min(unread, budget)
            if size == 0:
                continue
            # While nothing speaks, don't read just a part of this prompt: that would only delay
            # the first frame of the lines already in `pieces`.
            if size < unread and pieces and not is_speaking:
                continue
            start = len(self.slots[line.slot].rows)
            pieces.append(Prefill(line, start, start + size))
            budget -= size
        return pieces

    def speaking(self) -> list[LineState]:
        """Return the lines whose prompts have been read, and which want their next frame."""
        return [line for line in self.running if not self._unread_rows(line) and not line.cancelled]

    def mark_read(self, line: LineState, stop: int) -> None:
        """Note that the line's slot now holds `line.rows[:stop]`."""
        cached = self.slots[line.slot].rows
        cached.extend(line.rows[len(cached) : stop])

    def release(self, line: LineState, *, keep_rows: bool = True) -> None:
        """Free the line's slot. With `keep_rows`, later lines can reuse what it holds."""
        self._release_count += 1
        idle = replace(self.slots[line.slot], line=None, last_used=self._release_count)
        self.slots[line.slot] = idle if keep_rows else Slot()

    def _drop_cancelled_from_queue(self) -> None:
        self.waiting = deque(line for line in self.waiting if not line.cancelled)

    def _assign_slot(
        self, line: LineState, cached_by_slot: list[int], free_slots: list[int]
    ) -> Admission:
        """Give the line a free slot, starting from the slot that holds most of its prompt."""
        # Among equals a free slot is better, since it can be taken over without a copy.
        source = max(
            range(len(cached_by_slot)),
            key=lambda index: (cached_by_slot[index], index in free_slots),
        )
        line.cached_rows = cached_by_slot[source]
        keeps_half_of_source = 2 * line.cached_rows >= len(self.slots[source].rows)
        if source in free_slots and keeps_half_of_source:
            line.slot = source
        else:  # the source is busy, or mostly holds other rows: copy to the stalest free slot
            line.slot = min(free_slots, key=lambda index: self.slots[index].last_used)
        self.slots[line.slot] = Slot(line.rows[: line.cached_rows], line.request.cache_key, line)
        return Admission(line, source)

    def _rows_cached_by_slot(self, rows: list[Row], cache_key: str) -> list[int]:
        """Count, for each slot, how many of these rows it holds already."""
        return [
            _common_prefix_length(slot.rows, rows) if slot.cache_key == cache_key else 0
            for slot in self.slots
        ]

    def _rows_being_prefilled(self, rows: list[Row], cache_key: str) -> int:
        """Count how many of these rows a running line's prompt will bring into the cache."""
        longest = 0
        for line in self.running:
            if line.request.cache_key == cache_key and self._unread_rows(line):
                longest = max(longest, _common_prefix_length(line.rows[:-1], rows))
        return longest

    def _unread_rows(self, line: LineState) -> int:
        """Count the rows that a running line must still prefill."""
        return len(line.rows) - 1 - len(self.slots[line.slot].rows)


def _common_prefix_length(first: list[Row], second: list[Row]) -> int:
    for index, (first_row, second_row) in enumerate(zip(first, second, strict=False)):
        if first_row != second_row:
            return index
    return min(len(first), len(second))
