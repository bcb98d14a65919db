"""Our components in Blocks apps that aren't ours, and a tab that isn't."""

import re

import gradio as gr
from playwright.sync_api import expect

from csm_core import load_audio
from csm_core.web.address import Address
from csm_core.web.components import Recorder
from csm_core.web.server import running
from harness.server import ROOT, free_port
from tests.support.page import alert, click, go, ready, speak, until_quiet, until_recorded


def test_the_recorder_needs_nothing_of_the_studio(tab):
    with gr.Blocks(analytics_enabled=False) as app:
        recorder, length = Recorder(sentence="Say ${1 + 1}."), gr.Textbox(label="Seconds")
        recorder.stop_recording(lambda path: len(load_audio(path)) // 24_000, recorder, length)
    theme = gr.themes.Base(font=["system-ui"], font_mono=["monospace"])
    _, url, _ = app.launch(
        server_port=free_port(), theme=theme, ssr_mode=False, prevent_thread_lock=True
    )
    try:
        page = tab(url)
        click(page, "Record")
        expect(page.get_by_text("Say ${1 + 1}.")).to_be_visible()
        until_recorded(page, 2)
        click(page, "Stop recording")
        expect(page.get_by_label("Seconds")).to_have_value(re.compile("[1-9]"))
        page.close()
    finally:
        app.close(verbose=False)


def test_the_manuals_apps_work(tab, desk, monkeypatch):
    builds = []
    monkeypatch.setattr("csm_core.web.server.serve", lambda _, __, build: builds.append(build))
    for code in re.findall(
        r"(?s)```python\n(.*?)```", (ROOT / "docs/extending.md").read_text("utf-8")
    ):
        exec(code, {})
    own_app, added_tab, added_field = builds

    with running(desk.studio, Address(port=free_port()), own_app) as app:
        page = ready(tab(app.local_url))
        speak(page, "Good morning.")
        until_quiet(page, 1)
        expect(page.get_by_label("Open conversation")).to_have_value(desk.id)
        page.close()
    with running(desk.studio, Address(port=free_port()), added_tab) as app:
        go(page := ready(tab(app.local_url)), "Words")
        expect(page.get_by_label("Words so far")).to_have_value("2")
        page.close()
    with running(desk.studio, Address(port=free_port()), added_field) as app:
        page = ready(tab(app.local_url))
        go(page, "Episode")
        title = page.get_by_label("The episode's title")
        title.fill("One")
        title.press("Enter")
        expect(alert(page, "Begin the title with")).to_be_visible()
        title.fill("Episode one")
        title.press("Enter")
        expect(page.get_by_text("Saved", exact=True)).to_be_visible()
        assert desk.now.details.title == "Episode one"
        page.close()


def test_the_manuals_kind_of_job_works(tab, desk, voices, monkeypatch):
    builds = []
    monkeypatch.setattr("csm_core.web.server.serve", lambda _, __, build: builds.append(build))
    (code,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/jobs.md").read_text("utf-8"))
    exec(code, {})
    desk.record(0, voices["John"], "Hello.")
    with running(desk.studio, Address(port=free_port()), builds[0]) as app:
        go(page := ready(tab(app.local_url)), "Length")
        click(page, "Measure")
        seconds = round(desk.chosen[0].samples / 24_000)
        expect(page.get_by_label("Seconds of sound")).to_have_value(str(seconds))
        page.close()
