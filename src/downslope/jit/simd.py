"""Vectors of numbers as one value in a kernel, in either precision, with their arithmetic.

The compiler vectorises long loops by itself, but leaves a row of ten or twenty columns to scalar code. With these
operations a short row is read in one or two masked loads. LLVM splits them to suit whatever processor it is on.

Each operation is an intrinsic: it is called with the types of its arguments, and returns its signature and a function
that writes LLVM's instructions. Arrays are contiguous, of any shape, and an index counts as in their `ravel()`.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext as Context
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

VECTOR_BITS = 512
_INT = cgutils.int32_t

Values = Sequence[ir.Value]
Generate = Callable[[Context, ir.IRBuilder, Signature, Values], ir.Value | None]
Definition = tuple[Signature, Generate]
#: What a kernel calls. To Numba alone its arguments and its result have types.
Operation = Callable[..., Any]


class Vector(types.Type):
    """As many floats of one precision as fill `VECTOR_BITS`. Each is a *lane*."""

    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BITS // dtype.bitwidth
        super().__init__(f"downslope.{dtype}x{self.lanes}")

    @property
    def in_llvm(self) -> ir.VectorType:
        return ir.VectorType(ir.DoubleType() if self.dtype == types.float64 else ir.FloatType(), self.lanes)

    @property
    def as_integers(self) -> ir.VectorType:
        return ir.VectorType(ir.IntType(self.dtype.bitwidth), self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, vector: Vector) -> None:
        super().__init__(manager, vector, vector.in_llvm)


def _call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value, fastmath: str = "") -> ir.Value:
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}")
    return builder.call(function, arguments, fastmath=fastmath.split())


def _broadcast(builder: ir.IRBuilder, value: ir.Value, lanes: int) -> ir.Value:
    zeros = ir.VectorType(value.type, lanes)(None)
    in_first_lane = builder.insert_element(zeros, value, _INT(0))
    return builder.shuffle_vector(in_first_lane, zeros, ir.VectorType(_INT, lanes)(None))


def _address(context: Context, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> ir.Value:
    """Of array[index], for the first two arguments, with no test for a negative index."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


class Precision(NamedTuple):
    """The ways to make a vector of one precision. Any other operation takes its precision from its arguments."""

    lanes: int
    load: Operation
    load_all: Operation
    repeat: Operation
    repeat_from: Operation


