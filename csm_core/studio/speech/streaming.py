"""Speaks one line for a program: assembled as any other, streamed, and kept nowhere."""

import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from csm_core import limits
from csm_core.audio.encoding import at_speed
from csm_core.audio.samples import Samples
from csm_core.errors import BusyError
from csm_core.rates import Audio
from csm_core.studio.conversation.voice import OwnVoice
from csm_core.studio.speech.assembly import Assembler
from csm_core.studio.speech.context import ContextItem, frames_in
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.library import Library, Sample
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.request import CHOSEN_VOICE, RECORDED, Chunk


@dataclass(frozen=True)
class GivenTurn:
    """A recording that the caller sends as context."""

    speaker: int
    transcript: str  # if empty, Whisper's
    name: str  # what errors call it
    open: Callable[[], AbstractContextManager[Samples]]


@dataclass(frozen=True)
class StreamRequest:
    text: str
    voice: str = ""  # not needed for a speaker who is in the context
    speaker: int = 0
    context: Sequence[GivenTurn] = ()
    seed: int | None = None
    speed: float = 1.0
    temperature: float | None = None
    top_k: int | None = None


class Streams:
    def __init__(self, models: ModelLoader, library: Library) -> None:
        self._models, self._library = models, library
        self._under_way: Counter[str] = Counter()  # by workspace
        self._lock = threading.Lock()

    def speak(self, workspace: Workspace, asked: StreamRequest) -> Generator[Audio, None, None]:
        """Chunks, which are empty while the line waits. Closing this cancels all of its work."""
        assembler = Assembler(self._models.chosen_synthesizer(), workspace)
        spans = assembler.spans(asked.speaker, asked.text, asked.seed)
        with self.share(workspace):
            items, fixed_ids = [], {}
            if all(turn.speaker != asked.speaker for turn in asked.context):
                name = asked.voice or self._library.default()
                if isinstance(
                    voice := self._library.find(workspace, name, asked.speaker), OwnVoice
                ):
                    fixed_ids[asked.speaker] = voice.speaker_id
                else:
                    items.append(_item(asked.speaker, voice, CHOSEN_VOICE))
            for turn in asked.context:
                items.append(
                    _item(turn.speaker, (yield from self._sample(workspace, turn)), RECORDED)
                )
            heard = []
            for item in assembler.window(items, asked.speaker):
                heard.append(assembler.encode(item))
                yield _nothing()
            request = assembler.request([*heard, *spans], fixed_ids, asked.temperature, asked.top_k)
            # A change of speed can wipe a watermark out, so then it is added afterwards.
            request = replace(request, watermark=asked.speed == 1)
            if asked.context:  # a program's conversation is known only by how it begins
                request = replace(request, affinity=items[-len(asked.context)].text)
            with closing(assembler.synthesizer.synthesize(request)) as events:
                chunks = (event.audio for event in events if isinstance(event, Chunk))
                if asked.speed == 1:
                    return (yield from chunks)
                from csm_core.model.watermark.marker import marked

                yield from marked(at_speed(chunks, asked.speed))

    def _sample(self, workspace: Workspace, turn: GivenTurn) -> Generator[Audio, None, Sample]:
        with turn.open() as audio:
            job = self._library.prepare(audio, turn.transcript, turn.name, workspace)
        with closing(job.waiting()) as heartbeats:
            yield from (_nothing() for _ in heartbeats)
        return job.result()

    @contextmanager
    def share(self, workspace: Workspace) -> Iterator[None]:
        """So that no visitor can fill the engine's queue."""
        with self._lock:
            if workspace.quota and self._under_way[workspace.key] >= limits.VISITOR_LINES:
                raise BusyError(f"You have {limits.VISITOR_LINES} lines under way. Wait for one.")
            self._under_way[workspace.key] += 1
        try:
            yield
        finally:
            with self._lock:
                self._under_way -= Counter([workspace.key])


def _item(speaker: int, sample: Sample, rank: int) -> ContextItem:
    return ContextItem(speaker, sample.transcript, rank, frames_in(len(sample.audio)), sample.audio)


def _nothing() -> Audio:
    return np.zeros(0, np.float32)
