"""What standard errors need to know of a user's loss, found from its values."""

from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.inference.linearisation import Linearisation, each_block
from downslope.models.linear.objective import Measured
from downslope.models.linear.passes import predicted
from downslope.models.linear.problem import LinearProblem
from downslope.rows import Block, Rows, add_up

HALVINGS = 6
GROWTH = 4.0  # over so many halvings a kink's curvature grows 32 times at least, and a smooth loss's not at all
BEYOND_CHANCE = 3.0  # standard errors
EVEN = 1e-6  # the relative variance of a curvature that is the same in every row


def is_smooth(problem: LinearProblem, point: Measured) -> bool:
    """Closes in on the sharpest bend near each probed row's prediction, and sees whether its curvature settles."""
    rows, loss, width = problem.data.probe_with_extremes, problem.loss, problem.baseline.scale
    p = predicted(rows, problem.data.line(point.params), compiled=False)
    curvatures = []
    for _ in range(2 * HALVINGS + 1):
        grid = p + width * np.linspace(-2, 2, 9)[:, None]
        values = np.array([loss.value(rows.y, at) for at in grid])
        bends = abs(values[:-4] + values[4:] - 2 * values[2:-2])
        bends = np.where(bends > 1e-11 * abs(values).max(axis=0), np.nan_to_num(bends, posinf=0.0), 0.0)
        p = grid[2 + bends.argmax(axis=0), np.arange(len(p))]
        curvatures.append(bends.max(axis=0) / width**2)
        width /= 2
    return bool(curvatures[-1].sum() <= GROWTH * curvatures[HALVINGS].sum() > 0)


def dispersion(fit: Linearisation, rows: Rows, counts: Array | None) -> tuple[float, float]:
    """The slopes' variance for each unit of curvature, and its degrees of freedom.

    It is 1 for a negative log-likelihood, which the loss is taken for unless the rows say otherwise. One whose
    curvature is the same everywhere is least squares, whose noise is always estimated.
    """
    squares, curvatures, squared_curvatures, squared_excess = add_up(each_block(rows, partial(_sums, fit), counts))
    is_even = squared_curvatures * fit.n <= (1 + EVEN) * curvatures**2
    if not is_even and (squares - curvatures) ** 2 <= BEYOND_CHANCE**2 * squared_excess:
        return 1.0, np.inf
    return squares / curvatures * fit.n / (fit.n - fit.rank), fit.n - fit.rank


def _sums(fit: Linearisation, block: Block, counts: Array | None) -> tuple[Array, ...]:
    sums = np.zeros(4)
    for rows in fit.residuals(block, counts):
        squares, curvatures = rows.slopes**2, fit.loss.curvature(rows.piece.y, rows.p)
        each = np.array([squares, curvatures, curvatures**2, rows.weights * (squares - curvatures) ** 2])
        sums += each @ (rows.counts * rows.weights)
    return tuple(sums)
