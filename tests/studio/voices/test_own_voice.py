"""A fine-tune speaks with no reference, under the speaker id that it was trained with."""

from base64 import b64encode
from dataclasses import replace

import httpx
import pytest
from gradio_client import Client

from csm_core import CsmError
from harness.server import serving


@pytest.fixture
def prompts(engine, monkeypatch):
    """For each line that the engine is given, the ids in its context and then its own."""
    seen, stream = [], engine.stream

    def noting(text, *, speaker, context, **options):
        seen.append([*(turn.speaker for turn in context), speaker])
        return stream(text, speaker=speaker, context=context, **options)

    monkeypatch.setattr(engine, "stream", noting)
    return seen


@pytest.fixture
def with_lora(studio, monkeypatch):
    def load():
        for name in ("spec", "_loaded"):
            monkeypatch.setattr(studio.models, name, replace(studio.models.spec, lora="adapter"))

    return load


def test_in_a_conversation(desk, prompts, voices):
    desk.record(0, voices["John"], "Hello there.")
    desk.cast(1, "Cori")
    desk.cast(0, "own:1")
    take = desk.speak("Yes.", 0)
    assert (prompts[0], desk.need(take.turn)) == ([0, 1], "")
    desk.cast(0, "Own: 4")
    assert desk.need(take.turn) == "voice"
    with pytest.raises(CsmError, match="speaker id from 0 to 999"):
        desk.cast(0, "own:four")


def test_in_the_commands(run, prompts, with_lora, tmp_path):
    (tmp_path / "s.txt").write_text("Ann: Yes.\nJohn: No.")
    say = ["say", "Yes.", "--no-check", "--seed", 1, "-o", "out.wav"]
    run(*say)
    run(*say, "--speaker", "own:4")
    run("render", "s.txt", "--voice", "Ann=own:1", *say[2:])
    with_lora()
    run(*say)
    run(*say, "--speaker", "John")
    assert prompts == [[0, 0], [4], [0, 1], [0, 1, 0], [0], [0, 0]]


def test_in_the_apis(studio, prompts, with_lora, voices):
    turn = {"speaker": 4, "text": "Hi.", "audio": b64encode(voices["John"].read_bytes()).decode()}
    with serving(studio) as url:

        def post(**fields):
            asked = {"input": "Yes.", "seed": 1} | fields
            httpx.post(url + "v1/audio/speech", json=asked, timeout=60).raise_for_status()

        post(voice="own:4")
        post(voice="own", speaker=3)
        post(voice="own:4", context=[turn])
        with_lora()
        post()
        post(voice="alloy")
        client = Client(url, verbose=False)
        client.predict(text="Yes.", seed=1, api_name="/speak")
        assert client.predict(api_name="/voices")[0] == "own"
        client.close()
    assert prompts == [[4], [3], [0, 4], [0], [0, 0], [0]]
