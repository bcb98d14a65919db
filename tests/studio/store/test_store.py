"""The store against a simple model of it, and what it does with time, tabs and faults."""

import errno
import io
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csm_core import CsmError, limits
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.fields import save_field
from csm_core.studio.conversation.index import Index
from csm_core.studio.conversation.schema import Conversation, StoredTake, Turn, Voice
from csm_core.studio.store import snapshots
from csm_core.studio.store.workspace import Workspace
from harness.desk import Desk

LATER = limits.UNDO_SECONDS + 5
ACTIONS = [
    "add",
    "add",
    "text",
    "speaker",
    "move",
    "delete",
    "take",
    "clear",
    "undo",
    "undo",
    "redo",
]


@pytest.fixture
def desk(tmp_path):
    return Desk(None, Workspace(tmp_path))


def take_for(desk, turn, content):
    audio = desk.workspace.files.put(io.BytesIO(content), "flac")
    return StoredTake(turn=turn, made=0, text="", audio=audio, samples=1, outline="1")


def add_turn(desk, text="", content=None):
    desk.edit(edits.insert, turn := Turn(text=text))
    if content:
        desk.edit(edits.add_take, take_for(desk, turn.id, content))
    return turn.id


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 9)), min_size=8, max_size=25))
def test_random_edits_and_undos(tmp_path_factory, steps):
    desk = Desk(None, Workspace(tmp_path_factory.mktemp("store")))
    rows, stacks = [], {"undo": [], "redo": []}
    for count, (action, number) in enumerate(steps):
        before, at = deepcopy(rows), number % max(len(rows), 1)
        if action in stacks:
            if not stacks[action]:
                with pytest.raises(CsmError, match=f"nothing to {action}"):
                    desk.workspace.conversations.step(desk.id, action)
                continue
            desk.workspace.conversations.step(desk.id, action)
            stacks["redo" if action == "undo" else "undo"].append(rows)
            rows = stacks[action].pop()
        elif action == "add" or not rows:
            desk.edit(edits.insert, turn := Turn(text="new"), rows[at]["id"] if rows else None)
            rows.insert(at + 1, {"id": turn.id, "text": "new", "speaker": 0, "chosen": None})
        elif action == "text":
            desk.edit(edits.set_text, rows[at]["id"], f"<{count}>")
            rows[at]["text"] = f"<{count}>"
        elif action == "speaker":
            desk.edit(edits.give, count % 2, rows[at]["id"])
            rows[at]["speaker"] = count % 2
        elif action == "move":
            desk.edit(edits.move, rows[at]["id"], by := count % 3 - 1)
            rows.insert(max(at + by, 0), rows.pop(at))
        elif action == "delete":
            desk.edit(edits.delete, rows.pop(at)["id"])
        elif action == "take":
            desk.edit(edits.add_take, take := take_for(desk, rows[at]["id"], bytes([count])))
            rows[at]["chosen"] = take.id
        else:
            desk.edit(edits.delete, *desk.now.order)
            rows = []
        if action not in stacks and rows != before:
            stacks = {"undo": [*stacks["undo"], before], "redo": []}
        desk.workspace.sweep(time.time())
        now = desk.now
        fields = {"id", "text", "speaker", "chosen"}
        assert [turn.model_dump(include=fields) for turn in now.in_order()] == rows
        kept = desk.workspace.conversations.snapshot(desk.id).index
        snapshots._kept.clear() if count % 5 == 4 else None
        fresh = Index().updated(Conversation(""), now, now.turns, now.takes)
        assert (+kept.lines, kept.recordings) == (+fresh.lines, fresh.recordings)
        assert all(kept.takes_of.get(turn) == fresh.takes_of.get(turn) for turn in now.turns)
        assert now == desk.now
        assert all(now.chosen(turn) for turn in now.in_order() if turn.chosen)


def test_two_tabs_do_not_overwrite_each_other(desk):
    with ThreadPoolExecutor(4) as pool:
        ids = list(pool.map(lambda n: add_turn(desk, str(n)), range(20)))
    assert sorted(desk.now.order) == sorted(ids)
    desk.edit(save_field, "text", ids[0], "from one tab", "0")
    with pytest.raises(CsmError, match="Another tab has changed this to “from one tab”"):
        desk.edit(save_field, "text", ids[0], "from the other", "0")


def test_a_failed_edit_changes_nothing(desk):
    with pytest.raises(CsmError, match="a name of their own"):
        desk.edit(edits.add_speaker, "speaker 1")
    assert len(desk.now.speakers) == 2


def contents(desk):
    return sorted(path.read_bytes() for path in desk.workspace.files.folder.glob("*"))


def test_audio_leaves_the_disk_when_undo_has_passed(desk):
    workspace, other = desk.workspace, Desk(None, desk.workspace)
    add_turn(desk, content=b"kept")
    add_turn(other, content=b"kept")
    add_turn(other, content=b"in a deleted conversation")
    desk.edit(edits.delete, add_turn(desk, "a private remark", b"in a deleted turn"))
    audio = workspace.files.put(io.BytesIO(b"a deleted voice"), "flac")
    workspace.save_voice("v", Voice(name="Mine", transcript="", audio=audio, samples=1))
    workspace.set_voice_deleted("v", True)
    workspace.conversations.set_deleted(other.id, True)

    workspace.sweep(time.time() + limits.UNDO_SECONDS - 60)
    assert len(contents(desk)) == 4
    workspace.sweep(time.time() + LATER)
    assert contents(desk) == [b"kept"]
    assert b"private remark" not in (workspace.folder / "studio.sqlite3").read_bytes()


