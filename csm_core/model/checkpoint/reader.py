"""Finds a checkpoint's tensors, and checks each against the config before any is used."""

from typing import Any

from csm_core.errors import LoadError
from csm_core.model.checkpoint import lora, sesame_layout
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.checkpoint.tensors import Shapes, TensorFiles
from csm_core.model.config import ModelConfig, StackConfig

# The names of tensors in transformers' layout. The first two are the prefixes of the two stacks.
BACKBONE = "backbone_model."
DEPTH = "depth_decoder.model."
TEXT_TABLE = "embed_text_tokens.weight"
AUDIO_TABLE = BACKBONE + "embed_tokens.embed_audio_tokens.weight"
DEPTH_TABLE = DEPTH + "embed_tokens.weight"
PROJECTION = DEPTH + "inputs_embeds_projector.weight"
FIRST_HEAD = "lm_head.weight"
DEPTH_HEADS = "depth_decoder.codebooks_head.weight"

MAX_FAULTS_LISTED = 3


def model_name(model: object, lora: object) -> str:
    """Return the name to show for a model together with its adapter, if it has one."""
    return f"{model} + {lora}" if lora else str(model)


def open_checkpoint(
    repository: Repository, adapter: Repository | None = None
) -> tuple[ModelConfig, TensorFiles]:
    """Return a model's config and its checked tensors, in transformers' layout.

    Missing files are downloaded. A LoRA `adapter` is merged into each tensor as that is read.
    """
    settings = repository.json("config.json") if repository.find("config.json") else {}
    if "model_type" in settings:
        ModelConfig.parse(settings, repository.name)  # to fail before gigabytes are fetched
    elif repository.find("adapter_config.json"):
        raise LoadError(f"{repository.name} is a LoRA adapter. Give it as `lora`, beside a model.")

    tensors = TensorFiles([repository.file(name) for name in weight_files(repository, settings)])
    if sesame_layout.is_sesame_layout(tensors):
        settings = sesame_layout.adapt(tensors, settings)
    elif not settings:
        repository.file("config.json")  # raises, since only Sesame's layout can do without it
    config = ModelConfig.parse(settings, repository.name)

    _tie_audio_tables(tensors)
    _check_shapes(tensors.shapes, expected_shapes(config), repository.name)
    if adapter:
        lora.merge(tensors, adapter)
    return config, tensors


def weight_files(repository: Repository, settings: dict[str, Any]) -> list[str]:
    """Return the names of the model's safetensors files: a single one, or its shards."""
    candidates = ["model.safetensors", "model.safetensors.index.json"]
    # Sesame's repository names its index under this key, and its model.safetensors is in another
    # layout. A re-saved copy keeps the key but lacks that index, so the usual names are tried next.
    if named := settings.get("transformers_weights"):
        candidates.insert(0, named)

    for name in candidates:
        is_index = name.endswith(".json")
        if not repository.find(name, optional=is_index):
            continue
        if not is_index:
            return [name]
        shard_of_tensor = repository.json(name).get("weight_map", {})
        return sorted(set(shard_of_tensor.values()))
    raise LoadError(
        f"{repository.name} has no model.safetensors or index of shards. "
        "Save the weights as safetensors: pickles (.pt, .bin) are never opened."
    )


def _tie_audio_tables(tensors: TensorFiles) -> None:
    """Give the audio table both of its names. It may be stored under either, or under both."""
    for name, twin in ((AUDIO_TABLE, DEPTH_TABLE), (DEPTH_TABLE, AUDIO_TABLE)):
        if name not in tensors.shapes and twin in tensors.shapes:
            tensors.alias(twin, name)


def _check_shapes(found: Shapes, expected: Shapes, source: str) -> None:
    """Raise if any tensor is missing, unexpected or of the wrong shape."""
    faults = [f"{name} is missing" for name in expected if name not in found]
    for name, shape in found.items():
        if name not in expected:
            if not name.startswith("codec_model."):  # a copy of Mimi, which is loaded apart
                faults.append(f"{name} is unexpected")
        elif shape != expected[name]:
            faults.append(f"{name} has shape {shape} instead of {expected[name]}")
    if not faults:
        return

    summary = "; ".join(faults[:MAX_FAULTS_LISTED])
    if len(faults) > MAX_FAULTS_LISTED:
        summary += f", and {len(faults) - MAX_FAULTS_LISTED} more"
    raise LoadError(
        f"The weights of {source} don't match its config.json: {summary}. "
        "Download the model again, or save it again with save_pretrained."
    )


def expected_shapes(config: ModelConfig) -> Shapes:
    """Return the name and shape of every tensor that a checkpoint with this config must have."""
    backbone_width = config.backbone.width
    depth_width = config.depth.width
    audio_ids = config.codebooks * config.audio_vocab
    return {
        TEXT_TABLE: (config.text_vocab, backbone_width),
        AUDIO_TABLE: (audio_ids, backbone_width),
        DEPTH_TABLE: (audio_ids, backbone_width),
        PROJECTION: (depth_width, backbone_width),
        FIRST_HEAD: (config.audio_vocab, backbone_width),
        DEPTH_HEADS: (config.codebooks - 1, depth_width, config.audio_vocab),
        **_stack_shapes(BACKBONE, config.backbone),
        **_stack_shapes(DEPTH, config.depth),
    }


def _stack_shapes(prefix: str, stack: StackConfig) -> Shapes:
    query_width = stack.heads * stack.head_dim
    kv_width = stack.kv_heads * stack.head_dim
    layer_shapes: Shapes = {
        "input_layernorm": (stack.width,),
        "self_attn.q_proj": (query_width, stack.width),
        "self_attn.k_proj": (kv_width, stack.width),
        "self_attn.v_proj": (kv_width, stack.width),
        "self_attn.o_proj": (stack.width, query_width),
        "post_attention_layernorm": (stack.width,),
        "mlp.gate_proj": (stack.ffn, stack.width),
        "mlp.up_proj": (stack.ffn, stack.width),
        "mlp.down_proj": (stack.width, stack.ffn),
    }
    shapes: Shapes = {f"{prefix}norm.weight": (stack.width,)}
    for index in range(stack.layers):
        for name, shape in layer_shapes.items():
            shapes[f"{prefix}layers.{index}.{name}.weight"] = shape
    return shapes
