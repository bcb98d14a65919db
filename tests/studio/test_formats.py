"""What each released format stored opens whole. The samples are never written again."""

import io
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from csm_core.studio.conversation.timeline import Timeline
from csm_core.studio.export.mix import Mix
from csm_core.studio.export.project import import_project
from csm_core.studio.store.workspace import Workspace
from harness.desk import Desk
from harness.server import ROOT

SAMPLE = Path(__file__).with_name("format-1")


@pytest.fixture
def old(studio, tmp_path):
    workspace = Workspace(shutil.copytree(SAMPLE / "owner", tmp_path / "old"))
    (saved,) = workspace.conversations.search()
    desk = Desk(studio, workspace)
    desk.id = saved.id
    return desk


def test_a_data_folder_of_format_1(old):
    scene = old.now
    assert [(s.name, s.voice and s.voice.name) for s in scene.speakers] == [
        ("Zoë", "Mine"),
        ("Bob", None),
    ]
    assert [(t.kind, t.text, t.note, t.seconds, t.in_export) for t in scene.in_order()] == [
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

    old.workspace.conversations.step(old.id, "undo")
    assert old.now.in_order()[3].in_export
    assert old.speak("No.").generation.prompt_rows > 40


def test_a_project_file_of_format_1(old, tmp_path):
    elsewhere = Workspace(tmp_path / "elsewhere")
    imported = elsewhere.conversations.get(
        import_project(elsewhere, SAMPLE / "scene.csmstudio", "")
    )
    assert vars(imported) | {"id": old.id} == vars(old.now)


def test_an_older_folder_is_only_migrated_by_a_write_and_then_swept_rightly(tmp_path):
    workspace = Workspace(shutil.copytree(SAMPLE / "owner", tmp_path / "old"))
    (saved,) = workspace.conversations.search()
    database = "studio.sqlite3"
    assert (workspace.folder / database).read_bytes() == (SAMPLE / "owner" / database).read_bytes()
    workspace.sweep(9e9)
    assert (len([*workspace.files.folder.iterdir()]), workspace.notice()) == (5, "")
    workspace.conversations.set_deleted(saved.id, True)
    workspace.sweep(9e9)
    (voice,) = workspace.voices().values()
    assert [path.name for path in workspace.files.folder.iterdir()] == [voice.audio]


KILLED_HALF_WAY = """
import os, sys
from pathlib import Path
from csm_core.studio.store import database, workspace
database.named_files = lambda _: os._exit(9)  # once the new tables have been made
workspace.Workspace(Path(sys.argv[1])).open()
"""


def test_a_migration_that_is_killed_half_way_leaves_the_old_format_whole(tmp_path):
    def dump(folder):
        with closing(sqlite3.connect(folder / "studio.sqlite3")) as db:
            return db.execute("PRAGMA user_version").fetchone(), [*db.iterdump()]

    folder = shutil.copytree(SAMPLE / "owner", tmp_path / "old")
    before = dump(folder)
    assert subprocess.call([sys.executable, "-c", KILLED_HALF_WAY, folder], cwd=ROOT) == 9
    assert (folder / "studio.sqlite3-journal").exists()
    assert dump(folder) == before
    (workspace := Workspace(folder)).open()
    assert (dump(folder)[0], workspace.conversations.search()[0].turns) == ((2,), 5)
