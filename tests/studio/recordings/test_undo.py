"""Undo and redo beside splits, cuts and corrections of recordings."""

import time

import numpy as np
import pytest
import soundfile

from csm_core.errors import ConflictError, InputError, NotFoundError
from csm_core.studio.conversation import edits, speakers
from csm_core.studio.conversation.fields import save_field
from harness.server import eventually
from tests.support.gate import Gate
from tests.support.held import listening_held


def split_anew(desk, people=None, **options):
    desk.studio.recordings.split(desk.opened, desk.chosen[0].id, people, **options)
    eventually(lambda: not desk.transcribing)


def redo_from(desk, turn, word, **options):
    lines = desk.orders(0).again(turn, word=desk.texts[0].split().index(word), **options)
    assert (lines.wait(100), lines.failures) == (True, {})


def retype(desk, turn, old, new):
    text = desk.now.text_of(desk.now.turns[turn])
    assert old in text
    desk.edit(save_field, "text", turn, text.replace(old, new), text)


def test_what_was_undone_during_a_split_is_redone_after_it(desk, talk):
    with listening_held(desk):
        desk.record(0, talk)
        desk.add_line("Typed meanwhile.")
        desk.edit(speakers.rename_speaker, desk.speaker(0), "Ann")
        desk.undo()
        desk.undo()
    desk.redo()
    desk.redo()
    assert (desk.turn_speakers, desk.texts[-1]) == ([0, 1, 0, 1, 0], "Typed meanwhile.")
    assert [speaker.name for speaker in desk.now.speakers] == ["Ann", "Speaker 2"]


def test_a_cut_of_turns_that_have_been_split_anew_is_no_longer_redone(desk, cutter, four_turns):
    cutter.split(four_turns[0], 2)
    desk.undo()
    split_anew(desk, 2)
    with pytest.raises(NotFoundError, match="nothing to redo"):
        desk.redo()
    desk.undo()
    assert desk.now.order == four_turns


@pytest.mark.parametrize("clock_error", [0, -7200, 10**8])
def test_steps_expire_oldest_first(desk, talk, monkeypatch, clock_error):
    began = time.time()

    def set_clock(minutes, error=0):
        monkeypatch.setattr(time, "time", lambda: began + 60 * minutes + error)

    with listening_held(desk):
        desk.record(0, talk)
        set_clock(2, clock_error)
        desk.add_line("Typed meanwhile.")
        set_clock(3)
    set_clock(61)
    desk.workspace.sweep(time.time())
    assert (desk.undo(), len(desk.now.order), desk.texts[-1]) == ("split", 2, "Typed meanwhile.")
    set_clock(125)
    desk.workspace.sweep(time.time())
    with pytest.raises(NotFoundError, match="nothing to undo"):
        desk.undo()


@pytest.mark.parametrize("cut", ["split", "join", "trim"])
def test_a_correction_and_a_cut_are_undone_and_redone_exactly(desk, cutter, recorded, voices, cut):
    desk.record(0, voices["Linda"], "Good morning.")
    at_first = desk.now
    retype(desk, recorded, "walk", "hike")
    corrected = desk.now
    if cut == "trim":
        cutter.trim(desk.chosen[0].id, 1, 99)
    else:
        cutter.split(recorded, 2) if cut == "split" else cutter.join(recorded)
    at_last = desk.now
    assert "hike" in " ".join(desk.texts)
    for step, state in [
        ("undo", corrected),
        ("undo", at_first),
        ("redo", corrected),
        ("redo", at_last),
    ]:
        desk.workspace.conversations.step(desk.id, step)
        assert desk.now == state


def test_corrections_outlast_a_join_that_the_model_hears_only_the_opening_of(
    desk, cutter, context, tmp_path
):
    soundfile.write(path := tmp_path / "long.wav", np.tile(context[1].audio, 4), 24_000)
    turns = [desk.record(0, path, " ".join([context[1].text] * 4)).id for _ in range(2)]
    retype(desk, turns[0], "walk", "hike")
    retype(desk, turns[1], "nice", "mild")
    words = " ".join(desk.texts)
    cutter.join(turns[0])
    desk.speak("Yes.")
    joined = desk.chosen[0]
    assert (desk.texts[0], "walk" in joined.excerpt.heard) == (words, True)


def test_splitting_anew_asks_before_it_replaces_corrections_and_never_takes_later_ones(
    desk, four_turns
):
    retype(desk, four_turns[1], "walk", "hike")
    with pytest.raises(ConflictError, match="words of turn 2"):
        split_anew(desk)
    with listening_held(desk):
        take = desk.chosen[0].id
        desk.studio.recordings.split(desk.opened, take, None, may_replace_words=True)
        retype(desk, four_turns[2], "coffee", "cocoa")
    assert (desk.now.order, "cocoa" in desk.texts[2]) == (four_turns, True)
    split_anew(desk, may_replace_words=True)
    assert "hike" not in desk.texts[1]


def test_a_redo_from_a_word_keeps_the_corrections_before_it_with_the_recording(
    desk, recorded, context
):
    retype(desk, recorded, "walk", "hike")
    retype(desk, recorded, "nice", "good")
    recording, wanted = desk.chosen[0].id, desk.texts[0]
    redo_from(desk, recorded, "good.")
    assert (desk.chosen[0].text, desk.need(recorded)) == (wanted, "")
    desk.edit(edits.choose, recording)
    assert (desk.texts, desk.need(recorded)) == ([context[1].text.replace("walk", "hike")], "")


