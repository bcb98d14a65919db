"""Sends a take's audio, as it is made, to the page that asked for it."""

from csm_core.studio.conversation.values import new_id
from csm_core.studio.notifier import LiveAudio, Notifier
from csm_core.studio.speech.progress import Progress
from csm_core.studio.store.workspace import Workspace


class LiveRelay:
    def __init__(self, notifier: Notifier, workspace: Workspace, conversation_id: str) -> None:
        self._notifier, self._key = notifier, workspace.key
        self._conversation_id = conversation_id
        self._playing: Progress | None = None
        self._run, self._offset = "", 0

    def play(self, progress: Progress) -> None:
        playing = self._playing
        if playing and (playing.request is not progress.request or progress.stage != "speaking"):
            self.close()
        if progress.request.page and progress.request.is_played and len(progress.audio):
            if not self._playing:
                self._run, self._offset = new_id(), 0
            self._playing = progress
            self._send(progress, len(progress.audio))

    def close(self) -> None:
        if self._playing:
            self._send(self._playing, 0)
        self._playing = None

    def _send(self, progress: Progress, samples: int) -> None:
        audio = LiveAudio(self._run, self._offset, progress.audio[:samples], progress.expected)
        self._notifier.send(self._key, audio, to=(progress.request.page, self._conversation_id))
        self._offset += samples
