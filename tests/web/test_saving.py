"""What the page shows is what the store holds, or the page says why not. In Chromium."""

import re
from random import Random

import pytest
from playwright.sync_api import expect

from csm_core.studio.conversation import edits
from csm_core.studio.conversation.records import Turn
from harness.server import eventually
from tests.support.page import (
    alert,
    card,
    click,
    from_menu,
    go,
    line,
    ready,
    script,
    speak,
    text_of,
    title,
    turns,
    write_script,
)

PROBLEMS = ".csm .field:has(.message), #csm-orphans .message, .column.field:has([role=alert])"
WRITES = re.compile(r"/studio/forms/\w+/\d")
WORDS_SHOWN = """(all) => all
    .flatMap((one) => [...one.querySelectorAll("input, textarea, .editable, q")])
    .map((field) => field.value ?? field.textContent)"""


def texts(desk):
    return [turn.text for turn in desk.now.in_order()]


def test_each_refusal_appears_at_its_cause(page, desk):
    desk.script("Ann: Yes.\n[pause 1s]\nBob: No.")
    pause = turns(page).nth(1)
    pause.get_by_role("textbox").fill("100")
    page.keyboard.press("Enter")
    expect(alert(pause, "from 0 to 60")).to_be_visible()
    expect(pause).to_contain_text("Unsaved")
    page.keyboard.press("Escape")
    expect(pause.get_by_role("textbox")).to_have_value("1")
    click(page, "Cast")
    click(card(page, "Bob"), "Remove this speaker")
    expect(alert(card(page, "Bob"), "This speaker is needed")).to_be_visible()
    card(page, "Ann").get_by_label("Name of").fill("bob")
    page.keyboard.press("Enter")
    expect(alert(card(page, "Ann"), "a name of their own")).to_be_visible()

    text_of(turns(page).first).click()
    for key in ("End", "Shift+Enter", "A", "Enter"):
        page.keyboard.press(key)
    expect(turns(page).first).to_contain_text("Saved")
    assert texts(desk)[0] == "Yes.\nA"


def test_what_is_typed_during_an_outage_is_marked_and_then_saved(tab, relay, desk):
    desk.speak("Yes.")
    page = ready(tab(relay.url))
    go(page, "Settings")
    relay.cut()
    page.get_by_label("Pronunciations").fill("SQL = sequel")
    page.keyboard.press("Tab")
    expect(page.get_by_text("Unsaved. It is saved when the studio is back.")).to_be_visible()
    go(page, "Conversation")
    title(page).fill("Offline")
    text_of(turns(page)).fill("No.")
    click(turns(page), "Again")
    expect(alert(turns(page), "aren't saved yet, so nothing is spoken")).to_be_visible()
    speak(page, "Hello.")
    expect(alert(page, "Hello. is unsaved")).to_be_visible()
    relay.mend()
    expect(turns(page)).to_have_count(2)
    eventually(lambda: page.wait_for_timeout(1) or desk.workspace.settings().pronunciations)
    assert (desk.now.details.title, texts(desk)) == ("Offline", ["No.", "Hello."])


def test_a_closed_tabs_words_come_back(page, url, desk):
    desk.script("Ann: Yes.")
    page.route("**/fields/*", lambda route: route.abort())
    text_of(turns(page)).fill("Typed.")
    page.get_by_role("radio", name="Speaker 2").check()
    line(page).fill("A draft.")
    page.goto("about:blank")
    (another := page.context.new_page()).goto(url)
    expect(line(another)).to_have_value("A draft.")
    expect(another.get_by_role("radio", name="Speaker 2")).to_be_checked()
    eventually(lambda: another.wait_for_timeout(1) or texts(desk) == ["Typed."])


