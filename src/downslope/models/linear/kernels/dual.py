"""One output of an L2-penalised cost, solved a row at a time (dual coordinate ascent).

Each loss here is the most of a (p - corner) - softness a² / 2, over the slopes a between those at its two ends. Given a
slope for each row, the penalty fixes the coefficients, and what results is a lower bound on the cost. Sweeps raise it.
"""

from typing import NamedTuple

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.costs import Penalty
from downslope.jit.compiled import frozen, inner, kernel, sparse_parts
from downslope.jit.lanes import minus, prefetch


class SweptRows(NamedTuple):
    """Rows as the sweeps read them: CSR, or dense with no indices and a centre to subtract."""

    data: Array
    indices: Array
    starts: Array
    centre: Array

    @classmethod
    def of(cls, X: Matrix, centre: Array) -> "SweptRows":
        if is_sparse(X):
            return cls(*sparse_parts(X), frozen(None))
        data = frozen(X, np.float32 if np.can_cast(X.dtype, np.float32) else float)
        starts = np.arange(len(X) + 1) * X.shape[1]
        return cls(data.ravel(), frozen(None, np.uint32), frozen(starts, np.uint64), frozen(centre))


class RowSlopes(NamedTuple):
    """For each row. A slope includes its row's share of the weight."""

    now: Array
    lowest: Array
    highest: Array
    corner: Array
    softness: Array


class Coefficients(NamedTuple):
    coefficient: Array
    gradient: Array  # the sum of the rows, each times its slope
    inverse_l2: Array  # 1 / l2
    l1: Array


class Dual:
    def __init__(self, swept: SweptRows, slopes: RowSlopes, penalty: Penalty, has_intercept: bool) -> None:
        self.swept, self.slopes, self.rng = swept, slopes, np.random.default_rng(0)
        l2 = penalty.l2[:-1]
        self.columns = Coefficients(0 * l2, 0 * l2, (l2 > 0) / np.where(l2 > 0, l2, 1.0), penalty.l1[:-1])
        #: How far a row's prediction falls when its own slope rises by 1.
        self.response = _responses(swept, self.columns.inverse_l2)
        # The intercept has no penalty, so a spring holds it near where the last sweep left it. It gives only 2% of
        # what the columns do, or each row would undo the last one's work.
        self.intercept, self.spring = 0.0, has_intercept * 0.02 * (np.median(self.response) or self.response.mean())
        self.response += self.spring + 1e-300

    @property
    def line(self) -> Array:
        """For the rows less their centre."""
        return np.append(self.columns.coefficient, self.intercept)

    def improve(self, passes: int) -> None:
        """Sweep all rows, then again and again those that aren't held firmly at one end of their slopes.

        Firmly means that their predictions would have to move nearly as far as any did in the last sweep.
        """
        rows, held_by = np.flatnonzero(self.slopes.lowest < self.slopes.highest), np.zeros(len(self.response))
        work, least = passes * len(rows), len(rows) // 100  # even a short sweep has its price
        while work > 0 and len(rows):
            self.rng.shuffle(rows)
            intercept = self.intercept - self.spring * self.slopes.now.sum()
            self.intercept, farthest = _sweep(
                self.swept, rows, self.slopes, self.response, self.columns, self.spring, intercept, held_by
            )
            work, rows = work - max(len(rows), least), rows[held_by[rows] < 0.3 * farthest]

    def balanced(self) -> Array:
        """With an intercept the slopes must add up to 0. Those between their ends can make that good most cheaply."""
        now, lowest, highest, _, _ = self.slopes
        if not self.spring or not (excess := now.sum()):
            return now
        room = np.where(now * excess > 0, now, 0.0)
        between = room * ((lowest < now) & (now < highest))
        room = between if between.sum() / excess > 1 else room
        return now - room * (excess / room.sum())

    def value(self, slopes: Array) -> float:
        """The dual's, by which the sweeps judge their progress."""
        columns = self.columns._replace(coefficient=0 * self.columns.inverse_l2, gradient=0 * self.columns.inverse_l2)
        _add_all(self.swept, slopes, columns)  # afresh, so that no rounding has piled up
        gradient = np.maximum(abs(columns.gradient) - columns.l1, 0)
        return -float(
            slopes @ (self.slopes.corner + self.slopes.softness * slopes / 2) + gradient**2 @ columns.inverse_l2 / 2
        )


@kernel
def _sweep(
    swept: SweptRows,
    rows: Array,
    slopes: RowSlopes,
    response: Array,
    columns: Coefficients,
    spring: float,
    intercept: float,
    held_by: Array,
) -> tuple[float, float]:
    """Give each row in turn its best slope. Returns the intercept, and the farthest that a prediction was moved."""
    farthest = 0.0
    for turn, i in enumerate(rows):
        _fetch(swept, rows[min(turn + 2, len(rows) - 1)])
        p = _product(swept, i, columns.coefficient, False) + intercept
        miss = p - slopes.corner[i] - slopes.softness[i] * slopes.now[i]
        slope = slopes.now[i] + miss / (response[i] + slopes.softness[i])
        slope = min(max(slope, slopes.lowest[i]), slopes.highest[i])
        change, slopes.now[i] = slope - slopes.now[i], slope
        held_by[i] = 0.0 if change else abs(miss)
        if change:
            farthest = max(farthest, abs(change) * response[i])
            intercept -= spring * change
            _add(swept, i, change, columns)
    return intercept, farthest


@kernel
def _responses(swept: SweptRows, inverse_l2: Array) -> Array:
    responses = np.empty(len(swept.starts) - 1)
    for i in range(len(responses)):
        responses[i] = _product(swept, i, inverse_l2, True)
    return responses


@kernel
def _add_all(swept: SweptRows, slopes: Array, columns: Coefficients) -> None:
    for i in range(len(slopes)):
        if slopes[i]:
            _add(swept, i, slopes[i], columns)


@inner
def _product(swept: SweptRows, i: int, vector: Array, squared: bool) -> float:
    row, product = swept.data[swept.starts[i] : swept.starts[i + 1]], 0.0
    if len(swept.centre):
        for j in range(len(row)):
            z = minus(row[j], swept.centre[j])
            product += (z * z if squared else z) * vector[j]
    else:
        for place, j in enumerate(swept.indices[swept.starts[i] : swept.starts[i + 1]]):
            z = float(row[place])
            product += (z * z if squared else z) * vector[j]
    return product


@inner
def _add(swept: SweptRows, i: int, slope: float, columns: Coefficients) -> None:
    """Add to a row's slope, and let the coefficients follow."""
    row = swept.data[swept.starts[i] : swept.starts[i + 1]]
    coefficient, gradient, inverse_l2, l1 = columns
    if len(swept.centre):
        for j in range(len(row)):
            gradient[j] += slope * minus(row[j], swept.centre[j])
        for j in range(len(row)):
            coefficient[j] = _follow(gradient[j], l1[j], inverse_l2[j])
    else:
        for place, j in enumerate(swept.indices[swept.starts[i] : swept.starts[i + 1]]):
            gradient[j] += slope * row[place]
            coefficient[j] = _follow(gradient[j], l1[j], inverse_l2[j])


@inner
def _follow(gradient: float, l1: float, inverse_l2: float) -> float:
    return (min(max(gradient, -l1), l1) - gradient) * inverse_l2


@inner
def _fetch(swept: SweptRows, i: int) -> None:
    """The rows come in no order, so the processor can't foresee them."""
    first = np.int64(swept.starts[i])
    for place in range(first, min(np.int64(swept.starts[i + 1]), first + 128), 8):
        prefetch(swept.data, place)
        prefetch(swept.indices, place)
