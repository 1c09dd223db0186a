"""The step under an L1 penalty: to the bottom of a bowl plus sum(l1 |params|), with exact zeros."""

from typing import Protocol

import numpy as np

from downslope.arrays import Array
from downslope.descent import shrink
from downslope.models.linear.factoring import SMALLEST
from downslope.models.linear.wide import ProductBowl


class Bowl(Protocol):
    diagonal: Array

    def multiply(self, vector: Array) -> Array: ...

    def solve(self, vector: Array, among: Array) -> Array: ...


def steepest_slope(params: Array, gradient: Array, l1: Array) -> Array:
    """The penalised cost's slope in each parameter, on its downhill side. All zero only at the minimum."""
    return np.where(params != 0, gradient + l1 * np.sign(params), shrink(gradient, l1))


def lasso_step(bowl: Bowl, start: Array, gradient: Array, l1: Array) -> tuple[Array, float]:
    """The step, and the fall that it promises.

    Once each parameter's sign is guessed the penalty is linear, and one solve gives the bottom. Each round walks
    toward it, leaving at zero whatever would change sign, and then mends the guess.
    """
    params, fall = start, 0.0
    for _ in range(500):
        slopes = steepest_slope(params, gradient, l1)
        signs = np.where(params != 0, np.sign(params), -np.sign(slopes)) * (l1 > 0)
        in_use = (params != 0) | (l1 == 0)
        entering = _most_urgent(~in_use * abs(slopes) / np.sqrt(bowl.diagonal + SMALLEST), max(10, int(in_use.sum())))
        while True:
            step = -bowl.solve(slopes, in_use | entering)
            backwards = entering & (step * signs <= 0)
            if not backwards.any():
                break
            entering = entering & ~backwards

        walked = _walk(bowl, params, slopes, signs, step)
        if walked is None:
            break
        following, pushed, gain, whole = walked
        params, gradient, fall = following, gradient + pushed, fall + gain
        if whole and (gain <= 1e-12 * fall or not steepest_slope(params, gradient, l1)[params == 0].any()):
            break
    return params - start, fall


def _most_urgent(urge: Array, count: int) -> Array:
    return urge > (np.partition(urge, -count - 1)[-count - 1] * (1 - 1e-9) if count < len(urge) else 0.0)


def _walk(
    bowl: Bowl, params: Array, slopes: Array, signs: Array, step: Array
) -> tuple[Array, Array, float, bool] | None:
    """The new parameters, the change of the gradient, the gain, and whether the step was taken whole."""
    shrinking = step * signs < 0
    reaches_zero = np.full(len(step), np.inf)
    reaches_zero[shrinking] = -params[shrinking] / step[shrinking]
    first_zero = reaches_zero.min(initial=np.inf)  # up to here the bowl is exact, so the cost must fall
    for length in [*(length for length in (1.0, 0.5, 0.25, 0.1, 0.01) if length > first_zero), min(first_zero, 1.0)]:
        following = np.where(reaches_zero <= length, 0.0, params + length * step)
        move = following - params
        pushed = bowl.multiply(move)
        gain = -float(move @ (slopes + pushed / 2))
        if gain > 0:
            return following, pushed, gain, first_zero > 1
    return None


def proximal_lasso_step(bowl: ProductBowl, start: Array, gradient: Array, l1: Array) -> tuple[Array, float]:
    """The same for a bowl too large to factor: shrinking steps with momentum (FISTA), restarted when they turn back.

    The intercept follows the coefficients to its own bottom, so that the columns act as if centred.
    """
    count = len(bowl.mean)
    start, l1 = start[:count], l1[:count]
    slope_of_intercept = gradient[-1] if bowl.has_intercept else 0.0
    gradient = gradient[:count] - bowl.mean * slope_of_intercept
    curvatures = bowl.spread + bowl.ridge + SMALLEST

    def with_intercept(move: Array, own: float = 0.0) -> Array:
        return np.append(move, own - bowl.mean @ move) if bowl.has_intercept else move

    params, pushed = start, np.zeros(count)  # pushed: how much the gradient has changed since the start
    ahead, pushed_ahead, streak, first_size = params, pushed, 0, None
    for _ in range(3000):
        following = shrink(ahead - (gradient + pushed_ahead) / curvatures, l1 / curvatures)
        move = following - ahead
        push, size = bowl.multiply(with_intercept(move))[:count], float(move**2 @ curvatures)
        if move @ push > size:  # the bowl is steeper this way than the step allowed for
            curvatures = curvatures * 1.5
            continue
        streak = 0 if (curvatures * move) @ (following - params) < 0 else streak + 1
        momentum = streak / (streak + 3)
        ahead = following + momentum * (following - params)
        params, pushed, pushed_ahead = (
            following,
            pushed_ahead + push,
            (1 + momentum) * (pushed_ahead + push) - momentum * pushed,
        )
        first_size = first_size or size
        bowl.solved = size <= 0.1 * bowl.accuracy * first_size
        if bowl.solved:
            break
    move, own = params - start, -slope_of_intercept / bowl.of_intercept
    fall = -float(move @ (gradient + pushed / 2) + l1 @ (abs(params) - abs(start))) - own * slope_of_intercept / 2
    return with_intercept(move, own), fall
