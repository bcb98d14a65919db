import numpy as np
import pytest
import torch

from csm_core import Engine
from csm_core.model.kernels.sampling import sample_code
from csm_core.model.sampling import Sampler
from harness import standin

LOGITS = torch.tensor([0.5, 2.0, -1.0, 1.0, 1.9, -3.0])
KEYS = torch.randint(2**32, [20_000], generator=torch.Generator().manual_seed(0))


def in_torch(keys, temperature, top_k, widest=50, logits=LOGITS):
    ones = torch.ones(len(keys))
    sampler = Sampler(ones * temperature, ones.long() * top_k, keys, widest)
    return sampler.codes_for(logits.expand(len(keys), 2, -1))


def in_the_kernel(keys, temperature, top_k, logits=LOGITS):
    settings = logits.numpy(), np.float32(temperature), top_k
    return torch.tensor(
        [[sample_code(*settings, key, book) for book in (0, 1)] for key in keys.tolist()]
    )


@pytest.mark.parametrize(("temperature", "top_k"), [(0.9, 3), (0.3, 6), (2.0, 50), (1.0, 1)])
def test_codes_come_as_often_as_they_should_and_apart_in_each_codebook(temperature, top_k):
    first, second = in_torch(KEYS, temperature, top_k).T
    cut = LOGITS.topk(min(top_k, 6)).values[-1]
    expected = (LOGITS.masked_fill(cut > LOGITS, -torch.inf) / temperature).softmax(0)
    pairs = (first * 6 + second).bincount(minlength=36).view(6, 6) / len(KEYS)
    assert torch.allclose(pairs, expected.outer(expected), atol=0.01)
    assert not pairs[expected == 0].any()


@pytest.mark.parametrize("top_k", [1, 7, 50, 2048])
def test_the_kernel_draws_what_torch_draws(top_k):
    logits = torch.randn(2048, generator=torch.Generator().manual_seed(1)).bfloat16().float()
    expected = in_torch(KEYS[:200], 0.9, top_k, 2048, logits)
    assert torch.equal(in_the_kernel(KEYS[:200], 0.9, top_k, logits), expected)


def test_a_neighbours_larger_top_k_changes_nothing():
    assert torch.equal(in_torch(KEYS, 0.9, 3, widest=3), in_torch(KEYS, 0.9, 3, widest=6))


@pytest.mark.parametrize("sample", [in_torch, in_the_kernel])
@pytest.mark.parametrize("value", [-2.5, 0.0, 7.0])
def test_greedy_ignores_the_key_even_among_equals(sample, value):
    assert len(sample(KEYS[:50], 0, 1, logits=torch.full([6], value)).unique()) == 1


def test_ids_that_mimi_cannot_decode_are_never_sampled(reference, tmp_path):
    tensors = standin.tensors_of(reference)
    for head in (tensors["lm_head.weight"], *tensors["depth_decoder.codebooks_head.weight"].mT):
        head[2050] *= 1000  # whatever the state, one of the two wins by far
        head[2049] = -head[2050]
    with Engine.load(standin.write(tmp_path, standin.small_settings(), tensors)) as engine:
        codes = engine.generate("hello", top_k=5000, max_seconds=0.4).codes
    assert codes.shape == (5, 32)
    assert codes.max() < 2048
