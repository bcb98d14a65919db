import csv
import io
import json
import shutil
import zipfile
from contextlib import suppress

import av
import numpy as np
import pyloudnorm
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from csm_core import CsmError, limits, load_audio
from csm_core.audio.files import resampled
from csm_core.model.watermark.detector import detect
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.fields import save_field
from csm_core.studio.conversation.scripts import as_script
from csm_core.studio.conversation.timeline import Timeline
from csm_core.studio.export.exports import Export, write_export
from csm_core.studio.export.mix import Mix, file_name
from csm_core.studio.export.project import import_project, write_project
from csm_core.studio.store.workspace import Workspace
from csm_core.text.asides import Silence
from harness.desk import Desk
from tests.support.media import likeness

SCRIPT = "Ann: Good morning.\n[A door opens.]\n[pause 2s]\nBob: Hello my friend.\nAnn: Come in.\n"


@pytest.fixture(scope="module")
def scene(shared_studio, tmp_path_factory, voices):
    """Three spoken lines, the second with two takes, and then a recording."""
    desk = Desk(shared_studio, Workspace(tmp_path_factory.mktemp("scene")))
    desk.workspace.change_settings(check=False)  # The tests count its takes.
    desk.script(SCRIPT)
    desk.cast(1, "John")
    for index in (0, 3, 3, 4):
        desk.speak(turn=desk.now.order[index])
    desk.record(1, voices["John"], "<b>Hi</b> --> {\\an8} & bye")
    return desk


@pytest.fixture
def copy(scene):
    desk = Desk(scene.studio, scene.workspace)
    desk.id = scene.workspace.conversations.add(scene.now)
    return desk


def written(desk, kind, method="write", **options):
    getattr(Mix(Timeline(desk.now, **options), desk.workspace.files), method)(
        file := io.BytesIO(), kind
    )
    return file.getvalue()


def test_the_mix_has_even_loudness_and_the_pauses_asked_for(scene):
    timeline = Timeline(scene.now, pause=Silence(0.5))
    mix, _ = soundfile.read(io.BytesIO(written(scene, "wav", pause=Silence(0.5))))
    ends = [placed.start + placed.take.samples for placed in timeline.placed]
    starts = [placed.start for placed in timeline.placed]
    assert np.subtract(starts[1:], ends[:-1]).tolist() == [48_000, 12_000, 12_000]
    assert (starts[0], len(mix)) == (0, ends[-1])
    for start, end in zip(starts, ends, strict=True):
        loudness = pyloudnorm.Meter(24_000).integrated_loudness(mix[start:end])
        assert loudness == pytest.approx(-20, abs=0.5)


@pytest.mark.parametrize("kind", ["flac", "mp3", "opus"])
def test_each_format_of_one_turn(scene, tmp_path, kind):
    turn = scene.now.in_order()[3]
    (tmp_path / "out").write_bytes(written(scene, kind, only=[turn.id]))
    audio = load_audio(tmp_path / "out")
    assert len(audio) == pytest.approx(scene.now.chosen(turn).samples, abs=1200)
    assert detect(audio).marked


def test_the_tracks_add_up_to_the_mix(scene):
    with zipfile.ZipFile(io.BytesIO(written(scene, "wav", "write_tracks"))) as archive:
        assert archive.namelist() == ["1 Ann.wav", "2 Bob.wav"]
        ann, bob = (soundfile.read(io.BytesIO(archive.read(n)))[0] for n in archive.namelist())
    assert not (ann * bob).any()
    assert np.array_equal(ann + bob, soundfile.read(io.BytesIO(written(scene, "wav")))[0])


def test_captions_are_timed_and_their_text_stays_text(scene):
    seconds = scene.now.chosen(scene.now.in_order()[0]).samples / 24_000
    srt, vtt = (written(scene, kind).decode() for kind in ("srt", "vtt"))
    times = f"00:00:00.000 --> 00:00:{seconds:06.3f}"
    assert srt.startswith(f"1\n{times.replace('.', ',')}\nAnn: Good morning.\n\n2\n")
    assert vtt.startswith(f"WEBVTT\n\n{times}\n<v Ann>Good morning.\n\n00:00:{seconds + 2:06.3f}")
    assert "<v Bob>&lt;b&gt;Hi&lt;/b&gt; --&gt; {\\an8} &amp; bye" in vtt
    assert (srt.count("-->"), "<b>" in srt, "{\\" in srt) == (4, False, False)
    assert file_name('../..\\a"b\r\n${x}:é', "wav") == "a b x é.wav"


def exported(desk, folder, **options):
    return write_export(
        desk.staleness, desk.workspace.files, Export(**{"kind": "wav"} | options), folder
    )


