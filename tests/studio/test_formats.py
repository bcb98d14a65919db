"""What each released format stored opens whole. The samples are never written again."""

import filecmp
import io
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import soundfile

from csm_core.studio.conversation.conversation import key_of
from csm_core.studio.conversation.requests import Compare, Continue, Reproduce, Speak, TakeRequest
from csm_core.studio.conversation.timeline import Timeline
from csm_core.studio.export.mix import Mix
from csm_core.studio.export.project import import_project
from csm_core.studio.export.sound import SoundOptions
from csm_core.studio.store.migration import convert_project
from csm_core.studio.store.migration.requests import convert_request
from csm_core.studio.store.workspace import Workspace
from harness.desk import Desk
from harness.server import ROOT
from tests.support.media import likeness

FORMAT_1 = Path(__file__).with_name("format-1")
FORMAT_2 = Path(__file__).with_name("format-2")
LINDA = "Good morning. I made some coffee, so come in and tell me about your week."
JOHN = "Hello there. I just got back from a long walk, and the weather was really nice."


def copy_of(sample, tmp_path):
    return Workspace(shutil.copytree(sample / "owner", tmp_path / "old"))


def opened(studio, workspace, words=""):
    (saved,) = workspace.conversations.search(words)
    desk = Desk(studio, workspace)
    desk.id = saved.id
    return desk


def imported(path, tmp_path):
    workspace = Workspace(tmp_path / "elsewhere")
    return workspace.conversations.get(import_project(workspace, path, ""))


def old_items(sample, title):
    """Return the keys of the items that the sample holds for a conversation."""
    with closing(
        sqlite3.connect(f"file:{sample}/owner/studio.sqlite3?immutable=1", uri=True)
    ) as db:
        query = """SELECT key FROM items WHERE conversation =
            (SELECT conversation FROM items WHERE key = 'title' AND value = ?)"""
        return {key for (key,) in db.execute(query, [f'"{title}"'])}


def test_a_data_folder_of_format_1(studio, tmp_path):
    old = opened(studio, copy_of(FORMAT_1, tmp_path))
    scene = old.now
    assert [(s.name, s.voice and s.voice.name) for s in scene.speakers] == [
        ("Zoë", "Mine"),
        ("Bob", None),
    ]
    turns = scene.in_order()
    assert [(t.kind, scene.text_of(t), t.note, t.seconds, t.in_export) for t in turns] == [
        ("speech", "Yes.", "softly", 0, True),
        ("direction", "A door opens.", "", 0, True),
        ("pause", "", "", 2, True),
        ("speech", "Not spoken.", "", 0, False),
        ("speech", "Hello there.", "", 0, True),
    ]
    assert [t.generation and t.generation.seed for t in scene.takes.values()] == [1, 2, None]
    assert all(len(old.audio(take)) == take.samples for take in scene.takes.values())
    assert old.workspace.settings().pronunciations == {"SQL": "sequel"}
    assert [voice.name for voice in old.workspace.voices().values()] == ["Mine"]
    Mix(Timeline(scene), old.workspace.files).write(captions := io.BytesIO(), "srt")
    assert "Zoë: Yes." in captions.getvalue().decode()
    assert imported(FORMAT_1 / "scene.csmstudio", tmp_path) == scene

    old.undo()
    assert old.now.in_order()[3].in_export
    assert old.speak("No.").generation.prompt_rows > 40


