"""Whether a curve does better than a constant, by more than its parameters would gain on noise."""

from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.models.curve.objective import Measured
from downslope.models.curve.problem import CurveProblem
from downslope.models.linear import best_constant
from downslope.rows import Block


def beats_constant(problem: CurveProblem, point: Measured) -> bool:
    """By Akaike's criterion, n log(height) + 2 parameters. A search among n places gains about 2 log n more."""
    n_rows = max(problem.all.rows.n_rows, problem.all.weight)
    movable = problem.box.movable
    by_chance = 2 * max(movable.sum() - 1, 0) + 2 * np.log(n_rows) * (movable & ~problem.curve.linear).any()
    to_beat = problem.height(point) * np.exp(by_chance / n_rows)
    if problem.block.offset is None and 2 * to_beat < problem.constant_height:  # the sample leaves no doubt
        return True
    constant = best_constant(problem.all.rows, problem.loss)
    if constant is None:
        return True
    (total,) = problem.all.rows.reduce(partial(_total_loss, problem.loss, constant))
    return bool(to_beat < total / problem.all.weight - problem.perfect)


def _total_loss(loss: Loss, constant: Array, block: Block) -> tuple[float]:
    block = block.counted()
    p = constant + (np.zeros(len(block.y)) if block.offset is None else block.offset)
    return (float(block.row_weights() @ loss.value(block.y, p)),)
