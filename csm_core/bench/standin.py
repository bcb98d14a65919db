"""Writes random stand-ins for CSM-1B and Mimi. Speed doesn't depend on the weights' values."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from csm_core.model.checkpoint.reader import AUDIO_TABLE, expected_shapes
from csm_core.model.config import ModelConfig


def write_model(path: str, settings: dict[str, Any]) -> None:
    """Write a checkpoint with this config.json, random weights, and a tokenizer of one word."""
    folder = Path(path)
    generator = torch.Generator().manual_seed(0)
    shapes = expected_shapes(ModelConfig.parse(settings, "the stand-in"))
    del shapes[AUDIO_TABLE]  # stored once, under its other name
    tensors = {name: torch.ones(shape, dtype=torch.bfloat16) for name, shape in shapes.items()}
    for tensor in tensors.values():
        if tensor.ndim > 1:  # the norms stay at 1
            tensor.uniform_(-0.03, 0.03, generator=generator)

    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    tokenizer = Tokenizer(models.WordLevel({"word": 0}, unk_token="word"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(settings))


def write_codec(folder: str) -> None:
    """Write a Mimi of the published shape, with random weights."""
    from transformers import MimiConfig, MimiModel

    MimiModel(MimiConfig()).save_pretrained(folder)