def test_a_data_folder_of_format_2(studio, tmp_path):
    old = opened(studio, copy_of(FORMAT_2, tmp_path), "Interview")
    scene = old.now
    assert [(s.name, s.speed, s.voice and s.voice.name) for s in scene.speakers] == [
        ("Zoë", 1, None),
        ("Speaker 2", 0.8, None),
        ("Cy", 1, "Mine"),
    ]
    corrected, first_half = LINDA.replace("coffee", "cocoa"), JOHN.partition(" and")[0]
    assert old.texts == [corrected, first_half, "No.", "Yes.", "", "日本語"]
    assert old.turn_speakers == [0, 1, 2, 0, 1]
    assert [len(scene.takes_of(turn)) for turn in scene.order] == [1, 2, 2, 1, 0, 0]
    assert [old.need(turn) for turn in scene.order] == ["", "", "", "", "", "unspoken"]
    assert "no words that this model can say" in scene.in_order()[-1].failure_cause
    assert all(len(old.audio(take)) == take.samples for take in scene.takes.values())
    (voice,) = old.workspace.voices().values()
    assert [clip.transcript for clip in voice.clips] == ["Hello there.", "I went for."]
    assert len(old.workspace.files.audio(voice.audio)) == voice.samples

    first = Timeline(scene, only=scene.order[:1])
    Mix(first, old.workspace.files, SoundOptions(levelled=False)).write(file := io.BytesIO(), "wav")
    from_original = soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]
    assert likeness(from_original, old.audio(old.chosen[0])) > 0.99
    assert abs(from_original - old.audio(old.chosen[0])).max() > 0.01

    project = imported(FORMAT_2 / "interview.csmstudio", tmp_path)
    assert (project.speakers, project.recordings) == (scene.speakers, scene.recordings)
    assert [project.text_of(turn) for turn in project.in_order()] == old.texts
    assert project.takes.keys() == scene.takes.keys()
    assert old.speak("No.").generation.prompt_rows > 100


def test_the_steps_of_undo_and_the_queue_of_format_2_go_on(studio, tmp_path):
    old = opened(studio, copy_of(FORMAT_2, tmp_path), "Interview")
    at_first = old.now
    assert (old.redo(), old.texts[-1]) == ("insert", "Undone.")
    labels = [old.undo() for _ in range(12)]
    assert (labels[-2:], old.texts[1:]) == (["delete", "split"], [JOHN])
    assert (old.undo(), old.texts) == ("set_text", [LINDA, JOHN])
    for _ in range(12):
        old.redo()
    assert old.now == at_first

    queued = opened(studio, old.workspace, "Queued")
    (adopted,) = old.workspace.stored_jobs.adopt(["speech"], "this server", lambda _: False)
    request = TakeRequest.model_validate_json(adopted.value)
    assert (adopted.conversation, request.turn, request.seed) == (queued.id, queued.now.order[0], 3)


def test_each_sort_of_queued_request_is_converted():
    turn, take = "a" * 12, "b" * 12
    old = {"turn": turn, "made": 1.0, "like": None, "opening": None, "compare": False}
    old |= {"part": {"wave": 1, "run": 2, "since": turn}, "then": {"wave": 2, "run": 2}}
    converted = convert_request(old)
    assert (converted.placement.section, converted.placement.since) == (2, turn)
    assert (converted.final_placement.wave, converted.manner) == (2, Speak())
    assert convert_request(old | {"like": take}).manner == Reproduce(take=take)
    assert convert_request(old | {"compare": True}).manner == Compare()
    opening = {"take": take, "starts": [0, 900]}
    assert convert_request(old | {"opening": opening}).manner == Continue(**opening)


@pytest.mark.parametrize(
    ("title", "texts", "speakers"),
    [
        ("Redo after a split", [LINDA, JOHN, "Typed meanwhile."], [0, 1, 0]),
        ("Redo of a rename", [LINDA, JOHN], [0, 1]),
        (
            "Redo after splitting anew",
            [LINDA, JOHN, JOHN.partition(" and")[0], "and the weather was really nice."],
            [0, 1, 1, 1],
        ),
    ],
)
def test_a_corrupted_conversation_is_repaired(studio, tmp_path, title, texts, speakers):
    workspace = copy_of(FORMAT_2, tmp_path)
    old = Desk(studio, workspace)
    (old.id,) = (one.id for one in workspace.conversations.search() if one.title == title)
    assert (old.texts, old.turn_speakers) == (texts, speakers)
    kept = {key_of(item) for item in old.now.items()}
    held = {key for key in old_items(FORMAT_2, title) if key.startswith("turn:")}
    assert held <= kept
    if title == "Redo after a split":  # the order named the whole recording, whose take was left
        assert [len(old.now.takes_of(turn)) for turn in old.now.order] == [2, 1, 0]
    assert old.speak("Yes.").generation.prompt_rows > 100


def test_a_title_and_a_name_that_format_2_let_through_are_cleaned(studio, tmp_path):
    odd = opened(studio, copy_of(FORMAT_2, tmp_path), "odd title here").now
    assert (odd.name, odd.speakers[0].name) == ("Odd title here", "Speaker 1")


