"""The depth decoder as one compiled kernel, which can guess ahead to save passes.

As in model/depth.py, position 0 holds the backbone's state, and position k is fed the code of
codebook k - 1 and gives that of codebook k. A code is *settled* once every code that it follows
from is known to be right. Until then it is a guess.

This is speculative decoding. A pass reads the weights once, however many rows it has (a row is one
position of one line). So along with the last settled code, a pass may feed guesses to the following
positions. Their outputs are settled up to the first wrong guess. The outputs after that become the
next pass's guesses, and codes that no position has reached are guessed by applying their heads to
the last state.

The codes are exactly those of plain decoding, since a row's sums don't depend on the other rows,
and a code's sampling noise doesn't depend on when it is sampled.

See parallel.py for `counters`, `cursor`, phases and chunks, and tile.py for panels.
"""

import time
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from csm_core.model.config import ModelConfig
from csm_core.model.depth import SampledFrames
from csm_core.model.kernels.matrix import Int8Matrix, groups_for, multiply, quantise_row
from csm_core.model.kernels.parallel import (
    CHUNK,
    Array,
    inlined,
    kernel,
    new_cursor,
    next_chunk,
    run_kernel,
)
from csm_core.model.kernels.rows import from_bfloat16
from csm_core.model.kernels.sampling import sample_code
from csm_core.model.kernels.speculation import Speculation
from csm_core.model.kernels.tile import GROUP_OUTPUTS, PANEL_OUTPUTS
from csm_core.model.kernels.transformer import Int8Transformer, Scratch, StackWeights, run_layers
from csm_core.model.sampling import Sampler

NO_CODE = -1

# The kernels' arguments come in plain tuples, which the kernels unpack by name.
DepthInputs = tuple[
    Array,  # projected_states: (B, D), the input at position 0
    Array,  # tables: (K - 1, audio_vocab, D) embeddings, as the bits of bfloat16
    Array,  # scripted: (B, K) guesses to feed in place of the decoder's own, or NO_CODE
    Array,  # fed: (B, K), for the kernel to note which code it last fed of each codebook
]
DepthStack = tuple[Array, Array, StackWeights]  # the cache, the rotations and the weights
DepthHeads = tuple[
    Array,  # panels: of the heads of codebooks 1 to K - 1
    Array,  # scales: likewise
    Array,  # products: (rows, V with its padding), scratch space for the heads' results
]
SamplerArrays = tuple[
    Array,  # temperature: (B,)
    Array,  # top_k: (B,)
    Array,  # noise_keys: (B,)
    Array,  # forced: (B, K) codes to take, or NO_CODE
]
FrameArrays = tuple[
    Array,  # codes: (B, K), settled or guessed
    Array,  # logits: (B, K, V)
]


