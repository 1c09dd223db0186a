"""Where a column's values fall among its knots or levels."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array

FAR_OUT = 0.005  # the largest share of the rows, at either end, that may be taken for far out
REACH = 0.1  # of the range: how far a curve's bend goes on beyond the bulk of the data
#: Positions are in single precision, so a long tail needs several cells: each this many times as wide as the last.
TAIL_GROWTH, MOST_TAIL_KNOTS = 8, 12


@dataclass(frozen=True, eq=False)
class Axis:
    """It has a cell for each knot, and a last one for a missing value or any other level."""

    column: int  # of X
    knots: Array  # rising. For a category, the codes of its levels
    is_category: bool

    @property
    def n_cells(self) -> int:
        return len(self.knots) + 1

    def locate(self, values: Array) -> Array:
        """Position 2.25 lies a quarter of the way from cell 2 to cell 3."""
        other = len(self.knots)
        if self.is_category:
            places = np.searchsorted(self.knots[:-1], values)
            return np.where(self.knots[places] == values, places, other).astype(np.float32)
        return np.where(np.isnan(values), other, np.interp(values, self.knots, np.arange(other))).astype(np.float32)

    def shares(self, positions: Array, weights: Array) -> Array:
        """Of the weight, in each cell."""
        cells = positions.astype(np.intp)
        onward = weights * (positions - cells)
        totals = (
            np.bincount(cells, weights - onward, self.n_cells) + np.bincount(cells + 1, onward, self.n_cells + 1)[:-1]
        )
        return totals / weights.sum()


def distinct(values: Array, weights: Array) -> tuple[Array, Array]:
    """The different values that aren't missing, and the weight of each."""
    known = ~np.isnan(values)
    if weights.min() == weights.max():
        found, counts = np.unique(values[known], return_counts=True)
        return found, counts * weights[0]
    found, places = np.unique(values[known], return_inverse=True)
    return found, np.bincount(places, weights[known], len(found))


def commonest(codes: Array, totals: Array, most: int) -> Array:
    codes, totals = codes[codes >= 0], totals[codes >= 0]
    return np.sort(codes[np.argsort(-totals, kind="stable")[:most]])


def quantile_knots(values: Array, totals: Array, most: int) -> Array:
    """From `distinct`. A value that many rows share takes one knot, and those that are far out take none."""
    if len(values) > 4:
        outer = min(max(2, int(FAR_OUT * len(values))), (len(values) - 2) // 2)
        low, high = values[outer], values[-1 - outer]
        near = ((values >= 2 * low - high) & (values <= 2 * high - low)) | (totals > 4 * FAR_OUT * totals.sum())
        values, totals = values[near], totals[near]
    if len(values) <= most:
        return values
    rising = np.cumsum(np.minimum(totals, totals.sum() / most))
    return values[np.unique(np.searchsorted(rising[:-1], np.linspace(rising[0], rising[-1], most)))]


def with_tails(knots: Array, lowest: float, highest: float) -> Array:
    """With one more a little beyond each end, and from there others, ever wider apart, to the column's extremes."""
    if len(knots) == 1 or (len(knots) == 2 and np.ptp(knots) == highest - lowest):  # they are like levels
        return knots
    reach = REACH * np.ptp(knots)
    below, above = (_distances(reach, far) for far in (knots[0] - lowest, highest - knots[-1]))
    return np.unique(np.concatenate([knots[0] - below, knots, knots[-1] + above]))


def _distances(reach: float, farthest: float) -> Array:
    if farthest <= reach:
        return np.array([reach])
    steps = min(int(np.ceil(np.log(farthest / reach) / np.log(TAIL_GROWTH))), MOST_TAIL_KNOTS)
    return np.geomspace(reach, farthest, steps + 1)