def test_what_is_spoken_so_far_is_exported_and_the_rest_named(copy, tmp_path):
    whole = written(copy, "srt")
    copy.edit(edits.insert_blank, copy.now.order[0], below=True)
    copy.edit(edits.set_text, new := copy.now.order[1], "Wait.")
    path, lacks = exported(copy, tmp_path, kind="srt")
    assert (path.read_bytes(), lacks) == (whole, "It lacks the turns that aren't spoken yet: 2.")
    copy.edit(edits.include, "export", False, new)
    assert exported(copy, tmp_path)[1] == ""


def pitch(audio, rate=24_000):
    return (
        np.fft.rfftfreq(len(audio), 1 / rate)
        @ (power := abs(np.fft.rfft(audio)) ** 2)
        / power.sum()
    )


@pytest.mark.parametrize(("speed", "gain"), [("0,5", "-20"), ("1.6x", "+12 dB")])
def test_speed_and_level_keep_the_pitch_the_mark_and_the_captions(copy, tmp_path, speed, gain):
    turn = copy.now.order[3]
    before = load_audio(exported(copy, tmp_path, turns="4")[0])
    copy.edit(save_field, "speed", copy.speaker(1), speed, "1")
    copy.edit(save_field, "gain", turn, gain, "0")
    factor, decibels = copy.now.speakers[1].speed, copy.now.turns[turn].gain
    after = load_audio(exported(copy, tmp_path, turns="4")[0])
    assert (len(after), copy.need(turn)) == (round(len(before) / factor), "")
    assert 20 * np.log10(after.std() / before.std()) == pytest.approx(decibels, abs=2.5)
    assert pitch(after) == pytest.approx(pitch(before), rel=0.15)
    assert (detect(after).marked, abs(after).max() <= 1) == (True, True)
    assert (
        f"00:00:{len(after) / 24_000:06.3f}\n"
        in exported(copy, tmp_path, kind="vtt", turns="4")[0].read_text()
    )


def test_a_pause_as_long_as_the_line_before(copy):
    copy.edit(save_field, "pause", copy.now.order[2], "1.5x", "2")
    copy.edit(edits.set_speed_or_gain, copy.speaker(0), speed=0.5)
    first, second, third, _ = Timeline(copy.now, Silence(1, True)).placed
    assert (first.samples, second.start) == (2 * first.take.samples, 2.5 * first.samples)
    assert third.start == second.start + 2 * second.samples


@pytest.mark.parametrize(("rate", "levelled"), [(48_000, True), (44_100, False)])
def test_an_editor_gets_the_original_recording_and_markers(copy, tmp_path, context, rate, levelled):
    speech = resampled(context[0].audio, 48_000) / 8
    speech += np.sin(np.arange(len(speech)) * 2 * np.pi * 15_000 / 48_000) * abs(speech) / 2
    soundfile.write(tmp_path / "wide.wav", np.pad(speech, 48_000), 48_000)
    copy.record(0, tmp_path / "wide.wav", "Bright words.")
    path, _ = exported(copy, tmp_path, rate=rate, levelled=levelled, markers=True)
    (mix, found), last = soundfile.read(path, dtype="float32"), Timeline(copy.now).placed[-1]
    start = round(last.start * rate / 24_000)
    assert (found, len(mix)) == (rate, round((last.start + last.samples) * rate / 24_000))
    power = abs(np.fft.rfft(mix[start:])) ** 2
    assert power[np.fft.rfftfreq(len(mix) - start, 1 / rate) > 13_000].sum() > 0.05 * power.sum()
    assert (abs(mix[start:]).max() < 1.1 * abs(speech).max()) != levelled
    assert (
        likeness(load_audio(path)[last.start :][: last.samples - 9], copy.audio(last.take)[:-9])
        > 0.95
    )
    assert detect(load_audio(path)[:30_000]).marked
    with av.open(path) as container:
        marks = [
            (chapter["start"], chapter["metadata"]["title"]) for chapter in container.chapters()
        ]
    assert (len(marks), marks[0], marks[-1]) == (
        5,
        (0, "Ann: Good morning."),
        (start, "Ann: Bright words."),
    )


