import shutil
import threading
import weakref

import pytest
import torch

from csm_core import CsmError
from csm_core.engine import engine as engine_module
from csm_core.studio.models import Choice, Models
from tests.support.served import eventually


@pytest.fixture
def models(hub, mimi_folder, monkeypatch):
    monkeypatch.setattr("csm_core.engine.engine.DEFAULT_CODEC", str(mimi_folder))
    models = Models(Choice("some/csm-1b"))
    yield models
    models.close()


def test_the_practice_model_serves_until_a_retry_succeeds(models, hub, standin_folder):
    with pytest.raises(CsmError, match="still loading"):
        models.engine()
    hub.gated.add("some/csm-1b")
    models.start()
    eventually(lambda: not models._loading.locked())
    assert (models.ready, models.status().state) == (False, "failed")
    assert "Accept its terms" in models.status().detail
    assert models.engine().name == "practice"
    with pytest.raises(CsmError, match="Accept its terms"):
        models.chosen_engine()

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
    eventually(lambda: not models._loading.locked())
    assert (models.ready, models.engine().name) == (True, "some/csm-1b")


def test_a_switch_brings_the_repositorys_voices(models, standin_folder, voices, tmp_path):
    folder = shutil.copytree(standin_folder, tmp_path / "tuned")
    (folder / "prompts").mkdir()
    shutil.copy(voices["John"], folder / "prompts" / "conversational_a.wav")
    models.switch(str(folder), None)
    eventually(lambda: not models._loading.locked())
    assert [*models.prompts] == ["Conversational A"]

    models.switch("no/such-model", None)
    eventually(lambda: not models._loading.locked())
    assert (models.status().state, models.status().speaking_with) == ("failed", str(folder))


def test_a_switch_holds_one_model_at_a_time(models, standin_folder, tmp_path, monkeypatch):
    def switch(folder):
        models.switch(str(folder), None)
        eventually(lambda: not models._loading.locked())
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

    line = models.engine().stream("a", max_seconds=0.4)
    models.switch(str(other), None)
    eventually(lambda: models.status().speaking_with is None)
    assert len(list(line)) == 5  # a line under way is finished first
    del line
    eventually(lambda: not models._loading.locked())
    assert (models.status().state, models.engine().name) == ("ready", str(other))

    status = switch(huge)
    assert ("doesn't fit" in status.detail, status.speaking_with) == (True, str(other))
    assert len(models.engine().generate("a", max_seconds=0.4).codes) == 5
