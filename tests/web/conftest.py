import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from harness import chromium
from harness.server import serving
from tests.support.page import ready
from tests.support.relay import Relay

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def browser(playwright, context, tmp_path_factory):
    """Chromium, with John's clip as its microphone."""
    microphone = tmp_path_factory.mktemp("microphone") / "john.wav"
    soundfile.write(microphone, context[1].audio, 24_000)
    return playwright.chromium.launch(
        executable_path=chromium.find(playwright),
        args=[
            "--use-fake-ui-for-media-stream",
            "--use-fake-device-for-media-stream",
            f"--use-file-for-fake-audio-capture={microphone}",
        ],
    )


@pytest.fixture
def tab(browser):
    """Opens a page in a profile of its own. A script error or an outside request fails the test."""
    profiles, errors = [], []

    def open_tab(url, **options):
        profiles.append(browser.new_context(**options))
        page = profiles[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda r: url in r.url or r.url[:5] == "data:" or errors.append(r.url))
        page.add_init_script(chromium.NOTE_SOUNDS)
        page.goto(url)
        return page

    yield open_tab
    for profile in profiles:
        profile.close()
    assert not errors


@pytest.fixture(scope="module")
def url(shared_studio):
    with serving(shared_studio) as address:
        yield address


@pytest.fixture
def page(tab, url, desk):
    return ready(tab(url))


@pytest.fixture
def relay(url):
    """The studio behind a network that can be cut."""
    relay = Relay(url)
    yield relay
    relay.close()