def converted(turn, *takes):
    """Convert a project of format 2 that has one turn, and return that turn with its takes."""
    sound = {"turn": "1" * 12, "made": 0, "audio": f"{'0' * 32}.flac", "samples": 99, "outline": ""}
    takes = [sound | {"id": f"{number:012}"} | take for number, take in enumerate(takes)]
    turns = [{"id": "1" * 12, "chosen": takes[-1]["id"]} | turn]
    index = {"title": "", "speakers": [{"name": "Ann"}], "turns": turns, "takes": takes}
    conversation = convert_project(index, lambda _: 99)
    return conversation.in_order()[0], *conversation.takes.values()


def test_the_words_that_format_2_kept_elsewhere_go_where_they_now_belong():
    sampling = {"model": "", "seed": 0, "temperature": 1, "top_k": 1, "codebooks": 8}
    spoken = {
        "text": "Said.",
        "generation": sampling | {"speaker": 0, "voice": None, "codes": None},
    }
    turn, recorded, _ = converted({"text": "Typed."}, {"text": ""}, spoken)
    assert (recorded.text, recorded.awaits_listening, turn.recorded) == (
        "Typed.",
        False,
        recorded.id,
    )
    assert converted({"text": ""}, spoken)[0].text == "Said."
    excerpt = {"text": "I met Siobhan at the station.", "start": 0, "stop": 50}
    long = {"text": "I met shove on at the station. Then we left.", "pieces": [excerpt]}
    assert converted({}, long)[1].text == "I met Siobhan at the station. Then we left."


def test_a_migrated_folder_is_swept_rightly(tmp_path):
    workspace = copy_of(FORMAT_1, tmp_path)
    (saved,) = workspace.conversations.search()
    workspace.sweep(9e9)
    assert (len([*workspace.files.folder.iterdir()]), workspace.notice()) == (5, "")
    workspace.conversations.set_deleted(saved.id, True)
    workspace.sweep(9e9)
    (voice,) = workspace.voices().values()
    assert [path.name for path in workspace.files.folder.iterdir()] == [voice.audio]


def test_an_older_folder_that_is_read_only_can_be_read(tmp_path, monkeypatch):
    workspace, connect = copy_of(FORMAT_2, tmp_path), sqlite3.connect

    def read_only(path, **options):  # permissions mean nothing to root, so SQLite is told instead
        return connect(path if path == ":memory:" else f"file:{path}?mode=ro", uri=True, **options)

    monkeypatch.setattr(sqlite3, "connect", read_only)
    assert workspace.settings().pronunciations == {"SQL": "sequel"}
    assert [voice.name for voice in workspace.voices().values()] == ["Mine"]
    database = "studio.sqlite3"
    assert filecmp.cmp(workspace.folder / database, FORMAT_2 / "owner" / database, shallow=False)


KILLED_HALF_WAY = """
import os, sys
from pathlib import Path
from csm_core.studio.store import workspace
from csm_core.studio.store.migration import database

def spill_and_die(db, *_):  # once the tables are new, and a conversation is in them
    db.execute("PRAGMA cache_size = 1")
    db.execute("INSERT INTO settings VALUES (9, zeroblob(1000000))")
    os._exit(9)

database._migrate_stack = spill_and_die
workspace.Workspace(Path(sys.argv[1])).open()
"""


@pytest.mark.parametrize(("sample", "conversations"), [(FORMAT_1, 1), (FORMAT_2, 6)])
def test_a_migration_that_is_killed_half_way_leaves_the_old_format_whole(
    tmp_path, sample, conversations
):
    def dump():
        with closing(sqlite3.connect(path)) as db:
            return db.execute("PRAGMA user_version").fetchone(), [*db.iterdump()]

    workspace = copy_of(sample, tmp_path)
    path = workspace.folder / "studio.sqlite3"
    before, size = dump(), path.stat().st_size
    assert subprocess.call([sys.executable, "-c", KILLED_HALF_WAY, workspace.folder], cwd=ROOT) == 9
    assert path.stat().st_size > size  # the file itself is half written
    assert dump() == before
    assert (len(workspace.conversations.search()), dump()[0]) == (conversations, (3,))
