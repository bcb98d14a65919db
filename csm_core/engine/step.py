"""The frame step: one frame for each line of a batch, from its last row to watermarked sound.

Its shapes are fixed and it reads nothing back to the host, so it can be replayed as a CUDA graph.
A row is one position of a line's prompt or speech: K audio codes, and then a text token.
In shapes, B counts the lines, K the codebooks, and V the codes of one codebook.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from csm_core.engine.request import DEFAULT_TEMPERATURE, LineState, Request, Sampling
from csm_core.model.csm import UNUSED, Csm
from csm_core.model.mimi.codec import Codec
from csm_core.model.sampling import Sampler
from csm_core.model.streams import StreamState
from csm_core.model.transformer import KVCache
from csm_core.model.watermark import perth
from csm_core.model.watermark.marker import Marker

MAX_TEMPERATURE = 1e6  # a higher one is lowered to this

# The columns of `StepInputs.integers`.
POSITION = 0
TOP_K = 1
NOISE_KEY = 2
ROW_START = 3  # the K + 1 columns from here on are the row to read


class StepShape(NamedTuple):
    """Holds the sizes that fix the shape of every tensor in a step."""

    lines: int
    visible_rows: int  # attention reads this many of the cache's first rows
    max_top_k: int  # how many of the highest logits the sampler ranks


class StepInputs(NamedTuple):
    """Holds all that changes from step to step, in two tensors, so that it is quickly copied."""

    integers: Tensor  # (B, 3 + K + 1), with the columns above
    temperatures: Tensor  # (B,)

    def smallest_shape(self) -> StepShape:
        """Return the smallest shape of a step that can run these inputs."""
        last_position, max_top_k = self.integers[:, POSITION : TOP_K + 1].amax(0).tolist()
        return StepShape(len(self.integers), last_position + 1, max_top_k)

    def to(self, device: torch.device) -> "StepInputs":
        return StepInputs(self.integers.to(device), self.temperatures.to(device))


class StepOutputs(NamedTuple):
    """Holds the frame that a step has made for each line."""

    codes: Tensor  # (B, K), all zero in the frame that ends a line
    audio: Tensor  # (B, 2, samples): the frame; then the frame before it, watermarked
    logits: Tensor  # (B, K, V)


@dataclass(frozen=True)
class SlotStates:
    """Holds all that the device keeps of some slots between frames, as (slots, ...) tensors."""

    cache: KVCache  # the backbone's
    decoder: StreamState  # the codec's
    marker: StreamState  # the watermark's

    def __getitem__(self, slots: slice) -> "SlotStates":
        """Return views of some of the slots."""
        cache = [tensor[slots] for tensor in self.cache]
        decoder = [tensor[slots] for tensor in self.decoder]
        marker = [tensor[slots] for tensor in self.marker]
        return SlotStates(cache, decoder, marker)

    def audio_state(self) -> list[Tensor]:
        """Return the codec's and the watermark's tensors, which matter only during speech."""
        return self.decoder + self.marker

    def reset_audio_state(self) -> None:
        """Put the codec and the watermark at the start of a new clip."""
        for tensor in self.audio_state():
            tensor.zero_()

    def copy_audio_state(self, source: "SlotStates") -> None:
        """Make the codec and the watermark go on from where they are in `source`."""
        for tensor, source_tensor in zip(self.audio_state(), source.audio_state(), strict=True):
            tensor.copy_(source_tensor)


class FrameStep:
    """Chains the model, the codec's decoder and the watermark. It holds no state of any line."""

    def __init__(self, model: Csm, codec: Codec) -> None:
        self.model = model
        self.decoder = codec.decoder(model.device, model.backend.streams)
        self.marker: Marker | None = None
        if perth.installed():
            self.marker = Marker(model.device, model.backend.streams.prepare)

    # Make ordinary tensors even under inference mode, so that one compilation serves all states.
    @torch.inference_mode(False)
    def new_slot_states(self, slots: int) -> SlotStates:
        cache = self.model.backbone.new_cache(slots)
        audio = self.new_audio_states(slots)
        return SlotStates(cache, audio.decoder, audio.marker)

    def new_audio_states(self, slots: int) -> SlotStates:
        """Return states for the codec and the watermark alone, without a cache."""
        decoder = self.decoder.new_state(slots)
        marker = self.marker.new_state(slots) if self.marker else []
        return SlotStates(cache=[], decoder=decoder, marker=marker)

    def inputs(self, lines: Sequence[LineState]) -> StepInputs:
        """Build the inputs of the lines' next frame on the host, drawing a noise key of each."""
        integers = []
        temperatures = []
        for line in lines:
            sampling = line.request.sampling
            # A temperature of 0 and a top_k of 1 both mean greedy, and both get the same inputs.
            top_k = min(sampling.top_k, self.model.codebook_size) if sampling.temperature else 1
            temperature = min(sampling.temperature, MAX_TEMPERATURE) if top_k > 1 else 0
            position = len(line.rows) - 1
            integers.append((position, top_k, line.next_noise_key(), *line.rows[-1]))
            temperatures.append(temperature)
        return StepInputs(torch.tensor(integers), torch.tensor(temperatures, dtype=torch.float32))

    def trial_inputs(self, line_count: int, first_code: int = 0) -> StepInputs:
        """Build dummy inputs for checks and padding. Each line has its own row, top_k and noise.

        They write only to the cache's last row, which is never part of a reused prefix. The
        range of top_k is arbitrary.
        """
        config = self.model.config
        lines = []
        for code in range(first_code, first_code + line_count):
            row = (code,) * config.codebooks + (UNUSED,)
            sampling = Sampling(DEFAULT_TEMPERATURE, top_k=30 + code % 20, seed=code)
            lines.append(LineState(Request((row,), sampling, max_frames=1)))
        inputs = self.inputs(lines)
        inputs.integers[:, POSITION] = config.backbone.max_rows - 1
        return inputs

    def sampler(self, inputs: StepInputs, shape: StepShape) -> Sampler:
        top_k, noise_keys = inputs.integers[:, TOP_K : NOISE_KEY + 1].T
        return Sampler(inputs.temperatures, top_k, noise_keys, shape.max_top_k)

    def __call__(
        self,
        states: SlotStates,
        inputs: StepInputs,
        shape: StepShape,
        watermark: bool = True,
        forced: Tensor | None = None,
    ) -> StepOutputs:
        """Make the next frame of the lines in the first `shape.lines` of the states.

        `forced` are (B, K) codes to take instead of sampled ones.
        """
        states = states[: shape.lines]
        sampler = self.sampler(inputs, shape)._replace(forced=forced)
        rows = inputs.integers[:, None, ROW_START:]  # (B, 1, K + 1)
        positions = inputs.integers[:, POSITION : POSITION + 1]  # (B, 1)
        codes, logits = self.model.step(rows, states.cache, positions, shape.visible_rows, sampler)

        # (B, 1). A line ends when all codes but the last are zero. The last one is ignored.
        goes_on = codes[:, :-1].any(1, keepdim=True)
        decodable = codes.clamp(min=0)[:, None]  # (B, 1, K); a BROKEN frame is decoded as zeros
        # The mask silences an end frame with no branch, which a graph couldn't take.
        audio = self.decoder(decodable, states.decoder) * goes_on  # (B, samples)
        marked = self.marker(audio, states.marker) if self.marker and watermark else audio
        return StepOutputs(codes * goes_on, torch.stack([audio, marked], dim=1), logits)
