"""The errors that a user can cause. Each message names the cause and the remedy."""

import errno

UNEXPECTED = "Something went wrong. The server's log has more."


class CsmError(Exception):
    """Base of every error that a user can cause."""


class InputError(CsmError):
    """Text, audio or a setting can't be used as given."""


class LoadError(CsmError):
    """A model, tokenizer or codec can't be fetched, read or placed on its device."""


class BusyError(CsmError):
    """The request is fine, but can't be taken now."""


class QuotaError(BusyError):
    """A shared GPU refuses: the visitor's quota is spent, or none is free."""

    lines = 1  # in the request that was refused

    @property
    def may_allow_less(self) -> bool:
        return "quota" in str(self).lower()


class ConflictError(InputError):
    """The person must choose how an edit is meant. `choices` has an answer for each label."""

    def __init__(self, message: str, choices: dict[str, str]) -> None:
        super().__init__(message)
        self.choices = choices


class GenerationError(CsmError):
    """A request was accepted, but no speech came of it."""


class StorageError(CsmError):
    """The data folder can't be read or written."""


class NotFoundError(CsmError):
    """What was asked for isn't there, or no longer is."""


class NotReadyError(CsmError):
    """The model is still loading, or has failed to."""


class JobCancelledError(CsmError):
    """Someone has cancelled the work, or the studio is closing."""


def is_disk_full(error: Exception) -> bool:
    # Libraries written in Rust pass the system's message on without its number.
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    return full or any(s in str(error) for s in ("No space left", "not enough space on the disk"))
