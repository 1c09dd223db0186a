"""How each row bears on the fitted parameters: it moves them by about -H⁻¹ z times its weighted slope, its score."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.costs import Loss
from downslope.models.linear.data.partition import Partition
from downslope.models.linear.hessian.elimination import Elimination
from downslope.models.linear.passes import LinearPredictor, apply, per_row, predicted
from downslope.models.linear.pieces import shifted
from downslope.rows import Block, Rows
from downslope.rows.coded import is_coded

T = TypeVar("T")

HELD_AT_ONCE = 100_000  # numbers: more would leave the cache, and each piece would take fresh memory
FEWEST_AT_ONCE = 256  # rows
OWN_WIDTH = 12  # about how many numbers a row needs besides those for its parameters
MOST_WRITTEN_OUT = 64  # columns
ALONE = 1e-10  # a row whose leverage is this near 1 is fitted by a parameter of its own


@dataclass(frozen=True, eq=False)
class Residuals:
    """Some rows at the minimum. A row's weight in the cost is its count times its weight here."""

    piece: Block
    which: slice  # of the block's rows
    shift: Array | None
    counts: Array
    weights: Array
    p: Array
    slopes: Array
    expected_squares: Array  # the variance of each slope that the model expects, if the dispersion is 1

    @property
    def weighted_slopes(self) -> Array:
        return self.slopes * per_row(self.weights, self.slopes)

    @cached_property
    def written_out(self) -> Array:
        """A line for each shifted column and then one of ones, so that one product applies any number of tables."""
        X = self.piece.X.toarray() if is_coded(self.piece.X) else self.piece.X
        lines = np.empty((X.shape[1] + 1, len(X)))
        lines[:-1] = X.T
        lines[-1] = 1.0
        if self.shift is not None:
            lines[:-1] -= self.shift[:, None]
        return lines

    def times(self, tables: Array, compiled: bool) -> Array:
        """z · table, of shape (rows, tables)."""
        X = self.piece.X
        can_be_written = isinstance(X, np.ndarray) or (is_coded(X) and not X.layout.implicit)
        if can_be_written and X.shape[1] <= min(4 * len(tables), MOST_WRITTEN_OUT):
            return (tables @ self.written_out).T
        return apply(shifted(X, self.shift, compiled), tables).reshape(len(self.p), -1)


