"""Finds a checkpoint's tensors, and checks each against the config before any is used."""

from typing import Any

from csm_core.errors import LoadError
from csm_core.model.checkpoint import lora, sesame_layout
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.checkpoint.tensors import Shapes, TensorFiles
from csm_core.model.config import ModelConfig, StackConfig

BACKBONE = "backbone_model."
DEPTH = "depth_decoder.model."
TEXT_TABLE = "embed_text_tokens.weight"
AUDIO_TABLE = BACKBONE + "embed_tokens.embed_audio_tokens.weight"
DEPTH_TABLE = DEPTH + "embed_tokens.weight"
PROJECTION = DEPTH + "inputs_embeds_projector.weight"
FIRST_HEAD = "lm_head.weight"
DEPTH_HEADS = "depth_decoder.codebooks_head.weight"


def model_name(model: object, lora: object) -> str:
    return f"{model} + {lora}" if lora else str(model)


def open_checkpoint(
    repository: Repository, adapter: Repository | None = None
) -> tuple[ModelConfig, TensorFiles]:
    settings = repository.json("config.json") if repository.find("config.json") else {}
    if "model_type" in settings:
        ModelConfig.parse(settings, repository.name)  # before gigabytes are fetched
    elif repository.find("adapter_config.json"):
        raise LoadError(f"{repository.name} is a LoRA adapter. Give it as `lora`, beside a model.")
    tensors = TensorFiles([repository.file(name) for name in weight_files(repository, settings)])
    if sesame_layout.is_sesame_layout(tensors):
        settings = sesame_layout.adapt(tensors, settings)
    elif not settings:
        repository.file("config.json")  # raises
    config = ModelConfig.parse(settings, repository.name)
    # The audio table is one tensor, which may be stored under either name or both.
    for name, twin in ((AUDIO_TABLE, DEPTH_TABLE), (DEPTH_TABLE, AUDIO_TABLE)):
        if name not in tensors.shapes and twin in tensors.shapes:
            tensors.alias(twin, name)
    _check(tensors.shapes, expected_shapes(config), repository.name)
    if adapter:
        lora.merge(tensors, adapter)
    return config, tensors


def weight_files(repository: Repository, settings: dict[str, Any]) -> list[str]:
    # Sesame's repository names an index here, and its model.safetensors is in another layout.
    named = settings.get("transformers_weights")
    # A copy that was saved again keeps that key, but not the index.
    for name in filter(None, (named, "model.safetensors", "model.safetensors.index.json")):
        if repository.find(name, optional=name.endswith(".json")):
            if name.endswith(".json"):
                return sorted(set(repository.json(name).get("weight_map", {}).values()))
            return [name]
    raise LoadError(
        f"{repository.name} has no model.safetensors or index of shards. "
        "Save the weights as safetensors: pickles (.pt, .bin) are never opened."
    )


def _check(found: Shapes, expected: Shapes, source: str) -> None:
    faults = [f"{name} is missing" for name in expected if name not in found]
    for name, shape in found.items():
        if name not in expected:
            if not name.startswith("codec_model."):  # a copy of Mimi, which is loaded apart
                faults.append(f"{name} is unexpected")
        elif shape != expected[name]:
            faults.append(f"{name} has shape {shape} instead of {expected[name]}")
    if faults:
        more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise LoadError(
            f"The weights of {source} don't match its config.json: {'; '.join(faults[:3])}{more}. "
            "Download the model again, or save it again with save_pretrained."
        )


def expected_shapes(config: ModelConfig) -> Shapes:
    wide, narrow, vocab = config.backbone.width, config.depth.width, config.audio_vocab
    return {
        TEXT_TABLE: (config.text_vocab, wide),
        AUDIO_TABLE: (config.codebooks * vocab, wide),
        DEPTH_TABLE: (config.codebooks * vocab, wide),
        PROJECTION: (narrow, wide),
        FIRST_HEAD: (vocab, wide),
        DEPTH_HEADS: (config.codebooks - 1, narrow, vocab),
        **_stack_shapes(BACKBONE, config.backbone),
        **_stack_shapes(DEPTH, config.depth),
    }


def _stack_shapes(prefix: str, stack: StackConfig) -> Shapes:
    query, key = stack.heads * stack.head_dim, stack.kv_heads * stack.head_dim
    layer: Shapes = {
        "input_layernorm": (stack.width,),
        "self_attn.q_proj": (query, stack.width),
        "self_attn.k_proj": (key, stack.width),
        "self_attn.v_proj": (key, stack.width),
        "self_attn.o_proj": (stack.width, query),
        "post_attention_layernorm": (stack.width,),
        "mlp.gate_proj": (stack.ffn, stack.width),
        "mlp.up_proj": (stack.ffn, stack.width),
        "mlp.down_proj": (stack.width, stack.ffn),
    }
    return {f"{prefix}norm.weight": (stack.width,)} | {
        f"{prefix}layers.{index}.{name}.weight": shape
        for index in range(stack.layers)
        for name, shape in layer.items()
    }