class Int8DepthDecoder:
    """Stands in for `DepthDecoder`, on the int8 kernels and with the weights from `convert`."""

    def __init__(
        self,
        config: ModelConfig,
        weights: Mapping[str, Tensor],
        codebook_size: int,
        dtype: torch.dtype,
    ) -> None:
        self.speculation = Speculation(config.codebooks)
        self.codebooks = config.codebooks
        self._codebook_size = codebook_size
        self._stack = Int8Transformer(config.depth, weights, "depth", dtype)
        self._projection = Int8Matrix(weights, "projection", config.depth.width)
        self._first_head = Int8Matrix(weights, "first_head", codebook_size)
        self._head_panels = weights["head.n"].numpy()
        self._head_scales = weights["head.n.scales"].numpy()
        self._tables = weights["depth_table.n"].view(torch.int16).numpy()

    def __call__(
        self, state: Tensor, sampler: Sampler, guesses: Tensor | None = None
    ) -> SampledFrames:
        """Sample a frame for each line, guessing as far ahead as has been fastest so far."""
        lines = len(state)
        pass_width = self.speculation.width(lines)
        started = time.perf_counter()
        frames, passes = self.decode(state, sampler, pass_width, guesses)
        self.speculation.record(lines, pass_width, passes, time.perf_counter() - started)
        return frames

    def decode(
        self, state: Tensor, sampler: Sampler, pass_width: int, guesses: Tensor | None = None
    ) -> tuple[SampledFrames, int]:
        """Sample frames from the backbone's (B, 1, D) state, and count the passes that it takes.

        Each pass feeds `pass_width` positions of each line. (B, K) `guesses` replace the decoder's
        own, for a benchmark that has no real weights.
        """
        stack = self._stack
        lines = len(state)
        codebooks = self.codebooks
        max_rows = lines * (pass_width + 1)  # the first pass also has position 0

        no_codes = torch.full((lines, codebooks), NO_CODE)
        sampler_arrays: SamplerArrays = (
            _to_array(sampler.temperature),
            _to_array(sampler.top_k),
            _to_array(sampler.noise_keys),
            _to_array(no_codes if sampler.forced is None else sampler.forced),
        )
        scripted = _to_array(no_codes if guesses is None else guesses)

        codes = np.zeros((lines, codebooks), np.int64)
        logits = np.empty((lines, codebooks, self._codebook_size), np.float32)
        logits[:, 0] = self._first_head(state[:, 0]).numpy()
        # (passes, B): how many of each line's codes are settled before each pass.
        settled = np.ones((codebooks, lines), np.int64)

        projected_states = _to_array(self._projection(state[:, 0]))
        fed = codes.copy()
        x = np.empty((max_rows, stack.config.width), np.float32)
        cache = stack.new_cache(lines)[0].numpy()
        padded_codebook_size = groups_for(self._codebook_size) * GROUP_OUTPUTS
        head_products = np.empty((max_rows, padded_codebook_size), np.float32)
        run_kernel(
            _decode_kernel,
            (projected_states, self._tables, scripted, fed),
            x,
            (cache, stack.rotations, stack.weights),
            stack.new_scratch(max_rows),
            (self._head_panels, self._head_scales, head_products),
            sampler_arrays,
            (codes, logits),
            settled,
            pass_width,
            # An upper bound: a pass has the stack's phases, one for each head, and a few more.
            phases=codebooks * (stack.phases + 2 * max_rows + 5),
            multiplications=max_rows * codebooks * stack.weight_count,
        )
        all_settled = settled.min(1) == codebooks
        passes = int(all_settled.argmax())
        return SampledFrames(torch.from_numpy(codes), torch.from_numpy(logits)), passes


def _to_array(tensor: Tensor) -> Array:
    """Return a contiguous copy, since numba would compile the kernel anew for another layout."""
    return tensor.numpy().copy()


@kernel
def _decode_kernel(
    counters: Array,
    inputs: DepthInputs,
    x: Array,
    stack: DepthStack,
    scratch: Scratch,
    heads: DepthHeads,
    sampler: SamplerArrays,
    frames: FrameArrays,
    settled: Array,
    pass_width: int,
) -> None:
    """Run passes until every code in `frames` is settled. The first codebook's logits are given.

    Every thread plans each pass for itself from `settled`, whose rows are written only once.
    """
    projected_states, tables, scripted, fed = inputs
    cache, rotations, weights = stack
    codes, logits = frames
    codebooks = codes.shape[1]
    cursor = new_cursor()
    # By line: a pass feeds the positions from `start` to `stop`, and guesses on to `guess_stop`.
    start, stop, guess_stop = np.empty((3, len(codes)), np.int64)

    while next_chunk(counters, cursor, len(codes)):
        line = cursor[CHUNK]
        codes[line, 0] = _choose_code(logits[line, 0], sampler, line, np.int64(0))

    for pass_index in range(codebooks - 1):
        # Plan the pass. The first begins at position 0, and the others at the first unsettled code.
        settled_before = settled[pass_index]
        for line in range(len(codes)):
            start[line] = settled_before[line] * (pass_index > 0)
            stop[line] = min(settled_before[line] + pass_width, codebooks)
        lines, positions = _list_rows(start, stop)
        if not len(lines):
            return

        # Write each row's input: the backbone's state, or the code before the row's position.
        while next_chunk(counters, cursor, len(lines)):
            row = cursor[CHUNK]
            line = lines[row]
            previous = positions[row] - 1  # the codebook whose code is fed
            if previous == NO_CODE:
                for i in range(x.shape[1]):
                    x[row, i] = projected_states[line, i]
                continue
            is_scripted = previous >= settled_before[line] and scripted[line, previous] != NO_CODE
            fed[line, previous] = scripted[line, previous] if is_scripted else codes[line, previous]
            embedding = tables[previous, fed[line, previous]]
            for i in range(x.shape[1]):
                x[row, i] = from_bfloat16(embedding[i])

        # Run the stack, and sample each position's code from its own state.
        attention_inputs = (lines, positions, cache, rotations)
        run_layers(
            counters, cursor, x[: len(lines)], attention_inputs, weights, scratch, np.bool_(True)
        )
        own_rows = np.arange(len(lines))
        _sample_heads(counters, cursor, own_rows, lines, positions, scratch, heads, sampler, frames)

        # One more code is always settled, and a further one for each guess that proved right.
        while next_chunk(counters, cursor, len(codes)):
            line = cursor[CHUNK]
            count = min(settled_before[line] + 1, codebooks)
            while count < stop[line] and fed[line, count - 1] == codes[line, count - 1]:
                count += 1
            settled[pass_index + 1, line] = count

        # The next pass may feed codes that no position has reached yet. Guess those by applying
        # their heads to the state in the line's last row.
        for line in range(len(codes)):
            guess_stop[line] = min(settled[pass_index + 1, line] + pass_width, codebooks) - 1
        guess_lines, guess_codebooks = _list_rows(stop, guess_stop)
        if len(guess_lines):
            last_rows = np.empty_like(guess_lines)
            for row in range(len(lines)):
                for guess in range(len(guess_lines)):
                    if guess_lines[guess] == lines[row]:
                        last_rows[guess] = row
            _sample_heads(
                counters,
                cursor,
                last_rows,
                guess_lines,
                guess_codebooks,
                scratch,
                heads,
                sampler,
                frames,
            )


