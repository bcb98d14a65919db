"""Decodes any ordinary recording to mono samples. It uses PyAV, and needs no ffmpeg program."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import av
import numpy as np

from csm_core import limits
from csm_core.audio.samples import LazyAudio, spooled
from csm_core.errors import InputError
from csm_core.jobs import report_progress
from csm_core.rates import SAMPLE_RATE, Audio

# The formats that FFmpeg may open. Playlists are left out, since they refer to other files.
CONTAINERS = (
    "aac,ac3,aiff,amr,amrnb,amrwb,ape,asf,au,avi,caf,dsf,dss,dts,dtshd,eac3,flac,flv,iff,ircam,"
    "loas,matroska,mlp,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,sox,tak,"
    "truehd,tta,voc,w64,wav,wtv,wv,xwma"
)
PYAV_VERSION = int(av.__version__[:2])
# Before version 19, PyAV fails on a tag that isn't UTF-8. From then on it has no such argument.
IGNORE_BAD_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if PYAV_VERSION < 19 else {}

MAX_BAD_PACKETS = 3  # tags or a cut-off last frame cause a few; more mean that the file is damaged
# A file with more channels than this counts as proportionally longer against the length limit.
# Otherwise a small file could take hours to decode.
ORDINARY_CHANNELS = 8
CODEC_PADDING_SECONDS = 0.5  # a file may exceed the length limit by this much
RESAMPLER_FRAME_SAMPLES = 8192
# A channel counts as inverted if its share of the loudest channel is below this. See `_Downmix`.
OPPOSITE_PHASE = -0.5
HOUR = 3600  # seconds


def load_audio(
    path: str | Path, *, max_seconds: float = limits.RECORDING_SECONDS, name: str | None = None
) -> Audio:
    """Return a recording as float32 mono at 24 kHz, neither trimmed nor levelled.

    `name` is what errors call the file.
    """
    chunks = _decode(path, name or Path(path).name, max_seconds)
    return np.concatenate(list(chunks))


def open_audio(
    path: Path,
    name: str,
    *,
    max_seconds: float = limits.RECORDING_SECONDS,
    folder: Path | None = None,
    rate: int = SAMPLE_RATE,
    progress_until: float = 0,
) -> AbstractContextManager[LazyAudio]:
    """Decode a recording as `load_audio` does, but into a temporary file in `folder`.

    Inside a background job, decoding moves the job's progress from 0 up to `progress_until`, a
    fraction of 1.
    """
    return spooled(_decode(path, name, max_seconds, rate, progress_until), folder)


def sample_rate_of(path: Path, name: str) -> int:
    """Return the sample rate at which a recording is stored."""
    with _open_stream(path, name) as stream:
        return int(stream.codec_context.sample_rate or SAMPLE_RATE)


def _decode(
    path: str | Path,
    name: str,
    max_seconds: float,
    rate: int = SAMPLE_RATE,
    progress_until: float = 0,
) -> Iterator[Audio]:
    """Yield a recording as mono at `rate`, a second at a time."""
    expected_seconds = _length_by_packets(path, name, max_seconds)
    seconds = 0.0
    with _open_stream(path, name) as stream:
        # Joined MP3s and streams change format midway, and a resampler takes only one format.
        for _, frames in groupby(_frames(stream), key=_frame_format):
            downmix = _Downmix()
            for channels in _resample_frames(frames, rate):
                counted_samples = max(len(channels), channels.size / ORDINARY_CHANNELS)
                seconds += counted_samples / rate
                _check_length(seconds, name, max_seconds)
                if not np.isfinite(channels).all():
                    raise _unreadable(name)
                report_progress(progress_until * seconds / max(expected_seconds, seconds, 1))
                yield downmix(channels)
    if not seconds:
        raise _unreadable(name)


def _length_by_packets(path: str | Path, name: str, max_seconds: float) -> float:
    """Return a recording's seconds without decoding it, or refuse it if it is too long.

    A header's length may be missing or guessed, so this adds up the packets' durations.
    """
    with _open_stream(path, name) as stream:
        seconds_per_tick = float(stream.time_base)
        ticks = 0
        for packet in stream.container.demux(stream):
            ticks += packet.duration or 0
            _check_length(ticks * seconds_per_tick, name, max_seconds)
    return ticks * seconds_per_tick


@contextmanager
def _open_stream(path: str | Path, name: str) -> Iterator[Any]:
    """Open a file's audio stream. FFmpeg's errors in the block become an InputError."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if not Path(path).stat().st_size:
        raise _unreadable(name)
    options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
    try:
        with av.open(f"file:{path}", container_options=options, **IGNORE_BAD_TAGS) as container:
            if not container.streams.audio:
                raise InputError(f"{name} has no audio track. Choose a file with sound in it.")
            yield container.streams.best("audio")
    except PermissionError as error:
        raise InputError(f"{name} may not be read. Check its permissions.") from error
    except (av.FFmpegError, OSError) as error:
        raise _unreadable(name) from error


