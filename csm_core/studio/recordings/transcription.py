"""Has Whisper fill in the words of one recorded take. Words that are there are never replaced."""

from dataclasses import dataclass

from csm_core.audio.samples import between
from csm_core.errors import LoadError
from csm_core.jobs import Steps, guarded, portion
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.store.opened import OpenConversation


@dataclass(frozen=True)
class Transcription:
    transcriber: Transcriber
    opened: OpenConversation
    take_id: str

    def steps(self) -> Steps[None]:
        try:
            yield from self._fill_in()
        except LoadError:  # the transcriber's status says why, and the words can be typed
            self._save(opening="")

    def _fill_in(self) -> Steps[None]:
        take = self._take()
        opening, start = "", 0
        if take.excerpt:  # it comes first, so that a line can follow while the rest is heard
            start = take.excerpt.samples
            opening = take.excerpt.heard or (yield from self._words(take, 0, start))
            self._save(opening=opening)
            yield start / take.samples
        if self._take().text:
            self._save()
        else:
            rest = yield from self._words(take, start, take.samples)
            self._save(transcript=f"{opening} {rest}")

    def _words(self, take: StoredTake, start: int, stop: int) -> Steps[str]:
        audio = between(self.opened.files.audio(take.audio), start, stop)
        steps = self.transcriber.transcript(audio, self.opened.workspace.settings().for_transcripts)
        with portion(start / take.samples, stop / take.samples):
            return (yield from guarded(steps, self._take))

    def _save(self, opening: str | None = None, transcript: str = "") -> None:
        with self.opened.land() as conversation:
            take = edits.recorded_take(conversation, self.take_id)
            excerpt = take.excerpt
            if excerpt and not excerpt.heard and opening is not None:
                excerpt = excerpt.replace(heard=opening)
            if transcript.strip() and not take.text:
                take = take.replace(text=transcript, is_typed=False)
            conversation.put(take.replace(excerpt=excerpt, awaits_listening=False))

    def _take(self) -> StoredTake:
        """Return the take as it is now, or raise if it has gone."""
        return edits.recorded_take(self.opened.read(), self.take_id)
