"""The Engine: load a model once, then speak lines from any thread."""

import logging
import math
import secrets
import weakref
from collections.abc import Callable, Iterable
from numbers import Real
from pathlib import Path
from typing import Self

import torch

from csm_core import limits
from csm_core.bundled import DEFAULT_MODEL, locate
from csm_core.engine.placement import explain, place
from csm_core.engine.prompt import Prompt, PromptBuilder, Segment
from csm_core.engine.request import TEMPERATURE, TOP_K, Job, Request, Sampling
from csm_core.engine.runner import Runner, limits_for
from csm_core.engine.stream import Stream, Take
from csm_core.engine.tokenizer import FILES, Tokenizer
from csm_core.engine.worker import Worker
from csm_core.errors import InputError, LoadError
from csm_core.model.checkpoint.fingerprint import fingerprint
from csm_core.model.checkpoint.reader import model_name, open_checkpoint
from csm_core.model.checkpoint.repository import Progress, Repository
from csm_core.model.checkpoint.weights import load_weights
from csm_core.model.csm import Csm
from csm_core.model.device import (
    choose_devices,
    choose_precision,
    exclusive_access,
    is_out_of_memory,
    unused_gpu,
)
from csm_core.model.mimi.codec import DEFAULT_CODEC, Codec
from csm_core.model.watermark.perth import NOT_INSTALLED
from csm_core.rates import FRAME_RATE, Codes

log = logging.getLogger(__name__)


