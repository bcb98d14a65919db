"""Files that the page sends and fetches. None of them passes through Gradio's shared cache."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any, Literal

from pydantic import validate_call

from csm_core.audio.files import open_audio
from csm_core.audio.level import as_context, outline
from csm_core.audio.samples import LazyAudio
from csm_core.audio.watermark import detect
from csm_core.rates import SAMPLE_RATE
from csm_core.studio import project
from csm_core.studio.export import PAUSE, Timeline, file_name
from csm_core.studio.recordings import excerpt
from csm_core.studio.records import Id, Pause, SpeakerId, Text
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.text.script import read_text


class Upload:
    """Each public method is POST /studio/upload/<its name>, with the file as the body."""

    def __init__(self, studio: Studio, workspace: Workspace, path: Path, name: str) -> None:
        self._studio, self._workspace, self._path, self._name = studio, workspace, path, name

    def turn(self, conversation: str, speaker: SpeakerId, transcript: Text = "") -> None:
        self._studio.recordings.add(
            self._workspace, conversation, speaker, self._path, self._name, transcript
        )

    def clip(self) -> dict[str, Any]:
        """A recording to cut a voice from. Unless that is saved, it goes as deleted things do."""
        with self._decoded() as decoded:
            audio = as_context(decoded, self._name)
            return {
                "clip": self._workspace.files.put_audio(audio),
                "seconds": len(audio) / SAMPLE_RATE,
                "suggested": len(excerpt(audio)) / SAMPLE_RATE,
                "outline": outline(audio, 120),
            }

    def script(self) -> str:
        return read_text(self._path, self._name)

    def project(self) -> str:
        return project.import_project(self._workspace, self._path, self._name)

    def detect(self) -> dict[str, Any]:
        with self._decoded() as audio:
            found = detect(audio)
        return {"marked": found.marked, "verdict": found.verdict(self._name)}

    def _decoded(self) -> AbstractContextManager[LazyAudio]:
        return open_audio(self._path, self._name, folder=self._path.parent)


UPLOADS: dict[str, Callable[..., Any]] = {
    name: validate_call(method) for name, method in vars(Upload).items() if name[0] != "_"
}


class Download:
    def __init__(self, workspace: Workspace, file: IO[bytes]) -> None:
        self._workspace, self._file = workspace, file
        self.notice = ""  # of what the file lacks

    @validate_call
    def export(
        self,
        conversation: str,
        kind: Literal["wav", "flac", "mp3", "opus", "srt", "vtt", "project"],
        pause: Pause = PAUSE,
        tracks: bool = False,
        turn: Id | None = None,
    ) -> str:
        """Write the file, and return the name to save it under."""
        opened, files = self._workspace.conversations.get(conversation), self._workspace.files
        if kind == "project":
            if lost := project.write_project(opened, files, self._file):
                more = f"; and {len(lost) - 5} more" if len(lost) > 5 else ""
                self.notice = (
                    "Some files are missing or damaged, so the project lacks "
                    f"{'; '.join(lost[:5])}{more}. {project.LEFT_OUT} inside it has the list."
                )
            return file_name(opened.title, project.SUFFIX)
        timeline = Timeline(opened, files, pause, turn)
        if tracks and kind not in ("srt", "vtt"):
            timeline.write_tracks(self._file, kind)
            return file_name(opened.title, "zip")
        timeline.write(self._file, kind)
        return file_name(f"{opened.title} {timeline.placed[0].number if turn else ''}", kind)
