"""Has Whisper fill in the words of one recorded take. Words that are there are never replaced."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from csm_core.audio.samples import between
from csm_core.errors import LoadError
from csm_core.jobs import Steps, guarded, portion
from csm_core.recognition.passage import Passage, Transcript
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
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
            self._save_excerpt("")

    def _fill_in(self) -> Steps[None]:
        take = self._current_take()
        excerpt_words = ""
        excerpt_stop = 0
        passages: list[Passage] = []
        # A long take's excerpt is all that a line needs as context. It comes first, so that lines
        # can be spoken while the rest is transcribed.
        if take.excerpt:
            excerpt_stop = take.excerpt.samples
            if take.excerpt.heard:
                excerpt_words = take.excerpt.heard
            else:
                opening = yield from self._transcribe(take, 0, excerpt_stop)
                excerpt_words = opening.text
                passages += opening.passages
            self._save_excerpt(excerpt_words)
            yield excerpt_stop / take.samples

        words = ""
        if not self._current_take().text:  # The person may have typed the words meanwhile.
            rest = yield from self._transcribe(take, excerpt_stop, take.samples)
            words = f"{excerpt_words} {rest.text}"
            passages += rest.passages
        self._save_transcript(words, Transcript(passages).foreign_language)

    def _transcribe(self, take: StoredTake, start: int, stop: int) -> Steps[Transcript]:
        audio = between(self.opened.files.audio(take.audio), start, stop)
        options = self.opened.workspace.settings().for_transcripts
        steps = self.transcriber.transcript(audio, options)
        with portion(start / take.samples, stop / take.samples):
            return (yield from guarded(steps, check=self._current_take))

    def _save_excerpt(self, words: str) -> None:
        """Store the excerpt's words unless it has some. "" records that Whisper gave none."""
        with self._changing_the_take() as (conversation, take):
            if take.excerpt and not take.excerpt.heard:
                conversation.put(take.replace(excerpt=take.excerpt.replace(heard=words)))

    def _save_transcript(self, words: str, foreign_language: str) -> None:
        """Store the whole take's words, unless it has some by now."""
        with self._changing_the_take() as (conversation, take):
            if words.strip() and not take.text:
                take = take.replace(text=words, foreign_language=foreign_language)
                conversation.put(take.replace(is_typed=False))

    @contextmanager
    def _changing_the_take(self) -> Iterator[tuple[Conversation, StoredTake]]:
        """Open a change to the take. It also marks the take as one that isn't to be split now."""
        with self.opened.land() as conversation:
            take = edits.recorded_take(conversation, self.take_id).replace(awaits_listening=False)
            conversation.put(take)
            yield conversation, take

    def _current_take(self) -> StoredTake:
        """Return the take as it is now, or raise if it has gone."""
        return edits.recorded_take(self.opened.read(), self.take_id)
