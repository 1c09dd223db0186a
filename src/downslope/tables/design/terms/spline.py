"""A natural cubic spline: cubic between its knots, smooth at them, and straight beyond the first and the last.

It has a bump for each knot, made of B-splines. The bumps add up to 1, and at most four are above 0 at any x. The first
gets no column, so the curve is 0 at the first knot, and coefficient j is near its height at knot j.
"""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.tables.design.terms.base import Cells, Entries, Quantity, Term

USUAL_SIZE = 5  # columns
RUN = 2_048  # rows that stay in cache


@dataclass(frozen=True)
class Spline(Term):
    label: str
    of: Quantity
    knots: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.knots) < 2 or not np.isfinite(self.knots).all() or not (np.diff(self.knots) > 0).all():
            raise ValueError(f"the knots of {self.label} must rise")

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.of.inputs

    @property
    def clocks(self) -> tuple[str, ...]:
        return self.of.clocks

    @property
    def names(self) -> list[str]:
        return [f"{self.label}[{j}]" for j in range(1, len(self.knots))]

    @property
    def width(self) -> int:
        return len(self.knots) - 1

    @property
    def n_lines(self) -> int:
        return min(self.width, 4)

    @property
    def can_fail(self) -> bool:
        return self.of.can_fail

    def unusable(self, cells: Cells) -> Array:
        return self.of.unusable(cells)

    def lines(self, cells: Cells) -> list[Entries]:
        x, (starts, lengths, firsts, cubics) = self.of.values(cells), self._pieces
        codes, values = np.empty(len(x), np.int32), np.empty((self.n_lines, len(x)))
        for run in (slice(first, first + RUN) for first in range(0, len(x), RUN)):
            pieces = np.searchsorted(self.knots, x[run], "right")
            u, codes[run] = (x[run] - starts[pieces]) / lengths[pieces], firsts[pieces]
            a, b, c, d = cubics.take(pieces, axis=2)
            values[:, run] = a + u * (b + u * (c + u * d))
        return [Entries(codes + j, line) for j, line in enumerate(values)]

    def write(self, cells: Cells, out: Array) -> None:
        """A bump's height is the sum of its rises across each piece, as far as x reaches. So nothing is looked up."""
        x, (starts, lengths, _, _) = self.of.values(cells), self._pieces
        rises = self.cubics[:, 1:, 1:].transpose(1, 2, 0).reshape(self.width, -1)
        tops = np.sign(np.arange(len(starts) - 1.0))[:, None]  # of u, which is negative in the first piece
        ends = np.array([*self.knots, np.inf, np.inf])[3:, None]  # past these the rises cancel, but for rounding
        for run in (slice(first, first + RUN) for first in range(0, len(x), RUN)):
            u, squares, cubes = powers = np.empty((3, len(starts), len(x[run])))
            np.multiply(x[run] - starts[:, None], 1 / lengths[:, None], out=u)
            np.maximum(u[1:], 0, out=u[1:])
            np.minimum(u[:-1], tops, out=u[:-1])
            np.multiply(np.square(u, out=squares), u, out=cubes)
            out[:, run] = rises @ powers.reshape(rises.shape[1], -1) * (x[run] < ends)

    @cached_property
    def cubics(self) -> Array:
        """Those of `_bumps`, with a straight piece at each end."""
        cubics = _bumps(np.array(self.knots))
        before, after = np.zeros((2, *cubics[:1].shape))
        before[..., :2] = cubics[0, :, :2]
        after[..., 0], after[..., 1] = cubics[-1].sum(axis=1), cubics[-1] @ np.arange(4)
        return np.concatenate([before, cubics, after])

    @cached_property
    def _pieces(self) -> tuple[Array, Array, Array, Array]:
        """For each piece: its start and length, the first of its own bumps, and their cubics."""
        knots, places = np.array(self.knots), np.arange(len(self.knots) + 1)
        firsts = np.clip(places - 2, 1, len(knots) - self.n_lines)
        own = self.cubics[places[:, None], firsts[:, None] + np.arange(self.n_lines)]
        return np.append(knots[0], knots), np.pad(np.diff(knots), 1, "edge"), firsts, np.ascontiguousarray(own.T)


def _bumps(knots: Array) -> Array:
    """Of shape (intervals, bumps, 4): each bump as a cubic in u, which runs from 0 to 1 across the interval."""
    t, starts, lengths = np.pad(knots, 3, "edge"), knots[:-1, None, None], np.diff(knots)[:, None, None]
    cubics = np.zeros((len(starts), len(t) - 1, 4))
    cubics[..., 0] = np.eye(len(starts), len(t) - 1, 3)
    for degree in (1, 2, 3):  # the Cox-de Boor recursion, on polynomials
        low, high = t[:-degree, None], t[degree:, None]
        ramp = np.divide(1, high - low, out=np.zeros_like(low), where=high > low)
        rising = ramp * ((starts - low) * cubics + lengths * np.roll(cubics, 1, axis=2))  # times (x - low)/(high - low)
        cubics = rising[:, :-1] + (cubics - rising)[:, 1:]
    # The second B-spline from each end is shared out among the others, so that no bump bends at either end.
    bends, shared = np.array([cubics[0, :, 2], cubics[-1] @ [0, 0, 1, 3]]), [1, len(knots)]
    shares = np.delete(np.eye(len(knots) + 2), shared, axis=1)
    shares[shared] = -np.linalg.solve(bends[:, shared], bends @ shares)
    return shares.T @ cubics


def knots_among(values: Array, counts: Array | None, low: float, high: float, size: int) -> tuple[float, ...]:
    """For `size` columns: the ends, and evenly spaced quantiles of the values, as R's ns() has them.

    Where ties would merge knots, each different value counts once. With too few of those, every one is a knot.
    """
    distinct, places = np.unique(np.append(values, [low, high]), return_inverse=True)
    if len(distinct) <= size + 1:
        return tuple(distinct.tolist())
    shares, ends = np.arange(1, size) / size, np.cumsum(np.bincount(places[:-2], counts, len(distinct)))
    ranks = shares * (ends[-1] - 1)
    below, above = (distinct[np.searchsorted(ends[:-1], np.floor(ranks) + step, "right")] for step in (0, 1))
    knots = np.array([low, *(below + ranks % 1 * (above - below)), high])
    return tuple((knots if (np.diff(knots) > 0).all() else np.quantile(distinct, [0, *shares, 1])).tolist())
