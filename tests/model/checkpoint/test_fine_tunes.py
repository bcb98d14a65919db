"""Sesame's original layout, and LoRA adapters as PEFT writes them."""

import json
import re
from copy import deepcopy

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

from csm_core import CsmError, Engine
from csm_core.bundled import DEFAULT_MODEL, asset
from csm_core.model.checkpoint.reader import open_checkpoint
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.checkpoint.weights import load_weights
from csm_core.model.csm import Csm
from csm_core.selfcheck.parity import our_logits, their_logits
from harness import standin
from harness.parity import random_rows

PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
ORIGINAL_NAMES = {
    "embed_text_tokens.weight": "text_embeddings.weight",
    standin.DEPTH_TABLE: "audio_embeddings.weight",
    "lm_head.weight": "codebook0_head.weight",
    "depth_decoder.model.inputs_embeds_projector.weight": "projection.weight",
    "depth_decoder.codebooks_head.weight": "audio_head",
    "backbone_model.": "backbone.",
    "depth_decoder.model.": "decoder.",
    "self_attn.o_proj": "attn.output_proj",
    "self_attn.": "attn.",
    "gate_proj": "w1",
    "down_proj": "w2",
    "up_proj": "w3",
    "input_layernorm.weight": "sa_norm.scale",
    "post_attention_layernorm.weight": "mlp_norm.scale",
    ".norm.weight": ".norm.scale",
}


def worst_error(folder, theirs, adapter=None, precision="float32"):
    config, stored = open_checkpoint(Repository(folder), adapter and Repository(adapter))
    ours = Csm(config, load_weights(config, stored, torch.device("cpu"), precision), 2048)
    rows, positions = random_rows(300, 32, 400), [20, 299]
    frames = rows[0, 20:22, :-1]
    expected = their_logits(theirs, rows, positions, frames)[..., :2048]
    return (our_logits(ours, rows, positions, frames) - expected).abs().max()


def write_original(folder, model, prefix=""):
    tensors = {}
    for name, tensor in model.state_dict().items():
        if name == standin.BACKBONE_TABLE:
            continue
        tensor = tensor.clone()
        if re.search("[qk]_proj", name):
            size = 64 if name.startswith("backbone") else 128
            for head in tensor.split(size):
                head[0::2], head[1::2] = head.clone().chunk(2)
        for ours, theirs in ORIGINAL_NAMES.items():
            name = name.replace(ours, theirs)
        tensors[prefix + name] = tensor
    save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("config", "prefix"),
    [(None, ""), ({"backbone_flavor": "llama-1B"}, "_orig_mod."), (standin.small_settings(), "")],
    ids=["no config", "Sesame's config", "a full config"],
)
def test_the_original_layout(reference, tmp_path, config, prefix):
    write_original(tmp_path, reference, prefix)
    if config:
        (tmp_path / "config.json").write_text(json.dumps(config))
    assert worst_error(tmp_path, reference) < 1e-4


def test_a_missing_tokenizer_is_the_default_models(reference, tmp_path, hub, mimi_folder):
    write_original(tmp_path, reference)
    hub.repositories[DEFAULT_MODEL] = asset("practice")
    with Engine.load(tmp_path, codec=mimi_folder) as engine:
        assert len(engine.generate("hello", max_seconds=0.08).codes) == 1
    assert sorted(hub.fetched) == ["tokenizer.json", "tokenizer_config.json"]


def trained(reference, folder, **options):
    config = LoraConfig(r=4, lora_alpha=6, target_modules=PROJECTIONS, **options)
    model = get_peft_model(deepcopy(reference), config)
    torch.manual_seed(1)
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.05 * torch.randn_like(weight)
    model.save_pretrained(folder, save_embedding_layers=False)
    return model.eval().base_model.model


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_rslora": True, "rank_pattern": {"q_proj": 2}, "alpha_pattern": {"up_proj": 1}},
        {"use_dora": True},
        {"modules_to_save": ["lm_head"]},
    ],
    ids=str,
)
def test_a_merged_adapter_gives_pefts_output(reference, standin_folder, tmp_path, options):
    theirs = trained(reference, tmp_path, **options)
    assert worst_error(standin_folder, theirs) > 0.5
    assert worst_error(standin_folder, theirs, tmp_path) < 1e-4


def test_the_weight_cache_tells_an_adapter_from_its_base(reference, standin_folder, tmp_path):
    theirs = trained(reference, tmp_path)
    assert worst_error(standin_folder, reference, precision="int8") < 0.4
    assert worst_error(standin_folder, theirs, tmp_path, precision="int8") < 0.4


def test_adapters_that_do_not_fit(reference, standin_folder, tmp_path):
    theirs, path = trained(reference, tmp_path), tmp_path / "adapter_model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    codec = "base_model.model.codec_model.encoder_transformer.layers.0.self_attn.q_proj"
    unused = {
        f"{codec}.lora_A.weight": torch.ones(4, 9),
        f"{codec}.lora_B.weight": torch.zeros(9, 4),
    }
    save_file(tensors | unused, path)
    assert worst_error(standin_folder, theirs, tmp_path) < 1e-4

    save_file(tensors | {f"{codec}.lora_B.weight": torch.ones(9, 4)}, path)
    with pytest.raises(CsmError, match="changes the codec"):
        Engine.load(standin_folder, lora=tmp_path)
    save_file(tensors, path)
    with pytest.raises(CsmError, match="doesn't fit this model at backbone_model"):
        Engine.load("practice", lora=tmp_path)
    with pytest.raises(CsmError, match="is a LoRA adapter"):
        Engine.load(tmp_path)


def test_pickles_are_never_opened(standin_folder, tmp_path):
    for name in ("ckpt.pt", "pytorch_model.bin", "adapter_model.bin"):
        (tmp_path / name).write_bytes(b"a pickle")
    with pytest.raises(CsmError, match=r"pickles .* are never opened"):
        Engine.load(tmp_path)
    (tmp_path / "adapter_config.json").write_text("{}")
    with pytest.raises(CsmError, match=r"pickles .* are never opened"):
        Engine.load(standin_folder, lora=tmp_path)
