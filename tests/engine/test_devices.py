"""Which device and precision speak. A device without data, "meta", stands in for a failing GPU."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import constants

from csm_core import CsmError, Engine
from csm_core.engine import engine as engine_module
from csm_core.engine import placement
from csm_core.engine.runner import Runner, limits_for
from csm_core.model import nvidia
from csm_core.model.checkpoint.reader import open_checkpoint
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.checkpoint.weights import load_weights
from csm_core.model.csm import BROKEN, UNUSED, Csm
from csm_core.model.device import choose_devices, choose_precision, unused_gpu
from csm_core.model.sampling import Sampler
from harness.listen import whose_voice

CPU, META = torch.device("cpu"), torch.device("meta")


@pytest.mark.parametrize(
    ("cuda", "mps", "version", "precision", "chosen"),
    [
        (1, True, "2.16", "auto", ["cuda", "cpu"]),
        (1, False, "2.16", "int8", ["cpu"]),
        (0, True, "2.13", "auto", ["mps", "cpu"]),
        (0, True, "2.9", "auto", ["cpu"]),
        (0, False, "2.16", "auto", ["cpu"]),
    ],
)
def test_the_devices_that_auto_tries(monkeypatch, cuda, mps, version, precision, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cuda))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(version))
    assert [device.type for device in choose_devices("auto", precision)] == chosen
    assert ("Upgrade torch" in unused_gpu()) == (version == "2.9")


def test_an_unknown_device_or_precision():
    with pytest.raises(CsmError, match="no device called 'gpu'"):
        choose_devices("gpu")
    with pytest.raises(CsmError, match="finds no cuda:99 device"):
        choose_devices("cuda:99")
    with pytest.raises(CsmError, match="no precision called 'int4'"):
        choose_devices("cpu", "int4")


@pytest.mark.parametrize(("native", "chosen"), [(True, "bfloat16"), (False, "float16")])
def test_a_card_without_bfloat16_gets_float16(monkeypatch, native, chosen):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: native)
    assert choose_precision("auto", torch.device("cuda")) == chosen


@pytest.mark.skipif(sys.platform == "win32", reason="nvidia-smi is a shell script here")
@pytest.mark.parametrize(
    ("card", "build", "starts", "advice"),
    [
        ("RTX 4060, 590.1, 8.9", None, False, "a build without CUDA. Install the build"),
        ("RTX 4060, 550.54.14, 8.9", "13.0", False, "550.54.14, and this torch needs 580"),
        ("GTX 1080, 580.1, 6.1", "13.0", True, "no kernels for a card of its age"),
        ("RTX 4060, 590.1, 8.9", "13.0", False, "CUDA doesn't start"),
        ("RTX 4060, 590.1, 8.9", "13.0", True, ""),
        ("NVIDIA-SMI has failed", "13.0", False, "no driver answers"),
    ],
)
def test_advice_for_a_card_that_is_not_used(tmp_path, monkeypatch, card, build, starts, advice):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{card}'")
    (tmp_path / "nvidia-smi").chmod(0o700)
    (tmp_path / "card").mkdir()
    (tmp_path / "card/vendor").write_text("0x10de\n")
    (tmp_path / "card/class").write_text("0x030000\n")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(nvidia, "PCI_DEVICES", tmp_path)
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120"] * starts)
    assert (advice in nvidia.advice(), bool(nvidia.advice())) == (True, bool(advice))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert nvidia.advice() == ""


def test_the_engine_passes_the_advice_on(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(nvidia, "advice", lambda: "Mend it so.")
    with Engine.load("practice") as engine:
        assert (engine.notice, "Mend it so." in caplog.text) == ("Mend it so.", True)
    with pytest.raises(CsmError, match="Mend it so"):
        Engine.load("practice", device="cuda")


def test_auto_goes_on_to_the_cpu_and_a_named_device_does_not(monkeypatch, context):
    monkeypatch.setattr(engine_module, "choose_devices", lambda *_: [META, CPU])
    with Engine.load("practice", precision="float32") as engine:
        assert (engine.device, "meta failed its warm-up" in engine.notice) == (CPU, True)
        assert (
            whose_voice(engine.generate("good morning", context=context, seed=0).audio) == "Linda"
        )
    monkeypatch.setattr(engine_module, "choose_devices", lambda *_: [META])
    with pytest.raises(CsmError, match=r"meta failed its warm-up .* choose the device cpu"):
        Engine.load("practice", precision="float32")


def test_a_gpu_whose_output_is_not_a_number_is_left(monkeypatch):
    gpu, load = torch.device("cpu:0"), engine_module.load_weights

    def overflowing(config, stored, where, precision):
        weights = load(config, stored, where, precision)
        return weights | {"head.1": weights["head.1"] * (torch.inf if where == gpu else 1)}

    monkeypatch.setattr(engine_module, "choose_devices", lambda *_: [gpu, CPU])
    monkeypatch.setattr(engine_module, "load_weights", overflowing)
    with Engine.load("practice", precision="float16") as engine:
        assert "in float16 is not a number" in engine.notice


@pytest.mark.parametrize("gpu_frames", [0, 12])
def test_on_a_mac_both_devices_are_timed_once(monkeypatch, tmp_path, gpu_frames):
    """The clock counts frames, and each of the "GPU's" takes so many of the CPU's."""
    gpu, loaded, clock, frame = torch.device("cpu:0"), [], [0], Runner.trial_frame
    load = engine_module.load_weights

    def timed_frame(runner):
        frame(runner)
        clock[0] += gpu_frames if loaded[-1] == gpu else 1

    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(placement, "GPUS_TO_TIME", ("cpu",))
    monkeypatch.setattr(placement, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(Runner, "trial_frame", timed_frame)
    monkeypatch.setattr(engine_module, "choose_devices", lambda *_: [gpu, CPU])
    monkeypatch.setattr(engine_module, "load_weights", lambda *a: loaded.append(a[2]) or load(*a))
    for _ in range(2):
        with Engine.load("practice") as engine:
            assert ("faster than cpu:0" in engine.notice) == bool(gpu_frames)
    faster = CPU if gpu_frames else gpu
    assert loaded == [gpu, CPU, faster, faster]


@pytest.mark.parametrize(
    ("gigabytes", "slots", "shared", "taken"),
    [(20, None, False, 8), (20, None, True, 64), (1, None, False, 4), (20, 2, True, 2)],
)
def test_one_person_takes_eight_slots(monkeypatch, gigabytes, slots, shared, taken):
    backbone = SimpleNamespace(cache_shape=lambda slots: (16, slots, 16, 2048, 64))
    config, device = SimpleNamespace(backbone=backbone), torch.device("cuda")
    model = SimpleNamespace(device=device, dtype=torch.bfloat16, config=config)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (gigabytes * 10**9, 0))
    assert limits_for(model, slots, 0, shared).slots == taken


