import json
import math
import os
import subprocess
import sys

from csm_core.bench.count import count
from csm_core.bench.floor import weights_per_frame
from csm_core.bench.standin import write_model
from csm_core.model.config import ModelConfig, published_settings
from harness import standin

ABSENT = ["av", "gradio", "llvmlite", "numba", "pyloudnorm", "soundfile", "soxr"]
ABSENT += ["charset_normalizer", "inflect", "jellyfish", "platformdirs", "pydantic", "pysbd"]


def test_a_frame_reads_the_depth_decoder_31_times():
    config = ModelConfig.parse(published_settings(), "")
    assert round(weights_per_frame(config) / 1e9, 2) == 4.49


def test_it_runs_on_a_bare_host_with_no_network(tmp_path):
    write_model(tmp_path / "model", standin.small_settings(codebooks=4))
    hide = f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))"
    (tmp_path / "sitecustomize.py").write_text(hide)
    bare = {"PYTHONPATH": str(tmp_path), "HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-m", "csm_core.bench", "--model", tmp_path / "model"]
    command += ["--json", tmp_path / "out.json", "--device", "cpu", "--peers", "float32"]
    command += ["--rounds", "1", "--frames", "2", "--rows", "60"]

    table = subprocess.check_output(command, env=os.environ | bare, text=True)

    ours, theirs = json.loads((tmp_path / "out.json").read_text())["results"].values()
    assert (ours["precision"], [*ours["frame"]]) == ("float32", ["1", "2", "4", "8"])
    assert [*theirs["frame"]] == ["1", "4"]
    assert f"{ours['first_audio_next'] * 1000:,.0f} ms" in table


def test_the_cuda_step_copies_no_cache_and_compiles_to_fewer_operations(mimi_folder):
    settings = standin.small_settings(codebooks=3)
    small, large = (
        ModelConfig.parse(settings | {"max_position_embeddings": rows}, "") for rows in (2048, 4096)
    )
    plain, longer = (count(config, mimi_folder, 2, compiled=False) for config in (small, large))
    read_once = 2 * math.prod(small.backbone.cache_shape(2)) // 4  # a quarter more, in bfloat16
    assert read_once < longer.bytes - plain.bytes < 1.1 * read_once
    assert count(small, mimi_folder, 2, compiled=True).operations < 0.7 * plain.operations
