import pytest

from csm_core.studio.recordings.cutting import Cutter
from harness.server import eventually


@pytest.fixture
def cutter(desk):
    return Cutter(desk.studio.words, desk.opened)


@pytest.fixture
def recorded(desk, voices, context):
    """The id of a turn that is John's recording, with its words."""
    return desk.record(0, voices["John"], context[1].text).id


@pytest.fixture
def four_turns(desk, talk):
    """The ids of the turns into which a talk of Linda, John, Linda and John has been split."""
    desk.record(0, talk)
    eventually(lambda: not desk.transcribing)
    return desk.now.order
