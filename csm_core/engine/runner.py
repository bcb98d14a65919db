"""Owns what is on the device: the model, the cache of keys and values, and the codec's state.

A *slot* holds that state for one line. The scheduler identifies it by a number that never changes.
On the device, the slot's state lies at a *batch index*, which can change. The slots that are
speaking are moved to the first batch indices, so that a frame works on plain slices: nothing is
gathered, and a slot is copied only when a line begins or ends.
"""

import logging
import math
import time
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import torch

from csm_core.engine.graphs import Capture, Graphs, cuda_capture
from csm_core.engine.request import DEFAULT_TEMPERATURE, DEFAULT_TOP_K, LineState, Request, Sampling
from csm_core.engine.scheduler import Admission, Limits, Prefill
from csm_core.engine.step import FrameStep, SlotStates
from csm_core.limits import SHARED_SLOTS, SLOTS
from csm_core.model.csm import BROKEN, UNUSED, Csm
from csm_core.model.mimi.codec import Codec
from csm_core.rates import FRAME_SAMPLES, Audio, Codes

log = logging.getLogger(__name__)
# If a line continues given audio (its "opening"), the codec first decodes this many of that audio's
# last frames, so that there is no audible seam.
PRIMING_FRAMES = 8
# The lengths of the warm-up's prompts. A GPU has other kernels for long ones.
WARM_UP_ROWS = (2,)
CUDA_WARM_UP_ROWS = (2, 300)
GRAPH_DEVICES = ("cuda",)
# Another thread's work on the device, such as Whisper's, can break a capture, and is soon over.
CAPTURE_ATTEMPTS = 3
SECONDS_BETWEEN_CAPTURES = 1


class FrameResult(NamedTuple):
    """Holds what one step has made for one line, on the host."""

    codes: list[int]  # all zero, if the line has ended
    audio: Audio
    marked: Audio  # the frame before, watermarked, since the watermark looks one frame ahead


