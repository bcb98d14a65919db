"""Adding a voice through OpenAI's own client."""

import httpx
import openai
import pytest

from csm_core import load_audio
from harness.listen import whose_voice
from harness.server import SharedAddress, free_port, serving


@pytest.fixture
def client(url, studio):
    return openai.OpenAI(base_url=url + "v1", api_key="unused", max_retries=0)


def test_a_voice_is_added_and_then_speaks(client, studio, voices, tmp_path):
    voice = client.audio.voices.create(name="Ann", audio_sample=voices["Cori"], consent="given")
    assert (voice.object, voice.name, studio.voices()[-1]) == ("audio.voice", "Ann", "Ann")
    assert len(voice.text.split()) > 5
    client.audio.speech.create(
        model="csm-1b", voice={"id": voice.id}, input="Good morning, how are you?"
    ).write_to_file(tmp_path / "out.mp3")
    assert whose_voice(load_audio(tmp_path / "out.mp3")) == "Cori"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"consent": " "}, "consent"),
        ({"name": "linda"}, "a name that no other voice has"),
        ({"audio_sample": ("a.wav", b"no sound")}, "a.wav is damaged"),
    ],
)
def test_what_is_refused_adds_nothing(client, studio, voices, changes, message):
    asked = {"name": "Ann", "audio_sample": voices["Cori"], "consent": "given"}
    with pytest.raises(openai.BadRequestError, match=message):
        client.audio.voices.create(**asked | changes)
    assert studio.owner().voices() == {}


def test_a_voice_cannot_be_made_from_a_description(client):
    with pytest.raises(openai.BadRequestError, match="audio_sample"):
        client.audio.voices.create(name="Ann", prompt="A calm narrator", type="prompt")


def test_on_a_shared_host_a_voice_is_its_visitors_alone(studio, voices):
    with serving(studio, SharedAddress(port=free_port())) as url:
        route, ann = url + "v1/audio/voices", {"x-studio-token": "a" * 32}
        form = {
            "data": {"name": "Ann", "consent": "given", "text": "Hello."},
            "files": {"audio_sample": voices["John"].read_bytes()},
        }
        assert httpx.post(route, **form).status_code == 400  # nobody could be told from others
        assert httpx.post(route, **form, headers=ann, timeout=60).json()["text"] == "Hello."
        assert ["Ann" in httpx.get(route, headers=who).text for who in (ann, {})] == [True, False]