@inlined
def _list_rows(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Return the line and the position of a row for each position from a line's start to its stop.

    The rows are ordered by position, so that those which need the same head are together.
    """
    rows = 0
    for line in range(len(starts)):
        rows += max(stops[line] - starts[line], 0)
    lines = np.empty(rows, np.int64)
    positions = np.empty(rows, np.int64)
    row = 0
    position = 0
    while row < rows:
        for line in range(len(starts)):
            if starts[line] <= position < stops[line]:
                lines[row] = line
                positions[row] = position
                row += 1
        position += 1
    return lines, positions


@inlined
def _sample_heads(
    counters: Array,
    cursor: Array,
    state_rows: Array,
    lines: Array,
    codebooks: Array,
    scratch: Scratch,
    heads: DepthHeads,
    sampler: SamplerArrays,
    frames: FrameArrays,
) -> None:
    """For each i, sample `codebooks[i]` of `lines[i]` from the state in the row `state_rows[i]`.

    The codes and their logits go to `frames`. Codebook 0 is skipped, since it has no head here.
    """
    quantised, row_scales, _, normed, _ = scratch
    panels, scales, products = heads
    codes, logits = frames
    while next_chunk(counters, cursor, len(lines)):
        row = cursor[CHUNK]
        row_scales[row] = quantise_row(normed[state_rows[row]], quantised[row])

    # Each run of rows with the same codebook is one product.
    start = 0
    for stop in range(1, len(lines) + 1):
        if stop == len(lines) or codebooks[stop] != codebooks[start]:
            if codebooks[start]:
                head = codebooks[start] - 1
                head_panels = panels[head][: products.shape[1] // PANEL_OUTPUTS]
                multiply(
                    counters,
                    cursor,
                    quantised[start:stop],
                    row_scales[start:stop],
                    head_panels,
                    scales[head],
                    products[start:stop],
                )
            start = stop

    while next_chunk(counters, cursor, len(lines)):
        row = cursor[CHUNK]
        line = lines[row]
        codebook = codebooks[row]
        if codebook:
            for i in range(logits.shape[2]):
                logits[line, codebook, i] = products[row, i]
            codes[line, codebook] = _choose_code(logits[line, codebook], sampler, line, codebook)


@inlined
def _choose_code(logits: Array, sampler: SamplerArrays, line: int, codebook: int) -> int:
    """Return the code that is forced, or else one that is sampled with the line's settings."""
    temperature, top_k, noise_keys, forced = sampler
    if forced[line, codebook] != NO_CODE:
        return int(forced[line, codebook])
    return int(sample_code(logits, temperature[line], top_k[line], noise_keys[line], codebook))
