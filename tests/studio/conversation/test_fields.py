"""Typed text, titles, and what replaces what."""

import pytest

from csm_core.errors import ConflictError, InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.fields import save_field
from csm_core.studio.conversation.schema import Piece, StoredTake, Turn


@pytest.fixture
def targets(desk):
    desk.script("Ann: One.\n[pause 1s]")
    turn, pause = desk.now.order
    sound = {"audio": f"{'0' * 32}.flac", "samples": 9, "outline": "1"}
    take = StoredTake(
        turn=turn, made=0, text="", pieces=[Piece(text="0", start=0, stop=1)], **sound
    )
    desk.edit(edits.add_take, take)
    found = {"title": "", "text": turn, "spoken": turn, "pause": pause, "excerpt": take.id}
    return found | {"name": 0}


@pytest.mark.parametrize(
    ("name", "was"),
    {
        "title": "Untitled",
        "text": "One.",
        "spoken": "",
        "pause": "1",
        "excerpt": "0",
        "name": "Ann",
    }.items(),
)
def test_a_field_replaces_only_what_was_seen(desk, targets, name, was):
    for _ in range(2):  # the answer to the first may have been lost
        desk.edit(save_field, name, targets[name], " 2 ", was)
    before = desk.now
    with pytest.raises(ConflictError, match="to “2”") as caught:
        desk.edit(save_field, name, targets[name], "3", was)
    assert desk.now == before
    desk.edit(save_field, name, targets[name], "3", *caught.value.choices.values())
    assert desk.now != before


def test_typed_words_win_over_whispers(desk, targets):
    desk.edit(save_field, "excerpt", targets["excerpt"], "Mine.", "")
    assert desk.now.takes[targets["excerpt"]].pieces[0].text == "Mine."
    with desk.workspace.conversations.edit(desk.id, None) as conversation:
        take = conversation.takes[targets["excerpt"]]
        conversation.takes[take.id] = take.replace(text="All of it.")
    desk.workspace.conversations.step(desk.id, "undo")
    assert desk.now.takes[take.id].text == "All of it."


@pytest.mark.parametrize("typed", ["100", "-1", "nan", "", "one"])
def test_a_bad_pause_is_refused_in_words(desk, targets, typed):
    with pytest.raises(InputError, match="from 0 to 60"):
        desk.edit(save_field, "pause", targets["pause"], typed, "1")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("", "Untitled"),
        ("Un café,\nplease.", "Un café, please."),
        ("word " * 20, "word " * 8 + "word…"),
        ("字" * 99, "字" * 48),
    ],
)
def test_the_title_comes_from_the_first_line(desk, text, name):
    desk.edit(edits.insert, Turn(kind="direction", text="Rain."))
    desk.edit(edits.insert, Turn(speaker=1, text=text))
    store = desk.workspace.conversations
    assert (desk.now.name, store.search()[0].title) == (name, name)
    assert len(store.search("CAFE")) == ("café" in text)
