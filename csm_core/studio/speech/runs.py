"""Cuts a render into runs of consecutive lines, which are spoken side by side.

What a line hears must not depend on which run is ahead, or a seed would give another file each
time. So it hears only what its own run or an earlier wave has made:

0. The first line of each speaker whose voice is to be invented, one after another.
1. The runs. Each one's opening line is a draft, since the line before it doesn't exist yet.
2. The opening lines again, each after the end of the run before.
3. Those first lines again that came before their turn, now in the voice of the later ones.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from csm_core.limits import SHARED_SLOTS
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.requests import Part

VOICES, RUNS, OPENINGS, LATE_VOICES = range(4)
SHORT = 8  # lines at most in a script that is one run
BATCH = 8  # runs that fill the smallest batch
SHORTEST, LONGEST = 4, 20  # lines of a run, on average
LEAD_IN = 2  # lines that an opening line hears: any more would all be read anew


class Placing(NamedTuple):
    part: Part
    then: Part | None = None  # in which it is spoken again


def cut(sizes: Sequence[int]) -> list[int]:
    """The run of each line, by the lines' sizes alone. Every run has two lines or more."""
    lines = len(sizes)
    if lines <= SHORT:
        return [0] * lines
    count = min(lines // SHORTEST, BATCH * -(-lines // (BATCH * LONGEST)))
    total, runs, length = max(sum(sizes), 1), [0], 1
    for index, (before, after) in enumerate(pairwise(accumulate(sizes)), start=1):
        is_due = (before + after) / 2 * count >= total * (runs[-1] + 1)
        opens = is_due and length > 1 and index < lines - 1
        runs.append(runs[-1] + opens)
        length = 1 if opens else length + 1
    return runs


def place_lines(snapshot: Snapshot, wanted: Collection[str]) -> dict[str, Placing]:
    """For each of the wanted turns; or for none, if the script is one run."""
    conversation = snapshot.conversation
    lines = [turn for turn in conversation.in_order() if turn.kind == "speech"]
    runs = cut([len(conversation.text_of(turn)) for turn in lines])
    voices = _inventing(snapshot, lines, wanted)
    if conversation.details.independent:
        return {
            turn.id: Placing(
                Part(wave=VOICES)
                if turn.id in voices
                else Part(wave=RUNS, run=n % SHARED_SLOTS, since=turn.id)
            )
            for n, turn in enumerate(turn for turn in lines if turn.id in wanted)
        }
    if not any(runs):
        return {}
    placed: dict[str, Placing] = {}
    latest, since, steady = -1, 0, 0  # the last line in a run; what that run hears; and keeps
    for index, turn in enumerate(lines):
        if turn.id not in wanted:
            continue
        is_early = index > 0 and latest == index - 1
        if turn.id in voices:
            is_early |= bool((take := conversation.chosen(turn)) and take.draft)
            placed[turn.id] = Placing(
                Part(wave=VOICES), Part(wave=LATE_VOICES) if is_early else None
            )
            continue
        then, run = None, runs[index]
        if latest >= 0 and runs[latest] != run:
            if is_early:
                lead_in = lines[max(index - LEAD_IN, steady)].id
                then = Part(wave=OPENINGS, run=run, since=lead_in)
            since = latest + 1
            steady = since + is_early
        placed[turn.id] = Placing(Part(wave=RUNS, run=run, since=lines[since].id), then)
        latest = index
    return placed


def _inventing(snapshot: Snapshot, lines: list[Turn], wanted: Collection[str]) -> set[str]:
    """The turns whose takes will be the reference of other lines."""
    counts = Counter(turn.speaker for turn in lines)
    sounding = [turn for turn in lines if turn.in_context and (turn.chosen or turn.id in wanted)]
    first = {turn.speaker: turn.id for turn in reversed(sounding)}
    return {
        turn
        for speaker, turn in first.items()
        if counts[speaker] > 1
        and not (snapshot.conversation.speaker(speaker).voice or speaker in snapshot.index.recorded)
    }
