"""The job system by itself: fairness, waiting, cancelling, progress and shares."""

import threading
from types import SimpleNamespace

import pytest

from csm_core import limits
from csm_core.errors import BusyError, JobCancelledError
from csm_core.jobs import (
    PART,
    JobKind,
    Jobs,
    Owner,
    Resource,
    Share,
    claimed_disk,
    one_step,
    portion,
    registry,
    report_progress,
    right_of_way,
)
from csm_core.jobs.fair_queue import BEGUN_PER_OWNER
from csm_core.jobs.time_left import TimeLeft
from harness.server import eventually
from tests.support.held import resources_held

ONE_THREAD = Resource("one", threads=1)
ANOTHER = Resource("another", threads=1)
ANN, BOB = Owner("ann", is_visitor=True), Owner("bob", is_visitor=True)
COUNTING = JobKind("counting", "Counting", Share("counts", 2))


@pytest.fixture
def jobs():
    jobs = Jobs()
    yield jobs
    jobs.close()


def counting(name, count, order):
    for step in range(count):
        order.append(name)
        yield step / count
    return name


def test_owners_take_turns_and_so_do_their_jobs(jobs):
    order = []
    with resources_held(jobs, Owner("holder"), ONE_THREAD):
        asked = [(ANN, "a1", 4), (ANN, "a2", 2), (BOB, "b", 2)]
        started = [
            jobs.submit(PART, owner, ONE_THREAD, counting(name, count, order))
            for owner, name, count in asked
        ]
    assert [job.result() for job in started] == ["a1", "a2", "b"]
    assert order == ["a1", "b", "a2", "b", "a1", "a2", "a1", "a1"]
    assert jobs.find(ANN) == jobs.find(BOB) == []


def test_only_a_few_of_an_owners_jobs_are_begun_at_once(jobs):
    order = []
    with resources_held(jobs, BOB, ONE_THREAD):
        started = [jobs.submit(PART, ANN, ONE_THREAD, counting(n, 2, order)) for n in range(9)]
    assert [job.result() for job in started] == list(range(9))
    assert order[: 2 * BEGUN_PER_OWNER] == 2 * list(range(BEGUN_PER_OWNER))


def test_a_job_that_waits_for_another_holds_no_thread(jobs):
    def after(other):
        yield other
        return other.result() + " and more"

    with resources_held(jobs, ANN, ANOTHER):
        download = jobs.submit(PART, ANN, ANOTHER, one_step(lambda: "a model"))
        waiting, impatient = (jobs.submit(PART, ANN, ONE_THREAD, after(download)) for _ in range(2))
        assert jobs.submit(PART, BOB, ONE_THREAD, one_step(lambda: "done")).result() == "done"
        impatient.cancel()
        with pytest.raises(JobCancelledError):
            impatient.result()
        assert not waiting.is_done
    assert waiting.result() == "a model and more"


def test_a_job_moves_from_one_resource_to_another(jobs):
    def moving():
        first = threading.current_thread().name
        yield ANOTHER
        return first, threading.current_thread().name

    assert jobs.submit(PART, ANN, ONE_THREAD, moving()).result() == ("csm-one", "csm-another")


def test_cancelling_ends_a_waiting_job_at_once_and_a_running_one_at_its_next_report(jobs):
    ended, is_running, order = [], threading.Event(), []

    def endless():
        is_running.set()
        while True:
            report_progress()

    running = jobs.submit(PART, ANN, ONE_THREAD, one_step(endless))
    waiting = jobs.submit(
        PART, BOB, ONE_THREAD, counting("b", 1, order), on_end=lambda: ended.append("b")
    )
    assert is_running.wait(60)
    waiting.cancel()
    assert (waiting.is_done, ended, order, running.is_done) == (True, ["b"], [], False)
    running.cancel()
    with pytest.raises(JobCancelledError):
        running.result()


def test_cancelling_a_job_cancels_the_one_whose_result_it_waits_for(jobs):
    with resources_held(jobs, BOB, ANOTHER):
        inner = jobs.submit(PART, ANN, ANOTHER, one_step(lambda: None))
        outer = jobs.submit(PART, ANN, ONE_THREAD, one_step(inner.result))
        eventually(lambda: outer.has_started)
        outer.cancel()
        assert outer.wait(60)
        assert isinstance(inner.future.exception(0), JobCancelledError)


