"""The compiled kernels against plain torch."""

import os
import platform
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from numba.core.codegen import get_host_cpu_features
from transformers import AutoModelForCausalLM, AutoTokenizer

from csm_core.model.backend import backend_for
from csm_core.model.checkpoint.weights import arrange_stack
from csm_core.model.config import StackConfig
from csm_core.model.kernels import parallel, rows
from csm_core.model.kernels.convert import convert
from csm_core.model.kernels.streams import FloatMatrix
from csm_core.model.kernels.transformer import Int8Transformer
from csm_core.model.transformer import Matrix, Transformer
from harness.practice import SENTENCES
from tests.support.products import check_products, int8_matrix, unpacked

CPU = torch.device("cpu")
ROPE = {"rope_type": "default", "rope_theta": 10_000}


def test_products_at_awkward_shapes():
    check_products()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="stands in for older x86 CPUs")
@pytest.mark.parametrize(("features", "tile"), [("+avx2,+fma", "6 1"), ("+sse2", "3 1")])
def test_products_with_other_instructions(features, tile):
    if features.split(",")[0] not in get_host_cpu_features():
        pytest.skip("this CPU lacks them")
    older = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-m", "tests.support.products"]
    assert subprocess.check_output(command, env=older, text=True).strip() == tile


@pytest.mark.parametrize("size", [1e-20, 1.0, 1e20])
def test_the_largest_sums_do_not_overflow(size):
    product = int8_matrix(torch.ones(1, 8192))(torch.full((1, 8192), size))
    assert product.item() == pytest.approx(8192 * size, rel=1e-3)


def test_a_row_is_untouched_by_its_neighbours():
    matrix, x = int8_matrix(torch.randn(300, 999)), torch.randn(20, 999)
    x[3], x[4, 5], x[5, 9] = 0, torch.nan, torch.inf
    out = matrix(x)
    assert torch.equal(out[6:], torch.cat([matrix(row[None]) for row in x[6:]]))
    assert not out[3].any()
    assert not out[4:6].isfinite().any()


def test_exp():
    points = np.linspace(-80, 80, 2001, dtype=np.float32)
    assert np.allclose([*map(rows.exp, points)], np.exp(points.astype(float)), rtol=1e-5, atol=0)


def both_stacks(config):
    query, key = config.heads * config.head_dim, config.kv_heads * config.head_dim
    shapes = {
        "attention_norm": [config.width],
        "qkv": [query + 2 * key, config.width],
        "out": [config.width, query],
        "mlp_norm": [config.width],
        "gate_up": [2 * config.ffn, config.width],
        "down": [config.width, config.ffn],
    }
    named = {f"depth.{n}.{k}": shape for n in range(config.layers) for k, shape in shapes.items()}
    weights = {
        name: unpacked(torch.randn(shape) / shape[1] ** 0.5) if shape[1:] else torch.rand(shape) + 1
        for name, shape in (named | {"depth.norm": [config.width]}).items()
    }
    return [
        Transformer(config, weights, "depth", torch.float32),
        Int8Transformer(config, convert(weights.items()), "depth", torch.float32),
    ]


@pytest.mark.parametrize(
    "shape", [(1, 9, 5, 1, 1, 6), (2, 70, 131, 6, 2, 10), (3, 128, 200, 4, 4, 64)], ids=str
)
@pytest.mark.parametrize("threads", [1, 5])
def test_the_stack_at_awkward_shapes(shape, threads, monkeypatch):
    monkeypatch.setattr(parallel, "SINGLE_THREAD_LIMIT", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    torch.manual_seed(0)
    config = StackConfig(*shape, norm_eps=1e-5, max_rows=111, rope=ROPE)
    x, states = torch.randn(2, 111, config.width), []
    for stack in both_stacks(config):
        cache = stack.new_cache(2)
        stack.prefill(x[:, :101], cache, torch.arange(101), 101)
        run = stack(x[:, 101:110], cache, torch.arange(101, 110), 110)
        last = stack(x[:, 110:], cache, torch.tensor([[110], [6]]), 111)
        states.append(torch.cat([run, last], dim=1))
    error = states[0] - states[1]  # from keys and values in bfloat16
    assert error.std() < 0.02
    assert error.abs().max() < 0.15


def test_a_kernel_keeps_none_of_its_arguments(monkeypatch):
    """What leaks from each call pins the heap, which then grows by gigabytes."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    product, x = FloatMatrix(torch.ones(8, 8)), torch.ones(1, 2, 8)
    product(x)
    tracemalloc.start()
    for _ in range(2000):
        product(x)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 100_000


@pytest.mark.parametrize(("precision", "most"), [("int8", 0.006), ("float16", 0.0002)])
@torch.inference_mode()
def test_a_lower_precision_keeps_a_real_llamas_predictions(precision, most):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    theirs = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    text = "\n".join(SENTENCES * 2)
    ids = AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids[:, :512]
    expected = theirs(ids).logits[0].log_softmax(-1)

    config = StackConfig.parse(theirs.config.to_dict(), 512)
    arranged = arrange_stack(theirs.state_dict(), "model.", "backbone", config.layers, CPU)
    x, head = theirs.model.embed_tokens(ids), theirs.lm_head.weight
    if precision == "int8":
        stack = Int8Transformer(config, convert(arranged), "backbone", torch.float32)
        x, product = x.bfloat16().float(), int8_matrix(head)
    else:
        weights = backend_for(precision, CPU).convert(arranged)
        stack = Transformer(config, weights, "backbone", torch.float16)
        x, product = x.half(), Matrix({"head": head.half()}, "head", len(head))
    cache = stack.new_cache(1)
    pieces = [(0, 480), *((start, start + 1) for start in range(480, 512))]
    states = torch.cat([stack(x[:, a:b], cache, torch.arange(a, b), b) for a, b in pieces], 1)
    ours = product(states[0]).float().log_softmax(-1)

    divergence = (expected.exp() * (expected - ours)).sum(-1).mean()
    print(f"KL {divergence:.6f}")
    assert divergence <= most
