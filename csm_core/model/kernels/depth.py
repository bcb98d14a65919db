"""The depth decoder as one compiled kernel, which can guess ahead to save passes.

A pass reads the weights once, however few its rows. So beside the code that is known, it may feed
guesses for the positions after it, and keep what they give as far as each guess was right. What a
wrong position gives, or a later head on the last state, is the next guess. A row's sums don't
depend on its neighbours, nor a code's noise on when it is drawn: the codes are those of plain
decoding, exactly.
"""

import time
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from csm_core.model.config import ModelConfig
from csm_core.model.depth import SampledFrames
from csm_core.model.kernels.matrix import Int8Matrix, multiply, round_row
from csm_core.model.kernels.parallel import CHUNK, Array, compiled, kernel, member, run, take
from csm_core.model.kernels.rows import widen
from csm_core.model.kernels.sampling import draw
from csm_core.model.kernels.speculation import Speculation
from csm_core.model.kernels.tile import GROUP, PANEL
from csm_core.model.kernels.transformer import Int8Transformer, Scratch, Weights, run_layers
from csm_core.model.sampling import Sampler

NONE = -1
Settings = tuple[Array, Array, Array, Array]  # a Sampler's, with NONE where no code is forced
Heads = tuple[Array, Array, Array]  # the later codebooks' panels and scales; room for a product
Frames = tuple[Array, Array]  # the codes or their guesses, and the logits