@dataclass(frozen=True, eq=False)
class Linearisation:
    line: LinearPredictor
    loss: Loss
    root: Array  # rootᵀ root is the inverse of the summed curvature, among the parameters that it covers
    reported: Array  # the same in the data's units
    levels: Elimination | None  # if it doesn't cover a huge category's levels: see `Root`
    eliminated: Partition | None
    n: float  # rows, with their counts
    rank: int
    total: float  # of the weights in `Residuals`, times the counts
    unit: float  # of those weights, among the cost's
    compiled: bool
    fisher: bool  # whether the curvature is the expected one
    slope_variance: float | None = None  # for a quantile, where it is known and the same in every row
    curvature_scale: float = 1.0  # for a quantile, the share of the smoothed loss's curvature that is density

    def without_bread(self) -> "Linearisation":
        """For work that may be sent to other machines, and needs only the directions that go with it."""
        return replace(self, root=self.root[:0], reported=self.reported[:0], levels=None)

    def residuals(self, block: Block, counts: Array | None, width: int = 1) -> Iterator[Residuals]:
        """In pieces small enough to hold `width` numbers for each row."""
        size = max(HELD_AT_ONCE // (width + OWN_WIDTH), FEWEST_AT_ONCE)
        for number, piece in enumerate(block.split(size)):
            yield self.residuals_of(piece, counts, slice(number * size, (number + 1) * size))

    def residuals_of(self, piece: Block, counts: Array | None, which: slice = slice(None)) -> Residuals:
        """`counts` are for a block, of which the piece is these rows."""
        p = predicted(piece, self.line, self.compiled)
        ones = np.ones(len(p))
        own = ones if counts is None else counts[which]
        weights = ones if piece.weights is None else piece.weights / (own * self.unit)
        if self.slope_variance is None:
            slopes = self.loss.slope(piece.y, p)
            expected = self.loss.slope_variance(piece.y, p)
        else:
            slopes = self.loss.smoothed(0.0).slope(piece.y, p)
            expected = self.slope_variance * ones
        if self.loss.domain == "proportion":  # a mean of so many trials
            expected = expected / weights
        return Residuals(piece, which, self.line.shift, own, weights, p, slopes, expected)

    def directions(self, wanted: Array) -> Array:
        """For each wanted parameter, the flat table a such that a unit of slope in a row moves it by z · a."""
        return self.with_levels(self.bread(wanted))

    def bread(self, wanted: Array) -> Array:
        """The wanted lines of the inverse curvature, in the places that the root covers."""
        return self.reported[:, wanted].T @ self.root

    def with_levels(self, tables: Array) -> Array:
        """From the places that the root covers to all: the eliminated levels follow the rest."""
        if self.levels is None:
            return tables
        return np.ascontiguousarray(self.levels.extend(tables.T[self.levels.moving]).T)

    def along(self, rows: Residuals, tables: Array, factors: Array | None = None) -> Array:
        """z · table, of shape (rows, tables). With `factors` for each output, the outputs' are added up."""
        outputs = self.loss.outputs
        each = tables.reshape(len(tables), outputs, -1)
        if factors is None:
            return rows.times(each[:, 0], self.compiled)
        moves = (rows.times(each[:, k], self.compiled) for k in range(outputs))
        each_output = zip(moves, factors.reshape(-1, outputs).T, strict=True)
        return reduce(np.add, (move * column[:, None] for move, column in each_output))

    def scores(self, rows: Residuals, directions: Array) -> Array:
        return self.along(rows, directions, rows.weighted_slopes)

    def curvatures(self, rows: Residuals) -> Array:
        """Each row's weighted curvature, as the root has it."""
        curvature = self.loss.information if self.fisher else self.loss.curvature
        return rows.weights * self.curvature_scale * np.maximum(curvature(rows.piece.y, rows.p), 0.0)

    def curvature_roots(self, rows: Residuals) -> list[Array]:
        """Factors for `along`, whose outer products add up to each row's weighted curvature."""
        if not self.loss.coupled:
            return [np.sqrt(self.curvatures(rows))]
        # Softmax's is the variance of its slope, which is the probabilities less 1 for the row's class.
        chances = self.loss.predict(rows.p)
        roots = np.sqrt(rows.weights[:, None] * chances)
        return [(chances - one) * roots[:, [k]] for k, one in enumerate(np.eye(self.loss.outputs))]

    def leverages(self, rows: Residuals, whitened: Array) -> Array:
        """`whitened` is `along(rows, root)`. Each is the share of its own prediction that a row decides."""
        return np.minimum(self.curvatures(rows) * np.einsum("ij,ij->i", whitened, whitened), 1.0)

    def level_leverages(self, rows: Residuals) -> Array:
        """The part of those that an eliminated level gives a row: about its coefficients / its rows."""
        assert self.levels is not None
        whitened = self.along(rows, self.levels.arrow.partition.joined(self.levels.blocks.roots).T)
        return self.leverages(rows, whitened / np.sqrt(self.total))


def each_block(rows: Rows, work: Callable[..., T], *per_row_values: Array | None) -> Iterator[T]:
    """One pass of `work(block, *its share of each array)`."""
    shares = [[None] * len(rows.sizes) if values is None else rows.per_block(values) for values in per_row_values]
    return rows.map_each([partial(_with, work, own) for own in zip(*shares, strict=True)])


def _with(work: Callable[..., T], shares: tuple[Array | None, ...], block: Block) -> T:
    with np.errstate(all="ignore"):
        return work(block, *shares)


def sample_of(rows: Rows, counts: Array | None, size: int) -> tuple[Block, Array | None]:
    """The same rows wherever they live."""
    if size >= rows.n_rows:
        return rows.take(slice(None)), counts
    places = np.sort(np.random.default_rng(0).choice(rows.n_rows, size, replace=False, shuffle=False))
    return rows.take(places), None if counts is None else counts[places]