def test_the_slots_option(run, monkeypatch):
    served = []
    monkeypatch.setattr("csm_core.web.server.serve", lambda studio, _: served.append(studio))
    assert run("serve", "--slots", 3, "--precision", "float32")[0] == 0
    served[0].models.load()
    assert served[0].models.status().slots == 3
    served[0].close()


@torch.inference_mode()
def test_float16_survives_sums_beyond_its_range(standin_folder):
    """Each layer adds 50,000 to a residual, and the logits add up to far more than 65,504."""
    config, stored = open_checkpoint(Repository(standin_folder))
    model = Csm(config, load_weights(config, stored, CPU, "float16"), 2048)
    for layer in model.backbone.layers:
        layer.attention_norm.fill_(0)
        layer.mlp_norm.fill_(0)[0] = 1
        layer.gate_up.weight.fill_(0)[:, 0] = 1
        layer.down.weight.fill_(0)[0] = 50_000 / 64 / 96
    model.text_table.fill_(0)[:, 0] = 1
    model.backbone.norm.fill_(1)
    model.depth.heads[0].weight.fill_(10)
    rows = torch.tensor([[[*[UNUSED] * 32, 5]]])
    cache, start = model.backbone.new_cache(1), torch.zeros(1, 1, dtype=torch.int64)
    assert (
        BROKEN not in model.step(rows, cache, start, 1, Sampler.forcing(rows[0, :, 1:] * 0)).codes
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_no_weight_file_is_mapped_twice(standin_folder, mimi_folder, precision):
    """Windows charges each copy-on-write view of a file against its memory."""

    def mapped():
        sizes = {}
        for line in Path("/proc/self/maps").read_text().splitlines():
            span, *_, path = line.split(maxsplit=5)
            start, stop = (int(address, 16) for address in span.split("-"))
            sizes[path] = sizes.get(path, 0) + stop - start
        return sizes

    before = mapped()
    with Engine.load(standin_folder, device="cpu", precision=precision):
        after = mapped()
    files = [mimi_folder / "model.safetensors", standin_folder / "model.safetensors"]
    for path in [*files, *Path(constants.HF_ASSETS_CACHE).rglob("*.safetensors")]:
        new = after.get(name := str(path.resolve()), 0) - before.get(name, 0)
        assert new <= path.stat().st_size + 65_536, path
    assert precision != "int8" or any(constants.HF_ASSETS_CACHE in name for name in after)
