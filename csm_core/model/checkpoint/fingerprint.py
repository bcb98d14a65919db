"""Identifies a model by the content of its weights and its adapter, whatever its name or place."""

import hashlib
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants

SMALL_FILE_BYTES = 50_000_000  # such a file is hashed so quickly that its digest isn't kept
SHA256_HEX_LENGTH = 64


def cache_folder() -> Path:
    """Return the folder for what we derive from models. It may be deleted at any time."""
    return Path(constants.HF_ASSETS_CACHE) / "csm-studio"


def fingerprint(files: list[Path]) -> str:
    """Return a short hash of the contents of these files, in this order."""
    return short_hash(" ".join(_file_digest(path) for path in files))


def short_hash(text: str) -> str:
    """Return 24 hexadecimal digits that stand for the text, for use in a file's name."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


def _file_digest(path: Path) -> str:
    """Return a file's SHA-256.

    Gigabytes take seconds, so a large file's digest is kept on disk until the file changes.
    """
    stat = path.stat()
    file_version = (path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    digest_file = cache_folder() / f"digest-{short_hash(repr(file_version))}.txt"
    with suppress(OSError):
        digest = digest_file.read_text()
        if len(digest) == SHA256_HEX_LENGTH:  # a shorter one is from an unfinished write
            return digest

    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if stat.st_size > SMALL_FILE_BYTES:
        with suppress(OSError):
            digest_file.parent.mkdir(parents=True, exist_ok=True)
            digest_file.write_text(digest)
    return digest
