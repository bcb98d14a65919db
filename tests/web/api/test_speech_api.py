"""The speech API through OpenAI's own client, and Gradio's API through its."""

import base64
import io
import json
import threading
from dataclasses import replace

import httpx
import numpy as np
import openai
import pytest
import soundfile
from gradio_client import Client
from gradio_client.exceptions import AppError

from csm_core import limits, load_audio
from csm_core.model.watermark.detector import detect
from csm_core.recognition.passage import Passage
from csm_core.studio.speech.streaming import STREAMED_LINE
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.synthesis.request import Chunk
from csm_core.web.api.openai import SpeechRequest
from harness.desk import add_voice
from harness.listen import whose_voice
from harness.server import eventually
from tests.support.gate import Gate
from tests.support.media import likeness

LINE = {"model": "tts-1", "input": "Good morning my friend.", "extra_body": {"seed": 1}}


@pytest.fixture
def client(url, studio):
    return openai.OpenAI(base_url=url + "v1", api_key="unused", max_retries=0)


@pytest.fixture
def hear(client, tmp_path):
    def hear(**options):
        content = client.audio.speech.create(**LINE | {"voice": "onyx"} | options).content
        if options.get("response_format") == "pcm":
            return (np.frombuffer(content, "<i2") / 32768).astype(np.float32)
        (tmp_path / "speech").write_bytes(content)
        return load_audio(tmp_path / "speech")

    return hear


def test_every_format_holds_the_same_marked_speech(hear):
    pcm = hear(response_format="pcm")
    assert (whose_voice(pcm), detect(pcm).marked) == ("John", True)
    for kind in ("mp3", "opus", "aac", "flac", "wav"):
        audio = hear(response_format=kind)
        assert len(audio) == pytest.approx(len(pcm), abs=2400)
        assert likeness(audio, pcm) > 0.95


def test_speed_changes_the_length_but_not_the_voice_or_the_mark(hear):
    normal = hear()
    for speed in (0.25, 1.5, 4):
        audio = hear(speed=speed)
        assert len(audio) == pytest.approx(len(normal) / speed, rel=0.08, abs=5000)
        assert (detect(audio).marked, speed == 4 or whose_voice(audio) == "John") == (True, True)


def test_voices_by_name_and_by_context(hear, client, url, studio, context, voices):
    add_voice(studio, studio.owner(), "Mine", context[0].audio, context[0].text)
    assert httpx.get(url + "v1/audio/voices").json() == {
        "voices": [{"id": name, "name": name} for name in ["Cori", "John", "Linda", "Mine"]]
    }
    assert [model.id for model in client.models.list()] == ["practice"]
    assert whose_voice(hear(voice={"id": "mine"})) == "Linda"
    add_voice(studio, studio.owner(), "Onyx", context[0].audio, context[0].text)
    assert whose_voice(hear(voice="onyx")) == "Linda"  # and not John, who stands in for OpenAI's
    turn = {"speaker": 3, "audio": base64.b64encode(voices["Cori"].read_bytes()).decode()}
    assert whose_voice(hear(extra_body={"speaker": 3, "context": [turn], "seed": 1})) == "Cori"


def test_an_input_with_nothing_to_say_is_a_short_silence(hear):
    for text, seconds in {"...": 0.2, " \n": 0.2, "🙂": 0.2, "—": 0.2, "[pause 1.5]": 1.5}.items():
        audio = hear(input=text, response_format="pcm")
        assert (len(audio), audio.any()) == (seconds * 24_000, False)
    assert not hear(input="...", response_format="mp3").any()


def test_server_sent_events(client, hear):
    options = LINE | {"voice": "onyx", "response_format": "pcm", "stream_format": "sse"}
    speech = client.audio.speech.create(**options)
    assert speech.response.headers["x-request-id"].startswith("req_")
    text = speech.text
    *deltas, done = (json.loads(event[6:]) for event in text.strip().split("\n\n"))
    assert done["type"] == "speech.audio.done"
    pcm = b"".join(base64.b64decode(delta["audio"]) for delta in deltas)
    assert len(pcm) == 2 * len(hear(response_format="pcm"))


@pytest.mark.parametrize("kind", ["pcm", "mp3", "opus"])
def test_audio_streams_and_a_caller_that_leaves_frees_its_slot(client, engine, monkeypatch, kind):
    gate = Gate(engine, monkeypatch)
    gate.allow(14)
    create = client.audio.speech.with_streaming_response.create
    with create(**LINE, voice="nova", response_format=kind) as response:
        assert len(next(response.iter_bytes(2000))) == 2000
        (job,) = engine._worker._scheduler.running
    eventually(lambda: job.cancelled, 50)
    gate.allow()


def test_a_caller_that_leaves_before_any_sound_frees_its_slot(client, engine, monkeypatch):
    gate = Gate(engine, monkeypatch)
    with pytest.raises(openai.APITimeoutError):
        client.audio.speech.create(**LINE, voice="nova", timeout=1)
    assert gate.reached.wait(50)
    eventually(lambda: all(job.cancelled for job in engine._worker._scheduler.running), 50)
    gate.allow()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input": ""}, "no words"),
        ({"input": "你好"}, "no words"),
        ({"input": "a" * 5001}, "input: String should have at most 5000"),
        ({"voice": "nobody"}, "no voice called 'nobody'. Choose one of: Cori"),
        ({"speed": 9}, "speed: "),
        ({"response_format": "midi"}, "response_format: "),
        ({"extra_body": {"context": [{"speaker": 0, "audio": "bm8="}]}}, "context.0.audio is dam"),
    ],
    ids=range(7),
)
def test_bad_input(hear, options, message):
    with pytest.raises(openai.BadRequestError) as caught:
        hear(**options)
    assert message in caught.value.body["message"]
    assert caught.value.type == "invalid_request_error"


