"""Finds a model's files in a folder or on the hub, and fetches each one when it is needed."""

import errno
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils import validate_repo_id
from tqdm import tqdm

from csm_core import bundled
from csm_core.errors import LoadError, is_disk_full

DownloadProgress = Callable[
    [str, int, int], None
]  # what is being fetched, bytes done, bytes in all


class Repository:
    """The files of one model. Its name is a folder's path, or else a name on the hub."""

    def __init__(self, name: str | Path, progress: DownloadProgress | None = None) -> None:
        self.name = str(name)
        self._progress = progress
        # The hub's commit. Unless it is pinned, it is known once a file has come from it.
        self._revision = bundled.REVISIONS.get(self.name)
        path = Path(name).expanduser()
        self._folder = path if name and path.is_dir() else None
        if self._folder is None:
            if isinstance(name, Path) or path.is_file():
                raise LoadError(f"{name} is not a folder. Give the folder that holds the model.")
            try:
                validate_repo_id(name)
            except errors.HFValidationError as error:
                raise LoadError(self._explain(error, filename="")) from error

    def file(self, filename: str) -> Path:
        """Return a file's path on this disk, as `find` does, but raise if the model lacks it."""
        path = self.find(filename)
        if path is None:
            raise LoadError(
                f"{self.name} has no {filename}. Check that it is the right model, and complete."
            )
        return path

    def find(self, filename: str, optional: bool = False) -> Path | None:
        """Return a file's path on this disk, downloaded if need be, or None if the model lacks it.

        For an `optional` file, also return None if the hub can't be reached but another of the
        model's files has been found.
        """
        if self._folder is not None:
            path = self._folder / filename
            return path if path.is_file() else None
        if self._revision and self._is_known_absent(filename):
            return None
        return self._download(filename, optional)

    def json(self, filename: str) -> dict[str, Any]:
        """Read a file that holds a JSON object."""
        path = self.file(filename)
        try:
            return dict(json.loads(path.read_bytes()))
        except (OSError, TypeError, ValueError) as error:
            raise damaged_file_error(path, error) from error

    def _download(self, filename: str, optional: bool) -> Path | None:
        """Fetch a file into the hub's cache, unless it is there already."""
        try:
            downloaded = hf_hub_download(
                self.name,
                filename,
                revision=self._revision,
                tqdm_class=self._progress_bar_class(filename),
            )
        except errors.RemoteEntryNotFoundError:
            return None
        except Exception as error:  # httpx, the Xet client and the OS share no base class
            if self._is_known_absent(filename):
                return None
            # If a model was downloaded as a whole, the cache has no record of which files it lacks.
            # Offline, those then look like files that haven't been downloaded.
            is_offline = self._revision and isinstance(error, errors.LocalEntryNotFoundError)
            if is_offline and optional:
                return None
            raise LoadError(self._explain(error, filename)) from error

        # Later files come from the same commit, and from the cache without asking the hub again.
        path = Path(downloaded)  # .../snapshots/COMMIT/FILENAME
        self._revision = path.parents[filename.count("/")].name
        return path

    def _is_known_absent(self, filename: str) -> bool:
        """Tell whether the hub's cache has noted that the model has no such file."""
        # This returns a path if the file is cached, None if unknown, and a marker if it is absent.
        cached = try_to_load_from_cache(self.name, filename, revision=self._revision)
        return cached is not None and not isinstance(cached, str)

    def _progress_bar_class(self, filename: str) -> Any:
        """Return a progress bar class that draws nothing, and reports to the callback instead."""
        if self._progress is None:
            return None  # the hub's own bar, on the terminal
        progress = self._progress
        label = f"{self.name} ({filename})"
        bytes_done = 0  # a Xet download has two bars, received and written: report the higher

        class ReportingBar(tqdm):
            def __init__(self, **options: Any) -> None:
                options |= {"file": io.StringIO(), "disable": False}
                super().__init__(**options)

            def update(self, n: float | None = 1) -> None:
                nonlocal bytes_done
                self.n += n or 0
                bytes_done = max(bytes_done, int(self.n))
                total_bytes = max(bytes_done, int(self.total or 0))
                progress(label, bytes_done, total_bytes)

        return ReportingBar

    def _explain(self, error: Exception, filename: str) -> str:
        """Return a message that names the cause of a failed download, and its remedy."""
        # If a request fails and the file isn't cached, the request's own error is in `__cause__`.
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
        if isinstance(cause, errors.GatedRepoError):
            return (
                f"{self.name} is gated. Accept its terms at https://huggingface.co/{self.name}, "
                "then run `hf auth login` or set HF_TOKEN."
            )
        if isinstance(cause, errors.RepositoryNotFoundError | errors.HFValidationError):
            return (
                f"{self.name} is neither a folder nor a model on the hub. Check the name; "
                "for a private model, run `hf auth login`."
            )
        if isinstance(cause, errors.HfHubHTTPError):
            return (
                f"The hub refused {filename} of {self.name} (HTTP {cause.response.status_code}). "
                "Check your proxy and your token (`hf auth whoami`), or try again later."
            )
        if is_disk_full(error):
            return (
                f"The disk is full, so {filename} of {self.name} can't be saved. Free some space "
                f"in {constants.HF_HUB_CACHE}, or set HF_HOME to a folder on a larger disk."
            )
        if isinstance(cause, OSError) and cause.errno in (errno.EACCES, errno.EROFS):
            return (
                f"{constants.HF_HUB_CACHE} can't be written to. "
                "Set HF_HOME to a folder of your own."
            )
        if isinstance(error, errors.LocalEntryNotFoundError):
            return (
                f"The hub can't be reached, and {self.name} hasn't been downloaded yet. Check the "
                "network connection and HF_HUB_OFFLINE, or give a folder that holds the model."
            )
        return (
            f"The download of {filename} of {self.name} broke off ({type(error).__name__}). "
            "Check the network connection and try again."
        )


def describe_download(what: str, done: int, total: int) -> str:
    """Put the arguments of a DownloadProgress callback into a line of text."""
    return f"Downloading {what}: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB"


def damaged_file_error(path: Path, error: Exception) -> LoadError:
    """Return the error to raise for a file that can't be parsed."""
    # In the hub's cache `path` is a link, and deleting only the link brings the same bytes back.
    return LoadError(
        f"{path.name} is cut short or damaged ({error}). "
        f"Delete {path.resolve()} and download it again."
    )