def precision(dtype: types.Float) -> Precision:
    vector = Vector(dtype)

    @intrinsic
    def load(_: object, array: types.Array, index: types.Integer, count: types.Integer) -> Definition:
        """array[index : index + count], widened if need be, and zeros in the other lanes. Nothing past them is read."""
        bits = array.dtype.bitwidth

        def generate(context: Context, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> ir.Value:
            address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
            places = vector.as_integers(list(range(vector.lanes)))
            mask = builder.icmp_signed("<", places, _broadcast(builder, arguments[2], vector.lanes))
            stored = ir.VectorType(context.get_data_type(array.dtype), vector.lanes)
            name = f"masked.load.v{vector.lanes}f{bits}.p0"
            values = _call_llvm(builder, name, stored, address, _INT(bits // 8), mask, stored(None))
            return values if array.dtype == dtype else builder.fpext(values, vector.in_llvm)

        return vector(array, types.intp, types.Integer.from_bitwidth(dtype.bitwidth)), generate

    @intrinsic
    def load_all(_: object, array: types.Array, index: types.Integer) -> Definition:
        """Every lane, from an array of this precision."""

        def generate(context: Context, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> ir.Value:
            address = builder.bitcast(_address(context, builder, signature, arguments), vector.in_llvm.as_pointer())
            return builder.load(address, align=dtype.bitwidth // 8)

        return vector(array, types.intp), generate

    @intrinsic
    def repeat(_: object, value: types.Number) -> Definition:
        """One number in every lane."""

        def generate(context: Context, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> ir.Value:
            return _broadcast(builder, arguments[0], vector.lanes)

        return vector(dtype), generate

    @intrinsic
    def repeat_from(_: object, array: types.Array, index: types.Integer) -> Definition:
        """array[index] in every lane, from an array of this precision."""

        def generate(context: Context, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> ir.Value:
            return _broadcast(builder, builder.load(_address(context, builder, signature, arguments)), vector.lanes)

        return vector(array, types.intp), generate

    return Precision(vector.lanes, load, load_all, repeat, repeat_from)


@intrinsic
def store(_: object, array: types.Array, index: types.Integer, vector: Vector) -> Definition:
    """Write every lane, to an array of the same precision."""

    def generate(context: Context, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), vector.in_llvm.as_pointer())
        builder.store(arguments[2], address, align=vector.dtype.bitwidth // 8)

    return types.void(array, types.intp, vector), generate


@intrinsic
def total(_: object, vector: Vector) -> Definition:
    """The sum of the lanes, in any order."""

    def generate(context: Context, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> ir.Value:
        name, number = f"vector.reduce.fadd.v{vector.lanes}f{vector.dtype.bitwidth}", vector.in_llvm.element
        return _call_llvm(builder, name, number, number(-0.0), arguments[0], fastmath="reassoc")

    return vector.dtype(vector), generate


@intrinsic
def extremes(_: object, lowest: Vector, highest: Vector, vector: Vector) -> Definition:
    """`lowest` and `highest`, widened lane by lane to take in the vector."""

    def generate(context: Context, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> ir.Value:
        low, high, new = arguments
        widened = [_minimum(builder, low, new), _maximum(builder, high, new)]
        return context.make_tuple(builder, signature.return_type, widened)

    return types.UniTuple(vector, 2)(vector, vector, vector), generate


@intrinsic
def in_order(_: object, vector: Vector, other: Vector) -> Definition:
    """The lower and the higher, lane by lane. Numbers of 0 or more sort as their bits do, with NaN last."""

    def generate(context: Context, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> ir.Value:
        bits = [builder.bitcast(argument, vector.as_integers) for argument in arguments]
        ends = []
        for end in ("umin", "umax"):
            found = _call_llvm(builder, f"{end}.v{vector.lanes}i{vector.dtype.bitwidth}", vector.as_integers, *bits)
            ends.append(builder.bitcast(found, vector.in_llvm))
        return context.make_tuple(builder, signature.return_type, ends)

    return types.UniTuple(vector, 2)(vector, vector), generate


@intrinsic
def tagged(_: object, vector: Vector, mask: types.Integer, tag: types.Integer) -> Definition:
    """With `tag` in place of each lane's last bits, those of `mask`. It then follows its number through any sorting."""

    def generate(context: Context, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> ir.Value:
        bits = builder.bitcast(arguments[0], vector.as_integers)
        kept = builder.and_(bits, _broadcast(builder, builder.not_(arguments[1]), vector.lanes))
        return builder.bitcast(builder.or_(kept, _broadcast(builder, arguments[2], vector.lanes)), vector.in_llvm)

    integer = types.Integer.from_bitwidth(vector.dtype.bitwidth)
    return vector(vector, integer, integer), generate


def prefetcher(locality: int) -> Operation:
    """Asks for array[index] to be brought into cache: the first for a `locality` of 3, the second for 2."""

    @intrinsic
    def prefetch(_: object, array: types.Array, index: types.Integer) -> Definition:
        def generate(context: Context, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> None:
            address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
            to_read, as_data = _INT(0), _INT(1)
            _call_llvm(builder, "prefetch.p0", ir.VoidType(), address, to_read, _INT(locality), as_data)

        return types.void(array, types.intp), generate

    return prefetch


def _minimum(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", right, left), right, left)


def _maximum(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", right, left), right, left)


def _power(builder: ir.IRBuilder, base: ir.Value, exponent: ir.Value) -> ir.Value:
    name = f"pow.v{base.type.count}{base.type.element.intrinsic_name}"
    return _call_llvm(builder, name, base.type, base, exponent, fastmath="nsz")


def _define(operation: Operation, write: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]) -> None:
    """An operation lane by lane. Either side may be a single number, which stands for itself in every lane."""

    def result_type(left: types.Type, right: types.Type) -> Vector | None:
        return next((side for side in (left, right) if isinstance(side, Vector)), None)

    def generate(context: Context, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> ir.Value:
        vector, sides = signature.return_type, []
        for value, kind in zip(arguments, signature.args, strict=True):
            if kind != vector:
                value = _broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
            sides.append(value)
        return write(builder, *sides)

    type_callable(operation)(lambda context: result_type)
    for sides in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(operation, *sides)(generate)


# A flag of its own keeps Numba from adding "reassoc", which could undo the subtraction of a shift.
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=("contract",)))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=("contract",)))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=("contract",)))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b, flags=("arcp",)))
_define(operator.pow, _power)
_define(min, _minimum)
_define(max, _maximum)
