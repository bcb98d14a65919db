"""The store against a simple model of it, and what it does with time, tabs and faults."""

import errno
import io
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from csm_core import CsmError, limits
from csm_core.studio.conversation import edits, speakers
from csm_core.studio.conversation.fields import save_field
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import Generation, StoredTake
from csm_core.studio.conversation.voice import Voice, VoiceClip
from csm_core.studio.store.workspace import Workspace
from harness.desk import Desk

LATER = limits.UNDO_SECONDS + 5


@pytest.fixture
def desk(tmp_path):
    return Desk(None, Workspace(tmp_path))


def take_for(desk, turn, content):
    audio = desk.workspace.files.put(io.BytesIO(content), "flac")
    sampling = {"seed": 0, "temperature": 1, "top_k": 1}
    made = Generation(model="practice", voice=None, codes=None, codebooks=8, **sampling)
    sound = {"audio": audio, "samples": 1, "outline": "1"}
    return StoredTake(turn=turn, made=0, text="", generation=made, **sound)


def add_turn(desk, text="Hi.", content=None):
    turn = desk.add_line(text)
    if content:
        desk.edit(edits.add_take, take_for(desk, turn, content))
    return turn


def test_two_tabs_do_not_overwrite_each_other(desk):
    with ThreadPoolExecutor(4) as pool:
        ids = list(pool.map(lambda n: add_turn(desk, str(n)), range(20)))
    assert sorted(desk.now.order) == sorted(ids)
    desk.edit(save_field, "text", ids[0], "from one tab", "0")
    with pytest.raises(CsmError, match="Another tab has changed this to “from one tab”"):
        desk.edit(save_field, "text", ids[0], "from the other", "0")


def test_a_failed_edit_changes_nothing(desk):
    with pytest.raises(CsmError, match="a name of their own"):
        desk.edit(speakers.add_speaker, "speaker 1")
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
    workspace.save_voice(
        "v", Voice(name="Mine", audio=audio, clips=[VoiceClip(samples=1, transcript="")])
    )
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
    desk.undo()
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


def test_a_visitors_first_conversation_is_stored_only_once_it_is_changed(studio):
    visitor = studio.visitor("a token")
    (first,) = visitor.conversations.search()
    speaker = visitor.conversations.get(first.id).speakers[1]
    with visitor.files.scratch():
        assert not visitor.folder.exists()
    with visitor.conversations.edit(first.id, "new line") as conversation:
        edits.insert(conversation, Turn(speaker=speaker.id, text="Hello."))
    assert [(one.id, one.turns) for one in visitor.conversations.search()] == [(first.id, 1)]
    assert studio.visitor("another token").conversations.search()[0].id != first.id
    visitor.conversations.remove([first.id])
    assert visitor.conversations.search() == []


def test_a_visitors_workspace_has_a_quota_and_expires(studio, monkeypatch):
    monkeypatch.setattr(limits, "VISITOR_BYTES", 1_000_000)
    visitor, owner = studio.visitor("a token"), studio.owner()
    assert not visitor.folder.exists()
    for workspace in (visitor, owner):
        workspace.conversations.add()
    with pytest.raises(CsmError, match="workspace is full"):
        visitor.files.put(io.BytesIO(bytes(2_000_000)), "wav")
    assert [path.name for path in visitor.folder.rglob("*")] == ["studio.sqlite3"]

    now, week = time.time(), limits.VISITOR_IDLE_SECONDS
    studio.sweep(now)
    studio.sweep(now + week - 60, running_seconds=week - 60)
    assert visitor.folder.exists()
    studio.sweep(now + week + 60, running_seconds=120)
    assert (visitor.folder.exists(), len(owner.conversations.search())) == (False, 1)


def test_only_time_in_which_a_visitor_could_have_come_counts_against_them(studio):
    visitor, now, day = studio.visitor("a token"), time.time(), 24 * 3600
    added = visitor.conversations.add()
    studio.sweep(now)
    studio.sweep(now + 8 * day)  # the first sweep after a week's downtime
    studio.sweep(now + 16 * day, running_seconds=300)  # the clock has jumped
    for _ in range(2):  # two servers share the folder, and have both run for six days
        studio.sweep(now + 22 * day, running_seconds=6 * day)
    studio.visitor("a token")
    for days in (22, 28):
        studio.sweep(now + days * day, running_seconds=6 * day)
    assert visitor.conversations.search()[0].id == added


def test_a_visitor_cannot_fill_the_disk_with_text(tmp_path):
    desk = Desk(None, Workspace(tmp_path, quota=1_500_000))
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
