"""Runs the same rows through our model and through transformers', for their logits."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from csm_core.model.config import ModelConfig
from csm_core.model.csm import UNUSED, Csm
from csm_core.model.sampling import Sampler

PIECE = 300  # rows of a prefill


def their_model(config: ModelConfig, stored: Mapping[str, Tensor]) -> Any:
    from transformers import CsmConfig, CsmForConditionalGeneration

    # Text ids in the config play no part here, and transformers warns wrongly of them.
    ids = {f"{name}_token_id": None for name in ("pad", "bos", "audio", "audio_eos")}
    settings = deepcopy(config.settings | ids)
    # Later releases of transformers write this key, and earlier ones refuse it.
    for part in (settings, settings.get("depth_decoder_config") or {}):
        part.pop("tie_word_embeddings", None)
    with torch.device("meta"):
        model: Any = CsmForConditionalGeneration(CsmConfig.from_dict(settings))
    del model.codec_model
    model.load_state_dict({name: stored[name].float() for name in model.state_dict()}, assign=True)
    for stack in (model.backbone_model, model.depth_decoder.model):  # buffers aren't stored
        stack.rotary_emb = type(stack.rotary_emb)(stack.config)
    offsets = torch.arange(config.codebooks) * config.audio_vocab
    model.backbone_model.embed_tokens.audio_tokens_offsets = offsets
    return model.eval()


@torch.inference_mode()
def their_logits(model: Any, rows: Tensor, positions: Sequence[int], frames: Tensor) -> Tensor:
    """(positions, K, V): what follows each position, if the frame after it is as given."""
    known = rows.clamp(min=0)
    inputs = torch.where(
        rows[..., -1:] == UNUSED,
        model.backbone_model.embed_tokens(known[..., :-1]),
        model.embed_text_tokens(known[..., -1]),
    )
    states = model.backbone_model(inputs_embeds=inputs).last_hidden_state[0, list(positions)]
    depth = model.depth_decoder(
        input_ids=pad(frames[:, :-1], (1, 0)), backbone_last_hidden_state=states
    ).logits
    return torch.cat([model.lm_head(states)[:, None], depth], dim=1)


@torch.inference_mode()
def our_logits(model: Csm, rows: Tensor, positions: Sequence[int], frames: Tensor) -> Tensor:
    """The same, from a step at each of the positions and a prefill in pieces between them."""
    cache, device, read = model.backbone.new_cache(1), model.device, 0
    rows, logits = rows.to(device), []
    for position, frame in zip(positions, frames.to(device), strict=True):
        for start in range(read, position, PIECE):
            model.prefill(rows[:, start : min(start + PIECE, position)], cache, start)
        at, read = torch.tensor([[position]], device=device), position + 1
        drawn = model.step(rows[:, position, None], cache, at, read, Sampler.forcing(frame[None]))
        logits.append(drawn.logits.float().cpu())
    return torch.cat(logits)
