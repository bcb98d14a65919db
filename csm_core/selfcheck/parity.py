"""Runs the same rows through our model and through transformers', to compare their logits."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from csm_core.model.config import ModelConfig
from csm_core.model.csm import UNUSED, Csm
from csm_core.model.sampling import Sampler

PREFILL_ROWS = 300  # the most rows in one call of `prefill`


def their_model(config: ModelConfig, stored: Mapping[str, Tensor]) -> Any:
    """Build transformers' CSM from the stored tensors, in float32 and without its codec."""
    from transformers import CsmConfig, CsmForConditionalGeneration

    settings = deepcopy(config.settings)
    # These token ids aren't used here. Clear them, or transformers gives false warnings about them.
    for role in ("pad", "bos", "audio", "audio_eos"):
        settings[f"{role}_token_id"] = None
    # Later releases of transformers write this key, and earlier ones refuse it.
    for stack_settings in (settings, settings.get("depth_decoder_config") or {}):
        stack_settings.pop("tie_word_embeddings", None)

    with torch.device("meta"):
        model: Any = CsmForConditionalGeneration(CsmConfig.from_dict(settings))
    del model.codec_model
    model.load_state_dict({name: stored[name].float() for name in model.state_dict()}, assign=True)

    # The checkpoint has no buffers, so they are still empty on the meta device. Rebuild them.
    for stack in (model.backbone_model, model.depth_decoder.model):
        stack.rotary_emb = type(stack.rotary_emb)(stack.config)
    offsets = torch.arange(config.codebooks) * config.audio_vocab
    model.backbone_model.embed_tokens.audio_tokens_offsets = offsets
    return model.eval()


@torch.inference_mode()
def their_logits(model: Any, rows: Tensor, positions: Sequence[int], frames: Tensor) -> Tensor:
    """Return transformers' (positions, K, V) logits for the frame after each of the positions.

    `rows` is (1, T, K + 1). The depth decoder is fed the (positions, K) `frames`, and not samples.
    """
    ids = rows.clamp(min=0)
    is_frame = rows[..., -1:] == UNUSED
    audio = model.backbone_model.embed_tokens(ids[..., :-1])
    text = model.embed_text_tokens(ids[..., -1])
    backbone_output = model.backbone_model(inputs_embeds=torch.where(is_frame, audio, text))
    states = backbone_output.last_hidden_state[0, list(positions)]  # (positions, D)

    depth_ids = pad(frames[:, :-1], (1, 0))  # the state takes the place of the first id
    depth_output = model.depth_decoder(input_ids=depth_ids, backbone_last_hidden_state=states)
    return torch.cat([model.lm_head(states)[:, None], depth_output.logits], dim=1)


@torch.inference_mode()
def our_logits(model: Csm, rows: Tensor, positions: Sequence[int], frames: Tensor) -> Tensor:
    """Return our model's logits for what `their_logits` takes. The positions must be rising.

    Each position is read by a step, and the rows between them by prefills, as the engine does.
    """
    device = model.device
    cache = model.backbone.new_cache(1)
    rows = rows.to(device)
    rows_read = 0
    logits = []
    for position, frame in zip(positions, frames.to(device), strict=True):
        for start in range(rows_read, position, PREFILL_ROWS):
            stop = min(start + PREFILL_ROWS, position)
            model.prefill(rows[:, start:stop], cache, start)
        rows_read = position + 1
        sampled = model.step(
            rows[:, position, None],
            cache,
            positions=torch.tensor([[position]], device=device),
            visible_rows=rows_read,
            sampler=Sampler.forcing(frame[None]),
        )
        logits.append(sampled.logits.float().cpu())
    return torch.cat(logits)
