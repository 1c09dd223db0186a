"""One cost to minimise, with what every route to its minimum needs to know. No route changes it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.caching import cached_property
from downslope.costs import Loss, Penalty
from downslope.models.footprint import Footprint
from downslope.models.linear import policy
from downslope.models.linear.certificate import DualPoint
from downslope.models.linear.data import Data, Subset
from downslope.models.linear.data.null_model import Baseline
from downslope.models.linear.data.scaling import Coordinates
from downslope.models.linear.hessian import Curvature, NullSpace, SinglePrecisionHessian
from downslope.models.linear.objective import LinearObjective, Measured
from downslope.rows.tensors import TensorRows
from downslope.rows.threads import thread_count


class Proposal(NamedTuple):
    """What a route hands over after each of its steps."""

    point: Measured
    method: str
    dual_point: DualPoint = None  # given where the route thinks that the point is the minimum
    polishing: bool = False  # whether it would go on even so
    ray: Array | None = None  # the columns along which the cost was found to fall for ever
    curvature: Curvature | None = None  # that guided the step


#: From the parameters to start at, to its steps. It ends when it can get no further, or no longer quickly.
Route = Callable[["LinearProblem", Array], Iterator[Proposal]]


@dataclass(frozen=True, eq=False)
class LinearProblem:
    baseline: Baseline
    penalty: Penalty  # its box holds what has no part to play at 0: constant columns, and a missing intercept
    may_polish: bool = True
    warm: bool = False  # whether the start is known to be near the minimum
    #: Roughly the Hessian's inverse times a vector, where that is known and every column has a penalty.
    precondition: Callable[[Array], Array] | None = None
    #: Whether redundant columns are to be named. If not, and l2 settles them all, nothing needs the null space.
    names_redundant: bool = True
    #: The loss's, where that is the same everywhere and a fit under another penalty has measured it.
    curvature: Curvature | None = None

    def with_baseline(self, baseline: Baseline) -> "LinearProblem":
        """For a nearby loss on the same rows, whose samples and null space needn't be found again."""
        other = replace(self, baseline=baseline, warm=True)
        vars(other)["_samples_and_null_space"] = self._samples_and_null_space
        return other

    @cached_property
    def data(self) -> Data:
        return self.baseline.data

    @cached_property
    def loss(self) -> Loss:
        return self.baseline.loss

    @property
    def n_threads(self) -> int:
        return thread_count(getattr(self.data.rows, "n_jobs", None))

    @cached_property
    def coordinates(self) -> Coordinates:
        free = np.ones(self.data.rows.n_columns + 1, bool)
        free[-1] = self.data.has_intercept
        return Coordinates(free, self.data.shift)

    def objective(self, rows: Subset | None = None, width: float = 0.0) -> LinearObjective:
        return LinearObjective(rows or self.data.all, self.loss.smoothed(width), self.penalty, self.coordinates)

    @cached_property
    def movable(self) -> Array:
        """Of the places in one line of the table."""
        movable, outputs = self.penalty.movable, self.loss.outputs
        return movable if outputs == 1 else np.asarray(movable.reshape(outputs, -1).any(axis=0))

    @cached_property
    def movable_places(self) -> Array:
        return self.movable.nonzero()[0]

    @cached_property
    def free(self) -> Array:
        return self.penalty.free_for_all(self.loss.outputs)

    @cached_property
    def factored_size(self) -> int:
        """How many of those a matrix of one output's curvature has to hold."""
        return self._left_to_factor(1)

    @cached_property
    def coupled_size(self) -> int:
        """The same for a matrix that all outputs share."""
        return self.loss.outputs * self._left_to_factor(self.loss.outputs)

    def _left_to_factor(self, outputs: int) -> int:
        partition = self.data.all.eliminated(outputs)
        return int(np.count_nonzero(self.movable if partition is None else self.movable[partition.border]))

    @cached_property
    def wide(self) -> bool:
        """Whether a columns-by-columns matrix is too costly to begin with."""
        count = self.factored_size - self.data.has_intercept
        if count > max(policy.WORKING_SET_FROM, self.data.counted_rows):
            return True
        if not Footprint(matrix_values=count**2).fits:
            return True
        if count > policy.MOST_IN_MATRIX:  # with no penalty, cheap steps would have to find every digit
            wanted = self.loss.quadratic or (self.free[:-1].any() and self.baseline.convex and not self.loss.cornered)
            smooth = self.penalty.is_smooth and not self.loss.kinked
            return not (wanted and smooth and count <= policy.MOST_IN_SINGLE_PRECISION and self.single_precision_gram)
        if count <= policy.MOST_SPARSE_COLUMNS or self.data.rows.layout or self.free[:-1].any():
            return False
        smooth_and_convex = not self.loss.kinked and self.baseline.convex and self.loss.outputs == 1
        return self.data.rows.sparse or (smooth_and_convex and self.is_under_l1)

    def line_of(self, output: int) -> slice:
        """Its places among the parameters."""
        return slice(output * len(self.movable), (output + 1) * len(self.movable))

    @cached_property
    def is_under_l1(self) -> bool:
        """Whether all columns are under l1 for outputs that don't interact, and a working set can be copied."""
        data, shrunk = self.data, self.penalty.l1[: self.data.rows.n_columns] > 0
        if self.loss.coupled or not data.in_memory or data.rows.layout:
            return False
        if data.rows.n_rows * data.rows.n_columns < policy.SWEPT_FROM:
            return False
        return bool(shrunk.any() and (shrunk | ~self.movable[:-1]).all())

    @cached_property
    def samples(self) -> list[Subset]:
        """Those that lack no direction and no class, the smallest first."""
        return self._samples_and_null_space[0]

    @cached_property
    def null_space(self) -> NullSpace:
        return self._samples_and_null_space[1]

    @cached_property
    def single_precision_gram(self) -> SinglePrecisionHessian | None:
        """Where all rows' Gram matrix would be most of the work, and single precision will do for it."""
        data = self.data
        if data.sample or not (data.in_memory and data.compiled) or data.rows.sparse:
            return None
        if self.loss.outputs > 1 or self.factored_size < policy.SINGLE_PRECISION_FROM:
            return None
        data.rows.passes += 1
        return SinglePrecisionHessian.of(data, self.movable, self.n_threads)

    @cached_property
    def _samples_and_null_space(self) -> tuple[list[Subset], NullSpace]:
        """Where a sample has no null space, neither have all rows."""
        data, sample = self.data, self.data.sample
        settled = not self.names_redundant and self._is_ridged()
        if (self.precondition or settled) and not self.wide:
            samples = [sample] if sample and _is_varied(sample.block.y, self.loss) else []
            return samples, NullSpace.unknown(len(self.movable))
        if self.wide or not len(self.movable_places):
            return [], NullSpace.unknown(len(self.movable))
        if self.single_precision_gram is not None:
            return [], NullSpace.empty(len(self.movable), len(self.movable_places))
        samples = [] if sample is None else [sample]
        if sample is not None and sample.rows.n_rows > 200 * data.rows.n_columns and not self.loss.quadratic:
            quarter = sample.block.take(slice(None, None, 4))
            samples.insert(0, Subset.of(quarter, getattr(sample.rows, "n_jobs", None), data.compiled))
        samples = [rows for rows in samples if _is_varied(rows.block.y, self.loss)]
        while True:
            found = NullSpace.of(
                data, samples[0] if samples else data.all, self.movable, self.free, self.loss.quadratic
            )
            if not samples or not found.involved.any():
                return samples, found
            samples = samples[1:]

    def _is_ridged(self) -> bool:
        """Whether every column that can move has an l2 penalty."""
        ridged = (self.penalty.l2 > 0) | ~self.penalty.movable
        return bool(ridged.reshape(self.loss.outputs, -1)[:, :-1].all())

    def polishes(self, share: float = 1.0) -> bool:
        """Whether the job is small enough to go on to full precision, at this share of a usual polish's work."""
        work = policy.pass_work(self.data.rows, self.loss) * self.loss.outputs * (10 if self.wide else 1) * share
        rows = self.data.rows
        far = rows.remote or isinstance(rows, TensorRows)
        affordable = not far or rows.passes - self.data.passes_before < policy.POLISHED_PASSES
        return self.may_polish and affordable and work <= policy.POLISHED_UP_TO

    def height(self, point: Measured) -> float:
        return self.baseline.height(point.params, point.mean_loss) + (point.cost - point.mean_loss)

    def aim(self, height: float) -> float:
        """The gap to stop at. Outliers can make a robust loss's height huge, and mustn't loosen the fit to the rest."""
        height = min(height, self._usual_height)
        return self.baseline.tolerance * height + self.baseline.rounding(height) / 2

    @cached_property
    def _usual_height(self) -> float:
        baseline, probe = self.baseline, self.data.probe.block
        if baseline.profile is not None:
            return baseline.profile.ceiling
        if not self.loss.cornered or self.loss.classes:
            return math.inf
        corners = self.loss.corners(probe.y, probe.y)
        return 10 * baseline.scale * float(np.max(corners.highest - corners.lowest))

    def blur(self, params: Array) -> float:
        """How much rounding changes a usual row's prediction."""
        terms = params.reshape(self.loss.outputs, -1) * self.data.sizes
        return EPSILON * math.sqrt(max(np.vecdot(terms, terms).tolist()))


def require_room(n_columns: int, loss: Loss) -> None:
    cure = "Use fewer columns or levels." if loss.outputs == 1 else "Use fewer columns, levels or classes."
    Footprint("linear", (n_columns + 1) * loss.outputs).require(cure)


def _is_varied(y: Array, loss: Loss) -> bool:
    if loss.classes is not None:
        return bool(np.bincount(y.astype(int), minlength=loss.classes).min() >= policy.FEWEST_OF_A_CLASS)
    if loss.fades:
        return bool(np.count_nonzero(loss.recedes(y) == 0) >= policy.FEWEST_OF_A_CLASS)
    return not loss.kinked or bool(np.ptp(y))  # or it has missed the few rows that matter
