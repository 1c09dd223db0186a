"""Where the fitted rows lay, so that a row from elsewhere isn't predicted in silence."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.caching import cached_property
from downslope.models.linear.hessian.null_space import WithinBlocks
from downslope.models.linear.passes import LinearPredictor, raw_predictions
from downslope.models.linear.solve import Solution
from downslope.tables.design.encoding import Design, Encoder
from downslope.tables.design.selection import Selection
from downslope.tables.design.spelling import dates
from downslope.tables.estimates.sample import Sample
from downslope.tables.predict.applying import Applied
from downslope.tables.reading.columns import Column
from downslope.tables.reading.parts import Part
from downslope.text import count, listing

#: Of the ties among levels, which hold exactly, and of those with numbers, which another file may round.
TOLERANCES = 1e-6, 1e-2


@dataclass(frozen=True, eq=False)
class Extent:
    """`lows` and `highs` have a value for each feature, NaN for a category."""

    lows: Array
    highs: Array
    steps: Array  # for each term, a round change of about its spread
    #: Where columns were redundant, a line that predicts 0 for every fitted row: one among levels and products, and
    #: one with any numbers. Any multiple could be added to the model, so where it isn't 0 the prediction is arbitrary.
    ties: Array | None = None

    @classmethod
    def of(cls, design: Design, selection: Selection, sample: Sample, solution: Solution | None) -> "Extent":
        ends = [(np.nan, np.nan) if c.kind == "category" else selection.extent(c.name) for c in design.features]
        lows, highs = np.array(ends).T
        steps = 10 ** np.floor(np.log10(np.where(sample.spreads > 0, 1.5 * sample.spreads, 1.0)))
        steps = np.where((sample.values % 1 == 0).all(axis=0), np.maximum(steps, 1.0), steps)
        steps[[term.indicates or term.width > 1 for term in design.terms]] = 1.0
        return cls(lows, highs, steps, _ties(design, solution) if solution else None)

    @cached_property
    def limits(self) -> tuple[Array, Array]:
        """Far outside is beyond the fitted range by more than its own width."""
        return 2 * self.lows - self.highs, 2 * self.highs - self.lows

    def keeps_ties(self, X: Matrix) -> bool:
        return self.ties is None or bool(
            (abs(raw_predictions(X, LinearPredictor(self.ties, None))) <= TOLERANCES).all()
        )

    def check(self, applied: Applied) -> None:
        """Leaves out the rows that the model says nothing of, and counts those that it says little of."""
        if self.ties is not None:
            self._check_ties(applied, self.ties)
        n_far, ranges = 0, dict[str, str]()
        columns, (lows, highs) = applied.design.features, (ends.tolist() for ends in self.limits)
        for part, rows in applied.selection.rows():
            far: Array | bool = False
            for j, (column, low, high) in enumerate(zip(columns, lows, highs, strict=True)):
                if part.values[column.name].low < low or part.values[column.name].high > high:
                    values = part.column(column.name, rows)
                    if (own := (values < low) | (values > high)).any():
                        far = far | own
                        ranges.setdefault(column.name, _beyond(column, values[own][0], self.lows[j], self.highs[j]))
            n_far += int(np.sum(far))
        if n_far:
            where = "; ".join(list(ranges.values())[:5])
            applied.doubt(f"Far outside the fitted data, so not to be trusted: {count(n_far, 'row')} ({where}).")

    def _check_ties(self, applied: Applied, ties: Array) -> None:
        among_levels, with_numbers = (
            partial(_breaks, applied.encoder, *each) for each in zip(ties, TOLERANCES, strict=True)
        )
        if ties[0].any() and (n_rows := applied.selection.move(among_levels)):
            applied.n_used -= n_rows
            what = "values" if ties[0, :-1][~applied.design.categorical].any() else "levels"
            applied.reasons.append(
                f"{n_rows:,} with {what} of {_tied(applied.design, ties[0])} that were never together"
            )
        if ties[1].any() and (n_rows := sum(with_numbers(part, used).sum() for part, used, _ in applied.blocks())):
            how = f"{_tied(applied.design, ties[1])} followed from each other when the model was fitted, and here don't"
            applied.doubt(f"Outside the fitted data, so not to be trusted: {count(int(n_rows), 'row')} ({how}).")


def _beyond(column: Column, value: float, low: float, high: float) -> str:
    values = np.array([value, low, high])
    shown = dates(values, values[1:]) if column.kind == "date" else [f"{each:.6g}" for each in values]
    return f"{column.name} is {shown[0]}, but ran from {shown[1]} to {shown[2]}"


def _tied(design: Design, line: Array) -> str:
    return listing(term.label for term, span in zip(design.terms, design.spans, strict=True) if line[span].any())


def _breaks(encoder: Encoder, line: Array, tolerance: float, part: Part, used: Array) -> Array:
    broken, rows = np.zeros(part.n_rows, bool), np.flatnonzero(used)
    moves = [raw_predictions(block.X, LinearPredictor(line[None], None)) for block in encoder.blocks(part, rows)]
    broken[rows] = abs(np.concatenate([[], *moves])) > tolerance
    return broken


def _ties(design: Design, solution: Solution) -> Array | None:
    """A random mixture of directions is 0 only where each of them is.

    A tie that involves a product joins those among levels: a row that breaks it needs a slope that was never measured.
    """
    problem, data = solution.problem, solution.problem.data
    widths = [term.width for term in design.terms]
    numbers = np.append(~design.categorical, False)
    products = np.append(np.repeat([len(term.factors) > 1 for term in design.terms], widths), False)
    empty = products & np.append(data.constant, False) & problem.free[:-1].any()  # the solver holds these at 0
    if problem.null_space.is_trivial and not empty.any():
        return None
    ranges = data.columns.highest - data.columns.lowest
    sizes = np.append(np.where(ranges > 0, ranges, 1.0), 1.0)
    basis = np.linalg.qr((problem.null_space.basis * sizes).T)[0].T
    rng = np.random.default_rng(0)
    mixed = rng.normal(size=len(basis))
    with_numbers = _involving(numbers, basis, mixed)
    among_levels = np.where(numbers, 0.0, mixed @ basis - with_numbers)
    with_products = _scaled_to_one(_involving(products & numbers, basis, mixed))
    exact = _scaled_to_one(among_levels) + with_products * TOLERANCES[0] / TOLERANCES[1]
    if problem.null_space.within_blocks is not None:
        exact += _within_levels(problem.null_space.within_blocks, sizes, numbers, rng)
    ties = np.array([exact, _scaled_to_one(with_numbers)]) / sizes
    if data.shift is not None:
        ties[:, -1] -= ties[:, :-1] @ data.shift
    of_empty = np.where(empty, rng.uniform(1.0, 2.0, len(empty)), 0.0)
    of_empty[-1] = -of_empty[:-1] @ data.columns.lowest
    ties[0] += of_empty
    return ties


def _within_levels(null_space: WithinBlocks, sizes: Array, numbers: Array, rng: np.random.Generator) -> Array:
    """A mixture for each level that has too few rows for its own coefficients."""
    partition, bases, spread = null_space
    ties = np.einsum("nk,nks->ns", rng.normal(size=bases.shape[:2]), bases) / spread * partition.split(sizes)[0]
    ties /= np.maximum(abs(ties).max(axis=1, keepdims=True), 1e-300)
    ties[abs(ties) < 1e-8] = 0.0
    has_numbers = (ties * partition.split(numbers)[0]).any(axis=1, keepdims=True)
    return partition.joined(ties * np.where(has_numbers, TOLERANCES[0] / TOLERANCES[1], 1.0))


def _involving(columns: Array, basis: Array, mixed: Array) -> Array:
    """The part of a mixture of the basis that is orthogonal to every tie among the other columns."""
    turn, strengths, _ = np.linalg.svd(basis[:, columns], full_matrices=False)
    turn = turn[:, strengths > 1e-6]
    return turn @ (mixed @ turn) @ basis


def _scaled_to_one(tie: Array) -> Array:
    tie = np.where(abs(tie) < 1e-8, 0.0, tie)
    return tie / (abs(tie).max() or 1.0)
