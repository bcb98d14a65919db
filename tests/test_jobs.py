import threading
from concurrent.futures import CancelledError

import pytest

from csm_core.jobs import JobRunner


def test_owners_take_turns_and_a_cancelled_job_takes_no_more_steps():
    runner, order, go = JobRunner("test"), [], threading.Event()

    def steps(name, count):
        go.wait()
        for step in range(count):
            order.append(name)
            if order.count("a2") == 2:
                jobs[1].cancel()
            yield step / count
        return name

    jobs = [runner.submit(n[0], steps(n, c)) for n, c in (("a1", 4), ("a2", 99), ("b", 2))]
    go.set()
    assert (jobs[0].result(), jobs[2].result()) == ("a1", "b")
    assert order == ["a1", "b", "a2", "b", "a1", "a2", "a1", "a1"]
    with pytest.raises(CancelledError):
        jobs[1].result()