def test_a_file_for_each_line_has_a_safe_name_and_a_manifest_that_stays_text(copy, tmp_path):
    def name(conversation, ids):
        for turn, line_id in zip(conversation.in_order(), ids, strict=True):
            conversation.put(turn.replace(line_id=line_id, note="@home"))

    copy.edit(name, ["../x.wav", "", "../x.wav", "../x.wav", "=1", "CON"])
    copy.add_line("Later.")
    with zipfile.ZipFile(exported(copy, tmp_path, files="lines")[0]) as archive:
        assert archive.namelist() == ["__x.wav", "_1.wav", "_CON.wav", "manifest.csv"]
        _, *rows = csv.reader(io.StringIO(archive.read("manifest.csv").decode("utf-8-sig")))
        paused = soundfile.info(io.BytesIO(archive.read("__x.wav"))).frames
    assert paused == sum(Timeline(copy.now).placed[n].samples for n in (0, 1)) + 48_000
    assert rows[1][:5] == ["'=1", "_1.wav", "Ann", "Come in.", "'@home"]
    assert rows[3] == ["5", "", "Ann", "Later.", "", "", "Not spoken yet."]
    copy.edit(name, ["a", "", "", "A", "b", "b", "c"])
    with pytest.raises(CsmError, match="one file name: a and A; b"):
        exported(copy, tmp_path, files="lines")


