"""The errors that a user can cause. Each message names the cause and the remedy."""

import errno

#: What a person is told of any other error, whose details go only to the log.
UNEXPECTED = "Something went wrong. The server's log has more."


class CsmError(Exception):
    """Every error that a user can cause derives from this. Its message is fit to show them."""


class InputError(CsmError):
    """Text, audio or a setting can't be used as given."""


class LoadError(CsmError):
    """A model, tokenizer or codec can't be fetched, read or placed on its device."""


class BusyError(CsmError):
    """The request is fine, but can't be taken now."""


class QuotaError(BusyError):
    """A shared GPU refuses: the visitor's quota is spent, or none is free."""

    lines = 1  # how many lines the refused request held

    @property
    def may_allow_less(self) -> bool:
        """Whether the quota was too small, so that a request with fewer lines may be accepted."""
        return "quota" in str(self).lower()


class ConflictError(InputError):
    """The person must choose how an edit is meant.

    `choices` maps each choice's label to its answer. The edit is sent again with the chosen answer.
    """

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
    """Tell whether an error says that the disk, or the user's quota on it, is full."""
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return True
    # Libraries written in Rust pass the system's message on without its number.
    message = str(error)
    return "No space left" in message or "not enough space on the disk" in message
