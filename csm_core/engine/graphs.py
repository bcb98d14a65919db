"""Replays the whole frame step as one CUDA graph, instead of thousands of launches from Python."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

Pair = tuple[Tensor, Tensor]
Work = Callable[[], Pair]
Capture = Callable[[Work], Work]  # to a replay, whose results last until the next of any replay


def cuda_capture(device: torch.device) -> Capture:
    pool = torch.cuda.graph_pool_handle()
    side = torch.cuda.Stream(device)

    def capture(work: Work) -> Work:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(device):
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                work()  # libraries choose their kernels and take their memory on first use
            # Another engine's worker may be using the device meanwhile.
            with torch.cuda.graph(graph, pool, side, capture_error_mode="thread_local"):
                results = work()

        def replay() -> Pair:
            with torch.cuda.device(device):
                graph.replay()
            return results

        return replay

    return capture


class Graphs:
    """A graph for each power of two up to the largest batch. A batch is padded to the next."""

    def __init__(
        self,
        step: Callable[[Tensor, Tensor], Pair],
        padding: Pair,
        largest: int,
        device: torch.device,
        capture: Capture,
    ) -> None:
        """`padding` is one line of inputs that disturbs no request."""
        self._step = step
        self._padding = padding
        self._inputs = [line.repeat(largest, 1).to(device) for line in padding]
        sizes = {largest, *(2**n for n in range(largest.bit_length()))}
        # The largest first, so that the others fit in the memory that it took.
        self._replays = {
            size: capture(partial(step, *(lines[:size] for lines in self._inputs)))
            for size in sorted(sizes, reverse=True)
        }

    def __call__(self, int_inputs: Tensor, float_inputs: Tensor) -> Pair:
        count = len(int_inputs)
        size = min(size for size in self._replays if size >= count)
        for fixed, lines, line in zip(
            self._inputs, (int_inputs, float_inputs), self._padding, strict=True
        ):
            fixed[:size] = torch.cat([lines, line.expand(size - count, -1)])
        codes, audio = self._replays[size]()
        return codes[:count], audio[:count]

    def check(self, trials: Pair, forget: Callable[[], None]) -> None:
        """Raise unless each replay agrees with the step itself. `forget` undoes a step."""
        for size in self._replays:
            forget()
            codes, audio = (x.clone() for x in self(trials[0][:size], trials[1][:size]))
            forget()
            true_codes, true_audio = self._step(*(lines[:size] for lines in self._inputs))
            if not (codes.equal(true_codes) and audio.allclose(true_audio, atol=1e-3)):
                raise RuntimeError(f"the graph for {size} lines disagrees with the eager step")
