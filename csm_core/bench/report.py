"""The benchmark's results as a Markdown table."""

from collections.abc import Callable
from typing import Any

from csm_core.rates import FRAME_RATE

Result = dict[str, Any]


def table(report: dict[str, Any]) -> str:
    results: dict[str, Result] = report["results"]
    rows: dict[str, Callable[[Result], str]] = {
        "precision": lambda r: (
            r["precision"] + (f", graphs: {r['graphs']}" if r.get("graphs") else "")
        ),
        "a frame, with the codec": lambda r: f"{r['frame'][1] * 1000:,.1f} ms",
        "that over the floor": lambda r: f"{r['frame'][1] / report['floor']:.2f}" * ("slots" in r),
        "seconds for a second of speech": lambda r: f"{r['frame'][1] * FRAME_RATE:.2f}",
        f"first audio, {report['rows']} new rows": lambda r: _ms(r["first_audio_cold"]),
        "first audio, the next turn": lambda r: _ms(r["first_audio_next"]),
    }
    for streams in sorted({count for result in results.values() for count in result["frame"]}):
        rows[f"frames a second, {streams} at once: all (each)"] = _throughput(streams)
    rows |= {
        "speed with guesses scripted to 1.7 codes a pass": lambda r: _gain(r, "right"),
        "with none of them right": lambda r: _gain(r, "wrong"),
        "peak memory": lambda r: f"{r['peak_memory'] / 1e9:.2f} GB",
        "peak GPU memory": lambda r: f"{r['peak_gpu_memory'] / 1e9:.2f} GB",
        "start to ready": lambda r: f"{r['start']:.1f} s",
        "the very first start": lambda r: f"{r['first_start']:.1f} s",
    }
    lines = [["", *results], ["---"] * (len(results) + 1)]
    for title, cell in rows.items():
        if any(cells := [_or_blank(cell, result) for result in results.values()]):
            lines.append([title, *cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    versions = ", ".join(" ".join(pair) for pair in report["versions"].items())
    return "\n".join(
        [
            f"{report['model']}; {report['hardware']}; {versions}\n",
            *(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines),
            f"\nMemory is read at {report['bandwidth'] / 1e9:,.0f} GB/s, "
            f"so a frame's weights take {report['floor'] * 1000:,.1f} ms.",
        ]
    )


def counts_table(counts: list[dict[str, Any]]) -> str:
    rows = (
        f"| {c['lines']}, {'compiled' if c['compiled'] else 'plain'} "
        f"| {c['operations']:,} | {c['bytes'] / 1e9:.1f} GB |"
        for c in counts
    )
    return "\n".join(["| lines of 500 rows | operations | moved |", "| --- | --- | --- |", *rows])


def _gain(result: Result, kind: str) -> str:
    return f"{result['guessing'][kind]:.2f} times"


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms"


def _throughput(streams: int) -> Callable[[Result], str]:
    return lambda r: f"{streams / r['frame'][streams]:,.1f} ({1 / r['frame'][streams]:,.1f})"


def _or_blank(cell: Callable[[Result], str], result: Result) -> str:
    try:
        return cell(result)
    except KeyError:  # not measured for this contestant
        return ""
