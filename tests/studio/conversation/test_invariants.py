"""The one commit refuses every state that a conversation must not be in, and stores nothing."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from csm_core.errors import InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.invariants import InvariantError
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import Extent, Recording, Section, StoredTake
from csm_core.studio.store.workspace import Workspace
from harness.desk import Desk

NOBODY = "f" * 12


@pytest.fixture
def desk(tmp_path):
    desk = Desk(None, Workspace(tmp_path))
    file = desk.workspace.files.put(io.BytesIO(b"sound"), "flac")
    recording = Recording(audio=file, extents=[Extent(start=0, stop=10, offset=0)])
    sound = {"audio": file, "samples": 6, "outline": ""}
    sections = [Section(recording=recording.id, start=2, stop=8)]
    take = StoredTake(turn=desk.add_line(), made=0, text="Hi.", sections=sections, **sound)
    with desk.workspace.conversations.land(desk.id) as conversation:
        conversation.put(recording)
        edits.add_take(conversation, take)
    return desk


def changed(kind, /, **changes):
    def harm(conversation):
        (item, *_) = (one for one in conversation.items() if type(one).__name__ == kind)
        conversation.put(item.replace(**changes))

    return harm


def removed(kind):
    def harm(conversation):
        for item in [one for one in conversation.items() if type(one).__name__ == kind][:1]:
            conversation.remove(item)

    return harm


@pytest.mark.parametrize(
    ("harm", "reason"),
    [
        (removed("Speaker"), "without its speaker"),
        (removed("StoredTake"), "without its chosen take"),
        (removed("Recording"), "without its recording"),
        (changed("Speaker", name="speaker 2"), "no name of their own"),
        (changed("Speaker", name="\0"), "no name of their own"),
        (changed("Turn", speaker=NOBODY), "without its speaker"),
        (changed("Turn", chosen=NOBODY), "without its chosen take"),
        (changed("Turn", recorded=NOBODY), "without its recorded take"),
        (changed("Turn", recorded=None), "chosen last"),
        (changed("Turn", kind="pause"), "would have a speaker"),
        (changed("Turn", kind="pause", speaker=None), "has no sound"),
        (changed("StoredTake", outline="9"), "sound or the origin"),
        (changed("StoredTake", speaker=NOBODY), "another speaker's"),
        (changed("StoredTake", id=NOBODY, turn=NOBODY), "no turn"),
        (changed("StoredTake", id=NOBODY, samples=7), "made of its sections"),
        (changed("Recording", extents=[Extent(start=0, stop=7, offset=0)]), "its recording"),
    ],
)
def test_a_broken_invariant_refuses_the_whole_change(desk, harm, reason):
    def with_a_harmless_edit(conversation):
        edits.rename(conversation, "Changed")
        harm(conversation)

    before = desk.now
    with pytest.raises(InvariantError, match=reason):
        desk.edit(with_a_harmless_edit)
    assert desk.now == before


def test_a_change_that_names_a_file_which_has_been_swept_is_refused(desk):
    cover = desk.workspace.files.put(io.BytesIO(b"picture"), "jpg")
    desk.workspace.sweep(9e9)
    with pytest.raises(InputError, match="no longer on the disk"):
        desk.edit(changed("Details", cover=cover))


def test_a_conversation_that_is_added_whole_is_checked_too(desk):
    broken = desk.now
    removed("Speaker")(broken)
    with pytest.raises(InvariantError, match="without its speaker"):
        desk.workspace.conversations.add(broken)
    assert len(desk.workspace.conversations.search()) == 1


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["insert", "move", "delete"]), st.integers(0, 40), st.integers(-3, 3)
        )
    )
)
def test_the_order_follows_the_edits_and_each_changes_one_turn(steps):
    conversation, expected = Conversation.blank(), []
    index = Snapshot.of(conversation).index
    for action, number, by in steps:
        old, conversation = conversation, conversation.copy()
        at = number % max(len(expected), 1)
        if action == "insert" or not expected:
            edits.insert(conversation, turn := Turn(speaker=conversation.speakers[at % 2].id), at)
            expected.insert(at, turn.id)
        elif action == "move":
            edits.move(conversation, expected[at], by)
            expected.insert(max(at + by, 0), expected.pop(at))
        else:
            edits.delete(conversation, expected.pop(at))
        index = index.updated(old, conversation, conversation.changes())
        assert (conversation.order, len(conversation.changes()) <= 1) == (expected, True)
    assert Conversation(items=reversed(list(conversation.items()))).order == expected
    assert +index.lines == +Snapshot.of(conversation).index.lines


@pytest.mark.parametrize("place", [lambda _: 0, lambda count: count, lambda count: count // 2])
def test_positions_stay_short_wherever_turns_are_inserted(place):
    conversation, expected = Conversation.blank(), []
    for count in range(1000):
        edits.insert(conversation, turn := Turn(kind="pause"), place(count))
        expected.insert(place(count), turn.id)
    assert conversation.order == expected
    assert max(len(turn.position) for turn in conversation.in_order()) < 400
