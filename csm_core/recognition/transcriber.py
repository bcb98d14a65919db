"""Whisper's transcripts, checks and word times, as the steps of jobs."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from csm_core.audio.level import split_at_pauses
from csm_core.audio.samples import Samples
from csm_core.jobs import PART, STUDIO, Job, JobKind, Jobs, Owner, Steps
from csm_core.jobs.kinds import TRANSCRIPTIONS
from csm_core.jobs.resources import CHECKING, recognition_for
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.loops import may_be_loop, without_loop
from csm_core.recognition.on_demand import RETRY_SECONDS, ModelOnDemand
from csm_core.recognition.options import MAX_CLIP_SECONDS, Clip, WhisperOptions
from csm_core.recognition.passage import Passage, Transcript
from csm_core.recognition.skips import may_have_skipped, says_more

if TYPE_CHECKING:
    from csm_core.recognition.whisper import Whisper

log = logging.getLogger(__name__)
T = TypeVar("T")
FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
WITHOUT_WHISPER = "Whisper can't be loaded, so nothing is transcribed or checked."
BATCH = 8  # clips in one step
CPU_PIECES = 2  # of the longest kind in one step on the CPU, since other jobs wait for the step
SECONDS_AFTER_SKIP = 8  # Pieces this short mostly hold one person, and one language.
MIN_HEARD_AGAIN_SECONDS = 6  # A loop in a shorter piece is cut.
#: A transcript that someone asks for by itself, and not for a turn.
TRANSCRIBING = JobKind("transcription", "Transcribing", share=TRANSCRIPTIONS)


class SampleRange(NamedTuple):
    """The place of a piece in its recording."""

    start: int  # in samples
    stop: int

    @property
    def samples(self) -> int:
        return self.stop - self.start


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
        """Start a job whose result is the text of a recording."""

        def steps() -> Steps[str]:
            transcript = yield from self.transcript(audio, options or WhisperOptions())
            return transcript.text

        return self._jobs.submit(PART, owner, recognition_for(len(audio)), steps())

    def transcript(self, audio: Samples, options: WhisperOptions) -> Steps[Transcript]:
        """Transcribe a recording of any length, in pieces that are cut at its pauses."""
        if not len(audio):
            return Transcript([])
        pieces = yield from self.transcripts(audio, _pieces(audio, MAX_CLIP_SECONDS), options)
        return Transcript.joined(pieces)

    def transcripts(
        self, audio: Samples, pieces: list[SampleRange], options: WhisperOptions
    ) -> Steps[list[Transcript]]:
        """Transcribe these pieces of a recording, each of which lasts MAX_CLIP_SECONDS at most.

        Pieces of like length share a batch. The longest go first, since they tell the recording's
        language most surely, and the short ones then follow that.
        """
        yield from self._load(options.size)
        waiting = sorted(pieces, key=lambda piece: piece.samples, reverse=True)
        all_samples = sum(piece.samples for piece in pieces)
        transcripts: dict[SampleRange, Transcript] = {}
        while waiting:
            if transcripts:
                yield sum(piece.samples for piece in transcripts) / all_samples
            size = self._batch_size(waiting[0].samples)
            batch = waiting[:size]
            waiting = waiting[size:]
            for piece, passage in zip(batch, self._hear_pieces(audio, batch, options), strict=True):
                transcripts[piece] = Transcript(self._mended(audio, passage, options))
            so_far = Transcript.joined(transcripts.values())
            options = replace(options, usual_language=so_far.language)
        return [transcripts[piece] for piece in pieces]

    def word_starts(
        self, clip: Audio, words: list[str], options: WhisperOptions
    ) -> Steps[list[int]]:
        """Find the sample at which each word starts, or none if the clip or text is too long."""
        yield from self._load(options.size)
        language = options.usual_language
        return self._run(options, lambda whisper: whisper.word_starts(clip, words, language))

    def tokens_of(self, text: str, options: WhisperOptions) -> list[int]:
        """Return Whisper's tokens for a text that it has just written with these options."""
        return self._run(options, lambda whisper: whisper.tokens_of(text))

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
            # A loop isn't cut here, since a take that repeats itself must fail its check.
            passages = self._hear([pending.clip for pending in batch], options)
            for pending, passage in zip(batch, passages, strict=True):
                pending.text = passage.text
            if left := sum(pending.text is None for pending in own):
                yield 1 - left / len(own)
        return [pending.text or "" for pending in own]

    def _mended(self, audio: Samples, passage: Passage, options: WhisperOptions) -> list[Passage]:
        """Return the passages with words that a passage amounts to.

        If Whisper may have looped or skipped some speech, it hears the passage again in shorter
        pieces. That mends most such faults, and keeps what a person has really repeated. A loop in
        a piece that is already short is cut.
        """
        sound = audio[passage.start : passage.stop]
        seconds = len(sound) / SAMPLE_RATE
        is_loop = may_be_loop(passage)
        unchanged = [passage] if passage.text else []
        if seconds < MIN_HEARD_AGAIN_SECONDS:
            cut = replace(passage, text=without_loop(passage.text), is_cut_off=False)
            return [cut] if is_loop else unchanged
        if not is_loop and not may_have_skipped(passage.text, sound):
            return unchanged

        longest = seconds * 2 / 3 if is_loop else min(seconds * 2 / 3, SECONDS_AFTER_SKIP)
        pieces = _pieces(sound, longest, offset=passage.start)
        options = replace(options, usual_language=passage.language)
        shorter_passages = self._hear_pieces(audio, pieces, options)
        if not is_loop and not says_more(Transcript(shorter_passages).text, passage.text):
            return unchanged  # The person only speaks slowly.
        mended = []
        for shorter in shorter_passages:
            mended += self._mended(audio, shorter, options)
        return mended

    def _hear_pieces(
        self, audio: Samples, pieces: list[SampleRange], options: WhisperOptions
    ) -> list[Passage]:
        """Transcribe pieces of a recording in one batch, and place the passages in it."""
        passages = self._hear([Clip(audio[start:stop]) for start, stop in pieces], options)
        return [
            replace(passage, start=start, stop=stop)
            for passage, (start, stop) in zip(passages, pieces, strict=True)
        ]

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

    def _hear(self, clips: list[Clip], options: WhisperOptions) -> list[Passage]:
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


def _pieces(audio: Samples, longest: float, offset: int = 0) -> list[SampleRange]:
    """Cut audio at pauses into pieces of at most `longest` seconds, counted from `offset`."""
    borders = accumulate(map(len, split_at_pauses(audio, longest)), initial=offset)
    return [SampleRange(start, stop) for start, stop in pairwise(borders)]