def test_progress_is_counted_in_portions(jobs, monkeypatch):
    monkeypatch.setattr(registry, "SHOWN_AFTER_SECONDS", 0)
    go_on = threading.Event()

    def work():
        with portion(0.2, 0.4), portion(0, 0.5):
            report_progress(0.5)
        report_progress(0.1)  # which is less, and so is ignored
        go_on.wait(60)

    job = jobs.submit(COUNTING, ANN, ONE_THREAD, one_step(work), title="sheep")
    eventually(lambda: job.fraction)
    (status,) = jobs.shown_to(ANN)
    go_on.set()
    assert (status.id, status.label, status.title) == (job.id, "Counting", "sheep")
    assert status.fraction == 0.25
    assert jobs.shown_to(BOB) == []


@pytest.mark.parametrize("starves", [False, True])
def test_background_work_pauses_for_an_urgent_step_but_not_for_ever(jobs, monkeypatch, starves):
    monkeypatch.setattr(right_of_way, "MAX_PAUSE_SECONDS", 0.01 if starves else 60)
    urgent = Resource("urgent", threads=1, is_urgent=True)
    background = Resource("background", threads=1, gives_way=True)
    with resources_held(jobs, BOB, urgent):
        eventually(lambda: jobs.right_of_way._urgent)
        export = jobs.submit(PART, ANN, background, one_step(report_progress))
        if starves:
            assert export.wait(60)
        else:
            eventually(lambda: jobs.right_of_way._changed._waiters)
    assert export.wait(30)


def test_background_work_gets_a_third_of_the_time_among_back_to_back_clips(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(right_of_way, "time", SimpleNamespace(monotonic=lambda: clock.now))
    road = right_of_way.RightOfWay()

    def wait_for_one_clip(*_):
        clock.now += 1
        return True

    monkeypatch.setattr(road._changed, "wait_for", wait_for_one_clip)
    with road.urgent():
        for _ in range(1000):  # ten seconds of work
            road.give_way()
            clock.now += 0.01
    assert clock.now == pytest.approx(30, abs=1)


def test_the_time_left_follows_the_recent_pace_and_never_climbs_in_a_stall():
    left = TimeLeft()
    left.note(0, 0)
    left.note(1, 0.5)  # a quick first phase
    assert left.seconds(1) is None
    for second in range(2, 32):
        left.note(second, 0.5 + (second - 1) / 100)
    assert left.seconds(31) == 20
    left.note(40, 0.8)  # no progress
    assert [left.seconds(second) for second in (41, 50, 60)] == [10, 1, None]


def test_a_subject_has_one_job_at_a_time(jobs):
    def submit(conversation):
        steps = one_step(lambda: None)
        return jobs.submit(PART, ANN, ONE_THREAD, steps, conversation=conversation, subject="take")

    with resources_held(jobs, BOB, ONE_THREAD):
        first = submit("one")
        assert submit("one") is first
        assert submit("a copy of it") is not first


def test_only_a_visitor_is_held_to_a_share(jobs):
    owner = Owner("the owner")
    with jobs.open(COUNTING, ANN), jobs.open(COUNTING, ANN), jobs.open(COUNTING, BOB):
        with pytest.raises(BusyError, match="You have 2 counts under way"):
            jobs.open(COUNTING, ANN)
        with jobs.open(COUNTING, owner), jobs.open(COUNTING, owner), jobs.open(COUNTING, owner):
            assert len(jobs.find(owner)) == 3
    assert jobs.room(ANN, COUNTING.share) == 2


def test_a_visitors_jobs_share_their_room_on_the_disk(jobs, monkeypatch):
    monkeypatch.setattr(limits, "VISITOR_WORK_BYTES", 100)

    def write_twice():
        for _ in range(2):
            with claimed_disk() as claim:
                claim(60)

    with jobs.open(PART, ANN) as upload:
        jobs.claim_disk(upload, 50)
        with pytest.raises(BusyError, match="of the disk"):
            jobs.submit(PART, ANN, ONE_THREAD, one_step(write_twice)).result()
        jobs.submit(PART, BOB, ONE_THREAD, one_step(write_twice)).result()
    jobs.submit(PART, ANN, ONE_THREAD, one_step(write_twice)).result()


def test_closing_cancels_all_but_does_not_wait_for_a_step_that_may_hang(jobs):
    network, never = Resource("network", threads=1, may_hang=True), threading.Event()
    hanging = jobs.submit(PART, ANN, network, one_step(never.wait))
    endless = jobs.submit(PART, ANN, ONE_THREAD, (0 for _ in iter(int, 1)))
    eventually(lambda: hanging.has_started)
    jobs.close()
    late = jobs.submit(PART, ANN, ANOTHER, one_step(lambda: None))
    assert (endless.is_done, hanging.is_done) == (True, False)
    assert isinstance(late.future.exception(60), JobCancelledError)
    never.set()
