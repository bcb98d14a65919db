"""The page in Chromium."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from csm_core import load_audio
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.schema import Turn
from csm_core.text.compare import compare
from harness.server import eventually, free_port, server_process
from tests.support.gate import Gate

MARKUP = "<img src=x onerror=document.title=1>${document.title=1}{{value}}"


def turns(page):
    return page.get_by_role("list", name="Conversation").get_by_role("listitem")


def click(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def line(page):
    return page.get_by_role("textbox", name="Next line")


def speak(page, text):
    line(page).fill(text)
    page.get_by_role("button", name="Speak").click()


def until_quiet(page, count, all_spoken=True):
    expect(turns(page)).to_have_count(count)
    expect(page.locator(".pending, #render:visible" if all_spoken else ".pending")).to_have_count(0)


def from_menu(page, turn, *items):
    click(turn, "More for this turn")
    for item in items:
        page.get_by_role("menuitem", name=item).click()


def text_of(turn):
    return turn.get_by_role("textbox", name="Text of the turn")


def give_file(page, button, file):
    with page.expect_file_chooser() as chooser:
        click(page, button)
    chooser.value.set_files(file)


@pytest.fixture
def page(tab, url, desk):
    opened = tab(url)
    expect(opened.get_by_role("radio")).to_have_count(2)
    return opened


def test_a_scene_survives_a_killed_server_and_exports_in_order(tab, voices, studio, tmp_path):
    port = free_port()
    with server_process(tmp_path, port):
        page = tab(f"http://127.0.0.1:{port}/")
        expect(page.get_by_text("The practice model is speaking")).to_be_visible()
        click(page, "Cast")
        click(page, "Add a speaker")
        page.get_by_label("Voice 3").select_option("Cori")
        expect(page.get_by_role("button", name="Hear Cori")).to_be_visible()
        page.keyboard.press("Escape")

        give_file(page, "Upload a turn", voices["Linda"])
        expect(page.get_by_role("radio", name="Speaker 2")).to_be_checked()
        click(page, "Record a turn")
        expect(page.locator("#record")).to_have_attribute("data-seconds", "3")
        click(page, "Record a turn")
        expect(page.get_by_role("radio", name="Speaker 3")).to_be_checked()
        speak(page, "Please come in.")
        page.keyboard.press("Alt+2")
        speak(page, "The train is late.")  # queued behind the first
        until_quiet(page, 4)
        expect(turns(page).nth(1)).to_contain_text(re.compile("recorded.*Hello there", re.I))

        third, fourth = turns(page).nth(2), turns(page).nth(3)
        text_of(third).fill("Thank you very much.")
        text_of(third).press("Enter")
        expect(third).to_contain_text("Stale: the words have changed")
        click(third, "Again")
        expect(third).to_contain_text(re.compile(r"take \d of \d"))
        until_quiet(page, 4)
        expect(third).not_to_contain_text("Stale")
        from_menu(page, fourth, "Move up")
        expect(third).to_contain_text("The train is late.")
        from_menu(page, turns(page).first, "Delete")
        expect(turns(page)).to_have_count(3)
        click(page, "Undo deletion")
        expect(turns(page)).to_have_count(4)
        from_menu(page, turns(page).nth(1), "Leave out of the export")
        expect(turns(page).nth(1)).to_contain_text("left out of the export")
        before = turns(page).all_text_contents()
    expect(page.get_by_text("The studio can't be reached")).to_be_visible()

    with server_process(tmp_path, port):
        page.reload()
        expect(turns(page)).to_have_text(before)
        click(page, "Export")
        page.get_by_label("Format").select_option("mp3")
        with page.expect_download() as download:
            click(page, "Download")
    assert download.value.suggested_filename == "Untitled.mp3"
    heard = studio.transcriber.transcribe(load_audio(download.value.path())).result()
    script = (
        voices["Linda"].with_suffix(".txt").read_text() + " The train is late. Thank you very much."
    )
    found = compare(script, heard)
    assert (found.missing, found.extra, found.other_words) == ([], [], False)


def test_sound_starts_early_the_next_line_hears_it_and_stop_stops(page, desk, engine, monkeypatch):
    gate = Gate(engine, monkeypatch)
    speak(page, "Good morning my friend, how are you today?")
    gate.allow(35)
    page.wait_for_function("played.length > 0")
    expect(page.get_by_text("real time")).to_be_visible()
    expect(turns(page)).to_contain_text("not spoken yet")
    gate.allow()
    until_quiet(page, 1)
    (first,) = desk.now.takes.values()
    assert sum(page.evaluate("played.map((sound) => sound.samples)")) == first.samples

    speak(page, "Very well.")
    until_quiet(page, 2)
    codes = desk.workspace.files.codes(first.generation.codes, 8).tolist()
    prompt = [list(row[:-1]) for row in gate.batches[-1][0].request.rows]
    assert prompt[prompt.index(codes[0]) :][: len(codes)] == codes
    expect(page.locator("[data-heard=voice]")).to_have_count(2)
    page.get_by_role("button", name="Inspect the prompt").click()
    expect(page.locator(".token").nth(2)).to_have_text("good")
    expect(page.locator("#inspector")).to_contain_text(f"{len(codes)} frames")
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
        const { LivePlayer, unlock } = await import("./studio/static/live.js");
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


def test_bad_input_gets_a_message_and_changes_nothing(page, desk):
    speak(page, " ")
    expect(page.get_by_role("alert")).to_contain_text("no text to speak")
    give_file(page, "Upload a turn", {"name": f"{MARKUP}.mp3", "mimeType": "", "buffer": b"no"})
    expect(page.get_by_text(f"{MARKUP}.mp3 is damaged")).to_be_visible()
    assert desk.now.order == ()


def test_a_recording_that_cannot_be_sent_can_be_saved(page):
    page.route("**/recordings?*", lambda route: route.abort())
    click(page, "Record a turn")
    expect(page.locator("#record")).to_have_attribute("data-seconds", "1")
    click(page, "Record a turn")
    with page.expect_download() as download:
        click(page, "Save the recording")
    assert len(load_audio(download.value.path())) > 20_000


def test_markup_stays_text_everywhere(page, desk, context):
    desk.studio.library.add(desk.workspace, MARKUP, context[1].audio, "Hello")
    desk.edit(edits.rename, MARKUP)
    desk.edit(edits.rename_speaker, 0, MARKUP)
    desk.cast(0, MARKUP)
    desk.edit(edits.insert, Turn(kind="direction", text=MARKUP))
    desk.edit(edits.insert, Turn(text=MARKUP, note=MARKUP))
    expect(text_of(turns(page))).to_have_text([MARKUP] * 2)
    line(page).fill(f"{MARKUP} 5 zebras")
    expect(page.locator("#preview")).to_contain_text(re.compile("five zebras.*spell out: .*zebras"))
    for dialog in ("Cast", "Voices", "Script"):
        click(page, dialog)
        page.keyboard.press("Escape")
    expect(page.locator("#voice-rows input")).to_have_value(MARKUP)
    expect(page.locator("#saved")).to_contain_text(MARKUP)
    assert (page.title(), page.locator("#studio img").count()) == ("CSM Studio", 0)


def test_an_example_reaches_sound_in_one_click_and_plays_in_order(page, desk):
    click(page, "Morning coffee")
    page.wait_for_function("played.length > 0")
    expect(turns(page).first).to_contain_text("practice model")
    page.keyboard.press("Escape")
    expect(page.locator(".pending")).to_have_count(0)
    if page.locator("#render").is_visible():
        page.locator("#render").click()
    expect(page.locator(".wave")).to_have_count(4)
    from_menu(page, turns(page).nth(2), "Play from here")
    for index in (2, 3):
        expect(turns(page).nth(index)).to_have_attribute("aria-current", "true")
    expect(page.locator(".turn[aria-current]")).to_have_count(0)


def test_a_script_a_voice_and_the_saved_list(page, desk, voices):
    click(page, "Voices")
    give_file(page, "Upload a voice", voices["John"])
    page.get_by_label("To second").fill("1.2")
    page.get_by_label("Name", exact=True).fill("Mine")
    expect(page.get_by_label("What is said in that part")).to_have_value(
        re.compile("Hello there.?$")
    )
    page.get_by_label("This is my voice").check()
    click(page, "Save the voice")
    expect(page.get_by_label("Rename Mine")).to_be_visible()
    page.keyboard.press("Escape")
    assert [voice.samples < 40_000 for voice in desk.workspace.voices().values()] == [True]

    click(page, "Script")
    page.get_by_label("The script").fill("Ann: Yes.\n\nWho says this?")
    click(page, "Make these the turns")
    expect(page.get_by_role("alert")).to_contain_text("Line 3")
    script = "Ann: Yes.\r\n[pause]\r\nBob: No.".encode("utf-16")
    give_file(page, "Open a file", {"name": "a.txt", "mimeType": "", "buffer": script})
    expect(page.get_by_label("The script")).to_have_value(re.compile("Bob: No."))
    click(page, "Make these the turns")
    click(page, "Render 2 lines")
    expect(page.locator("#turns .wave")).to_have_count(2)
    until_quiet(page, 3)
    from_menu(page, turns(page).first, "Redo from here")
    expect(page.get_by_text("take 2 of 2")).to_have_count(2)

    click(page, "More actions")
    page.get_by_role("menuitem", name="Duplicate").click()
    expect(page.get_by_label("Title")).to_have_value("Untitled (copy)")
    page.get_by_label("Search").fill("copy bob")
    expect(page.locator("#saved button")).to_have_count(1)
    click(page, "More actions")
    page.get_by_role("menuitem", name="Delete").click()
    expect(page.get_by_label("Title")).to_have_value("Untitled")
    click(page.locator("#toasts"), "Undo")
    expect(page.get_by_label("Title")).to_have_value("Untitled (copy)")


def test_a_second_tab_neither_overwrites_nor_loses_an_edit(page, desk):
    desk.edit(edits.insert, turn := Turn(text="First."))
    text_of(turns(page)).fill("Mine.")
    desk.edit(edits.set_text, turn.id, "Theirs.", "First.")
    text_of(turns(page)).press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("changed this turn to 'Theirs.'")
    expect(text_of(turns(page))).to_have_text("Mine.")
    text_of(turns(page)).press("Enter")
    eventually(lambda: desk.now.turns[turn.id].text == "Mine.")


def test_at_phone_width_everything_fits_and_has_a_name(tab, url, desk):
    desk.edit(edits.insert, Turn(text="word" * 60))
    page = tab(url, viewport={"width": 360, "height": 700}, color_scheme="dark")
    expect(turns(page)).to_have_count(1)
    faults = page.locator(
        "#studio :is(button, input, select, textarea, [role=textbox])"
    ).evaluate_all(
        """(controls) => controls.filter((control) => !control.hidden).filter((control) =>
          control.getBoundingClientRect().right > innerWidth ||
          !(control.ariaLabel || control.labels?.length || control.textContent.trim())
        ).map((control) => control.outerHTML)"""
    )
    assert faults == []


def test_the_page_says_what_speaks_and_what_the_gpu_needs(page, studio, engine, monkeypatch):
    expect(page.locator("#device")).to_contain_text(engine.precision)
    info = replace(studio.models.info, notice="The card is not in use. Mend it so.")
    monkeypatch.setattr(studio.models.synthesizer(), "info", info)
    expect(page.get_by_role("status").get_by_text("Mend it so.")).to_be_visible()


def test_a_speaker_can_have_the_models_own_voice(page, desk):
    click(page, "Cast")
    page.get_by_label("Voice 2").select_option("A fine-tune's own")
    page.get_by_label("Speaker id 2").fill("4")
    page.keyboard.press("Tab")
    eventually(lambda: desk.now.speakers[1].own_voice.speaker_id == 4)
    page.get_by_label("Voice 2").select_option("John")
    expect(page.get_by_label("Speaker id 2")).to_have_count(0)
    assert desk.now.speakers[1].own_voice is None


def test_an_iphones_silent_switch_mutes_nothing_and_recording_still_works(page):
    page.evaluate("navigator.audioSession = { type: 'auto' }")
    speak(page, "Yes.")
    until_quiet(page, 1)
    assert page.evaluate("navigator.audioSession.type") == "playback"
    click(page, "Record a turn")
    expect(page.locator("#record")).to_have_attribute("data-seconds", "1")
    assert page.evaluate("navigator.audioSession.type") == "play-and-record"
    click(page, "Record a turn")
    page.wait_for_function("navigator.audioSession.type === 'playback'")


def test_the_page_tells_of_lost_and_unknown_files(page, desk):
    take = desk.speak("Yes.")
    desk.workspace.files.path(take.audio).rename(desk.workspace.files.folder / f"{'0' * 32}.flac")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("its database doesn't know (1)")
    click(page, "Export")
    page.get_by_label("Format").select_option("project")
    click(page, "Download")
    expect(page.get_by_text("the project lacks take 1 of turn 1")).to_be_visible()
