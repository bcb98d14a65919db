"""Times the page in Chromium: opening, an edit, and sound after the first chunk.

python -m tools.measure.page
"""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from playwright.sync_api import Page, expect, sync_playwright

from csm_core import spoken_form
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.values import new_id
from csm_core.studio.studio import Studio
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec
from harness import chromium
from harness.desk import Desk
from harness.server import serving

# From Enter in a turn's text until the frame in which the server's answer is painted.
EDIT = """async (row) => {
    const field = row.querySelector("[contenteditable]");
    const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    field.focus();
    field.textContent = "Other words.";
    field.dispatchEvent(new Event("input"));
    await painted();
    const started = performance.now();
    field.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
    do await painted(); while (!row.textContent.includes("Stale"));
    return performance.now() - started;
}"""


def fill(desk: Desk, turns: int) -> None:
    """Turns that each have a text of their own, and share one take's sound."""
    take = desk.speak("Good morning.")
    with desk.workspace.conversations.land(desk.id) as conversation:
        for number in range(1, turns):
            turn = Turn(speaker=take.speaker, text=f"This is line {number} of the scene.")
            edits.insert(conversation, turn)
            pieces = [take.pieces[0].replace(text=spoken_form(turn.text))]
            edits.add_take(conversation, take.replace(id=new_id(), turn=turn.id, pieces=pieces))


def time_edits(page: Page, url: str, turns: int) -> None:
    started, rows = time.perf_counter(), page.locator("#csm-turns > li")
    page.goto(url)
    expect(rows).to_have_count(turns, timeout=60_000)
    opened, times = time.perf_counter() - started, []
    for number in range(1, 12):
        page.wait_for_timeout(700)
        times.append(rows.nth(turns - number).evaluate(EDIT))
    print(
        f"{turns} turns: open in {opened:.1f} s; an edit shows in {median(times):.0f} ms "
        f"(worst {max(times):.0f})"
    )


def time_sound(page: Page, url: str, studio: Studio) -> None:
    chunks, times, send = list[float](), [], studio.notifier.send

    def noting(*message: Any, **to: Any) -> None:
        chunks.append(time.time())
        send(*message, **to)

    studio.notifier.send = noting
    page.add_init_script(chromium.NOTE_SOUNDS)
    page.goto(url)
    for _ in range(9):
        chunks.clear()
        page.get_by_role("textbox", name="Next line").fill("Good morning my friend.")
        page.evaluate("played.length = 0")
        page.keyboard.press("Enter")
        page.wait_for_timeout(1500)  # looking at the page would slow it
        expect(page.locator("#csm-stop")).to_be_hidden(timeout=60_000)
        times.append(1000 * (page.evaluate("played[0].heard") - chunks[0]))
    print(f"sound after the first chunk: {median(times):.0f} ms (worst {max(times):.0f})")


def main() -> None:
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        studio = Studio(ModelLoader(ModelSpec("practice")), Path(folder))
        studio.models.load()
        browser = playwright.chromium.launch(executable_path=chromium.find(playwright))
        with serving(studio) as url:
            for turns in (20, 200, 2000):
                fill(Desk(studio, studio.owner()), turns)
                with browser.new_page() as page:
                    time_edits(page, url, turns)
            Desk(studio, studio.owner())
            studio.owner().change_settings(check=False)
            time_sound(browser.new_page(), url, studio)
        studio.close()


if __name__ == "__main__":
    main()
