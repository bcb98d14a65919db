"""Recordings and uploads in Chromium: none is lost, and each lands where it was meant to."""

import re

from playwright.sync_api import expect

from csm_core import load_audio
from harness.server import eventually
from tests.support.gate import Gate
from tests.support.page import (
    MARKUP,
    alert,
    card,
    click,
    give_file,
    go,
    line,
    saved_list,
    speak,
    turns,
    until_quiet,
    until_recorded,
)

NOTE_MICROPHONES = """() => {
    const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices), streams = [];
    navigator.mediaDevices.getUserMedia = async (how) => streams[streams.push(await ask(how)) - 1];
    window.isListening = () => streams.some((stream) => stream.active);
}"""


def test_files_arrive_in_order_and_a_bad_one_is_named(page, desk, voices):
    speak(page, " ")
    expect(alert(page.get_by_role("group", name="Composer"), "no text to speak")).to_be_visible()
    held = []
    page.route("**/recordings?*", lambda route: held.append(route), times=1)
    bad = {"name": f"{MARKUP}.mp3", "mimeType": "", "buffer": b"no"}
    good = {"name": "a.flac", "mimeType": "", "buffer": voices["Linda"].read_bytes()}
    give_file(page, "Upload a turn", [bad, good])
    expect(page.get_by_role("radio", name="Speaker 2")).to_be_checked()
    give_file(page, "Upload a turn", voices["John"])
    expect(page.get_by_role("radio", name="Speaker 1")).to_be_checked()
    page.get_by_role("radio", name="Speaker 2").check()
    speak(page, "Yes.")
    expect(alert(page, "Yes. is unsaved. It waits for the recording")).to_be_visible()
    held[0].continue_()
    expect(alert(page, f"{MARKUP}.mp3 is damaged")).to_be_visible()
    until_quiet(page, 3)
    now = desk.now
    found = [(now.speaker_number(turn.speaker), now.text_of(turn)[:4]) for turn in now.in_order()]
    assert found == [(0, "Good"), (1, "Hell"), (1, "Yes.")]


def test_a_recording_is_cancelled_by_esc_and_lands_where_it_began(page, desk, engine, monkeypatch):
    page.evaluate(NOTE_MICROPHONES)
    page.evaluate("navigator.audioSession = { type: 'auto' }")  # as an iPhone has
    gate = Gate(engine, monkeypatch)
    speak(page, "Yes.")
    assert page.evaluate("navigator.audioSession.type") == "playback"
    click(page, "Record a turn")
    until_recorded(page, 0)
    assert page.evaluate("navigator.audioSession.type") == "play-and-record"
    gate.allow()
    until_quiet(page, 1)
    assert page.evaluate("played.length") == 0
    page.keyboard.press("Escape")
    page.wait_for_function("!isListening() && navigator.audioSession.type === 'playback'")

    click(page, "Record a turn")
    until_recorded(page, 2)
    click(page, "More for this turn")
    page.keyboard.press("Escape")  # which is the menu's
    page.once("dialog", lambda dialog: dialog.dismiss())
    with page.expect_event("dialog"):
        page.evaluate("setTimeout(() => location.reload())")
    click(page, "New conversation")
    expect(saved_list(page)).to_have_count(2)
    click(page, "Stop recording")
    expect(page.get_by_text("added to the conversation where it began")).to_be_visible()
    assert (len(desk.now.order), turns(page).count()) == (2, 0)

    page.go_back()
    line(page).fill("No.")
    page.keyboard.press("Enter")
    page.keyboard.press("Control+z")  # it is the text field's
    eventually(lambda: page.wait_for_timeout(1) or len(desk.now.takes) == 3)
    assert len(desk.now.order) == 3


def test_a_recording_that_cannot_be_sent_can_be_saved_and_sent_again(page):
    page.route("**/recordings?*", lambda route: route.abort(), times=1)
    click(page, "Record a turn")
    until_recorded(page, 2)
    click(page, "Stop recording")
    with page.expect_download() as download:
        click(page, "Download it")
    assert len(load_audio(download.value.path())) > 20_000
    click(page, "Try again")
    expect(turns(page)).to_contain_text("recorded")


def test_a_card_offers_its_recording_as_the_voice(page, desk, voices):
    desk.cast(0, "Cori")
    expect(own := card(page, "Speaker 1")).to_contain_text("Sounds like Cori")
    give_file(page, "Upload", voices["John"], own)
    expect(turns(page)).to_contain_text("Hello there")
    click(own, "Make it their voice")
    expect(own).to_contain_text("Sounds like their recording")
    assert desk.now.speakers[0].voice.audio == desk.chosen[0].audio


def test_leaving_voices_ends_its_recording_and_keeps_it(page):
    page.evaluate(NOTE_MICROPHONES)
    go(page, "Voices")
    click(page, "Record a voice")
    until_recorded(page, 3)
    go(page, "Export")
    page.wait_for_function("!isListening()")
    go(page, "Voices")
    expect(page.get_by_label("What is said in that part")).to_have_value(re.compile("Hello there"))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the recording").click()
    assert len(load_audio(download.value.path())) > 20_000
