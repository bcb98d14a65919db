"""Runs the speaker model, CAM++, which turns windows of speech into speaker embeddings."""

import math
from pathlib import Path

import numpy as np
from sherpa_onnx import SpeakerEmbeddingExtractor, SpeakerEmbeddingExtractorConfig

from csm_core.audio.files import resampled
from csm_core.jobs import report_progress
from csm_core.model.kernels.parallel import shared_map
from csm_core.rates import Audio
from csm_core.recognition.activity import RATE, STEP, speech_regions
from csm_core.recognition.embeddings import Embedding, SpeechWindows, mean_embedding
from csm_core.recognition.silero import VoiceActivity

# In steps of voice activity: a window of 1.6 seconds begins every half second.
WINDOW_STEPS = 50
STRIDE_STEPS = 16
BRIDGED_PAUSE_STEPS = 32  # a window may span a pause that is shorter than this
MIN_VOICE_STEPS = 20  # shorter speech is too little to identify a voice
#: Each window's sound is repeated to exactly this length. The network pools its frames two seconds
#: at a time, and its exports to ONNX disagree about a part that is left over.
INPUT_SAMPLES = 2 * RATE
BATCH_WINDOWS = 8  # which are embedded side by side, each on one thread


class VoiceEncoder:
    """Finds the speech in audio, and gives the embeddings of the voices in it."""

    def __init__(self, path: Path) -> None:
        config = SpeakerEmbeddingExtractorConfig(str(path), num_threads=1)
        self._extractor = SpeakerEmbeddingExtractor(config)

    def voice_in(self, audio: Audio) -> Embedding | None:
        """Embed one person's clip, at the studio's sample rate. Too little speech gives None."""
        sound = resampled(audio, RATE)
        probabilities = VoiceActivity().probabilities(sound)
        windows = self.windows_in(sound, probabilities, stride=WINDOW_STEPS)
        if windows.steps.max(initial=0) < MIN_VOICE_STEPS:
            return None
        return mean_embedding(windows.embeddings, windows.own_steps)

    def windows_in(
        self, sound: Audio, speech_probabilities: Audio, stride: int = STRIDE_STEPS
    ) -> SpeechWindows:
        """Embed the speech in audio at RATE, given the probability of speech in each step."""
        spans: list[tuple[int, int]] = []
        for start, stop in speech_regions(speech_probabilities, BRIDGED_PAUSE_STEPS):
            spans += _window_spans(start, stop, stride)
        windows = [sound[start * STEP : stop * STEP] for start, stop in spans]
        embeddings: list[Embedding] = []
        for first in range(0, len(windows), BATCH_WINDOWS):
            report_progress()  # where a job can be cancelled, or give way to urgent work
            embeddings += shared_map(self._embed, windows[first : first + BATCH_WINDOWS])
        return SpeechWindows(
            spans=np.array(spans, np.int64).reshape(-1, 2),
            embeddings=np.array(embeddings, np.float32).reshape(-1, self._extractor.dim),
        )

    def _embed(self, sound: Audio) -> Embedding:
        stream = self._extractor.create_stream()
        stream.accept_waveform(RATE, np.resize(sound, INPUT_SAMPLES))
        stream.input_finished()
        embedding = np.array(self._extractor.compute(stream))
        return embedding / np.linalg.norm(embedding)


def _window_spans(start: int, stop: int, stride: int) -> list[tuple[int, int]]:
    """Cover a region of speech with evenly spaced windows, at most `stride` steps apart."""
    last_start = max(stop - WINDOW_STEPS, start)
    count = 1 + math.ceil((last_start - start) / stride)
    window_starts = np.linspace(start, last_start, count).round().astype(int).tolist()
    return [(first, min(first + WINDOW_STEPS, stop)) for first in window_starts]