class Engine:
    def __init__(
        self,
        name: str,
        fingerprint: str,
        runner: Runner,
        tokenizer: Tokenizer,
        codec: Codec,
        notice: str,
    ) -> None:
        self.name = name
        #: Of its weights and its adapter. A model that is trained again has another.
        self.fingerprint = fingerprint
        self.tokenizer = tokenizer
        self.device = runner.device
        self.precision = runner.model.precision
        self.config = runner.model.config
        self.limits = runner.limits
        #: Why the machine's GPU isn't in use, and how to mend that; else empty.
        self.notice = notice
        #: Whether frames are replayed as CUDA graphs.
        self.uses_graphs = runner.graphs is not None
        #: How many rows the model reads: the context, the line and its speech together.
        self.max_rows = self.config.backbone.max_rows
        self._prompts = PromptBuilder(tokenizer, codec, self.max_rows)
        self._worker = Worker(runner)
        self._can_mark = runner.frame_step.marker is not None
        # Also at exit, since a thread that is still inside torch then would abort the process.
        self._close = weakref.finalize(self, self._worker.close)

    @classmethod
    def load(
        cls,
        model: str | Path = DEFAULT_MODEL,
        *,
        device: str = "auto",
        precision: str = "auto",
        lora: str | Path | None = None,
        tokenizer: str | Path | None = None,
        codec: str | Path | None = None,
        slots: int | None = None,
        shared: bool = False,
        queue: int = limits.QUEUE,
        warm_up: bool = True,
        speculate: bool = True,
        progress: Progress | None = None,
        make_room: Callable[[], None] | None = None,
    ) -> Self:
        """Load a hub name, a folder or "practice". `lora` names an adapter to merge.

        `tokenizer` and `codec` name other sources for those. `slots` lines are spoken together, by
        default 8, or if it is `shared` by many people as many as suit a GPU; `queue` more may wait.
        `warm_up` compiles kernels and captures graphs, so that the first line is quick.
        `speculate` lets the CPU's depth decoder guess ahead where that pays, to the same codes.
        `make_room` is called once every file is there and sound, before the weights take memory.
        """
        if (slots is not None and slots < 1) or queue < 0:
            raise InputError(f"slots must be 1 or more, and queue 0 or more: not {slots}, {queue}.")
        devices = choose_devices(device, precision)
        repository = Repository(locate(model), progress)
        config, stored = open_checkpoint(repository, Repository(lora, progress) if lora else None)
        identity = fingerprint(stored.files)
        if not tokenizer and not any(map(repository.find, FILES.values())):
            tokenizer = DEFAULT_MODEL  # fine-tunes often leave it out, and it never changes
        words = Tokenizer.from_repository(
            Repository(locate(tokenizer), progress) if tokenizer else repository
        )
        if len(words) > config.text_vocab:
            raise LoadError(
                f"The tokenizer has {len(words)} tokens, and {model} knows {config.text_vocab}. "
                "Use the tokenizer that the model was trained with."
            )
        mimi = Codec(Repository(codec or DEFAULT_CODEC, progress), config.codebooks)

        def load_on(where: torch.device) -> Runner:
            with exclusive_access(where):
                weights = load_weights(config, stored, where, choose_precision(precision, where))
                network = Csm(config, weights, mimi.codebook_size)
                if speculation := network.depth.speculation:
                    speculation.enabled = speculate
                runner = Runner(network, mimi, limits_for(network, slots, queue, shared))
                if warm_up:
                    runner.warm_up()
                return runner

        if make_room:
            make_room()
        try:
            runner, notice = place(load_on, devices, (config, precision))
        except (MemoryError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise LoadError(
                    f"{model} doesn't fit in the memory of {devices[-1]}. Close other programs, "
                    "or choose fewer slots, or another device or precision."
                ) from error
            if devices[-1].type == "cpu":
                raise
            raise LoadError(f"{explain(devices[-1], error)} Or choose the device cpu.") from error
        if runner.device.type == "cpu":
            mimi.backend = runner.model.backend
        if notice := notice or (unused_gpu() if device == "auto" else ""):
            log.warning("%s", notice)
        if runner.frame_step.marker is None:
            log.warning("Speech will not be watermarked. %s", NOT_INSTALLED)
        return cls(model_name(model, lora), identity, runner, words, mimi, notice)

    def stream(
        self,
        text: str,
        *,
        speaker: int = 0,
        context: Iterable[Segment] = (),
        temperature: float = TEMPERATURE,
        top_k: int = TOP_K,
        seed: int | None = None,
        max_seconds: float | None = None,
        watermark: bool | None = None,
        cache_key: str = "",
        opening: Codes | None = None,
        resumed: Codes | None = None,
    ) -> Stream:
        """Queue a line, and return its audio in chunks as it is made.

        It is watermarked unless `watermark` is False, or is None on a host without the weights.
        Lines share cached rows and codes only if they have the same `cache_key`.
        `opening` is how the line begins, as codes. Only what follows it is returned.
        `resumed` are the first frames of this same line and seed, as `Stream.codes` gave them.
        They are only decoded, and the line goes on as it would have.
        """
        if watermark and not self._can_mark:
            raise LoadError(NOT_INSTALLED)
        line = Segment(speaker, text, codes=opening)
        if not text.strip():
            raise InputError("There is no text to speak. Type a line first.")
        sampling = Sampling(temperature, top_k, secrets.randbits(32) if seed is None else seed)
        if max_seconds is None:
            frames = self.frame_cap(text)
        elif isinstance(max_seconds, Real) and max_seconds > 0:
            frames = math.ceil(round(min(max_seconds * FRAME_RATE, self.max_rows), 6))
        else:
            raise InputError(f"max_seconds must be a number above 0, not {max_seconds!r}.")
        rows = self.build_prompt(context, line, cache_key=cache_key).rows
        frames = min(frames, self.max_rows + 1 - len(rows))
        marked = self._can_mark and watermark is not False
        job = Job(Request(rows, sampling, frames, marked, cache_key))
        if resumed is not None:
            checked = self.encoded(Segment(speaker, text, codes=resumed)).codes
            assert checked is not None
            self._worker.resume(job, checked)
        self._worker.submit(job)
        return Stream(job, line, self._place)

    def generate(
        self,
        text: str,
        *,
        speaker: int = 0,
        context: Iterable[Segment] = (),
        temperature: float = TEMPERATURE,
        top_k: int = TOP_K,
        seed: int | None = None,
        max_seconds: float | None = None,
        watermark: bool | None = None,
        cache_key: str = "",
    ) -> Take:
        """Speak a line, and return all of it."""
        with self.stream(
            text,
            speaker=speaker,
            context=context,
            temperature=temperature,
            top_k=top_k,
            seed=seed,
            max_seconds=max_seconds,
            watermark=watermark,
            cache_key=cache_key,
        ) as stream:
            for _ in stream:
                pass
            return stream.take

    def build_prompt(
        self, context: Iterable[Segment], current: Segment, *, cache_key: str = ""
    ) -> Prompt:
        """The rows that the model reads. Audio on `current` is left open, to be continued."""
        turns = list(context)
        if not all(isinstance(turn, Segment) for turn in turns):
            raise InputError("The context must be a list of Segments. For a take, pass .segment.")
        return self._prompts.build(turns, current, cache_key)

    def encoded(self, segment: Segment, *, cache_key: str = "") -> Segment:
        """The turn with codes in place of its audio. The codes of recent recordings are kept."""
        return Segment(segment.speaker, segment.text, codes=self._prompts.codes(segment, cache_key))

    def count_rows(self, segment: Segment) -> int:
        """The rows that a turn takes as context."""
        return self._prompts.count_rows(segment)

    def frame_cap(self, text: str) -> int:
        """More frames than the slowest speaker needs for the text."""
        tokens = len(self.tokenizer.encode(text, add_special_tokens=False))
        digits = sum(map(str.isdigit, text))  # three share a token, and each is a word or two
        return math.ceil(FRAME_RATE * (3 + tokens + 0.5 * digits))

    @property
    def model(self) -> Csm:
        """For the benchmark and the self-check."""
        return self._worker.runner.model

    def tune(self) -> str:
        """On CUDA, wait until every faster form of the step has been tried. Gives those in use."""
        graphs = self._worker.runner.graphs
        if self._worker.tuner:
            self._worker.tuner.finish()
        return ", ".join(sorted({graph.form for graph in graphs.kept.values()})) if graphs else ""

    def _place(self, job: Job) -> int:
        return self._worker.place(job)

    def close(self) -> None:
        """End every line that is being spoken or waits, and stop the worker."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
