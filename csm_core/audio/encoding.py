"""Writes audio in the formats that people and programs ask for, to a file or as a stream."""

import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import av
import av.filter
import numpy as np

from csm_core.audio.files import from_frame, to_frame
from csm_core.errors import InputError
from csm_core.rates import SAMPLE_RATE, Audio


@dataclass(frozen=True)
class Format:
    container: str
    codec: str
    media_type: str
    bit_rate: int = 0


FORMATS = {
    "wav": Format("wav", "pcm_s16le", "audio/wav"),
    "flac": Format("flac", "flac", "audio/flac"),
    "mp3": Format("mp3", "libmp3lame", "audio/mpeg", 96_000),
    "opus": Format("ogg", "libopus", "audio/ogg", 64_000),
    "aac": Format("adts", "aac", "audio/aac", 96_000),
    "pcm": Format("s16le", "pcm_s16le", "audio/pcm"),
}


FILE_KINDS = ("wav", "flac", "mp3", "opus")


def kind_of(path: Path, kinds: Sequence[str] = FILE_KINDS) -> str:
    """Of a file that is to be written."""
    if (kind := path.suffix[1:].lower()) not in kinds:
        raise InputError(f"{path.name} must end in .{', .'.join(kinds)}.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} can't be written. Check that its folder is there.")
    return kind


def write_audio(
    file: IO[bytes], chunks: Iterable[Audio], kind: str, rate: int = SAMPLE_RATE
) -> None:
    for _ in _encode(file, chunks, FORMATS[kind], {}, rate):
        pass


def add_markers(wav: IO[bytes], markers: Sequence[tuple[int, str]]) -> None:
    """Append a labelled cue point at each sample, to a WAV file that has just been written."""

    def chunk(name: bytes, data: bytes) -> bytes:
        return name + struct.pack("<I", len(data)) + data + bytes(len(data) % 2)

    numbered = [*enumerate(markers, start=1)]
    points = (struct.pack("<II4sIII", n, at, b"data", 0, 0, at) for n, (at, _) in numbered)
    labels = (chunk(b"labl", struct.pack("<I", n) + t.encode() + b"\0") for n, (_, t) in numbered)
    wav.seek(0, os.SEEK_END)
    wav.write(chunk(b"cue ", struct.pack("<I", len(markers)) + b"".join(points)))
    wav.write(chunk(b"LIST", b"adtl" + b"".join(labels)))
    size = wav.tell() - 8
    wav.seek(4)
    wav.write(struct.pack("<I", size))


def stream_audio(chunks: Iterable[Audio], kind: str, rate: int = SAMPLE_RATE) -> Iterator[bytes]:
    """Bytes after each chunk, which may be none, and a header that promises no length."""
    if kind == "flac":  # libsndfile refuses one with no length, so it is sent when it is whole
        whole = BytesIO()
        yield from (b"" for _ in _encode(whole, chunks, FORMATS[kind], {}, rate))
        yield whole.getvalue()
        return
    pipe = _Pipe()
    eager = {"flush_packets": "1"} | ({"page_duration": "80000"} if kind == "opus" else {})
    for _ in _encode(pipe, chunks, FORMATS[kind], eager, rate):
        yield pipe.drain()
    yield pipe.drain()


def at_speed(chunks: Iterable[Audio], speed: float, rate: int = SAMPLE_RATE) -> Iterator[Audio]:
    """Faster or slower at the same pitch, for a speed from 0.25 to 4."""
    # One filter goes from half to double cleanly.
    steps = [speed] if 0.5 <= speed <= 2 else [speed**0.5] * 2
    return _filtered(chunks, rate, [("atempo", str(step)) for step in steps])


def at_rate(chunks: Iterable[Audio], rate: int) -> Iterator[Audio]:
    return _filtered(chunks, SAMPLE_RATE, [("aresample", str(rate))])


def _filtered(
    chunks: Iterable[Audio], rate: int, filters: list[tuple[str, str]]
) -> Iterator[Audio]:
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=rate, format="flt", layout="mono")
    nodes = [graph.add(*one) for one in (*filters, ("aformat", "flt"))]
    graph.link_nodes(source, *nodes, graph.add("abuffersink")).configure()

    def ready() -> Audio:
        frames = [np.zeros(0, np.float32)]
        while True:
            try:
                frames.append(from_frame(graph.pull()))
            except (av.BlockingIOError, av.EOFError):
                return np.concatenate(frames)

    for chunk in chunks:
        if len(chunk):
            graph.push(to_frame(chunk, rate))
        yield ready()
    graph.push(None)
    yield ready()


def _encode(
    file: Any,
    chunks: Iterable[Audio],
    form: Format,
    options: dict[str, str],
    rate: int = SAMPLE_RATE,
) -> Iterator[None]:
    # Exact, so that the same audio gives the same bytes.
    with av.open(file, "w", form.container, options=options | {"fflags": "+bitexact"}) as out:
        stream: Any = out.add_stream(
            form.codec,
            48_000 if form.codec == "libopus" and rate > SAMPLE_RATE else rate,
            layout="mono",
        )
        if form.bit_rate:
            stream.codec_context.bit_rate = form.bit_rate * (1 if rate == SAMPLE_RATE else 2)
        for chunk in chunks:
            for start in range(0, len(chunk), SAMPLE_RATE):
                out.mux(
                    stream.encode(to_frame(chunk[start : start + SAMPLE_RATE].clip(-1, 1), rate))
                )
            yield
        out.mux(stream.encode(None))


class _Pipe:
    """A file that can't seek, so that the muxer doesn't go back to what has been sent."""

    def __init__(self) -> None:
        self._written: list[bytes] = []

    def write(self, data: bytes) -> int:
        self._written.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        written, self._written = self._written, []
        return b"".join(written)
