"""Speak and Talk in WebKitGTK, by its WebDriver. It needs a display and a sound server.

Recording is left out, since WebKitGTK writes damaged files of its mock microphone.
"""

import os
import subprocess
from contextlib import suppress

import httpx
import pytest

from harness.server import eventually, free_port

MINIBROWSER = os.environ.get("WEBKIT")
pytestmark = pytest.mark.skipif(not MINIBROWSER, reason="WEBKIT names no MiniBrowser")

FIND_CONTROL = """return [...document.querySelectorAll("button, input, textarea")].find(
    (control) => control.offsetWidth && !control.closest("[aria-hidden=true]")
        && (control.ariaLabel || control.textContent).trim() === arguments[0])"""


class Browser:
    """One WebDriver session. Controls are found by their accessible names."""

    def __init__(self, driver):
        self.driver = driver
        arguments = ["--automation", "--enable-mock-capture-devices=true"]
        options = {"webkitgtk:browserOptions": {"binary": MINIBROWSER, "args": arguments}}
        started = driver.post("/session", json={"capabilities": {"alwaysMatch": options}})
        self.session = f"/session/{started.json()['value']['sessionId']}"

    def send(self, command, **fields):
        response = self.driver.post(f"{self.session}/{command}", json=fields)
        assert response.is_success, response.text
        return response.json()["value"]

    def until(self, script, *arguments):
        return eventually(lambda: self.send("execute/sync", script=script, args=arguments))

    def control(self, name):
        (element,) = self.until(FIND_CONTROL, name).values()
        return f"element/{element}"

    def click(self, name):
        self.send(f"{self.control(name)}/click")

    def type(self, name, text):
        self.send(f"{self.control(name)}/value", text=text)


@pytest.fixture
def webkit():
    def is_listening():
        with suppress(httpx.TransportError):
            return driver.get("/status")

    port = free_port()
    with (
        subprocess.Popen(["WebKitWebDriver", f"--port={port}"]) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as driver,
    ):
        try:
            eventually(is_listening)
            browser = Browser(driver)
            yield browser
            driver.delete(browser.session)
        finally:
            process.terminate()


def test_speaking_and_talking(webkit, url, desk, chat):
    webkit.send("url", url=url)
    webkit.until("return Boolean(document.querySelector('#csm-root:not(.loading)'))")
    webkit.type("Next line", "Thank you.")
    webkit.click("Speak")
    eventually(lambda: any(desk.chosen))

    webkit.click("Talk")
    webkit.type("Say it in writing", "Hello.")
    webkit.click("Send")
    eventually(lambda: desk.texts[-2:] == ["Hello.", "Yes."])  # It is stored once it has played.
    webkit.click("Start talking")
    webkit.until("return document.querySelector('.talk meter').value > 0")
