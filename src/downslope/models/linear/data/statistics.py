"""The rows of a fit, and what is learnt about them before any descent: samples, statistics, and a shift."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array, appended, beside, is_sparse, namespace, to_numpy
from downslope.caching import cached_property
from downslope.costs import Loss
from downslope.descent import make_rng
from downslope.errors import InputError
from downslope.jit.compiled import worth_compiling
from downslope.models.columns import (
    LARGEST_VALUE,
    Columns,
    checked_columns,
    column_name,
    describe_columns,
    described,
    piece_rows,
)
from downslope.models.footprint import Footprint
from downslope.models.linear import policy
from downslope.models.linear.data.partition import SPARE, Partition
from downslope.models.linear.passes import Along, Evaluated, LinearPredictor, tangent_sums
from downslope.models.linear.pieces import shifted
from downslope.rows import Block, MemoryRows, Rows, stack
from downslope.rows.coded import is_coded

GOLDEN_RATIO = (1 + 5**0.5) / 2


class Sums(NamedTuple):
    """Weighted means over rows."""

    loss: float
    gradient: Array  # as a table
    fenchel_gap: float  # a bound on that of the tangents whose slopes are in the gradient
    slope_sizes: Array  # of |slope| for each output, or 0 from a kernel that doesn't add those up
    along: tuple[Any, ...] = ()  # the sums of whatever else was measured in the same pass


class Subset:
    """All of the rows, or a sample. It remembers its last pass, so that proving a point needn't repeat it."""

    def __init__(self, rows: Rows, weight: float, compiled: bool) -> None:
        self.rows, self.weight, self.compiled = rows, weight, compiled
        self._partitions: dict[int, Partition | None] = {}
        self._last: tuple[Any, Sums] | None = None

    @classmethod
    def of(cls, block: Block, n_jobs: int | None = 1, compiled: bool = False) -> "Subset":
        weight = block.X.shape[0] if block.weights is None else block.weights.sum()
        return cls(MemoryRows(block, n_jobs), float(weight), compiled)

    @property
    def block(self) -> Block:
        assert isinstance(self.rows, MemoryRows)
        return self.rows.block

    def eliminated(self, outputs: int = 1) -> Partition | None:
        """The columns to keep out of any dense matrix of the curvature, if so many outputs share that."""
        if outputs not in self._partitions:  # decided once, since the room in memory changes
            self._partitions[outputs] = self._partition(outputs)
        return self._partitions[outputs]

    def _partition(self, outputs: int) -> Partition | None:
        by_level = None if self.rows.layout is None else self.rows.layout.by_level
        if by_level is None or np.count_nonzero(by_level != SPARE) < policy.ELIMINATED_FROM:
            return None
        if outputs > policy.MOST_CLASSES_IN_A_BLOCK:
            return None
        partition = Partition(by_level, self.rows.n_columns + 1)
        width = partition.places.shape[1] + (len(partition.border) if outputs > 1 else 0)
        n_values = outputs**2 * partition.places.size * width
        return partition if n_values <= policy.MOST_IN_BLOCKS and Footprint(matrix_values=n_values).fits else None

    def sums(self, line: LinearPredictor, loss: Loss, along: Along | None = None) -> Sums:
        question = line.table.tobytes(), None if line.shift is None else line.shift.tobytes(), loss
        if along is None and self._last is not None and self._last[0] == question:
            return self._last[1]
        work = partial(tangent_sums, line=line, loss=loss, compiled=self.compiled, along=along)
        summed, gradient, fenchel_gap, sizes, *others = self.rows.reduce(work)
        weight = self.weight
        sums = Sums(summed / weight, gradient / weight, fenchel_gap / weight, sizes / weight, tuple(others))
        sums.gradient.setflags(write=False)
        self._last = question, Sums(*sums[:-1])  # without what was measured along, which may be large
        return sums


