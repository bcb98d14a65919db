"""What the tabs keep with a conversation or a voice, and what their messages say. In Chromium."""

import re

import pytest
from playwright.sync_api import expect

from csm_core.studio.conversation.records import Partner
from csm_core.web.tabs import script as script_tab
from harness.client import Client
from harness.desk import Desk
from harness.server import eventually
from tests.support.page import (
    alert,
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
    write_script,
)


def open_conversation(page, conversation_id):
    page.evaluate("(id) => { location.hash = id }", conversation_id)


def text_file(name, text):
    return {"name": name, "mimeType": "", "buffer": text.encode()}


def test_a_script_applied_in_an_outage_is_saved_though_another_conversation_is_open(
    tab, relay, desk
):
    page = ready(tab(relay.url))
    go(page, "Script")
    other = desk.workspace.conversations.add()
    relay.cut()
    write_script(page, "Ann: Offline.")
    expect(page.get_by_text("when the studio is back")).to_be_visible()
    open_conversation(page, other)
    expect(script(page)).to_have_text("")
    go(page, "Conversation")
    expect(alert(page, "Ann: Offline. is unsaved")).to_be_visible()
    relay.mend()
    expect(alert(page, "is unsaved")).to_be_hidden()
    assert desk.texts == ["Offline."]
    assert not desk.workspace.conversations.get(other).order


def test_how_to_read_a_script_stays_with_its_conversation(page, desk):
    other = desk.workspace.conversations.add()
    go(page, "Script")
    script(page).fill("Ann: One.\nBob: Two.")
    read_as = page.get_by_label("Read it as")
    read_as.click()
    page.get_by_role("option", name="prose").click()
    expect(page.get_by_text("Read as prose")).to_be_visible()

    open_conversation(page, other)
    expect(read_as).to_have_value("Whatever it is")
    expect(page.get_by_text("Read as prose")).to_be_hidden()
    write_script(page, "Cy: Three.\nDi: Four.")
    expect(text_of(turns(page))).to_have_text(["Three.", "Four."])

    open_conversation(page, desk.id)
    page.reload()
    go(ready(page), "Script")
    expect(read_as).to_have_value(re.compile("prose"))
    click(page, "Make these the turns")
    expect(text_of(turns(page))).to_contain_text(["Ann: One."])
    go(page, "Script")
    expect(read_as).to_have_value("Whatever it is")


def test_a_form_that_fails_holds_back_no_other_field(page, desk, monkeypatch):
    monkeypatch.setattr(script_tab, "edit_script", lambda *_, **__: 1 / 0)
    write_script(page, "Ann: Yes.")
    expect(alert(page, "Unsaved. The studio failed to save this")).to_be_visible()
    page.get_by_label("Lines are independent").check()
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert desk.now.details.independent


@pytest.mark.parametrize(
    ("path", "value", "status"),
    [("none/0", "a", 404), ("talk/2", "a", 404), ("talk/-1", "a", 404), ("talk/1", 5, 400)],
)
def test_a_write_that_fits_no_field_is_refused(url, desk, path, value, status):
    before = desk.workspace.settings()
    write = {"value": value, "was": before.character}
    assert Client(url).put(f"/studio/forms/{path}", json=write).status_code == status
    assert desk.workspace.settings() == before


def test_talks_voice_is_saved_when_it_is_chosen_and_follows_other_tabs(page, desk):
    go(page, "Talk")
    voice = page.get_by_role("tabpanel").get_by_label("Voice", exact=True)
    voice.click()
    page.get_by_role("option", name="John").click()
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert desk.workspace.settings().talk_voice == "John"
    desk.workspace.change_settings(talk_voice="Cori")
    expect(voice).to_have_value("Cori")
    page.reload()
    go(ready(page), "Talk")
    expect(voice).to_have_value("Cori")

    # A conversation that has had a talk shows its own, though the library has lost that voice.
    earlier = Desk(desk.studio, desk.workspace)
    earlier.cast(1, "John")
    answerer = earlier.now.speakers[1]
    with earlier.opened.edit("talk") as conversation:
        conversation.put(answerer.replace(voice=answerer.voice.replace(name="Lost")))
        partner = Partner(answerer=answerer.id, character="A pirate")
        conversation.put(conversation.details.replace(partner=partner))
    open_conversation(page, earlier.id)
    go(page, "Talk")
    expect(voice).to_have_value("Lost")
    expect(page.get_by_label("Character")).to_have_value("A pirate")


def test_ones_own_script_comes_back_after_two_files_and_a_reload(page, desk):
    other = desk.workspace.conversations.add()
    bring_back = page.get_by_role("button", name="Bring back my own script")
    go(page, "Script")
    script(page).fill("Ann: My own.")
    for speaker in ("Bob", "Cy"):
        give_file(page, "Open a file", text_file(f"{speaker}.txt", f"{speaker}: One.\r\nDi: Two."))
        expect(script(page)).to_contain_text(f"{speaker}: One.")
    script(page).fill("Cy: Edited.")
    give_file(page, "Open a file", text_file("last.txt", "Di: The last file."))
    expect(script(page)).to_have_text("Di: The last file.")

    open_conversation(page, other)
    expect(bring_back).to_be_hidden()
    open_conversation(page, desk.id)
    page.reload()
    go(ready(page), "Script")
    for own in ("Cy: Edited.", "Ann: My own."):
        bring_back.click()
        expect(script(page)).to_have_text(own)
    expect(bring_back).to_be_hidden()


