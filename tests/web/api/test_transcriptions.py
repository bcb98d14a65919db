"""The transcription API through OpenAI's own client."""

import httpx
import openai
import pytest

from csm_core import limits


@pytest.fixture
def transcribe(url, studio, voices):
    client = openai.OpenAI(base_url=url + "v1", api_key="unused", max_retries=0)
    return lambda file=voices["John"], **options: client.audio.transcriptions.create(
        model="whisper-1", file=file, **options
    )


def test_each_kind_of_answer(transcribe, context):
    text = transcribe(language="en-US", prompt="ignored").text
    assert text.startswith("Hello there")
    assert transcribe(response_format="text").strip() == text
    verbose = transcribe(response_format="verbose_json")
    assert verbose.duration == verbose.segments[-1].end == len(context[1].audio) / 24_000
    assert transcribe(response_format="srt").startswith("1\n00:00:00,000 --> ")
    assert [*transcribe(stream=True)][-1].text == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"file": ("a.mp3", b"")}, "a.mp3 is damaged, empty"),
        ({"language": "Elvish"}, "no language 'elvish'"),
        ({"response_format": "xml"}, "response_format"),
        ({"timestamp_granularities": ["word"]}, "by segment only"),
    ],
)
def test_a_bad_request(transcribe, options, message):
    with pytest.raises(openai.BadRequestError, match=message):
        transcribe(**options)


def test_no_form_and_too_large_a_file(transcribe, url, monkeypatch):
    assert "multipart" in httpx.post(url + "v1/audio/transcriptions", json={}).text
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 1000)
    with pytest.raises(openai.APIStatusError, match="larger than"):
        transcribe(("a.wav", bytes(2000)))
