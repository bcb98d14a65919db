"""Undo among several tabs, and beside work that lands by itself."""

import pytest

from csm_core.errors import ConflictError, NotFoundError
from csm_core.studio.conversation import edits, speakers
from csm_core.studio.conversation.records import Turn


def edit(desk, page, function, *arguments):
    with desk.workspace.conversations.edit(desk.id, function.__name__, page) as conversation:
        function(conversation, *arguments)


def test_a_tab_undoes_its_own_step_or_is_told_why_not(desk):
    desk.script("Ann: One.\nBob: Two.")
    store, (one, two) = desk.workspace.conversations, desk.now.order
    edit(desk, "a", edits.set_text, one, "A.")
    edit(desk, "b", edits.set_text, two, "B.")
    assert (store.step(desk.id, "undo", "a").label, desk.texts) == ("set_text", ["One.", "B."])

    edit(desk, "a", edits.move, one, 1)
    edit(desk, "b", edits.set_text, one, "Three.")
    with pytest.raises(ConflictError, match=r"later change \(set_text\) builds on") as caught:
        store.step(desk.id, "undo", "a")
    store.step(desk.id, "undo", "a", int(*caught.value.choices.values()))
    store.step(desk.id, "undo", "a")
    assert desk.texts == ["One.", "B."]


def test_another_tabs_step_is_undone_only_when_asked_for(desk):
    store = desk.workspace.conversations
    edit(desk, "closed", edits.insert, Turn(speaker=desk.speaker(0), text="One."))
    with pytest.raises(ConflictError, match="made in another tab") as caught:
        store.step(desk.id, "undo", "new")
    store.step(desk.id, "undo", "new", step := int(*caught.value.choices.values()))
    edit(desk, "new", edits.insert, Turn(speaker=desk.speaker(0), text="Two."))
    with pytest.raises(NotFoundError, match="no longer"):
        store.step(desk.id, "undo", "new", step)
    assert desk.texts == ["Two."]


def test_undo_never_leaves_a_turn_without_its_speaker(desk):
    edit(desk, "a", speakers.add_speaker)
    edit(desk, "b", edits.insert, Turn(speaker=desk.speaker(2), text="One."))
    with pytest.raises(ConflictError):
        desk.workspace.conversations.step(desk.id, "undo", "a")
    edit(
        desk, "b", edits.reassign, desk.speaker(0), desk.now.order[0]
    )  # and undoing that needs them
    with pytest.raises(ConflictError, match=r"later change \(reassign\)"):
        desk.workspace.conversations.step(desk.id, "undo", "a")


def test_a_take_that_lands_leaves_redo_alone(desk, voices):
    first, store = desk.speak("Yes."), desk.workspace.conversations
    recorded = desk.record(1, voices["John"], "Hello.")
    store.step(desk.id, "undo")
    second = desk.speak(turn=first.turn)
    store.step(desk.id, "redo")
    assert [turn.chosen for turn in desk.now.in_order()] == [second.id, recorded.chosen]


def test_a_first_take_goes_and_comes_back_with_the_only_words_that_its_turn_has_had(desk):
    turn = desk.add_line()
    blank = desk.now
    desk.edit(edits.set_text, turn, "Yes.")
    desk.speak(turn=turn)
    spoken = desk.now
    desk.undo()
    assert desk.now == blank
    desk.redo()
    assert desk.now == spoken
