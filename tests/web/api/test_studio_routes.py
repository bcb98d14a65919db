"""The page's routes: typed, pushed, and no dearer for a long conversation."""

import sys

import pytest
from fastapi import FastAPI

from csm_core.studio.conversation import edits
from csm_core.studio.conversation.records import Turn
from csm_core.web.api.routes import all_routes
from csm_core.web.api.studio.views import changes_since
from harness.client import Client
from harness.desk import Desk


def test_the_routes_have_a_schema():
    schema = FastAPI(routes=all_routes()).openapi()
    edit = schema["paths"]["/studio/conversations/{conversation}/fields/{field}"]["put"]
    assert "Typed" in str(edit["requestBody"])
    assert "SavedField" in str(edit["responses"]["200"])
    assert {"State", "Sound", "QueueStatus"} <= schema["components"]["schemas"].keys()


def test_a_page_is_pushed_only_what_has_changed(url, desk):
    desk.script("Ann: One.\nBob: Two.")
    changes = (e["changes"] for e in Client(url).events(desk.id) if e.get("changes"))
    assert len(next(changes)["turns"]) == 2
    desk.edit(edits.set_text, desk.now.order[1], "SQL.")
    edited = next(changes)
    assert ([view["text"] for view in edited["turns"]], edited["order"]) == (["SQL."], None)
    desk.workspace.change_settings(pronunciations={"SQL": "sequel"})
    assert [view["to_say"] for view in next(changes)["turns"]] == ["One.", "sequel."]
    desk.workspace.conversations.set_deleted(desk.id, True)
    assert list(changes) == []


def test_playback_has_the_exports_silences(url, desk):
    desk.script("Ann: Yes.\n[pause 2s]\nBob: Not spoken.\nAnn: No.\nAnn: Yes.")
    for index in (0, 3, 4):
        desk.speak(turn=desk.now.order[index])
    timeline = Client(url).call("GET", f"conversations/{desk.id}/timeline")
    ends = [0, *(one["start"] + one["seconds"] for one in timeline["turns"])]
    silences = [one["start"] - end for one, end in zip(timeline["turns"], ends, strict=False)]
    assert (silences, timeline["seconds"]) == (pytest.approx([0, 2, 0.3]), pytest.approx(ends[-1]))


def test_an_edit_runs_no_more_python_in_a_long_conversation(studio):
    def lines_run(turns):
        desk, count = Desk(studio, studio.owner()), [0]
        with desk.workspace.conversations.land(desk.id) as conversation:
            for number in range(turns):
                edits.insert(
                    conversation, Turn(speaker=conversation.speakers[number % 2].id, text="Yes.")
                )
        cursor, turn = changes_since(studio, desk.opened, "").cursor, desk.now.order[9]

        def trace(*_):
            count[0] += 1
            return trace

        sys.settrace(trace)
        for edit in (
            (edits.set_text, turn, "Yes!"),
            (edits.move, turn, 1),
            (edits.delete, turn),
        ):
            desk.edit(*edit)
            cursor = changes_since(studio, desk.opened, cursor).cursor
        sys.settrace(None)
        return count[0]

    assert lines_run(50) * 1.2 > lines_run(5000)
