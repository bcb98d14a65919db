"""A render's sections: how they are cut, what each line hears, and that timing changes nothing."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from csm_core.studio.conversation import edits
from csm_core.studio.speech.planning import Planner
from csm_core.studio.speech.render_plan import cut_into_sections
from harness.desk import Desk
from harness.server import eventually
from tests.support.gate import Gate

pytestmark = pytest.mark.usefixtures("unchecked")  # A retake would change what is counted here.
WORDS = ["Yes.", "No.", "One.", "Two.", "Wait.", "Good.", "Now.", "Six.", "Ten.", "Stop.", "Go."]
# Ann has a voice. Bob's and Cy's are invented, and Cy comes late.
NAMES = ["Ann", "Bob", "Ann", "Bob", "Ann", "Bob", "Cy", "Ann", "Bob", "Cy", "Ann", "Bob"]
SCRIPT = "\n".join(f"{name}: {word}" for name, word in zip(NAMES, [*WORDS, "Okay."], strict=True))


@given(st.lists(st.integers(0, 5000), max_size=400))
def test_sections_are_consecutive_and_none_is_a_single_line(sizes):
    sections = cut_into_sections(sizes)
    assert (len(sections), sections) == (len(sizes), sorted(sections))
    assert set(sections) == set(range(len(set(sections))))
    assert set(sections) <= {0} if len(sizes) <= 8 else min(Counter(sections).values()) >= 2


@pytest.mark.parametrize(("lines", "sections"), [(9, 2), (32, 8), (60, 8), (160, 8), (200, 16)])
def test_even_lines_give_even_sections_that_fill_a_batch(lines, sections):
    lengths = Counter(cut_into_sections([50] * lines)).values()
    assert (len(lengths), max(lengths) - min(lengths) <= 1) == (sections, True)


@pytest.fixture
def heard(monkeypatch):
    """For each take as it begins: its line's number, and the numbers of the turns that it hears."""
    log, request = [], Planner.request

    def noting(planner, lines):
        number = planner.conversation.order.index
        log.append(
            (lines[0].position, [number(item.turn) for item in lines[0].context if item.turn])
        )
        return request(planner, lines)

    monkeypatch.setattr(Planner, "request", noting)
    return log


def begin(desk):
    desk.script(SCRIPT)
    desk.cast(0, "John")
    return desk.orders(seed=5).render()


def sounds(desk):
    return [take.audio for take in desk.chosen]


def needs(desk):
    return [desk.need(turn) for turn in desk.now.order]


def test_every_line_hears_its_predecessor_and_the_slots_change_nothing(
    desk, engine, heard, monkeypatch
):
    gate = Gate(engine, monkeypatch)
    gate.allow()
    lines = begin(desk)
    assert lines.wait(120)
    assert (lines.done, lines.failures, needs(desk)) == (12, {}, [""] * 12)
    assert max(map(len, gate.batches)) == 3
    assert [line for line, _ in heard[:2]] == [1, 6]
    twice = [line for line, times in Counter(line for line, _ in heard).items() if times > 1]
    assert sorted(twice) == [1, 4, 6, 8]
    assert all(turns[-1] == line - 1 for line, turns in dict(heard).items() if line)
    assert all(1 in turns for line, turns in heard if NAMES[line] == "Bob" and line > 1)
    assert all(6 in turns for line, turns in heard if line == 9)

    synthesizer = desk.studio.models.synthesizer()
    monkeypatch.setattr(synthesizer, "info", replace(synthesizer.info, slots=1))
    assert begin(one_by_one := Desk(desk.studio, desk.workspace)).wait(120)
    assert sounds(one_by_one) == sounds(desk)
    assert sorted(heard[: len(heard) // 2]) == sorted(heard[len(heard) // 2 :])

    # Mended alone, a line hears all that is before it. A draft stays for whoever prefers it.
    desk.edit(edits.choose, next(t.id for t in desk.now.takes.values() if t.draft))
    desk.script(SCRIPT.replace("Stop.", "Fine."), "keep")
    heard.clear()
    assert desk.orders().render().wait(60)
    assert heard == [(9, [*range(9)])]


def test_a_render_that_is_stopped_goes_on_from_its_drafts(desk, engine, heard, monkeypatch):
    gate, request = [], Planner.request

    def holding(planner, lines):
        if lines[0].request.placement and lines[0].request.placement.wave == 2 and not gate:
            gate.append(Gate(engine, monkeypatch))
        return request(planner, lines)

    monkeypatch.setattr(Planner, "request", holding)
    lines = begin(desk)
    assert eventually(lambda: gate)[0].reached.wait(60)
    desk.studio.queue.stop(desk.opened)
    assert lines.wait(60)
    gate[0].allow()
    drafts = [line for line, need in enumerate(needs(desk)) if need == "context"]
    assert set(needs(desk)) == {"", "context"}
    heard.clear()
    assert desk.orders().render().wait(60)
    assert ([line for line, _ in heard], needs(desk)) == (drafts, [""] * 12)


def test_a_typed_line_does_not_wait_for_the_sections(desk, engine, monkeypatch):
    desk.script("\n".join(f"Ann: {word}" for word in WORDS))
    desk.cast(0, "John")
    gate = Gate(engine, monkeypatch)
    lines = desk.orders().render()
    eventually(lambda: desk.queue.beside)
    desk.orders().say("Hello.")
    eventually(lambda: desk.queue.turn == desk.now.order[-1])
    assert (len(desk.queue.beside), desk.queue.waiting) == (2, 9)
    desk.studio.queue.stop(desk.opened)
    gate.allow()
    assert lines.wait(60)


def test_when_a_first_line_fails_the_next_sets_the_voice(desk, heard):
    desk.script(SCRIPT.replace("Bob: No.", "Bob: 你好"))
    desk.cast(0, "John")
    lines = desk.orders().render()
    assert (lines.wait(120), [*lines.failures]) == (True, [desk.now.order[1]])
    assert all(3 in turns for line, turns in heard if NAMES[line] == "Bob" and line > 3)


def test_again_during_a_render_keeps_the_voice_and_undo_ends_a_redo(
    desk, engine, heard, monkeypatch
):
    desk.script("Bob: Yes.\nBob: No.\nBob: Go.")
    first, orders = desk.speak(turn=desk.now.order[0]).turn, desk.orders()
    gate = Gate(engine, monkeypatch)
    lines = orders.say("Wait.", speaker=desk.speaker(1))
    orders.again(first)
    orders.render()
    gate.allow()
    assert (lines.wait(60), (0, [0]) in heard) == (True, True)

    gate = Gate(engine, monkeypatch)
    lines, chosen = orders.redo_from(first), [turn.chosen for turn in desk.now.in_order()]
    eventually(lambda: gate.allow(1) or desk.now.turns[first].chosen != chosen[0])
    orders.undo("undo", None)
    gate.allow()
    assert (lines.wait(60), [turn.chosen for turn in desk.now.in_order()]) == (True, chosen)
