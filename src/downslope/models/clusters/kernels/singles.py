"""Sixteen float32 numbers as one value: what `models.lanes` is to float64, with what finding a minimum needs."""

import operator
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from downslope.jit.lanes import call_llvm, in_every_lane

SINGLES = 16
_repeat = partial(in_every_lane, lanes=SINGLES)
_INT = cgutils.int32_t
_VECTOR, _BITS = ir.VectorType(ir.FloatType(), SINGLES), ir.VectorType(_INT, SINGLES)


class _Singles(types.Type):
    def __init__(self) -> None:
        super().__init__("downslope.clusters.singles")


@register_model(_Singles)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_singles = _Singles()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Arrays are contiguous float32 of any shape, and a place in one is counted as in its `ravel()`."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


@intrinsic
def load(_: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return _singles(array, types.intp), generate


@intrinsic
def load_first(_: Any, array: Any, place: Any, count: Any) -> Any:
    """Up to `count` numbers, and zeros in the other lanes. Nothing past them is read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        mask = builder.icmp_signed("<", _BITS(list(range(SINGLES))), _repeat(builder, arguments[2]))
        return call_llvm(builder, f"llvm.masked.load.v{SINGLES}f32.p0", _VECTOR, address, _INT(4), mask, _VECTOR(None))

    return _singles(array, types.intp, types.int32), generate


@intrinsic
def store(_: Any, array: Any, place: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return types.void(array, types.intp, _singles), generate


@intrinsic
def repeat(_: Any, value: Any) -> Any:
    return _singles(types.float32), lambda context, builder, signature, arguments: _repeat(builder, arguments[0])


@intrinsic
def repeat_from(_: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, builder.load(_address(context, builder, signature, arguments)))

    return _singles(array, types.intp), generate


@intrinsic
def total(_: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{SINGLES}f32", ir.FloatType()(-0.0)
        return call_llvm(builder, name, ir.FloatType(), zero, arguments[0], fastmath=("reassoc",))

    return types.float32(_singles), generate


@intrinsic
def in_order(_: Any, left: Any, right: Any) -> Any:
    """The lower and the higher, lane by lane. Numbers of 0 or more sort as their bits do, with NaN last."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = [builder.bitcast(argument, _BITS) for argument in arguments]
        ends = [call_llvm(builder, f"llvm.{end}.v{SINGLES}i32", _BITS, *bits) for end in ("umin", "umax")]
        return context.make_tuple(builder, signature.return_type, [builder.bitcast(end, _VECTOR) for end in ends])

    return types.UniTuple(_singles, 2)(_singles, _singles), generate


@intrinsic
def tagged(_: Any, values: Any, mask: Any, tag: Any) -> Any:
    """With `tag` in place of the last bits, those of `mask`. It then follows its number through any sorting."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kept = builder.and_(builder.bitcast(arguments[0], _BITS), _repeat(builder, builder.not_(arguments[1])))
        return builder.bitcast(builder.or_(kept, _repeat(builder, arguments[2])), _VECTOR)

    return _singles(_singles, types.int32, types.int32), generate


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=("contract",))

        return _singles(_singles, _singles), generate

    overload(operation, jit_options={"forceinline": True})(
        lambda left, right: (lambda left, right: apply(left, right)) if left == _singles else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
