"""The innermost loop of a matrix product: a few rows times a few panels, summed in registers.

A *panel* is the weights of 16 outputs of a matrix. In int8 it is stored as (inputs / 2, 16, 2), the
order in which one instruction multiplies two neighbouring int16 inputs into 16 sums. In float32 it
is stored as (inputs, 16, 1). A *tile* is the part of the result that one run of the loop makes: up
to MOST_ROWS rows, by the outputs of PANELS panels.

The loop is written in LLVM IR, since no compiler picks that instruction by itself, or keeps 24
vectors of sums in registers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

PANEL_OUTPUTS = 16
# A matrix is padded to whole groups of panels, so that one layout serves every CPU's tile.
GROUP_PANELS = 4
GROUP_OUTPUTS = GROUP_PANELS * PANEL_OUTPUTS
PREFETCH_BYTES = 1024  # how far ahead of the loads the weights are prefetched
STEP_BYTES = 4  # how much of a row each step of the loop reads: two int16s, or one float32

I8 = ir.IntType(8)
I16 = ir.IntType(16)
I32 = ir.IntType(32)
I64 = ir.IntType(64)
F32 = ir.FloatType()
Value = Any  # an llvmlite value, or numba's view of an array's data, shape and strides

# _PAIRWISE_INSTRUCTION multiplies int16s and adds each pair of products, into _LANES sums at once.
# MOST_ROWS and PANELS are the size of the tile that fills the CPU's registers.
_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES) + ","
if "+avx512bw," in _FEATURES:
    _PAIRWISE_INSTRUCTION = "llvm.x86.avx512.pmaddw.d.512"
    _LANES = 16
    MOST_ROWS = 6
    PANELS = 4
elif "+avx2," in _FEATURES:
    _PAIRWISE_INSTRUCTION = "llvm.x86.avx2.pmadd.wd"
    _LANES = 8
    MOST_ROWS = 6
    PANELS = 1
else:  # Arm and all others use a widening multiply-add, and add up each pair only at the end
    _PAIRWISE_INSTRUCTION = ""
    _LANES = 16
    MOST_ROWS = 3
    PANELS = 1


class _Operands(NamedTuple):
    """Holds the arguments of a tile, as LLVM sees them."""

    x: Value  # (rows, inputs) of int16 or float32
    x_scales: Value  # (rows,)
    panels: Value  # (panels, steps, 16, 2) of int8, or (panels, steps, 16, 1) of float32
    scales: Value  # (outputs,)
    out: Value  # (rows, outputs) of float32
    first_row: Value
    first_panel: Value


def make_tile(rows: int) -> Callable[..., None]:
    """Return a function for kernels to call, which writes a tile of `rows` rows to `out`.

    Its arguments are the fields of _Operands. Nothing checks that the tile lies within the arrays.
    """

    def typer(
        _: Any,
        x: Any,
        x_scales: Any,
        panels: Any,
        scales: Any,
        out: Any,
        first_row: Any,
        first_panel: Any,
    ) -> Any:
        array_types = (x, x_scales, panels, scales, out)

        def generate(context: Any, builder: Any, signature: Any, values: list[Value]) -> Value:
            count = len(array_types)
            arrays = [
                context.make_array(array_type)(context, builder, value)
                for array_type, value in zip(signature.args[:count], values, strict=False)
            ]
            operands = _Operands._make([*arrays, *values[count:]])
            emitter = _FloatEmitter if x.dtype == types.float32 else _IntegerEmitter
            emitter(builder).emit_tile(min(rows, MOST_ROWS), operands)
            return context.get_dummy_value()

        return types.void(*array_types, types.int64, types.int64), generate

    return intrinsic(typer)


class _Emitter(ABC):
    """Writes a tile's loop in LLVM IR. A subclass supplies the arithmetic of one dtype.

    A vector holds the sums of _LANES outputs, so a panel has one or two `part`s, a vector each.
    """

    zeros: Value  # a vector of sums, before anything is added

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    @abstractmethod
    def load_weights(self, address: Value, part: int) -> Value:
        """Load one part of the weights that a panel has for the step at this address."""

    @abstractmethod
    def add_product(self, total: Value, weights: Value, inputs: Value) -> Value:
        """Return the vector of sums with one more step's products added."""

    @abstractmethod
    def to_floats(self, total: Value) -> Value:
        """Return a finished vector of sums as _LANES float32s."""

    def emit_tile(self, row_count: int, operands: _Operands) -> None:
        """Emit the loop over the inputs, and then the code that scales and stores the sums."""
        builder = self.builder
        rows = [builder.add(operands.first_row, I64(offset)) for offset in range(row_count)]
        panels = [builder.add(operands.first_panel, I64(offset)) for offset in range(PANELS)]
        parts = range(PANEL_OUTPUTS // _LANES)
        # Python's loops over these cells unroll the code. Each has a vector of sums in a register.
        cells = list(product(range(row_count), range(PANELS), parts))
        sums = {cell: cgutils.alloca_once_value(builder, self.zeros) for cell in cells}

        steps = builder.extract_value(operands.panels.shape, 1)
        with cgutils.for_range(builder, steps) as loop:
            weights: dict[tuple[int, int], Value] = {}
            for panel in range(PANELS):
                address = self.address(operands.panels, panels[panel], loop.index)
                self.prefetch(builder.gep(address, [I64(PREFETCH_BYTES)]))
                for part in parts:
                    weights[panel, part] = self.load_weights(address, part)
            for row, panel, part in cells:
                row_start = self.address(operands.x, rows[row])
                address = builder.gep(row_start, [builder.mul(loop.index, I64(STEP_BYTES))])
                inputs = self.broadcast(address, I32)
                inputs = builder.bitcast(inputs, weights[panel, part].type)
                total = sums[row, panel, part]
                added = self.add_product(builder.load(total), weights[panel, part], inputs)
                builder.store(added, total)

        for row, panel, part in cells:
            panel_start = builder.mul(panels[panel], I64(PANEL_OUTPUTS))
            column = builder.add(panel_start, I64(part * _LANES))
            self.store_scaled(sums[row, panel, part], operands, rows[row], column)

    def store_scaled(self, total: Value, operands: _Operands, row: Value, column: Value) -> None:
        """Write the sums that `total` points to into `out`, times both operands' scales."""
        builder = self.builder
        output_scales = self.load(self.address(operands.scales, column), F32, _LANES)
        row_scale = self.broadcast(self.address(operands.x_scales, row), F32)
        factor = builder.fmul(output_scales, row_scale)
        target = builder.bitcast(self.address(operands.out, row, column), factor.type.as_pointer())
        scaled = builder.fmul(self.to_floats(builder.load(total)), factor)
        builder.store(scaled, target, align=1)

    def prefetch(self, address: Value) -> None:
        # The three numbers mean: for reading, into every level of the cache, and as data.
        self.call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

    def call(self, name: str, return_type: Any, *values: Value) -> Value:
        """Call one of LLVM's intrinsic functions."""
        function_type = ir.FunctionType(return_type, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, function_type, name)
        return self.builder.call(function, values)

    def address(self, array: Value, *indices: Value) -> Value:
        """Return a pointer to the first byte of `array[indices]`."""
        builder = self.builder
        address = builder.bitcast(array.data, I8.as_pointer())
        for axis, index in enumerate(indices):
            stride = builder.extract_value(array.strides, axis)
            address = builder.gep(address, [builder.mul(index, stride)])
        return address

    def load(self, address: Value, element_type: Any, count: int) -> Value:
        """Load a vector of `count` elements, from an address with any alignment."""
        pointer_type = ir.VectorType(element_type, count).as_pointer()
        return self.builder.load(self.builder.bitcast(address, pointer_type), align=1)

    def broadcast(self, address: Value, element_type: Any) -> Value:
        """Load one element into every lane of a vector."""
        return self.shuffle(self.load(address, element_type, 1), [0] * _LANES)

    def shuffle(self, vector: Value, lanes: list[int]) -> Value:
        """Return a vector that is made of these lanes of another."""
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(lanes))(lanes))


