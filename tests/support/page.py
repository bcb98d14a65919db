"""The page, as a person finds their way around it."""

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=document.title=1>${document.title=1}{{value}}"
CUTS = "Split, join or trim…"
DROP = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    const drop = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
    document.querySelector("#csm-root").dispatchEvent(drop);
}"""


def turns(page):
    return page.get_by_role("list", name="Conversation").get_by_role("listitem")


def click(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def go(page, tab):
    page.get_by_role("tab", name=tab).click()


def line(page):
    return page.get_by_role("textbox", name="Next line")


def title(page):
    return page.get_by_label("Title", exact=True)


def script(page):
    return page.locator(".cm-content")


def card(page, name):
    return page.get_by_role("region", name="Cast").get_by_role("group", name=name, exact=True)


def saved_list(page):
    return page.locator("#saved label")


def alert(scope, text):
    return scope.get_by_role("alert").filter(has_text=text)


def ready(page):
    expect(page.locator("#csm-root:not(.loading)")).to_be_attached()
    return page


def speak(page, text):
    line(page).fill(text)
    click(page, "Speak")


def until_quiet(page, count, all_spoken=True):
    expect(turns(page)).to_have_count(count)
    busy = ".csm .pending" + ", #csm-render:visible" * all_spoken
    expect(page.locator(busy)).to_have_count(0)


def choose(page, *items):
    for item in items:
        page.get_by_role("menuitem", name=item, exact=True).click()


def from_menu(page, turn, *items):
    click(turn, "More for this turn")
    choose(page, *items)


def text_of(turn):
    return turn.get_by_role("textbox", name="Text of the turn")


def give_file(page, button, file, scope=None):
    with page.expect_file_chooser() as chooser:
        click(scope or page, button)
    chooser.value.set_files(file)


def drop(page, path):
    page.evaluate(DROP, [path.name, list(path.read_bytes())])


def until_recorded(page, seconds):
    page.wait_for_function(
        "(least) => [...document.querySelectorAll('.recorder:not([hidden]) .seconds')]"
        ".some((shown) => parseInt(shown.textContent) >= least)",
        arg=seconds,
    )


def write_script(page, text):
    go(page, "Script")
    script(page).fill(text)
    expect(page.get_by_text("Unsaved", exact=True)).to_be_visible()
    click(page, "Make these the turns")


def begin_render(page, text):
    write_script(page, text)
    page.locator("#csm-render").click()


def export(page, kind):
    go(page, "Export")
    page.get_by_role("radio", name=kind).check()
    with page.expect_download() as download:
        click(page, "Download")
    return download.value


def log_in(page, name, password):
    page.locator("input[type=text]").fill(name)
    page.locator("input[type=password]").fill(password)
    click(page, "Login")
    ready(page)
