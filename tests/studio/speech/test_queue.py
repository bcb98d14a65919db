"""The speech queue: its order, its fairness, and what ends a line."""

import errno
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from csm_core.errors import GenerationError, QuotaError
from csm_core.jobs import finish
from csm_core.recognition.passage import Passage
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.records import Turn
from csm_core.studio.notifier import Watcher
from csm_core.studio.speech.planning import Planner
from csm_core.studio.speech.queued_lines import SPEAKING
from csm_core.studio.store.database import Database
from csm_core.studio.store.files import Files
from csm_core.studio.studio import Studio
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.synthesis.synthesizer import Capabilities
from harness.desk import Desk
from harness.server import eventually
from tests.support.gate import Gate
from tests.support.misreading import misread

pytestmark = pytest.mark.usefixtures("unchecked")  # A retake would change what is counted here.


@pytest.fixture
def spoken(monkeypatch):
    """The text of each line as it begins."""
    texts, request = [], Planner.request
    monkeypatch.setattr(
        Planner, "request", lambda p, lines: texts.append(lines[0].text) or request(p, lines)
    )
    return texts


@pytest.fixture
def gate(engine, monkeypatch):
    yield (held := Gate(engine, monkeypatch))
    held.allow()


def finished(*queued):
    assert all(lines.wait(120) for lines in queued)


def test_a_line_typed_during_a_render_is_next(desk, gate, spoken):
    desk.script("Ann: One.\nBob: Two.\nAnn: Three.")
    lines = desk.orders().render()
    assert gate.reached.wait(60)
    desk.orders().say("Wait.")
    assert (desk.queue.turn, desk.queue.waiting, desk.queue.awaited) == (
        desk.now.order[0],
        3,
        [desk.now.order[3]],
    )
    gate.allow()
    finished(lines)
    assert (spoken, lines.done) == (["One.", "Wait.", "Two.", "Three."], 4)


def test_workspaces_take_turns_and_awaited_lines_go_first(studio, gate, spoken, monkeypatch):
    synthesizer = studio.models.synthesizer()
    monkeypatch.setattr(synthesizer, "info", replace(synthesizer.info, slots=1))
    first, second, bob, cy = (Desk(studio, studio.visitor(name)) for name in "aabc")
    for desk, word in ((first, "Yes."), (second, "Yes."), (bob, "No.")):
        desk.script(f"Ann: {word}\nAnn: {word}")
    queued = [desk.orders().render() for desk in (first, second, bob)]
    queued.append(cy.orders().say("Now."))
    gate.allow()
    finished(*queued)
    assert spoken == ["Yes.", "Now.", "No.", "Yes.", "No.", "Yes.", "Yes."]


def test_a_bad_line_is_marked_and_the_rest_are_spoken(desk):
    finished(*[desk.orders().say(text) for text in ("Okay.", "你好", "Yes.")])
    now = desk.now
    assert [bool(turn.chosen) for turn in now.in_order()] == [True, False, True]
    bad = now.in_order()[1]
    assert "no words that this model can say" in bad.failure_cause
    desk.edit(edits.set_text, bad.id, "Hello.")
    assert desk.now.turns[bad.id].failure_cause == ""


def test_an_error_after_the_last_take_of_a_call_costs_no_line(desk, monkeypatch):
    synthesizer = desk.studio.models.synthesizer()
    synthesize = synthesizer.synthesize

    def failing_at_the_end(request):
        yield from synthesize(request)
        raise GenerationError("The connection broke off.")

    monkeypatch.setattr(synthesizer, "synthesize", failing_at_the_end)
    assert desk.speak("Yes.").samples


def test_a_line_that_is_sent_twice_is_one_turn(desk):
    finished(desk.orders().say("Yes.", turn_id="a" * 12))
    desk.orders().say("Yes.", turn_id="a" * 12)
    assert (len(desk.now.order), len(desk.now.takes), desk.queue) == (1, 1, None)


