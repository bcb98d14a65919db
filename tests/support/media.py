"""Writes recordings as phones, browsers and editors do."""

import av
import numpy as np
import soxr


def write_media(path, audio, codec, *, rate=48_000, container=None, gains=(1,), picture=None):
    """`gains` has one factor for each channel. `picture` names a video codec."""
    layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(gains)]
    samples = np.outer(gains, soxr.resample(audio, 24_000, rate)).astype(np.float32)
    with av.open(str(path), "w", format=container) as file:
        sound = codec and file.add_stream(codec, rate=rate, layout=layout)
        if picture:
            video = file.add_stream(picture, rate=1, width=64, height=64)
            video.codec_context.pix_fmt = "rgb24" if picture == "png" else "yuv420p"
            image = av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8), "rgb24")
            file.mux([*video.encode(image), *video.encode(None)])
        if sound:
            frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
            frame.sample_rate = rate
            file.mux([*sound.encode(frame), *sound.encode(None)])
    return path


def likeness(heard, original):
    """The correlation of two recordings where they line up best, within 0.2 s."""
    size = len(heard) + len(original)
    lags = np.fft.irfft(np.fft.rfft(heard, size) * np.fft.rfft(original, size).conj(), size)
    near = np.concatenate([lags[:4800], lags[-4800:]])
    return np.abs(near).max() / np.linalg.norm(heard) / np.linalg.norm(original)
