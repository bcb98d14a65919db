"""Keeps converted weights on disk, from where the next start maps them into memory.

A file is named KEY-CHECKSUM.safetensors. The key stands for what the weights were made from, and
the checksum is that of the file itself.
"""

import logging
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from csm_core.model.checkpoint.fingerprint import cache_folder, fingerprint, short_hash
from csm_core.scratch import remove_abandoned, scratch_folder

log = logging.getLogger(__name__)
FORMAT = 2  # the cache's version: raise it when the converted tensors' names or layout change
MAX_CACHE_BYTES = 7 * 10**9  # three models of CSM-1B's size
CHECKSUM_BLOCK_BYTES = 2**20


def cached(
    sources: list[Path], settings: object, convert: Callable[[], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """Return what `convert` makes of these files, from the cache if it is there.

    The repr of `settings` stands for all else that the result depends on. The cache may be lost or
    damaged at any time, which only costs another conversion.
    """
    folder = cache_folder()
    key = short_hash(repr((FORMAT, fingerprint(sources), settings)))
    for path in folder.glob(f"{key}-*.safetensors"):
        if path.stem == f"{key}-{_checksum(path)}":
            if os.access(path, os.W_OK):
                path.touch()  # the files that were used longest ago are evicted first
            return load_file(path)  # with one mapping for all of its tensors
        log.warning("The converted weights in %s are damaged, and are being made again.", path)

    weights = convert()
    try:
        return load_file(_store(weights, folder, key))
    except (OSError, SafetensorError) as error:
        log.warning("Every start must convert the weights: %s can't hold them (%s).", folder, error)
        return weights


def _store(weights: dict[str, Tensor], folder: Path, key: str) -> Path:
    """Write the weights to the cache, and return their path. They appear there only when whole."""
    folder.mkdir(parents=True, exist_ok=True)
    remove_abandoned(folder)
    new_bytes = sum(tensor.nbytes for tensor in weights.values())
    _evict(folder, bytes_to_keep=MAX_CACHE_BYTES - new_bytes)
    with scratch_folder(folder) as scratch:
        unfinished = scratch / "unfinished.safetensors"
        save_file(weights, unfinished)
        return unfinished.replace(folder / f"{key}-{_checksum(unfinished)}.safetensors")


def _evict(folder: Path, bytes_to_keep: int) -> None:
    """Keep the most recently used files that fit in `bytes_to_keep`, and delete the rest."""
    newest_first = sorted(folder.rglob("*.safetensors"), key=lambda path: -path.stat().st_mtime)
    total_bytes = 0
    for path in newest_first:
        total_bytes += path.stat().st_size
        if total_bytes > bytes_to_keep:
            with suppress(OSError):  # Windows can't delete a file that a loaded model has mapped
                path.unlink()


def _checksum(path: Path) -> str:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(CHECKSUM_BLOCK_BYTES):
            crc = zlib.crc32(block, crc)
    return f"{crc:08x}"