def limits_for(model: Csm, slots: int | None, queue: int, shared: bool) -> Limits:
    """Return the limits that suit the model's device. Without `slots`, choose their number too."""
    if model.device.type != "cuda":
        # These are prompt rows for each round. 48 take about as long as a frame, and 192 as four.
        return Limits(slots or SLOTS, queue, prefill=192, prefill_beside_speech=48)
    if slots is None:
        free_bytes, _ = torch.cuda.mem_get_info(model.device)
        slot_bytes = math.prod(model.config.backbone.cache_shape(1)) * model.dtype.itemsize
        # The cache may take a third of the free memory. The rest is for activations and the codec.
        slots_that_fit = max(free_bytes // (3 * slot_bytes), 1)
        slots = min(slots_that_fit, SHARED_SLOTS if shared else SLOTS)
    return Limits(slots, queue, prefill=2048, prefill_beside_speech=1024)


class Runner:
    """Does on the device what the scheduler has decided."""

    def __init__(self, model: Csm, codec: Codec, limits: Limits) -> None:
        self.limits = limits
        self.is_broken = False  # whether its warm-up gave logits that aren't numbers
        self.model = model
        self.device = model.device
        if self.device.type == "cuda":  # cuDNN's attention would plan anew for every length
            torch.backends.cuda.enable_cudnn_sdp(False)
        self.frame_step = FrameStep(model, codec)
        self.slot_states = self.frame_step.new_slot_states(
            limits.slots
        )  # all slots, by batch index
        self.graphs: Graphs | None = None
        self.graph_failure = ""  # why the last attempt to capture graphs failed, if it did
        self._slot_order = list(range(limits.slots))  # the slot at each batch index
        self._cached_rows = [0] * limits.slots  # how many rows each slot has in the cache

    @torch.inference_mode()
    def warm_up(self) -> None:
        """Run each kind of work once, so that a device that can't do one fails now."""
        on_cuda = self.device.type == "cuda"
        max_prefill = self.model.config.backbone.max_rows - 1
        for rows in CUDA_WARM_UP_ROWS if on_cuda else WARM_UP_ROWS:
            prefill_rows = min(rows, max_prefill)
            line = self._trial_line(prompt_rows=prefill_rows + 1)
            self.prefill(Prefill(line, start=0, stop=prefill_rows))
        (frame,) = self.step([line])
        self.is_broken = frame.codes[0] == BROKEN
        if self.frame_step.marker:
            self.flush_watermark(line)
        self.wipe(line.slot)

    def capture_graphs(self) -> None:
        """Begin to use graphs, if the device has them. A capture that fails is tried again."""
        if self.device.type not in GRAPH_DEVICES:
            return
        for attempt in range(CAPTURE_ATTEMPTS):
            if attempt:
                time.sleep(SECONDS_BETWEEN_CAPTURES)
            self.use_graphs(cuda_capture(self.device))  # each attempt with a new pool of memory
            if self.graphs:
                return

    @torch.inference_mode()
    def trial_frame(self) -> None:
        """Make one frame of a dummy line, so that the device can be timed."""
        self.step([self._trial_line(prompt_rows=1)])

    @torch.inference_mode()
    def use_graphs(self, capture: Capture) -> None:
        """Run the frame step as CUDA graphs from now on, if their output matches the step's own."""
        try:
            self.graphs = Graphs(self.frame_step, self.slot_states, self.limits.slots, capture)
            self.graph_failure = ""
        except RuntimeError as error:
            self.graph_failure = str(error).strip().partition("\n")[0] or type(error).__name__
            log.warning("Running without CUDA graphs, which is several times slower: %s", error)

    def start(self, admission: Admission) -> None:
        """Set up a line's slot with the rows that it reuses, which may be in another slot."""
        slot = admission.line.slot
        rows = admission.line.cached_rows
        if admission.source_slot != slot:
            own_cache = self._state_of(slot).cache
            source_cache = self._state_of(admission.source_slot).cache
            for own, source in zip(own_cache, source_cache, strict=True):
                own[..., :rows, :] = source[..., :rows, :]
        self._cached_rows[slot] = rows

    def wipe(self, slot: int) -> None:
        """Zero a slot's cache after a failure, since even a masked NaN spreads in attention."""
        for tensor in self._state_of(slot).cache:
            tensor[..., : self._cached_rows[slot], :] = 0
            tensor[..., -1, :] = 0  # the dummy lines that pad a batch write to the last row
        self._cached_rows[slot] = 0

    def prefill(self, piece: Prefill) -> None:
        """Read a piece of a line's prompt into its slot."""
        line = piece.line
        rows = torch.from_numpy(np.array([line.rows[piece.start : piece.stop]]))  # (1, T, K + 1)
        self._cached_rows[line.slot] = piece.stop
        self.model.prefill(rows.to(self.device), self._state_of(line.slot).cache, piece.start)

    def step(self, lines: list[LineState]) -> list[FrameResult]:
        """Make the next frame of each line. Every line that has begun to speak must be given."""
        batch = self._move_to_the_front(lines)
        for line in lines:
            self._cached_rows[line.slot] = len(line.rows)
            if not line.has_begun_speaking:
                self._begin_speaking(line)

        inputs = self.frame_step.inputs(batch)
        if self.graphs:
            codes, audio, _ = self.graphs(inputs)
        else:
            shape = inputs.smallest_shape()
            watermark = any(line.request.watermark for line in lines)
            codes, audio, _ = self.frame_step(
                self.slot_states, inputs.to(self.device), shape, watermark
            )

        results: dict[LineState, FrameResult] = {}
        for line, frame_codes, (plain, marked) in zip(
            batch, codes.tolist(), audio.cpu().numpy(), strict=True
        ):
            results[line] = FrameResult(frame_codes, plain.copy(), marked.copy())
        return [results[line] for line in lines]

    def flush_watermark(self, line: LineState) -> Audio:
        """Return the newest frame of a line that is cut off, watermarked as if silence followed."""
        assert self.frame_step.marker
        silence = torch.zeros(1, FRAME_SAMPLES).to(self.device)
        marked = self.frame_step.marker(silence, self._state_of(line.slot).marker)
        return marked[0].cpu().numpy()

    def decode_resumed(self, line: LineState, frames: Codes) -> Iterator[FrameResult]:
        """Yield the sound of a line's first frames, which were made elsewhere.

        It works on a new state, which it stores as `line.resumed_state`. It touches no slot, so any
        thread may call it.
        """
        step = self.frame_step
        state = step.new_audio_states(1)
        line.resumed_state = state
        self._prime_decoder(line, state)
        for codes in frames.tolist():
            line.next_noise_key()  # discard this frame's key, so later frames get the right ones
            audio = step.decoder(torch.tensor([[codes]], device=self.device), state.decoder)
            marked = step.marker(audio, state.marker) if step.marker else audio
            host_audio, host_marked = torch.cat([audio, marked]).cpu().numpy()
            yield FrameResult(codes, host_audio, host_marked)

    def _begin_speaking(self, line: LineState) -> None:
        """Set up the codec and the watermark in the line's slot, before its first step."""
        line.has_begun_speaking = True
        state = self._state_of(line.slot)
        if line.resumed_state is None:
            state.reset_audio_state()
            self._prime_decoder(line, state)
        else:
            state.copy_audio_state(line.resumed_state)
            line.resumed_state = None

    def _prime_decoder(self, line: LineState, state: SlotStates) -> None:
        """Decode the end of the line's opening, if it has one, so that there is no seam."""
        newest_first = reversed(line.rows[-PRIMING_FRAMES:])
        # A row whose last place, the text token, is unused holds audio.
        opening = list(takewhile(lambda row: row[-1] == UNUSED, newest_first))
        for row in reversed(opening):
            self.frame_step.decoder(torch.tensor([[row[:-1]]], device=self.device), state.decoder)

    def _state_of(self, slot: int) -> SlotStates:
        """Return views of one slot's state, with a first axis of 1."""
        index = self._slot_order.index(slot)
        return self.slot_states[index : index + 1]

    def _move_to_the_front(self, lines: list[LineState]) -> list[LineState]:
        """Move the lines' slots to the first batch indices, and return the lines in that order."""
        line_by_slot = {line.slot: line for line in lines}
        front = self._slot_order[: len(lines)]
        speaking_behind = [slot for slot in line_by_slot if slot not in front]
        idle_in_front = [slot for slot in front if slot not in line_by_slot]
        for speaking_slot, idle_slot in zip(speaking_behind, idle_in_front, strict=True):
            self._swap(speaking_slot, idle_slot)
        return [line_by_slot[slot] for slot in self._slot_order[: len(lines)]]

    def _swap(self, speaking_slot: int, idle_slot: int) -> None:
        """Exchange the batch indices of a slot that speaks and one that doesn't."""
        front = self._state_of(idle_slot)
        back = self._state_of(speaking_slot)
        rows = max(self._cached_rows[speaking_slot], self._cached_rows[idle_slot])
        for front_cache, back_cache in zip(front.cache, back.cache, strict=True):
            saved = front_cache[..., :rows, :].clone()
            front_cache[..., :rows, :] = back_cache[..., :rows, :]
            back_cache[..., :rows, :] = saved
        front.copy_audio_state(back)  # one way only: the idle slot's audio state isn't needed

        front_index = self._slot_order.index(idle_slot)
        back_index = self._slot_order.index(speaking_slot)
        self._slot_order[front_index] = speaking_slot
        self._slot_order[back_index] = idle_slot

    def _trial_line(self, prompt_rows: int) -> LineState:
        """Return a line in slot 0, whose prompt repeats one text token."""
        row = (UNUSED,) * self.model.config.codebooks + (1,)
        sampling = Sampling(DEFAULT_TEMPERATURE, DEFAULT_TOP_K, seed=0)
        request = Request((row,) * prompt_rows, sampling, max_frames=1, watermark=True)
        return LineState(request, slot=0)
