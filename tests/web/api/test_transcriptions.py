"""The transcription API through OpenAI's own client."""

from itertools import pairwise

import httpx
import numpy as np
import openai
import pysubs2
import pytest
import soundfile
from openai.types.audio import TranscriptionSegment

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
    assert (verbose.duration, verbose.language) == (len(context[1].audio) / 24_000, "en")
    assert " ".join(segment.text for segment in verbose.segments) == text
    for segment in verbose.segments:  # OpenAI's own model insists on each of its fields.
        assert TranscriptionSegment.model_validate(segment.to_dict()).avg_logprob < 0
    assert [*transcribe(stream=True)][-1].text == text


@pytest.mark.parametrize("noise", [0, 0.003])
def test_captions_and_words_have_the_times_of_the_speech(transcribe, context, tmp_path, noise):
    linda, john = (turn.audio for turn in context)
    audio = np.concatenate([np.zeros(12 * 24_000), linda, np.zeros(4 * 24_000), john])
    audio += np.random.default_rng(0).normal(0, noise, len(audio))
    soundfile.write(path := tmp_path / "late.wav", audio, 24_000)
    linda_stops = 12 + len(linda) / 24_000

    heard = transcribe(path, response_format="verbose_json", timestamp_granularities=["word"])
    assert [word.word for word in heard.words] == heard.text.split()
    hello = next(index for index, word in enumerate(heard.words) if word.word == "Hello")
    times = [heard.words[0].start, heard.words[hello - 1].end, heard.words[hello].start]
    assert times == pytest.approx([12, linda_stops, linda_stops + 4], abs=0.4)
    assert all(word.start <= word.end <= later.start for word, later in pairwise(heard.words))

    captions = pysubs2.SSAFile.from_string(transcribe(path, response_format="srt"))
    assert captions[0].start / 1000 == pytest.approx(12, abs=0.4)
    assert not any(caption.start < 1000 * (linda_stops + 2) < caption.end for caption in captions)


def test_the_language_is_found_among_those_that_are_named(transcribe, german):
    found = transcribe(german, response_format="verbose_json")
    assert (found.language, "Guten Morgen" in found.text) == ("de", True)
    for named, language in [(["fr", "de-AT"], "de"), (["en"], "en")]:
        heard = transcribe(german, response_format="verbose_json", languages=named)
        assert heard.language == language


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"file": ("a.mp3", b"")}, "a.mp3 is damaged, empty"),
        ({"language": "Elvish"}, "no language 'elvish'"),
        ({"response_format": "xml"}, "response_format"),
        ({"timestamp_granularities": ["word"]}, "need the response_format verbose_json"),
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
