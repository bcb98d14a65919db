import os
import secrets
import signal
import time
from functools import cache
from pathlib import Path
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from huggingface_hub import constants, hf_hub_download
from hypothesis import HealthCheck, settings
from transformers import MimiModel

from csm_core import Segment, bundled, cli, load_audio
from csm_core.cli import options
from csm_core.studio.speech.queued_lines import SPEAKING
from csm_core.studio.studio import Studio
from csm_core.studio.talk.chat_server import ChatServer
from csm_core.studio.voices.library import built_in_voices, transcript_beside
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec
from harness import standin
from harness.chat import chat_server
from harness.desk import Desk
from harness.server import engine_process, free_port
from harness.speakers import speaker_model_folder
from tests.support.hub import MockHub
from tests.support.llama import save_llama_tokenizer

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")

# A shell ignores it in a job that it starts in the background, and subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has a core, and so have its subprocesses
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def weight_cache(tmp_path_factory):
    """Converted stand-ins don't belong in the user's own cache."""
    folder = str(tmp_path_factory.mktemp("weights"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_ASSETS_CACHE", folder)
        patch.setenv("HF_ASSETS_CACHE", folder)
        yield


@pytest.fixture(scope="session", autouse=True)
def speaker_model():
    """Our own export of the speaker model, so that no test needs the hub's."""
    folder = speaker_model_folder()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bundled, "SPEAKER_MODEL", str(folder))
        patch.setenv("CSM_STUDIO_SPEAKER_MODEL", str(folder))
        yield folder


@pytest.fixture(scope="session")
def talk(context, tmp_path_factory):
    """A recording of Linda, John, Linda and John."""
    path = tmp_path_factory.mktemp("talk") / "talk.wav"
    soundfile.write(path, np.concatenate([turn.audio for turn in context * 2]), 24_000)
    return path


@pytest.fixture(scope="session")
def german():
    """A recording of eSpeak NG, which says "Guten Morgen" and a sentence about a train."""
    return Path(__file__).parent / "recognition" / "german.flac"


@pytest.fixture(scope="session")
def mimi_folder():
    hf_hub_download("kyutai/mimi", "config.json")
    return Path(hf_hub_download("kyutai/mimi", "model.safetensors")).parent


@pytest.fixture(scope="session")
def mimi(mimi_folder):
    return MimiModel.from_pretrained(mimi_folder).requires_grad_(False)


@pytest.fixture(scope="session")
def llama_folder(tmp_path_factory):
    return save_llama_tokenizer(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def reference():
    """transformers' CSM, small and random."""
    return standin.reference_model(standin.small_settings()).requires_grad_(False)


@pytest.fixture(scope="session")
def standin_folder(reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("standin")
    return standin.write(folder, standin.small_settings(), standin.tensors_of(reference))


@pytest.fixture(scope="session")
def engine(shared_studio):
    """The practice model at default settings."""
    return shared_studio.models.synthesizer().engine


@pytest.fixture(scope="session")
def voices():
    return built_in_voices()


@pytest.fixture(scope="session")
def context(voices):
    """Linda as speaker 0, and John as speaker 1."""
    return [
        Segment(speaker, transcript_beside(voices[name]), load_audio(voices[name]))
        for speaker, name in enumerate(["Linda", "John"])
    ]


@pytest.fixture
def hub(mimi_folder, monkeypatch, tmp_path):
    """Points huggingface_hub at a mock hub and an empty cache."""
    server = MockHub()
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    impatient = SimpleNamespace(**vars(time) | {"sleep": lambda _: None})
    for module in ("utils._http", "file_download"):
        monkeypatch.setattr(f"huggingface_hub.{module}.time", impatient)
    yield server
    server.stop()


@pytest.fixture(scope="session")
def shared_studio(tmp_path_factory, speaker_model):
    studio = Studio(ModelLoader(ModelSpec("practice")), tmp_path_factory.mktemp("data"))
    studio.models.load()
    yield studio
    studio.close()


@pytest.fixture
def studio(shared_studio, tmp_path, monkeypatch):
    """The practice model and Whisper are loaded once, and each test has its own data folder."""
    monkeypatch.setattr(shared_studio, "folder", tmp_path / "data")
    yield shared_studio
    for job in shared_studio.jobs.find(kind=SPEAKING):
        job.cancel()
        assert job.wait(60)


@pytest.fixture
def desk(studio):
    return Desk(studio, studio.owner())


@pytest.fixture
def unchecked(desk):
    """Switches the checks off, for a test that counts what is spoken. Others keep the default."""
    desk.workspace.change_settings(check=False)


@pytest.fixture(autouse=True)
def seeded_speech(monkeypatch):
    """A line with no seed gets the same one in each run, so that a bad take is no rare accident."""
    monkeypatch.setattr(secrets, "randbits", Random(0).getrandbits)


@pytest.fixture
def run(studio, monkeypatch, tmp_path, capsys):
    """Runs a command in this process, with the practice model that is already loaded."""
    real = options.open_studio
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CSM_STUDIO_MODEL", "practice")
    monkeypatch.setenv("CSM_STUDIO_DATA_DIR", str(studio.folder))
    monkeypatch.setattr(studio, "close", lambda: None)
    monkeypatch.setattr(studio, "chat", studio.chat)  # which `serve` replaces
    monkeypatch.setattr(
        options,
        "open_studio",
        lambda d, *c, **k: (
            studio
            if ModelSpec(*c) == ModelSpec("practice") and not k.get("engine")
            else real(d, *c, **k)
        ),
    )

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as caught:
            cli.main([*map(str, arguments)])
        return caught.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def chat(studio, monkeypatch):
    """The studio's words come from this server, of which it knows that it doesn't think."""
    with chat_server() as server:
        monkeypatch.setattr(studio, "chat", ChatServer(server.url, "tiny", "sk-secret"))
        studio.chat.prepare()
        server.asked.clear()
        yield server


@pytest.fixture(scope="session")
def john(engine, context):
    """Gives a sentence as a person says it."""
    return cache(lambda text: engine.generate(text, speaker=1, context=context, seed=3).audio)


@pytest.fixture(scope="session")
def engine_url():
    """Of a `csm-studio engine` with a login."""
    with engine_process(port := free_port(), "--auth", "ann:s3same"):
        yield f"http://ann:s3same@127.0.0.1:{port}"