def test_what_undo_can_bring_back_is_not_swept(desk, monkeypatch):
    turn = add_turn(desk, content=b"old")
    later = time.time() + LATER
    monkeypatch.setattr(time, "time", lambda: later)
    desk.edit(edits.delete, turn)
    desk.workspace.sweep(later + 1)
    desk.workspace.conversations.step(desk.id, "undo")
    assert desk.now.chosen(desk.now.turns[turn])
    assert contents(desk) == [b"old"]


def test_a_file_that_is_about_to_be_named_is_not_swept(desk):
    desk.workspace.files.put(io.BytesIO(b"new"), "flac")
    desk.workspace.sweep(time.time())
    assert contents(desk) == [b"new"]


def test_a_files_name_is_never_a_path(desk):
    add_turn(desk, content=b"sound")
    with pytest.raises(CsmError, match="missing"):
        desk.workspace.files.path("../studio.sqlite3")


def test_search(desk):
    add_turn(desk, "Große Straße, 100%")
    other = Desk(None, desk.workspace)
    other.edit(edits.rename, "O'Neil's")

    def found(words):
        return [summary.id for summary in desk.workspace.conversations.search(words)]

    assert found("") == [other.id, desk.id]
    assert found("STRASSE %") == [desk.id]
    assert (found("o'neil"), found("_")) == ([other.id], [])


def test_a_visitors_workspace_has_a_quota_and_expires(studio, monkeypatch):
    monkeypatch.setattr(limits, "VISITOR_BYTES", 1_000_000)
    visitor, owner = studio.visitor("a token"), studio.owner()
    assert (visitor.conversations.search(), visitor.folder.exists()) == ([], False)
    for workspace in (visitor, owner):
        workspace.conversations.add()
    with pytest.raises(CsmError, match="workspace is full"):
        visitor.files.put(io.BytesIO(bytes(2_000_000)), "wav")
    assert [path.name for path in visitor.folder.rglob("*")] == ["studio.sqlite3"]

    studio.sweep(time.time() + limits.VISITOR_IDLE_SECONDS - 60)
    assert visitor.folder.exists()
    studio.sweep(time.time() + limits.VISITOR_IDLE_SECONDS + 60)
    assert (visitor.folder.exists(), len(owner.conversations.search())) == (False, 1)


def test_a_visitor_cannot_fill_the_disk_with_text(tmp_path):
    desk = Desk(None, Workspace(tmp_path, quota=1_000_000))
    with pytest.raises(CsmError, match="workspace is full"):
        [add_turn(desk, "word " * 999) for _ in range(25)]
    desk.workspace.conversations.set_deleted(desk.id, True)
    desk.workspace.sweep(time.time() + LATER)
    assert add_turn(Desk(None, desk.workspace), "word " * 999)


def test_a_full_disk(desk, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    connect = sqlite3.connect

    def cramped(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 1")  # no more than it has
        return connection

    add_turn(desk, "first")
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        patch.setattr(sqlite3, "connect", cramped)
        with pytest.raises(CsmError, match=r"is full. Free some space"):
            take_for(desk, "0" * 12, b"sound")
        with pytest.raises(CsmError, match=r"is full. Free some space"):
            add_turn(desk, "word " * 999)
    add_turn(desk, "second")
    assert ([turn.text for turn in desk.now.in_order()], contents(desk)) == (
        ["first", "second"],
        [],
    )


def test_a_read_only_folder_can_still_be_read(desk, monkeypatch):
    add_turn(desk, "first")
    connect = sqlite3.connect  # permissions mean nothing to root, so SQLite is told instead
    monkeypatch.setattr(
        sqlite3, "connect", lambda path, **more: connect(f"file:{path}?mode=ro", uri=True, **more)
    )
    with pytest.raises(CsmError, match=r"readonly.*permissions"):
        desk.workspace.open()
    assert len(desk.now.order) == 1


def test_a_newer_or_damaged_database_is_left_alone(desk):
    path = desk.workspace.folder / "studio.sqlite3"
    sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    before = path.read_bytes()
    with pytest.raises(CsmError, match=r"newer CSM Studio \(format 99"):
        desk.workspace.open()
    assert path.read_bytes() == before
    path.write_bytes(b"x" * 5000)
    with pytest.raises(CsmError, match=r"damaged. Restore it"):
        desk.workspace.open()


@pytest.mark.parametrize("mishap", ["moved aside", "emptied"])
def test_files_that_the_database_never_knew_are_kept_and_reported(desk, mishap):
    workspace, path = desk.workspace, desk.workspace.folder / "studio.sqlite3"
    add_turn(desk, "first", b"precious")
    add_turn(desk, "second", b"uploaded twice")
    assert workspace.notice() == ""
    backup = path.read_bytes()
    path.unlink() if mishap == "moved aside" else path.write_bytes(b"")

    workspace.open()
    assert "its database doesn't know (2)" in workspace.notice()
    anew = Desk(None, workspace)
    for content in (b"uploaded twice", b"deleted"):
        anew.edit(edits.delete, add_turn(anew, content=content))
    workspace.sweep(time.time() + LATER)
    assert contents(desk) == [b"precious", b"uploaded twice"]

    path.write_bytes(backup)
    assert (len(desk.now.takes), workspace.notice()) == (2, "")
