"""A model's files, from a folder or from the hub, fetched one by one as they are needed."""

import errno
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils import validate_repo_id
from tqdm import tqdm

from csm_core.errors import LoadError, is_disk_full

Progress = Callable[[str, int, int], None]  # what is being fetched, bytes done, bytes in all


class Repository:
    def __init__(self, name: str | Path, progress: Progress | None = None) -> None:
        self.name = str(name)
        self._progress = progress
        self._revision: str | None = None
        path = Path(name).expanduser()
        self._folder = path if name and path.is_dir() else None
        if self._folder is None:
            if isinstance(name, Path) or path.is_file():
                raise LoadError(f"{name} is not a folder. Give the folder that holds the model.")
            try:
                validate_repo_id(name)
            except errors.HFValidationError as error:
                raise LoadError(self._explain(error, "")) from error

    def file(self, filename: str) -> Path:
        path = self.find(filename)
        if path is None:
            raise LoadError(
                f"{self.name} has no {filename}. Check that it is the right model, and complete."
            )
        return path

    def find(self, filename: str, optional: bool = False) -> Path | None:
        """The file on this disk, downloaded if need be; None if the model has no such file.

        An `optional` one is also done without if the hub can't be reached.
        """
        if self._folder is not None:
            path = self._folder / filename
            return path if path.is_file() else None
        if self._revision and self._known_absent(filename):
            return None
        try:
            path = Path(
                hf_hub_download(
                    self.name, filename, revision=self._revision, tqdm_class=self._bar(filename)
                )
            )
        except errors.RemoteEntryNotFoundError:
            return None
        except Exception as error:  # httpx, the Xet client and the OS share no base class
            if self._known_absent(filename):
                return None
            # Offline, a model that was fetched whole has no note of the files that it lacks.
            offline = self._revision and isinstance(error, errors.LocalEntryNotFoundError)
            if offline and optional:
                return None
            raise LoadError(self._explain(error, filename)) from error
        # Later files come from the same commit, and from the cache without asking the hub again.
        self._revision = path.parents[filename.count("/")].name
        return path

    def json(self, filename: str) -> dict[str, Any]:
        path = self.file(filename)
        try:
            return dict(json.loads(path.read_bytes()))
        except (OSError, TypeError, ValueError) as error:
            raise damaged_file_error(path, error) from error

    def _known_absent(self, filename: str) -> bool:
        cached = try_to_load_from_cache(self.name, filename, revision=self._revision)
        return cached is not None and not isinstance(cached, str)

    def _bar(self, filename: str) -> Any:
        """A progress bar class that draws nothing and reports to the callback."""
        if self._progress is None:
            return None  # the hub's own bar, on the terminal
        progress = self._progress
        label = f"{self.name} ({filename})"
        furthest = 0  # a Xet download has two bars, for bytes received and bytes written

        class Bar(tqdm):
            def __init__(self, **options: Any) -> None:
                super().__init__(**options | {"file": io.StringIO(), "disable": False})

            def update(self, n: float | None = 1) -> None:
                nonlocal furthest
                self.n += n or 0
                furthest = max(furthest, int(self.n))
                progress(label, furthest, max(furthest, int(self.total or 0)))

        return Bar

    def _explain(self, error: Exception, filename: str) -> str:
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


def downloading(what: str, done: int, total: int) -> str:
    return f"Downloading {what}: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB"


def damaged_file_error(path: Path, error: Exception) -> LoadError:
    # In the hub's cache `path` is a link, and deleting only the link brings the same bytes back.
    return LoadError(
        f"{path.name} is cut short or damaged ({error}). "
        f"Delete {path.resolve()} and download it again."
    )
