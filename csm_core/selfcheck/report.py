"""Speaks, transcribes and compares, and reports what it finds in lines fit for a bug report."""

import os
import platform
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor

from csm_core.bundled import locate
from csm_core.engine.engine import Engine
from csm_core.engine.prompt import Segment
from csm_core.model.checkpoint.reader import open_checkpoint
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.checkpoint.weights import load_weights
from csm_core.model.csm import UNUSED, Csm
from csm_core.model.sampling import kl_divergence
from csm_core.model.watermark.detector import detect
from csm_core.rates import SAMPLE_RATE
from csm_core.selfcheck.parity import our_logits, their_logits, their_model
from csm_core.studio.studio import Studio
from csm_core.studio.voices.library import built_in_voices
from csm_core.studio.voices.samples import Sample
from csm_core.text.compare import compare

PACKAGES = ("csm-studio", "torch", "transformers", "numba", "gradio", "huggingface_hub", "av")
SENTENCES = (
    "The weather is very nice today.",
    "Can you tell me where my coffee is?",
    "We will leave early in the morning.",
    "Thank you for the good idea.",
)
COMPARED_FRAMES = 12  # how many frames' logits are compared with transformers'
CODEBOOK_SIZE = 2048  # transformers also has logits for ids that the codec can't decode
# Rounding errors stay below a tenth of these two limits. A wrong tensor or wrong rotary position
# settings go far above them.
MAX_LOGIT_ERROR = 2e-3
MAX_KL = 0.02
MAX_SHARE_OF_WRONG_WORDS = 0.25


@dataclass(frozen=True)
class Finding:
    """Holds one line of the report."""

    subject: str
    detail: str
    passed: bool | None = None  # None for a plain fact

    def __str__(self) -> str:
        verdict = {True: "ok", False: "FAILED", None: ""}[self.passed]
        return f"{self.subject:<24}{verdict:<8}{self.detail}"


def check(studio: Studio) -> Iterator[Finding]:
    """Load the studio's model and test it, and yield each finding as soon as it is known."""
    yield from _describe_machine()
    started = time.perf_counter()
    with Engine.load(**vars(studio.models.spec)) as engine:
        yield from _describe_engine(engine, load_seconds=time.perf_counter() - started)
        context = _voice_context(studio)
        yield from _check_speech(studio, engine, context)
        yield from _check_speculation(engine, context)
        yield from _check_logits(studio, engine, context)


def _describe_machine() -> Iterator[Finding]:
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    yield Finding("versions", ", ".join(versions))

    instructions = torch.backends.cpu.get_cpu_capability()
    system = f"{platform.platform()}; {os.cpu_count()} CPUs with {instructions}"
    if hasattr(os, "sysconf"):
        memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        system += f"; {memory_bytes / 1e9:.0f} GB"
    yield Finding("machine", system)

    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        yield Finding(f"cuda:{index}", f"{card.name}; {card.total_memory / 1e9:.0f} GB")


def _describe_engine(engine: Engine, load_seconds: float) -> Iterator[Finding]:
    placement = f"{engine.precision} on {engine.device}"
    if engine.uses_graphs:
        placement += f", as graphs ({engine.tune()})"
    yield Finding("model", f"{engine.name}; {placement}; ready in {load_seconds:.0f} s")
    if engine.notice:
        yield Finding("GPU", engine.notice)


def _voice_context(studio: Studio) -> list[Segment]:
    """Return a context that gives speaker 0 a built-in voice."""
    voice = studio.find_voice(built_in_voices()["John"])
    assert isinstance(voice, Sample)  # since it is read from a file
    return [Segment(0, voice.transcript, voice.audio)]