class Data:
    """`loss` only sets the size of the sample. With `exact`, the columns' statistics come from all rows.

    `first_pass` is known ahead for a warm start, and is then made in the same pass as those statistics.
    """

    def __init__(
        self,
        rows: Rows,
        loss: Loss,
        has_intercept: bool = True,
        names: Sequence[str] | None = None,
        random_state: Any = 0,
        exact: bool = False,
        first_pass: tuple[LinearPredictor, Loss] | None = None,
        may_compile: bool = True,
    ) -> None:
        self.in_memory = isinstance(rows, MemoryRows) and (rows.sparse or isinstance(rows.block.X, np.ndarray))
        repays_kernels = worth_compiling(rows, loss.outputs)  # writing out a coded X is no reason to load them
        rows = _laid_out(rows, loss, repays_kernels) if self.in_memory else rows
        self.rows, self.has_intercept, self.names, self.random_state = rows, has_intercept, names, random_state
        self.compiled = may_compile and repays_kernels and worth_compiling(rows, loss.outputs)
        if not isinstance(random_state, int):
            make_rng(random_state)  # refuses a bad one even where no row is drawn

        size = policy.sample_size(rows, loss, self.in_memory, warm=first_pass is not None)
        if size is None:
            targets, drawn = list(rows.map(_targets)), None
        else:
            targets, drawn = rows.map_and_sample(_targets, size, make_rng(random_state))
        weights, counts, lows, highs = zip(*targets, strict=True)
        self.weight, self.counted_rows = float(sum(weights)), sum(counts)
        self.target_range = min(lows), max(highs)
        self._check_targets()
        #: Reading the targets alone isn't a pass.
        self.passes_before = rows.passes

        self.all = Subset(rows, self.weight, self.compiled)
        self.sample = (
            None if drawn is None else Subset.of(drawn.counted(), getattr(rows, "n_jobs", None), self.compiled)
        )
        probe = _spread_evenly((self.sample or self.all).rows, policy.probe_size(rows, loss)).counted()
        if not probe.X.shape[0]:  # nearly all weights are zero
            self.sample, probe = None, max(rows.map(_some_counted), key=lambda block: block.X.shape[0])
        #: A few rows in memory, for rough guesses.
        self.probe = Subset.of(probe)

        if exact and first_pass is not None:
            (columns,) = self.all.sums(*first_pass, along=partial(_described_along, compiled=self.compiled)).along
            self.exact_columns = checked_columns(columns, rows, names)
        self.columns = (None if exact else self._sampled_columns()) or self.exact_columns
        if self.sample is not None and rows.layout is not None and not rows.layout.implicit:
            shares = np.delete(self.columns.mean, rows.layout.numbers)
            self.sample = self.sample if shares.min() * self.sample.rows.n_rows >= policy.FEWEST_OF_A_LEVEL else None
        #: The columns that the intercept leaves nothing to do, or that are all zeros.
        self.constant = self.columns.constant if has_intercept else self.columns.root_mean_square == 0
        #: What the passes subtract from each column.
        self.shift = self._shift()

    def name(self, column: int) -> str:
        return column_name(self.names, column)

    def line(self, params: Array) -> LinearPredictor:
        return LinearPredictor(params.reshape(-1, self.rows.n_columns + 1), self.shift)

    @cached_property
    def exact_columns(self) -> Columns:
        return describe_columns(self.rows, self.names, self.compiled)

    def refuse_bad_values(self) -> None:
        """Raise if X holds NaN, infinity or values past the limits: measuring all its columns finds them."""
        _ = self.exact_columns

    @cached_property
    def sizes(self) -> Array:
        """The root mean square of each shifted column, and the intercept's 1."""
        mean = self.columns.mean if self.shift is None else self.columns.mean - self.shift
        return appended(np.hypot(self.columns.spread, mean), 1.0)

    @cached_property
    def largest_cells(self) -> Array:
        """The largest size in each shifted column, and the intercept's 1."""
        shift = 0.0 if self.shift is None else self.shift
        return appended(np.maximum(self.columns.highest - shift, shift - self.columns.lowest), 1.0)

    @cached_property
    def usual_cells(self) -> Array:
        """The size of each shifted column's values other than 0: a harmonic mean, which no far-out cell can raise."""
        X = self.probe.block.X
        usual = appended(self.columns.largest, 0.0)  # for a column of which the probe has only zeros
        if is_coded(X):
            Z, places = shifted(X, self.shift).shifted_numbers().T, X.layout.numbers
        else:
            Z, places = shifted(X if is_sparse(X) else X[:: 1 + X.size // 100_000], self.shift), slice(-1)
        cells = np.abs(Z.data if is_sparse(Z) else Z, dtype=float)
        is_filled = np.sign(cells)
        cells += 1e-300
        inverses = np.divide(is_filled, cells, out=cells)
        if is_sparse(Z):
            counts, inverses = (np.bincount(Z.indices, part, Z.shape[1]) for part in (is_filled, inverses))
        else:
            ones = np.ones(len(cells))  # a product is quicker than a sum down short rows
            counts, inverses = ones.dot(is_filled), ones.dot(inverses)
        usual[places] = np.where(counts > 0, counts / np.maximum(inverses, 1e-300), usual[places])
        return usual

    @cached_property
    def typical(self) -> Array | None:
        """How far each dense column's usual values lie from its median: the span of its quartiles."""
        if self.rows.sparse:
            return None
        median, extent = self._median, self.columns.highest - self.columns.lowest
        lower, _, upper = self._quartiles
        deviation = np.maximum(upper, median) - np.minimum(lower, median)
        typical = np.where(deviation > 0, deviation, np.maximum(extent, abs(median)))
        typical = np.maximum(typical, 1e-30 * extent)  # a narrow peak is mostly 1e-200
        typical[typical == 0] = 1.0
        return typical

    def same_sample_anywhere(self) -> Block:
        """For a choice that changes the answer. The size of `sample` depends on where the rows live."""
        size = max(policy.PROBE_ROWS, min(20 * self.rows.n_columns, 10_000))
        block = self.rows.sample(size, make_rng(self.random_state)).counted()
        return block if block.X.shape[0] else self.probe.block

    @cached_property
    def probe_with_extremes(self) -> Block:
        """The probe, weighted to stand for all rows, and the rows with extreme targets or weights that it may lack."""
        probe = self.probe.block
        if probe.X.shape[0] >= self.counted_rows:
            return probe
        weights = probe.row_weights() * self.counted_rows / probe.X.shape[0]
        return stack([probe._replace(weights=weights), *self.rows.map(_extreme_rows)])

    def _check_targets(self) -> None:
        if not 0 < self.weight < np.inf:
            raise InputError("The weights must add up to a finite number above zero.")
        size = max(-self.target_range[0], self.target_range[1])
        if size > LARGEST_VALUE or 0 < size < 1 / LARGEST_VALUE:
            raise InputError(
                f"The target has values of size {size:.3g}, outside the limits of {1 / LARGEST_VALUE:g} to "
                f"{LARGEST_VALUE:g}. Change its units."
            )

    def _sampled_columns(self) -> Columns | None:
        """A sample's statistics save a pass, unless a column may be constant."""
        if self.sample is None or self.rows.sparse:
            return None
        (columns,) = self.sample.rows.reduce(partial(described, compiled=self.compiled))
        size = columns.largest
        return columns if ((columns.variance > 0) & (size < LARGEST_VALUE) & (size > 1 / LARGEST_VALUE)).all() else None

    @cached_property
    def _quartiles(self) -> Array:
        """Of each dense column."""
        ordered = _glimpse(self.probe.block.X).astype(float)
        ordered.sort(axis=0)
        return ordered.take([len(ordered) // 4, len(ordered) // 2, 3 * len(ordered) // 4], axis=0)

    @property
    def _median(self) -> Array:
        """0 without an intercept."""
        return self._quartiles[1] if self.has_intercept else np.zeros(self.rows.n_columns)

    def _shift(self) -> Array | None:
        """Centre on the median, which a far-out row can't drag away from the others."""
        if not self.has_intercept:
            return None
        columns, varies = self.columns, ~self.constant
        if self.rows.layout is not None:
            shift, numbers = np.zeros(len(varies)), self.rows.layout.numbers
            shift[numbers] = np.median(self.probe.block.X.numbers[:, :: 1 + self.probe.rows.n_rows // 200], axis=1)
            return shift if shift.any() else None
        if self.rows.sparse:
            shift = np.where(varies & ((columns.lowest > 0) | (columns.highest < 0)), columns.mean, 0.0)
            return shift if shift.any() else None
        if self.rows.n_values <= policy.FEW_VALUES:
            return self._median
        # With more, the NumPy passes read X as it is, unless an offset dwarfs a spread.
        assert self.typical is not None
        return self._median if (varies & (abs(self._median) > 30 * self.typical)).any() else None


def _spread_evenly(rows: Rows, size: int) -> Block:
    """A row from each of so many stretches. Its place there moves by the golden ratio, so as not to follow a cycle."""
    if size >= rows.n_rows:
        return rows.take(slice(None))
    starts = np.arange(size + 1) * rows.n_rows // size
    steps = np.arange(size) * GOLDEN_RATIO
    within = (starts[1:] - starts[:-1]) * (steps - np.floor(steps))
    return rows.take(starts[:-1] + within.astype(int))


def _glimpse(X: Array) -> Array:
    """About 200 rows, or fewer if they are long."""
    return X[:: 1 + len(X) // min(max(300_000 // X.shape[1], 16), 200)]


def _described_along(block: Block, _: Evaluated | None, compiled: bool) -> tuple[Columns]:
    return described(block, compiled)


def _laid_out(rows: Rows, loss: Loss, repays_kernels: bool) -> Rows:
    """Rows in memory, copied where another form is much quicker to read and the copy is small."""
    assert isinstance(rows, MemoryRows)
    X = rows.block.X
    if is_coded(X) and not X.layout.implicit and policy.is_written_out(rows, repays_kernels):
        return MemoryRows(rows.block._replace(X=X.toarray()), n_jobs=1)
    if rows.sparse:
        return rows
    if rows.n_columns <= policy.MOST_COPIED_COLUMNS and type(X) is np.ndarray and not worth_compiling(rows):
        return MemoryRows(rows.block._replace(X=np.asfortranarray(X, dtype=float)), n_jobs=1)
    if rows.n_columns < policy.sparse_from_columns(loss) or not worth_compiling(rows):
        return rows
    if np.mean(_glimpse(X) != 0) > policy.SPARSE_BELOW_DENSITY:
        return rows
    pieces = [Block(_sparse(piece.X)) for piece in rows.block.split(8 * piece_rows(rows.block))]
    return MemoryRows(rows.block._replace(X=stack(pieces).X), rows.n_jobs)


def _sparse(X: Array) -> Any:
    from scipy.sparse import csr_array

    row, column = np.divmod(np.flatnonzero(X != 0), X.shape[1])
    starts = np.searchsorted(row, np.arange(len(X) + 1))
    return csr_array((X[row, column].astype(float), column.astype(np.int32), starts.astype(np.int32)), X.shape)


def _targets(block: Block) -> tuple[float, ...]:
    """Total weight, rows that count, and their lowest and highest target."""
    y, weights = block.y, block.weights
    if weights is not None:
        y, weights = y[weights > 0], weights[weights > 0]
    if not len(y):
        return 0.0, 0, np.inf, -np.inf
    return len(y) if weights is None else float(weights.sum()), len(y), float(y.min()), float(y.max())


def _extreme_rows(block: Block) -> Block:
    y = to_numpy(block.y)
    weights = np.ones(len(y)) if block.weights is None else to_numpy(block.weights)
    counted = np.flatnonzero(weights)
    picked = counted
    if len(counted):
        read = (y[:, None] if block.columns is None else np.column_stack([y, to_numpy(block.columns)]))[counted]
        picked = np.unique(counted[[*read.argmin(axis=0), *read.argmax(axis=0), weights[counted].argmax()]])
    return block.take(beside(block.y, picked)).on_host()._replace(weights=weights[picked])


def _some_counted(block: Block) -> Block:
    return block.take(namespace(block.y).nonzero(block.weights)[0][: policy.PROBE_ROWS]).counted()
