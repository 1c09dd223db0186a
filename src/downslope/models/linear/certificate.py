"""A proven lower bound on the minimum. Only this grants `converged`, and it takes nothing on trust from the search.

Give each row's loss a tangent: a line, of slope a, that lies nowhere above it. Their weighted mean is linear in the
parameters, with gradient G = mean(a z). If the penalty has a tangent of slope -G, all the lines add up to a constant
that lies nowhere above the cost (weak duality). The cost at a point is above that constant by the sum of the lines'
*Fenchel gaps*, which are how far each lies below its function there.

So the search only has to suggest slopes: a *dual point*. Whatever it suggests, the loss turns it into slopes that have
tangents, and their sums are taken here. A bad dual point gives a poor bound or none, and never a wrong one.

In floating point G is never exactly what the penalty needs, such as 0 for a parameter with none. What is forgiven is
what changing each cell of X by CELL_ROUNDING of its own size, or of its column's usual one, would mend. That is a
backward error: the bound holds for a table that agrees with this one to 13 digits. No condition number enters.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import EPSILON, Array, Matrix, appended, beside, clipped, namespace
from downslope.costs import Loss, Penalty
from downslope.models.columns import piece_rows
from downslope.models.linear.data import Data, Subset
from downslope.models.linear.data.null_model import MOST_ROUNDING, Baseline
from downslope.models.linear.passes import (
    LinearPredictor,
    apply_transposed,
    predictions,
    rows_at_once,
    sums_without,
    weighted,
)
from downslope.models.linear.pieces import shifted
from downslope.rows import Block, Rows, add_up

CELL_ROUNDING = 1e-13
MOST_SLOPE_ROUNDING = 1e-7  # as a share of a slope that differences or smoothing gave


class CorrectedSlopes(NamedTuple):
    """A dual point: every row has its own slope at the point, and those in `rows` change theirs."""

    rows: Subset
    width: float  # of the smoothing, for a loss with kinks
    #: From a piece and its shifted rows, to what `correct_slope` takes.
    changes: Callable[[Block, Matrix], tuple[Array, Array]]
    #: Whether those are so slight that the rows' own slopes are worth trying first, which takes no pass.
    is_slight: bool = False


class GivenSlopes(NamedTuple):
    """A dual point: for each block, which rows have slopes given, and those. NaN, like any other row, keeps its own."""

    by_block: Sequence[tuple[Array, Array]]

    @classmethod
    def of_all(cls, rows: Rows, slopes: Array) -> "GivenSlopes":
        """From a table of shape (rows, outputs)."""
        parts = rows.per_block(slopes[:, 0] if slopes.shape[1] == 1 else slopes)
        return cls([(np.ones(len(part), bool), part) for part in parts])


DualPoint = CorrectedSlopes | GivenSlopes | None


@dataclass(frozen=True)
class Certificate:
    cost: float  # on all rows
    gap: float  # the minimum is no lower than cost - gap
    allowed: float
    ceiling: float  # no point above this cost passes

    @property
    def converged(self) -> bool:
        return self.gap <= self.allowed and self.cost <= self.ceiling

    @property
    def lower_bound(self) -> float:
        return self.cost - self.gap

    def with_bound_of(self, other: "Certificate") -> "Certificate":
        """A convex cost's lower bound holds wherever it was found."""
        rise = self.cost - other.cost
        gap = max(other.gap + (0.0 if abs(rise) <= 8 * EPSILON * abs(self.cost) else rise), min(other.gap, -rise), 0.0)
        return replace(self, gap=gap) if gap < self.gap else self


class Tangents(NamedTuple):
    """Means over all rows. The arrays are laid out like the parameters."""

    loss: float
    gradient: Array  # G
    fenchel_gap: float
    size: Array  # about |a z|
    slack: Array  # in G


