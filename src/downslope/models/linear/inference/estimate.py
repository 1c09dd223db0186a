"""How each row bears on the fitted parameters: it moves them by about -H⁻¹ z times its weighted slope."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.models.linear.hessian.arrow import ArrowInverse
from downslope.models.linear.passes import Line, apply, per_row, predicted
from downslope.models.linear.pieces import shifted
from downslope.rows import Block, Rows

HELD_AT_ONCE = 200_000  # numbers, one for each row and parameter
ALONE = 1e-10  # a row whose leverage is this near 1 is fitted by a parameter of its own


class Terms(NamedTuple):
    """Some rows at the minimum. A row's weight in the cost is its count times its weight here."""

    piece: Block
    which: slice  # of the block's rows
    counts: Array
    weights: Array
    p: Array
    slopes: Array
    usual: Array  # the variance of each slope that the model expects, if the dispersion is 1


@dataclass(frozen=True, eq=False)
class Estimate:
    line: Line
    loss: Loss
    root: Array  # rootᵀ root is the inverse of the summed curvature, among the parameters that it covers
    reported: Array  # the same in the data's units
    levels: ArrowInverse | None  # if it doesn't cover a huge category's levels: see `Root`
    eliminated: range
    n: float  # rows, with their counts
    rank: int
    total: float  # of the weights in `Terms`, times the counts
    unit: float  # of those weights, among the cost's
    compiled: bool
    slope_variance: float | None = None  # for a quantile, where it is known and the same in every row

    def terms(self, block: Block, counts: Array | None, width: int = 1) -> Iterator[Terms]:
        """In pieces small enough to hold `width` numbers for each row."""
        size = max(HELD_AT_ONCE // width, 64)
        for number, piece in enumerate(block.split(size)):
            which, p = slice(number * size, (number + 1) * size), predicted(piece, self.line, self.compiled)
            ones = np.broadcast_to(1.0, len(p))
            own = ones if counts is None else counts[which]
            weights = ones if piece.weights is None else piece.weights / (own * self.unit)
            if self.slope_variance is None:
                slopes = self.loss.slope(piece.y, p)
                usual = self.loss.curvature(piece.y if self.loss.classes else self.loss.predict(p), p)
                usual = usual / weights if self.loss.domain == "proportion" else usual  # a mean of so many trials
            else:
                slopes, usual = self.loss.smoothed(0.0).slope(piece.y, p), self.slope_variance * ones
            yield Terms(piece, which, own, weights, p, slopes, usual)

    def directions(self, wanted: Any) -> Array:
        """For each wanted parameter, the flat table a such that a unit of slope in a row moves it by z · a."""
        moves, levels = self.covariances(wanted), self.levels
        return moves if levels is None else np.ascontiguousarray(levels.followed(moves.T[levels.others]).T)

    def covariances(self, wanted: Any) -> Array:
        """The same, in the places that the root covers."""
        return self.reported[:, wanted].T @ self.root

    def along(self, terms: Terms, tables: Array, factors: Array | None = None) -> Array:
        """z · table, of shape (rows, tables). With `factors` for each output, the outputs' are added up."""
        Z, outputs = shifted(terms.piece.X, self.line.shift, self.compiled), self.loss.outputs
        each = tables.reshape(len(tables), outputs, -1)
        moves = (apply(Z, each[:, k]).reshape(len(terms.p), -1) for k in range(outputs))
        if factors is None:
            return next(moves)
        each_output = zip(moves, factors.reshape(-1, outputs).T, strict=True)
        return reduce(np.add, (move * column[:, None] for move, column in each_output))

    def leverages(self, terms: Terms, whitened: Array) -> Array:
        """`whitened` is `along(terms, root)`. Each is the share of its own prediction that a row decides."""
        curvatures = self.loss.information(terms.piece.y, terms.p)
        return np.minimum(terms.weights * curvatures * np.einsum("ij,ij->i", whitened, whitened), 1.0)

    def level_leverages(self, terms: Terms) -> Array:
        """The part of those that an eliminated level gives a row: about 1 / the level's rows."""
        assert self.levels is not None
        X, give = terms.piece.X, self.levels.arrow.joined(self.levels.give, np.zeros(len(self.levels.others)))
        own = replace(X, values=X.values**2).times(give)
        return np.minimum(terms.weights * self.loss.information(terms.piece.y, terms.p) * own / self.total, 1.0)

    def scores(self, terms: Terms, directions: Array) -> Array:
        return self.along(terms, directions, terms.slopes * per_row(terms.weights, terms.slopes))


def each_block(rows: Rows, work: Callable[..., Any], *per_row_values: Array | None) -> Iterator[Any]:
    """One pass of `work(block, *its share of each array)`."""
    shares = [[None] * len(rows.sizes) if values is None else rows.per_block(values) for values in per_row_values]
    return rows.map_each([partial(_with, work, own) for own in zip(*shares, strict=True)])


def _with(work: Callable[..., Any], shares: tuple[Any, ...], block: Block) -> Any:
    with np.errstate(all="ignore"):
        return work(block, *shares)


def sample_of(rows: Rows, counts: Array | None, size: int) -> tuple[Block, Array | None]:
    """The same rows wherever they live."""
    if size >= rows.n_rows:
        return rows.take(slice(None)), counts
    places = np.sort(np.random.default_rng(0).choice(rows.n_rows, size, replace=False, shuffle=False))
    return rows.take(places), None if counts is None else counts[places]
