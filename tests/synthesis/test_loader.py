import shutil
import threading
import weakref

import pytest
import torch

from csm_core import CsmError
from csm_core.engine import engine as engine_module
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec
from harness.server import eventually


@pytest.fixture
def models(hub, mimi_folder, monkeypatch):
    monkeypatch.setattr("csm_core.engine.engine.DEFAULT_CODEC", str(mimi_folder))
    models = ModelLoader(ModelSpec("some/csm-1b"))
    yield models
    models.close()


def test_the_practice_model_serves_until_a_retry_succeeds(models, hub, standin_folder):
    with pytest.raises(CsmError, match="still loading"):
        models.synthesizer()
    hub.gated.add("some/csm-1b")
    models.start()
    eventually(lambda: models.status().state != "loading")
    assert (models.ready, models.status().state) == (False, "failed")
    assert "Accept its terms" in models.status().detail
    assert models.info.id.name == "practice"
    with pytest.raises(CsmError, match="Accept its terms"):
        models.chosen_synthesizer()

    hub.gated.clear()
    hub.repositories["some/csm-1b"] = standin_folder
    hub.open.clear()
    models.start()
    while not (status := models.status()).fraction:
        assert status.state == "loading"
        threading.Event().wait(0.01)
    assert "Downloading some/csm-1b (model.safetensors)" in status.detail
    assert status.speaking_with == "practice"

    hub.open.set()
    eventually(lambda: models.status().state != "loading")
    assert (models.ready, models.info.id.name) == (True, "some/csm-1b")


def test_a_switch_brings_the_repositorys_voices(models, standin_folder, voices, tmp_path):
    folder = shutil.copytree(standin_folder, tmp_path / "tuned")
    (folder / "prompts").mkdir()
    shutil.copy(voices["John"], folder / "prompts" / "conversational_a.wav")
    models.switch(str(folder), None)
    eventually(lambda: models.status().state != "loading")
    assert [*models.prompts] == ["Conversational A"]

    models.switch("no/such-model", None)
    eventually(lambda: models.status().state != "loading")
    assert (models.status().state, models.status().speaking_with) == ("failed", str(folder))
    assert (models.spec.model, models.chosen_synthesizer().info.id.name) == (str(folder),) * 2


def test_a_download_can_be_left_for_another_model(models, hub, standin_folder):
    hub.repositories["some/csm-1b"], chosen = standin_folder, []
    models.on_chosen = chosen.append
    hub.open.clear()
    models.start()
    eventually(lambda: "model.safetensors" in hub.fetched)
    models.keep()
    assert (models.status().state, [spec.model for spec in chosen]) == ("ready", ["practice"])
    hub.open.set()
    eventually(lambda: all(thread.name != "csm-loader" for thread in threading.enumerate()))
    assert models.chosen_synthesizer().info.id.name == "practice"


def test_a_switch_holds_one_model_at_a_time(models, standin_folder, tmp_path, monkeypatch):
    def switch(folder):
        models.switch(str(folder), None)
        eventually(lambda: models.status().state != "loading")
        return models.status()

    def load_if_there_is_room(config, stored, *how):
        if config.codebooks == 32:  # not the practice model
            if "huge" in str(stored.files[0]) or any(table() is not None for table in tables):
                raise torch.OutOfMemoryError
            tables.append(weakref.ref((weights := load(config, stored, *how))["text_table"]))
            return weights
        return load(config, stored, *how)

    tables, load = [], engine_module.load_weights
    monkeypatch.setattr(engine_module, "load_weights", load_if_there_is_room)
    other, huge = (shutil.copytree(standin_folder, tmp_path / name) for name in ("other", "huge"))
    assert switch(standin_folder).state == "ready"

    speaking = models.synthesizer()
    models.switch(str(other), None)
    eventually(lambda: models.status().speaking_with is None)
    assert len(speaking.engine.generate("a", max_seconds=0.4).codes) == 5  # its lines go on
    del speaking
    eventually(lambda: models.status().state != "loading")
    assert (models.status().state, models.info.id.name) == ("ready", str(other))

    status = switch(huge)
    assert ("doesn't fit" in status.detail, status.speaking_with) == (True, str(other))
    assert len(models.synthesizer().engine.generate("a", max_seconds=0.4).codes) == 5
