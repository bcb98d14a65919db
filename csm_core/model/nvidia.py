"""Says why torch can't use this machine's NVIDIA card, and how to mend that."""

import os
import re
import subprocess
from pathlib import Path

import torch

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA, DISPLAY = "0x10de", "0x03"  # a PCI vendor, and the start of a class
DRIVERS = {12: 525, 13: 580}  # the oldest for each major version of CUDA
REINSTALL = (
    "Install the build of torch that suits it, in the studio's environment: "
    "`uv pip install --reinstall-package torch --torch-backend auto torch`."
)


def advice() -> str:
    """For when CUDA is absent or has failed. Nothing if there is no card, or it is hidden."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    if not (card := _first_card()):
        if not _is_on_the_bus():
            return ""
        return (
            "This machine has an NVIDIA card, but no driver answers for it. Install NVIDIA's "
            "driver and restart, or in a container pass `--gpus all`."
        )
    name, driver, capability = card
    unused = f"The {name} is not in use"
    if torch.version.cuda is None:
        return f"{unused}: torch {torch.__version__} is a build without CUDA. {REINSTALL}"
    needed = DRIVERS.get(int(torch.version.cuda.partition(".")[0]), 0)
    if int(driver.partition(".")[0]) < needed:
        return (
            f"{unused}: its driver is {driver}, and this torch needs {needed} or later. "
            f"Upgrade the driver, or else: {REINSTALL}"
        )
    built = map(int, re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list())))
    if (level := capability.replace(".", "")).isdecimal() and int(level) < min(built, default=0):
        return f"{unused}: this torch has no kernels for a card of its age. {REINSTALL}"
    if not torch.cuda.is_available():
        return f"{unused}: CUDA doesn't start. Restart the machine, or else: {REINSTALL}"
    return ""


def _first_card() -> list[str] | None:
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        listed = subprocess.run(query, capture_output=True, text=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return None
    card = listed.stdout.partition("\n")[0].rsplit(", ", 2)
    return card if len(card) == 3 and card[1][:1].isdecimal() else None


def _is_on_the_bus() -> bool:
    return any(
        vendor.read_text().strip() == NVIDIA
        and vendor.with_name("class").read_text().startswith(DISPLAY)
        for vendor in PCI_DEVICES.glob("*/vendor")
    )
