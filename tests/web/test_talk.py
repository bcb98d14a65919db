"""Talk in Chromium, with a fake microphone and a chat server on loopback."""

import re
import threading

import pytest
from playwright.sync_api import expect

from csm_core import limits
from csm_core.audio.level import speech_span
from csm_core.studio.conversation import speakers
from csm_core.text.compare import compare
from csm_core.web.address import Address
from harness.room import enter, keep_busy, say_aloud
from harness.server import eventually, free_port, serving
from tests.support.page import MARKUP, alert, click, go, line, log_in, ready, turns

LONG = "I think that we can go home now. It is a very good day, and I am happy. Good night."
MAX_LOST_SAMPLES = 2400  # a tenth of a second, which is less than any word


@pytest.fixture
def controls(page, desk):
    desk.workspace.change_settings(seed=1)
    go(page, "Talk")
    return page.get_by_role("group", name="Talk")


def start(page, controls, **room):
    enter(page, **room)
    click(controls, "Start talking")
    expect(controls).to_contain_text("Microphone on")
    expect(controls.get_by_role("status")).not_to_contain_text("Getting ready")


def said(page, desk, count):
    eventually(lambda: page.wait_for_timeout(1) or len(desk.now.order) >= count)
    return [re.sub("[^a-z]", "", text.lower()) for text in desk.texts]


def assert_kept_whole(desk, index, text, audio):
    """The turn has all of the speech, and a word for each of its words.

    A busy browser leaves gaps of a few milliseconds in the sound, so Whisper may mishear a word.
    """
    found = compare(text, desk.texts[index])
    assert (found.missing, found.extra, found.is_mostly_misheard) == ([], [], False), desk.texts
    said_first, said_last = speech_span(audio, "said")
    kept_first, kept_last = speech_span(desk.audio(desk.chosen[index]), "kept")
    assert kept_last - kept_first >= said_last - said_first - MAX_LOST_SAMPLES


def test_three_exchanges_and_an_interruption(page, controls, desk, chat, john):
    answers = {2: "Good morning.", 4: "Yes.", 6: LONG, 8: "Good night."}
    chat.answer = lambda messages: answers[len(messages)]
    lines = ["Hello.", "How are you?", "Thank you.", "No, thank you."]
    spoken = [john(text) for text in lines]
    start(page, controls)
    for count in (0, 1):
        say_aloud(page, spoken[count])
        said(page, desk, 2 * count + 2)
    say_aloud(page, spoken[2])
    expect(page.get_by_role("log", name="Captions")).to_contain_text("It is a very good day")
    expect(controls.get_by_role("status")).to_have_text("Speaking")
    say_aloud(page, spoken[3])
    texts = said(page, desk, 8)
    assert [texts[index] for index in (1, 3, 7)] == ["goodmorning", "yes", "goodnight"]
    for number, (text, audio) in enumerate(zip(lines, spoken, strict=True)):
        assert_kept_whole(desk, 2 * number, text, audio)

    cut = desk.chosen[5]
    assert LONG.startswith(cut.text)
    assert "now" in cut.text
    assert "night" not in cut.text
    assert chat.asked[-1]["messages"][6]["content"] == cut.text
    played, stopped = page.evaluate("[played, stops[0]]")
    before = sum(desk.chosen[n].samples for n in (1, 3))
    heard = sum(min(max(stopped - one["heard"], 0) * 24_000, one["samples"]) for one in played)
    assert cut.samples == pytest.approx(heard - before, abs=12_000)  # to its last whole word

    go(page, "Conversation")
    page.wait_for_function("!isListening()")
    expect(turns(page).nth(5)).to_contain_text("interrupted")
    expect(page.locator("#csm-render")).to_be_hidden()
    assert "sk-secret" not in page.content()


