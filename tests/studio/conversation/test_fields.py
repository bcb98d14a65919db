"""Typed text, titles, and what replaces what."""

import pytest

from csm_core.errors import ConflictError, InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.fields import FIELDS, save_field
from csm_core.studio.conversation.records import Turn
from harness.server import eventually


@pytest.fixture
def targets(desk):
    desk.script("Ann: One.\n[pause 1s]")
    turn, pause = desk.now.order
    return {"title": "", "text": turn, "spoken": turn, "pause": pause, "name": desk.speaker(0)}


@pytest.mark.parametrize(
    ("name", "was"),
    {
        "title": "Untitled",
        "text": "One.",
        "spoken": "",
        "pause": "1",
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


def test_a_write_whose_answer_was_lost_is_no_conflict_but_another_tabs_is(desk, targets):
    turn = targets["text"]
    desk.edit(save_field, "text", turn, " Lost   answer. ", "One.")
    too_long = "a" * (FIELDS["text"].characters + 1)
    desk.edit(save_field, "text", turn, "Two.", "One.", [too_long, " Lost   answer. "])
    assert desk.texts[0] == "Two."
    with pytest.raises(ConflictError, match="to “Two"):
        desk.edit(save_field, "text", turn, "Three.", "One.", [" Lost   answer. "])


def test_typed_words_win_over_whispers_but_not_over_another_tabs(desk, voices):
    turn = desk.record(0, voices["John"])
    eventually(lambda: not desk.transcribing)
    whispers = desk.texts
    desk.edit(save_field, "text", turn.id, "Mine.", "")  # the typing began before Whisper was done
    with pytest.raises(ConflictError, match="to “Mine"):
        desk.edit(save_field, "text", turn.id, "Another tab's.", "")
    assert desk.texts == ["Mine."]
    desk.undo()
    assert desk.texts == whispers


@pytest.mark.parametrize(
    ("typed", "stored"), [("a\0b", "a b"), ("a\r\nb", "a b"), ("\x7fa\u2028\x85b\t", "a b")]
)
@pytest.mark.parametrize(("name", "was"), [("title", "Untitled"), ("name", "Ann")])
def test_a_title_or_a_name_is_one_printable_line(desk, targets, name, was, typed, stored):
    desk.edit(save_field, name, targets[name], typed, was)
    assert FIELDS[name].read(desk.now, targets[name]) == stored


def test_a_name_of_nothing_and_half_a_character_are_refused(desk, targets):
    with pytest.raises(InputError, match="a name of their own"):
        desk.edit(save_field, "name", targets["name"], "\0", "Ann")
    for name, was in {"title": "Untitled", "name": "Ann", "text": "One.", "spoken": ""}.items():
        with pytest.raises(InputError, match="half of a character"):
            desk.edit(save_field, name, targets[name], "a\ud83d", was)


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
    desk.add_line(text, speaker=1)
    store = desk.workspace.conversations
    assert (desk.now.name, store.search()[0].title) == (name, name)
    assert len(store.search("CAFE")) == ("café" in text)
