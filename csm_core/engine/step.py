"""One frame for a batch, from rows to marked sound, with fixed shapes and no read by the host."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from csm_core.engine.request import Job, Request, Sampling
from csm_core.model.csm import UNUSED, Csm
from csm_core.model.mimi.codec import Codec
from csm_core.model.sampling import Sampler
from csm_core.model.streams import StreamState
from csm_core.model.transformer import KVCache
from csm_core.model.watermark import perth
from csm_core.model.watermark.marker import Marker

HOTTEST = 1e6


class StepShape(NamedTuple):
    lines: int
    span: int  # rows of the cache that attention reads
    widest: int  # logits that the sampler ranks


class StepInputs(NamedTuple):
    integers: Tensor  # of each line: its position, top-k, key for the noise, and the row to read
    temperatures: Tensor

    def least_shape(self) -> StepShape:
        position, top_k = self.integers[:, :2].amax(0).tolist()
        return StepShape(len(self.integers), position + 1, top_k)

    def to(self, device: torch.device) -> "StepInputs":
        return StepInputs(self.integers.to(device), self.temperatures.to(device))


class StepOutputs(NamedTuple):
    codes: Tensor  # (B, K), all zero in the frame that ends a line
    audio: Tensor  # (B, 2, samples): the frame; then the one before it, watermarked
    logits: Tensor


@dataclass(frozen=True)
class SlotStates:
    """All that is kept of some lines between frames. Every tensor's first axis is the line."""

    cache: KVCache
    decoder: StreamState
    marker: StreamState

    def __getitem__(self, lines: slice) -> "SlotStates":
        return SlotStates(
            *([t[lines] for t in part] for part in (self.cache, self.decoder, self.marker))
        )

    def begin_clips(self) -> None:
        for tensor in (*self.decoder, *self.marker):
            tensor.zero_()


class FrameStep:
    def __init__(self, model: Csm, codec: Codec) -> None:
        self.model = model
        self.decoder = codec.decoder(model.device, model.backend.streams)
        self.marker = (
            Marker(model.device, model.backend.streams.prepare) if perth.installed() else None
        )

    @torch.inference_mode(False)  # whoever asks, so that one compilation fits all seats
    def new_slot_states(self, lines: int) -> SlotStates:
        return SlotStates(self.model.backbone.new_cache(lines), *self.new_clips(lines))

    def new_clips(self, lines: int) -> tuple[StreamState, StreamState]:
        """Of the codec, and of the watermark."""
        return self.decoder.new_state(lines), self.marker.new_state(lines) if self.marker else []

    def inputs(self, jobs: Sequence[Job]) -> StepInputs:
        """On the host. It draws each job's key for this frame."""
        integers, temperatures = [], []
        for job in jobs:
            sampling = job.request.sampling
            top_k = min(sampling.top_k, self.model.codebook_size) if sampling.temperature else 1
            integers.append((len(job.rows) - 1, top_k, job.random.getrandbits(32), *job.rows[-1]))
            temperatures.append(min(sampling.temperature, HOTTEST) if top_k > 1 else 0)
        return StepInputs(torch.tensor(integers), torch.tensor(temperatures, dtype=torch.float32))

    def trial_inputs(self, lines: int, first: int = 0) -> StepInputs:
        """Lines that differ in every input, and write only the last row, which is never reused."""
        config = self.model.config
        rows = [(*[n] * config.codebooks, UNUSED) for n in range(first, first + lines)]
        requests = (Request((row,), Sampling(0.9, 30 + row[0] % 20, row[0]), 1) for row in rows)
        inputs = self.inputs([*map(Job, requests)])
        inputs.integers[:, 0] = config.backbone.max_rows - 1
        return inputs

    def sampler(self, inputs: StepInputs, shape: StepShape) -> Sampler:
        top_k, keys = inputs.integers[:, 1:3].T
        return Sampler(inputs.temperatures, top_k, keys, shape.widest)

    def __call__(
        self,
        seats: SlotStates,
        inputs: StepInputs,
        shape: StepShape,
        marking: bool = True,
        forced: Tensor | None = None,
    ) -> StepOutputs:
        """For the lines in the first seats."""
        seats, integers = seats[: shape.lines], inputs.integers
        sampler = self.sampler(inputs, shape)._replace(forced=forced)
        rows, positions = integers[:, None, 3:], integers[:, :1]
        codes, logits = self.model.step(rows, seats.cache, positions, shape.span, sampler)
        goes_on = codes[:, :-1].any(
            1, keepdim=True
        )  # the last code of an end frame can be anything
        audio = self.decoder(codes.clamp(min=0)[:, None], seats.decoder) * goes_on
        marked = self.marker(audio, seats.marker) if self.marker and marking else audio
        return StepOutputs(codes * goes_on, torch.stack([audio, marked], dim=1), logits)