def test_a_voice_that_is_trimmed_and_saved_at_once_has_the_words_of_its_part(page, desk, voices):
    go(page, "Voices")
    give_file(page, "Upload a voice", voices["John"])
    words = page.get_by_label("What is said in that part")
    expect(words).to_have_value(re.compile("weather"))
    page.get_by_label("Name", exact=True).fill("Mine")
    page.get_by_label("This is my voice").check()
    page.get_by_label("To second").fill("1.2")
    # On a phone, a tap on a button leaves the focus in the box.
    page.get_by_role("button", name="Save the voice").dispatch_event("click")
    expect(page.get_by_text("Mine is saved")).to_be_visible()
    (voice,) = desk.workspace.voices().values()
    assert re.fullmatch("Hello there.?", voice.transcript)


def test_a_cast_voice_gets_a_clip_and_other_words_and_says_who_keeps_the_old(
    page, desk, voices, context
):
    desk.add_voice("Mine", context[1].audio, "Misheard.")
    desk.cast(0, "Mine")
    go(page, "Voices")
    give_file(page, "Upload a voice", voices["John"])
    page.get_by_label("What is said in that part").fill("The second clip.")
    page.get_by_label("Name", exact=True).fill("Mine")
    page.get_by_label("This is my voice").check()
    click(page, "Add it to my voice of that name")
    expect(page.get_by_text("added to Mine. A speaker who already has this voice")).to_be_visible()

    page.get_by_role("radio", name="Mine").check()
    words = page.get_by_label("What it says")
    expect(words).to_have_value("Misheard.\nThe second clip.")
    for refused, cause in [("One line.", "has 2 clips"), ("", "needs its words")]:
        words.fill(refused)
        words.blur()
        expect(alert(page, cause)).to_be_visible()
    words.fill("Corrected.\n\nThe second clip.")
    words.blur()
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert desk.now.speakers[0].voice.transcript == "Misheard."

    go(page, "Conversation")
    click(card(page, "Speaker 1"), "Choose a voice")
    choose(page, "Mine")
    updated = "Corrected. The second clip."
    eventually(lambda: page.wait_for_timeout(1) or desk.now.speakers[0].voice.transcript == updated)


def test_a_setting_out_of_bounds_is_refused_in_plain_words(page, desk):
    before = desk.workspace.settings()
    go(page, "Settings")
    click(page, "Sampling ▼")
    variety = page.get_by_label("number input for Variety")
    variety.press("End")
    for _ in "0.9":  # The box holds 0 on the way.
        variety.press("Backspace")
    variety.blur()
    expect(alert(page, "Variety is a number from 0 to 5.")).to_be_visible()
    expect(variety).to_have_value("")
    choices = page.get_by_label("number input for Choices")
    choices.fill("5000")
    choices.blur()
    expect(alert(page, "Choices is a whole number from 1 to 2048.")).to_be_visible()

    page.get_by_label("Pronunciations").fill("SQL = sequel\n\nGIF = " + "jif " * 30)
    page.get_by_label("Pronunciations").blur()
    expect(alert(page, "Shorten line 3 (GIF = jif")).to_contain_text("80 characters")
    go(page, "Talk")
    page.get_by_label("Character").fill("a" * 1001)
    page.keyboard.press("Enter")
    expect(alert(page, "may have 1,000 characters")).to_be_visible()
    assert desk.workspace.settings() == before


def test_importing_a_script_says_where_it_belongs(page):
    give_file(page, "Import", text_file("scene.txt", "Ann: Yes."))
    expect(alert(page, "scene.txt is not a project")).to_contain_text("under Script")
    give_file(page, "Import", text_file("cut.csmstudio", "PK"))
    expect(alert(page, "cut.csmstudio is damaged")).to_be_visible()


def test_an_address_of_another_workspace_is_not_called_deleted(page, desk):
    elsewhere = desk.studio.visitor("a" * 32).conversations.add()
    open_conversation(page, elsewhere)
    expect(page.get_by_role("heading", name="This conversation isn't here")).to_be_visible()
    expect(page.get_by_role("button", name="Restore it")).to_be_hidden()
    speak(page, "Hello.")
    expect(alert(page, "no conversation of yours")).to_be_visible()
    assert "deleted" not in page.locator("#csm-root").inner_text()

    desk.workspace.conversations.set_deleted(desk.id, True)
    open_conversation(page, desk.id)
    expect(page.get_by_role("heading", name="has been deleted")).to_be_visible()
    click(page, "Restore it")
    expect(page.get_by_role("heading", name="has been deleted")).to_be_hidden()


def test_alerts_about_an_outage_go_with_it_and_others_stay(tab, relay, desk):
    desk.script("Ann: Yes.")
    page = ready(tab(relay.url))
    click(page, "Speak")
    relay.cut()
    expect(page.locator("#csm-status")).to_contain_text("can't be reached")
    click(page, "Render 1 line")
    click(page, "Undo script")
    click(page, "Duplicate")
    expect(alert(page, "can't be reached")).to_have_count(2)
    expect(alert(page, "didn't get through")).to_be_visible()
    relay.mend()
    expect(page.get_by_role("alert")).to_have_text(
        ["There is no text to speak. Type a line first."]
    )
