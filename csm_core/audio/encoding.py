"""Writes audio in the formats that people and programs ask for, to a file or as a stream."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import IO, Any

import av
import av.filter
import numpy as np

from csm_core.audio.files import from_frame, to_frame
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


def write_audio(file: IO[bytes], chunks: Iterable[Audio], kind: str) -> None:
    for _ in _encode(file, chunks, FORMATS[kind], {}):
        pass


def stream_audio(chunks: Iterable[Audio], kind: str) -> Iterator[bytes]:
    """Bytes after each chunk, which may be none, and a header that promises no length."""
    if kind == "flac":  # libsndfile refuses one with no length, so it is sent when it is whole
        whole = BytesIO()
        yield from (b"" for _ in _encode(whole, chunks, FORMATS[kind], {}))
        yield whole.getvalue()
        return
    pipe = _Pipe()
    eager = {"flush_packets": "1"} | ({"page_duration": "80000"} if kind == "opus" else {})
    for _ in _encode(pipe, chunks, FORMATS[kind], eager):
        yield pipe.drain()
    yield pipe.drain()


def to_pcm16(audio: Audio) -> bytes:
    return (np.clip(audio, -1, 1) * 32767).round().astype("<i2").tobytes()


def at_speed(chunks: Iterable[Audio], speed: float) -> Iterator[Audio]:
    """Faster or slower at the same pitch, for a speed from 0.25 to 4."""
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=SAMPLE_RATE, format="flt", layout="mono")
    # One filter goes from half to double cleanly.
    steps = [speed] if 0.5 <= speed <= 2 else [speed**0.5] * 2
    filters = [graph.add("atempo", str(step)) for step in steps]
    graph.link_nodes(source, *filters, graph.add("abuffersink")).configure()

    def ready() -> Audio:
        frames = [np.zeros(0, np.float32)]
        while True:
            try:
                frames.append(from_frame(graph.pull()))
            except (av.BlockingIOError, av.EOFError):
                return np.concatenate(frames)

    for chunk in chunks:
        if len(chunk):
            graph.push(to_frame(chunk))
        yield ready()
    graph.push(None)
    yield ready()


def _encode(
    file: Any, chunks: Iterable[Audio], form: Format, options: dict[str, str]
) -> Iterator[None]:
    # Exact, so that the same audio gives the same bytes.
    with av.open(file, "w", form.container, options=options | {"fflags": "+bitexact"}) as out:
        stream: Any = out.add_stream(form.codec, SAMPLE_RATE, layout="mono")
        if form.bit_rate:
            stream.codec_context.bit_rate = form.bit_rate
        for chunk in chunks:
            for start in range(0, len(chunk), SAMPLE_RATE):
                out.mux(stream.encode(to_frame(chunk[start : start + SAMPLE_RATE].clip(-1, 1))))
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
