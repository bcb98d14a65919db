"""The tabs that are made of Gradio's components, in Chromium."""

import io
import re
import zipfile

import soundfile
from playwright.sync_api import expect

from csm_core.studio.conversation import speakers
from harness.server import eventually
from tests.support.page import (
    alert,
    card,
    choose,
    click,
    export,
    from_menu,
    give_file,
    go,
    ready,
    script,
    text_of,
    title,
    turns,
    write_script,
)


def drop(page, name, content):
    files = page.evaluate_handle(
        """([name, bytes]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        [name, list(content)],
    )
    page.locator("#csm-root").dispatch_event("drop", {"dataTransfer": files})


def test_a_script_is_refused_at_its_line_and_asks_for_its_cast(page, desk):
    write_script(page, "Ann: Yes.\n\nBob: Hello, {name}.")
    expect(alert(page, "Line 3")).to_be_visible()
    expect(page.locator(".cm-lineNumbers")).to_contain_text("123")
    file = "Ann: Yes.\r\n[pause]\r\nJohn: No.".encode("utf-16")
    give_file(page, "Open a file", {"name": "a.txt", "mimeType": "", "buffer": file})
    expect(script(page)).to_contain_text("John: No.")
    click(page, "Make these the turns")
    expect(page.get_by_text("Who plays Ann?")).to_be_visible()
    click(card(page, "Ann"), "Choose a voice")
    with page.expect_request(re.compile("/shipped/Cori")):
        choose(page, "Hear Cori")
    choose(page, "Cori")
    click(page, "Render 2 lines")
    expect(page.locator(".turn .wave")).to_have_count(2)
    assert [speaker.voice.name for speaker in desk.now.speakers] == ["Cori", "John"]

    project = export(page, "Project").path().read_bytes()
    go(page, "Conversation")
    drop(page, "a.csmstudio", project)
    eventually(lambda: page.wait_for_timeout(1) or desk.id not in page.url)
    expect(turns(page)).to_have_count(3)
    drop(page, "b.md", b"Bob: Dropped.")
    expect(script(page)).to_have_text("Bob: Dropped.")
    give_file(page, "Open a file", {"name": "c.txt", "mimeType": "", "buffer": b"Cy: Other."})
    expect(script(page)).to_have_text("Cy: Other.")
    click(page, "Bring back my own script")
    expect(script(page)).to_have_text("Bob: Dropped.")


def test_a_sheet_is_described_overruled_slowed_and_exported_line_by_line(page, desk):
    write_script(page, "Kennung;Figur;Text\nhi;Cori;Hello.\nbye;John;Good night.")
    expect(alert(page, "does 'Kennung' hold the speakers")).to_be_visible()
    page.get_by_label("A table's columns").fill("speaker=Figur, id=1")
    expect(page.get_by_text("Speakers: Cori (1 line); John (1 line)")).to_be_visible()
    page.get_by_label("Lines are independent").check()
    eventually(lambda: page.wait_for_timeout(1) or desk.now.details.independent)
    click(page, "Make these the turns")
    expect(page.locator("#csm-root").get_by_text("Read as a table")).to_be_visible()
    click(page, "Render 2 lines")
    expect(turns(page).last).to_contain_text(
        "bye · generated · practice model · with the voice alone"
    )

    from_menu(page, turns(page).first, "Speed and level")
    page.get_by_label("Speed of this turn").fill("0.5")
    page.get_by_label("Level of this turn").fill("6")
    with page.expect_response(lambda r: "/timeline" in r.url and "1.99" in r.text()):
        page.keyboard.press("Enter")
    page.evaluate(
        "() => { const play = Audio.prototype.play; Audio.prototype.play = function () {"
        " window.played = this; return play.call(this); }; }"
    )
    click(turns(page).first, "Play or pause this turn")
    page.wait_for_function("window.played?.playbackRate === 0.5 && played.currentTime > 0")

    go(page, "Export")
    page.get_by_role("radio", name="A file for each line").check()
    with zipfile.ZipFile(export(page, "WAV").path()) as archive:
        assert archive.namelist() == ["hi.wav", "bye.wav", "manifest.csv"]
        slowed = soundfile.info(io.BytesIO(archive.read("hi.wav"))).frames
    assert slowed == 2 * desk.chosen[0].samples
    go(page, "Script")
    expect(script(page)).to_contain_text("{hi} Cori: Hello.")


def correct(page, speaker, correction):
    page.get_by_label(speaker).click()
    page.get_by_role("option", name=correction, exact=True).click()
    expect(page.get_by_role("option")).to_have_count(0)


def test_a_scripts_speakers_are_corrected_in_its_preview(page, desk):
    go(page, "Script")
    script(page).fill("VIDEO\nA kettle steams.\n\nVOICE\nGood tea starts with water.")
    expect(page.get_by_text("Doubtful: it stands only once")).to_be_visible()
    correct(page, "VOICE (1 line)", "Leave their lines out")
    correct(page, "VIDEO (1 line)", "Leave their lines out")
    expect(alert(page, "no lines to speak")).to_be_visible()
    correct(page, "VOICE (1 line)", "Merge with Narrator")
    expect(page.get_by_text("Speakers: Narrator (1 line)")).to_be_visible()

    page.reload()
    go(ready(page), "Script")
    expect(page.get_by_label("VIDEO (1 line)")).to_have_value("Leave their lines out")
    click(page, "Make these the turns")
    expect(text_of(turns(page))).to_have_text(["Good tea starts with water."])

    go(page, "Script")
    script(page).fill("Narrator: Good tea starts with water.\nBob: Why?")
    correct(page, "Bob (1 line)", "Is no speaker")
    click(page, "Make these the turns")
    expect(text_of(turns(page))).to_have_text(["Good tea starts with water.", "Bob: Why?"])
    click(page, "Undo script")
    expect(turns(page)).to_have_count(1)
    go(page, "Script")
    click(page, "Bring back my own script")
    expect(script(page)).to_contain_text("Bob: Why?")


def test_the_speakers_of_an_unchanged_script_are_merged(page, desk):
    desk.script("Ann: Yes.\nAnnie: No.")
    go(page, "Script")
    page.get_by_label("Annie (1 line)").focus()
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_text("Left out: Annie: No.")).to_be_visible()
    click(page, "Discard the changes")
    expect(page.get_by_label("Annie (1 line)")).to_have_value("Is a speaker")
    ids = list(desk.now.order)
    correct(page, "Annie (1 line)", "Merge with Ann")
    click(page, "Make these the turns")
    expect(turns(page).last).to_be_visible()
    assert list(desk.now.order) == ids
    assert len({turn.speaker for turn in desk.now.in_order()}) == 1


def test_one_question_gives_bare_lines_to_two_speakers(page, desk):
    go(page, "Script")
    script(page).fill("Hello.\nGood day.")
    expect(page.get_by_text("Speakers: Narrator (2 lines)")).to_be_visible()
    page.get_by_role("radio", name="Two speakers, by turns").check()
    expect(page.get_by_label("Speaker 2 (1 line)")).to_be_visible()
    click(page, "Make these the turns")
    expect(turns(page)).to_have_count(2)
    assert len({turn.speaker for turn in desk.now.in_order()}) == 2


def test_a_scripts_draft_outlasts_a_reload_and_replaces_nothing_unasked(page, desk):
    desk.script("Ann: Yes.")
    go(page, "Script")
    expect(script(page)).to_have_text("Ann: Yes.")
    script(page).fill("Ann: Mine.")
    click(page, "New conversation")
    go(page, "Script")
    expect(script(page)).to_have_text("")
    page.go_back()
    expect(script(page)).to_have_text("Ann: Mine.")
    page.reload()
    go(ready(page), "Script")
    expect(script(page)).to_have_text("Ann: Mine.")
    desk.add_line("Theirs.")
    for _ in range(2):
        click(page, "Make these the turns")
        expect(alert(page, "In conflict")).to_be_visible()
    assert len(desk.now.order) == 2
    click(page, "Keep mine")
    expect(turns(page)).to_contain_text(["Mine."])
    go(page, "Script")
    script(page).fill("Ann: A whim.")
    click(page, "Discard the changes")
    expect(script(page)).to_have_text("Ann: Mine.")


def test_the_script_asks_what_other_words_on_a_recording_mean(page, desk, voices):
    desk.edit(speakers.rename_speaker, desk.speaker(0), "Ann")
    desk.record(0, voices["John"], "Hello there.")
    go(page, "Script")
    expect(script(page)).to_have_text("Ann: Hello there.")
    write_script(page, "Speaker 2: Good night.")
    click(page, "Speak it anew")
    click(page, "Render 1 line")
    expect(turns(page)).to_contain_text("take 2 of 2")


def test_a_voice_is_cut_saved_renamed_deleted_and_restored(page, desk, voices):
    go(page, "Voices")
    give_file(page, "Upload a voice", voices["John"])
    words = page.get_by_label("What is said in that part")
    expect(words).to_have_value(re.compile("Hello there.{9}"))
    page.get_by_label("To second").fill("1.2")
    page.get_by_label("Name", exact=True).fill("Mine")
    expect(words).to_have_value(re.compile("Hello there.?$"))
    words.fill("My own words.")
    page.reload()
    go(ready(page), "Voices")
    page.get_by_label("To second").fill("1.3")
    page.keyboard.press("Enter")
    expect(alert(page, "Whisper now hears “Hello there")).to_be_visible()
    click(page, "Save the voice")
    expect(alert(page, "consent")).to_be_visible()
    page.get_by_label("This is my voice").check()
    page.get_by_role("button", name="Save the voice").dblclick()
    page.get_by_role("radio", name="Mine").check()
    ((key, voice),) = desk.workspace.voices().items()
    assert (voice.transcript, voice.samples < 45_000) == ("My own words.", True)

    name = page.get_by_label("Its name")
    expect(name).to_have_value("Mine")
    name.fill("john")
    name.press("Enter")
    expect(alert(page, "no other voice has")).to_be_visible()
    name.fill("Ours")
    name.press("Enter")
    expect(page.get_by_role("radio", name="Ours")).to_be_checked()
    click(page, "Delete this voice")
    expect(name).to_be_hidden()
    assert desk.workspace.voices() == {}
    page.get_by_role("radio", name="Ours").click()
    eventually(lambda: page.wait_for_timeout(1) or key in desk.workspace.voices())


def test_settings_are_saved_refused_at_their_field_and_follow_other_tabs(page, desk, voices):
    settings, typed = desk.workspace.settings, "SQL = sequel\nno such rule"
    go(page, "Settings")
    page.get_by_role("radio", name="Careful").check()
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    own = page.get_by_label("Pronunciations")
    own.fill(typed)
    click(page, "Sampling ▼")
    expect(alert(page, "line 2 (no such rule)")).to_be_visible()
    page.get_by_label("Seed").fill("-1")
    page.keyboard.press("Enter")
    expect(alert(page, "A seed is a whole number")).to_be_visible()
    page.get_by_label("Seed").fill("7")
    expect(page.get_by_text("Unsaved", exact=True)).to_be_visible()
    page.reload()
    go(ready(page), "Settings")
    expect(own).to_have_value(typed)
    eventually(lambda: page.wait_for_timeout(1) or settings().seed == 7)

    desk.workspace.change_settings(pronunciations={"GIF": "jif"}, task="translate")
    expect(page.get_by_role("radio", name="Translated")).to_be_checked()
    own.fill("SQL = sequel")
    own.blur()
    expect(alert(page, "In conflict. Another tab has changed this to “GIF = jif”")).to_be_visible()
    click(page, "Use theirs")
    expect(own).to_have_value("GIF = jif")
    assert (settings().whisper, settings().pronunciations) == ("small", {"GIF": "jif"})

    click(page, "Sampling ▼")
    page.get_by_label("range slider for Choices").press("ArrowRight")
    eventually(lambda: page.wait_for_timeout(1) or settings().top_k == 51)

    click(page, "Watermark ▼")
    give_file(page, "Check a file for the watermark", voices["John"])
    expect(page.get_by_text("john.flac")).to_be_visible()
    expect(title(page)).to_be_hidden()
