"""Formats the benchmark's results as Markdown tables."""

from collections.abc import Callable
from functools import partial
from typing import Any

from csm_core.rates import FRAME_RATE

Result = dict[str, Any]  # one contestant's figures, as in the JSON report
#: Writes a contestant's cell in one row. A KeyError means that the figure wasn't measured.
CellFormat = Callable[[Result], str]


def benchmark_table(report: dict[str, Any]) -> str:
    """Format the report of `run_benchmark`, with a column for each contestant."""
    results: dict[str, Result] = report["results"]
    header = ["", *results]
    rows = [header, ["---"] * len(header)]
    for title, cell_format in _cell_formats(report).items():
        cells = [_cell_or_blank(cell_format, result) for result in results.values()]
        if any(cells):
            rows.append([title, *cells])

    versions = ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    heading = f"{report['model']}; {report['hardware']}; {versions}"
    footer = (
        f"Memory is read at {report['bandwidth'] / 1e9:,.0f} GB/s, "
        f"so a frame's weights take {report['floor'] * 1000:,.1f} ms."
    )
    return "\n\n".join([heading, _aligned(rows), footer])


def counts_table(counts: list[dict[str, Any]]) -> str:
    """Format the report of `count_cuda_step`."""
    rows = ["| lines of 500 rows | operations | moved |", "| --- | --- | --- |"]
    for count in counts:
        form = "compiled" if count["compiled"] else "plain"
        gigabytes = count["bytes"] / 1e9
        rows.append(f"| {count['lines']}, {form} | {count['operations']:,} | {gigabytes:.1f} GB |")
    return "\n".join(rows)


def _cell_formats(report: dict[str, Any]) -> dict[str, CellFormat]:
    """Return the table's rows, by their titles."""
    formats: dict[str, CellFormat] = {
        "precision": _precision,
        "a frame, with the codec": lambda result: f"{_frame_seconds(result) * 1000:,.1f} ms",
        "that over the floor": partial(_over_the_floor, report["floor"]),
        "seconds for a second of speech": _real_time_factor,
        f"first audio, {report['rows']} new rows": partial(_milliseconds, "first_audio_cold"),
        "first audio, the next turn": partial(_milliseconds, "first_audio_next"),
    }
    batch_sizes: set[int] = set()
    for result in report["results"].values():
        batch_sizes.update(result["frame"])
    for lines in sorted(batch_sizes):
        formats[f"frames a second, {lines} at once: all (each)"] = partial(_throughput, lines)
    formats |= {
        "speed with guesses scripted to 1.7 codes a pass": partial(_guessing_speedup, "right"),
        "with none of them right": partial(_guessing_speedup, "wrong"),
        "peak memory": partial(_gigabytes, "peak_memory"),
        "peak GPU memory": partial(_gigabytes, "peak_gpu_memory"),
        "start to ready": partial(_seconds, "start"),
        "the very first start": partial(_seconds, "first_start"),
    }
    return formats


def _cell_or_blank(cell_format: CellFormat, result: Result) -> str:
    try:
        return cell_format(result)
    except KeyError:
        return ""


def _aligned(rows: list[list[str]]) -> str:
    """Join rows of cells into a Markdown table whose columns line up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    text_rows = []
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        text_rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(text_rows)


def _frame_seconds(result: Result) -> float:
    """Return how long a frame takes when one line is spoken alone."""
    return result["frame"][1]


def _precision(result: Result) -> str:
    if result.get("graphs"):
        return f"{result['precision']}, graphs: {result['graphs']}"
    return result["precision"]


def _over_the_floor(floor_seconds: float, result: Result) -> str:
    is_our_engine = "slots" in result  # the floor was computed for our engine's precision only
    return f"{_frame_seconds(result) / floor_seconds:.2f}" if is_our_engine else ""


def _real_time_factor(result: Result) -> str:
    return f"{_frame_seconds(result) * FRAME_RATE:.2f}"


def _throughput(lines: int, result: Result) -> str:
    seconds = result["frame"][lines]
    return f"{lines / seconds:,.1f} ({1 / seconds:,.1f})"


def _guessing_speedup(script: str, result: Result) -> str:
    return f"{result['guessing'][script]:.2f} times"


def _milliseconds(key: str, result: Result) -> str:
    return f"{result[key] * 1000:,.0f} ms"


def _seconds(key: str, result: Result) -> str:
    return f"{result[key]:.1f} s"


def _gigabytes(key: str, result: Result) -> str:
    return f"{result[key] / 1e9:.2f} GB"
