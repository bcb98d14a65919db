"""The conversation in Chromium."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from csm_core import load_audio
from csm_core.studio.conversation import edits, speakers
from csm_core.studio.conversation.records import Turn
from csm_core.text.compare import compare
from harness.server import eventually, free_port, server_process
from tests.support.gate import Gate
from tests.support.page import (
    MARKUP,
    alert,
    card,
    choose,
    click,
    export,
    from_menu,
    give_file,
    go,
    line,
    ready,
    saved_list,
    script,
    speak,
    text_of,
    title,
    turns,
    until_quiet,
    until_recorded,
)


def test_a_scene_survives_a_killed_server_and_exports_in_order(tab, voices, studio, tmp_path):
    port = free_port()
    with server_process(tmp_path, port):
        page = ready(tab(f"http://127.0.0.1:{port}/"))
        expect(page.get_by_text("The practice model is speaking")).to_be_visible()
        click(page, "Add a speaker")
        click(card(page, "Speaker 3"), "Choose a voice")
        choose(page, "Cori")
        expect(card(page, "Speaker 3")).to_contain_text("Sounds like Cori")
        expect(page.locator(".chip.voiceless")).to_have_text(["Speaker 1", "Speaker 2"])

        give_file(page, "Upload", voices["Linda"], card(page, "Speaker 1"))
        expect(card(page, "Speaker 1")).to_contain_text("Sounds as in turn 1")
        click(card(page, "Speaker 2"), "Record")
        expect(page.get_by_text("read this aloud")).to_be_visible()
        page.wait_for_function("document.querySelector('.recorder meter').value > 0.3")
        until_recorded(page, 3)
        click(page, "Stop recording")
        expect(page.get_by_role("radio", name="Speaker 3")).to_be_checked()
        speak(page, "Please come in.")
        page.keyboard.press("Alt+2")
        speak(page, "The train is late.")  # queued behind the first
        until_quiet(page, 4)
        expect(turns(page).nth(1)).to_contain_text(re.compile("recorded.*Hello there", re.I))
        expect(page.locator(".chip.voiceless")).to_have_count(0)
        expect(saved_list(page)).to_contain_text(["Good morning."])

        third, fourth = turns(page).nth(2), turns(page).nth(3)
        text_of(third).fill("Thank you very much.")
        click(third, "Again")  # the first click after typing
        expect(third).to_contain_text(re.compile(r"take \d of \d"))
        until_quiet(page, 4)
        from_menu(page, fourth, "Move up")
        expect(third).to_contain_text("The train is late.")
        from_menu(page, turns(page).first, "Delete")
        expect(turns(page)).to_have_count(3)
        click(page, "Undo deletion")
        expect(turns(page)).to_have_count(4)
        from_menu(page, turns(page).nth(1), "Leave out of the export")
        expect(turns(page).nth(1)).to_contain_text("left out of the export")
        before = text_of(turns(page)).all_text_contents()
    expect(page.get_by_text("The studio can't be reached")).to_be_visible()

    with server_process(tmp_path, port):  # Gradio's parts go on too, with no reload
        expect(page.get_by_text("The studio can't be reached")).to_be_hidden()
        expect(text_of(turns(page))).to_have_text(before)
        download = export(page, "MP3")
        heard = studio.transcriber.transcribe(load_audio(download.path())).result()
    assert re.fullmatch(r"Good morning I made .*\.mp3", download.suggested_filename)
    said = voices["Linda"].with_suffix(".txt").read_text()
    found = compare(f"{said} The train is late. Thank you very much.", heard)
    assert (found.missing, found.extra, found.is_mostly_misheard) == ([], [], False)


def test_sound_starts_early_the_next_line_hears_it_and_stop_stops(page, desk, engine, monkeypatch):
    gate = Gate(engine, monkeypatch)
    speak(page, "Good morning my friend, how are you today?")
    gate.allow(35)
    page.wait_for_function("played.length > 0")
    expect(page.get_by_text("real time")).to_be_visible()
    expect(turns(page)).to_contain_text("not spoken yet")
    text_of(turns(page)).click()
    page.keyboard.press("End")
    gate.allow()
    until_quiet(page, 1)
    assert page.evaluate("getSelection().anchorOffset") == 42  # the take has left the caret alone
    (first,) = desk.now.takes.values()
    assert sum(page.evaluate("played.map((sound) => sound.samples)")) == first.samples

    speak(page, "Very well.")
    until_quiet(page, 2)
    codes = desk.workspace.files.codes(first.generation.codes, 8).tolist()
    prompt = [list(row[:-1]) for row in gate.batches[-1][0].request.rows]
    assert prompt[prompt.index(codes[0]) :][: len(codes)] == codes
    expect(page.locator("[data-heard=voice]")).to_have_count(2)
    seconds = sum(take.pieces[0].frames for take in desk.now.takes.values()) * 0.08
    click(page, f"Hears {seconds:.0f} s")
    expect(page.locator(".csm .token").nth(2)).to_have_text("good")
    expect(page.get_by_role("dialog")).to_contain_text(f"{len(codes)} frames")
    page.keyboard.press("Escape")

    gate = Gate(engine, monkeypatch)
    speak(page, "This one will stop.")
    assert gate.reached.wait(60)
    click(page, "Stop")
    until_quiet(page, 3, all_spoken=False)
    gate.allow()
    expect(page.get_by_role("button", name="Render 1 line")).to_be_visible()
    assert (desk.now.in_order()[2].text, len(desk.now.takes)) == ("This one will stop.", 2)


def test_a_slow_line_plays_without_a_gap(page):
    starts = page.evaluate("""async () => {
        const loaded = performance.getEntriesByType("resource").map(({ name }) => name);
        const { LivePlayer, unlock } = await import(loaded.find((one) => one.endsWith("/live.js")));
        unlock();
        const player = new LivePlayer(), pcm = btoa("\\0".repeat(3840)), held = [];
        for (let frame = 0; frame < 25; frame++) {
          player.push({ pcm, offset: frame * 1920, expected: 2 });
          held.push(played.length);
          await new Promise((resolve) => setTimeout(resolve, 130));
        }
        player.flush();
        return { held, times: played.map((sound) => sound.when) };
    }""")
    assert starts["held"][5] == 0
    assert starts["times"] == pytest.approx([starts["times"][0] + 0.08 * n for n in range(25)])


def test_markup_stays_text_everywhere(page, desk, context):
    desk.add_voice(MARKUP, context[1].audio, "Hello")
    desk.edit(edits.rename, MARKUP)
    desk.edit(speakers.rename_speaker, desk.speaker(0), MARKUP)
    desk.cast(0, MARKUP)
    desk.edit(edits.insert, Turn(kind="direction", text=MARKUP))
    desk.edit(edits.change_turn, desk.add_line(MARKUP), note=MARKUP)
    expect(text_of(turns(page))).to_have_text([MARKUP] * 2)
    line(page).fill(f"{MARKUP} 5 zebras")
    expect(page.locator("#csm-preview")).to_contain_text(re.compile("five zebras.*out: .*zebras"))
    click(page, "Cast")
    expect(card(page, MARKUP)).to_contain_text(f"Sounds like {MARKUP}")
    expect(saved_list(page)).to_contain_text([MARKUP])
    go(page, "Script")
    expect(script(page)).to_contain_text("onerror")
    go(page, "Voices")
    page.get_by_role("tabpanel").get_by_role("radio", name=MARKUP).check()
    expect(page.get_by_label("Its name")).to_have_value(MARKUP)
    go(page, "Settings")
    page.get_by_label("Pronunciations").fill(MARKUP.replace("=", "&#61;"))
    page.keyboard.press("Tab")
    expect(alert(page, "<img src&#61;x")).to_be_visible()
    assert (page.title(), page.locator("img[src=x]").count()) == ("CSM Studio", 0)


def test_an_example_shows_what_context_does_and_plays_in_order(page, desk):
    click(page, "What context does")
    page.wait_for_function("played.length > 0")
    sides = turns(page).last.get_by_role("group")
    expect(sides).to_contain_text(["With the voice alone", "With the conversation"], timeout=90_000)
    until_quiet(page, 4)
    click(sides.first, "Use this one")
    expect(turns(page).last.locator(".facts")).to_contain_text("with the voice alone")
    click(turns(page).nth(1), "Compare")
    expect(turns(page).nth(1).get_by_role("group")).to_have_count(2)
    until_quiet(page, 4)

    takes = [take.samples / 24_000 for take in desk.chosen]
    expect(page.locator("#csm-time")).to_have_text(f"0:00 / 0:{sum(takes) + 0.9:02.0f}")
    page.get_by_label("Position").fill(f"{round(sum(takes[:3]) - 0.5, 1):g}")
    click(page, "Play all")
    for index in (2, 3):
        expect(turns(page).nth(index)).to_have_attribute("aria-current", "true")
    expect(page.locator(".turn[aria-current]")).to_have_count(0)


def test_several_turns_change_as_one_step(page, desk):
    desk.script("John: Yes.\nCori: No.\nJohn: Wait.\nCori: Why?")
    click(page, "Render 4 lines")
    expect(page.locator(".turn .wave")).to_have_count(4)
    before = desk.now.turns
    turns(page).nth(1).get_by_label("Select this turn").check()
    turns(page).nth(3).get_by_label("Select this turn").click(modifiers=["Shift"])
    bar = page.get_by_role("toolbar", name="Selected turns")
    for press, items, shown in [
        ("Speak again", [], "take 2 of 2"),
        ("Leave out…", ["Leave out of the context"], "left out of the context"),
        ("Give to…", ["Cori"], "Cori"),
    ]:
        click(bar, press)
        choose(page, *items)
        expect(turns(page).filter(has_text=shown)).to_have_count(3)
        expect(page.locator(".csm .pending")).to_have_count(0)
        page.keyboard.press("Control+z")
        eventually(lambda: page.wait_for_timeout(1) or desk.now.turns == before)
    click(bar, "Export…")
    expect(page.get_by_placeholder("all, or 1-3")).to_have_value("2-4")
    assert export(page, "Captions (SRT)").path().read_text().count("-->") == 3
    go(page, "Conversation")
    click(bar, "Delete")
    expect(turns(page)).to_have_count(1)
    click(page.get_by_role("status").filter(has_text="3 turns deleted"), "Undo")
    expect(turns(page)).to_have_count(4)
    expect(page.get_by_text("Undone: deletion.")).to_be_visible()


def test_the_address_names_the_conversation_and_the_list_is_current(page, desk):
    title(page).fill("Café")
    line(page).fill("A draft.")
    page.get_by_label("Search").fill("cafe")
    expect(saved_list(page)).to_contain_text(["Café"])
    page.get_by_role("button", name="New conversation").dblclick()
    expect(saved_list(page)).to_contain_text(["Untitled", "Café"])
    expect(line(page)).to_have_value("")
    page.go_back()
    expect(line(page)).to_have_value("A draft.")
    assert page.url.endswith(f"#{desk.id}")
    for index, name in enumerate(["Untitled", "Café"]):
        saved_list(page).nth(index).click()
        expect(title(page)).to_have_value(name)
    click(page, "Duplicate")
    expect(title(page)).to_have_value("Copy of Café")
    desk.workspace.conversations.set_deleted(desk.id, True)
    expect(saved_list(page)).to_have_count(2)
    click(page, "Recently deleted ▼")
    page.get_by_role("radio", name=re.compile(r"^Café\s0")).click()
    expect(title(page)).to_have_value("Café")


def test_the_page_says_what_speaks_and_what_the_gpu_needs(page, studio, engine, monkeypatch):
    expect(page.locator("#csm-status")).to_contain_text(f"on the CPU, in {engine.precision}")
    info = replace(studio.models.info, notice="The card is not in use. Mend it so.")
    monkeypatch.setattr(studio.models.synthesizer(), "info", info)
    expect(page.get_by_role("status").get_by_text("Mend it so.")).to_be_visible()


def test_a_speaker_can_have_the_models_own_voice_or_one_that_only_the_conversation_has(
    page, desk, context
):
    desk.add_voice("Grandpa", context[1].audio, "Hello")
    desk.cast(0, "Grandpa")
    desk.workspace.set_voice_deleted(*desk.workspace.voices(), True)
    desk.add_voice("Grandpa", context[0].audio, "Another")
    kept, second = desk.now.speakers[0].voice, card(page, "Speaker 2")
    with page.expect_request(re.compile(f"/files/{kept.audio}")):
        click(page, "Hear Speaker 1")
    click(second, "Choose a voice")
    choose(page, "The model's own (for fine-tunes)")
    second.get_by_label("speaker id").fill("4")
    page.keyboard.press("Tab")
    eventually(lambda: desk.now.speakers[1].own_voice.speaker_id == 4)
    click(second, "Choose a voice")
    choose(page, "Grandpa, as Speaker 1 has it")
    expect(second).to_contain_text("Sounds like Grandpa")
    assert (desk.now.speakers[1].voice, desk.now.speakers[1].own_voice) == (kept, None)


def test_the_page_tells_of_lost_and_unknown_files(page, desk):
    take = desk.speak("Yes.")
    desk.workspace.files.path(take.audio).rename(desk.workspace.files.folder / f"{'0' * 32}.flac")
    page.reload()
    expect(alert(page, "its database doesn't know (1)")).to_be_visible()
    export(page, "Project")
    expect(alert(page, "the project lacks take 1 of turn 1")).to_be_visible()
