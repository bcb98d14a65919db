"""Every tab, light and dark, wide and narrow, by axe and by measure."""

import pytest
from playwright.sync_api import expect

from csm_core.studio.conversation import edits
from csm_core.studio.conversation.records import Turn
from harness.server import ROOT
from tests.support.page import alert, click, give_file, go, ready, turns

SERIOUS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 200)}`))"""
MISFITS = """(controls) => controls.filter((control) => {
    const { right, height } = control.getBoundingClientRect();
    const isSmall = control.matches(".csm button:not(.link), .sheet button.lg") && height < 44;
    return height && (right > innerWidth || isSmall);
}).map((control) => control.outerHTML)"""


@pytest.mark.parametrize(("scheme", "width"), [("light", 1200), ("dark", 1200), ("light", 360)])
def test_nothing_serious_and_everything_fits(tab, url, desk, voices, scheme, width):
    options = {"viewport": {"width": width, "height": 900}, "reduced_motion": "reduce"}
    page, found = ready(tab(url, color_scheme=scheme, **options)), []
    page.evaluate((ROOT / "node_modules/axe-core/axe.min.js").read_text("utf-8"))

    def look():
        page.wait_for_function("document.getAnimations().every((one) => !one.transitionProperty)")
        found.extend(page.evaluate(SERIOUS))
        if width < 500:
            found.extend(page.locator("#frame :is(button, input, textarea)").evaluate_all(MISFITS))

    look()
    desk.record(0, voices["Linda"], "Good morning.")
    desk.speak("I have 2 dogs.", 1), desk.speak("Yes.", 0)
    assert desk.orders().compare(desk.now.order[-1]).wait(60)
    desk.add_line("word" * 60)
    for turn in (Turn(kind="pause"), Turn(kind="direction", text="Rain.")):
        desk.edit(edits.insert, turn)
    expect(turns(page)).to_have_count(6)
    turns(page).nth(1).get_by_label("Select this turn").check()
    turns(page).nth(4).get_by_role("textbox").fill("no")
    page.keyboard.press("Enter")
    expect(alert(page, "A pause is")).to_be_visible()
    look()
    assert (
        turns(page).first.evaluate("(row) => getComputedStyle(row, '::before').display") == "block"
    )
    for name in ("Talk", "Script", "Voices", "Export", "Settings"):
        go(page, name)
        if name == "Voices":
            give_file(page, "Upload a voice", voices["John"])
            expect(page.get_by_label("To second")).to_be_visible()
        if name == "Settings":
            click(page, "Sampling ▼")
        look()
    assert sorted(set(found)) == []