def certify(baseline: Baseline, penalty: Penalty, params: Array, dual_point: DualPoint = None) -> Certificate:
    """`baseline` holds the data and the loss. `params` are for the shifted columns, output by output."""
    data, loss, line = baseline.data, baseline.loss, baseline.data.line(params)
    with np.errstate(all="ignore"):
        if isinstance(dual_point, CorrectedSlopes) and dual_point.is_slight and not dual_point.width:
            own = _weak_duality(baseline, penalty, params, _own_tangents(data, loss, line), is_suggested=True)
            if own.converged:
                return own
        return _weak_duality(baseline, penalty, params, _tangents(data, loss, line, dual_point), dual_point is not None)


def _weak_duality(
    baseline: Baseline, penalty: Penalty, params: Array, tangents: Tangents, is_suggested: bool
) -> Certificate:
    mean_loss, gradient, fenchel_gap, size, slack = tangents
    charge, height = penalty.value(params), baseline.height(params, mean_loss)

    # Within the slack, G counts as what the penalty's own slope would balance.
    below, above = penalty.subdifferential(params)
    ridge, balancing = penalty.l2 * params, -gradient
    wanted = clipped(clipped(balancing, ridge + below, ridge + above), balancing - slack, balancing + slack)
    # Shrinking all slopes toward 0 brings G within the penalty's reach. A Fenchel gap is convex in its slope.
    kept, reached = penalty.within_reach(wanted)
    level = baseline.above_perfect(height, mean_loss)
    gap = level + penalty.fenchel_gap(params, 0 * params)
    if kept > 0 and (baseline.convex or is_suggested):  # a level slope may be a plateau's
        if kept < 1:
            fenchel_gap = kept * fenchel_gap + (1 - kept) * (height if baseline.loss.fades else level)
        gap = np.fmin(gap, fenchel_gap + penalty.fenchel_gap(params, reached))

    # Parameters so large that their rounding drowns the cost prove nothing about it.
    drowned = (EPSILON * size + abs(wanted + gradient)).dot(abs(params - baseline.constant))
    proven = drowned <= MOST_ROUNDING * baseline.constant_height and penalty.allows(params)
    if not (proven and math.isfinite(mean_loss + charge) and gap >= 0):
        gap = math.inf
    constant_is_allowed = penalty.allows(baseline.constant)
    height = min(height + charge, baseline.constant_height if constant_is_allowed else math.inf)
    allowed = baseline.allowed(height) if math.isfinite(height) else 0.0
    ceiling = baseline.cost + allowed + 64 * EPSILON * abs(baseline.cost) if constant_is_allowed else math.inf
    return Certificate(mean_loss + charge, float(gap), allowed, ceiling if baseline.convex else math.inf)


def _own_tangents(data: Data, loss: Loss, line: LinearPredictor) -> Tangents:
    """From the point's own pass. It gives only the mean of |a|, so each use of |a z| gets a safe bound."""
    sums = data.all.sums(line, loss.smoothed(0.0))
    mean_size = np.full(len(line.table), sums.slope_sizes)[:, None]
    slack = _slack(line, mean_size * appended(data.usual_cells[:-1], 1.0))
    largest_size = mean_size * (data.largest_cells + data.usual_cells)
    return Tangents(float(sums.loss), sums.gradient.ravel(), float(sums.fenchel_gap), largest_size.ravel(), slack)


def _tangents(data: Data, loss: Loss, line: LinearPredictor, dual_point: DualPoint) -> Tangents:
    size = rounding = zeros = np.zeros(line.table.shape)
    if isinstance(dual_point, GivenSlopes) and len(dual_point.by_block) == len(data.rows.sizes):
        works = [
            partial(_with_slopes, line, loss.smoothed(0.0), data.compiled, *given) for given in dual_point.by_block
        ]
        mean_loss, fenchel_gap, gradient, size, _ = (part / data.weight for part in add_up(data.rows.map_each(works)))
    elif isinstance(dual_point, CorrectedSlopes) and dual_point.rows in (data.all, data.sample, data.probe):
        loss = loss.smoothed(dual_point.width)
        mean_loss, gradient, fenchel_gap, *_ = data.all.sums(line, loss)
        corrected = dual_point.rows.rows.reduce(partial(_corrected, line, loss, data.compiled, dual_point.changes))
        of_these, change, size, rounding = (part / data.weight for part in corrected)
        gradient, fenchel_gap = gradient + change, of_these + (0.0 if dual_point.rows is data.all else fenchel_gap)
    else:
        mean_loss, gradient, fenchel_gap, *_ = data.all.sums(line, loss.smoothed(0.0))
    size, rounding = _with_usual_cells(data, size + zeros), _with_usual_cells(data, rounding + zeros)
    slack = _slack(line, size) + rounding.ravel()
    return Tangents(float(mean_loss), gradient.ravel(), float(fenchel_gap), size.ravel(), slack)