def _check_length(seconds: float, name: str, max_seconds: float) -> None:
    if seconds > max_seconds + CODEC_PADDING_SECONDS:
        in_hours = max_seconds >= 2 * HOUR
        limit = f"{max_seconds / HOUR:g} hours" if in_hours else f"{max_seconds:g} seconds"
        raise InputError(f"{name} is longer than {limit}. Cut a shorter piece from it.")


def _unreadable(name: str) -> InputError:
    return InputError(
        f"{name} is damaged, empty or not a recording. Save it again as WAV, MP3, M4A, FLAC or Ogg."
    )


def _frames(stream: Any) -> Iterator[av.AudioFrame]:
    """Decode a stream's packets, and skip the first few that are damaged."""
    bad_packets = 0
    for packet in stream.container.demux(stream):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            bad_packets += 1
            if bad_packets > MAX_BAD_PACKETS:
                raise


def _frame_format(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


def _resample_frames(frames: Iterator[av.AudioFrame], rate: int) -> Iterator[Audio]:
    """Yield the frames' audio at `rate`, a second at a time, as (samples, channels)."""
    resampler = av.AudioResampler("flt", rate=rate, frame_size=rate)
    for frame in chain(frames, [None]):  # None flushes the resampler
        for output in resampler.resample(frame):
            interleaved = np.asarray(output.to_ndarray(), np.float32)
            yield interleaved.reshape(output.samples, -1)


class _Downmix:
    """Sums the channels, scaled to the level of the loudest one in all the audio seen so far.

    So copies of one signal are averaged, two people on two channels are both kept, dead channels
    take nothing away, and a channel that is wired in opposite phase doesn't cancel the other.
    """

    def __init__(self) -> None:
        self._dot_products: Any = 0.0  # (channels, channels), from the first call on
        self._previous_weights: Any = 0.0  # (channels,)

    def __call__(self, channels: Audio) -> Audio:
        """Mix (samples, channels) down to (samples,)."""
        if channels.shape[1] == 1:
            return channels[:, 0]
        self._dot_products += np.einsum("sa,sb->ab", channels, channels, dtype=np.float64)
        loudest = self._dot_products.diagonal().argmax()
        loudest_energy = max(self._dot_products[loudest, loudest], 1e-20)
        # How much of the loudest channel each channel holds: 1 for a copy, -1 for an inverted
        # copy, and 0 for an unrelated signal.
        shares = self._dot_products[loudest] / loudest_energy
        signs = np.where(shares < OPPOSITE_PHASE, -1, 1)
        weights = signs / max(signs @ shares, 1)
        # When another channel becomes the loudest, the phase of the mix must not flip.
        if (weights * self._previous_weights).sum() < 0:
            weights = -weights
        self._previous_weights = weights
        return np.einsum("sc,c->s", channels, weights.astype(np.float32))


def resampled(audio: Audio, rate: int) -> Audio:
    """Resample audio from SAMPLE_RATE to `rate`."""
    # In small frames: a resampler keeps buffers of their size until the garbage is collected.
    frames = (
        to_frame(audio[start : start + RESAMPLER_FRAME_SAMPLES])
        for start in range(0, len(audio), RESAMPLER_FRAME_SAMPLES)
    )
    resampler = av.AudioResampler("flt", rate=rate)
    pieces = [np.zeros(0, np.float32)]
    for frame in chain(frames, [None]):  # None flushes the resampler
        pieces.extend(map(from_frame, resampler.resample(frame)))
    return np.concatenate(pieces)


def to_frame(audio: Audio, rate: int = SAMPLE_RATE) -> av.AudioFrame:
    """Return mono samples as a frame of PyAV's."""
    samples = np.ascontiguousarray(audio[None], np.float32)
    frame = av.AudioFrame.from_ndarray(samples, format="flt", layout="mono")
    frame.sample_rate = rate
    return frame


def from_frame(frame: Any) -> Audio:
    """Return the samples of a mono frame of PyAV's."""
    return frame.to_ndarray()[0]
