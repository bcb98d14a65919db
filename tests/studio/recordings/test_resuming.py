"""A split or a transcript that a server leaves undone is taken up by the next one."""

from dataclasses import replace

import pytest

from csm_core.jobs import Jobs
from csm_core.studio.conversation import edits
from csm_core.studio.notifier import Watcher
from csm_core.studio.recordings.listening import LISTENING, Recordings
from csm_core.studio.store.opened import OpenConversation
from harness.desk import Desk
from harness.server import eventually
from tests.support.held import listening_held


@pytest.fixture
def ended(desk):
    """The recordings of a server that takes no step of its jobs, as if it had been killed."""
    jobs, studio = Jobs(), desk.studio
    jobs.server = "ended"
    jobs.close()
    return Recordings(jobs, studio.transcriber, studio.speakers, studio.models, studio.notifier)


def restart(desk):
    desk.studio.resume(desk.workspace, is_alive=lambda _: False)
    eventually(lambda: not desk.transcribing)
    assert desk.workspace.stored_jobs.adopt([LISTENING.name], "a third", lambda _: False) == []


def test_an_uploads_split_is_resumed_with_the_count_that_was_given(desk, ended, talk):
    ended.add(desk.opened, desk.speaker(0), talk, "talk.wav", people=2)
    assert desk.texts == [""]
    restart(desk)
    assert desk.turn_speakers == [0, 1, 0, 1]
    assert (desk.undo(), desk.now.order) == ("recording", [])


def test_a_split_anew_is_resumed(desk, ended, four_turns):
    ended.split(desk.opened, desk.chosen[0].id, people=1)
    restart(desk)
    assert len(set(desk.turn_speakers)) == 1


def test_words_typed_while_no_server_ran_the_split_are_kept(desk, ended, four_turns):
    ended.split(OpenConversation(desk.workspace, desk.id, "tab"), desk.chosen[0].id, people=1)
    desk.edit(edits.set_text, four_turns[2], "Typed meanwhile.")
    messages = []
    watcher = Watcher("tab", desk.id, lambda: None, messages.append)
    with desk.studio.notifier.watching(desk.workspace.key, watcher):
        restart(desk)
    assert (desk.now.order, desk.texts[2]) == (four_turns, "Typed meanwhile.")
    assert ["so they stay as they are" in message for message in messages] == [True]


def test_a_cancelled_split_keeps_the_recording_and_is_not_resumed(desk, talk):
    with listening_held(desk):
        turn = desk.record(0, talk)
        (job,) = desk.studio.jobs.find(desk.workspace.job_owner, LISTENING)
        job.cancel()
    assert desk.workspace.stored_jobs.adopt([LISTENING.name], "another", lambda _: False) == []
    assert (desk.now.order, desk.texts) == ([turn.id], [""])
    desk.studio.recordings.transcribe(desk.opened, turn.chosen)
    eventually(lambda: not desk.transcribing)
    assert desk.turn_speakers == [0, 1, 0, 1]


def test_queued_lines_do_not_begin_a_cancelled_split_again(desk, talk):
    with listening_held(desk):
        desk.record(0, talk)
        lines = [desk.orders().say(text) for text in ("Yes.", "No.", "Wait.")][-1]
        eventually(lambda: desk.queue.stage == "transcribing")
        (job,) = desk.studio.jobs.find(desk.workspace.job_owner, LISTENING)
        job.cancel()
        assert lines.wait(60)
        assert desk.transcribing == {}
    assert ["has no transcript" in cause for cause in lines.failures.values()] == [True] * 3


def test_a_line_that_waits_for_a_split_leaves_its_slot_to_others(desk, talk, monkeypatch):
    synthesizer = desk.studio.models.synthesizer()
    monkeypatch.setattr(synthesizer, "info", replace(synthesizer.info, slots=1))
    with listening_held(desk):
        desk.record(0, talk)
        waiting = desk.orders().say("Yes.")
        assert Desk(desk.studio, desk.studio.visitor("bob")).orders().say("No.").wait(50)
        assert not waiting.wait(0)
    assert waiting.wait(60)