def _with_usual_cells(data: Data, means: Array) -> Array:
    """`means` are of z times something, so their last column has the mean of that alone."""
    sizes = abs(means)
    return sizes + sizes[:, -1:] * data.usual_cells


def _slack(line: LinearPredictor, size: Array) -> Array:
    """Each cell may change by a share of its own size or of its column's usual one."""
    slack = CELL_ROUNDING * size
    if line.shift is not None:  # a cell's own last digit was rounded before the shift
        slack[:, :-1] += size[:, -1:] * (EPSILON * abs(line.shift))
    return slack.ravel()


def _corrected(
    line: LinearPredictor, loss: Loss, compiled: bool, changes: Callable[..., tuple[Array, Array]], block: Block
) -> tuple[Any, ...]:
    """Sums of the Fenchel gap, and of z times each of: the change of slope, the slope's size, and its rounding."""

    def of_piece(piece: Block) -> tuple[Any, ...]:
        Z = shifted(piece.X, line.shift, compiled)
        p, xp = predictions(piece, Z, line.table), namespace(piece.y)
        change, fenchel_gap = loss.correct_slope(piece.y, p, *changes(piece, Z))
        own = loss.slope(piece.y, p)
        size = abs(own + change) + 0.05 * abs(own)  # G was summed before the change, and rounded then
        rounding = (
            xp.minimum(loss.slope_rounding(piece.y, p) + 0 * p, MOST_SLOPE_ROUNDING * size) if loss.kinked else None
        )
        return _summed(piece, Z, fenchel_gap, change, size, rounding)

    with np.errstate(all="ignore"):
        return add_up(map(of_piece, block.split(rows_at_once(block, line, compiled=False))))


def _with_slopes(
    line: LinearPredictor, loss: Loss, compiled: bool, which: Array, slopes: Array, block: Block
) -> tuple[Any, ...]:
    """Sums of the loss and the Fenchel gap, and of z times each of: the slope, its size, and its rounding."""
    which, slopes, xp = beside(block.y, which.astype(bool)), beside(block.y, slopes), namespace(block.y)
    cost, gradient = sums_without(which, block, line, loss, compiled)
    parts: list[tuple[Any, ...]] = [(cost, 0.0, gradient, 0.0, 0.0)]
    given, first = block if xp.all(which) else block.take(xp.nonzero(which)[0]), 0
    with np.errstate(all="ignore"):
        for piece in given.split(piece_rows(block)) if xp.any(which) else ():
            Z = shifted(piece.X, line.shift, compiled)
            p = predictions(piece, Z, line.table)
            values, own = loss.value_and_slope(piece.y, p)
            change, first = slopes[first : first + len(p)] - own, first + len(p)
            change, fenchel_gap = loss.correct_slope(piece.y, p, xp.where(xp.isnan(change), 0.0, change), 0 * p)
            sums = _summed(piece, Z, fenchel_gap, own + change, abs(own + change), None)
            parts.append((float(weighted(piece, values).sum()), *sums))
    return add_up(parts)


def _summed(piece: Block, Z: Matrix, fenchel_gap: Array, *each: Array | None) -> tuple[Any, ...]:
    sums = (0.0 if values is None else apply_transposed(Z, weighted(piece, values)) for values in each)
    return float(weighted(piece, fenchel_gap).sum()), *sums