def test_nothing_is_replaced_unless_the_person_chooses_so(page, desk):
    desk.edit(edits.insert, turn := Turn(speaker=desk.speaker(0), text="First."))
    text_of(turns(page)).fill("Mine.")
    desk.edit(edits.set_text, turn.id, "Theirs.")
    for _ in range(2):
        text_of(turns(page)).press("Enter")
        expect(alert(turns(page), "changed this to “Theirs.”")).to_be_visible()
    page.reload()
    expect(turns(page)).to_contain_text(re.compile("Mine.*In conflict"))
    assert texts(desk) == ["Theirs."]
    click(page, "Keep mine")
    eventually(lambda: page.wait_for_timeout(1) or texts(desk) == ["Mine."])

    text_of(turns(page)).fill("Orphaned.")
    desk.edit(edits.delete, turn.id)
    click(
        alert(page, "Orphaned. is unsaved. That turn has been deleted"), "Move it to the next line"
    )
    expect(line(page)).to_have_value("Orphaned.")


def test_undo_takes_the_tabs_own_step_and_a_deleted_conversation_comes_back(page, tab, url, desk):
    with desk.workspace.conversations.land(desk.id) as conversation:
        for text in ("One.", "Two."):
            edits.insert(conversation, Turn(speaker=conversation.speakers[0].id, text=text))
    other = ready(tab(url))
    for one, index, text in ((page, 0, "Mine."), (other, 1, "Theirs.")):
        text_of(turns(one).nth(index)).fill(text)
        one.keyboard.press("Enter")
        expect(turns(one).nth(index)).to_contain_text("Saved")
    click(page, "Undo text edit")
    expect(text_of(turns(other))).to_have_text(["One.", "Theirs."])

    from_menu(page, turns(page).first, "Delete")
    click(page.get_by_role("status").filter(has_text="Turn deleted"), "Undo")
    expect(turns(page)).to_have_count(2)
    click(page, "Undo text edit")
    expect(alert(page, "(text edit) was made in another tab")).to_be_visible()

    line(other).fill("Typed here.")
    click(page, "Delete")
    for one in (other, page):
        expect(one.get_by_text("This conversation has been deleted")).to_be_visible()
    other.keyboard.press("Enter")
    expect(alert(other, "Restore it first")).to_be_visible()
    page.keyboard.press("Control+z")
    expect(text_of(turns(other))).to_have_text(["One.", "Theirs."])
    expect(line(other)).to_have_value("Typed here.")


def type_at_the_end(page, box, text, meanwhile=lambda: None):
    """Return whether the text got into the box. It can't if another tab deletes the turn first."""
    element = box.element_handle()
    element.evaluate("(box) => box.addEventListener('input', () => { box.hadInput = true })")
    element.evaluate("(box) => { box.hadInput = false; box.focus() }")
    page.keyboard.press("Control+End")
    meanwhile()
    page.keyboard.insert_text(text)
    had_input, is_on_the_page = element.evaluate("(box) => [box.hadInput, box.isConnected]")
    assert had_input or not is_on_the_page
    return had_input


def test_keys_pressed_just_after_a_turn_is_deleted_elsewhere_reach_no_other_turn(page, desk):
    desk.script("Ann: One.\nBob: Two.")
    expect(turns(page)).to_have_count(2)

    def delete():
        desk.edit(edits.delete, desk.now.order[0])
        expect(turns(page)).to_have_count(1)

    assert not type_at_the_end(page, text_of(turns(page).first), " More.", meanwhile=delete)
    expect(text_of(turns(page))).to_have_text(["Two."])


