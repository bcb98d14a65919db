"""Speech that was deleted or left out doesn't come back, and doesn't leave the machine."""

import io
import time
import zipfile

import numpy as np
import pytest
import soundfile

from csm_core import limits, load_audio
from csm_core.errors import InputError
from csm_core.studio.conversation import edits
from csm_core.studio.export.exports import Export, write_export
from csm_core.studio.export.project import import_project
from csm_core.studio.recordings.leftovers import discard_leftovers, leftover_seconds
from harness.desk import Desk
from harness.server import eventually
from tests.support.held import listening_held
from tests.support.media import likeness


def exported(desk, folder, **options):
    return write_export(desk.staleness, desk.workspace.files, Export(**options), folder)


def seconds_of(paths):
    return [soundfile.info(path).duration for path in paths]


def sounds_in(project):
    with zipfile.ZipFile(project) as archive:
        names = [name for name in archive.namelist() if name.startswith("files/")]
        return [io.BytesIO(archive.read(name)) for name in names]


def words_in(project):
    with zipfile.ZipFile(project) as archive:
        return archive.read("project.json").decode()


def heard(desk, take):
    return desk.studio.transcriber.transcribe(desk.audio(take)).result().lower()


def an_hour_later(desk):
    desk.workspace.sweep(time.time() + limits.UNDO_SECONDS + 5)
    return list(desk.workspace.files.folder.iterdir())


@pytest.mark.parametrize("how", ["deleted", "left out", "not asked for"])
def test_a_project_holds_only_its_own_turns(desk, four_turns, tmp_path, how):
    desk.cast(0, "Cori")
    others = [four_turns[0], *four_turns[2:]]
    if how == "deleted":
        desk.edit(edits.delete, *others)
        desk.cast(0, "own")
    elif how == "left out":
        desk.edit(edits.include, "export", False, *others)
        desk.cast(0, "own")
    kept = desk.now.chosen(desk.now.turns[four_turns[1]])
    path, notice = exported(
        desk, tmp_path, kind="project", turns="2" if how == "not asked for" else ""
    )
    assert set(seconds_of(sounds_in(path))) == {kept.samples / 24_000}
    assert ("walk" in words_in(path), "coffee" in words_in(path) + path.name) == (True, False)
    assert notice.startswith("It lacks turns 1, 3, 4, which") == (how == "left out")


def test_a_project_holds_nothing_that_was_cut_off_a_turn(desk, cutter, recorded, tmp_path):
    cutter.split(recorded, desk.texts[0].split().index("and"))
    desk.edit(edits.delete, desk.now.order[1])
    cutter.trim(desk.chosen[0].id, 1, 99)
    path, _ = exported(desk, tmp_path, kind="project")
    assert set(seconds_of(sounds_in(path))) == {desk.chosen[0].samples / 24_000}
    assert [word in words_in(path) for word in ("Hello", "walk", "weather")] == [False, True, False]


def test_a_project_holds_nothing_of_the_deleted_half_of_a_turn_that_was_spoken_anew(
    desk, cutter, recorded, tmp_path
):
    desk.speak(turn=recorded, seed=0)
    cutter.split(recorded, desk.texts[0].split().index("and"))
    assert [desk.need(turn) for turn in desk.now.order] == ["unspoken"] * 2
    desk.edit(edits.delete, desk.now.order[1])
    (half,) = desk.now.takes.values()
    assert [word in heard(desk, half) for word in ("walk", "weather")] == [True, False]
    path, _ = exported(desk, tmp_path, kind="project")
    assert set(seconds_of(sounds_in(path))) == {half.samples / 24_000}
    assert "weather" not in words_in(path)


def test_a_trim_takes_with_it_what_was_generated_from_the_whole(desk, cutter, recorded, tmp_path):
    whole = desk.chosen[0]
    assert desk.orders(0).again(recorded, word=5).wait(100)
    desk.edit(edits.choose, whole.id)
    trimmed = cutter.trim(whole.id, 1, 99)
    assert "Hello" not in words_in(exported(desk, tmp_path, kind="project")[0])
    discard_leftovers(desk.opened)
    assert list(desk.now.takes) == [trimmed.id]


