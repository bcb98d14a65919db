"""Times Talk in Chromium, by stage, from the person's last word to the answer's first sound.

python -m tools.measure.talk [--real-shape] [--embedded]

The chat server answers at once, unless the model is the `--embedded` one. At CSM-1B's shape the
weights are random, and each line's codes are forced, as in tools.measure.render.
"""

import argparse
from collections import defaultdict
from itertools import cycle, pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, expect, sync_playwright

from csm_core import Engine, Segment, load_audio
from csm_core.audio.level import MARGIN_SAMPLES, speech_span
from csm_core.bench.standin import write_model
from csm_core.model.config import published_settings
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.studio import Studio
from csm_core.studio.talk.chat_server import ChatServer
from csm_core.studio.voices.library import built_in_voices, transcript_beside
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec
from harness import chromium
from harness.chat import chat_server
from harness.desk import Desk
from harness.room import enter, say_aloud
from harness.server import serving
from tools.measure.render import LINES, force, readings

NOTE_EVENTS = """
    window.events = [];
    window.WebSocket = class extends WebSocket {
      constructor(...given) {
        super(...given);
        this.addEventListener("message", ({ data }) =>
          events.push({ ...JSON.parse(data), pcm: "", at: Date.now() / 1000 }));
      }
    };"""


def utterances() -> list[Audio]:
    """Nine sentences of the practice model's, and the built-in voices' clips."""
    clips = [*built_in_voices().values()]
    context = [Segment(0, transcript_beside(clips[1]), load_audio(clips[1]))]
    with Engine.load("practice", device="cpu") as engine:
        takes = [engine.generate(line, context=context, seed=0).audio for line in LINES[20:29]]
    return [*takes, *map(load_audio, clips)]


def exchange(page: Page, audio: Audio, hushes: bool) -> dict[str, float]:
    _, last = speech_span(audio, "")
    page.evaluate("events.length = played.length = 0")
    ended = say_aloud(page, audio) + (last - MARGIN_SAMPLES) / SAMPLE_RATE
    page.wait_for_timeout(2000)  # looking at the page would slow it
    if hushes:  # the practice model would spell a language model's words for a minute
        page.wait_for_function("played.length > 20", polling=300)
        page.keyboard.press("Escape")
    page.wait_for_function(
        "events.findLast((e) => e.phase)?.phase === 'listening'", polling=300, timeout=200_000
    )
    events, played = page.evaluate("[events, played]")
    words = [event for event in events if event.get("person")]
    gaps = (b["when"] - a["when"] - a["samples"] / SAMPLE_RATE for a, b in pairwise(played))
    return {
        "the transcript": next(e for e in words if e["person"] == words[-1]["person"])["at"]
        - ended,
        "the end of the turn": [e for e in events if e.get("phase") == "thinking"][-1]["at"]
        - ended,
        "the first chunk": next(e for e in events if e["kind"] == "sound")["at"] - ended,
        "the first sound": played[0]["heard"] - ended,
        "gaps in the answer": sum(gap for gap in gaps if gap > 0.001),
    }


def interruption(page: Page, audio: Audio) -> float:
    """From the person's first sound until the answer's is stopped."""
    page.get_by_label("Say it in writing").fill("Go on.")
    page.keyboard.press("Enter")
    page.wait_for_function(
        "events.findLast((e) => e.phase)?.phase === 'speaking'", polling=100, timeout=200_000
    )
    page.evaluate("stops.length = 0")
    began = say_aloud(page, audio) + (speech_span(audio, "")[0] + MARGIN_SAMPLES) / SAMPLE_RATE
    stopped = page.evaluate("stops[0]")
    page.wait_for_function(
        "events.findLast((e) => e.phase)?.phase === 'listening'", polling=300, timeout=200_000
    )
    return stopped - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real-shape", action="store_true")
    parser.add_argument("--embedded", action="store_true")
    options, said, answers = parser.parse_args(), utterances(), cycle(LINES[:12])
    with (
        TemporaryDirectory() as folder,
        sync_playwright() as playwright,
        chat_server(lambda _: next(answers)) as server,
    ):
        if options.real_shape:
            write_model(f"{folder}/model", published_settings())
        model = f"{folder}/model" if options.real_shape else "practice"
        studio = Studio(ModelLoader(ModelSpec(model)), Path(folder))
        studio.models.load()
        if options.real_shape:
            force(engine := studio.models.synthesizer().engine, readings(engine))
        if not options.embedded:
            studio.chat = ChatServer(server.url)
        Desk(studio, studio.owner())
        page = playwright.chromium.launch(executable_path=chromium.find(playwright)).new_page()
        page.add_init_script(chromium.NOTE_SOUNDS + NOTE_EVENTS)
        times = defaultdict(list)
        with serving(studio) as url:
            page.goto(url)
            page.get_by_role("tab", name="Talk").click()
            enter(page)
            page.get_by_role("button", name="Start talking").click()
            expect(page.get_by_text("Listening", exact=True).first).to_be_visible(timeout=200_000)
            for audio in said:
                for stage, seconds in exchange(page, audio, options.embedded).items():
                    times[stage].append(seconds)
            for audio in [] if options.embedded else said[:5]:
                times["an interruption stops it"].append(interruption(page, audio))
            page.close()
        studio.close()
    print(f"utterances of {median(map(len, said)) / SAMPLE_RATE:.1f} s; seconds, as median (worst)")
    for stage, seconds in times.items():
        print(f"{stage}: {median(seconds):.2f} ({max(seconds):.2f})")


if __name__ == "__main__":
    main()
