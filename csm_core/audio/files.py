"""Reads any ordinary recording, with no ffmpeg program."""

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
from csm_core.rates import SAMPLE_RATE, Audio

# Containers that hold their own sound. Playlists, which name other files, are not among them.
CONTAINERS = (
    "aac,ac3,aiff,amr,amrnb,amrwb,ape,asf,au,avi,caf,dsf,dss,dts,dtshd,eac3,flac,flv,iff,ircam,"
    "loas,matroska,mlp,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,sox,tak,"
    "truehd,tta,voc,w64,wav,wtv,wv,xwma"
)
# Before version 19, PyAV fails on a tag that isn't UTF-8. From then on it has no such argument.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__[:2]) < 19 else {}
BAD_PACKETS = 3  # tags and a ragged last frame are ordinary; more than this is damage
CHANNELS = 8  # more count against the length, or a small file could take hours to decode
FRAME = 8192  # samples
CODEC_PADDING = 0.5  # seconds by which a file may pass the limit


def load_audio(
    path: str | Path, *, max_seconds: float = limits.RECORDING_SECONDS, name: str | None = None
) -> Audio:
    """The recording as float32 mono at 24 kHz, neither trimmed nor levelled.

    `name` is what errors call the file.
    """
    return np.concatenate(list(_decoded(path, name or Path(path).name, max_seconds)))


def open_audio(
    path: Path,
    name: str,
    *,
    max_seconds: float = limits.RECORDING_SECONDS,
    folder: Path | None = None,
    rate: int = SAMPLE_RATE,
) -> AbstractContextManager[LazyAudio]:
    """What `load_audio` gives, held on the disk of `folder` instead of in memory."""
    return spooled(_decoded(path, name, max_seconds, rate), folder)


def sample_rate_of(path: Path, name: str) -> int:
    with _opened(path, name) as stream:
        return int(stream.codec_context.sample_rate or SAMPLE_RATE)


def _decoded(
    path: str | Path, name: str, max_seconds: float, rate: int = SAMPLE_RATE
) -> Iterator[Audio]:
    # A header's length may be missing or guessed, so add up the packets, without decoding them.
    with _opened(path, name) as stream:
        ticks, per_tick = 0, float(stream.time_base)
        for packet in stream.container.demux(stream):
            ticks += packet.duration or 0
            _check_length(ticks * per_tick, name, max_seconds)
    seconds = 0.0
    with _opened(path, name) as stream:
        # Joined MP3s and streams change format midway, and a resampler takes only one.
        for _, run in groupby(_frames(stream), _format):
            downmix = _Downmix()
            for channels in _resampled(run, rate):
                seconds += max(len(channels), channels.size / CHANNELS) / rate
                _check_length(seconds, name, max_seconds)
                if not np.isfinite(channels).all():
                    raise _unreadable(name)
                yield downmix(channels)
    if not seconds:
        raise _unreadable(name)


@contextmanager
def _opened(path: str | Path, name: str) -> Iterator[Any]:
    """The file's audio stream."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if not Path(path).stat().st_size:
        raise _unreadable(name)
    options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
    try:
        with av.open(f"file:{path}", container_options=options, **ANY_TAGS) as container:
            if not container.streams.audio:
                raise InputError(f"{name} has no audio track. Choose a file with sound in it.")
            yield container.streams.best("audio")
    except PermissionError as error:
        raise InputError(f"{name} may not be read. Check its permissions.") from error
    except (av.FFmpegError, OSError) as error:
        raise _unreadable(name) from error


def _check_length(seconds: float, name: str, most: float) -> None:
    if seconds > most + CODEC_PADDING:
        limit = f"{most / 3600:g} hours" if most >= 7200 else f"{most:g} seconds"
        raise InputError(f"{name} is longer than {limit}. Cut a shorter piece from it.")


def _unreadable(name: str) -> InputError:
    return InputError(
        f"{name} is damaged, empty or not a recording. Save it again as WAV, MP3, M4A, FLAC or Ogg."
    )


def _frames(stream: Any) -> Iterator[av.AudioFrame]:
    bad = 0
    for packet in stream.container.demux(stream):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if (bad := bad + 1) > BAD_PACKETS:
                raise


def _format(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


def _resampled(frames: Iterator[av.AudioFrame], rate: int) -> Iterator[Audio]:
    """Seconds of (samples, channels)."""
    resampler = av.AudioResampler("flt", rate=rate, frame_size=rate)
    for frame in chain(frames, [None]):
        for out in resampler.resample(frame):
            yield np.asarray(out.to_ndarray(), np.float32).reshape(out.samples, -1)


class _Downmix:
    """Adds up the channels at the level of the loudest, judged by all that has come so far.

    So copies of one signal are averaged, two people on two channels are both kept, dead channels
    take nothing away, and one that is wired in opposite phase doesn't cancel the other.
    """

    def __init__(self) -> None:
        self._products: Any = 0.0  # of each pair of channels
        self._weights: Any = 0.0

    def __call__(self, channels: Audio) -> Audio:
        if channels.shape[1] == 1:
            return channels[:, 0]
        self._products += np.einsum("sa,sb->ab", channels, channels, dtype=np.float64)
        loudest = self._products.diagonal().argmax()
        likeness = self._products[loudest] / max(self._products[loudest, loudest], 1e-20)
        signs = np.where(likeness < -0.5, -1, 1)
        weights = signs / max(signs @ likeness, 1)
        if (weights * self._weights).sum() < 0:  # the loudest has changed, but the phase must not
            weights = -weights
        self._weights = weights
        return np.einsum("sc,c->s", channels, weights.astype(np.float32))


def resampled(audio: Audio, rate: int) -> Audio:
    # In small frames: a resampler keeps buffers of their size until the garbage is collected.
    resampler = av.AudioResampler("flt", rate=rate)
    parts = (to_frame(audio[start : start + FRAME]) for start in range(0, len(audio), FRAME))
    frames = (frame for part in chain(parts, [None]) for frame in resampler.resample(part))
    return np.concatenate([np.zeros(0, np.float32), *map(from_frame, frames)])


def to_frame(audio: Audio, rate: int = SAMPLE_RATE) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(audio[None], np.float32), "flt", "mono")
    frame.sample_rate = rate
    return frame


def from_frame(frame: Any) -> Audio:
    return frame.to_ndarray()[0]
