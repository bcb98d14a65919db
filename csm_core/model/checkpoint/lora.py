"""Merges a LoRA adapter, as PEFT and Unsloth write them, into a checkpoint as it is read."""

import re
from collections import defaultdict
from functools import partial
from typing import Any

from torch import Tensor

from csm_core.errors import LoadError
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.checkpoint.tensors import TensorFiles

KEY = re.compile(
    r"(?:base_model\.model\.)?(?P<module>.+?)"
    r"(?:\.(?P<part>lora_A|lora_B|lora_magnitude_vector|base_layer))?(?:\.default)?(?:\.weight)?"
)


def merge(tensors: TensorFiles, repository: Repository) -> None:
    config = repository.json("adapter_config.json")
    if config.get("peft_type", "LORA") != "LORA":
        raise LoadError(f"{repository.name} is a {config['peft_type']} adapter. Only LoRA is read.")
    if not (path := repository.find("adapter_model.safetensors")):
        raise LoadError(
            f"{repository.name} has no adapter_model.safetensors. "
            "Save the adapter as safetensors: pickles (.bin, .pt) are never opened."
        )
    adapter = TensorFiles([path])
    modules: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in adapter.items():
        found: Any = KEY.fullmatch(key)
        modules[found["module"]][found["part"] or "base_layer"] = tensor.float()
    for module, parts in modules.items():
        if module.startswith("codec_model."):
            # The usual target names match Mimi's attention too, but training never reaches it.
            if "lora_B" in parts and parts["lora_B"].any():
                raise LoadError(f"{repository.name} changes the codec ({module}). Train without.")
        elif _fits(parts, tensors.shapes.get(f"{module}.weight")):
            merged = partial(_merged, parts=parts, scale=_scale(config, module, parts))
            tensors.transform(f"{module}.weight", merged)
        else:
            raise LoadError(
                f"The adapter {repository.name} doesn't fit this model at {module}. Choose the "
                f"model that it was trained on ({config.get('base_model_name_or_path')})."
            )
    tensors.files += [path, repository.file("adapter_config.json")]


def _fits(parts: dict[str, Tensor], shape: tuple[int, ...] | None) -> bool:
    whole, down, up = (parts.get(name) for name in ("base_layer", "lora_A", "lora_B"))
    if shape is None or (whole is not None and whole.shape != shape):
        return False
    if down is None or up is None:
        return [*parts] == ["base_layer"]
    return (len(up), *down.shape[1:]) == shape and up.shape[1:] == (len(down),)


def _scale(config: dict[str, Any], module: str, parts: dict[str, Tensor]) -> float:
    rank, alphas = len(parts.get("lora_A", [0])), config.get("alpha_pattern") or {}
    own = (alpha for key, alpha in alphas.items() if re.fullmatch(rf"(.*\.)?({key})", module))
    return next(own, config.get("lora_alpha", 8)) / (
        rank**0.5 if config.get("use_rslora") else rank
    )


def _merged(weight: Tensor, parts: dict[str, Tensor], scale: float) -> Tensor:
    weight = parts.get("base_layer", weight).float()  # a module that was trained whole
    if "lora_A" in parts:
        weight = weight + scale * parts["lora_B"] @ parts["lora_A"]
    if "lora_magnitude_vector" in parts:  # DoRA
        weight = weight * (parts["lora_magnitude_vector"] / weight.norm(dim=1))[:, None]
    return weight
