"""What is learnt about the data before any descent: a sample, the columns' statistics, and the coordinates."""

import copy
from collections.abc import Sequence
from functools import cached_property, partial, reduce

import numpy as np

from downslope.arrays import Array, beside, namespace, to_numpy
from downslope.costs import Loss, Squared
from downslope.descent import make_rng
from downslope.errors import InputError
from downslope.models.columns import LARGEST_VALUE, Columns, column_name, describe_block, describe_columns
from downslope.models.compiled import worth_compiling
from downslope.models.linear.objective import Coordinates
from downslope.rows import Block, MemoryRows, Rows, stack
from downslope.settings import Settings

MOST_DENSE_COLUMNS = 2_500  # past these, no columns-by-columns matrix is built
MOST_SPARSE_COLUMNS = 600
MOST_SAMPLED_VALUES = 6_000_000
SAMPLED_FROM = 2e7  # multiplications to measure the curvature on all rows
PROBE_ROWS = 2_000
FEW_VALUES = 5_000  # so few that every last digit comes free
POLISHED_UP_TO = 3_000_000  # values times outputs


class Problem:
    def __init__(self, rows: Rows, loss: Loss, settings: Settings, names: Sequence[str] | None) -> None:
        self.compiled = worth_compiling(rows)
        rows = rows if self.compiled else _by_columns(rows)
        self.rows, self.settings, self.given_names = rows, settings, names
        self.has_intercept = bool(settings.fit_intercept)
        rng = make_rng(settings.random_state)

        self.in_memory = isinstance(rows, MemoryRows) and (rows.sparse or isinstance(rows.block.X, np.ndarray))
        size = self._sample_size(loss)
        read = partial(_targets, loss=loss)
        targets, drawn = (list(rows.map(read)), None) if size is None else rows.map_and_sample(read, size, rng)
        self._add_up_targets(targets, loss)
        self.passes_before = rows.passes  # reading the targets alone isn't a pass
        self.sample = None if drawn is None else MemoryRows(_counted(drawn), settings.n_jobs)
        #: A few rows in memory, for rough guesses.
        self.probe = _counted((self.sample or rows).sample(PROBE_ROWS, rng))
        if not self.probe.X.shape[0]:  # nearly all weights are zero
            self.sample, self.probe = None, _first_counted(rows)

        self.columns = self._describe()
        free = ~self.columns.constant if self.has_intercept else self.columns.root_mean_square > 0
        self.constant = ~free
        self.typical: Array | None = None
        self.coordinates = Coordinates(np.append(free, self.has_intercept), self._shift(free))
        count = int(free.sum())
        most = MOST_SPARSE_COLUMNS if rows.sparse else MOST_DENSE_COLUMNS
        self.wide = count > most or count > max(300, self.counted_rows)
        if self.wide:
            self.sample = None

    def name(self, column: int) -> str:
        return column_name(self.given_names, column)

    def against_the_rest(self, own: int) -> "Problem":
        """The same rows in memory, in two classes: this one and all others."""

        def relabelled(block: Block) -> Block:
            return block._replace(y=1.0 * (block.y == own))

        assert isinstance(self.rows, MemoryRows)
        part, n_jobs = copy.copy(self), self.rows.n_jobs
        part.rows, part.probe = MemoryRows(relabelled(self.rows.block), n_jobs), relabelled(self.probe)
        part.sample = self.sample and MemoryRows(relabelled(self.sample.block), n_jobs)
        return part

    def _add_up_targets(self, targets: list[tuple[float, ...]], loss: Loss) -> None:
        weights, counts, perfects, lows, highs = np.array(targets).T
        self.weight, self.counted_rows = float(weights.sum()), int(counts.sum())
        if not 0 < self.weight < np.inf:
            raise InputError("The weights must add up to a finite number above zero.")
        size = max(-lows.min(), highs.max())
        if size > LARGEST_VALUE or 0 < size < 1 / LARGEST_VALUE:
            raise InputError(
                f"The target has values of size {size:.3g}, outside the limits of {1 / LARGEST_VALUE:g} to "
                f"{LARGEST_VALUE:g}. Change its units."
            )
        loss.check_targets(lows.min(), highs.max())
        #: The cost of a perfect fit.
        self.perfect = float(perfects.sum()) / self.weight

    def _sample_size(self, loss: Loss) -> int | None:
        """Each pass cuts the gap by about parameters / sampled rows. None where a sample would save nothing."""
        rows = self.rows
        parameters = (rows.n_columns + 1) * min(loss.outputs, 3)
        most = int(MOST_SAMPLED_VALUES * rows.n_rows / max(rows.n_values, rows.n_rows))
        size = min(max(600 * parameters, 20_000), most)
        if not self.in_memory:
            return size
        if isinstance(loss, Squared) and rows.n_values <= POLISHED_UP_TO:  # one exact step is the quickest polish
            return None
        size = min(max(size, rows.n_rows // 25), most, rows.n_rows // 8)  # a larger share needs less caution
        return size if size >= max(20 * parameters, 2_000) and rows.n_rows * parameters**2 > SAMPLED_FROM else None

    def same_sample_anywhere(self) -> Block:
        """For a choice that changes the answer. The size of `sample` depends on where the rows live."""
        size = max(PROBE_ROWS, 0 if self.wide else min(20 * self.rows.n_columns, 10_000))
        block = _counted(self.rows.sample(size, make_rng(self.settings.random_state)))
        return block if block.X.shape[0] else self.probe

    @cached_property
    def probe_with_extremes(self) -> Block:
        """The probe, weighted to stand for all rows, and the rows with extreme targets or weights that it may lack."""
        probe = self.probe
        if probe.X.shape[0] >= self.counted_rows:
            return probe
        weights = probe.row_weights() * self.counted_rows / probe.X.shape[0]
        return stack([probe._replace(weights=weights), *self.rows.map(_extreme_rows)])

    @cached_property
    def exact_columns(self) -> Columns:
        return describe_columns(self.rows, self.given_names)

    def refuse_bad_values(self) -> None:
        """Raise if X holds NaN, infinity or values past the limits: measuring all its columns finds them."""
        _ = self.exact_columns

    def _describe(self) -> Columns:
        """A sample's statistics save a pass, unless a penalty needs exact ones or a column may be constant."""
        penalised = self.settings.l2 or self.settings.l1
        if self.sample is not None and not self.rows.sparse and not penalised:
            columns = reduce(Columns.merged, self.sample.map(partial(describe_block, compiled=self.compiled)))
            size = np.maximum(abs(columns.lowest), abs(columns.highest))
            if ((columns.variance > 0) & (size < LARGEST_VALUE) & (size > 1 / LARGEST_VALUE)).all():
                return columns
        return self.exact_columns

    def _shift(self, free: Array) -> Array | None:
        """Centre on the median, which a far-out row can't drag away from the others."""
        columns = self.columns
        if self.rows.sparse:
            shift = np.where(free & ((columns.lowest > 0) | (columns.highest < 0)), columns.mean, 0.0)
            return shift if self.has_intercept and shift.any() else None
        X = self.probe.X[:: 1 + len(self.probe.X) // 200].astype(float)
        median = np.sort(X, axis=0)[len(X) // 2] * self.has_intercept
        deviation = np.sort(abs(X - median), axis=0)[3 * len(X) // 4]
        self.typical = np.where(deviation > 0, deviation, np.maximum(columns.highest - columns.lowest, abs(median)))
        self.typical[self.typical == 0] = 1.0
        # Past a few values the NumPy passes then read X as it is, unless an offset dwarfs a spread.
        worthwhile = self.rows.n_values <= FEW_VALUES or (free & (abs(median) > 30 * self.typical)).any()
        return median if self.has_intercept and worthwhile else None


def _by_columns(rows: Rows) -> Rows:
    """NumPy is slow along short rows, so a job too small for the kernels works on a copy laid out by columns.

    Threads would only queue for the interpreter.
    """
    if not isinstance(rows, MemoryRows) or type(rows.block.X) is not np.ndarray or rows.n_columns > 40:
        return rows
    return MemoryRows(rows.block._replace(X=np.asfortranarray(rows.block.X, dtype=float)), n_jobs=1)


def _targets(block: Block, loss: Loss) -> tuple[float, ...]:
    """Total weight, rows that count, their lowest possible summed loss, and their lowest and highest target."""
    y, weights, xp = block.y, block.weights, namespace(block.y)
    if weights is not None:
        y, weights = y[weights > 0], weights[weights > 0]
    if not len(y):
        return 0.0, 0, 0.0, np.inf, -np.inf
    perfect = loss.perfect(y)
    summed = 0.0 if isinstance(perfect, float) else float(perfect.sum() if weights is None else perfect @ weights)
    return len(y) if weights is None else float(weights.sum()), len(y), summed, float(xp.min(y)), float(xp.max(y))


def _counted(block: Block) -> Block:
    """As NumPy arrays, without the rows of weight 0."""
    block = Block(*map(to_numpy, block))
    return block if block.weights is None or block.weights.all() else block.take(np.flatnonzero(block.weights))


def _extreme_rows(block: Block) -> Block:
    y = to_numpy(block.y)
    weights = np.ones(len(y)) if block.weights is None else to_numpy(block.weights)
    counted = np.flatnonzero(weights)
    picked = counted
    if len(counted):
        picked = np.unique(counted[[y[counted].argmin(), y[counted].argmax(), weights[counted].argmax()]])
    return Block(*map(to_numpy, block.take(beside(block.y, picked))))._replace(weights=weights[picked])


def _some_counted(block: Block) -> Block:
    return _counted(block.take(namespace(block.y).nonzero(block.weights)[0][:PROBE_ROWS]))


def _first_counted(rows: Rows) -> Block:
    return max(rows.map(_some_counted), key=lambda block: block.X.shape[0])