class _IntegerEmitter(_Emitter):
    """Multiplies int16 rows by int8 panels, into int32 sums."""

    # Without the instruction an output has two sums, for its even and its odd inputs.
    zeros = ir.VectorType(I32, _LANES if _PAIRWISE_INSTRUCTION else 2 * _LANES)(None)

    def load_weights(self, address: Value, part: int) -> Value:
        part_start = self.builder.gep(address, [I64(2 * _LANES * part)])
        as_int8 = self.load(part_start, I8, 2 * _LANES)
        return self.builder.sext(as_int8, ir.VectorType(I16, 2 * _LANES))

    def add_product(self, total: Value, weights: Value, inputs: Value) -> Value:
        builder = self.builder
        if _PAIRWISE_INSTRUCTION:
            products = self.call(_PAIRWISE_INSTRUCTION, total.type, weights, inputs)
        else:
            wide_weights = builder.sext(weights, total.type)
            wide_inputs = builder.sext(inputs, total.type)
            products = builder.mul(wide_weights, wide_inputs)
        return builder.add(total, products)

    def to_floats(self, total: Value) -> Value:
        if not _PAIRWISE_INSTRUCTION:
            even = self.shuffle(total, list(range(0, 2 * _LANES, 2)))
            odd = self.shuffle(total, list(range(1, 2 * _LANES, 2)))
            total = self.builder.add(even, odd)
        return self.builder.sitofp(total, ir.VectorType(F32, _LANES))


class _FloatEmitter(_Emitter):
    """Multiplies float32 rows by float32 panels."""

    zeros = ir.VectorType(F32, _LANES)(None)

    def load_weights(self, address: Value, part: int) -> Value:
        part_start = self.builder.gep(address, [I64(4 * _LANES * part)])
        return self.load(part_start, F32, _LANES)

    def add_product(self, total: Value, weights: Value, inputs: Value) -> Value:
        return self.call(f"llvm.fmuladd.v{_LANES}f32", total.type, weights, inputs, total)

    def to_floats(self, total: Value) -> Value:
        return total
