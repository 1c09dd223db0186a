"""Softmax's symmetry: adding the same to all of a column's coefficients changes no loss, so its Hessian is flat there.

Under l1 or bounds only the penalty decides that direction, and no solve could. So the subsolvers settle it apart.
`groups` holds places among the parameters, with a line for each output and a column for each such set.
"""

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.costs import Penalty

NO_GROUPS = np.zeros((1, 0), int)


def lowest_equivalent(penalty: Penalty, params: Array, groups: Array) -> Array:
    """With each group's median at 0, or as near as its bounds allow, unless that raises the penalty."""
    if not groups.size:
        return params
    table, own = params[groups], penalty[groups]
    lower, upper = np.sort(table, axis=0)[[(len(table) - 1) // 2, len(table) // 2]]
    medians = np.where(abs(lower) < abs(upper), lower, upper)
    moved = own.clip(table - np.clip(medians, (table - own.high).max(axis=0), (table - own.low).min(axis=0)))
    rise = own.l2 * (moved**2 - table**2) / 2 + own.l1 * (abs(moved) - abs(table))
    rounding = 8 * EPSILON * own.l1 * abs(table)  # between two medians l1 is level
    params = params.copy()
    params[groups] = np.where((rise - rounding).sum(axis=0) <= 0, moved, table)
    return params


def with_one_held(moving: Array, penalty: Penalty, priority: Array, groups: Array) -> Array:
    """`moving`, less the one of lowest priority in each group that would move whole with no ridge to curve it."""
    if not groups.size:
        return moving
    whole = groups[:, (moving & (penalty.l2 == 0))[groups].all(axis=0)]
    moving = moving.copy()
    moving[whole[priority[whole].argmin(axis=0), np.arange(whole.shape[1])]] = False
    return moving