def test_a_full_queue_and_a_model_that_is_loading(hear, url, studio, engine, monkeypatch):
    scheduler = engine._worker._scheduler
    monkeypatch.setattr(scheduler, "limits", replace(scheduler.limits, slots=0, queue=0))
    with pytest.raises(openai.RateLimitError) as caught:
        hear()
    assert caught.value.response.headers["retry-after"] == "5"

    monkeypatch.setattr(studio.models, "spec", ModelSpec("the/real-one"))
    assert httpx.get(url + "health").json()["ready"] is False
    with pytest.raises(openai.InternalServerError) as caught:
        hear()
    assert caught.value.status_code == 503


def test_gradios_api(url, studio):
    client = Client(url, verbose=False, analytics_enabled=False)
    api = client.view_api(all_endpoints=True, return_format="dict")
    assert ([*api["named_endpoints"]], api["unnamed_endpoints"]) == (
        ["/speak", "/voices", "/spoken_form"],
        {},
    )
    assert client.predict(api_name="/voices") == ["Cori", "John", "Linda"]
    assert client.predict("2nd", api_name="/spoken_form") == "second"
    path = client.predict(text="Good morning my friend.", voice="Cori", api_name="/speak")
    assert whose_voice(load_audio(path)) == "Cori"
    with pytest.raises(AppError, match="no voice called"):
        client.predict("Hello.", "nobody", api_name="/speak")


@pytest.mark.parametrize("kind", ["flac", "wav"])
def test_soundfile_reads_what_is_streamed(client, hear, kind):
    content = client.audio.speech.create(**LINE, voice="onyx", response_format=kind).content
    assert len(soundfile.read(io.BytesIO(content))[0]) == len(hear(response_format="pcm"))


def test_null_is_the_default_and_sampling_is_honoured(url, studio, engine, monkeypatch):
    asked, stream = [], engine.stream
    monkeypatch.setattr(engine, "stream", lambda t, **more: asked.append(more) or stream(t, **more))
    nulls = dict.fromkeys(set(SpeechRequest.model_fields) - {"input"})
    for fields in (nulls, {"temperature": 0, "top_k": 7}):
        answer = httpx.post(url + "v1/audio/speech", json={"input": "Yes."} | fields, timeout=60)
        assert answer.headers["content-type"] == "audio/mpeg"
    assert [(one["temperature"], one["top_k"]) for one in asked] == [(0.9, 50), (0, 7)]


def test_health_says_what_speaks(url, studio, engine):
    health = httpx.get(url + "health").json()
    assert (health["device"], health["precision"]) == (str(engine.device), engine.precision)
    assert (health["slots"], health["notice"]) == (8, engine.notice)


def test_a_caller_that_leaves_during_transcription_cancels_it(client, studio, voices, monkeypatch):
    held, heard = threading.Event(), []
    monkeypatch.setattr(
        studio.transcriber,
        "_hear",
        lambda *_: (heard.append(held.wait(60)), [Passage(0, 1, "Hi")])[1],
    )
    turn = {"speaker": 0, "audio": base64.b64encode(voices["Cori"].read_bytes()).decode()}
    with pytest.raises(openai.APITimeoutError):
        client.audio.speech.create(
            **LINE | {"extra_body": {"context": [turn] * 5}}, voice="", timeout=2
        )
    eventually(lambda: not studio.jobs.find(kind=STREAMED_LINE))
    held.set()
    eventually(lambda: not studio.jobs.find())
    assert len(heard) == 1


def test_a_caller_that_stops_reading_loses_its_line(url, studio, monkeypatch):
    def endless(_):
        while True:
            yield Chunk(np.ones(240_000, np.float32))

    monkeypatch.setattr(limits, "STALLED_SECONDS", 0.5)
    monkeypatch.setattr(studio.models.synthesizer(), "synthesize", endless)
    with httpx.stream(
        "POST", url + "v1/audio/speech", json={"input": "Yes.", "response_format": "pcm"}
    ) as answer:
        assert answer.status_code == 200
        eventually(lambda: not studio.jobs.find(kind=STREAMED_LINE))


def test_a_gradio_caller_that_leaves_frees_its_slot(url, studio, engine, monkeypatch):
    gate, session = Gate(engine, monkeypatch), {"session_hash": "leaver"}
    events = httpx.get(url + "config").json()["dependencies"]
    (index,) = (event["id"] for event in events if event["api_name"] == "speak")
    httpx.post(
        url + "gradio_api/queue/join", json={"data": ["Yes.", "", 1], "fn_index": index} | session
    )
    with httpx.stream("GET", url + "gradio_api/queue/data", params=session):
        assert gate.reached.wait(60)
    eventually(lambda: not studio.jobs.find(kind=STREAMED_LINE), 50)
    gate.allow()


def test_asides_are_not_said_and_a_break_is_silence(hear):
    plain = hear(input="Yes.", response_format="pcm")
    paused = hear(
        input='<speak>[laughs] Yes. <break time="1500ms"/></speak>', response_format="pcm"
    )
    assert np.array_equal(paused, np.pad(plain, (0, 36_000)))
