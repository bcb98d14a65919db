"""The main flow in Firefox, by WebDriver BiDi."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.support.page import (
    card,
    choose,
    click,
    give_file,
    go,
    ready,
    script,
    speak,
    text_of,
    turns,
    until_quiet,
    until_recorded,
)

FIREFOX = os.environ.get("FIREFOX")
pytestmark = pytest.mark.skipif(not FIREFOX, reason="FIREFOX names no browser")


def test_the_main_flow(playwright, url, desk, voices):
    fake_microphone = {
        "media.navigator.streams.fake": True,
        "media.navigator.permission.disabled": True,
    }
    with playwright.firefox.launch(
        channel="moz-firefox", executable_path=FIREFOX, firefox_user_prefs=fake_microphone
    ) as firefox:
        page = firefox.new_page()
        page.goto(url)
        give_file(ready(page), "Upload", voices["Linda"], card(page, "Speaker 1"))
        expect(text_of(turns(page))).to_contain_text("Good morning")
        click(card(page, "Speaker 2"), "Choose a voice")
        choose(page, "John")
        speak(page, "Thank you.")
        until_quiet(page, 2)
        text_of(turns(page).last).click()
        page.keyboard.press("End")
        page.keyboard.type(" Good day.")
        click(turns(page).last, "Again")
        expect(turns(page).last).to_contain_text("take 2 of 2")
        click(page, "Record a turn")
        until_recorded(page, 2)
        click(page, "Stop recording")
        expect(turns(page).nth(2)).to_contain_text("recorded")
        go(page, "Script")
        expect(script(page)).to_contain_text("Speaker 2: Thank you. Good day.")
        go(page, "Export")
        click(page, "Download")
        expect(page.get_by_text(re.compile(r"Good morning .*\.wav is downloaded"))).to_be_visible()
    assert desk.chosen[1].text == "Thank you. Good day."