def _check_speech(studio: Studio, engine: Engine, context: list[Segment]) -> Iterator[Finding]:
    """Speak the sentences and compare their transcripts, and look for the watermark in the last."""
    wrong_words = 0
    words = 0
    for seed, sentence in enumerate(SENTENCES):
        started = time.perf_counter()
        take = engine.generate(sentence, context=context, seed=seed)
        elapsed = time.perf_counter() - started
        duration = len(take.audio) / SAMPLE_RATE
        transcript = studio.transcriber.transcribe(take.audio).result() if duration else ""
        comparison = compare(sentence, transcript)
        wrong_words += len(comparison.missing) + len(comparison.extra) + len(comparison.misheard)
        words += comparison.words
        timing = f"{duration:.1f} s made in {elapsed:.1f} s"
        yield Finding("heard", f"{transcript!r} ({timing}; {take.stop})")

    is_intelligible = wrong_words <= MAX_SHARE_OF_WRONG_WORDS * words
    yield Finding("words", f"{wrong_words} of {words} wrong", passed=is_intelligible)
    detection = detect(take.audio)
    yield Finding("watermark", f"score {detection.score:.2f}", passed=detection.marked)


class _SpeculationTrial(NamedTuple):
    """Holds a line's cost and codes at a fixed `width`: the positions fed in each depth pass."""

    width: int
    passes: int
    seconds: float
    codes: list[list[int]]


def _check_speculation(engine: Engine, context: list[Segment]) -> Iterator[Finding]:
    """Check that guessing ahead leaves a line's codes as they are, and report what it gains."""
    speculation = engine.model.depth.speculation
    if not speculation:
        return
    _speak_at_width(engine, speculation, context, width=1)  # only to get the prompt into the cache
    plain = _speak_at_width(engine, speculation, context, width=1)
    trials = [_speak_at_width(engine, speculation, context, width) for width in (2, 3)]
    gains = "; ".join(
        f"{plain.passes / trial.passes:.2f} codes a pass and "
        f"{plain.seconds / trial.seconds:.2f} times the speed with {trial.width} rows"
        for trial in trials
    )
    same_codes = all(trial.codes == plain.codes for trial in trials)
    yield Finding("guessing ahead", f"{gains}. It is on only while it pays.", passed=same_codes)


def _speak_at_width(
    engine: Engine, speculation: Any, context: list[Segment], width: int
) -> _SpeculationTrial:
    """Speak the first sentence at this width, whatever the engine would choose."""
    with (
        patch.object(speculation, "width", return_value=width),
        patch.object(speculation, "record") as record,
    ):
        started = time.perf_counter()
        take = engine.generate(SENTENCES[0], context=context, seed=0, max_seconds=3)
        seconds = time.perf_counter() - started
    # Each frame has called record(lines, width, passes, seconds).
    passes = sum(call.args[2] for call in record.call_args_list)
    return _SpeculationTrial(width, passes, seconds, take.codes.tolist())


def _check_logits(studio: Studio, engine: Engine, context: list[Segment]) -> Iterator[Finding]:
    """Compare our logits with transformers' on the first frames of the context's real speech."""
    prompt = engine.build_prompt(context, Segment(0, SENTENCES[0]))
    rows = prompt.tokens.where(prompt.mask, UNUSED)  # (1, T, K + 1)
    is_frame = prompt.mask[0, :, 0]
    frame_positions = is_frame.nonzero()[:, 0].tolist()[:COMPARED_FRAMES]
    frames = rows[0, frame_positions, :-1]
    positions = [position - 1 for position in frame_positions]  # the rows that the frames follow

    spec = studio.models.spec
    adapter = Repository(spec.lora) if spec.lora else None
    config, stored = open_checkpoint(Repository(locate(spec.model)), adapter)
    # Each model is dropped once it has given its logits, so only one is held beside the engine's.
    expected = their_logits(their_model(config, stored), rows, positions, frames)
    expected = expected[..., :CODEBOOK_SIZE]

    def logits_of_our_model(device: torch.device, precision: str) -> Tensor:
        model = Csm(config, load_weights(config, stored, device, precision), expected.shape[2])
        return our_logits(model, rows, positions, frames)

    in_float32 = logits_of_our_model(torch.device("cpu"), "float32")
    error = float((in_float32 - expected).abs().max())
    detail = f"logits within {error:.1e} in float32"
    yield Finding("against transformers", detail, passed=error < MAX_LOGIT_ERROR)

    kl = kl_divergence(expected, logits_of_our_model(engine.device, engine.precision))
    yield Finding(f"{engine.precision} against that", f"KL {kl:.4f}", passed=kl < MAX_KL)
