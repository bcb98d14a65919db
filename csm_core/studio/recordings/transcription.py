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
    """The work of a job that transcribes one take. It ends with an error if the take goes."""

    transcriber: Transcriber
    opened: OpenConversation
    take_id: str

    def steps(self) -> Steps[None]:
        """Transcribe the take, or note that Whisper couldn't, so that nothing waits for it."""
        try:
            yield from self._fill_in()
        except LoadError:  # The transcriber's status says why, and the words can be typed.
            self._save(excerpt_words="")

    def _fill_in(self) -> Steps[None]:
        take = self._current_take()
        excerpt_words = ""
        excerpt_stop = 0
        # A long take's excerpt is all that a line needs as context. It comes first, so that lines
        # can be spoken while the rest is transcribed.
        if take.excerpt:
            excerpt_stop = take.excerpt.samples
            if take.excerpt.heard:
                excerpt_words = take.excerpt.heard
            else:
                excerpt_words = yield from self._transcribe(take, 0, excerpt_stop)
            self._save(excerpt_words=excerpt_words)
            yield excerpt_stop / take.samples

        if self._current_take().text:
            self._save()
        else:
            rest = yield from self._transcribe(take, excerpt_stop, take.samples)
            self._save(transcript=f"{excerpt_words} {rest}")

    def _transcribe(self, take: StoredTake, start: int, stop: int) -> Steps[str]:
        audio = between(self.opened.files.audio(take.audio), start, stop)
        options = self.opened.workspace.settings().for_transcripts
        steps = self.transcriber.transcript(audio, options)
        with portion(start / take.samples, stop / take.samples):
            return (yield from guarded(steps, check=self._current_take))

    def _save(self, excerpt_words: str | None = None, transcript: str = "") -> None:
        """Store the given words where the take still lacks them, and end its wait for listening."""
        with self.opened.land() as conversation:
            take = edits.recorded_take(conversation, self.take_id)
            excerpt = take.excerpt
            if excerpt and not excerpt.heard and excerpt_words is not None:
                excerpt = excerpt.replace(heard=excerpt_words)
            if transcript.strip() and not take.text:
                take = take.replace(text=transcript, is_typed=False)
            conversation.put(take.replace(excerpt=excerpt, awaits_listening=False))

    def _current_take(self) -> StoredTake:
        """Return the take as it is now, or raise if it has gone."""
        return edits.recorded_take(self.opened.read(), self.take_id)
