"""Measures our engine beside transformers' generate, on this machine."""

import argparse  # not typer, which a bare GPU host lacks
import json
import os
import sys
from pathlib import Path
from typing import Any

from csm_core.errors import CsmError


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("csm-studio bench", description=__doc__)
    for name, default, description in [
        ("model", None, "default: CSM-1B if it is downloaded, else random weights of its shape"),
        ("device", "auto", "auto, cuda, cuda:N, mps or cpu"),
        ("precision", "auto", "ours: auto, float32, bfloat16, float16 or int8"),
    ]:
        default = os.environ.get(f"CSM_STUDIO_{name.upper()}", default)
        parser.add_argument(f"--{name}", default=default, help=description)
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=["float32", "bfloat16", "float16", "bfloat16+compiled"],
        help="transformers' settings, all held in memory at once (default: the best two)",
    )
    parser.add_argument("--rounds", type=_count, default=3, help="of which the median is given")
    parser.add_argument("--frames", type=_count, default=8, help="timed in each measurement")
    parser.add_argument("--rows", type=_count, default=900, help="in the long conversation")
    parser.add_argument(
        "--count", action="store_true", help="instead, count the CUDA step's operations and bytes"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = vars(parser.parse_args(arguments))
    if options["rows"] < 50:
        parser.error("--rows must be 50 or more, to hold a turn and a line")

    from csm_core.bench.comparison import BenchmarkOptions, counts, race
    from csm_core.bench.report import counts_table, table

    output, is_count = options.pop("json"), options.pop("count")
    try:
        report: Any = counts() if is_count else race(BenchmarkOptions(**options))
        print(counts_table(report) if is_count else table(report))
        if output:
            output.write_text(json.dumps(report, indent=2) + "\n")
    except (CsmError, OSError) as error:
        sys.exit(f"Error: {error}")


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


if __name__ == "__main__":
    main()
