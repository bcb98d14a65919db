"""The real Mimi: our stream against whole-clip decoding, and against Kyutai's own package."""

import re
from itertools import cycle

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from csm_core.model.backend import backend_for
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.mimi.codec import Codec

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def codec(mimi_folder):
    return Codec(Repository(mimi_folder), 32)


@pytest.fixture(scope="module")
def speech(context):
    return np.concatenate([turn.audio for turn in context])[:-777]


@pytest.fixture(scope="module")
def codes(codec, speech):
    """30 seconds, so that the attention window has moved on twice."""
    return torch.from_numpy(np.resize(codec.encode(speech), (375, 32)))


@pytest.fixture(scope="module")
def whole(mimi, codes):
    return mimi.decode(codes.T[None]).audio_values[0, 0]


def streamed(decoder, codes, sizes, slot=0):
    pieces, start, sizes = [], 0, cycle(sizes)
    while start < len(codes):
        stop = start + next(sizes)
        pieces.append(decoder(codes[None, start:stop], torch.tensor([slot]))[0])
        start = stop
    return torch.cat(pieces)


@pytest.mark.parametrize(
    ("sizes", "kernels"), [([1], True), ([375], True), ([2, 1, 7, 40, 3], False)], ids=str
)
def test_the_stream_equals_the_whole(codec, codes, whole, sizes, kernels):
    decoder = codec.decoder(1, CPU, backend_for("int8" if kernels else "float32").codec_product)
    assert whole.abs().max() > 0.3
    assert (streamed(decoder, codes, sizes) - whole).abs().max() < 1e-4


def test_slots_keep_their_own_place_and_forget_on_reset(codec, codes, whole):
    decoder = codec.decoder(3, CPU)
    streamed(decoder, codes[50:60], [10], slot=0)
    decoder.reset(0)
    streamed(decoder, codes[:20], [20], slot=2)
    both = decoder(torch.stack([codes[20:26], codes[:6]]), torch.tensor([2, 0]))
    frames = whole.view(-1, 1920)
    assert (both - torch.stack([frames[20:26], frames[:6]]).flatten(1)).abs().max() < 1e-4


def moshi_weights(stored):
    """transformers' names and row order, to moshi's."""
    renames = [
        (r"^(encoder|decoder)\.layers\.", r"\1.model."),
        (r"^(decoder\.model\.(2|5|8|11))\.conv\.", r"\1.convtr.convtr."),
        (r"^(..coder\.model.*)\.conv\.", r"\1.conv.conv."),
        (r"^downsample\.conv", "downsample.conv.conv.conv"),
        (r"^upsample\.conv", "upsample.convtr.convtr.convtr"),
        (r"_transformer\.", "_transformer.transformer."),
        (r"input_layernorm", "norm1"),
        (r"post_attention_layernorm", "norm2"),
        (r"self_attn_layer_scale", "layer_scale_1"),
        (r"mlp_layer_scale", "layer_scale_2"),
        (r"mlp\.fc", "linear"),
        (r"o_proj", "out_projs.0"),
        (r"q_proj", "in_projs.0"),
        (r"semantic_residual_vector_quantizer", "rvq_first"),
        (r"acoustic_residual_vector_quantizer", "rvq_rest"),
        (r"layers\.(\d+)\.codebook", r"vq.layers.\1._codebook"),
        (r"embed_sum", "embedding_sum"),
        (r"initialized", "_initialized"),
    ]
    for name, tensor in stored.items():
        if "q_proj" in name:
            query, key, value = (stored[name.replace("q_proj", f"{x}_proj")] for x in "qkv")
            paired = [x.view(8, 2, 32, 512).transpose(1, 2).flatten(0, 2) for x in (query, key)]
            tensor = torch.cat([*paired, value])
        if "k_proj" not in name and "v_proj" not in name:
            for pattern, replacement in renames:
                name = re.sub(pattern, replacement, name)
            yield name, tensor


@torch.inference_mode()
def test_codes_and_audio_agree_with_moshi(codec, speech, mimi_folder, monkeypatch):
    monkeypatch.setenv("NO_TORCH_COMPILE", "1")
    from moshi.models.loaders import get_mimi

    theirs = get_mimi(None, num_codebooks=32)
    theirs.load_state_dict(dict(moshi_weights(load_file(mimi_folder / "model.safetensors"))))
    codes = torch.from_numpy(codec.encode(speech))

    their_codes = theirs.encode(torch.from_numpy(speech)[None, None])[0].T
    assert torch.equal(codes[:, :8], their_codes[:, :8])
    assert (codes == their_codes).all(1).float().mean() > 0.97  # rounding can flip a late code
    audio = streamed(codec.decoder(1, CPU), codes, [3])
    assert (audio - theirs.decode(codes.T[None])[0, 0]).abs().max() < 1e-4
