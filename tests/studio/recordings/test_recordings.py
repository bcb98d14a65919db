import numpy as np
import pytest
import soundfile

from csm_core.audio.level import envelope
from csm_core.errors import CsmError, JobCancelledError
from csm_core.jobs import Jobs
from csm_core.recognition.on_demand import LOADING
from csm_core.recognition.options import WhisperOptions
from csm_core.recognition.transcriber import FILES, Transcriber
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.excerpts import context_words
from csm_core.studio.voices.library import transcript_beside
from csm_core.text.compare import compare
from harness.server import eventually
from tests.support.media import write_media


def transcribed(desk, turn):
    eventually(lambda: not desk.transcribing)
    return desk.now.chosen(turn)


def test_a_recording_is_kept_as_it_came_and_transcribed(desk, context, tmp_path):
    path = write_media(tmp_path / "Memo.M4A", context[1].audio * 0.02, "aac", gains=(1, 0))
    turn = desk.record(0, path)
    desk.speak("Yes.")  # waits for the transcript
    take = transcribed(desk, turn)
    assert desk.now.text_of(turn).lower().startswith("hello there")
    (recording,) = desk.now.recordings.values()
    assert recording.original.endswith(".m4a")
    assert desk.workspace.files.path(recording.original).read_bytes() == path.read_bytes()
    assert desk.audio(take).std() > 0.05


def test_a_long_recording_that_came_with_its_words_gives_an_excerpt_with_its_own_words(
    desk, context, tmp_path
):
    soundfile.write(tmp_path / "long.wav", np.concatenate([t.audio for t in context * 4]), 24_000)
    words = " ".join(turn.text for turn in context * 4).replace("coffee", "Koffie")
    turn = desk.record(0, tmp_path / "long.wav", words)
    take = transcribed(desk, turn)
    end, opening = take.excerpt.samples, context_words(turn, take)
    assert 10 <= end / 24_000 <= 20
    assert envelope(desk.audio(take)[end - 1200 : end + 1200]).max() < -45
    assert (take.text, take.text.startswith(opening), "Koffie" in opening) == (words, True, True)
    assert len(opening.split()) == len(take.excerpt.heard.split())
    assert not compare(context[0].text, take.excerpt.heard).missing
    assert context_words(turn, take.replace(text="A summary.")) == take.excerpt.heard
    assert desk.speak("Yes.").generation.prompt_rows < 450


@pytest.mark.parametrize("kind", ["silence", "hiss", "hum", "knocks"])
def test_whisper_invents_nothing(studio, kind):
    noise = np.random.default_rng(0).normal(0, 0.05, 72_000)
    audio = {
        "silence": 0 * noise,
        "hiss": noise,
        "hum": 0.2 * np.sin(np.arange(72_000) / 40),
        "knocks": noise * np.exp(-(np.arange(72_000) % 14_000) / 600) * 8 + noise / 50,
    }[kind]
    assert studio.transcriber.transcribe(audio.astype(np.float32)).result() == ""


def test_without_whisper_the_transcript_can_be_typed(desk, hub, voices, monkeypatch):
    deaf = desk.studio.transcriber
    for name, value in {"_models": {}, "_last_used": None}.items():
        monkeypatch.setattr(deaf, name, value)
    desk.workspace.change_settings(check=True)
    turn = desk.record(0, voices["John"])
    with pytest.raises(CsmError, match=r"Turn 1 has no transcript. Type what is said"):
        desk.speak("Yes.")
    assert "Whisper can't be loaded" in deaf.status
    desk.edit(edits.set_text, turn.id, transcript_beside(voices["John"]))
    assert desk.speak("Yes.").pieces[0].check is None


@pytest.fixture
def endless_download(hub, tmp_path):
    """The hub has Whisper's small size, and never sends the end of its weights."""
    for name in FILES:
        (tmp_path / name).write_text(name)
    hub.repositories["openai/whisper-small"] = tmp_path
    hub.open.clear()
    return WhisperOptions("small")


def test_closing_does_not_wait_for_whispers_download(hub, endless_download, context):
    jobs = Jobs()
    transcript = Transcriber(jobs).transcribe(context[0].audio, endless_download)
    eventually(lambda: "model.safetensors" in hub.fetched or transcript.is_done)
    jobs.close()
    assert isinstance(transcript.future.exception(0), JobCancelledError)


def test_a_download_holds_up_no_other_transcript(studio, context, request, monkeypatch):
    transcriber, john = studio.transcriber, context[1].audio
    words = transcriber.transcribe(john).result()
    monkeypatch.setattr(transcriber, "_models", transcriber._models.copy())
    monkeypatch.setattr(transcriber, "_last_used", None)
    waiting = transcriber.transcribe(john, request.getfixturevalue("endless_download"))
    (download,) = eventually(lambda: studio.jobs.find(kind=LOADING))
    assert transcriber.transcribe(john).result() == words
    assert (download.title, waiting.is_done) == ("openai/whisper-small", False)
    download.cancel()
    request.getfixturevalue("hub").open.set()
    with pytest.raises(CsmError, match="Its download was cancelled"):
        waiting.result()


def test_a_library_voice_outlives_its_deletion_in_conversations(desk, context):
    library, workspace = desk.studio.library, desk.workspace
    desk.add_voice("Mine", context[1].audio, context[1].text)
    with pytest.raises(CsmError, match="a name that no other voice has"):
        desk.add_voice("john", context[1].audio, "Hello")
    (voice,) = workspace.voices()
    library.rename(workspace, voice, "Ours")
    desk.cast(0, "OURS")
    workspace.set_voice_deleted(voice, True)
    workspace.sweep(9e9)
    assert library.names(workspace) == ["Cori", "John", "Linda"]
    assert desk.now.speakers[0].voice.audio.startswith(desk.speak("Yes.").generation.voice.digest)


def test_a_voice_of_the_longest_length_keeps_its_audio_and_its_typed_words(desk, context):
    workspace = desk.workspace
    speech = context[1].audio[np.flatnonzero(abs(context[1].audio) > 0.05)[0] :][:48_000]
    desk.add_voice("Long", np.resize(speech, 35 * 24_000), "What I typed.")
    (voice,) = workspace.voices().values()
    assert (voice.transcript, voice.samples >= 35 * 24_000) == ("What I typed.", True)