def test_a_trim_that_was_rejected_is_the_leftover(desk, cutter, recorded):
    whole = desk.chosen[0]
    cutter.trim(whole.id, 1, 99)
    desk.edit(edits.choose, whole.id)
    spoken = desk.speak(turn=recorded, seed=0)
    discard_leftovers(desk.opened)
    assert (list(desk.now.takes), spoken.generation.voice.sections) == (
        [whole.id, spoken.id],
        whole.sections,
    )


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_a_cut_turn_keeps_its_original_quality_in_a_project_and_after_a_discard(
    desk, cutter, context, tmp_path, rate
):
    speech = np.concatenate([context[0].audio, context[1].audio])
    speech = np.interp(
        np.arange(len(speech) * rate // 24_000) * 24_000 / rate, range(len(speech)), speech
    )
    brightness = 0.02 * np.sin(2 * np.pi * 15_000 * np.arange(len(speech)) / rate)
    soundfile.write(path := tmp_path / "talk.wav", speech / 4 + brightness, rate, "PCM_24")
    turn = desk.record(0, path, f"{context[0].text} {context[1].text}").id
    for _ in range(2):
        cutter.split(desk.now.order[-1], 5)
    desk.edit(edits.delete, desk.now.order[1])
    cutter.join(turn)

    def for_an_editor(one):
        options = {"kind": "wav", "rate": rate, "levelled": False}
        return soundfile.read(exported(one, tmp_path, **options)[0])[0]

    before = for_an_editor(desk)
    assert abs(np.fft.rfft(before[-rate:]))[15_000] > 0.009 * rate
    elsewhere = Desk(desk.studio, desk.studio.member("other"))
    project = exported(desk, tmp_path, kind="project")[0]
    elsewhere.id = import_project(elsewhere.workspace, project, "It")
    discard_leftovers(desk.opened)
    for after in map(for_an_editor, (elsewhere, desk)):
        assert len(after) == len(before)
        assert likeness(after[:rate], before[:rate]) > 0.999
        assert abs(np.fft.rfft(after[-rate:]))[15_000] > 0.009 * rate
        assert after.std() == pytest.approx(before.std(), rel=0.01)


def test_a_join_and_a_new_split_bring_back_no_deleted_speech(desk, cutter, recorded):
    cutter.split(recorded, desk.texts[0].split().index("from"))
    cutter.split(desk.now.order[1], desk.texts[1].split().index("and"))
    desk.edit(edits.delete, desk.now.order[1])
    samples = sum(take.samples for take in desk.chosen)
    cutter.join(recorded)
    assert desk.chosen[0].samples == samples
    assert [word in heard(desk, desk.chosen[0]) for word in ("walk", "weather")] == [False, True]
    desk.undo()
    take = desk.chosen[0].id
    desk.studio.recordings.split(desk.opened, take, 1, may_replace_words=True)
    eventually(lambda: not desk.transcribing)
    assert recorded not in desk.now.order
    assert [word in " ".join(desk.texts) for word in ("walk", "weather")] == [False, True]


def test_what_is_set_on_a_recording_during_its_split_holds_for_its_turns(desk, talk):
    with listening_held(desk):
        turn = desk.record(0, talk).id
        desk.edit(edits.include, "export", False, turn)
        desk.edit(edits.include, "context", False, turn)
        desk.edit(edits.set_speed_or_gain, turn, speed=0.8)
    assert [(t.in_export, t.in_context, t.speed) for t in desk.now.in_order()] == [
        (False, False, 0.8)
    ] * 4


def test_a_turn_that_is_left_out_stays_out_through_a_join_and_a_new_split(desk, cutter, four_turns):
    desk.edit(edits.include, "export", False, four_turns[1])
    with pytest.raises(InputError, match="Only one of these turns is left out of the export"):
        cutter.join(four_turns[0])
    desk.studio.recordings.split(desk.opened, desk.chosen[0].id, 1)
    eventually(lambda: not desk.transcribing)
    turns = zip(desk.now.in_order(), desk.texts, strict=True)
    assert [text.count("walk") for turn, text in turns if not turn.in_export] == [1]
    assert (set(desk.turn_speakers), " ".join(desk.texts).count("walk")) == ({0}, 2)


def test_a_deleted_recording_leaves_the_disk_though_it_was_spoken_anew(desk, recorded):
    desk.speak(turn=recorded, seed=0)
    desk.edit(edits.delete, recorded)
    assert an_hour_later(desk) == []


def test_what_no_turn_uses_is_measured_and_can_be_discarded(desk, four_turns, talk):
    line = desk.speak("Yes.", 1).turn
    desk.edit(edits.delete, four_turns[0], four_turns[2])
    kept, takes = desk.now, desk.chosen
    used = sum(take.samples for take in takes[:2]) / 24_000
    assert leftover_seconds(kept) == pytest.approx(len(load_audio(talk)) / 24_000 - used, abs=0.4)
    discard_leftovers(desk.opened)
    assert (leftover_seconds(desk.now), desk.chosen, desk.need(line)) == (0, takes, "")
    desk.undo()
    assert desk.now == kept
    desk.redo()
    sounds = [path for path in an_hour_later(desk) if path.suffix != ".codes"]
    assert max(seconds_of(sounds)) == pytest.approx(used)
