"""Owns what is on the device: the model, the cache of keys and values, and the codec's state.

The scheduler's slots sit in seats. Those that speak are moved to the first seats, so that a frame
works on plain slices: nothing is gathered, and a slot is copied only when a line begins or ends.
"""

import logging
import math
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import torch

from csm_core.engine.graphs import Capture, Graphs, cuda_capture
from csm_core.engine.request import Job, Request, Sampling
from csm_core.engine.scheduler import Admission, Limits, Prefill
from csm_core.engine.step import FrameStep, SlotStates
from csm_core.limits import SHARED_SLOTS, SLOTS
from csm_core.model.csm import BROKEN, UNUSED, Csm
from csm_core.model.mimi.codec import Codec
from csm_core.rates import FRAME_SAMPLES, Audio, Codes

log = logging.getLogger(__name__)
PRIMING = 8  # frames
WARM_UP_ROWS = (2, 300)  # of prompts. A GPU has other kernels for long ones.


class FrameResult(NamedTuple):
    codes: list[int]  # all zero, if the line has ended
    audio: Audio
    marked: Audio  # of the frame before, since the watermark looks one frame ahead


def limits_for(model: Csm, slots: int | None, queue: int, shared: bool) -> Limits:
    if model.device.type != "cuda":
        # 48 prompt rows take about as long as a frame.
        return Limits(slots or SLOTS, queue, prefill=192, prefill_beside_speech=48)
    if slots is None:
        free, _ = torch.cuda.mem_get_info(model.device)
        each = math.prod(model.config.backbone.cache_shape(1)) * model.dtype.itemsize
        fitting = max(free // (3 * each), 1)  # the rest is for activations and the codec
        slots = min(fitting, SHARED_SLOTS if shared else SLOTS)
    return Limits(slots, queue, prefill=2048, prefill_beside_speech=1024)


class Runner:
    def __init__(self, model: Csm, codec: Codec, limits: Limits) -> None:
        self.limits = limits
        self.is_broken = False  # whether its warm-up gave logits that aren't numbers
        self.model = model
        self.device = model.device
        if self.device.type == "cuda":  # cuDNN's attention would plan anew for every length
            torch.backends.cuda.enable_cudnn_sdp(False)
        self.frame_step = FrameStep(model, codec)
        self.seats = self.frame_step.new_slot_states(limits.slots)
        self.graphs: Graphs | None = None
        self._seating = list(range(limits.slots))  # the slot in each seat
        self._rows = [0] * limits.slots  # that each slot has in the cache

    @torch.inference_mode()
    def warm_up(self) -> None:
        """Runs each kind of work once, so that a device that can't do one fails now."""
        on_gpu, most = self.device.type == "cuda", self.model.config.backbone.max_rows - 1
        for rows in WARM_UP_ROWS[: 1 + on_gpu]:
            job = self._trial(min(rows, most) + 1)
            self.prefill(Prefill(job, 0, len(job.rows) - 1))
        self.is_broken = self.step([job])[0].codes[0] == BROKEN
        if self.frame_step.marker:
            self.last_marked(job)
        self.wipe(job.slot)
        if on_gpu:
            self.use_graphs(cuda_capture(self.device))

    @torch.inference_mode()
    def trial_frame(self) -> None:
        self.step([self._trial(1)])

    @torch.inference_mode()
    def use_graphs(self, capture: Capture) -> None:
        """Replay the frame step from now on, if that gives the same."""
        try:
            self.graphs = Graphs(self.frame_step, self.seats, self.limits.slots, capture)
        except RuntimeError as error:
            log.warning("Running without CUDA graphs, which is several times slower: %s", error)

    def start(self, start: Admission) -> None:
        slot, rows = start.job.slot, start.job.reused
        if start.source != slot:
            for own, source in zip(
                self._seat(slot).cache, self._seat(start.source).cache, strict=True
            ):
                own[..., :rows, :] = source[..., :rows, :]
        self._rows[slot] = rows

    def wipe(self, slot: int) -> None:
        """After a failure: a NaN left in the cache would spread even from behind the mask."""
        for tensor in self._seat(slot).cache:
            tensor[..., : self._rows[slot], :] = 0
            tensor[..., -1, :] = 0  # where a batch's padding writes
        self._rows[slot] = 0

    def prefill(self, piece: Prefill) -> None:
        rows = torch.from_numpy(np.array([piece.job.rows[piece.start : piece.stop]]))
        self._rows[piece.job.slot] = piece.stop
        self.model.prefill(rows.to(self.device), self._seat(piece.job.slot).cache, piece.start)

    def step(self, jobs: list[Job]) -> list[FrameResult]:
        """The next frame of each job. Every job that has begun to speak must be among them."""
        seated = self._move_to_the_front(jobs)
        for job in jobs:
            self._rows[job.slot] = len(job.rows)
            if not job.has_begun:
                self._begin_clip(job)
        inputs = self.frame_step.inputs(seated)
        if self.graphs:
            codes, audio, _ = self.graphs(inputs)
        else:
            shape, marking = inputs.least_shape(), any(job.request.watermark for job in jobs)
            codes, audio, _ = self.frame_step(self.seats, inputs.to(self.device), shape, marking)
        frames = zip(seated, codes.tolist(), audio.cpu().numpy(), strict=True)
        made = {
            job: FrameResult(frame, plain.copy(), marked.copy())
            for job, frame, (plain, marked) in frames
        }
        return [made[job] for job in jobs]

    def last_marked(self, job: Job) -> Audio:
        """The newest frame of a job that is cut off, watermarked as if silence followed."""
        assert self.frame_step.marker
        silence = torch.zeros(1, FRAME_SAMPLES).to(self.device)
        return self.frame_step.marker(silence, self._seat(job.slot).marker)[0].cpu().numpy()

    def replay(self, job: Job, frames: Codes) -> Iterator[FrameResult]:
        """The sound of frames made elsewhere. It uses no seat, so any thread may call it."""
        step = self.frame_step
        job.clip = clip = SlotStates([], *step.new_clips(1))
        self._prime(job, clip)
        for codes in frames.tolist():
            job.random.getrandbits(32)  # the frame's key, so that the next have their own
            audio = step.decoder(torch.tensor([[codes]], device=self.device), clip.decoder)
            marked = step.marker(audio, clip.marker) if step.marker else audio
            yield FrameResult(codes, *torch.cat([audio, marked]).cpu().numpy())

    def _begin_clip(self, job: Job) -> None:
        job.has_begun, seat = True, self._seat(job.slot)
        if job.clip is None:
            seat.begin_clips()
            self._prime(job, seat)
            return
        for own, given in zip(
            seat.decoder + seat.marker, job.clip.decoder + job.clip.marker, strict=True
        ):
            own.copy_(given)
        job.clip = None

    def _prime(self, job: Job, seat: SlotStates) -> None:
        """The codec first hears the end of a line's opening, so that it goes on without a seam."""
        opening = [*takewhile(lambda row: row[-1] == UNUSED, reversed(job.rows[-PRIMING:]))]
        for row in reversed(opening):
            self.frame_step.decoder(torch.tensor([[row[:-1]]], device=self.device), seat.decoder)

    def _seat(self, slot: int) -> SlotStates:
        seat = self._seating.index(slot)
        return self.seats[seat : seat + 1]

    def _move_to_the_front(self, jobs: list[Job]) -> list[Job]:
        """Gives the jobs in the order of their seats."""
        by_slot, front = {job.slot: job for job in jobs}, self._seating[: len(jobs)]
        coming = [slot for slot in by_slot if slot not in front]
        for slot, other in zip(
            coming, (slot for slot in front if slot not in by_slot), strict=True
        ):
            new, old = self._seat(other), self._seat(slot)
            rows = max(self._rows[slot], self._rows[other])
            for a, b in zip(new.cache, old.cache, strict=True):
                a[..., :rows, :], b[..., :rows, :] = b[..., :rows, :], a[..., :rows, :].clone()
            for a, b in zip(new.decoder + new.marker, old.decoder + old.marker, strict=True):
                a.copy_(b)  # the other isn't speaking
            i, j = self._seating.index(slot), self._seating.index(other)
            self._seating[i], self._seating[j] = other, slot
        return [by_slot[slot] for slot in self._seating[: len(jobs)]]

    def _trial(self, rows: int) -> Job:
        row = (*[UNUSED] * self.model.config.codebooks, 1)
        return Job(Request((row,) * rows, Sampling(0.9, 50, 0), 1, watermark=True), slot=0)