@pytest.mark.parametrize("seed", [1, 7])
def test_two_tabs_with_random_edits_reloads_and_outages(tab, relay, desk, seed):
    """Each edit adds a word of its own, and nothing takes one away but a deletion that saw it."""
    desk.script("Ann: 1\nBob: 2\nAnn: 3")
    pages = [ready(tab(relay.url, viewport={"width": 1100, "height": 1600})) for _ in range(2)]
    random, typed = Random(seed), []

    def words():
        now = desk.now
        settings = " ".join(desk.workspace.settings().pronunciations)
        return {*" ".join([now.details.title, settings, *(t.text for t in now.in_order())]).split()}

    for number in range(60):
        page, word = random.choice(pages), f"w{number}"
        action = random.choice(
            ["text"] * 5
            + ["title", "line", "setting", "move", "delete", "reload", "network", "network"]
        )
        place, ends = random.random(), random.random() < 0.7
        rows = turns(page).all()
        row = rows[int(place * len(rows))]
        if action in ("text", "title", "setting"):
            go(page, "Settings") if action == "setting" else None
            box = {"text": text_of(row), "title": title(page)}.get(
                action, page.get_by_label("Pronunciations")
            )
            if type_at_the_end(page, box, f"\n{word} = a" if action == "setting" else f" {word}"):
                typed.append((page, word))
            if action == "setting":
                go(page, "Conversation")
            elif ends:
                page.keyboard.press("Enter")
        elif action == "line":
            speak(page, word)
            typed.append((page, word))
        elif action == "move":
            from_menu(page, rows[0], "Move down")
        elif action == "delete" and len(desk.now.order) > 3:
            from_menu(page, row, "Delete")
        elif action == "reload" and relay.is_up:
            page.reload()
            ready(page)
        elif action == "network":
            relay.cut() if relay.is_up else relay.mend()
    relay.mend()

    for page in pages:
        line(page).focus()
        expect(page.locator("#csm-status")).to_contain_text("is speaking")
        expect(page.get_by_text(re.compile("when the studio is back|Saving…"))).to_have_count(0)
        expect(page.locator(".note").get_by_text("Unsaved", exact=True)).to_have_count(0)
    told = {}
    for page in pages:  # each problem shows the person their words, and they let them go
        go(page, "Settings")
        told[page] = " ".join(page.locator(PROBLEMS).evaluate_all(WORDS_SHOWN)).split()
        if (theirs := page.get_by_role("button", name="Use theirs")).count():
            theirs.click()
        go(page, "Conversation")
        while (offer := page.get_by_role("button", name=re.compile("Use theirs|Discard"))).count():
            offer.first.click()
    with desk.workspace._database.read() as db:  # a deleted turn's words are in its step of undo
        deleted = " ".join(
            v
            for (v,) in db.execute(
                "SELECT value FROM history JOIN reversals USING (step) WHERE label = 'deletion'"
            )
        )
    stored = words() | set(re.findall(r"w\d+", deleted))
    assert [word for page, word in typed if word not in stored and word not in told[page]] == []
    assert len(stored) > len(typed) / 2
    for page in pages:
        expect(text_of(turns(page))).to_have_text(texts(desk))
        expect(title(page)).to_have_value(desk.now.name)
        go(page, "Settings")
        rules = [f"{word} = a" for word in desk.workspace.settings().pronunciations]
        expect(page.get_by_label("Pronunciations")).to_have_value(
            re.compile(r"^\s*" + r"\s+".join(rules) + "$")
        )


def test_what_is_typed_before_the_forms_script_has_come_stays(tab, url, desk):
    page, held = tab(url), []
    page.goto("about:blank")  # so that the request which is held is the next page's
    page.route("**/forms.js", lambda route: held.append(route))
    page.goto(url)
    go(ready(page), "Settings")
    (box := page.get_by_label("Pronunciations")).fill("SQL = sequel")
    assert box.evaluate("(box) => box.matches('#field-settings-1 [data-testid=textbox]')")
    eventually(lambda: page.wait_for_timeout(1) or held)
    held[0].continue_()
    page.keyboard.press("Tab")
    eventually(lambda: page.wait_for_timeout(1) or desk.workspace.settings().pronunciations, 20)
    expect(box).to_have_value("SQL = sequel")


TYPE_WHEN_IT_APPEARS = """(selector) => {
    const observer = new MutationObserver(() => {
        const box = document.querySelector(selector);
        if (!box) return;
        observer.disconnect();
        queueMicrotask(() => {
            box.focus();
            document.execCommand("selectAll");
            document.execCommand("insertText", false, "2");
        });
    });
    observer.observe(document.body, { childList: true, subtree: true });
}"""


SOME_FRAMES = """async () => {
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
}"""


