"""The `bounds` setting, as the lowest and highest value of each coefficient."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.columns import column_name
from downslope.text import listing


def coefficient_bounds(bounds: Any, shape: tuple[int, int], names: Sequence[str] | None) -> tuple[Array, Array]:
    """`bounds` is (low, high), each None, a number or an array; or such a pair of numbers for each of some names."""
    low, high = np.full(shape, -np.inf), np.full(shape, np.inf)
    if isinstance(bounds, Mapping):
        places = {column_name(names, column): column for column in range(shape[1])}
        for name, pair in bounds.items():
            if name not in places:
                raise InputError(
                    f"{named('bounds')} names {name!r}, which is no coefficient. They are {listing(places, 20)}."
                )
            low[:, places[name]], high[:, places[name]] = _ends(pair, shape[:1], f"The bounds of {name}")
    elif bounds is not None:
        low[:], high[:] = _ends(bounds, shape, "bounds")
    if (wrong := (low > high) | (low == np.inf) | (high == -np.inf)).any():
        place = tuple(np.argwhere(wrong)[0])
        raise InputError(
            f"The bounds of {column_name(names, place[1])} leave it no value: from {low[place]:g} to {high[place]:g}."
        )
    return low, high


def _ends(pair: Any, shape: tuple[int, ...], subject: str) -> list[Array]:
    try:
        low, high = pair
        ends = [_numbers(low, -np.inf), _numbers(high, np.inf)]
        if isinstance(pair, str) or np.isnan(ends[0]).any() or np.isnan(ends[1]).any():
            raise ValueError
        return [np.broadcast_to(end, shape) for end in ends]
    except (TypeError, ValueError):
        each = "a number or None" if len(shape) == 1 else f"None, a number, or {shape[1]} numbers, one for each column"
        raise InputError(f"{subject} must be (low, high), each {each}, not {pair!r}.") from None


def _numbers(end: Any, for_none: float) -> Array:
    given = np.asarray(end, dtype=object)
    return np.array([for_none if value is None else value for value in given.flat], float).reshape(given.shape)
