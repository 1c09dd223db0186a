"""What a rule does to a sparse column's parameter during the steps in which no row has that column."""

import numpy as np

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.descent import PureRule


def idle_steps(rule: PureRule, penalty: Penalty, rate: float, most: int) -> tuple[Array, Array] | None:
    """Their effect, exactly, for each number of steps up to `most`; None where the rule and penalty allow no shortcut.

    A linear rule multiplies a parameter and its memory by the same matrix at every such step, so k steps are that
    matrix's kth power. If they only multiply the parameter by a, their proximal steps add up to one that is
    1 + a + a² + ... times as long: the parameter heads for 0 all the while, and stops there or at a wall.
    """
    l2 = penalty.l2.max(initial=0.0)
    if rule.linear == "never" or (l2 and rule.linear != "always") or not np.allclose(penalty.l2, l2, 1e-14, 0):
        return None
    params, memory = np.eye(2)[0], (np.eye(2)[1],)[: len(rule.memory)]
    with np.errstate(all="ignore"):
        params, _, memory = rule.update(params, l2 * rule.ahead(params, memory), rate, 1, memory)
    matrix = np.array([params, *(memory or [[0.0, 1.0]])])
    only_shrinks = matrix[0, 0] > 0 and matrix.ravel()[1:].tolist() == [0, 0, 1]
    stable = np.isfinite(matrix).all() and abs(np.linalg.eigvals(matrix)).max() <= 1 + 1e-9
    if not (stable and (penalty.is_smooth or only_shrinks)):
        return None
    powers = np.eye(2)[None]
    while len(powers) <= most:
        powers = np.concatenate([powers, (powers.reshape(-1, 2) @ (powers[-1] @ matrix)).reshape(-1, 2, 2)])
    return powers.reshape(-1, 4), np.append(0.0, np.cumsum(powers[:-1, 0, 0]))
