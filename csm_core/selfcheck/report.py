"""Speaks, listens and compares, and says what it finds in lines fit for a bug report."""

import os
import platform
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from unittest.mock import patch

import torch
from torch import Tensor

from csm_core.audio.files import load_audio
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
from csm_core.studio.voices.library import built_in_voices, transcript_beside
from csm_core.text.compare import compare

PACKAGES = ("csm-studio", "torch", "transformers", "numba", "gradio", "huggingface_hub", "av")
SENTENCES = (
    "The weather is very nice today.",
    "Can you tell me where my coffee is?",
    "We will leave early in the morning.",
    "Thank you for the good idea.",
)
FRAMES = 12  # whose logits are compared
# Rounding stays ten times below the first two; a wrong tensor or rope goes far above them.
MOST_ERROR, MOST_KL, MOST_WRONG_WORDS = 2e-3, 0.02, 0.25


@dataclass(frozen=True)
class Finding:
    what: str
    found: str
    passed: bool | None = None  # None for a plain fact

    def __str__(self) -> str:
        mark = {True: "ok", False: "FAILED", None: ""}[self.passed]
        return f"{self.what:<24}{mark:<8}{self.found}"


def check(studio: Studio) -> Iterator[Finding]:
    yield from _machine()
    started = time.perf_counter()
    with Engine.load(**vars(studio.models.spec)) as engine:
        yield from _check(studio, engine, time.perf_counter() - started)


def _check(studio: Studio, engine: Engine, seconds: float) -> Iterator[Finding]:
    how = f"{engine.precision} on {engine.device}"
    how += f", as graphs ({engine.tune()})" if engine.uses_graphs else ""
    yield Finding("model", f"{engine.name}; {how}; ready in {seconds:.0f} s")
    if engine.notice:
        yield Finding("GPU", engine.notice)
    clip = built_in_voices()["John"]
    voice = studio.library.prepare(load_audio(clip), transcript_beside(clip), clip.name).result()
    context = [Segment(0, voice.transcript, voice.audio)]
    yield from _speech(studio, engine, context)
    yield from _speculation(engine, context)
    yield from _agreement(studio, engine, context)


def _machine() -> Iterator[Finding]:
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    yield Finding("versions", ", ".join(versions))
    kind = torch.backends.cpu.get_cpu_capability()
    system = f"{platform.platform()}; {os.cpu_count()} CPUs with {kind}"
    if hasattr(os, "sysconf"):
        system += f"; {os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') / 1e9:.0f} GB"
    yield Finding("machine", system)
    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        yield Finding(f"cuda:{index}", f"{card.name}; {card.total_memory / 1e9:.0f} GB")


def _speech(studio: Studio, engine: Engine, context: list[Segment]) -> Iterator[Finding]:
    wrong = words = 0
    for seed, sentence in enumerate(SENTENCES):
        started = time.perf_counter()
        take = engine.generate(sentence, context=context, seed=seed)
        took, seconds = time.perf_counter() - started, len(take.audio) / SAMPLE_RATE
        heard = studio.transcriber.transcribe(take.audio).result() if seconds else ""
        found = compare(sentence, heard)
        wrong += len(found.missing) + len(found.extra) + len(found.misheard)
        words += found.words
        yield Finding("heard", f"{heard!r} ({seconds:.1f} s made in {took:.1f} s; {take.stop})")
    yield Finding("words", f"{wrong} of {words} wrong", wrong <= MOST_WRONG_WORDS * words)
    mark = detect(take.audio)
    yield Finding("watermark", f"score {mark.score:.2f}", mark.marked)


def _speculation(engine: Engine, context: list[Segment]) -> Iterator[Finding]:
    """The same line at each width, whatever the engine would choose."""
    if not (speculation := engine.model.depth.speculation):
        return
    runs = []
    for width in (1, 1, 2, 3):  # the first reads the prompt
        with (
            patch.object(speculation, "width", return_value=width),
            patch.object(speculation, "record") as note,
        ):
            started = time.perf_counter()
            take = engine.generate(SENTENCES[0], context=context, seed=0, max_seconds=3)
            seconds = time.perf_counter() - started
        passes = sum(call.args[2] for call in note.call_args_list)
        runs.append((width, passes, seconds, take.codes.tolist()))
    _, (_, plain_passes, plain_seconds, codes), *guessed = runs
    found = "; ".join(
        f"{plain_passes / passes:.2f} codes a pass and {plain_seconds / seconds:.2f} times the "
        f"speed with {width} rows"
        for width, passes, seconds, _ in guessed
    )
    yield Finding(
        "guessing ahead",
        f"{found}. It is on only while it pays.",
        all(run[3] == codes for run in guessed),
    )


def _agreement(studio: Studio, engine: Engine, context: list[Segment]) -> Iterator[Finding]:
    """On the frames of real speech. One model is held at a time, beside the engine's."""
    prompt = engine.build_prompt(context, Segment(0, SENTENCES[0]))
    rows = prompt.tokens.where(prompt.mask, UNUSED)
    positions = [p - 1 for p in prompt.mask[0, :, 0].nonzero()[:, 0].tolist()[:FRAMES]]
    frames = rows[0, [position + 1 for position in positions], :-1]
    spec = studio.models.spec
    adapter = Repository(spec.lora) if spec.lora else None
    config, stored = open_checkpoint(Repository(locate(spec.model)), adapter)
    expected = their_logits(their_model(config, stored), rows, positions, frames)[..., :2048]

    def ours(device: torch.device, precision: str) -> Tensor:
        model = Csm(config, load_weights(config, stored, device, precision), expected.shape[2])
        return our_logits(model, rows, positions, frames)

    error = float((ours(torch.device("cpu"), "float32") - expected).abs().max())
    yield Finding(
        "against transformers", f"logits within {error:.1e} in float32", error < MOST_ERROR
    )
    kl = kl_divergence(expected, ours(engine.device, engine.precision))
    yield Finding(f"{engine.precision} against that", f"KL {kl:.4f}", kl < MOST_KL)
