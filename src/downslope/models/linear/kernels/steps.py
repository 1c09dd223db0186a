"""A built-in rule inside a kernel. Its own `update` and `ahead` are compiled, so no equation of a rule is here.

Each function works on the parameters at one `place`: as a single number or as lanes, whichever it is given.
"""

from collections import namedtuple
from dataclasses import astuple, fields
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from downslope.arrays import Array
from downslope.descent.gradient_descent import PureRule
from downslope.descent.rules import RULES
from downslope.jit.compiled import inner
from downslope.jit.lanes import LANES, load, store

_INLINED = {"forceinline": True, "_nrt": False}


class State(NamedTuple):
    """What an epoch changes. Each array has a line for each output, filled out to whole lanes, one after another."""

    params: Array
    first: Array  # the rule's memory, as far as it has one
    second: Array
    gradient: Array  # summed over the batch so far


class Shrinkage(NamedTuple):
    """A `Penalty`, laid out likewise. A part that it lacks is empty."""

    l2: Array
    l1: Array
    low: Array
    high: Array


class Idling(NamedTuple):
    """Line k says what k steps without a gradient do. Empty where every parameter is to take every step."""

    powers: Array  # the matrix that multiplies a parameter and its memory, in four numbers
    step_sizes: Array  # of one proximal step that does the work of all k, over that of a single one


#: A kernel gets a rule as a tuple of its settings, whose type says which rule it is.
_TUPLES: dict[type[PureRule], Any] = {
    kind: namedtuple(f"{kind.__name__}Settings", [*(field.name for field in fields(kind)), "per_length"])  # type: ignore[arg-type,misc]
    for kind in RULES.values()
}
_KINDS = {settings: kind for kind, settings in _TUPLES.items()}
globals().update({settings.__name__: settings for settings in _KINDS})  # the cache finds a type again by its name


def settings_of(rule: Any) -> tuple[Any, ...]:
    return _TUPLES[type(rule)](*map(float, astuple(rule)), rule.per_length)


@inner
def step(rule: Any, state: State, shrinkage: Shrinkage, place: int, gradient: Any, rate: float, count: float) -> None:
    params = read(state.params, place, gradient)
    memory = read(state.first, place, gradient), read(state.second, place, gradient)
    params, step_size, memory = _update(rule, params, gradient, rate, count, memory)
    _remember(rule, state, place, memory)
    write(state.params, place, proximal(shrinkage, place, params, step_size))


@inner
def proximal(shrinkage: Shrinkage, place: int, params: Any, step_size: Any) -> Any:
    """The twin of `Penalty.proximal`."""
    if len(shrinkage.l1):
        reach = step_size * read(shrinkage.l1, place, params)
        params = params - min(max(params, 0.0 - reach), reach)
    if len(shrinkage.low):
        params = min(max(params, read(shrinkage.low, place, params)), read(shrinkage.high, place, params))
    return params


@inner
def lookahead(rule: Any, state: State, place: int, like: Any) -> Any:
    memory = read(state.first, place, like), read(state.second, place, like)
    return _ahead(rule, read(state.params, place, like), memory)


@inner
def penalised(rule: Any, state: State, shrinkage: Shrinkage, place: int, share: Any) -> Any:
    """The gradient of the batch's cost, of which each unit of weight has this `share`."""
    gradient = read(state.gradient, place, share) * share
    if len(shrinkage.l2):
        return gradient + read(shrinkage.l2, place, share) * lookahead(rule, state, place, share)
    return gradient


@inner
def sit_out(rule: Any, state: State, shrinkage: Shrinkage, place: int, idling: Idling, steps: int, rate: float) -> None:
    """Take so many steps without a gradient, all at once."""
    a, b, c, d = idling.powers[steps]
    params, first = read(state.params, place, a), read(state.first, place, a)
    _, step_size, memory = _update(rule, 0.0, 0.0, rate, 1.0, (first, 0.0))
    if len(memory):
        write(state.first, place, c * params + d * first)
    params = a * params + b * first if len(memory) else a * params
    write(state.params, place, proximal(shrinkage, place, params, step_size * idling.step_sizes[steps]))


# The rest exist only in kernels, where Numba picks their code by the types of the arguments.


def read(array: Array, place: int, like: Any) -> Any: ...
def write(array: Array, place: int, value: Any) -> None: ...
def _update(rule: Any, params: Any, gradient: Any, rate: float, count: float, memory: Any) -> Any: ...
def _ahead(rule: Any, params: Any, memory: Any) -> Any: ...
def _remember(rule: Any, state: State, place: int, memory: Any) -> None: ...


@overload(read, jit_options=_INLINED, strict=False)
def _(array: Any, place: Any, like: Any) -> Any:
    if isinstance(like, types.Float):
        return lambda array, place, like: array[np.uintp(place)]
    return lambda array, place, like: load(array, place, LANES)


@overload(write, jit_options=_INLINED, strict=False)
def _(array: Any, place: Any, value: Any) -> Any:
    def single(array: Any, place: Any, value: Any) -> None:
        array[np.uintp(place)] = value

    return single if isinstance(value, types.Float) else lambda array, place, value: store(array, place, value)


def _kind(rule: Any) -> tuple[type[PureRule], int]:
    """The rule that this type stands for, and how many arrays it remembers."""
    kind = _KINDS[rule.instance_class]
    return kind, len(kind().first_memory(np.zeros(1)))


@overload(_update, jit_options=_INLINED, strict=False)
def _(rule: Any, params: Any, gradient: Any, rate: Any, count: Any, memory: Any) -> Any:
    kind, size = _kind(rule)
    own = inner(kind.update)
    return lambda rule, params, gradient, rate, count, memory: own(rule, params, gradient, rate, count, memory[:size])


@overload(_ahead, jit_options=_INLINED, strict=False)
def _(rule: Any, params: Any, memory: Any) -> Any:
    kind, size = _kind(rule)
    own = inner(kind.ahead)
    return lambda rule, params, memory: own(rule, params, memory[:size])


@overload(_remember, jit_options=_INLINED, strict=False)
def _(rule: Any, state: Any, place: Any, memory: Any) -> Any:
    def two(rule: Any, state: Any, place: Any, memory: Any) -> None:
        write(state.first, place, memory[0])
        write(state.second, place, memory[1])

    return [
        lambda rule, state, place, memory: None,
        lambda rule, state, place, memory: write(state.first, place, memory[0]),
        two,
    ][len(memory)]