def test_the_answer_does_not_interrupt_itself_but_a_person_can(page, controls, desk, chat, john):
    chat.answer = lambda _: LONG
    start(page, controls, echo_decibels=-15)
    keep_busy(page)
    say_aloud(page, john("Hello."))
    assert said(page, desk, 2)[1:] == [re.sub("[^a-z]", "", LONG.lower())]
    assert_kept_whole(desk, 0, "Hello.", john("Hello."))
    assert page.evaluate("stops") == []
    say_aloud(page, john("How are you?"))
    expect(controls.get_by_role("status")).to_have_text("Speaking")
    say_aloud(page, john("No, thank you."))

    def is_settled():
        """The person's words are stored, or else the answer has gone on to its end."""
        page.wait_for_timeout(1)
        takes = desk.chosen
        recorded = sum(not take.generation for take in takes)
        return recorded >= 3 or sum(take.text == LONG for take in takes) > 1

    eventually(is_settled)
    assert desk.texts.count(LONG) == 1, desk.texts
    interruption = [take.text for take in desk.chosen if not take.generation][2]
    found = compare("No, thank you.", interruption)
    assert set(found.missing) <= {0}, desk.texts  # The echo may cover the first word's onset.
    assert not found.is_mostly_misheard, desk.texts


def test_an_exchange_with_the_embedded_model_by_a_held_key(page, controls, desk, john):
    expect(page.get_by_text("SmolLM2-135M-Instruct, in the studio itself")).to_be_visible()
    page.get_by_label("Voice", exact=True).click()
    page.get_by_role("option", name="Cori").click()
    eventually(lambda: page.wait_for_timeout(1) or desk.workspace.settings().talk_voice == "Cori")
    controls.get_by_label("Hands free").uncheck()
    start(page, controls)
    say_aloud(page, john("Thank you."))  # with the key up
    page.get_by_label("Say it in writing").focus()
    page.keyboard.down("Space")
    say_aloud(page, john("How are you?"))
    page.keyboard.up("Space")
    expect(controls.get_by_role("status")).to_have_text("Speaking", timeout=90_000)
    page.wait_for_function("played.length && Date.now() / 1000 > played[0].heard + 1.5")  # a word
    click(controls, "Stop talking")
    _, answer = said(page, desk, 2)
    assert_kept_whole(desk, 0, "How are you?", john("How are you?"))
    assert "thank" not in desk.texts[0].lower()
    assert answer
    assert [speaker.name for speaker in desk.now.speakers] == ["You", "Cori"]


def test_without_a_microphone_typing_works_and_faults_are_told(tab, url, desk, chat):
    page, sockets = tab(url), []
    page.route_web_socket("**/talk?*", lambda own: sockets.append((own, own.connect_to_server())))
    page.reload()
    go(ready(page), "Talk")
    page.evaluate(
        "() => { navigator.mediaDevices.getUserMedia = () => Promise.reject(Error('denied')) }"
    )
    click(page, "Start talking")
    expect(alert(page, "The microphone can't be used (denied)")).to_be_visible()
    expect(page.get_by_text("Microphone off")).to_be_visible()
    expect(page.get_by_text(f"are sent to 127.0.0.1:{chat.server_port} (tiny)")).to_be_visible()
    chat.answer = lambda _: (500, f'{{"error": "{MARKUP}"}}')
    page.get_by_label("Say it in writing").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(alert(page, MARKUP)).to_be_visible()
    expect(page.get_by_role("log", name="Captions")).to_contain_text(MARKUP)
    sockets[0][0].close(code=4000)
    expect(alert(page, "The turns so far are kept")).to_be_visible()
    chat.answer = lambda _: "Yes."
    page.get_by_label("Say it in writing").fill("Hello.")
    click(page, "Send")
    assert said(page, desk, 3)[1:] == ["hello", "yes"]
    assert page.title() == "CSM Studio"