@pytest.mark.parametrize("how", ["stop", "delete the turn", "undo", "delete the conversation"])
def test_a_line_under_way_is_cancelled(desk, gate, engine, how):
    lines, conversations = desk.orders().say("We can talk about it."), desk.workspace.conversations
    assert gate.reached.wait(60)
    (job,) = engine._worker._scheduler.running
    if how == "delete the conversation":
        desk.orders().say("And this.")
    {
        "stop": lambda: desk.studio.queue.stop(desk.opened),
        "delete the turn": lambda: desk.edit(edits.delete, desk.now.order[0]),
        "undo": lambda: conversations.step(desk.id, "undo"),
        "delete the conversation": lambda: conversations.set_deleted(desk.id, True),
    }[how]()
    finished(lines)
    assert (job.cancelled, lines.failures, desk.workspace.files.folder.exists()) == (
        True,
        {},
        False,
    )
    assert desk.workspace.stored_jobs.adopt(["speech"], "another", lambda _: False) == []
    gate.allow()
    assert Desk(desk.studio, desk.workspace).speak("Yes.").samples


def test_deleting_a_turn_stops_its_retake(desk, engine, monkeypatch):
    gates = []

    def wrong(span):
        if span.seed != 1 and not gates:
            gates.append(Gate(engine, monkeypatch))
        return "No."

    misread(monkeypatch, desk.studio, wrong)
    desk.workspace.change_settings(check=True)
    lines = desk.orders(seed=1).say("We can talk about it tomorrow.")
    assert eventually(lambda: gates)[0].reached.wait(60)
    desk.edit(edits.delete, desk.now.order[0])
    finished(lines)
    gates[0].allow()
    assert (len(gates), lines.failures) == (1, {})


def test_lines_wait_while_programs_fill_the_engines_queue(desk, engine, spoken, monkeypatch):
    scheduler = engine._worker._scheduler
    with monkeypatch.context() as patch:
        patch.setattr(scheduler, "limits", replace(scheduler.limits, slots=0, queue=0))
        lines = desk.orders().say("Yes.")
        eventually(lambda: len(spoken) > 1)
    finished(lines)
    assert (lines.failures, len(desk.now.takes)) == ({}, 1)


