"""Exact statistics of every column, in one pass that also finds NaN and infinity."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from downslope.arrays import Array, Matrix, beside, is_all, is_sparse, is_tensor, namespace, to_numpy
from downslope.caching import cached_property
from downslope.errors import InputError
from downslope.jit.compiled import worth_compiling
from downslope.jit.twins import kernel_or_twin
from downslope.rows import Block, Rows
from downslope.rows.coded import Coded, Implicit, Layout, is_coded

LARGEST_VALUE = 1e60  # far past any real data, and products of a few such squares still fit in a float


@dataclass(frozen=True)
class Columns:
    """Weighted statistics. Rows of weight 0 don't count."""

    weight: float  # of all rows together
    mean: Array
    variance: Array
    lowest: Array
    highest: Array

    @cached_property
    def spread(self) -> Array:
        """The population standard deviation."""
        return np.where(self.constant, 0.0, np.sqrt(self.variance))

    @cached_property
    def root_mean_square(self) -> Array:
        return np.hypot(self.spread, self.mean)

    @cached_property
    def constant(self) -> Array:
        return self.lowest == self.highest

    @cached_property
    def largest(self) -> Array:
        """In size."""
        return np.maximum(-self.lowest, self.highest)

    def merged(self, other: "Columns") -> "Columns":
        """Chan's update, which never subtracts one large square from another."""
        weight = self.weight + other.weight
        share = other.weight / weight if weight else 0.0
        apart = other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * apart**2
        lowest, highest = np.minimum(self.lowest, other.lowest), np.maximum(self.highest, other.highest)
        return Columns(weight, self.mean + share * apart, variance, lowest, highest)

    __add__ = merged


def column_name(names: Sequence[str] | None, column: int) -> str:
    return f"x{column}" if names is None else str(names[column])


@np.errstate(all="ignore")
def describe_columns(rows: Rows, names: Sequence[str] | None = None, may_compile: bool = True) -> Columns:
    compiled = may_compile and worth_compiling(rows)
    (columns,) = rows.reduce(partial(described, compiled=compiled))
    return checked_columns(columns, rows, names)


def described(block: Block, compiled: bool) -> tuple[Columns]:
    """As the work of a pass."""
    return (describe_block(block, compiled),)


def checked_columns(columns: Columns, rows: Rows, names: Sequence[str] | None) -> Columns:
    if not is_all(np.isfinite(columns.variance)):
        refuse_non_finite(rows, names)
    size = columns.largest
    extreme = (size > LARGEST_VALUE) | (~columns.constant & (size < 1 / LARGEST_VALUE))
    if columns.weight and np.count_nonzero(extreme):
        column = int(np.argmax(extreme))
        raise InputError(
            f"Column {column_name(names, column)} has values of size {size[column]:.3g}, outside the limits of "
            f"{1 / LARGEST_VALUE:g} to {LARGEST_VALUE:g}. Change its units."
        )
    return columns


def describe_block(block: Block, compiled: bool = False) -> Columns:
    X = block.X
    weights = np.ones(X.shape[0]) if block.weights is None else to_numpy(block.weights)
    weight = float(len(weights) if block.weights is None else weights.sum())
    if isinstance(X, Implicit):
        return Columns(weight, *X.statistics(weights))
    if is_coded(X):
        return _describe_coded(X, block.weights, weight, compiled)
    # Sums are taken about the heaviest row, which can't be many standard deviations from the mean.
    heaviest = 0 if block.weights is None else int(weights.argmax())
    if is_sparse(X):
        stored = slice(X.indptr[heaviest], X.indptr[heaviest + 1])
        centre = np.zeros(X.shape[1])
        centre[X.indices[stored]] = X.data[stored]
    else:
        centre = np.array(to_numpy(X[heaviest]), dtype=float)
    with np.errstate(all="ignore"):
        sums, squares, lowest, highest, stored_weight, stored_rows = _column_sums(block, weights, centre, compiled)
        if is_sparse(X):  # the zeros that aren't stored
            has_zeros = stored_rows < np.count_nonzero(weights)
            zeros_weight = np.where(has_zeros, weight - stored_weight, 0.0)
            sums, squares = sums - zeros_weight * centre, squares + zeros_weight * centre**2
            lowest = np.where(has_zeros, np.minimum(lowest, 0), lowest)
            highest = np.where(has_zeros, np.maximum(highest, 0), highest)
        offset = sums / (weight or 1.0)
        return Columns(weight, centre + offset, np.maximum(squares / (weight or 1.0) - offset**2, 0), lowest, highest)


def _describe_coded(X: Coded, weights: Array | None, weight: float, compiled: bool) -> Columns:
    """The entries with no values of their own are 0 or 1, so a level's share of the weight tells all about it."""
    statistics = np.zeros((4, X.shape[1]))

    def fill(places: Any, part: Matrix) -> None:
        own = describe_block(Block(part, weights=weights), compiled)
        statistics[:, places] = own.mean, own.variance, own.lowest, own.highest

    if len(X.values):
        valued = X.layout.spans[: len(X.values)]
        layout = Layout(X.shape[1], X.layout.numbers[:0], valued)
        fill(slice(None), Coded(layout, X.numbers[:0], X.codes[: len(valued)], X.values).as_sparse())
    if len(X.numbers):
        fill(X.layout.numbers, X.numbers.T)
    for first, width, codes, _ in X.lines()[len(X.values) :]:
        totals = _code_totals(codes, weights, width + 1, compiled)
        share, in_every_row = totals[1:] / (weight or 1.0), (totals[1:] > 0) & (np.count_nonzero(totals) == 1)
        ends = (in_every_row, totals[1:] > 0) if weight else (np.full(width, np.inf), np.full(width, -np.inf))
        statistics[:, first : first + width] = share, share * (1 - share), *ends
    return Columns(weight, *statistics)


