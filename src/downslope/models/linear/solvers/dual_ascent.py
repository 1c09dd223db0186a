"""An SVM or a quantile under l2 on many columns, where Newton's steps are costly and each settles few rows."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from downslope.arrays import Array
from downslope.jit.compiled import can_compile
from downslope.models.linear import policy
from downslope.models.linear.certificate import GivenSlopes
from downslope.models.linear.pieces import shifted
from downslope.models.linear.problem import LinearProblem, Proposal
from downslope.models.linear.solvers.interior_point import weighted_corners

METHOD = "ascent on the dual, a row at a time"


def suits_dual(problem: LinearProblem) -> bool:
    data, rows, loss = problem.data, problem.data.rows, problem.loss
    if not (data.in_memory and loss.cornered):
        return False
    penalty = problem.penalty[np.tile(np.append(~data.constant, False), loss.outputs)]
    bounded = (penalty.low > -np.inf).any() or (penalty.high < np.inf).any() or problem.penalty.low.max() > 0
    if data.all.eliminated() and not problem.wide:
        return False
    if not penalty.l2.all() or bounded or problem.penalty.high.min() < 0:
        return False
    if not rows.sparse and rows.n_values > policy.MOST_DUAL_COPIED:
        X = data.all.block.X
        if not (X.flags.c_contiguous and X.dtype in (np.float32, np.float64)):
            return False
    count = int((~data.constant).sum())
    if not loss.kinked and rows.n_rows > 3 * count:  # Newton needs few steps
        return False
    many_columns = problem.wide or count >= max(policy.DUAL_FROM_COLUMNS, rows.n_rows / 10)
    return rows.n_rows > policy.DUAL_FROM_ROWS and many_columns and can_compile()


def dual_ascent(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """Sweeps over the rows for as long as they close the gap."""
    from downslope.models.linear.kernels.dual import Dual, RowSlopes, SweptRows

    data, objective, outputs = problem.data, problem.objective(), problem.loss.outputs
    block, size = data.all.block._replace(weights=data.all.block.row_weights()), data.rows.n_columns + 1
    centre = np.zeros(size - 1)  # the swept rows are the shifted ones less this: uncentred, all would pull one way
    if data.rows.sparse:
        Z = shifted(block.X, data.shift)
        swept = SweptRows.of(Z.as_sparse() if data.rows.layout else Z, centre)
    else:
        mean = data.columns.mean * data.has_intercept
        swept, centre = SweptRows.of(block.X, mean), mean if data.shift is None else mean - data.shift
    intercepts = params.reshape(outputs, -1)[:, -1]  # the sweeps' own count from these
    duals = [
        Dual(
            swept,
            RowSlopes(np.zeros(len(at)), lowest, highest, at - intercepts[k], softness),
            problem.penalty[k * size : (k + 1) * size],
            data.has_intercept,
        )
        for k, (at, lowest, highest, softness) in enumerate(weighted_corners(problem.loss, block, data.weight))
    ]
    lowest, bound, gaps = objective.at(params), -np.inf, deque[float](maxlen=policy.DUAL_PATIENCE)
    yield Proposal(lowest, METHOD)
    for passes in range(3, 10_000):  # the fewer rows are left in doubt, the less often all need checking
        for dual in duals:
            dual.improve(passes)
        data.rows.passes += passes + 1
        table = np.array([dual.line for dual in duals])
        table[:, -1] += intercepts - table[:, :-1] @ centre
        lowest = min(lowest, objective.at(table.ravel()), key=lambda point: point.cost)
        slopes = [dual.balanced() for dual in duals]
        if (value := sum(dual.value(own) for dual, own in zip(duals, slopes, strict=True))) > bound:
            bound, best = value, np.transpose(slopes) * data.weight / block.weights[:, None]
        gaps.append(lowest.cost - bound)
        worth_proof = gaps[-1] <= problem.aim(problem.height(lowest))
        yield Proposal(lowest, METHOD, GivenSlopes.of_all(data.rows, best) if worth_proof else None)
        if len(gaps) == gaps.maxlen and not 0 < gaps[-1] < 2 / 3 * gaps[0]:
            return