def test_what_is_typed_the_moment_a_field_appears_stays(page, desk):
    page.evaluate(TYPE_WHEN_IT_APPEARS, "#field-settings-1 textarea")
    go(page, "Settings")
    expect(page.get_by_text("Unsaved", exact=True)).to_be_visible()
    page.evaluate(
        "() => { requestAnimationFrame = (then) => setTimeout(then, 300) }"
    )  # slow frames
    page.evaluate(TYPE_WHEN_IT_APPEARS, "[aria-label='number input for Variety']")
    click(page, "Sampling ▼")
    expect(page.locator("#field-settings-5")).to_contain_text("Unsaved")
    page.evaluate(SOME_FRAMES)  # Gradio would reset the field in the first of them.
    page.keyboard.press("Enter")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    expect(page.get_by_label("Pronunciations")).to_have_value("2")
    assert desk.workspace.settings().temperature == 2


@pytest.mark.parametrize("then", ["", "\nAnn:  Bye."])
def test_a_save_whose_answer_is_lost_is_no_conflict(page, desk, then):
    def lose(route):
        response = route.fetch()
        route.fulfill(response=response) if is_mended else route.abort()

    is_mended = False
    page.route(WRITES, lose)
    write_script(page, "Ann:  Hello.")
    expect(page.get_by_text("when the studio is back")).to_be_visible()
    eventually(lambda: page.wait_for_timeout(1) or desk.texts)
    script(page).fill("Ann:  Hello." + then)
    is_mended = True
    page.get_by_text("Make these the turns").dispatch_event("click")  # a retry may have hidden it
    expect(text_of(turns(page))).to_have_text(["Hello.", "Bye."][: 1 + bool(then)])
    page.unroute_all(behavior="ignoreErrors")


def test_an_overtaken_save_does_not_undo_the_later_one(page, desk):
    def give_up_on(route):
        delayed.append(route.request)
        route.abort()

    delayed = []
    go(page, "Settings")
    click(page, "Sampling ▼")
    page.route(WRITES, give_up_on)
    variety = page.get_by_label("number input for Variety")
    variety.fill("1.5")
    variety.press("Enter")
    expect(page.get_by_text("when the studio is back")).to_be_visible()
    variety.fill("1.25")
    expect(page.get_by_text("Unsaved", exact=True)).to_be_visible()
    page.unroute(WRITES)
    variety.press("Enter")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert delayed[0].post_data_json["value"] == 1.5
    assert page.request.fetch(delayed[0]).status == 409
    assert desk.workspace.settings().temperature == 1.25
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()


@pytest.mark.parametrize("older", ["Ann: Hello.", "Ann & Bob: Refused."])
def test_an_answer_about_older_words_does_not_hide_that_newer_are_unsaved(page, desk, older):
    held = []
    page.route(WRITES, lambda route: held.append(route), times=1)
    write_script(page, older)
    eventually(lambda: page.wait_for_timeout(1) or held)
    script(page).fill("Ann: Newer.")
    expect(page.get_by_text("Unsaved", exact=True)).to_be_visible()
    held[0].continue_()
    page.get_by_label("Lines are independent").check()  # It is sent after that answer has come.
    expect(page.locator("#field-lines-0")).to_contain_text("Saved")
    expect(page.get_by_text("Unsaved", exact=True)).to_be_visible()
    expect(script(page)).to_have_text("Ann: Newer.")
    click(page, "Make these the turns")
    expect(text_of(turns(page))).to_have_text(["Newer."])


def test_a_late_read_replaces_neither_a_draft_nor_what_has_been_saved_since(page, desk):
    def hold(route):
        held.append((route, route.fetch()))

    held = []
    page.route("**/studio/forms/settings?*", hold)
    go(page, "Settings")
    eventually(lambda: page.wait_for_timeout(1) or held)
    (box := page.get_by_label("Pronunciations")).fill("SQL = sequel")
    page.get_by_role("radio", name="Careful").check()
    expect(page.get_by_text("Saved", exact=True)).to_have_count(2)
    box.fill("GIF = jif")
    route, outdated = held[0]
    with page.expect_event("requestfinished", lambda request: request == route.request):
        route.fulfill(response=outdated)
    page.evaluate(SOME_FRAMES)
    expect(page.get_by_role("radio", name="Careful")).to_be_checked()
    expect(box).to_have_value("GIF = jif")
    box.press("Escape")
    expect(box).to_have_value("SQL = sequel")
    page.unroute_all(behavior="ignoreErrors")


