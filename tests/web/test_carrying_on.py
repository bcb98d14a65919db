"""A recording of two people in Chromium: its turns, putting them right, and carrying it on."""

import re

from playwright.sync_api import expect

from csm_core import load_audio
from tests.support.page import (
    CUTS,
    card,
    choose,
    click,
    drop,
    export,
    from_menu,
    give_file,
    go,
    speak,
    text_of,
    turns,
    until_quiet,
)

LIT = "String([...CSS.highlights.get('csm-word')][0])"


def test_drop_a_conversation_change_a_word_add_lines_and_export(page, desk, talk):
    desk.workspace.change_settings(seed=2)
    drop(page, talk)
    expect(turns(page).locator(".head b")).to_have_text(["Speaker 1", "Speaker 2"] * 2)
    text = text_of(turn := turns(page).nth(1))
    text.fill(text.inner_text().replace("nice", "good"))
    from_menu(page, turn, "Redo from a word")
    turn.get_by_role("button", name="good").click()
    expect(turn).to_contain_text("mixed")
    for count, line in enumerate(["Thank you.", "Good night."], start=5):
        speak(page, line)
        until_quiet(page, count)
    assert desk.turn_speakers == [0, 1] * 3
    said = desk.studio.transcriber.transcribe(load_audio(export(page, "WAV").path())).result()
    words = " ".join(re.findall(r"\w+", said.lower()))
    assert re.search("coffee.*really good.*coffee.*really nice.*thank you.*good ?night", words)


def test_a_recording_is_kept_whole_on_request_or_on_a_speakers_card(page, desk, talk, german):
    drop(page, talk)
    expect(turns(page)).to_have_count(4)
    from_menu(page, turns(page).nth(2), CUTS, "Keep the recording whole")
    expect(turns(page)).to_have_count(1)

    give_file(page, "Upload", talk, card(page, "Speaker 2"))
    expect(page.get_by_text("sounds like 2 people, but is kept as one")).to_be_visible()
    expect(text_of(turns(page).nth(1))).to_contain_text("weather")
    assert desk.turn_speakers == [0, 1]

    drop(page, german)
    expect(turns(page).last).to_contain_text("in German, but CSM speaks English")


def test_words_light_up_and_turns_are_cut_by_hand(page, desk, voices):
    give_file(page, "Upload a turn", voices["John"])
    expect(text_of(turn := turns(page).first)).to_contain_text("weather")
    click(turn, "Play or pause this turn")
    page.wait_for_function(f"{LIT} === 'long'")
    text_of(turn).click(position={"x": 12, "y": 12})
    page.wait_for_function(f"{LIT}.startsWith('there')")

    from_menu(page, turn, CUTS, "Split at a word")
    click(turn, "and")
    expect(text_of(turns(page).nth(1))).to_contain_text("and the weather")
    from_menu(page, turn, CUTS, "Join with the next turn")
    expect(turns(page)).to_have_count(1)
    from_menu(page, turn, CUTS, "Trim")
    box = turn.get_by_label("Where it begins").bounding_box()
    page.mouse.move(box["x"] + 4, middle := box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, middle, steps=4)
    page.mouse.up()
    click(turn, "Trim")
    expect(text_of(turn)).not_to_contain_text("Hello")
    expect(text_of(turn)).to_contain_text("weather")

    click(card(page, "Speaker 1"), "Merge…")
    choose(page, "Into Speaker 2")
    expect(turn.locator(".head b")).to_have_text("Speaker 2")
    assert len(desk.now.speakers) == 1


def test_a_voice_is_chosen_among_the_best_parts_and_tried(page, desk, talk):
    go(page, "Voices")
    give_file(page, "Upload a voice", talk)
    expect(page.get_by_text("holds 2 people")).to_be_visible()
    page.get_by_role("radio", name="Person 2").first.check()
    expect(page.get_by_label("What is said in that part")).to_have_value(re.compile("^Hello there"))
    click(page, "Try it")
    expect(page.get_by_text("How it sounds")).to_be_visible()
    page.get_by_label("Name", exact=True).fill("Mine")
    page.get_by_label("This is my voice").check()
    click(page, "Save the voice")
    expect(page.get_by_text("Mine is saved")).to_be_visible()
    (voice,) = desk.workspace.voices().values()
    assert "coffee" not in voice.transcript
