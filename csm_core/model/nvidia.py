"""Says why torch can't use this machine's NVIDIA card, and how to mend that."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import torch

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA_PCI_VENDOR = "0x10de"
DISPLAY_PCI_CLASS = "0x03"  # how the class of a display controller starts
OLDEST_DRIVERS = {12: 525, 13: 580}  # the oldest driver that each major version of CUDA runs on
REINSTALL = (
    "Install the build of torch that suits it, in the studio's environment: "
    "`uv pip install --reinstall-package torch --torch-backend auto torch`."
)


class _NvidiaCard(NamedTuple):
    """Describes a card as nvidia-smi does."""

    name: str  # such as "NVIDIA GeForce RTX 4060"
    driver: str  # such as "550.54.14"
    compute_capability: str  # such as "8.9"


def advice() -> str:
    """Explain why CUDA is absent or has failed.

    The result is empty if there is no card, if it is hidden on purpose, or if no fault is found.
    """
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    if card := _first_card():
        return _advice_for(card)
    if _has_card_on_pci_bus():
        return (
            "This machine has an NVIDIA card, but no driver answers for it. Install NVIDIA's "
            "driver and restart, or in a container pass `--gpus all`."
        )
    return ""


def _advice_for(card: _NvidiaCard) -> str:
    not_in_use = f"The {card.name} is not in use"
    if torch.version.cuda is None:
        return f"{not_in_use}: torch {torch.__version__} is a build without CUDA. {REINSTALL}"
    needed_driver = OLDEST_DRIVERS.get(_major_version(torch.version.cuda), 0)
    if _major_version(card.driver) < needed_driver:
        return (
            f"{not_in_use}: its driver is {card.driver}, and this torch needs {needed_driver} or "
            f"later. Upgrade the driver, or else: {REINSTALL}"
        )
    if _is_too_old_for_torch(card):
        return f"{not_in_use}: this torch has no kernels for a card of its age. {REINSTALL}"
    if not torch.cuda.is_available():
        return f"{not_in_use}: CUDA doesn't start. Restart the machine, or else: {REINSTALL}"
    return ""


def _major_version(version: str) -> int:
    return int(version.partition(".")[0])


def _is_too_old_for_torch(card: _NvidiaCard) -> bool:
    architectures = " ".join(torch.cuda.get_arch_list())  # such as "sm_75 sm_90a"
    supported = [int(number) for number in re.findall(r"sm_(\d+)", architectures)]
    capability = card.compute_capability.replace(".", "")  # "8.9" is sm_89
    return capability.isdecimal() and int(capability) < min(supported, default=0)


def _first_card() -> _NvidiaCard | None:
    """Ask nvidia-smi for the first card, and return None if it gives no proper answer."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        result = subprocess.run(query, capture_output=True, text=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return None
    first_line = result.stdout.partition("\n")[0]
    columns = first_line.rsplit(", ", 2)
    if len(columns) != 3:
        return None
    card = _NvidiaCard(*columns)
    return card if card.driver[:1].isdecimal() else None


def _has_card_on_pci_bus() -> bool:
    return any(
        vendor_file.read_text().strip() == NVIDIA_PCI_VENDOR
        and vendor_file.with_name("class").read_text().startswith(DISPLAY_PCI_CLASS)
        for vendor_file in PCI_DEVICES.glob("*/vendor")
    )
