"""The loader at first contact: the published layouts, and each way that a download fails."""

import errno
import json
import math
import shutil
import struct

import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import CsmConfig, CsmForConditionalGeneration

from csm_core import CsmError, Engine
from csm_core.model.checkpoint.reader import open_checkpoint
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.checkpoint.weights import load_weights
from csm_core.model.csm import Csm
from harness import standin

SMALL_FILES = {"config.json", "tokenizer.json", "tokenizer_config.json"}
LAYER = "backbone_model.layers.1.mlp.up_proj.weight"


@pytest.fixture
def tensors(reference):
    """Values that every stored dtype holds exactly."""
    return {
        name: (tensor * 64).round() / 64 for name, tensor in standin.tensors_of(reference).items()
    }


@pytest.fixture
def speak(mimi_folder):
    def speak(model, **options):
        with Engine.load(model, codec=mimi_folder, **options) as engine:
            return engine.generate("hello", seed=1, max_seconds=0.16).codes.tolist()

    return speak


@pytest.mark.parametrize(
    ("write", "weights"),
    [
        (standin.write_like_unsloth, {"model.safetensors"}),
        (
            standin.write_like_sesame,
            {
                "transformers.safetensors.index.json",
                "transformers-00001-of-00002.safetensors",
                "transformers-00002-of-00002.safetensors",
            },
        ),
    ],
)
def test_a_published_layout_loads_from_the_hub(hub, tensors, tmp_path, speak, write, weights):
    settings = standin.small_settings()
    expected = speak(standin.write(tmp_path / "plain", settings, tensors))
    hub.repositories["some/csm-1b"] = write(tmp_path / "published", settings, tensors)
    reports = []

    assert speak("some/csm-1b", progress=lambda *report: reports.append(report)) == expected
    assert sorted(hub.fetched) == sorted(SMALL_FILES | weights)
    largest = max((tmp_path / "published" / name).stat().st_size for name in weights)
    assert any(0 < done < total == largest for _, done, total in reports)

    hub.stop()
    assert speak("some/csm-1b") == expected


def test_the_audio_table_may_have_only_the_backbones_name(tensors, tmp_path, speak):
    expected = speak(standin.write(tmp_path / "both", standin.small_settings(), tensors))
    del tensors[standin.DEPTH_TABLE]
    assert speak(standin.write(tmp_path / "one", standin.small_settings(), tensors)) == expected


def test_what_transformers_saves_loads(reference, standin_folder, tmp_path, speak):
    reference.save_pretrained(tmp_path, max_shard_size="10MB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    assert speak(tmp_path, tokenizer=standin_folder) == speak(standin_folder)


def test_the_real_shape_loads_on_the_meta_device(tmp_path):
    with torch.device("meta"):
        theirs = CsmForConditionalGeneration(CsmConfig.from_dict(standin.published_settings()))
    header, size = {}, 0
    for name, tensor in theirs.state_dict().items():
        span = [size, size := size + 2 * math.prod(tensor.shape)]
        header[name] = {"dtype": "F16", "shape": list(tensor.shape), "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + size)  # a sparse file, which takes no room
    (tmp_path / "config.json").write_text(json.dumps(standin.published_settings()))

    config, stored = open_checkpoint(Repository(tmp_path))
    model = Csm(config, load_weights(config, stored, torch.device("meta"), "bfloat16"), 2048)

    assert model.text_table.shape == (128256, 2048)
    stacks = model.backbone.layers, model.depth.stack.layers
    assert [*map(len, stacks), len(model.depth.heads)] == [16, 4, 32]
    assert stacks[0][15].qkv.weight.shape == (3072, 2048)
    assert stacks[1][3].gate_up.weight.shape == (16384, 1024)
    assert config.backbone.rope["original_max_position_embeddings"] == 1024


def test_a_gated_repository(hub):
    hub.gated.add("sesame/csm-1b")
    with pytest.raises(CsmError, match=r"gated\. Accept its terms.*hf auth login"):
        Engine.load("sesame/csm-1b")


@pytest.mark.parametrize("name", ["no/such-model", "./no/such/folder", ""])
def test_an_unknown_name(hub, name):
    with pytest.raises(CsmError, match="neither a folder nor a model on the hub"):
        Engine.load(name)


def test_no_network(hub):
    hub.stop()
    with pytest.raises(CsmError, match=r"can't be reached.*network connection"):
        Engine.load("some/csm-1b")


def test_an_interrupted_download(hub, standin_folder, speak):
    hub.repositories["some/csm-1b"], hub.breaks = standin_folder, True
    with pytest.raises(CsmError, match=r"model.safetensors of some/csm-1b broke off.*try again"):
        speak("some/csm-1b")
    hub.breaks = False
    assert speak("some/csm-1b") == speak(standin_folder)


def test_a_model_that_another_program_fetched_loads_offline(hub, standin_folder, speak):
    hub.repositories["some/csm-1b"] = standin_folder
    for path in standin_folder.iterdir():
        hf_hub_download("some/csm-1b", path.name)
    hub.stop()
    assert speak("some/csm-1b") == speak(standin_folder)


def test_a_full_disk(hub, standin_folder, monkeypatch):
    def no_room(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    hub.repositories["some/csm-1b"] = standin_folder
    monkeypatch.setattr("huggingface_hub.file_download.http_get", no_room)
    with pytest.raises(CsmError, match=r"disk is full.*HF_HOME"):
        Engine.load("some/csm-1b")


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_cut_file(standin_folder, tmp_path, name):
    cut = shutil.copytree(standin_folder, tmp_path / "model") / name
    cut.write_bytes(cut.read_bytes()[:-100])
    with pytest.raises(CsmError, match=rf"(?s){name} is cut short.*download it again"):
        Engine.load(cut.parent)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({LAYER: None}, f"{LAYER} is missing"),
        ({LAYER: torch.zeros(3, 64)}, rf"{LAYER} has shape \(3, 64\) instead of \(96, 64\)"),
        ({"lm_head.bias": torch.zeros(2051)}, "lm_head.bias is unexpected"),
        ({standin.BACKBONE_TABLE: None, standin.DEPTH_TABLE: None}, "audio_tokens.weight is miss"),
    ],
)
def test_a_wrong_tensor(tensors, tmp_path, changes, message):
    kept = {name: tensor for name, tensor in (tensors | changes).items() if tensor is not None}
    with pytest.raises(CsmError, match=f"{message}.*Download the model again"):
        Engine.load(standin.write(tmp_path, standin.small_settings(), kept))


def test_a_model_of_another_kind(mimi_folder, standin_folder):
    with pytest.raises(CsmError, match="not a CSM checkpoint"):
        Engine.load(mimi_folder)
    with pytest.raises(CsmError, match="not a Mimi codec"):
        Engine.load(standin_folder, codec=standin_folder)
