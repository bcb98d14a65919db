"""Random CSM checkpoints, made by transformers and laid out as the published ones are."""

import json
import shutil

import torch
from safetensors.torch import save_file
from transformers import CsmConfig, CsmForConditionalGeneration

from csm_core.bundled import asset
from csm_core.model.config import published_settings

BACKBONE_TABLE = "backbone_model.embed_tokens.embed_audio_tokens.weight"
DEPTH_TABLE = "depth_decoder.model.embed_tokens.weight"


def small_settings(text_vocab=400, codebooks=32):
    # The published config also carries the keys of Sesame's original layout.
    settings = published_settings() | {"audio_num_codebooks": 32, "backbone_flavor": "llama-1B"}
    shape = {"num_hidden_layers": 2, "num_key_value_heads": 2, "num_codebooks": codebooks}
    settings["depth_decoder_config"] |= shape | {
        "backbone_hidden_size": 64,
        "hidden_size": 48,
        "intermediate_size": 80,
        "num_attention_heads": 4,
        "head_dim": 128,
    }
    return settings | shape | {
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_attention_heads": 4,
        "head_dim": 64,
        "text_vocab_size": text_vocab,
    }  # fmt: skip


def reference_model(settings):
    """transformers' model, with norms that aren't 1, since those would hide faults."""
    torch.manual_seed(0)
    with torch.device("meta"):
        model = CsmForConditionalGeneration(CsmConfig.from_dict(json.loads(json.dumps(settings))))
    del model.codec_model
    model.to_empty(device="cpu").init_weights()
    # By hand, since `tie_weights` leaves them apart in some releases.
    table = model.backbone_model.embed_tokens.embed_audio_tokens
    model.depth_decoder.model.embed_tokens.weight = table.weight
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.ndim == 1:
                weight.uniform_(0.5, 1.5)
            else:
                weight.normal_(0, 0.3 if "embed_" in name else weight.shape[1] ** -0.5)
    return model.eval()


def tensors_of(model):
    tensors = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    return tensors | {"codec_model.downsample.conv.weight": torch.zeros(2, 2, 4)}


def write(folder, settings, tensors):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(settings))
    save_file(tensors, folder / "model.safetensors")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(asset("practice") / name, folder)
    return folder


def write_like_unsloth(folder, settings, tensors):
    """One file of mixed dtypes, with the audio table under the depth decoder's name alone."""
    mixed = {
        name: tensor.to(torch.float16 if ".layers." in name else torch.float32)
        for name, tensor in tensors.items()
        if name != BACKBONE_TABLE
    }
    mixed["lm_head.weight"] = mixed["lm_head.weight"].bfloat16()
    return write(folder, settings, mixed)


def write_like_sesame(folder, settings, tensors):
    """Two shards and their index, beside a pickle and a model.safetensors in another layout."""
    index = "transformers.safetensors.index.json"
    write(
        folder, settings | {"transformers_weights": index}, {"codebook0_head.weight": torch.ones(1)}
    )
    (folder / "ckpt.pt").write_bytes(b"a pickle")
    shards = [f"transformers-0000{n}-of-00002.safetensors" for n in (1, 2)]
    homes = {name: shards[number % 2] for number, name in enumerate(tensors)}
    for shard in shards:
        save_file({name: tensors[name] for name in tensors if homes[name] == shard}, folder / shard)
    (folder / index).write_text(json.dumps({"metadata": {}, "weight_map": homes}))
    return folder