def test_a_turn_that_is_changed_back_after_a_lost_answer_is_saved_so(page, desk):
    def lose(route):
        route.fetch()
        route.abort()

    desk.script("Ann: Yes.")
    expect(text_of(turns(page))).to_have_text("Yes.")
    page.route("**/fields/*", lose)
    for words in ("No.", "Yes."):
        text_of(turns(page)).fill(words)
        text_of(turns(page)).blur()
        eventually(lambda words=words: page.wait_for_timeout(1) or texts(desk) == [words], 20)
    page.unroute_all(behavior="ignoreErrors")
    expect(turns(page)).to_contain_text("Saved")


def test_a_field_that_is_changed_back_after_a_lost_answer_is_saved_so(page, desk):
    def lose(route):
        route.fetch()
        route.abort()

    go(page, "Settings")
    page.route(WRITES, lose)
    (box := page.get_by_label("Pronunciations")).fill("SQL = sequel")
    box.blur()
    expect(page.get_by_text("when the studio is back")).to_be_visible()
    eventually(lambda: page.wait_for_timeout(1) or desk.workspace.settings().pronunciations)
    box.fill("")
    box.blur()
    eventually(lambda: page.wait_for_timeout(1) or not desk.workspace.settings().pronunciations, 20)
    page.unroute_all(behavior="ignoreErrors")


@pytest.mark.parametrize("is_saved", [False, True])
def test_typing_on_a_page_that_is_still_loading_replaces_nothing_unseen(page, desk, is_saved):
    go(page, "Settings")
    (box := page.get_by_label("Pronunciations")).fill("one = a")
    if is_saved:
        box.blur()
    expect(page.get_by_text("Saved" if is_saved else "Unsaved", exact=True)).to_be_visible()
    held = []
    page.route("**/forms.js", lambda route: held.append(route))
    page.reload()
    go(ready(page), "Settings")
    box.fill("two = b")
    eventually(lambda: page.wait_for_timeout(1) or held)
    held[0].continue_()
    expect(box).to_have_value("two = b" if is_saved else "one = a\ntwo = b")
    box.blur()
    expect(page.get_by_text("In conflict" if is_saved else re.compile("^Saved"))).to_be_visible()
    assert "one" in desk.workspace.settings().pronunciations


def test_a_script_pasted_as_its_tab_reopens_stays(page, desk):
    for number in range(8):
        write_script(page, f"Ann: Line {number}.")
        expect(text_of(turns(page))).to_have_text([f"Line {number}."])


def test_an_unchanged_script_can_be_read_another_way(page, desk):
    desk.script("Ann: One.")
    go(page, "Script")
    expect(script(page)).to_contain_text("Ann: One.")
    page.get_by_label("Read it as").click()
    page.get_by_role("option", name="prose").click()
    click(page, "Make these the turns")
    expect(text_of(turns(page))).to_have_text(["Ann: One."])


def test_a_character_is_chosen_or_typed_and_outlasts_a_reload(page, desk):
    go(page, "Talk")
    click(page, "Sceptic")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert desk.workspace.settings().character == "A dry-witted sceptic"
    page.get_by_label("Character").fill("A pirate")
    expect(page.get_by_text("Unsaved", exact=True)).to_be_visible()
    page.reload()
    go(ready(page), "Talk")
    expect(page.get_by_label("Character")).to_have_value("A pirate")


def test_a_form_whose_script_was_cut_off_saves_once_the_studio_is_back(page, desk):
    page.route("**/forms.js*", lambda route: route.abort())
    with page.expect_event("requestfailed", lambda request: "forms.js" in request.url):
        page.reload()
    go(ready(page), "Settings")
    (box := page.get_by_label("Pronunciations")).fill("SQL = sequel")
    page.unroute("**/forms.js*")
    box.blur()
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert desk.workspace.settings().pronunciations == {"SQL": "sequel"}
