"""Sends a take's audio, as it is made, to the page that asked for it."""

from csm_core.studio.conversation.values import new_id
from csm_core.studio.notifier import LiveAudio, Notifier
from csm_core.studio.speech.progress import Progress
from csm_core.studio.store.workspace import Workspace


class LiveRelay:
    """Turns a round's progress into live streams: one for each take that is played."""

    def __init__(self, notifier: Notifier, workspace: Workspace, conversation_id: str) -> None:
        self._notifier = notifier
        self._workspace_key = workspace.key
        self._conversation_id = conversation_id
        self._latest: Progress | None = None  # the open stream's last progress, if one is open
        self._stream_id = ""
        self._sent_samples = 0

    def play(self, progress: Progress) -> None:
        """Send any audio that this progress has. A stream ends when its line stops speaking."""
        request = progress.request
        if self._latest and (self._latest.request is not request or progress.stage != "speaking"):
            self.close()
        if not (request.page and request.is_played and len(progress.audio)):
            return
        if not self._latest:
            self._stream_id = new_id()
            self._sent_samples = 0
        self._latest = progress
        self._send(progress, samples=len(progress.audio))

    def close(self) -> None:
        """End the open stream. Empty audio tells the page so."""
        if self._latest:
            self._send(self._latest, samples=0)
        self._latest = None

    def _send(self, progress: Progress, samples: int) -> None:
        audio = progress.audio[:samples]
        message = LiveAudio(self._stream_id, self._sent_samples, audio, progress.expected_seconds)
        listener = (progress.request.page, self._conversation_id)
        self._notifier.send(self._workspace_key, message, to=listener)
        self._sent_samples += samples
