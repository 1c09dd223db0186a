"""A jump's place, as k in `a + b*(x > k)`, has no slope to follow. So every place between two rows is tried.

As k passes a row, only that row's loss changes. The cost at all places is a running sum of those changes.
"""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from downslope.arrays import Array
from downslope.models.curve.batch import Batch
from downslope.models.curve.problem import CurveProblem, extreme_places
from downslope.models.curve.tree import JUMPING, Node, Variables

LOWEST, STRETCHES = 8, 24  # the places where the linear parameters are refitted: the lowest, and that of each stretch


def with_jumps_moved(problem: CurveProblem, params: Array, started: Array) -> Iterator[Array]:
    """For each way to move a jump, the best that it can do. What has `started` in a valley isn't tried in others."""
    curve = problem.curve
    columns = set(curve.columns)
    nodes = dict.fromkeys(node for node in curve.tree.nodes() if node.operation in JUMPING)
    jumps = [node for node in nodes if node.names & columns and node.names - columns]
    if not jumps:
        return
    many = Batch(problem, problem.many_rows)
    for direction in _directions(problem, jumps, params):
        steps, costs = _profile(many, jumps, params, direction)
        if not len(steps):
            continue
        tried = np.argsort(costs)[:LOWEST].tolist()
        if not started[direction != 0].any():
            stretches = np.array_split(np.arange(len(costs)), min(STRETCHES, len(costs)))
            tried += [stretch[costs[stretch].argmin()] for stretch in stretches]
        candidates = problem.box.clip(params + steps[tried, None] * direction)
        if problem.many_rows is not problem.block:  # the sample picks the one rival that is worth a pass
            heights = Batch(problem, problem.block).projected(candidates)[1]
            candidates = candidates[np.unique([0, heights.argmin()])]
        candidates, heights = many.projected(candidates)
        yield candidates[heights.argmin()]


def _directions(problem: CurveProblem, jumps: list[Node], params: Array) -> Array:
    """Each parameter alone, and each two so that one edge stays, as k up and w down in (x > k)*(x < k + w)."""
    curve, alone = problem.curve, np.eye(len(params))
    ends = problem.block.X[extreme_places(problem.block)]
    steps = 1e-6 * (1 + abs(params))
    directions = [np.zeros((0, len(params)))]
    for jump in jumps:
        places = [j for j, name in enumerate(curve.parameters) if name in jump.names and problem.box.movable[j]]
        directions.append(alone[places])
        moved = _difference(jump, curve.variables(ends, params + steps * alone))
        slopes = (moved - _difference(jump, curve.variables(ends, params))) / steps[:, None]
        for first, second in combinations(places, 2):
            ratios = np.round(slopes[first] / slopes[second], 6)
            directions.append(alone[first] - ratios[np.isfinite(ratios), None] * alone[second])
    return np.unique(np.concatenate(directions), axis=0)


def _profile(batch: Batch, jumps: list[Node], params: Array, direction: Array) -> tuple[Array, Array]:
    """The steps in this direction that end midway between two rows, and the cost after each, but for a constant."""
    curve, moving = batch.curve, direction != 0
    variables = curve.variables(batch.block.X, params)

    def after(steps: Array | float) -> Variables:
        moves = zip(curve.parameters, direction, strict=True)
        return variables | {name: variables[name] + steps * rate for name, rate in moves if rate}

    size = float(abs(params[moving]).max()) or 1.0
    all_crossings, changes = [], []
    for jump in jumps:
        crossings, errors = _crossings(jump, after, 1e-6 * size)
        known = np.isfinite(crossings)
        if not known.any():
            continue
        margin = 1e-11 * (size + abs(crossings)) + 2 * errors
        sides = [curve.tree.value(variables, in_jumps=after(crossings + side)) for side in (-margin, margin)]
        before, beyond = batch.row_heights(np.array(sides))
        all_crossings.append(crossings[known])
        changes.append(np.nan_to_num((beyond - before) * batch.shares, posinf=0.0, neginf=0.0)[known])
    if not changes:
        return np.zeros(0), np.zeros(0)
    crossings, ranks = np.unique(np.concatenate(all_crossings), return_inverse=True)
    costs = np.cumsum(np.bincount(ranks, np.concatenate(changes)))[:-1]
    steps = (crossings[:-1] + crossings[1:]) / 2
    ends = params[moving] + steps[:, None] * direction[moving]
    allowed = ((ends >= batch.box.low[moving]) & (ends <= batch.box.high[moving])).all(axis=1)
    allowed &= np.diff(crossings) > 1e-11 * (size + abs(steps))  # others differ only by rounding
    return steps[allowed], costs[allowed]


def _crossings(jump: Node, after: Callable[[Array | float], Variables], first_step: float) -> tuple[Array, Array]:
    """For each row, the step at which it jumps, by the secant method, and its error. NaN or infinite if none does."""
    here = _difference(jump, after(0.0))
    steps = np.full(len(here), first_step)
    for _ in range(3):
        before = steps
        steps = np.where(here == 0, 0.0, steps * here / (here - _difference(jump, after(steps))))
    return steps, abs(steps - before)


def _difference(jump: Node, variables: Variables) -> Array:
    """It jumps where this is 0."""
    left, *right = (part.value(variables) for part in jump.parts)
    return left - sum(right)
