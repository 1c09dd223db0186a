"""Eight float64 numbers as one value, for kernels.

The compiler vectorises long loops by itself, but leaves a row of ten or twenty columns to scalar code. With these
operations a short row is read in one or two masked loads. LLVM splits them to suit whatever processor it is on.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from downslope.arrays import Array
from downslope.jit.compiled import inner, kernel

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INT = cgutils.int32_t


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("downslope.lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes()


def aligned_zeros(shape: tuple[int, int]) -> Array:
    """From the start of a cache line. Lanes that straddle two are slow to add to."""
    room = np.zeros(shape[0] * shape[1] + LANES)
    return room[-room.ctypes.data // 8 % LANES :][: shape[0] * shape[1]].reshape(shape)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments, **options)


def in_every_lane(builder: Any, value: Any, lanes: int = LANES) -> Any:
    vector = ir.VectorType(value.type, lanes)(None)
    return builder.shuffle_vector(
        builder.insert_element(vector, value, _INT(0)), vector, ir.VectorType(_INT, lanes)(None)
    )


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)


def _first(builder: Any, count: Any) -> Any:
    """A mask of the first `count` lanes."""
    return builder.icmp_signed("<", ir.VectorType(count.type, LANES)(list(range(LANES))), in_every_lane(builder, count))


@intrinsic
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """array[index : index + count] as float64, and zeros in the other lanes. Nothing past them is read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = array.dtype.bitwidth
        stored = ir.VectorType(context.get_data_type(array.dtype), LANES)
        where = _address(context, builder, signature, arguments), _INT(bits // 8), _first(builder, arguments[2])
        values = call_llvm(builder, f"llvm.masked.load.v{LANES}f{bits}.p0", stored, *where, stored(None))
        return values if bits == 64 else builder.fpext(values, _VECTOR)

    return _lanes(array, types.intp, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, values: Any) -> Any:
    """Write all lanes to a float64 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), _VECTOR.as_pointer())
        builder.store(arguments[2], address, align=8)

    return types.void(array, types.intp, _lanes), generate


def _prefetcher(locality: int) -> Any:
    @intrinsic
    def ask(_: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            address = _address(context, builder, signature, arguments)
            call_llvm(
                builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(locality), _INT(1)
            )  # to read data

        return types.void(array, types.intp), generate

    return ask


#: Ask for array[index] to be brought into cache. A place past the end is harmless.
prefetch = _prefetcher(3)
#: Only into the second cache, which can wait for more at once. That suits places scattered over memory.
prefetch_scattered = _prefetcher(2)


@intrinsic
def repeat(_: Any, value: Any) -> Any:
    return _lanes(types.float64), lambda context, builder, signature, arguments: in_every_lane(builder, arguments[0])


@intrinsic
def repeat_from(_: Any, array: Any, index: Any) -> Any:
    """array[index] in every lane, from a float64 array, with no test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, arguments), ir.DoubleType().as_pointer())
        return in_every_lane(builder, builder.load(address))

    return _lanes(array, types.intp), generate


@intrinsic
def total(_: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{LANES}f64", ir.DoubleType()(-0.0)
        return call_llvm(builder, name, ir.DoubleType(), zero, arguments[0], fastmath=("reassoc",))

    return types.float64(_lanes), generate


@intrinsic
def extremes(_: Any, lowest: Any, highest: Any, values: Any) -> Any:
    """`lowest` and `highest`, widened lane by lane to take in `values`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *ends, new = arguments
        widened = [
            builder.select(builder.fcmp_ordered(past, new, end), new, end) for past, end in zip("<>", ends, strict=True)
        ]
        return context.make_tuple(builder, signature.return_type, widened)

    return types.UniTuple(_lanes, 2)(_lanes, _lanes, _lanes), generate


@kernel(fastmath=False, forceinline=True)
def minus(value: float, shift: float) -> float:
    """For single numbers. Compiled strictly, so that it can't be reordered past a product and lose its digits."""
    return value - shift


@inner
def fetch_column(flat: Any, stride: int, j: int, n_columns: int, n_rows: int) -> None:
    """While column j is read, ask for a later one. The processor can't foresee runs as short as wide data's."""
    if n_rows < 256 and j + 8 < n_columns:
        for i in range(0, n_rows + LANES, LANES):
            prefetch(flat, (j + 8) * stride + i)


def _define(operation: Any, generate: Callable[[Any, Any, Any], Any]) -> None:
    """An operation lane by lane. Either side may be a single number, which stands for itself in every lane."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def on_lanes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            sides = [
                value if kind == _lanes else in_every_lane(builder, context.cast(builder, value, kind, types.float64))
                for value, kind in zip(arguments, signature.args, strict=True)
            ]
            return generate(builder, *sides)

        return _lanes(left, right), on_lanes

    overload(operation, jit_options={"forceinline": True})(
        lambda left, right: (lambda left, right: apply(left, right)) if _lanes in (left, right) else None
    )


# A flag of its own keeps Numba from adding "reassoc", which could undo the subtraction of a shift.
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=("contract",)))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=("contract",)))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=("contract",)))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b, flags=("arcp",)))
_define(
    operator.pow, lambda builder, a, b: call_llvm(builder, f"llvm.pow.v{LANES}f64", _VECTOR, a, b, fastmath=("nsz",))
)
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