def test_a_talk_goes_on_through_an_error_a_new_name_and_the_microphones_start(
    page, controls, desk, chat, john
):
    desk.script("You: Hello.\n" * 30)
    captions = page.get_by_role("log", name="Captions")
    expect(captions.locator("p")).to_have_count(30)
    expect(captions.locator("p").last).to_be_in_viewport()
    captions.evaluate("(log) => { log.scrollTop = 0; }")
    chat.answer = lambda _: "Café café café café café."
    enter(page)
    page.get_by_label("Say it in writing").fill("Hello.")
    click(controls, "Send")
    expect(controls.get_by_role("status")).to_have_text("Speaking")
    click(controls, "Start talking")
    expect(controls).to_contain_text("Microphone on")
    assert page.evaluate("stops") == []
    page.wait_for_function("Date.now() / 1000 > played[0].heard + 1.5")  # a word
    page.keyboard.press("Escape")
    expect(captions.locator("p").nth(29)).to_contain_text("é—")
    assert captions.evaluate("(log) => log.scrollTop") == 0
    captions.evaluate("(log) => { log.scrollTop = log.scrollHeight; }")

    desk.edit(speakers.rename_speaker, desk.speaker(0), "Sam")
    chat.answer = lambda _: (503, "")
    page.keyboard.down("Space")  # The words stay a live caption while it is held.
    say_aloud(page, john("Hello."))
    expect(captions.locator(".live b")).to_have_text("Sam")
    page.keyboard.up("Space")
    expect(alert(controls, "HTTP 503")).to_be_visible()
    chat.answer = lambda _: "Yes."
    say_aloud(page, john("Hello."))
    expect(captions.locator("p").last).to_have_text("LindaYes.")
    expect(captions.locator("p").last).to_be_in_viewport()
    expect(controls.get_by_role("alert")).to_have_count(0)


def test_the_composer_suggests_the_next_line(page, desk, chat):
    desk.script("Ann: Who is there?\nBob: It is me.")
    expect(turns(page)).to_have_count(2)
    line(page).fill("Well.")
    for text in ("Come in.", "Go away."):
        chat.answer = lambda _, text=text: text
        click(page, "Suggest the next line")
        expect(line(page)).to_have_value(f"Well.\n{text}")
    system, *_, last = chat.asked[-1]["messages"]
    assert system["content"].startswith("You are Ann.")
    assert last["content"] == "It is me."

    is_picked = threading.Event()
    chat.asked.clear()
    chat.answer = lambda messages: is_picked.wait(60) and messages[0]["content"][:12]
    click(page, "Suggest the next line")
    eventually(lambda: page.wait_for_timeout(1) or chat.asked)
    page.locator(".chip", has_text="Bob").click()
    is_picked.set()
    expect(line(page)).to_have_value("Well.\nYou are Bob.")

    chat.answer = lambda _: (401, "")
    click(page, "Suggest the next line")
    expect(alert(page, "refuses the key")).to_be_visible()
    expect(line(page)).to_have_value("Well.\nYou are Bob.")


def test_a_typed_line_that_is_not_saved_comes_back(page, controls, desk, chat, monkeypatch):
    monkeypatch.setattr(limits, "TURNS", 0)
    (box := page.get_by_label("Say it in writing")).fill("Hello.")
    click(controls, "Send")
    expect(alert(controls, "couldn't be saved")).to_be_visible()
    expect(box).to_have_value("Hello.")


def test_deleting_the_conversation_ends_the_talk(page, controls, desk, chat):
    start(page, controls)
    desk.workspace.conversations.set_deleted(desk.id, True)
    expect(alert(controls, "has been deleted")).to_be_visible()
    assert not page.evaluate("isListening()")
    (box := page.get_by_label("Say it in writing")).fill("Hello.")
    click(controls, "Send")
    expect(box).to_have_value("Hello.")


def test_logging_out_in_another_tab_ends_the_talk_and_the_stream_of_changes(
    studio, desk, chat, tab
):
    with serving(studio, Address(port=free_port(), login=("ann", "word"))) as url:
        page = tab(url)
        log_in(page, "ann", "word")
        go(page, "Talk")
        controls = page.get_by_role("group", name="Talk")
        start(page, controls)
        page.context.request.get(f"{url}logout?all_session=false")  # as that tab's button does
        expect(alert(controls, "You have logged out")).to_be_visible()
        expect(controls).to_contain_text("Microphone off")
        go(page, "Conversation")
        expect(page.get_by_text("You are logged out")).to_be_visible()
        desk.add_line("Said afterwards.")
        assert turns(page).count() == 0
        page.close()
