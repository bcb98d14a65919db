"""Keeps converted weights on disk, from where the next start maps them into memory."""

import hashlib
import logging
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from csm_core.model.checkpoint.fingerprint import cache_folder, fingerprint
from csm_core.scratch import remove_abandoned, scratch_folder

log = logging.getLogger(__name__)
FORMAT = 2  # of the converted tensors: raise it when their names or layout change
MOST_BYTES = 7 * 10**9  # three models of CSM-1B's size


def cached(
    sources: list[Path], settings: object, convert: Callable[[], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """What `convert` makes of these files. The cache may be lost or damaged at any time."""
    folder = cache_folder()
    key = hashlib.sha256(repr((FORMAT, fingerprint(sources), settings)).encode()).hexdigest()[:24]
    for path in folder.glob(f"{key}-*.safetensors"):
        if path.stem == f"{key}-{_checksum(path)}":
            if os.access(path, os.W_OK):
                path.touch()
            return load_file(path)  # with one mapping for all of its tensors
        log.warning("The converted weights in %s are damaged, and are being made again.", path)
    weights = convert()
    try:
        return load_file(_store(weights, folder, key))
    except (OSError, SafetensorError) as error:
        log.warning("Every start must convert the weights: %s can't hold them (%s).", folder, error)
        return weights


def _store(weights: dict[str, Tensor], folder: Path, key: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    remove_abandoned(folder)
    room = MOST_BYTES - sum(tensor.nbytes for tensor in weights.values())
    for old in sorted(folder.rglob("*.safetensors"), key=lambda path: -path.stat().st_mtime):
        if (room := room - old.stat().st_size) < 0:
            with suppress(OSError):  # Windows keeps a file that a model has mapped
                old.unlink()
    with scratch_folder(folder) as scratch:
        save_file(weights, written := scratch / "unfinished.safetensors")
        return written.replace(folder / f"{key}-{_checksum(written)}.safetensors")


def _checksum(path: Path) -> str:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            value = zlib.crc32(block, value)
    return f"{value:08x}"
