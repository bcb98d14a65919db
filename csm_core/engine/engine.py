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
from csm_core.engine.placement import LoadRunner, explain_gpu_failure, load_on_best_device
from csm_core.engine.prompt import Prompt, PromptBuilder, Segment
from csm_core.engine.request import DEFAULT_TEMPERATURE, DEFAULT_TOP_K, LineState, Request, Sampling
from csm_core.engine.runner import Runner, limits_for
from csm_core.engine.stream import Stream, Take
from csm_core.engine.tokenizer import TOKENIZER_FILES, Tokenizer
from csm_core.engine.worker import Worker
from csm_core.errors import InputError, LoadError
from csm_core.model.checkpoint.fingerprint import fingerprint
from csm_core.model.checkpoint.reader import model_name, open_checkpoint
from csm_core.model.checkpoint.repository import DownloadProgress, Repository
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

# These estimate how long the slowest speaker would take for a text. See `frame_cap`.
BASE_SECONDS = 3
SECONDS_PER_TOKEN = 1
EXTRA_SECONDS_PER_DIGIT = 0.5  # three digits share a token, and each is a word or two


class Engine:
    """A loaded model, with the worker that speaks its lines. Make one with `Engine.load`."""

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
        #: A hash of the weights and the adapter. A model that is trained again has another.
        self.fingerprint = fingerprint
        self.tokenizer = tokenizer
        self.device = runner.device
        self.precision = runner.model.precision
        self.config = runner.model.config
        self.limits = runner.limits
        #: Why the machine's GPU is unused or slow, and how to mend that; else empty.
        self.notice = notice
        #: Whether frames are replayed as CUDA graphs.
        self.uses_graphs = runner.graphs is not None
        #: The model's context length, which the context, the line and its speech must share. A row
        #: is one position in it: a text token, or a frame of audio.
        self.max_rows = self.config.backbone.max_rows
        self._prompts = PromptBuilder(tokenizer, codec, self.max_rows)
        self._worker = Worker(runner)
        self._can_watermark = runner.frame_step.marker is not None
        # Also close the worker when the engine is garbage-collected, and at exit: a thread that is
        # still inside torch at exit would abort the process.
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
        graphs: bool = True,
        speculate: bool = True,
        progress: DownloadProgress | None = None,
        make_room: Callable[[], None] | None = None,
    ) -> Self:
        """Load a hub name, a folder or "practice". `lora` names an adapter to merge.

        `tokenizer` and `codec` name a hub model or a folder to load those from instead.
        `slots` lines are spoken together, and `queue` more may wait. By default there are 8 slots,
        or as many as suit the GPU if the engine is `shared` by many people.
        `warm_up` compiles kernels and captures graphs, so that the first line is quick.
        Without `graphs`, CUDA runs each frame eagerly, and nothing is compiled in the background.
        `speculate` lets the CPU's depth decoder guess ahead for speed. The output is the same.
        `progress` is told how far each download has come.
        `make_room` is the caller's chance to free memory. It is called after every file has been
        fetched and checked, and before the weights are loaded.
        """
        if (slots is not None and slots < 1) or queue < 0:
            raise InputError(f"slots must be 1 or more, and queue 0 or more: not {slots}, {queue}.")
        devices = choose_devices(device, precision)

        repository = Repository(locate(model), progress)
        adapter = Repository(lora, progress) if lora else None
        config, stored = open_checkpoint(repository, adapter)
        model_fingerprint = fingerprint(stored.files)
        text_tokenizer = _load_tokenizer(tokenizer, repository, progress)
        if len(text_tokenizer) > config.text_vocab:
            raise LoadError(
                f"The tokenizer has {len(text_tokenizer)} tokens, and {model} knows "
                f"{config.text_vocab}. Use the tokenizer that the model was trained with."
            )
        mimi = Codec(Repository(codec or DEFAULT_CODEC, progress), config.codebooks)

        def load_runner(target: torch.device) -> Runner:
            with exclusive_access(target):
                weights = load_weights(config, stored, target, choose_precision(precision, target))
                network = Csm(config, weights, mimi.codebook_size)
                if speculation := network.depth.speculation:
                    speculation.enabled = speculate
                runner = Runner(network, mimi, limits_for(network, slots, queue, shared))
                if warm_up:
                    runner.warm_up()
                if warm_up and graphs:
                    runner.capture_graphs()
                return runner

        if make_room:
            make_room()
        runner, notice = _load_or_explain(load_runner, devices, model, (config, precision))
        if runner.device.type == "cpu":
            mimi.backend = runner.model.backend  # so that recordings are encoded by its kernels too

        if runner.graph_failure:
            notice = (
                "Speech is several times slower, since CUDA graphs couldn't be captured "
                f"({runner.graph_failure}). Close other programs that use the GPU, and restart."
            )
        if not notice and device == "auto":
            notice = unused_gpu()
        if notice:
            log.warning("%s", notice)
        if runner.frame_step.marker is None:
            log.warning("Speech will not be watermarked. %s", NOT_INSTALLED)
        return cls(
            name=model_name(model, lora),
            fingerprint=model_fingerprint,
            runner=runner,
            tokenizer=text_tokenizer,
            codec=mimi,
            notice=notice,
        )

    def stream(
        self,
        text: str,
        *,
        speaker: int = 0,
        context: Iterable[Segment] = (),
        temperature: float = DEFAULT_TEMPERATURE,
        top_k: int = DEFAULT_TOP_K,
        seed: int | None = None,
        max_seconds: float | None = None,
        watermark: bool | None = None,
        cache_key: str = "",
        opening: Codes | None = None,
        resumed: Codes | None = None,
    ) -> Stream:
        """Queue a line, and return its audio in chunks as it is made.

        With `watermark` None, the audio is watermarked if the watermark's weights are installed.
        Lines share cached rows and codes only if they have the same `cache_key`.
        `opening` is audio, as codes, for the model to continue. Only the continuation is returned.
        `resumed` continues an interrupted stream of the same line and seed: pass its frames from
        `Stream.codes`. They are decoded, not sampled again, and the line goes on as it would have.
        """
        if watermark and not self._can_watermark:
            raise LoadError(NOT_INSTALLED)
        segment = Segment(speaker, text, codes=opening)
        if not text.strip():
            raise InputError("There is no text to speak. Type a line first.")
        if seed is None:
            seed = secrets.randbits(32)
        sampling = Sampling(temperature, top_k, seed)
        max_frames = self._max_frames(text, max_seconds)
        rows = self.build_prompt(context, segment, cache_key=cache_key).rows
        frames_that_fit = self.max_rows + 1 - len(rows)  # the last frame is never read as a row
        request = Request(
            rows,
            sampling,
            max_frames=min(max_frames, frames_that_fit),
            watermark=self._can_watermark and watermark is not False,
            cache_key=cache_key,
        )

        line = LineState(request)
        if resumed is not None:
            checked_codes = self.encoded(Segment(speaker, text, codes=resumed)).codes
            assert checked_codes is not None
            self._worker.resume(line, checked_codes)
        self._worker.submit(line)
        return Stream(line, segment, self._place_in_queue)

    def generate(
        self,
        text: str,
        *,
        speaker: int = 0,
        context: Iterable[Segment] = (),
        temperature: float = DEFAULT_TEMPERATURE,
        top_k: int = DEFAULT_TOP_K,
        seed: int | None = None,
        max_seconds: float | None = None,
        watermark: bool | None = None,
        cache_key: str = "",
    ) -> Take:
        """Speak a line, and return all of it. The arguments mean what they do for `stream`."""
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
        """Build the rows that the model reads. Audio on `current` is left open, to be continued."""
        turns = list(context)
        if not all(isinstance(turn, Segment) for turn in turns):
            raise InputError("The context must be a list of Segments. For a take, pass .segment.")
        return self._prompts.build(turns, current, cache_key)

    def encoded(self, segment: Segment, *, cache_key: str = "") -> Segment:
        """Return the turn with codes in place of its audio. Recent recordings' codes are kept."""
        return Segment(segment.speaker, segment.text, codes=self._prompts.codes(segment, cache_key))

    def count_rows(self, segment: Segment) -> int:
        """Count the rows that a turn takes as context."""
        return self._prompts.count_rows(segment)

    def frame_cap(self, text: str) -> int:
        """Return more frames than the slowest speaker needs for the text."""
        tokens = len(self.tokenizer.encode(text, add_special_tokens=False))
        digits = sum(character.isdigit() for character in text)
        seconds = BASE_SECONDS + SECONDS_PER_TOKEN * tokens + EXTRA_SECONDS_PER_DIGIT * digits
        return math.ceil(FRAME_RATE * seconds)

    @property
    def model(self) -> Csm:
        """The network itself, for the benchmark and the self-check."""
        return self._worker.runner.model

    def tune(self) -> str:
        """On CUDA, wait until every compiled form of the frame step has been tried.

        The result names the forms that are in use, and is empty if there are no CUDA graphs.
        """
        graphs = self._worker.runner.graphs
        if self._worker.tuner:
            self._worker.tuner.finish()
        if graphs is None:
            return ""
        forms = {graph.form for graph in graphs.fastest.values()}
        return ", ".join(sorted(forms))

    def close(self) -> None:
        """End every line that is being spoken or waits, and stop the worker."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _max_frames(self, text: str, max_seconds: float | None) -> int:
        """Return how many frames a line may have: by `max_seconds`, or else by its text."""
        if max_seconds is None:
            return self.frame_cap(text)
        if isinstance(max_seconds, Real) and max_seconds > 0:
            frames = min(max_seconds * FRAME_RATE, self.max_rows)
            return math.ceil(round(frames, 6))  # a float's error mustn't add a frame
        raise InputError(f"max_seconds must be a number above 0, not {max_seconds!r}.")

    def _place_in_queue(self, line: LineState) -> int:
        """Ask the worker. A Stream holds this bound method, which keeps the engine alive."""
        return self._worker.place_in_queue(line)


def _load_tokenizer(
    source: str | Path | None, model_repository: Repository, progress: DownloadProgress | None
) -> Tokenizer:
    """Load the tokenizer that is named, or else the model's own, or else the default model's."""
    if not source:
        if any(model_repository.find(filename) for filename in TOKENIZER_FILES.values()):
            return Tokenizer.from_repository(model_repository)
        source = DEFAULT_MODEL  # fine-tunes often omit the tokenizer, and never change it
    return Tokenizer.from_repository(Repository(locate(source), progress))


def _load_or_explain(
    load_runner: LoadRunner, devices: list[torch.device], model: str | Path, model_key: object
) -> tuple[Runner, str]:
    """Call `load_on_best_device`, and turn a failure of the last device into a LoadError."""
    try:
        return load_on_best_device(load_runner, devices, model_key)
    except (MemoryError, RuntimeError) as error:
        last_device = devices[-1]
        if is_out_of_memory(error):
            raise LoadError(
                f"{model} doesn't fit in the memory of {last_device}. Close other programs, "
                "or choose fewer slots, or another device or precision."
            ) from error
        if last_device.type == "cpu":
            raise
        explanation = explain_gpu_failure(last_device, error)
        raise LoadError(f"{explanation} Or choose the device cpu.") from error
