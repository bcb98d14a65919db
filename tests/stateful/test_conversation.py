"""Random histories of a conversation, through the page's routes, from two tabs.

Every kind of edit meets undo, redo, background work, restarts and the passing hour. The routes, the
store, the queue and the audio files are the real ones; only the models are stand-ins.

STATEFUL_SEEDS=0-400 runs 100,000 operations.
"""

import logging
import os
from collections import Counter
from random import Random

import pytest

from tests.stateful.actions import ACTIONS
from tests.stateful.play import Play
from tests.stateful.world import World

OPERATIONS = 250  # of each history
FIRST, LAST = map(int, os.environ.get("STATEFUL_SEEDS", "0-6").split("-"))
SPARE_SEEDS = 12  # further histories, which run only while some operation has had no effect yet


def never_done(done):
    others = ["undo", "redo", "listen", "speak", "restart", "an hour", "export"]
    return [name for name in (*(one.act.__name__ for one in ACTIONS), *others) if not done[name]]


def test_no_history_corrupts_a_conversation_or_makes_undo_false(tmp_path, caplog):
    done = Counter()
    for seed in range(FIRST, LAST + SPARE_SEEDS):
        if seed >= LAST and not never_done(done):
            break
        with (
            pytest.MonkeyPatch.context() as monkeypatch,
            World(tmp_path / str(seed), monkeypatch, Random(seed)) as world,
        ):
            play = Play(world)
            try:
                play.run(OPERATIONS)
                assert not [one for one in caplog.records if one.levelno >= logging.ERROR]
            except Exception as error:
                error.add_note("\n".join([f"Seed {seed}, after:", *play.log[-30:]]))
                raise
        done += play.done
        done["all operations"] += len(play.log)
    print(dict(done.most_common()))
    assert never_done(done) == []
