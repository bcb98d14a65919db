"""Fetches a listening model's files while a job waits for them."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from pathlib import Path

from csm_core.errors import LoadError
from csm_core.jobs import JobRunner
from csm_core.model.checkpoint.repository import Progress, Repository

RETRY_SECONDS = 300  # after a download or the GPU has failed, so that not each line waits for it


def fetch(name: str, files: Sequence[str], report: Progress | None, jobs: JobRunner) -> Path:
    """Their folder. On a thread that needn't end first when the program does, as the jobs' must."""
    folder: Future[Path] = Future()

    def download() -> None:
        try:
            folder.set_result([*map(Repository(name, report).file, files)][-1].parent)
        except Exception as error:
            folder.set_exception(error)

    threading.Thread(target=download, name="csm-download", daemon=True).start()
    while wait([folder], 0.2).not_done:
        if jobs.closed:
            raise LoadError("The download was interrupted.")
    return folder.result()