def _code_totals(codes: Array, weights: Array | None, size: int, compiled: bool) -> Array:
    if not compiled:
        return np.bincount(codes, weights, size)
    from downslope.models.column_kernels import code_totals

    return kernel_or_twin(lambda: code_totals(codes, weights, size), lambda: np.bincount(codes, weights, size))


def _column_sums(block: Block, weights: Array, centre: Array, compiled: bool) -> tuple[Array, ...]:
    by_numpy = partial(_sparse_sums if is_sparse(block.X) else _dense_sums, block, weights, centre)
    if not compiled or is_tensor(block.X):
        return by_numpy()
    from downslope.models.column_kernels import column_sums

    return kernel_or_twin(lambda: column_sums(block, weights, centre), by_numpy)


def _dense_sums(block: Block, weights: Array, centre: Array) -> tuple[Array, ...]:
    """Weighted sums of x - centre and of its square, and the extremes, of the values stored in each column."""
    parts: list[tuple[Array, ...]] = []
    for piece in Block(block.X, weights=beside(block.X, weights)).split(piece_rows(block)):
        centred = piece.X - beside(block.X, centre)
        sums = to_numpy(piece.weights @ centred)
        centred *= centred
        counted = piece.X if block.weights is None or piece.weights.all() else piece.X[piece.weights > 0]
        parts.append((sums, to_numpy(piece.weights @ centred), *dense_extremes(counted)))
    return *reduce(_merged_sums, parts), centre[:0], centre[:0]


def _merged_sums(one: tuple[Array, ...], other: tuple[Array, ...]) -> tuple[Array, ...]:
    return one[0] + other[0], one[1] + other[1], np.minimum(one[2], other[2]), np.maximum(one[3], other[3])


def dense_extremes(X: Matrix) -> tuple[Array, Array]:
    """Each column's lowest and highest value. With no rows, infinities that any value would replace."""
    if not len(X):
        return np.full(X.shape[1], np.inf), np.full(X.shape[1], -np.inf)
    xp = namespace(X)
    return to_numpy(xp.min(X, axis=0)).astype(float), to_numpy(xp.max(X, axis=0)).astype(float)


def _sparse_sums(block: Block, weights: Array, centre: Array) -> tuple[Array, ...]:
    """The same, then the weight and the number of the rows that have a value stored."""
    X = block.X
    by_column = partial(np.bincount, X.indices, minlength=len(centre))
    weights = np.repeat(weights, np.diff(X.indptr))
    centred, counted = X.data - centre[X.indices], weights > 0
    lowest, highest = np.full(len(centre), np.inf), np.full(len(centre), -np.inf)
    np.minimum.at(lowest, X.indices[counted], X.data[counted].astype(float))
    np.maximum.at(highest, X.indices[counted], X.data[counted].astype(float))
    sums, squares = by_column(weights * centred), by_column(weights * centred**2)
    return sums, squares, lowest, highest, by_column(weights), by_column(counted)


def piece_rows(block: Block) -> int:
    """How many rows to work on at once: few enough that a copy stays in cache, or enough to keep a GPU busy."""
    X = block.X
    if is_sparse(X):
        return int(X.shape[0])
    if is_coded(X):  # it is read in place, but each piece has a sum for every column
        return max(32_768, 4 * X.shape[1])
    values = 32_000_000 if is_tensor(X) and X.device.type != "cpu" else 130_000
    return int(max(16, values // (X.shape[1] + 4)))


def refuse_non_finite(rows: Rows, names: Sequence[str] | None) -> None:
    """Raise for the first NaN or infinity in X, if there is one."""
    rows_before = 0
    for n_rows, found in rows.map(_first_non_finite):
        if found is not None:
            row, column, value = found
            raise InputError(
                f"X contains {'NaN' if np.isnan(value) else 'infinity'} in column {column_name(names, column)}, "
                f"row {rows_before + row} (counted from 0). Drop or fill such values."
            )
        rows_before += n_rows


def _first_non_finite(block: Block) -> tuple[int, tuple[int, int, float] | None]:
    xp, n_rows, rows_before = namespace(block.X), block.X.shape[0], 0
    for X, *_ in block.split(piece_rows(block)):
        X = X.as_sparse() if is_coded(X) else X
        bad = ~xp.isfinite(X.data if is_sparse(X) else X)
        if bad.any():
            first = int(np.argmax(to_numpy(bad)))
            if is_sparse(X):
                return n_rows, (int(np.searchsorted(X.indptr, first, "right")) - 1, X.indices[first], X.data[first])
            row, column = divmod(first, X.shape[1])
            return n_rows, (rows_before + row, column, float(X[row, column]))
        rows_before += X.shape[0]
    return n_rows, None
