from itertools import pairwise
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from csm_core import CsmError
from csm_core.synthesis.context_window import assign_ids, choose_context


class Heard(NamedTuple):
    speaker: int
    frames: int
    rank: int = 0
    text: str = ""


def chosen(turns, speaker, room):
    return choose_context(turns, speaker, lambda index: turns[index].frames, room)


heard = st.builds(Heard, st.integers(0, 11), st.integers(5, 400), st.integers(0, 2), st.just(""))


@given(st.lists(heard, max_size=40), st.integers(0, 11), st.integers(400, 1800))
def test_the_context_fits_and_keeps_the_speakers_voice(turns, speaker, room):
    kept = chosen(turns, speaker, room)
    assert kept == sorted(set(kept))
    assert sum(turns[index].frames for index in kept) <= room
    assert len({speaker, *(turns[index].speaker for index in kept)}) <= 8
    own = [index for index, turn in enumerate(turns) if turn.speaker == speaker]
    assert not own or max(own, key=lambda index: turns[index].rank) in kept
    if sum(turn.frames for turn in turns) <= room and len({t.speaker for t in turns}) < 8:
        assert len(kept) == len(turns)
    assert len(chosen([turns[index] for index in kept], speaker, room)) == len(kept)


def test_old_turns_go_several_at_once_so_that_the_cached_prefix_lasts():
    turns = [Heard(number % 2, 90) for number in range(80)]
    contexts = [chosen(turns[:count], count % 2, 1800) for count in range(20, 80)]
    assert all(kept[:2] == [0, 1] and len(kept) >= 14 for kept in contexts)
    extended = sum(b[:-1] == a for a, b in pairwise(contexts))
    assert extended >= 0.8 * len(contexts)


def test_only_the_turns_in_reach_are_counted():
    counted = set()
    turns = [Heard(number % 2, 90) for number in range(5000)]
    choose_context(turns, 0, lambda index: counted.add(index) or 90, 1800)
    assert len(counted) < 50


def test_a_voice_that_cannot_fit_is_not_dropped_in_silence():
    with pytest.raises(CsmError, match="Use a shorter one"):
        chosen([Heard(0, 500)], 0, room=400)


@given(st.lists(st.integers(0, 63), max_size=20), st.integers(0, 20))
def test_ids_are_the_lowest_and_a_prefix_keeps_its_own(speakers, cut):
    ids = assign_ids(speakers, {})
    assert sorted(ids.values()) == [*range(len(set(speakers)))]
    assert assign_ids(speakers[:cut], {}).items() <= ids.items()


def test_no_other_speaker_is_dealt_an_own_voices_id():
    assert assign_ids([5, 6, 7], {7: 0, 9: 2}) == {5: 1, 6: 3, 7: 0}
