"""Single precision for a search's first steps, where matrix products are most of a pass. No proof ever uses it."""

from dataclasses import fields

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.models.linear.objective import LinearObjective, Measured
from downslope.models.linear.passes import MANY_OUTPUTS, Line
from downslope.models.linear.problem import LinearProblem
from downslope.rows.tensors import TensorRows

SINGLE_EPSILON = float(np.finfo(np.float32).eps)
WIDEST_RANGE = 1e12  # of the columns' sizes from 1, so that no product leaves the range of single precision


class _SingleObjective(LinearObjective):
    def line(self, params: Array) -> Line:
        line = super().line(params)
        return line._replace(table=line.table.astype(np.float32))


def in_single_precision(problem: LinearProblem) -> LinearObjective | None:
    """None where it would save nothing, or where the columns' sizes are out of its range."""
    data = problem.data
    in_products = data.compiled and not data.rows.sparse and problem.loss.outputs >= MANY_OUTPUTS
    if not in_products or isinstance(data.rows, TensorRows) or problem.loss.opaque:
        return None
    if data.sizes.max() > WIDEST_RANGE or data.sizes[problem.movable].min(initial=1.0) < 1 / WIDEST_RANGE:
        return None
    exact = problem.objective()
    return _SingleObjective(*(getattr(exact, field.name) for field in fields(exact)))


def single_rounding(problem: LinearProblem, point: Measured) -> float:
    """A gain that its rounding could hide. Each row's loss is off by a share of the blur, in no common direction."""
    blur = SINGLE_EPSILON * (1 + problem.blur(point.params) / EPSILON)
    return float(10 * blur * np.sqrt(problem.height(point) / problem.data.counted_rows))