def test_a_full_disk_ends_a_render_with_its_cause(desk, spoken, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    desk.script("Ann: One.\nBob: Two.")
    monkeypatch.setattr(Files, "_keep", full)
    finished(desk.orders().render())
    assert (spoken, "is full" in desk.now.in_order()[0].failure_cause) == (["One."], True)


@contextmanager
def another_server(desk, name):
    """A second studio on the same folder, with the same model."""
    models = desk.studio.models
    callbacks = models.on_loaded, models.on_chosen
    other = Studio(models, desk.studio.folder)
    models.on_loaded, models.on_chosen = callbacks
    other.jobs.server = name
    yield other
    other.queue.close()
    other.jobs.close()


def test_another_server_resumes_a_redo_but_not_with_a_stand_in(desk, gate, spoken, monkeypatch):
    gate.allow()
    desk.script("Ann: One.\nBob: Two.")
    finished(desk.orders().render())
    models = desk.studio.models
    with another_server(desk, "ended") as ended, monkeypatch.context() as patch:
        ended.queue.close()
        big = replace(models.info, id=replace(models.info.id, name="big"))
        patch.setattr(models.synthesizer(), "info", big)
        ended.speech_requests(desk.opened).redo_from(desk.now.order[0])
    with another_server(desk, "new") as new:
        new.resume(desk.workspace, is_alive=lambda _: True)
        assert new.jobs.find() == []
        with monkeypatch.context() as patch:
            patch.setattr(models, "spec", ModelSpec("big"))
            new.resume(desk.workspace, is_alive=lambda _: False)
            assert new.queue.status(desk.opened).waiting == 2
            assert [job.kind for job in new.jobs.find()] == [SPEAKING]  # and no round
        new.queue.dispatch()
        eventually(lambda: not new.queue.status(desk.opened))
    assert (spoken, len(desk.now.takes)) == (["One.", "Two."] * 2, 4)


def test_a_second_server_shows_and_stops_the_lines_of_the_first(desk, gate, monkeypatch):
    monkeypatch.setattr(desk.studio.jobs, "server", "first")
    desk.script("Ann: One.\nBob: Two.")
    lines = desk.orders().render()
    assert gate.reached.wait(60)
    with another_server(desk, "second") as second:
        assert second.queue.status(desk.opened).waiting == 2
        second.queue.stop(desk.opened)
        assert second.queue.status(desk.opened) is None
        finished(lines)
    assert (desk.now.takes, lines.failures) == ({}, {})
    assert desk.workspace.stored_jobs.adopt(["speech"], "third", lambda _: False) == []


def test_a_locked_database_holds_up_no_other_workspace(studio, gate, monkeypatch):
    ann, bob = (Desk(studio, studio.visitor(name)) for name in ("ann", "bob"))
    ann.script("Ann: Yes.\n" * 12)  # so that provisional takes are queued again
    locked_writes = []
    write = Database.write

    def checked_write(database):
        # Another thread may hold the lock for a moment, but this one must not be holding it.
        if studio.queue._lock.acquire(timeout=5):
            studio.queue._lock.release()
        else:
            locked_writes.append(database.path)
        return write(database)

    monkeypatch.setattr(Database, "write", checked_write)
    lines = ann.orders().render()
    gate.allow()
    finished(lines, bob.orders().say("No."))
    assert (locked_writes, lines.done) == ([], 12)


def test_a_render_is_a_job_that_can_be_cancelled(desk, gate):
    desk.script("Ann: One.\nBob: Two.")
    lines = desk.orders().render()
    assert gate.reached.wait(60)
    (job,) = desk.studio.jobs.find(desk.workspace.job_owner, SPEAKING)
    assert (job.conversation, job.title) == (desk.id, f"the lines of “{desk.now.name}”")
    job.cancel()
    finished(lines)
    assert (desk.now.takes, desk.queue) == ({}, None)


def test_only_the_page_that_asked_hears_a_line_and_none_a_long_render(desk, voices):
    heard = {("desk", desk.id): [], ("other", desk.id): [], ("desk", "another conversation"): []}
    with ExitStack() as stack:
        for who, sounds in heard.items():
            watcher = Watcher(*who, lambda: None, sounds.append)
            stack.enter_context(desk.studio.notifier.watching(desk.workspace.key, watcher))
        desk.script("Ann: Yes.\n" * 9)
        finished(desk.orders().render())
        assert not any(heard.values())
        take = desk.speak("No.")
    assert [sum(len(one.audio) for one in all_) for all_ in heard.values()] == [take.samples, 0, 0]


def test_another_take_replaces_the_one_under_way(desk, gate):
    lines = desk.orders(seed=1).say("We can talk about it.")
    assert gate.reached.wait(60)
    desk.orders(seed=2).again(desk.now.order[0])
    gate.allow()
    finished(lines)
    assert [take.generation.seed for take in desk.now.takes.values()] == [2]


def test_a_turn_that_changes_under_way_is_spoken_by_the_next_render(desk, gate, spoken):
    desk.script("Ann: One.")
    lines = desk.orders().render()
    assert gate.reached.wait(60)
    desk.script("Ann: One more.")
    desk.orders().render()
    gate.allow()
    finished(lines)
    assert (spoken, desk.need(desk.now.order[0])) == (["One.", "One more."], "")


def test_a_typed_line_goes_before_a_renders_checks(desk, gate):
    desk.workspace.change_settings(check=True)
    desk.script("John: Good morning.")
    lines = desk.orders().render()
    assert gate.reached.wait(60)
    unfinished = []

    def note():
        unfinished.append([take.unfinished for take in desk.now.takes.values()])

    with desk.studio.notifier.watching(desk.workspace.key, Watcher("", "", note, print)):
        desk.orders().say("Good night.", desk.speaker(0))
        gate.allow()
        finished(lines)
    assert [True, True] in unfinished
    assert not any(take.unfinished for take in desk.now.takes.values())


def test_a_second_redo_from_further_up_is_spoken_in_order(desk, engine, spoken, monkeypatch):
    desk.script("Ann: One.\nBob: Two.\nAnn: Three.")
    finished(desk.orders().render())
    gate = Gate(engine, monkeypatch)
    lines = desk.orders().redo_from(desk.now.order[1])
    assert gate.reached.wait(60)
    desk.orders().redo_from(desk.now.order[0])
    gate.allow()
    finished(lines)
    assert spoken[3:] == ["Two.", "One.", "Two.", "Three."]


def test_a_take_that_is_accepted_during_its_retake_stays(desk, engine, monkeypatch):
    gates = []

    def wrong(span):
        if span.seed == 1:
            return "No."
        if not gates:
            gates.append(Gate(engine, monkeypatch))
        return span.text

    misread(monkeypatch, desk.studio, wrong)
    desk.workspace.change_settings(check=True)
    lines = desk.orders(seed=1).say("We can talk about it tomorrow.")
    assert eventually(lambda: gates)[0].reached.wait(60)
    desk.edit(edits.accept, first := desk.now.in_order()[0].chosen)
    gates[0].allow()
    finished(lines)
    assert (desk.now.in_order()[0].chosen, len(desk.now.takes)) == (first, 3)


def meter(synthesizer, monkeypatch, characters_per_call):
    capabilities = Capabilities(
        speaks_side_by_side=False,
        needs_visitors_request=True,
        characters_per_call=characters_per_call,
    )
    monkeypatch.setattr(synthesizer, "info", replace(synthesizer.info, capabilities=capabilities))


def test_on_a_metered_gpu_each_event_does_one_round(desk, monkeypatch):
    meter(desk.studio.models.synthesizer(), monkeypatch, characters_per_call=8)
    desk.script("Ann: Yes.\n" * 5)
    lines = desk.orders().render()
    takes_after_each_event = []
    while finish(desk.studio.queue.work(desk.workspace.job_owner)):
        takes_after_each_event.append(len(desk.now.takes))
    assert (takes_after_each_event, lines.wait(0)) == ([2, 4, 5], True)


def test_a_quota_halves_the_lines_that_were_asked_for_together(desk, monkeypatch):
    synthesizer, sizes = desk.studio.models.synthesizer(), []

    def refuse(request):
        sizes.append(len(request.spans))
        raise QuotaError("Your quota is spent.")

    meter(synthesizer, monkeypatch, characters_per_call=16)
    monkeypatch.setattr(synthesizer, "synthesize", refuse)
    desk.script("Ann: Yes.\n" * 40)
    lines = desk.orders().render()
    while finish(desk.studio.queue.work(desk.workspace.job_owner)):
        pass
    assert (sizes, [*lines.failures]) == ([4, 2, 1], [desk.now.order[0]])


def test_a_line_that_was_saved_but_not_queued_is_spoken_when_sent_again(desk):
    desk.edit(edits.insert, turn := Turn(speaker=desk.speaker(0), text="Yes."))
    finished(desk.orders().say("Yes.", turn_id=turn.id))
    assert (desk.now.order, len(desk.now.takes)) == ([turn.id], 1)


def test_a_short_recording_is_served_between_long_ones_and_deleted_work_stops(
    studio, context, voices, tmp_path, monkeypatch
):
    permits, lengths = threading.Semaphore(0), []

    def hear_when_permitted(clips, _options):
        lengths.append(len(clips[0].audio))
        permits.acquire(timeout=60)
        return [Passage(0, len(clip.audio), "Hi") for clip in clips]

    monkeypatch.setattr(studio.transcriber, "_hear", hear_when_permitted)
    # One word is too little for so much speech, and would have each piece heard again.
    monkeypatch.setattr("csm_core.recognition.transcriber.may_have_skipped", lambda *_: False)
    soundfile.write(
        long := tmp_path / "long.flac", np.resize(context[0].audio, 200 * 24_000), 24_000
    )
    ann, bob = (Desk(studio, studio.visitor(name)) for name in ("ann", "bob"))
    for _ in range(4):
        ann.record(0, long)
    turn = bob.record(0, voices["John"])
    permits.release(2)
    eventually(lambda: not bob.transcribing and len(lengths) == 3)
    assert (bob.now.text_of(turn), len(ann.transcribing)) == ("Hi", 4)
    assert max(ann.transcribing.values()) > 0
    ann.edit(edits.delete, *ann.now.order)
    permits.release(99)
    eventually(lambda: not ann.transcribing)
    assert len(lengths) == 3
