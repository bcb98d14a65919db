"""The speaker model from Resemblyzer's wheel: `python -m harness.speakers FOLDER`."""

import sys
from importlib.metadata import distribution
from pathlib import Path

import torch
from safetensors.torch import save_file

from csm_core.recognition.speakers import WEIGHTS_FILE


def write_speaker_model(folder):
    stored = distribution("resemblyzer").locate_file("resemblyzer/pretrained.pt")
    weights = torch.load(stored, "cpu", weights_only=False)["model_state"]
    folder.mkdir(exist_ok=True)
    save_file(
        {k.replace("linear", "proj"): v.clone() for k, v in weights.items()}, folder / WEIGHTS_FILE
    )
    return folder


if __name__ == "__main__":
    write_speaker_model(Path(sys.argv[1]))
