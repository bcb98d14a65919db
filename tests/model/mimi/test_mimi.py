"""The real Mimi: our stream against whole-clip decoding, and against Kyutai's own package."""

import re
from itertools import cycle

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from csm_core import CsmError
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


def streamed(decoder, codes, sizes, state=None):
    pieces, start, sizes, state = [], 0, cycle(sizes), state or decoder.new_state(1)
    while start < len(codes):
        stop = start + next(sizes)
        pieces.append(decoder(codes[None, start:stop], state)[0])
        start = stop
    return torch.cat(pieces)


@pytest.mark.parametrize(
    ("sizes", "kernels"), [([1], True), ([375], True), ([2, 1, 7, 40, 3], False)], ids=str
)
def test_the_stream_equals_the_whole(codec, codes, whole, sizes, kernels):
    decoder = codec.decoder(CPU, backend_for("int8" if kernels else "float32", CPU).streams)
    assert whole.abs().max() > 0.3
    assert (streamed(decoder, codes, sizes) - whole).abs().max() < 1e-4


def test_lines_keep_their_own_place_and_sound_to_the_bit_as_they_do_alone(codec, codes):
    decoder = codec.decoder(CPU, backend_for("int8", CPU).streams)
    state, alone = decoder.new_state(3), streamed(decoder, codes[:26], [1]).view(-1, 1920)
    streamed(decoder, codes[:20], [1], [tensor[:1] for tensor in state])
    for n in range(6):
        frames = decoder(codes[[20 + n, n, 99], None], state)
        assert torch.equal(frames[:2], alone[[20 + n, n]])


@pytest.mark.parametrize("samples", [1, 1920, 49_000, 230_000])
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_the_encoder_gives_the_codes_of_transformers(mimi_folder, mimi, speech, samples, precision):
    codec = Codec(Repository(mimi_folder), 32)
    codec.backend = backend_for(precision, torch.device("cpu"))
    audio = np.resize(speech[20_000:], samples)
    whole = torch.from_numpy(np.pad(audio, (0, -samples % 1920)))
    theirs, ours = mimi.encode(whole[None, None]).audio_codes[0].T.numpy(), codec.encode(audio)
    assert ours[:, :8].tolist() == theirs[:, :8].tolist()
    assert (ours == theirs).mean() > 0.98  # rounding can flip a late code


def test_a_codec_that_lacks_a_tensor_is_refused(mimi_folder, tmp_path):
    (tmp_path / "config.json").write_bytes((mimi_folder / "config.json").read_bytes())
    save_file({"decoder.layers.0.conv.bias": torch.ones(3)}, tmp_path / "model.safetensors")
    with pytest.raises(CsmError, match=r"decoder\.layers\.0\.conv\.bias is missing or misshapen"):
        Codec(Repository(tmp_path), 32)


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
    audio = streamed(codec.decoder(CPU), codes, [3])
    assert (audio - theirs.decode(codes.T[None])[0, 0]).abs().max() < 1e-4
