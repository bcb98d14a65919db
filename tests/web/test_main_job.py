"""The main job in Chromium: a recording becomes turns, is put right, and every step undoes."""

import zipfile

from playwright.sync_api import expect

from csm_core import load_audio
from harness.client import Client
from harness.server import free_port, server_process
from tests.support.page import (
    CUTS,
    alert,
    card,
    choose,
    click,
    drop,
    export,
    from_menu,
    go,
    ready,
    speak,
    text_of,
    turns,
    until_quiet,
)


def shown(page):
    """Return each row's speaker, words and count of takes."""
    return turns(page).evaluate_all(
        """(rows) => rows.map((row) => [".head b", ".editable", ".takes"]
            .map((part) => row.querySelector(part)?.textContent ?? ""))"""
    )


def step(page, button, expected):
    """Press Undo or Redo, and check that the page then shows what it did at that step."""
    with page.expect_response(lambda response: "/history/" in response.url) as answer:
        page.locator(button).click()
    assert answer.value.ok
    expect(text_of(turns(page))).to_have_text([text for _, text, _ in expected])
    expect(turns(page).locator(".head b")).to_have_text([name for name, _, _ in expected])
    assert shown(page) == expected


def test_correct_cut_merge_speak_undo_redo_restart_and_export(tab, talk, tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}/"
    with server_process(tmp_path, port):
        page = ready(tab(url))
        states, first = [[]], turns(page).first
        drop(page, talk)
        expect(turns(page).nth(1)).to_contain_text("recorded")
        states.append(shown(page))
        count = len(states[-1])

        words = text_of(first).inner_text().split()
        text_of(first).fill(" ".join([*words[:-1], "marzipan."]))
        text_of(first).press("Enter")
        expect(first).to_contain_text("Saved")
        states.append(shown(page))

        from_menu(page, first, CUTS, "Split at a word")
        first.locator("button.word").nth(1).click()
        expect(turns(page)).to_have_count(count + 1)
        states.append(shown(page))

        from_menu(page, first, CUTS, "Join with the next turn")
        expect(turns(page)).to_have_count(count)
        states.append(shown(page))
        assert states[-1] == states[-3]

        from_menu(page, first, CUTS, "Trim")
        first.get_by_label("Where it begins").fill("1")
        click(first, "Trim")
        expect(first).to_contain_text("take 2 of 2")
        states.append(shown(page))

        click(card(page, "Speaker 2"), "Merge…")
        choose(page, "Into Speaker 1")
        expect(turns(page).locator(".head b", has_text="Speaker 2")).to_have_count(0)
        states.append(shown(page))

        speak(page, "Thank you.")
        until_quiet(page, count + 1)
        states.append(shown(page))

        for state in reversed(states[:-1]):
            step(page, "#csm-undo", state)
        expect(page.locator("#csm-undo")).to_be_disabled()
        for state in states[1:]:
            step(page, "#csm-redo", state)
        expect(page.locator("#csm-redo")).to_be_disabled()
        page.close()

    with server_process(tmp_path, port):
        page = ready(tab(url))
        expect(turns(page)).to_have_count(count + 1)
        assert shown(page) == states[-1]
        client = Client(url)
        stored = client.turns(client.listed()[0])
        takes = [take for turn in stored for take in turn["takes"] if take["id"] == turn["chosen"]]
        pauses = count * 7200
        assert len(load_audio(export(page, "WAV").path())) == pauses + sum(
            t["samples"] for t in takes
        )
        assert "marzipan." in export(page, "Captions (SRT)").path().read_text()
        assert zipfile.is_zipfile(export(page, "Project").path())
        page.close()


def test_the_page_asks_about_typed_words_names_stale_turns_and_discards_leftovers(
    page, desk, voices, context
):
    desk.record(0, voices["John"], context[1].text)
    turn = turns(page).first
    text_of(turn).fill(context[1].text.replace("walk", "day"))
    from_menu(page, turn, CUTS, "Split the whole recording anew…", "1 person")
    expect(alert(turn, "replaces the words of turn 1")).to_be_in_viewport()
    from_menu(page, turn, "Speak it anew")
    click(alert(turn, "Does the recording say your words"), "They are new")
    expect(turn).to_contain_text("generated")
    until_quiet(page, 1)
    page.locator("#csm-undo").click()
    expect(turn).to_contain_text("Stale: the words have changed")
    assert "long walk" in export(page, "Captions (SRT)").path().read_text()
    expect(alert(page, "is downloaded. It has stale takes of turn 1")).to_be_visible()

    go(page, "Conversation")
    page.locator("#csm-undo").click()
    expect(text_of(turn)).to_have_text(context[1].text)
    from_menu(page, turn, CUTS, "Trim")
    turn.get_by_label("Where it begins").fill("2")
    click(turn, "Trim")
    expect(page.get_by_text("still keeps 2.0 s of recorded sound")).to_be_visible()
    click(page, "Discard it")
    expect(page.get_by_text("still keeps")).to_be_hidden()
    expect(turn).not_to_contain_text("take 2 of 2")


def test_a_recording_that_was_split_while_set_aside_can_be_chosen_again(
    page, desk, voices, context
):
    desk.speak(turn=desk.record(0, voices["John"], context[1].text).id)
    turn = turns(page).first
    expect(turn).to_contain_text("take 2 of 2")
    from_menu(page, turn, CUTS, "Split at a word")
    turn.locator("button.word").nth(2).click()
    expect(turn).to_contain_text("not spoken yet", ignore_case=True)
    from_menu(page, turn, "Go back to its recording")
    expect(turn).not_to_contain_text("not spoken yet", ignore_case=True)
    assert desk.now.chosen_if_recorded(desk.now.turn_at(0))
