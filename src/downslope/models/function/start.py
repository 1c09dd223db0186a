"""Reading what `minimize` is given: the parameters' names, their structure and their first values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from downslope.arrays import Array, to_numpy
from downslope.costs.parsing import names_in
from downslope.descent import given_start
from downslope.errors import InputError
from downslope.models.function.box import Box
from downslope.models.function.structure import Tree, structure_of
from downslope.models.function.user_cost import UserCost


def read_problem(
    cost: str | Callable[[Any], object],
    start: Tree,
    gradient: Callable[[Any], object] | None,
    bounds: object,
    rng: np.random.Generator,
) -> tuple[UserCost, Array]:
    if not isinstance(cost, str) and not callable(cost):
        raise InputError(f"The cost must be a formula or a function of one array, not {cost!r}.")
    structure = None if isinstance(cost, str) else structure_of(start)
    if structure is None:
        names, start = _named(cost, start)
    else:
        names, start = structure.names, structure.rounded(structure.flatten(start))
    user_cost = UserCost(cost, names, gradient, bounds if names else None, structure)
    if not names:
        raise InputError("There is nothing to minimise: the cost has no parameters.")
    if user_cost.formula is not None and (unused := [name for name in names if name not in user_cost.formula.used]):
        raise InputError(f"start gives {', '.join(unused)}, which the formula doesn't use.")
    params = given_start(start, len(names), rng)
    if params is None:
        params = np.zeros(len(names))
    if user_cost.box is not None:
        params = _within(user_cost.box, params, start, names)
    return user_cost, params


def _named(cost: str | Callable[[Any], object], start: Tree) -> tuple[list[str], Tree]:
    """The names of a flat start, and its values."""
    if hasattr(start, "keys"):
        keys = list(start.keys())
        return [str(key) for key in keys], [to_numpy(start[key]) for key in keys]
    if isinstance(cost, str):
        return names_in(cost), to_numpy(start)
    if start is None or isinstance(start, str):
        raise InputError("A function needs numbers as its start, such as start=[0.0, 0.0], to show how many it takes.")
    values = np.array(start, dtype=object)
    if values.ndim > 1:
        raise InputError(f"start must be a flat list of numbers or an array, not lists of shape {values.shape}.")
    return [f"x[{index}]" for index in range(values.size)], start


def _within(box: Box, params: Array, start: Tree, names: list[str]) -> Array:
    if start is None:
        return box.clip(params)
    if isinstance(start, str):  # random, in a stretch of length 1 unless both ends are given
        low = np.where(np.isfinite(box.low), box.low, np.minimum(box.high - 1, 0))
        return box.clip(low + params * np.where(np.isfinite(box.high), box.high - low, 1))
    for name, value, low, high in zip(names, params, box.low, box.high, strict=True):
        if not low <= value <= high:
            raise InputError(f"The start of {name}, {value:g}, is outside its bounds, {low:g} to {high:g}.")
    return params
