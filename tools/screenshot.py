"""Makes a short scene with the practice model, and takes the README's screenshot of it.

python -m tools.screenshot
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import expect, sync_playwright

from csm_core.studio.conversation import edits, speakers
from csm_core.studio.studio import Studio
from csm_core.studio.voices.library import built_in_voices
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec
from harness import chromium
from harness.desk import Desk
from harness.server import ROOT, serving


def make_scene(studio: Studio) -> None:
    Desk(studio, studio.owner()).edit(edits.rename, "Lesson 3: at the station")
    desk = Desk(studio, studio.owner())
    desk.workspace.change_settings(check=True)
    desk.edit(edits.rename, "Morning coffee")
    desk.edit(speakers.add_speaker, "Cat")
    for number, name in enumerate(["Ann", "Bob"]):
        desk.edit(speakers.rename_speaker, desk.speaker(number), name)
    desk.cast(1, "John")
    desk.cast(2, "Cori")
    desk.record(0, built_in_voices()["Linda"])
    desk.speak("Thank you. It was a very long week.", 1, seed=11)
    desk.speak(turn=desk.now.order[-1], seed=12)
    desk.speak("I have 2 children.", 2, seed=5)
    desk.orders(seed=5).compare(desk.now.order[-1]).wait()


def main() -> None:
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        studio = Studio(ModelLoader(ModelSpec("practice")), Path(folder))
        studio.models.load()
        make_scene(studio)
        browser = playwright.chromium.launch(executable_path=chromium.find(playwright))
        page = browser.new_page(viewport={"width": 1180, "height": 720})
        with serving(studio) as url:
            page.goto(url)
            page.get_by_role("textbox", name="Next line").fill("We can meet at 10.")
            expect(page.get_by_text("Said as: We can")).to_be_visible()
            page.screenshot(path=ROOT / "assets" / "screenshot.png")
            browser.close()
        studio.close()


if __name__ == "__main__":
    main()
