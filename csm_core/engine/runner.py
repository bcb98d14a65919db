"""Owns what is on the device: the model, the cache of keys and values, and the codec's state."""

import logging
import math

import numpy as np
import torch
from torch import Tensor

from csm_core.audio import watermark
from csm_core.engine.graphs import Capture, Graphs, cuda_capture
from csm_core.engine.request import Frame, Job, Request, Sampling
from csm_core.engine.scheduler import Limits, Prefill, Start
from csm_core.limits import SHARED_SLOTS, SLOTS
from csm_core.model.attention import ContiguousRows, IndexedRows
from csm_core.model.csm import BROKEN, UNUSED, Csm
from csm_core.model.mimi.codec import Codec
from csm_core.rates import Audio

log = logging.getLogger(__name__)
COLDEST = 1e-6  # stands for a temperature of zero
HOTTEST = 1e6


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
        slots = limits.slots
        self.limits = limits
        self.is_broken = False  # whether its warm-up gave logits that aren't numbers
        self.model = model
        self.device = model.device
        if self.device.type == "cuda":  # cuDNN's attention would plan anew for every length
            torch.backends.cuda.enable_cudnn_sdp(False)
        self.scratch = slots  # one slot more, for warming up and for a batch's padding
        self.cache = model.backbone.new_cache(slots + 1)
        self.decoder = codec.decoder(slots + 1, self.device, model.backend.codec_product)
        self.graphs: Graphs | None = None
        self.marker = watermark.Marker(self.device) if watermark.installed() else None
        self._markings: dict[int, watermark.Marking] = {}  # by slot

    @torch.inference_mode()
    def warm_up(self) -> None:
        """Runs each kind of work once, so that a device that can't do one fails now."""
        job = self._trial(self.scratch)
        job.rows *= 3
        self.start(Start(job, job.slot))
        self.prefill(Prefill(job, 0, 2))
        (frame,) = self.step([job])
        self.is_broken = frame.codes[0] == BROKEN
        if self.marker:
            self.mark([job], [frame.audio])
        if self.device.type == "cuda":
            self.use_graphs(cuda_capture(self.device))

    @torch.inference_mode()
    def trial_frame(self) -> None:
        self.step([self._trial(self.scratch)])

    @torch.inference_mode()
    def use_graphs(self, capture: Capture) -> None:
        """Replay the frame step from now on, if that gives the same. It overwrites every slot."""
        config = self.model.config

        def fixed_step(int_inputs: Tensor, float_inputs: Tensor) -> tuple[Tensor, Tensor]:
            return self._frame_step(
                int_inputs, float_inputs, config.backbone.max_rows, config.audio_vocab
            )

        def forget() -> None:
            for slot in range(self.scratch + 1):
                self.decoder.reset(slot)

        trials = self._inputs([self._trial(slot) for slot in range(self.scratch)])
        padding = self._inputs([self._trial(self.scratch)])
        try:
            graphs = Graphs(fixed_step, padding, self.scratch, self.device, capture)
            graphs.check(trials, forget)
            self.graphs = graphs
        except RuntimeError as error:
            log.warning("Running without CUDA graphs, which is several times slower: %s", error)

    def enter_thread(self) -> None:
        """Called by the thread that will do all of the running."""
        if enter := self.model.backend.enter_thread:
            enter()

    def start(self, start: Start) -> None:
        slot, rows = start.job.slot, start.job.reused
        if start.source != slot:
            self.cache[:, slot, :, :rows] = self.cache[:, start.source, :, :rows]
        self.decoder.reset(slot)
        self._markings[slot] = watermark.Marking()

    def wipe(self, slot: int) -> None:
        """After a failure: a NaN left in the cache would spread even from behind the mask."""
        self.cache[:, slot] = 0

    def prefill(self, piece: Prefill) -> None:
        slot = piece.job.slot
        rows = torch.from_numpy(np.array([piece.job.rows[piece.start : piece.stop]]))
        place = ContiguousRows(slice(slot, slot + 1), piece.start, piece.stop, self.device)
        self.model.prefill(rows.to(self.device), self.cache, place)

    def step(self, jobs: list[Job]) -> list[Frame]:
        """The next frame of each job."""
        int_inputs, float_inputs = self._inputs(jobs)
        if self.graphs:
            codes, audio = self.graphs(int_inputs, float_inputs)
        else:
            span, widest = int(int_inputs[:, 1].max()) + 1, int(int_inputs[:, 2].max())
            codes, audio = self._frame_step(
                int_inputs.to(self.device), float_inputs.to(self.device), span, widest
            )
        return list(map(Frame, codes.tolist(), map(np.array, audio.cpu().numpy())))

    def mark(self, jobs: list[Job], frames: list[Audio]) -> list[Audio]:
        """Take each job's newest frame of audio, and give the one before it, watermarked."""
        assert self.marker
        return self.marker([self._markings[job.slot] for job in jobs], frames)

    def _inputs(self, jobs: list[Job]) -> tuple[Tensor, Tensor]:
        """A line for each job, on the host.

        `int_inputs` has its slot, position, top-k and the row to read. `float_inputs` has its
        temperature and a random number for each codebook.
        """
        config = self.model.config
        int_inputs, float_inputs = [], []
        for job in jobs:
            sampling = job.request.sampling
            top_k = min(sampling.top_k, config.audio_vocab) if sampling.temperature else 1
            int_inputs.append((job.slot, len(job.rows) - 1, top_k, *job.rows[-1]))
            draws = (job.random.random() for _ in range(config.codebooks))
            float_inputs.append((min(max(sampling.temperature, COLDEST), HOTTEST), *draws))
        return torch.tensor(int_inputs), torch.tensor(float_inputs, dtype=torch.float32)

    def _frame_step(
        self, int_inputs: Tensor, float_inputs: Tensor, span: int, widest: int
    ) -> tuple[Tensor, Tensor]:
        """One frame for a batch, from rows to sound: (B, K) codes and (B, samples) of audio."""
        slots = int_inputs[:, 0].contiguous()
        place = IndexedRows(slots, int_inputs[:, 1:2], span)
        sampler = self.model.backend.sampler(
            float_inputs[:, :1], int_inputs[:, 2:3], float_inputs[:, 1:], widest
        )
        codes = self.model.step(int_inputs[:, None, 3:], self.cache, place, sampler)
        return codes, self.decoder(codes.clamp(min=0)[:, None], slots)

    def _trial(self, slot: int) -> Job:
        """A job whose every input differs from that of another slot's."""
        row = (*[slot] * self.model.config.codebooks, UNUSED)
        rows = (row,) * (1 + slot % 7 if slot != self.scratch else 1)
        return Job(Request(rows, Sampling(1 + slot / 100, 40 + slot, slot), 1), slot=slot)
