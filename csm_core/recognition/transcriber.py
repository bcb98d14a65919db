"""Whisper's transcripts, checks and word times, as the steps of jobs."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from csm_core.audio.level import split_at_pauses
from csm_core.audio.samples import Samples
from csm_core.jobs import PART, STUDIO, Job, JobKind, Jobs, Owner, Steps
from csm_core.jobs.kinds import TRANSCRIPTIONS
from csm_core.jobs.resources import CHECKING, recognition_for
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.on_demand import RETRY_SECONDS, ModelOnDemand
from csm_core.recognition.options import MAX_CLIP_SECONDS, Clip, WhisperOptions

if TYPE_CHECKING:
    from csm_core.recognition.whisper import Whisper

log = logging.getLogger(__name__)
T = TypeVar("T")
FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
WITHOUT_WHISPER = "Whisper can't be loaded, so nothing is transcribed or checked."
BATCH = 8  # clips in one step
CPU_PIECES = 2  # of the longest kind in one step on the CPU, since other jobs wait for the step
#: A transcript that someone asks for by itself, and not for a turn.
TRANSCRIBING = JobKind("transcription", "Transcribing", share=TRANSCRIPTIONS)


class Passage(NamedTuple):
    """A piece of a recording, and its words."""

    start: int  # in samples
    stop: int
    text: str


@dataclass(eq=False)
class _PendingClip:
    clip: Clip
    options: WhisperOptions
    text: str | None = None  # until it has been transcribed


class _LoadedWhisper:
    """One size of Whisper, on each device that it has been asked to run on."""

    def __init__(self, device: str, folder: Path) -> None:
        self._folder = folder
        self._by_device: dict[str, Whisper] = {}
        if device == "cpu":  # A GPU's is made at its first use, where a failure can be survived.
            self.on(device)

    def on(self, device: str) -> "Whisper":
        import torch

        from csm_core.recognition.whisper import Whisper

        if device not in self._by_device:
            self._by_device[device] = Whisper(self._folder, torch.device(device))
        return self._by_device[device]


class Transcriber:
    """The methods that return `Steps` are for a job on one of the recognition resources."""

    def __init__(self, jobs: Jobs | None = None, device: Callable[[], str] = lambda: "cpu") -> None:
        """`device` names where Whisper should run now. If it fails there, the CPU takes over."""
        self._jobs = jobs or Jobs()
        self._device = device
        self._gpu_rests_until = 0.0
        self._models: dict[str, ModelOnDemand[_LoadedWhisper]] = {}  # by size
        self._last_used: ModelOnDemand[_LoadedWhisper] | None = None
        self._pending_checks: dict[object, list[_PendingClip]] = {}  # for each job of `check`

    @property
    def status(self) -> str:
        """Why Whisper can't be had, or nothing if it can."""
        return self._last_used.failure if self._last_used else ""

    def retry(self) -> None:
        """Forget what has failed, so that the next job tries again."""
        self._last_used = None
        for model in list(self._models.values()):
            model.retry()

    def transcribe(
        self, audio: Samples, options: WhisperOptions | None = None, owner: Owner = STUDIO
    ) -> Job[str]:
        """Start a job that transcribes a recording."""
        steps = self.transcript(audio, options or WhisperOptions())
        return self._jobs.submit(PART, owner, recognition_for(len(audio)), steps)

    def transcript(self, audio: Samples, options: WhisperOptions) -> Steps[str]:
        """Transcribe a recording of any length."""
        passages = yield from self.passages(audio, options)
        return " ".join(passage.text for passage in passages)

    def passages(self, audio: Samples, options: WhisperOptions) -> Steps[list[Passage]]:
        """Cut a recording at its pauses, and return the pieces that have words."""
        if not len(audio):
            return []
        yield from self._load(options.size)
        pieces = split_at_pauses(audio, MAX_CLIP_SECONDS)
        passages = []
        start = 0
        while batch := list(islice(pieces, self._batch_size(MAX_CLIP_SECONDS * SAMPLE_RATE))):
            texts = self._hear([Clip(piece) for piece in batch], options)
            for piece, text in zip(batch, texts, strict=True):
                if text:
                    passages.append(Passage(start, start + len(piece), text))
                start += len(piece)
            if start < len(audio):
                yield start / len(audio)
        return passages

    def transcripts(self, clips: list[Samples], options: WhisperOptions) -> Steps[list[str]]:
        """Transcribe clips of up to MAX_CLIP_SECONDS. Those of like length share a batch."""
        yield from self._load(options.size)
        waiting = sorted(range(len(clips)), key=lambda index: len(clips[index]))
        texts: dict[int, str] = {}
        while waiting:
            yield sum(len(clips[index]) for index in texts) / sum(map(len, clips))
            size = self._batch_size(max(len(clips[index]) for index in waiting[:BATCH]))
            batch = waiting[:size]
            waiting = waiting[size:]
            heard = self._hear([Clip(clips[index][:]) for index in batch], options)
            texts.update(zip(batch, heard, strict=True))
        return [texts[index] for index in range(len(clips))]

    def word_starts(
        self, clip: Audio, words: list[str], options: WhisperOptions
    ) -> Steps[list[int]]:
        """Find the sample at which each word starts, or none if the clip or text is too long."""
        yield from self._load(options.size)
        language = options.language or "en"
        return self._run(options, lambda whisper: whisper.word_starts(clip, words, language))

    def check(self, clips: list[Clip], options: WhisperOptions) -> Job[list[str]]:
        """Start a job that transcribes short clips, in batches with those of other such jobs."""
        pending = [_PendingClip(clip, options) for clip in clips]
        key = object()
        self._pending_checks[key] = pending
        forget = partial(self._pending_checks.pop, key)
        steps = self._check_steps(pending, options)
        return self._jobs.submit(PART, STUDIO, CHECKING, steps, on_end=forget)

    def _check_steps(self, own: list[_PendingClip], options: WhisperOptions) -> Steps[list[str]]:
        if own:
            yield from self._load(options.size)
        while any(pending.text is None for pending in own):
            own_first = dict.fromkeys(chain(own, *self._pending_checks.copy().values()))
            unheard = [pending for pending in own_first if pending.text is None]
            batch = [pending for pending in unheard if pending.options == options][:BATCH]
            texts = self._hear([pending.clip for pending in batch], options)
            for pending, text in zip(batch, texts, strict=True):
                pending.text = text
            if left := sum(pending.text is None for pending in own):
                yield 1 - left / len(own)
        return [pending.text or "" for pending in own]

    def _batch_size(self, longest_samples: float) -> int:
        if self._device() != "cpu":
            return BATCH
        fitting = int(CPU_PIECES * MAX_CLIP_SECONDS * SAMPLE_RATE // longest_samples)
        return min(max(fitting, 1), BATCH)

    def _load(self, size: str) -> Steps[None]:
        """Wait until Whisper is there in this size, or raise `LoadError`."""

        def build(folder: Path) -> _LoadedWhisper:
            return _LoadedWhisper(self._device(), folder)

        model = ModelOnDemand(self._jobs, f"openai/whisper-{size}", FILES, build, WITHOUT_WHISPER)
        self._last_used = model = self._models.setdefault(size, model)
        yield from model.get()

    def _hear(self, clips: list[Clip], options: WhisperOptions) -> list[str]:
        return self._run(options, lambda whisper: whisper.transcribe(clips, options))

    def _run(self, options: WhisperOptions, work: Callable[["Whisper"], T]) -> T:
        """Do some work with a Whisper that has been loaded: on the GPU if it can, else the CPU."""
        loaded = self._models[options.size].loaded
        assert loaded
        device = self._device()
        if device != "cpu" and time.monotonic() >= self._gpu_rests_until:
            try:
                return work(loaded.on(device))
            except RuntimeError as error:  # as when the GPU's memory is full
                log.warning("Whisper goes on without %s: %s", device, error)
                self._gpu_rests_until = time.monotonic() + RETRY_SECONDS
        return work(loaded.on("cpu"))
