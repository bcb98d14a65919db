import pytest

from csm_core.studio.conversation import edits, speakers
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.speakers import next_speaker
from csm_core.studio.store.workspace import Workspace
from harness.desk import Desk


@pytest.mark.parametrize(
    ("spoke", "following"), [("", 0), ("0", 1), ("01", 2), ("012", 1), ("0120", 2), ("01222", 1)]
)
def test_it_goes_round_and_then_two_people_answer_each_other(tmp_path, spoke, following):
    desk = Desk(None, Workspace(tmp_path))
    desk.edit(speakers.add_speaker)
    for speaker in spoke:
        desk.add_line(speaker=int(speaker))
        desk.edit(edits.insert, Turn(kind="pause"))
    assert next_speaker(desk.workspace.conversations.snapshot(desk.id)) == desk.speaker(following)
