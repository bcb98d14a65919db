"""Knows a model by the content of its weights and its adapter, whatever its name or place."""

import hashlib
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants

SMALL = 50_000_000  # bytes that are hashed sooner than it is worth remembering


def cache_folder() -> Path:
    return Path(constants.HF_ASSETS_CACHE) / "csm-studio"


def fingerprint(files: list[Path]) -> str:
    return _short(" ".join(map(_digest, files)))


def _digest(path: Path) -> str:
    """Gigabytes take seconds, so their digest is remembered until the file is written again."""
    found = path.stat()
    state = path.resolve(), found.st_size, found.st_mtime_ns, found.st_ctime_ns
    note = cache_folder() / f"digest-{_short(repr(state))}.txt"
    with suppress(OSError):
        if len(digest := note.read_text()) == 64:
            return digest
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if found.st_size > SMALL:
        with suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(digest)
    return digest


def _short(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
