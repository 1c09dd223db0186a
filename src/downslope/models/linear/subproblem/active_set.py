"""The minimum of a quadratic model under l1 or bounds, by an active set.

Once it is guessed which parameters rest at a kink or a bound, the penalty on the others is smooth, and one solve gives
their minimum. Each round searches toward it, leaves behind whatever meets a kink or a bound, and mends the guess.
"""

from typing import NamedTuple, Protocol

import numpy as np

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.models.linear import policy
from downslope.models.linear.hessian.elimination import ArrowHessian
from downslope.models.linear.hessian.factoring import SMALLEST
from downslope.models.linear.hessian.matrix import Solve
from downslope.models.linear.subproblem.model import NewtonStep, penalty_rise
from downslope.models.linear.subproblem.selection import largest
from downslope.models.linear.subproblem.symmetry import NO_GROUPS, lowest_equivalent, with_one_held

STIFFENING = 1e-13  # of the diagonal, so that columns which repeat each other can be solved for
MOST_ROUNDS_BY_PRODUCTS = 4
CUT_SHORT = 0.01  # of a step
FIRST_DAMPING = 1e-3
UNDAMPED_ROUNDS = 20  # the last ones, since the minimum may truly lie far along a flat direction


class Solvable(Protocol):
    """A Hessian, as the subsolvers see it."""

    diagonal: Array
    is_matrix: bool

    def multiply(self, vector: Array) -> Array: ...

    def solver(self, ridge: Array, among: Array, tolerance: float) -> Solve: ...


class Move(NamedTuple):
    params: Array  # where it ends
    move: Array
    gradient_change: Array
    gain: float
    is_whole: bool  # whether no parameter met a kink or a bound
    length: float  # as a share of the step


def active_set(
    hessian: Solvable,
    penalty: Penalty,
    params: Array,
    gradient: Array,
    tolerance: float,
    polish: bool = False,
    groups: Array = NO_GROUPS,
    may_enter: bool = True,
) -> NewtonStep:
    """`tolerance` is the solves'. With `polish`, exact ones follow if a matrix's stiffening has held the step back.

    `groups` are those of softmax's symmetry. Unless they `may_enter`, parameters that are at rest stay there.
    """
    start, direction, decrement = params, np.zeros_like(params), 0.0
    unit = 1 / np.sqrt(hessian.diagonal + penalty.l2 + SMALLEST)
    slopes, in_use = penalty.least_subgradient(params, gradient), penalty.differentiable(params)
    damping, damped_diagonal = 0.0, _diagonal_of_blocks(hessian)
    most_rounds = policy.MOST_ACTIVE_SET_ROUNDS if hessian.is_matrix else MOST_ROUNDS_BY_PRODUCTS
    for rounds_left in range(most_rounds, 0, -1):
        ridge = penalty.l2 + damping * damped_diagonal if damping else penalty.l2
        violation = np.where(in_use, np.inf, abs(slopes) * unit)
        entering = largest(np.where(in_use | (not may_enter), 0.0, violation), max(10, int(in_use.sum())))
        while True:
            moving = with_one_held(in_use | entering, penalty, violation, groups)
            step = -hessian.solver(ridge, moving, tolerance)(slopes)
            uphill = entering & moving & (step * slopes >= 0)
            if not uphill.any():
                break
            entering = entering & ~uphill
        moved = projected_search(hessian, penalty, params, slopes, step)
        if moved is not None:
            moved = _with_symmetry_settled(moved, penalty, groups)
            params, gradient = moved.params, gradient + moved.gradient_change
            direction, decrement = direction + moved.move, decrement + moved.gain
            slopes, in_use = penalty.least_subgradient(params, gradient), penalty.differentiable(params)
        some_will_enter = may_enter and slopes[~in_use].any()
        was_damped = damping > 0
        damping = _next_damping(damping, moved) if len(damped_diagonal) and rounds_left > UNDAMPED_ROUNDS else 0.0
        if was_damped:
            continue
        if moved is None or (moved.is_whole and (moved.gain <= 1e-12 * decrement or not some_will_enter)):
            held_back = STIFFENING * float(hessian.diagonal @ direction**2) >= 1e-6 * decrement
            if not (polish and tolerance and held_back):
                break
            tolerance = 0.0
    return NewtonStep(np.where(in_use, direction, params - start), params, decrement)


def _diagonal_of_blocks(hessian: Solvable) -> Array:
    """With 0 for the border, and empty if nothing is eliminated. Where all columns are alike, damping only hinders."""
    if not isinstance(hessian, ArrowHessian):
        return np.zeros(0)
    return hessian.diagonal * hessian.arrow.partition.in_blocks[hessian.kept]


def _next_damping(damping: float, moved: Move | None) -> float:
    """Levenberg and Marquardt's, as a share of the diagonal.

    One nearly singular block gives a huge step, which a kink cuts short for all blocks. Undamped, each round would
    then leave only one parameter behind.
    """
    if moved is None or moved.is_whole:
        return 0.0
    if moved.length <= CUT_SHORT:
        return max(10 * damping, FIRST_DAMPING)
    return damping / 10 if moved.length == 1 else damping


def _with_symmetry_settled(moved: Move, penalty: Penalty, groups: Array) -> Move:
    params = lowest_equivalent(penalty, moved.params, groups)
    if np.array_equal(params, moved.params):
        return moved
    further, gain = params - moved.params, max(-penalty_rise(penalty, moved.params, params), 0.0)
    return Move(
        params,
        moved.move + further,
        moved.gradient_change + penalty.l2 * further,
        moved.gain + gain,
        False,
        moved.length,
    )


def projected_search(hessian: Solvable, penalty: Penalty, params: Array, slopes: Array, step: Array) -> Move | None:
    """Along `step`, with each parameter stopping where its smooth piece of the penalty ends. None if nothing gains."""
    low, high = penalty.smooth_piece(params, np.sign(step))
    end = np.where(step > 0, high, low)
    reaches_end = np.divide(end - params, step, out=np.full(len(step), np.inf), where=step != 0)
    first_end = reaches_end.min(initial=np.inf)  # up to here the model is smooth, so it must fall
    longer = [length for length in (1.0, 0.5, 0.25, 0.1, 0.01) if length > first_end]
    for length in [*longer, min(first_end, 1.0)]:
        stopped = reaches_end <= length
        move = np.where(stopped, end - params, length * step)
        change = hessian.multiply(move) + penalty.l2 * move
        gain = -float(move @ (slopes + change / 2))
        if gain > 0:
            return Move(
                np.where(stopped, end, np.clip(params + move, low, high)), move, change, gain, first_end > 1, length
            )
    return None
