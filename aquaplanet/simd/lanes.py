"""A Numba value type of 16 float32 lanes, so that a kernel written for one column advances 16 with SIMD instructions.

`as_lanes` views a float32 array whose last axis has length 16 as an array of such values. They support arithmetic and
comparison with each other and with plain numbers. Lanes never mix, so a column's result does not depend on its
neighbours in the block. The functions here also take plain numbers in kernels, and NumPy arrays outside them.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import (
    lower_builtin,
    lower_cast,
    models,
    overload,
    register_jitable,
    register_model,
    type_callable,
)
from numba.np.arrayobj import populate_array

from hybridcam.constants import BLOCK_WIDTH

WIDTH = BLOCK_WIDTH

type Lanes = Any  # one value per lane
type LaneArray = Any  # an array of them

# Numba's own annotations count the typing context among an intrinsic's arguments.
intrinsic: Any = extending.intrinsic

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_FLAGS = ("contract", "nsz")


class _LanesType(types.Type):
    def can_convert_from(self, typingctx: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if isinstance(other, types.Integer | types.Float) else None

    def unify(self, typingctx: Any, other: types.Type) -> types.Type | None:
        return self if self.can_convert_from(typingctx, other) else None


class _MaskType(types.Type):
    """The result of comparing lanes."""


LANES = _LanesType("Lanes")
_MASK = _MaskType("LaneMask")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
register_model(_MaskType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(ir.IntType(1), WIDTH))
)


@lower_cast(types.Integer, _LanesType)
@lower_cast(types.Float, _LanesType)
def _broadcast(context: Any, builder: Any, source: types.Type, target: types.Type, value: Any) -> Any:
    first = builder.insert_element(
        _FLOATS(None), context.cast(builder, value, source, types.float32), ir.IntType(32)(0)
    )
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _define(function: Any, result: types.Type, operands: tuple[types.Type, ...], emit: Callable[..., Any]) -> None:
    """Make `function` compile to emit(builder, *values) when an argument has lanes; plain numbers are broadcast."""

    def typing(context: Any) -> Callable[..., Any]:
        def match(*given: types.Type) -> Any:
            has_lanes = any(kind in (LANES, _MASK) for kind in given)
            fits = all(context.can_convert(kind, wanted) for kind, wanted in zip(given, operands, strict=True))
            return result(*operands) if has_lanes and fits else None

        # Numba reads the number of arguments from the signature.
        typers: list[Any] = [lambda a: match(a), lambda a, b: match(a, b), lambda a, b, c: match(a, b, c)]
        return typers[len(operands) - 1]

    type_callable(function)(typing)
    lower_builtin(function, *operands)(lambda context, builder, signature, values: emit(builder, *values))


def _llvm(name: str, result: ir.Type = _FLOATS) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        declared = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [value.type]), name)
        return builder.call(declared, [value])

    return emit


def _define_operators() -> None:
    for name in ("add", "sub", "mul", "truediv"):
        instruction = "f" + name.removeprefix("true")
        for function in (getattr(operator, name), getattr(operator, "i" + name)):
            _define(function, LANES, (LANES, LANES), lambda b, x, y, i=instruction: getattr(b, i)(x, y, flags=_FLAGS))
    for name, symbol in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "==")):
        _define(getattr(operator, name), _MASK, (LANES, LANES), lambda b, x, y, s=symbol: b.fcmp_ordered(s, x, y))
    _define(operator.neg, LANES, (LANES,), lambda b, x: b.fneg(x))
    _define(abs, LANES, (LANES,), _llvm(f"llvm.fabs.v{WIDTH}f32"))
    _define(operator.and_, _MASK, (_MASK, _MASK), lambda b, x, y: b.and_(x, y))
    _define(operator.or_, _MASK, (_MASK, _MASK), lambda b, x, y: b.or_(x, y))
    _define(operator.invert, _MASK, (_MASK,), lambda b, x: b.not_(x))


_define_operators()


def _lanewise(result: types.Type, operands: tuple[types.Type, ...], emit: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a NumPy function, which also serves plain numbers in kernels, with its form for lanes."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        _define(function, result, operands, emit)
        overload(function, strict=False)(lambda *given: None if {LANES, _MASK} & set(given) else function)
        return function

    return decorate


@_lanewise(LANES, (LANES, LANES), lambda b, x, y: b.select(b.fcmp_ordered("<", y, x), y, x))
def minimum(value: Lanes, limit: Lanes) -> Lanes:
    """The smaller of the two; a NaN in `value` is kept."""
    return np.minimum(value, limit)


@_lanewise(LANES, (LANES, LANES), lambda b, x, y: b.select(b.fcmp_ordered(">", y, x), y, x))
def maximum(value: Lanes, limit: Lanes) -> Lanes:
    """The larger of the two; a NaN in `value` is kept."""
    return np.maximum(value, limit)


@_lanewise(LANES, (LANES,), _llvm(f"llvm.sqrt.v{WIDTH}f32"))
def sqrt(value: Lanes) -> Lanes:
    return np.sqrt(value)


@_lanewise(LANES, (LANES,), _llvm(f"llvm.floor.v{WIDTH}f32"))
def floor(value: Lanes) -> Lanes:
    return np.floor(value)


def where(condition: Any, if_true: Lanes, if_false: Lanes) -> Lanes:
    return np.where(condition, if_true, if_false)


_define(where, LANES, (_MASK, LANES, LANES), lambda b, mask, x, y: b.select(mask, x, y))


@overload(where)
def _where_plain(condition, if_true, if_false):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    if isinstance(condition, types.Boolean):
        return lambda condition, if_true, if_false: if_true if condition else if_false
    return None


@_lanewise(types.boolean, (_MASK,), _llvm(f"llvm.vector.reduce.or.v{WIDTH}i1", ir.IntType(1)))
def any_lane(condition: Any) -> bool:
    """Whether the condition holds in some lane. Use it only to skip work that would change nothing."""
    return bool(np.any(np.asarray(condition)))


def _splat(value: int) -> ir.Constant:
    return _INTEGERS([value] * WIDTH)


def _horner(builder: Any, coefficients: tuple[float, ...], x: Any) -> Any:
    total = _FLOATS([coefficients[-1]] * WIDTH)
    for coefficient in reversed(coefficients[:-1]):
        total = builder.fadd(builder.fmul(total, x, flags=_FLAGS), _FLOATS([coefficient] * WIDTH), flags=_FLAGS)
    return total


def _unit_series(function: Callable[[Any], Any], low: float, high: float, degree: int) -> tuple[float, ...]:
    """Power-series coefficients of the Chebyshev interpolant of `function` on [low, high]."""
    fit = np.polynomial.Chebyshev.interpolate(function, degree, domain=(low, high))
    return tuple(float(np.float32(c)) for c in fit.convert(kind=np.polynomial.Polynomial).coef)


def _emit_exp2(builder: Any, x: Any, degree: int = 4) -> Any:
    """2^x = 2^n 2^f with n the nearest integer, which goes straight into the exponent bits."""
    for symbol, bound in (("<", -125.0), (">", 127.0)):
        limit = _FLOATS([bound] * WIDTH)
        x = builder.select(builder.fcmp_ordered(symbol, x, limit), limit, x)
    # Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
    rounder = _FLOATS([12582912.0] * WIDTH)
    shifted = builder.fadd(x, rounder)
    fraction = builder.fsub(x, builder.fsub(shifted, rounder))
    series = _horner(
        builder, (1.0, *_unit_series(lambda f: np.expm1(f * math.log(2)) / f, -0.501, 0.5, degree)), fraction
    )
    exponent = builder.shl(builder.add(builder.bitcast(shifted, _INTEGERS), _splat(127)), _splat(23))
    return builder.fmul(series, builder.bitcast(exponent, _FLOATS), flags=_FLAGS)


def _emit_log2(builder: Any, x: Any, degree: int = 7) -> Any:
    """log2 x = n + log2 m, with x = m 2^n and m between sqrt(1/2) and sqrt(2)."""
    bits = builder.bitcast(x, _INTEGERS)
    exponent = builder.ashr(builder.sub(bits, _splat(0x3F3504F3)), _splat(23))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, _splat(23))), _FLOATS)
    excess = builder.fsub(mantissa, _FLOATS([1.0] * WIDTH))
    series = _horner(builder, _unit_series(lambda e: np.log2(1 + e) / e, 0.5**0.5 - 1, 2**0.5 - 1, degree), excess)
    return builder.fadd(builder.fmul(series, excess, flags=_FLAGS), builder.sitofp(exponent, _FLOATS), flags=_FLAGS)


@_lanewise(LANES, (LANES,), _emit_exp2)
def exp2(value: Lanes) -> Lanes:
    """2^value; in lanes, to 3e-7 and held between 2^-125 and 2^127."""
    return np.exp2(value)


@_lanewise(LANES, (LANES,), _emit_log2)
def log2(value: Lanes) -> Lanes:
    """The base-2 logarithm; in lanes the value must not be negative, and zero gives -127."""
    return np.log2(value)


@_lanewise(LANES, (LANES,), partial(_emit_exp2, degree=2))
def rough_exp2(value: Lanes) -> Lanes:
    """Likewise to 3e-4, for rates that are not known better."""
    return np.exp2(value)


@_lanewise(LANES, (LANES,), partial(_emit_log2, degree=3))
def rough_log2(value: Lanes) -> Lanes:
    """Likewise to 5e-4."""
    return np.log2(value)


@register_jitable(forceinline=True)
def exp(value: Lanes) -> Lanes:
    return exp2(value * 1.4426950408889634)


@register_jitable(forceinline=True)
def log(value: Lanes) -> Lanes:
    return log2(value) * 0.6931471805599453


@register_jitable(forceinline=True)
def clip(value: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return minimum(maximum(value, low), high)


@intrinsic
def broadcast(typingctx: Any, value: types.Type) -> Any:
    """A plain number in every lane."""
    return LANES(LANES), lambda context, builder, signature, values: values[0]


@intrinsic
def as_lanes(typingctx: Any, array: types.Type) -> Any:
    """View a contiguous float32 array of shape (..., 16) as an array of lanes of shape (...)."""
    if not (isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C" and array.ndim > 1):
        return None
    result = types.Array(LANES, array.ndim - 1, "C", aligned=False)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        *shape, width = cgutils.unpack_tuple(builder, source.shape)
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", width, width.type(WIDTH))):
            context.call_conv.return_user_exc(builder, ValueError, (f"the last axis must have {WIDTH} lanes",))
        view = context.make_array(result)(context, builder)
        populate_array(
            view,
            data=builder.bitcast(source.data, view.data.type),
            shape=shape,
            strides=cgutils.unpack_tuple(builder, source.strides)[:-1],
            itemsize=4 * WIDTH,
            meminfo=source.meminfo,
        )
        context.nrt.incref(builder, result, view._getvalue())
        return view._getvalue()

    return result(array), emit


@register_jitable
def lane_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Float32 zeros of shape (*shape, 16) that start on a cache line, so that no value straddles two."""
    size = WIDTH
    for length in shape:
        size *= length
    padded = np.zeros(size + WIDTH, np.float32)
    start = (WIDTH - np.int64(padded.ctypes.data) // 4 % WIDTH) % WIDTH
    return padded[start : start + size].reshape((*shape, WIDTH))
