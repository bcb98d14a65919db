"""Merges a LoRA adapter, as PEFT and Unsloth write them, into a checkpoint as it is read."""

import re
from collections import defaultdict
from functools import partial
from typing import Any

from torch import Tensor

from csm_core.errors import LoadError
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.checkpoint.tensors import TensorFiles

# In "base_model.model.lm_head.lora_A.weight", the module is "lm_head" and the part is "lora_A".
TENSOR_NAME = re.compile(
    r"""
    (?:base_model\.model\.)?
    (?P<module>.+?)
    (?:\.(?P<part>lora_A|lora_B|lora_magnitude_vector|base_layer))?
    (?:\.default)?  # PEFT's name for the adapter
    (?:\.weight)?
    """,
    re.VERBOSE,
)
DEFAULT_ALPHA = 8  # as in PEFT

#: What an adapter holds for one module: the low-rank pair "lora_A" and "lora_B", DoRA's
#: "lora_magnitude_vector", or as "base_layer" the weight of a module that was trained whole.
Parts = dict[str, Tensor]


def merge(tensors: TensorFiles, repository: Repository) -> None:
    """Make `tensors` apply the repository's adapter to each weight when that is read."""
    config = repository.json("adapter_config.json")
    if config.get("peft_type", "LORA") != "LORA":
        raise LoadError(f"{repository.name} is a {config['peft_type']} adapter. Only LoRA is read.")
    adapter_file = repository.find("adapter_model.safetensors")
    if adapter_file is None:
        raise LoadError(
            f"{repository.name} has no adapter_model.safetensors. "
            "Save the adapter as safetensors: pickles (.bin, .pt) are never opened."
        )

    for module, parts in _parts_by_module(TensorFiles([adapter_file])).items():
        weight_name = f"{module}.weight"
        if module.startswith("codec_model."):
            # The usual target names match Mimi's attention too, but training never reaches it.
            if "lora_B" in parts and parts["lora_B"].any():
                raise LoadError(f"{repository.name} changes the codec ({module}). Train without.")
        elif _fits(parts, tensors.shapes.get(weight_name)):
            scale = _scale(config, module, parts)
            tensors.transform(weight_name, partial(_merged_weight, parts=parts, scale=scale))
        else:
            raise LoadError(
                f"The adapter {repository.name} doesn't fit this model at {module}. Choose the "
                f"model that it was trained on ({config.get('base_model_name_or_path')})."
            )
    # The model's fingerprint hashes `tensors.files`, and must cover the adapter too.
    tensors.files += [adapter_file, repository.file("adapter_config.json")]


def _parts_by_module(adapter: TensorFiles) -> dict[str, Parts]:
    modules: dict[str, Parts] = defaultdict(dict)
    for name, tensor in adapter.items():
        match: Any = TENSOR_NAME.fullmatch(name)  # every name matches
        part = match["part"] or "base_layer"
        modules[match["module"]][part] = tensor.float()
    return modules


def _fits(parts: Parts, shape: tuple[int, ...] | None) -> bool:
    """Tell whether the parts suit a weight of this shape. None stands for a missing weight."""
    if shape is None:
        return False
    if "base_layer" in parts and parts["base_layer"].shape != shape:
        return False
    if "lora_A" not in parts or "lora_B" not in parts:
        return list(parts) == ["base_layer"]
    down = parts["lora_A"]  # (rank, inputs)
    up = parts["lora_B"]  # (outputs, rank)
    product_shape = (len(up), *down.shape[1:])
    return product_shape == shape and up.shape[1:] == (len(down),)


def _scale(config: dict[str, Any], module: str, parts: Parts) -> float:
    """Return the factor on a module's low-rank product."""
    rank = len(parts["lora_A"]) if "lora_A" in parts else 1
    divisor = rank**0.5 if config.get("use_rslora") else rank
    return _alpha(config, module) / divisor


def _alpha(config: dict[str, Any], module: str) -> float:
    """Return the alpha of the first pattern that matches the end of the module's name, if any."""
    for pattern, alpha in (config.get("alpha_pattern") or {}).items():
        if re.fullmatch(rf"(.*\.)?({pattern})", module):
            return alpha
    return config.get("lora_alpha", DEFAULT_ALPHA)


def _merged_weight(weight: Tensor, parts: Parts, scale: float) -> Tensor:
    weight = parts.get("base_layer", weight).float()
    if "lora_A" in parts:
        weight = weight + scale * parts["lora_B"] @ parts["lora_A"]
    if "lora_magnitude_vector" in parts:  # DoRA gives each output's weights a trained length
        weight = weight * (parts["lora_magnitude_vector"] / weight.norm(dim=1))[:, None]
    return weight
