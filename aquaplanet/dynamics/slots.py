"""How the core stores fields, and how its kernels move 16 neighbouring values at a time.

A field is (slot, latitude, longitude). The 30 levels fill the first slots. The next holds a surface quantity that goes
through the same transform or trajectory, and the last is zero, so that the slots make two sets of lanes.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from aquaplanet.grid import LEVELS
from aquaplanet.simd.kernels import formula
from aquaplanet.simd.lanes import LANES, WIDTH, intrinsic, lane_zeros

SURFACE = LEVELS
SLOTS = 2 * WIDTH


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float32 zeros that start on a cache line. Their number must be a multiple of 16."""
    return lane_zeros((int(np.prod(shape)) // WIDTH,)).reshape(shape)


@formula
def blocks(length: int) -> range:
    return range((length + WIDTH - 1) // WIDTH)


@formula
def block_start(block: int, length: int) -> int:
    """The last block of a row may overlap the one before, so a kernel that uses blocks never updates in place."""
    return min(block * WIDTH, length - WIDTH)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, index = signature.args[:2]
    position = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, values[1]), index, strict=True)
    ]
    view = context.make_array(array)(context, builder, values[0])
    checked = context.enable_boundscheck  # NUMBA_BOUNDSCHECK=1 checks the first and the last lane
    if checked:
        last = builder.add(position[-1], position[-1].type(WIDTH - 1))
        cgutils.get_item_pointer(context, builder, array, view, [*position[:-1], last], boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, array, view, position, boundscheck=checked)
    return builder.bitcast(pointer, context.get_value_type(LANES).as_pointer())


def _addressable(array: Any, index: types.Type) -> bool:
    is_field = isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"
    return is_field and isinstance(index, types.BaseTuple) and len(index) == array.ndim


@intrinsic
def load(typingctx: Any, array: types.Type, index: types.Type) -> Any:
    """The 16 values that begin at array[index]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return (LANES(array, index), emit) if _addressable(array, index) else None


@intrinsic
def store(typingctx: Any, array: types.Type, index: types.Type, value: types.Type) -> Any:
    """Write the 16 values that begin at array[index]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return (types.none(array, index, LANES), emit) if _addressable(array, index) else None


def _interleaver(run: int) -> Any:
    """Build a function that deals out four sets of lanes in turn, `run` lanes at a time, into four new sets."""
    order = np.arange(2 * WIDTH).reshape(2, -1, run).transpose(1, 0, 2).reshape(2, WIDTH)
    halves = [ir.VectorType(ir.IntType(32), WIDTH)(half) for half in order.tolist()]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        even = [builder.shuffle_vector(values[0], values[2], half) for half in halves]
        odd = [builder.shuffle_vector(values[1], values[3], half) for half in halves]
        dealt = [builder.shuffle_vector(x, y, half) for x, y in zip(even, odd, strict=True) for half in halves]
        return context.make_tuple(builder, signature.return_type, dealt)

    return intrinsic(lambda typingctx, a, b, c, d: (types.UniTuple(LANES, 4)(LANES, LANES, LANES, LANES), emit))


interleave = _interleaver(1)  # a0 b0 c0 d0 a1 b1 ...
interleave_quads = _interleaver(4)  # a0 a1 a2 a3 b0 b1 b2 b3 ...
