"""Every field of the stored format outlasts the sweep and a project file, with its files."""

import io

import numpy as np

from csm_core.studio.conversation import edits, speakers
from csm_core.studio.conversation.records import Partner, SubtitleTimes, Turn
from csm_core.studio.conversation.scripts import as_script
from csm_core.studio.conversation.timeline import Timeline
from csm_core.studio.conversation.voice import Adapter, Mood, Voice, VoiceClip
from csm_core.studio.export.mix import Mix
from csm_core.studio.export.project import import_project, write_project
from csm_core.studio.recordings.recorded import store_recording
from csm_core.studio.store.workspace import Workspace


def test_a_book_with_a_cover_music_moods_and_an_adapter(desk, context, tmp_path):
    files = desk.workspace.files
    linda, john = (turn.audio for turn in context)
    mood = Mood(name="calm", audio=files.put_audio(john), samples=len(john), transcript="Hello.")
    adapter = Adapter(weights=files.put(io.BytesIO(b"weights"), "lora"), model="a", fingerprint="b")
    clips = [VoiceClip(samples=len(linda), transcript=context[0].text)]
    voice = Voice(
        name="Ann", audio=files.put_audio(linda), clips=clips, moods=[mood], adapter=adapter
    )
    cover = files.put(io.BytesIO(b"picture"), "jpg")
    music = Turn(kind="sound", text="A jingle", fade_in=1, fade_out=2)
    recording, take = store_recording(
        files, music.id, np.sin(np.arange(24_000, dtype=np.float32)) / 9
    )
    with desk.workspace.conversations.land(desk.id) as book:
        ann, bob = (speaker.id for speaker in book.speakers)
        partner = Partner(person=bob, answerer=ann)
        book.put(book.details.replace(author="Ann", cover=cover, is_timed=True, partner=partner))
        speakers.cast(book, ann, voice)
        edits.insert(book, music)
        book.put(recording)
        edits.add_take(book, take)
        edits.change_turn(book, music.id, text="A jingle")
        times = SubtitleTimes(start=2, end=3)
        edits.insert(
            book, Turn(speaker=ann, text="One.", chapter="One", mood="calm", subtitle=times)
        )
        edits.insert(book, Turn(kind="pause", seconds=2, is_scene_break=True))

    stored = desk.now
    desk.script(as_script(stored))
    desk.workspace.sweep(9e9)
    with (path := tmp_path / "book.csmstudio").open("wb") as file:
        assert write_project(desk.now, files, file) == []
    elsewhere = Workspace(tmp_path / "elsewhere")
    assert elsewhere.conversations.get(import_project(elsewhere, path, "It")) == stored
    assert elsewhere.files.path(cover).read_bytes() == b"picture"
    assert all(map(elsewhere.files.is_whole, voice.files()))

    desk.speak(turn=stored.order[1])
    Mix(timeline := Timeline(desk.now), files).write(captions := io.BytesIO(), "txt")
    assert (len(timeline.placed), captions.getvalue().count(b"\n")) == (2, 1)
