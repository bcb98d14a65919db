"""Our networks against transformers', on random weights."""

import pytest
import torch

from csm_core.model import backend
from harness import standin
from harness.parity import greedy_codes, load, worst_error


@pytest.mark.parametrize(
    "positions",
    [[1, 700, 1023, 1500, 2047], list(range(24)), list(range(2024, 2048))],
    ids=["after prefills", "step by step from the start", "step by step to the end"],
)
def test_logits_agree(standin_folder, reference, positions):
    assert worst_error(load(standin_folder), reference, positions) < 1e-4


def test_the_shape_comes_from_the_config(tmp_path):
    settings = standin.small_settings(codebooks=5) | {"num_key_value_heads": 1, "head_dim": 16}
    del settings["rope_scaling"]
    theirs = standin.reference_model(settings)
    ours = load(standin.write(tmp_path, settings, standin.tensors_of(theirs)))
    assert worst_error(ours, theirs, [0, 1, 90]) < 1e-4


def test_bfloat16_stays_close(standin_folder, reference):
    assert 1e-4 < worst_error(load(standin_folder, "bfloat16"), reference, [5, 6, 400]) < 0.3


def test_greedy_codes_are_those_of_generate(standin_folder, reference):
    ours, theirs = greedy_codes(standin_folder, reference)
    assert ours == theirs


def test_int8_through_torch_stays_close(standin_folder, reference, monkeypatch):
    """As a GPU runs it."""
    monkeypatch.setattr(backend, "KERNEL_DEVICES", ())
    ours = load(standin_folder, "int8")
    assert ours.backbone.layers[0].qkv.weight.dtype == torch.int8
    assert worst_error(ours, reference, [5, 6, 400]) < 0.3


def test_the_int8_kernels_stay_close(standin_folder, reference):
    assert worst_error(load(standin_folder, "int8"), reference, [5, 6, 400]) < 0.3
