"""Box constraints: the range in which each of a function's parameters must stay."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.dialect import named
from downslope.errors import InputError
from downslope.text import listing


class Box(NamedTuple):
    low: Array
    high: Array

    def contain(self, params: Array) -> Array:
        return np.asarray(((params >= self.low) & (params <= self.high)).all(axis=-1))

    def clip(self, params: Array) -> Array:
        return np.minimum(np.maximum(params, self.low), self.high)

    def reached(self, params: Array) -> Array:
        return (params == self.low) | (params == self.high)

    def blocking(self, params: Array, direction: Array) -> Array:
        """Which parameters are on a bound that `direction` would take them past."""
        return ((params == self.low) & (direction < 0)) | ((params == self.high) & (direction > 0))

    def inside(self, params: Array, margins: Array) -> Array:
        """The nearest point that is so far from the bounds, where there is room."""
        margins = np.minimum(margins, (self.high - self.low) / 2)
        return np.clip(params, self.low + margins, self.high - margins)

    def of(self, which: Array) -> "Box":
        return Box(self.low[which], self.high[which])

    def by_name(self, names: Sequence[str]) -> dict[str, tuple[float | None, float | None]]:
        """As a user would give them."""
        return {
            name: (low if math.isfinite(low) else None, high if math.isfinite(high) else None)
            for name, low, high in zip(names, self.low.tolist(), self.high.tolist(), strict=True)
            if math.isfinite(low) or math.isfinite(high)
        }


def read_box(bounds: object, names: Sequence[str]) -> Box | None:
    """From a pair for some of the names, or a list with one for every parameter. None if nothing is bounded."""
    if bounds is None:
        return None
    if isinstance(bounds, Mapping):
        given = {str(name): pair for name, pair in bounds.items()}
        arrays = [name.partition("[")[0] for name in names]  # an array's name stands for all its entries
        if unknown := sorted(set(given) - set(names) - set(arrays)):
            raise InputError(
                f"{named('bounds')} names {unknown[0]}, which isn't one of the parameters: {listing(names)}."
            )
        pairs = [given.get(name, given.get(array)) for name, array in zip(names, arrays, strict=True)]
    elif not isinstance(bounds, list | tuple | np.ndarray) or len(bounds) != len(names):
        raise InputError(
            f"bounds must be a dict, or a list with a pair (low, high) for each parameter ({len(names)}), "
            f"not {repr(bounds)[:80]}."
        )
    else:
        pairs = list(bounds)
    low, high = np.array([_read_pair(name, pair) for name, pair in zip(names, pairs, strict=True)]).T
    return Box(low, high) if np.isfinite([low, high]).any() else None


def _read_pair(name: str, pair: Any) -> tuple[float, float]:
    pair = (None, None) if pair is None else pair
    is_pair = isinstance(pair, list | tuple | np.ndarray) and len(pair) == 2
    if not is_pair or not all(end is None or (isinstance(end, Real) and not math.isnan(end)) for end in pair):
        raise InputError(f"The bounds of {name} must be a pair (low, high), each a number or None, not {pair!r}.")
    low, high = -math.inf if pair[0] is None else float(pair[0]), math.inf if pair[1] is None else float(pair[1])
    if low > high or low == math.inf or high == -math.inf:
        raise InputError(f"The bounds of {name} allow no value: the low one is {low:g}, and the high one {high:g}.")
    return low, high
