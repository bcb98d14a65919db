"""Speaks one line for a caller of the APIs, and streams its audio. Nothing of it is stored."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace

import numpy as np

from csm_core.audio.encoding import at_speed
from csm_core.audio.samples import Samples
from csm_core.jobs import PART, JobKind, Jobs, Steps
from csm_core.jobs.kinds import LINES
from csm_core.jobs.resources import SPEECH
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.voice import OwnVoice
from csm_core.studio.speech.assembly import Assembler
from csm_core.studio.speech.context import ContextItem, frames_in
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.library import Library
from csm_core.studio.voices.samples import Sample, SampleMaker
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.request import CHOSEN_VOICE, RECORDED, Chunk, SpanRequest, SynthesisRequest

STREAMED_LINE = JobKind("streamed line", "Speaking", share=LINES)
NEARLY_DONE = 0.95  # the progress of a line that lasts longer than was expected


@dataclass(frozen=True)
class GivenTurn:
    """A recording that the caller sends as context."""

    speaker: int
    transcript: str  # If it is empty, Whisper finds the words.
    name: str  # what errors call it
    open: Callable[[], AbstractContextManager[Samples]]  # decodes the recording


@dataclass(frozen=True)
class StreamRequest:
    """A line to stream. Sampling that is left as None is taken from the workspace's settings."""

    text: str
    voice: str = ""  # not needed for a speaker who is in the context
    speaker: int = 0
    context: Sequence[GivenTurn] = ()
    seed: int | None = None
    speed: float = 1.0
    temperature: float | None = None
    top_k: int | None = None


class Streams:
    """Speaks lines on the caller's own thread, without the speech queue and without checks."""

    def __init__(
        self, jobs: Jobs, models: ModelLoader, library: Library, samples: SampleMaker
    ) -> None:
        self._jobs = jobs
        self._models = models
        self._library = library
        self._samples = samples

    def speak(self, workspace: Workspace, asked: StreamRequest) -> Generator[Audio, None, None]:
        """Yield a line's audio, and empty chunks while it waits. Closing this cancels its work."""
        assembler = Assembler(self._models.chosen_synthesizer(), workspace)
        spans = assembler.spans(asked.speaker, asked.text, asked.seed)
        with (
            self._jobs.open(STREAMED_LINE, workspace.job_owner, title="a single line") as job,
            closing(self._chunks(assembler, spans, asked)) as chunks,
        ):
            expected_samples = assembler.estimate_seconds(spans) / asked.speed * SAMPLE_RATE
            samples = 0
            for chunk in chunks:
                job.check_not_cancelled()
                samples += len(chunk)
                job.report(min(samples / expected_samples, NEARLY_DONE))
                yield chunk

    def _chunks(
        self, assembler: Assembler, spans: list[SpanRequest], asked: StreamRequest
    ) -> Generator[Audio, None, None]:
        request = yield from self._prepare_request(assembler, spans, asked)
        with closing(assembler.synthesizer.synthesize(request)) as events:
            chunks = (event.audio for event in events if isinstance(event, Chunk))
            if asked.speed == 1:
                yield from chunks
            else:
                from csm_core.model.watermark.marker import watermark_chunks

                yield from watermark_chunks(at_speed(chunks, asked.speed))

    def _prepare_request(
        self, assembler: Assembler, spans: list[SpanRequest], asked: StreamRequest
    ) -> Generator[Audio, None, SynthesisRequest]:
        """Find the voice and encode the context. It yields empty chunks meanwhile."""
        workspace = assembler.workspace
        candidates = []
        fixed_ids = {}
        if all(turn.speaker != asked.speaker for turn in asked.context):
            name = asked.voice or self._library.default()
            voice = self._library.find(workspace, name, asked.speaker)
            if isinstance(voice, OwnVoice):
                fixed_ids[asked.speaker] = voice.speaker_id
            else:
                candidates.append(_context_item(asked.speaker, voice, CHOSEN_VOICE))
        for turn in asked.context:
            sample = yield from self._sample_of(workspace, turn)
            candidates.append(_context_item(turn.speaker, sample, RECORDED))

        context = []
        for item in assembler.fit_to_window(candidates, asked.speaker):
            context.append(assembler.encode(item))
            yield _empty_chunk()

        request = assembler.request([*context, *spans], fixed_ids, asked.temperature, asked.top_k)
        # A change of speed can wipe a watermark out, so then it is added afterwards.
        request = replace(request, watermark=asked.speed == 1)
        if asked.context:  # A program's conversation is known only by how it begins.
            first_given = candidates[-len(asked.context)]
            request = replace(request, affinity=first_given.text)
        return request

    def _sample_of(self, workspace: Workspace, turn: GivenTurn) -> Generator[Audio, None, Sample]:
        """Decode a turn and find its words. It yields empty chunks meanwhile."""
        settings = workspace.settings()

        def steps() -> Steps[Sample]:
            with turn.open() as audio:
                clip_steps = self._samples.of_clip(audio, turn.transcript, turn.name, settings)
                return (yield from clip_steps)

        job = self._jobs.submit(PART, workspace.job_owner, SPEECH, steps())
        with closing(job.heartbeats()) as heartbeats:
            for _ in heartbeats:
                yield _empty_chunk()
        return job.result()


def _context_item(speaker: int, sample: Sample, rank: int) -> ContextItem:
    return ContextItem(
        speaker=speaker,
        text=sample.transcript,
        rank=rank,
        frames=frames_in(len(sample.audio)),
        audio=sample.audio,
    )


def _empty_chunk() -> Audio:
    return np.zeros(0, np.float32)
