"""The page as a view of the server's queue, in Chromium."""

import re

from playwright.sync_api import expect

from csm_core import limits
from csm_core.studio.store.workspace import Workspace
from harness.desk import Desk
from harness.server import eventually, free_port, server_process
from tests.support.gate import Gate
from tests.support.page import begin_render, line, ready, speak, turns, until_quiet

TWENTY = "John: Yes.\nCori: No.\n" * 10


def test_a_render_goes_on_with_no_tab_and_a_typed_line_is_heard_next(
    tab, url, desk, engine, monkeypatch
):
    gate, page = Gate(engine, monkeypatch), tab(url)
    ready(page)
    # The last line alone takes more frames than are allowed, so the render can't end early.
    begin_render(page, TWENTY.removesuffix("No.\n") + "I think that we can go home now. " * 3)
    assert gate.reached.wait(60)
    speak(page, "Good morning.")
    expect(page.locator("#csm-queue")).to_contain_text("1 of 21")
    gate.allow(60)
    page.wait_for_function("played.length > 0")
    page.close()

    watcher = tab(url)
    expect(watcher.locator("#csm-queue")).to_contain_text(re.compile(r"\d of 21 · about .* left"))
    watcher.close()
    gate.allow()
    eventually(lambda: not desk.queue)
    made = [take.text for take in desk.now.takes.values()]
    assert made.index("Good morning.") <= limits.SLOTS  # after no more than were under way
    assert [speaker.voice.name for speaker in desk.now.speakers] == ["John", "Cori"]
    expect(tab(url).locator(".turn .wave")).to_have_count(21)


def test_a_render_resumes_after_the_server_is_killed(tab, tmp_path):
    port, desk = free_port(), Desk(None, Workspace(tmp_path / "owner"))
    with server_process(tmp_path, port):
        page = tab(f"http://127.0.0.1:{port}/")
        ready(page)
        begin_render(page, TWENTY)
        eventually(lambda: page.wait_for_timeout(1) or len(desk.now.takes) >= 3)
    assert len(desk.now.takes) < 20
    expect(page.get_by_text("The studio can't be reached")).to_be_visible()
    with server_process(tmp_path, port):
        expect(page.locator(".turn .wave")).to_have_count(20, timeout=90_000)
        until_quiet(page, 20)
    assert sum(not take.draft for take in desk.now.takes.values()) == 20


def test_a_line_whose_answer_is_lost_is_one_turn(tab, url, desk):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page = tab(url)
    ready(page)
    page.route("**/lines?*", lose_the_answer, times=2)
    speak(page, "Yes.")
    speak(page, "你好")
    expect(page.get_by_text("is unsaved")).to_have_count(2)
    speak(page, "No.")
    expect(page.locator(".turn .wave")).to_have_count(2)
    expect(turns(page).nth(1).get_by_role("alert")).to_contain_text("Not spoken: The line has no")
    expect(line(page)).to_have_value("")
    assert list(zip(desk.turn_speakers, desk.texts, strict=True)) == [
        (0, "Yes."),
        (1, "你好"),
        (0, "No."),
    ]