class Int8DepthDecoder:
    """Used as `DepthDecoder` is."""

    def __init__(
        self, config: ModelConfig, weights: Mapping[str, Tensor], codes: int, dtype: torch.dtype
    ) -> None:
        self.speculation = Speculation(config.codebooks)
        self._stack = Int8Transformer(config.depth, weights, "depth", dtype)
        self._projection = Int8Matrix(weights, "projection", config.depth.width)
        self._first_head = Int8Matrix(weights, "first_head", codes)
        self._heads = weights["head.n"].numpy(), weights["head.n.scales"].numpy()
        self._tables = weights["depth_table.n"].view(torch.int16).numpy()
        self.codebooks, self._codes = config.codebooks, codes

    def __call__(
        self, state: Tensor, sampler: Sampler, guesses: Tensor | None = None
    ) -> SampledFrames:
        width = self.speculation.width(len(state))
        started = time.perf_counter()
        drawn, passes = self.decode(state, sampler, width, guesses)
        self.speculation.note(len(state), width, passes, time.perf_counter() - started)
        return drawn

    def decode(
        self, state: Tensor, sampler: Sampler, width: int, guesses: Tensor | None = None
    ) -> tuple[SampledFrames, int]:
        """With `width` positions of each line in a pass; and how many passes that took.

        (B, K) `guesses` replace its own, for a benchmark that has no real weights.
        """
        lines, count, stack = len(state), self.codebooks, self._stack
        rows = lines * (width + 1)
        none = torch.full((lines, count), NONE)
        given = *sampler[:3], *(none if x is None else x for x in (sampler.forced, guesses))
        *settings, script = (x.numpy().copy() for x in given)
        codes = np.zeros((lines, count), np.int64)
        logits = np.empty((lines, count, self._codes), np.float32)
        logits[:, 0] = self._first_head(state[:, 0]).numpy()
        known = np.ones((count, lines), np.int64)  # each line's settled codes, before each pass
        scores = np.empty((rows, -(-self._codes // (GROUP * PANEL)) * GROUP * PANEL), np.float32)
        run(
            _decode,
            count * (stack.phases + 2 * rows + 5),
            rows * count * stack.size,
            (self._projection(state[:, 0]).numpy().copy(), self._tables, script, codes.copy()),
            np.empty((rows, stack.config.width), np.float32),
            (stack.new_cache(lines)[0].numpy(), stack.rotations, stack.weights),
            stack.new_scratch(rows),
            (*self._heads, scores),
            tuple(settings),
            (codes, logits),
            known,
            width,
        )
        passes = int((known.min(1) == count).argmax())
        return SampledFrames(torch.from_numpy(codes), torch.from_numpy(logits)), passes


@kernel
def _decode(
    board: Array,
    inputs: tuple[Array, Array, Array, Array],
    x: Array,
    stack: tuple[Array, Array, Weights],
    scratch: Scratch,
    heads: Heads,
    settings: Settings,
    frames: Frames,
    known: Array,
    width: int,
) -> None:
    """Every thread plans each pass for itself from `known`, whose rows are written only once."""
    projected, tables, script, fed = inputs
    cache, rotations, weights = stack
    codes, logits = frames
    count, me = codes.shape[1], member()
    start, stop, reach = np.empty((3, len(codes)), np.int64)
    while take(board, me, len(codes)):
        line = me[CHUNK]
        codes[line, 0] = _draw(logits[line, 0], settings, line, np.int64(0))
    for number in range(count - 1):
        first = known[number]
        for line in range(len(codes)):
            start[line], stop[line] = first[line] * (number > 0), min(first[line] + width, count)
        lines, positions = _rows(start, stop)
        if not len(lines):
            return
        while take(board, me, len(lines)):
            row = me[CHUNK]
            line, before = lines[row], positions[row] - 1
            if before == NONE:
                for i in range(x.shape[1]):
                    x[row, i] = projected[line, i]
                continue
            scripted = before >= first[line] and script[line, before] != NONE
            fed[line, before] = script[line, before] if scripted else codes[line, before]
            vector = tables[before, fed[line, before]]
            for i in range(x.shape[1]):
                x[row, i] = widen(vector[i])
        places = lines, positions, cache, rotations
        run_layers(board, me, x[: len(lines)], places, weights, scratch, np.bool_(True))
        own_rows = np.arange(len(lines))
        _read_heads(board, me, own_rows, lines, positions, scratch, heads, settings, frames)
        while take(board, me, len(codes)):
            line = me[CHUNK]
            settled = min(first[line] + 1, count)
            while settled < stop[line] and fed[line, settled - 1] == codes[line, settled - 1]:
                settled += 1
            known[number + 1, line] = settled
        # The next pass may feed codes that no position has reached yet.
        for line in range(len(codes)):
            reach[line] = min(known[number + 1, line] + width, count) - 1
        late, books = _rows(stop, reach)
        if len(late):
            last_rows = np.empty_like(late)
            for row in range(len(lines)):
                for index in range(len(late)):
                    if late[index] == lines[row]:
                        last_rows[index] = row
            _read_heads(board, me, last_rows, late, books, scratch, heads, settings, frames)


@compiled
def _rows(starts: Array, stops: Array) -> tuple[Array, Array]:
    """The line and position of each row, by position, so that rows with one head are together."""
    rows = 0
    for line in range(len(starts)):
        rows += max(stops[line] - starts[line], 0)
    lines, positions, row, position = np.empty(rows, np.int64), np.empty(rows, np.int64), 0, 0
    while row < rows:
        for line in range(len(starts)):
            if starts[line] <= position < stops[line]:
                lines[row], positions[row] = line, position
                row += 1
        position += 1
    return lines, positions


@compiled
def _read_heads(
    board: Array,
    me: Array,
    sources: Array,
    lines: Array,
    books: Array,
    scratch: Scratch,
    heads: Heads,
    settings: Settings,
    frames: Frames,
) -> None:
    """Draw each line's code in each book, from the normed state in the row `sources` names."""
    rounded, steps, _, normed, _ = scratch
    panels, scales, scores = heads
    codes, logits = frames
    while take(board, me, len(lines)):
        row = me[CHUNK]
        steps[row] = round_row(normed[sources[row]], rounded[row])
    start = 0
    for stop in range(1, len(lines) + 1):
        if stop == len(lines) or books[stop] != books[start]:
            if books[start]:
                head = books[start] - 1
                matrix = panels[head][: scores.shape[1] // PANEL], scales[head]
                x = rounded[start:stop], steps[start:stop]
                multiply(board, me, x[0], x[1], matrix[0], matrix[1], scores[start:stop])
            start = stop
    while take(board, me, len(lines)):
        row = me[CHUNK]
        line, book = lines[row], books[row]
        if book:
            for i in range(logits.shape[2]):
                logits[line, book, i] = scores[row, i]
            codes[line, book] = _draw(logits[line, book], settings, line, book)


@compiled
def _draw(logits: Array, settings: Settings, line: int, book: int) -> int:
    temperature, top_k, keys, forced = settings
    if forced[line, book] != NONE:
        return int(forced[line, book])
    return int(draw(logits, temperature[line], top_k[line], keys[line], book))
