import pytest
import torch

from csm_core import Engine
from csm_core.model.kernels.sampling import CompiledSampler
from csm_core.model.sampling import Sampler
from harness import standin

LOGITS = torch.tensor([0.5, 2.0, -1.0, 1.0, 1.9, -3.0])


@pytest.fixture(params=[Sampler, CompiledSampler])
def sample(request):
    def sample(draws, temperature, top_k, widest=6, logits=LOGITS):
        ones = torch.ones(len(draws), 1)
        sampler = request.param(ones * temperature, ones.long() * top_k, draws[:, None], widest)
        return sampler(logits.expand(len(draws), -1), 0)

    return sample


@pytest.mark.parametrize(("temperature", "top_k"), [(0.9, 3), (0.3, 6), (2.0, 50), (1.0, 1)])
def test_codes_come_as_often_as_they_should(sample, temperature, top_k):
    counts = sample(torch.arange(10_000) / 10_000, temperature, top_k).bincount(minlength=6)
    cut = LOGITS.topk(min(top_k, 6)).values[-1]
    expected = (LOGITS.masked_fill(cut > LOGITS, -torch.inf) / temperature).softmax(0)
    assert torch.allclose(counts / 10_000, expected, atol=1e-3)


def test_the_extreme_draws_stay_within_the_top_k(sample):
    assert sample(torch.tensor([0.0, 1.0]), 0.9, 2).tolist() == [1, 4]


def test_a_neighbours_larger_top_k_changes_nothing(sample):
    draws = torch.arange(100) / 100
    assert torch.equal(sample(draws, 0.9, 3, widest=3), sample(draws, 0.9, 3, widest=6))


@pytest.mark.parametrize("value", [-2.5, 0.0, 7.0])
def test_greedy_ignores_the_draw_even_among_equals(sample, value):
    assert len(sample(torch.rand(50), 0.9, 1, logits=torch.full([6], value)).unique()) == 1


def test_ids_that_mimi_cannot_decode_are_never_sampled(reference, tmp_path):
    tensors = standin.tensors_of(reference)
    for head in (tensors["lm_head.weight"], *tensors["depth_decoder.codebooks_head.weight"].mT):
        head[2050] *= 1000  # whatever the state, one of the two wins by far
        head[2049] = -head[2050]
    with Engine.load(standin.write(tmp_path, standin.small_settings(), tensors)) as engine:
        codes = engine.generate("hello", top_k=5000, max_seconds=0.4).codes
    assert codes.shape == (5, 32)
    assert codes.max() < 2048