@pytest.fixture(scope="module")
def entries(scene):
    write_project(scene.now, scene.workspace.files, file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def imported(folder, entries):
    with zipfile.ZipFile(folder / "in.zip", "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    workspace = Workspace(folder / "a" / "b")
    return workspace, import_project(workspace, folder / "in.zip", "scene.csmstudio")


def test_a_project_imports_elsewhere_whole(scene, entries, tmp_path):
    elsewhere = Desk(scene.studio, Workspace(tmp_path / "a" / "b"))
    _, elsewhere.id = imported(tmp_path, entries | {"../../evil": b"", "files/../../evil": b""})
    assert elsewhere.now == scene.now
    assert len(elsewhere.now.takes) == 5
    assert written(elsewhere, "wav") == written(scene, "wav")
    assert elsewhere.speak("Yes.").generation.prompt_rows > 150
    assert not [*tmp_path.rglob("evil")]


def test_projects_that_are_refused(entries, tmp_path, monkeypatch):
    index, sound = entries["project.json"], next(n for n in entries if n.endswith(".flac"))
    for changes, message in [
        ({"project.json": index.replace(b'"format": 3', b'"format": 4')}, "newer CSM Studio"),
        ({"project.json": index.replace(sound[6:].encode(), b"../../x.flac")}, "damaged"),
        ({"project.json": b"[" * 100_000}, "damaged"),
        ({sound: b"other"}, "has been altered"),
    ]:
        with pytest.raises(CsmError, match=f"scene.csmstudio .*{message}"):
            imported(tmp_path, entries | changes)
    monkeypatch.setattr(limits, "PROJECT_BYTES", 10_000)
    with pytest.raises(CsmError, match="unpacks to more than"):
        imported(tmp_path, entries)
    assert Workspace(tmp_path / "a" / "b").conversations.search() == []


@settings(max_examples=40)
@given(st.randoms(), st.sampled_from([None, -1, 7, 10**30, "", "0" * 12, [], {}, 1e308, True]))
def test_a_mangled_project_is_refused_or_works(
    scene, entries, tmp_path_factory, caplog, random, value
):
    node = index = json.loads(entries["project.json"])
    while True:
        key = random.choice([*node] if isinstance(node, dict) else range(len(node)))
        if not (node[key] and isinstance(node[key], dict | list)) or random.random() < 0.1:
            break
        node = node[key]
    node[key] = value
    folder = tmp_path_factory.mktemp("mangled")
    desk = Desk(scene.studio, Workspace(folder / "a" / "b"))
    with suppress(CsmError):  # anything else fails the test
        _, desk.id = imported(folder, entries | {"project.json": json.dumps(index)})
        assert written(desk, "vtt").startswith(b"WEBVTT")
        assert as_script(desk.now)
        desk.speak("Yes.", seed=1)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@pytest.mark.parametrize("harm", ["cut", "missing"])
def test_a_project_with_damaged_files_exports_all_that_is_whole(scene, tmp_path, harm):
    desk = Desk(scene.studio, Workspace(shutil.copytree(scene.workspace.folder, tmp_path / "a")))
    desk.id = scene.id
    first, second, retake, third, recorded = desk.now.takes.values()
    # The practice model often gives the same take twice, and this one needs a file of its own.
    desk.edit(edits.choose, second.id)
    desk.edit(Conversation.remove, retake)
    retake = retake.replace(audio=desk.workspace.files.put_audio(desk.audio(retake) / 2))
    desk.edit(edits.add_take, retake)
    voice = desk.now.speakers[1].voice  # it is the recording's own audio too
    assert voice.audio == recorded.audio
    for name in (first.audio, retake.audio, third.generation.codes, voice.audio):
        path = desk.workspace.files.path(name)
        path.write_bytes(path.read_bytes()[:32]) if harm == "cut" else path.unlink()

    with (path := tmp_path / "out").open("wb") as file:
        lost = write_project(desk.now, desk.workspace.files, file)
    assert [line.partition(",")[0] for line in lost] == [
        "the voice of Bob",
        "take 1 of turn 1",
        "take 2 of turn 4",
        "the codes of take 1 of turn 5",
    ]
    assert zipfile.ZipFile(path).read("left-out.txt").decode().splitlines() == lost
    elsewhere = Desk(scene.studio, Workspace(tmp_path / "b"))
    elsewhere.id = import_project(elsewhere.workspace, path, "")
    turns = elsewhere.now.in_order()
    assert [turn.text for turn in turns] == [turn.text for turn in scene.now.in_order()]
    assert [turn.chosen for turn in turns] == [None, None, None, second.id, third.id, recorded.id]
    assert np.array_equal(elsewhere.audio(recorded), scene.audio(recorded))  # from its original
    assert elsewhere.speak("Yes.").generation.prompt_rows > 100


def test_cut_audio_is_never_exported_short(scene, tmp_path):
    desk = Desk(scene.studio, Workspace(shutil.copytree(scene.workspace.folder, tmp_path / "a")))
    desk.id = scene.id
    path = desk.workspace.files.path(next(iter(desk.now.takes.values())).audio)
    path.write_bytes(path.read_bytes()[:-4000])
    with pytest.raises(CsmError, match="Turn 1: An audio file is missing"):
        written(desk, "wav")


def test_captions_of_a_long_line_with_figures_follow_the_takes_pieces(desk):
    figures, words = "It was 1,234,567 or 7,654,321.", "We can talk about it tomorrow, my friend."
    desk.cast(0, "John")
    take = desk.speak(f"{figures} {words} {words}", seed=1)
    cues = [cue.splitlines() for cue in written(desk, "vtt").decode().split("\n\n")[1:]]
    times, _ = next(cue for cue in cues if cue[1].startswith("<v Speaker 1>We can"))
    piece = next(piece for piece in take.pieces if "We can" in piece.text)
    assert piece.text.startswith("We can")
    assert float(times[6:12]) == pytest.approx(piece.start / 24_000, abs=0.01)


def test_some_turns_are_exported_as_a_project_of_their_own(scene, tmp_path):
    def exported(turns):
        asked = Export(kind="project", turns=turns)
        path, _ = write_export(scene.staleness, scene.workspace.files, asked, tmp_path)
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read("project.json"))
        return [turn["id"] for turn in index["turns"]], {take["turn"] for take in index["takes"]}

    order = scene.now.order
    assert exported("1") == ([order[0]], {order[0]})
    assert exported("3, 1 to 2")[0] == exported("1 \u2013 3")[0] == [*order[:3]]
    for bad in ("0", "2-1", "99", "first"):
        with pytest.raises(CsmError, match="names no turns"):
            exported(bad)


def test_an_export_past_a_visitors_room_is_refused(scene, tmp_path):
    with pytest.raises(CsmError, match="more than 1 MB"):
        write_export(
            scene.staleness,
            scene.workspace.files,
            Export(kind="mp3", pause=Silence(60)),
            tmp_path,
            10**6,
        )


def test_captions_and_the_manifest_say_what_the_sound_says_and_stale_turns_are_named(
    copy, tmp_path
):
    def tracks():
        with zipfile.ZipFile(exported(copy, tmp_path, files="speakers")[0]) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    captions, tracks_before = written(copy, "srt"), tracks()
    copy.edit(edits.set_text, copy.now.order[0], "Good night.")
    copy.edit(edits.reassign, copy.speaker(0), copy.now.order[3])
    path, notice = exported(copy, tmp_path, kind="srt")
    assert (path.read_bytes(), tracks()) == (captions, tracks_before)
    assert notice.startswith("It has stale takes of turns 1, 4:")
    assert exported(copy, tmp_path, turns="5")[1] == ""
    with zipfile.ZipFile(exported(copy, tmp_path, files="lines")[0]) as archive:
        rows = list(csv.DictReader(io.StringIO(archive.read("manifest.csv").decode("utf-8-sig"))))
    assert [(row["speaker"], row["text"], row["problems"][:5]) for row in rows[:3]] == [
        ("Ann", "Good morning.", "Stale"),
        ("Bob", "Hello my friend.", "Stale"),
        ("Ann", "Come in.", ""),
    ]


def test_a_part_of_a_line_that_is_left_out_is_not_in_the_lines_file(copy, tmp_path):
    for turn in copy.now.order[:4]:
        copy.edit(edits.change_turn, turn, line_id="greeting")
    copy.edit(edits.include, "export", False, copy.now.order[3])
    with zipfile.ZipFile(exported(copy, tmp_path, files="lines")[0]) as archive:
        frames = soundfile.info(io.BytesIO(archive.read("greeting.wav"))).frames
        assert b"my friend" not in archive.read("manifest.csv")
    assert frames == copy.chosen[0].samples + 48_000
