"""Measures our engine beside transformers' generate, on this machine."""

import argparse  # not typer, which a bare GPU host lacks
import json
import os
import sys
from pathlib import Path
from typing import Any

from csm_core.errors import CsmError

MIN_ROWS = 50


def main(arguments: list[str] | None = None) -> None:
    """Run the benchmark that the command line asks for, and print its table."""
    parser = _make_parser()
    options = parser.parse_args(arguments)
    if options.rows < MIN_ROWS:
        parser.error(f"--rows must be {MIN_ROWS} or more, to fit a turn of context and a new line")

    # Imported late, so that --help doesn't wait for torch.
    from csm_core.bench.comparison import BenchmarkOptions, count_cuda_step, run_benchmark
    from csm_core.bench.report import benchmark_table, counts_table

    report: Any
    try:
        if options.count:
            report = count_cuda_step()
            print(counts_table(report))
        else:
            benchmark_options = BenchmarkOptions(
                model=options.model,
                device=options.device,
                precision=options.precision,
                peers=options.peers,
                rounds=options.rounds,
                frames=options.frames,
                rows=options.rows,
            )
            report = run_benchmark(benchmark_options)
            print(benchmark_table(report))
        if options.json:
            options.json.write_text(json.dumps(report, indent=2) + "\n")
    except (CsmError, OSError) as error:
        sys.exit(f"Error: {error}")


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("csm-studio bench", description=__doc__)
    parser.add_argument(
        "--model",
        default=os.environ.get("CSM_STUDIO_MODEL"),
        help="default: CSM-1B if it is downloaded, else random weights of its shape",
    )
    parser.add_argument(
        "--device",
        default=os.environ.get("CSM_STUDIO_DEVICE", "auto"),
        help="auto, cuda, cuda:N, mps or cpu",
    )
    parser.add_argument(
        "--precision",
        default=os.environ.get("CSM_STUDIO_PRECISION", "auto"),
        help="ours: auto, float32, bfloat16, float16 or int8",
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=["float32", "bfloat16", "float16", "bfloat16+compiled"],
        help="transformers' settings, all held in memory at once (default: two, by device)",
    )
    parser.add_argument(
        "--rounds", type=_positive_integer, default=3, help="of which the median is given"
    )
    parser.add_argument(
        "--frames", type=_positive_integer, default=8, help="timed in each measurement"
    )
    parser.add_argument(
        "--rows",
        type=_positive_integer,
        default=900,
        help="token positions of context in the test of a long conversation",
    )
    parser.add_argument(
        "--count", action="store_true", help="instead, count the CUDA step's operations and bytes"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    return parser


def _positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


if __name__ == "__main__":
    main()