def test_after_an_undone_redo_from_a_word_the_recording_has_only_its_own_words(
    desk, recorded, context
):
    at_first = desk.now
    retype(desk, recorded, "nice", "good")
    redo_from(desk, recorded, "good.")
    desk.undo()
    assert [take.text for take in desk.now.takes.values()] == [context[1].text]
    assert ("good" in desk.texts[0], desk.need(recorded)) == (True, "text")
    desk.undo()
    assert desk.now == at_first


@pytest.mark.parametrize(("meaning", "word"), [("corrections", "hike"), ("new words", "walk")])
def test_speaking_anew_asks_what_a_small_change_meant(desk, recorded, meaning, word):
    retype(desk, recorded, "walk", "hike")
    with pytest.raises(ConflictError, match="“walk, and the weather…” to “hike, and"):
        desk.orders().again(recorded)
    assert desk.orders(0).again(recorded, meaning=meaning).wait(100)
    recording, spoken = desk.now.takes_of(recorded)
    assert (word in recording.text, "hike" in spoken.text) == (True, True)


def test_undoing_a_recording_that_was_spoken_anew_leaves_no_trace(desk, recorded):
    at_first = desk.now
    take = desk.speak(turn=recorded, seed=0)
    assert (take.generation.voice.sections, desk.need(recorded)) == (
        at_first.chosen(at_first.turns[recorded]).sections,
        "",
    )
    desk.undo()
    assert desk.now == at_first


def test_words_can_be_typed_in_a_recording_while_it_is_spoken_anew(
    desk, recorded, engine, monkeypatch
):
    (shown,) = desk.texts
    gate = Gate(engine, monkeypatch)
    lines = desk.orders(0).again(recorded)
    assert gate.reached.wait(60)
    gate.allow()
    assert lines.wait(100)
    desk.edit(save_field, "text", recorded, "Typed meanwhile.", shown)
    assert (desk.texts, desk.need(recorded)) == (["Typed meanwhile."], "text")


def test_lines_stay_fresh_when_the_recording_that_set_their_voice_is_cut(
    desk, cutter, recorded, voices
):
    line = desk.speak("Yes.").turn
    cutter.split(recorded, 2)
    assert desk.need(line) == ""
    cutter.trim(desk.chosen[1].id, 1, 99)
    cutter.join(recorded)
    assert desk.need(line) == ""
    desk.record(0, voices["Linda"], "Good morning.")
    desk.edit(edits.reassign, desk.speaker(1), recorded)
    assert desk.need(line) == "voice"


def test_a_correction_after_the_new_words_is_asked_about(desk, recorded, context):
    retype(desk, recorded, "nice", "mild")
    retype(desk, recorded, "just", "only")
    with pytest.raises(ConflictError, match=r"“nice\.” to “mild\.”"):
        redo_from(desk, recorded, "only")
    redo_from(desk, recorded, "only", meaning="corrections")
    assert desk.now.takes_of(recorded)[0].text == context[1].text.replace("nice", "mild")


def test_a_transcript_that_was_emptied_stays_empty_through_undo_and_redo(desk, recorded):
    desk.edit(edits.set_text, recorded, "")
    for stack in ("undo", "redo"):
        desk.orders().undo(stack, None)
    assert (desk.transcribing, desk.texts) == ({}, [""])


def test_undoing_new_words_stops_the_take_that_was_to_say_them(desk, recorded, engine, monkeypatch):
    at_first = desk.now
    retype(desk, recorded, "nice", "good")
    gate = Gate(engine, monkeypatch)
    lines = desk.orders(0).again(recorded, meaning="new words")
    assert gate.reached.wait(60)
    desk.orders().undo("undo", None)
    gate.allow()
    assert lines.wait(100)
    assert desk.now == at_first
    desk.redo()
    assert "good" in desk.texts[0]


def test_undoing_a_later_change_leaves_a_take_that_is_under_way(
    desk, recorded, engine, monkeypatch
):
    gate = Gate(engine, monkeypatch)
    lines = desk.orders(0).again(recorded)
    assert gate.reached.wait(60)
    desk.edit(edits.reassign, desk.speaker(1), recorded)
    desk.orders().undo("undo", None)
    gate.allow()
    assert lines.wait(100)
    assert desk.chosen[0].generation


def test_undoing_a_correction_stops_a_new_split_and_can_be_redone(desk, four_turns):
    retype(desk, four_turns[1], "walk", "hike")
    with listening_held(desk):
        desk.studio.recordings.split(desk.opened, desk.chosen[0].id, None, may_replace_words=True)
        desk.undo()
    desk.redo()
    assert (desk.now.order, "hike" in desk.texts[1]) == (four_turns, True)


def test_a_redo_from_a_word_that_has_gone_changes_nothing(desk, recorded):
    retype(desk, recorded, desk.texts[0], "Yes.")
    before = desk.now
    with pytest.raises(InputError, match="no such word"):
        desk.orders().again(recorded, word=1, meaning="new words")
    assert desk.now == before
