"""`csm-studio detect`, `check` and `bench`, which examine a recording or this machine."""

from pathlib import Path
from typing import Annotated

import typer

from csm_core.bundled import DEFAULT_MODEL
from csm_core.cli import options
from csm_core.cli.options import Device, Lora, Model, Precision, TokenizerSource


def detect(file: Annotated[Path, typer.Argument(help="Any recording.")]) -> None:
    """Look for the watermark of generated speech. Exits 0 if it is there, 1 if not, 2 on error."""
    from csm_core.audio.files import open_audio
    from csm_core.model.watermark import detector

    with open_audio(file, file.name) as audio:
        detection = detector.detect(audio)
    print(detection.verdict(file.name))
    raise typer.Exit(0 if detection.marked else 1)


def check(
    model: Model = DEFAULT_MODEL,
    device: Device = "auto",
    precision: Precision = "auto",
    lora: Lora = None,
    tokenizer: TokenizerSource = None,
) -> None:
    """Test this machine and these weights, and print a report. Exits 1 if anything fails."""
    from csm_core.selfcheck.report import check as run_checks

    has_failed = False
    with options.open_studio(None, model, device, precision, lora, tokenizer) as studio:
        for finding in run_checks(studio):
            print(finding, flush=True)
            if finding.passed is False:  # None marks a finding that is only information
                has_failed = True
    raise typer.Exit(1 if has_failed else 0)


def bench(context: typer.Context) -> None:
    """Measure the engine beside transformers' generate."""
    from csm_core.bench.__main__ import main

    main(context.args)
