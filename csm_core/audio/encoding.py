"""Encodes audio to a file or as a stream, and changes its speed or sample rate on the way."""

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
class AudioFormat:
    """How FFmpeg writes one kind of audio, and the media type under which it is served."""

    container: str
    codec: str
    media_type: str
    bit_rate: int = 0  # at SAMPLE_RATE; 0 for a lossless codec


#: By "kind", which is the name of a format in an API and the suffix of a file.
FORMATS = {
    "wav": AudioFormat("wav", "pcm_s16le", "audio/wav"),
    "flac": AudioFormat("flac", "flac", "audio/flac"),
    "mp3": AudioFormat("mp3", "libmp3lame", "audio/mpeg", bit_rate=96_000),
    "opus": AudioFormat("ogg", "libopus", "audio/ogg", bit_rate=64_000),
    "aac": AudioFormat("adts", "aac", "audio/aac", bit_rate=96_000),
    "pcm": AudioFormat("s16le", "pcm_s16le", "audio/pcm"),
}
FILE_KINDS = ("wav", "flac", "mp3", "opus")

OPUS_FULL_RATE = 48_000  # the only sample rate above SAMPLE_RATE that Opus has
OGG_PAGE_MICROSECONDS = 80_000  # an Ogg page holds 80 ms, which is one frame of the model's speech
RIFF_SIZE_OFFSET = 4  # where a WAV file states how many bytes follow its header
RIFF_HEADER_BYTES = 8


def kind_of(path: Path, kinds: Sequence[str] = FILE_KINDS) -> str:
    """Return the kind that a path's suffix names, or raise if no such file can be written there."""
    kind = path.suffix[1:].lower()
    if kind not in kinds:
        raise InputError(f"{path.name} must end in .{', .'.join(kinds)}.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} can't be written. Check that its folder is there.")
    return kind


def write_audio(
    file: IO[bytes], chunks: Iterable[Audio], kind: str, rate: int = SAMPLE_RATE
) -> None:
    """Encode the chunks, whose sample rate is `rate`, as one file of this kind."""
    for _ in _encode(file, chunks, FORMATS[kind], rate, muxer_options={}):
        pass


def add_markers(wav: IO[bytes], markers: Sequence[tuple[int, str]]) -> None:
    """Append labelled cue points to a WAV file that has just been written.

    Each marker is the sample at which it stands, and its label.
    """
    points: list[bytes] = []
    labels: list[bytes] = []
    for cue_id, (sample, label) in enumerate(markers, start=1):
        # The fields are: id, position, chunk, the chunk's start, the block's start, offset.
        points.append(struct.pack("<II4sIII", cue_id, sample, b"data", 0, 0, sample))
        labels.append(_riff_chunk(b"labl", struct.pack("<I", cue_id) + label.encode() + b"\0"))

    wav.seek(0, os.SEEK_END)
    wav.write(_riff_chunk(b"cue ", struct.pack("<I", len(markers)) + b"".join(points)))
    wav.write(_riff_chunk(b"LIST", b"adtl" + b"".join(labels)))

    size = wav.tell() - RIFF_HEADER_BYTES
    wav.seek(RIFF_SIZE_OFFSET)
    wav.write(struct.pack("<I", size))


def _riff_chunk(name: bytes, data: bytes) -> bytes:
    padding = bytes(len(data) % 2)  # a chunk has an even length
    return name + struct.pack("<I", len(data)) + data + padding


def stream_audio(chunks: Iterable[Audio], kind: str, rate: int = SAMPLE_RATE) -> Iterator[bytes]:
    """Encode the chunks as they come, and yield the bytes that are ready after each, if any.

    The header states no length, since that isn't known yet.
    """
    if kind == "flac":  # libsndfile refuses FLAC with no length, so send it all at the end
        whole = BytesIO()
        for _ in _encode(whole, chunks, FORMATS[kind], rate, muxer_options={}):
            yield b""
        yield whole.getvalue()
        return

    muxer_options = {"flush_packets": "1"}
    if kind == "opus":
        muxer_options["page_duration"] = str(OGG_PAGE_MICROSECONDS)
    pipe = _Pipe()
    for _ in _encode(pipe, chunks, FORMATS[kind], rate, muxer_options):
        yield pipe.drain()
    yield pipe.drain()


def at_speed(chunks: Iterable[Audio], speed: float, rate: int = SAMPLE_RATE) -> Iterator[Audio]:
    """Make the audio faster or slower at the same pitch, by a factor from 0.25 to 4."""
    # One filter goes from half to double speed cleanly. Beyond that, two share the work.
    factors = [speed] if 0.5 <= speed <= 2 else [speed**0.5] * 2
    return _filtered(chunks, rate, [("atempo", str(factor)) for factor in factors])


def at_rate(chunks: Iterable[Audio], rate: int) -> Iterator[Audio]:
    """Resample the chunks from SAMPLE_RATE to `rate`."""
    return _filtered(chunks, SAMPLE_RATE, [("aresample", str(rate))])


def _filtered(
    chunks: Iterable[Audio], rate: int, filters: list[tuple[str, str]]
) -> Iterator[Audio]:
    """Pass the chunks through FFmpeg's filters, each given as its name and its arguments."""
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=rate, format="flt", layout="mono")
    nodes = [graph.add(name, arguments) for name, arguments in filters]
    to_float = graph.add("aformat", "flt")
    sink = graph.add("abuffersink")
    graph.link_nodes(source, *nodes, to_float, sink).configure()

    def pull_ready() -> Audio:
        pieces = [np.zeros(0, np.float32)]
        while True:
            try:
                pieces.append(from_frame(graph.pull()))
            except (av.BlockingIOError, av.EOFError):
                return np.concatenate(pieces)

    for chunk in chunks:
        if len(chunk):
            graph.push(to_frame(chunk, rate))
        yield pull_ready()
    graph.push(None)  # flushes the filters
    yield pull_ready()


def _encode(
    file: Any,
    chunks: Iterable[Audio],
    audio_format: AudioFormat,
    rate: int,
    muxer_options: dict[str, str],
) -> Iterator[None]:
    """Write the chunks to the file, and yield after each so that the caller can send it on."""
    options = muxer_options | {"fflags": "+bitexact"}  # so the same audio gives the same bytes
    encoded_rate = rate
    if audio_format.codec == "libopus" and rate > SAMPLE_RATE:
        encoded_rate = OPUS_FULL_RATE
    bit_rate = audio_format.bit_rate
    if rate != SAMPLE_RATE:
        bit_rate *= 2

    with av.open(file, "w", audio_format.container, options=options) as container:
        stream: Any = container.add_stream(audio_format.codec, encoded_rate, layout="mono")
        if bit_rate:
            stream.codec_context.bit_rate = bit_rate
        for chunk in chunks:
            for start in range(0, len(chunk), SAMPLE_RATE):
                piece = chunk[start : start + SAMPLE_RATE].clip(-1, 1)
                container.mux(stream.encode(to_frame(piece, rate)))
            yield
        container.mux(stream.encode(None))  # flushes the encoder


class _Pipe:
    """A file that can't seek, so that the muxer doesn't go back to what has been sent."""

    def __init__(self) -> None:
        self._written: list[bytes] = []

    def write(self, data: bytes) -> int:
        self._written.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        """Return what has been written since the last call."""
        written = b"".join(self._written)
        self._written = []
        return written
