"""Solving a loss with corners by the interior point method: on all rows, or on the band of rows near a corner.

The loss is straight on each side of its corner, so the rows that stay on one side add up to one linear term, and only
the band needs rows of its own (Portnoy and Koenker's reduction). A row that crosses over spoils the dual point.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array, namespace, to_numpy
from downslope.costs import Corners, Loss
from downslope.models.footprint import Footprint
from downslope.models.linear import policy
from downslope.models.linear.certificate import GivenSlopes
from downslope.models.linear.data import Subset
from downslope.models.linear.passes import LinearPredictor, predicted, rows_at_once, summed_rows, sums_without, weighted
from downslope.models.linear.problem import LinearProblem, Proposal
from downslope.models.linear.solvers.initial_points import solve_on_samples
from downslope.models.linear.solvers.interior_point import (
    Inside,
    RowMap,
    among_all_columns,
    interior_point,
    weighted_corners,
)
from downslope.models.linear.solvers.second_order import newton, sample_ratio
from downslope.rows import Block, stack

POLISHED = 1e-7  # of the aim
HOPELESS = 10  # times the constant's height: a gap that grows so wide shows that a band has no minimum


class Band(NamedTuple):
    rows: Subset
    targets: Block  # of those rows, on the host
    near: Array  # (rows, outputs): whether each is in doubt
    linear: Array  # as a table: the mean of slope times row over the others
    marks: list[Array]  # for each block of all rows, which of its rows these are


def on_all_rows(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    data, objective = problem.data, problem.objective()
    if not Footprint(row_outputs=data.rows.n_rows * problem.loss.outputs).fits:
        return
    targets = stack(list(data.rows.map(_targets)))
    near = np.repeat((targets.weights > 0)[:, None], problem.loss.outputs, axis=1)
    marks = [np.ones(size, bool) for size in data.rows.sizes]
    band = Band(data.all, targets, near, np.zeros((problem.loss.outputs, data.rows.n_columns + 1)), marks)
    lowest, polish = objective.at(params), problem.polishes(0.5)
    method, proven_at = "an interior point method on all rows", math.inf
    yield Proposal(lowest, method)
    for found, gap, dual_point in _solved(problem, band, params):
        point = objective.at(found)
        aim = problem.aim(problem.height(point))
        lowest = point if point.cost <= lowest.cost + min(gap, POLISHED * aim) else lowest
        finest = aim * (POLISHED if polish else 0.5 if problem.penalty.is_smooth else 1e-3)  # to tell which rest at 0
        worth_proof = gap <= min(aim / 2, 1e-3 * proven_at) or gap <= finest
        proven_at = gap if worth_proof else proven_at
        yield Proposal(lowest, method, dual_point() if worth_proof else None, polishing=gap > finest)
        if gap <= 0.01 * POLISHED * aim:
            return


def suits_band(problem: LinearProblem) -> bool:
    """With no sample to open on, it pays where the curvature of all rows is most of a step's work."""
    rows, size = problem.data.rows, problem.factored_size
    has_dense_gram = not rows.sparse or bool(rows.layout and rows.layout.implicit)
    costly = size >= policy.BAND_FROM_COLUMNS and has_dense_gram and not problem.wide and problem.penalty.is_smooth
    return bool(problem.samples) or (costly and rows.n_rows >= policy.BAND_FROM_ROWS * size)


def on_a_band(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """Newton's steps on the smoothed loss show where the minimum is, well enough to tell the rows near a corner."""
    start = solve_on_samples(problem, params)
    if start is None:
        return
    sample, width = start.objective.rows, start.objective.width
    method = "Newton's steps on the smoothed loss"
    objective, size = problem.objective(width=width), problem.movable.sum()
    for steps, iterate in enumerate(newton(problem, objective, start.point.params, sample, start.model.curvature)):
        yield Proposal(iterate.point, method)
        move = math.sqrt(2 * abs(iterate.step.decrement) / (iterate.model.curvature.mean or 1e-300))
        if move * math.sqrt(size) <= policy.BAND_FROM_MOVE * width or steps >= policy.BAND_TRIES:
            break
    else:
        return
    expected, aim = iterate.step.target, problem.aim(problem.height(iterate.point))
    # The step's own error is a small part of its length, so the farther it moves a row, the more that is in doubt.
    within_width = max(iterate.model.curvature.curved_rows * sample_ratio(iterate), 1.0)
    reach = max(policy.BAND_REACH * width, 0.7 * move, min(policy.FEWEST_IN_BAND * size / within_width, 1.0) * width)
    anchors = [expected - iterate.step.direction / 3, expected + iterate.step.direction / 3]
    wanted = aim * (0.3 if problem.penalty.is_smooth else 1e-3)
    for _ in range(policy.BAND_TRIES):
        if (band := find_band(problem, anchors, reach)) is None:
            return
        for found, gap, dual_point in _solved(problem, band, expected):
            if gap <= wanted:
                given = dual_point()
                if gap > 1e-3 * wanted and _leaves_range(problem.loss, band, given):
                    continue  # one more step mends that. It is no sign that a row has crossed over
                method = f"an interior point method on the {band.rows.rows.n_rows:,} rows nearest the kink"
                yield Proposal(problem.objective().at(found), method, given)
                anchors.append(found)
                break
            if gap > HOPELESS * problem.baseline.constant_height:  # as where a level's rows all lie outside
                break
        reach *= 2


def _leaves_range(loss: Loss, band: Band, given: GivenSlopes) -> bool:
    """Whether some slope is steeper than the loss ever is. The certificate would cut it, and lose the balance."""
    slopes = np.concatenate([own for _, own in given.by_block])
    corners = loss.corners(band.targets.y, np.zeros(slopes.shape))
    return bool(((slopes < corners.lowest) | (slopes > corners.highest)).any())


def find_band(problem: LinearProblem, anchors: list[Array], reach: float) -> Band | None:
    """The rows within `reach` of a corner at any anchor, or on different sides of it at two. None if they are many."""
    data, lines = problem.data, problem.data.line(np.concatenate(anchors))
    most = policy.MOST_IN_UNSAMPLED_BAND if data.in_memory and not problem.samples else policy.MOST_IN_BAND
    parts = list(data.rows.map(partial(_split, lines, problem.loss, reach, most, data.compiled)))
    if any(part is None for part in parts):
        return None
    blocks, nears, sums, marks = zip(*parts, strict=True)
    block, near = stack(list(blocks)), np.concatenate(nears)
    if not len(block.y):
        return None
    linear = np.sum(sums, axis=0)
    if problem.loss.outputs > 1:  # a row that is in doubt for one class is settled for the others
        line = data.line(anchors[0])
        slopes = weighted(block, problem.loss.slope(block.y, predicted(block, line, data.compiled)) * ~near)
        linear = linear + summed_rows(block, line.shift, slopes, data.compiled)
    return Band(Subset.of(block, compiled=data.compiled), _targets(block), near, linear / data.weight, list(marks))


def _split(
    lines: LinearPredictor, loss: Loss, reach: float, most: float, compiled: bool, block: Block
) -> tuple[Any, ...] | None:
    """The band's rows, what is in doubt for each, the others' gradient, and which they are."""
    xp, parts = namespace(block.y), []
    for piece in block.split(rows_at_once(block, lines, compiled)):
        p = predicted(piece, lines, compiled).T
        p = p if loss.outputs == 1 else xp.permute_dims(xp.reshape(p, (-1, loss.outputs, len(piece.y))), (0, 2, 1))
        at = loss.corners(piece.y, p[0]).at
        parts.append((xp.max(p, axis=0) >= at - reach) & (xp.min(p, axis=0) <= at + reach))
    near = xp.reshape(xp.concat(parts), (len(block.y), -1))
    near = near if block.weights is None else near & (block.weights > 0)[:, None]
    mark = near[:, 0] if loss.outputs == 1 else xp.any(near, axis=1)
    places = xp.nonzero(mark)[0]
    if len(places) > 100 + most * len(block.y) * loss.outputs:
        return None
    # Summed just as the certificate will, so that the two agree to the last digit.
    others = sums_without(mark, block, lines._replace(table=lines.table[: loss.outputs]), loss, compiled)[1]
    return block.take(places).on_host(), to_numpy(near[places]), others, to_numpy(mark)


def _targets(block: Block) -> Block:
    y, weights, *others = map(to_numpy, block[1:])
    return Block(None, y, np.ones(len(y)) if weights is None else weights, *others)


def _solved(
    problem: LinearProblem, band: Band, params: Array
) -> Iterator[tuple[Array, float, Callable[[], GivenSlopes]]]:
    """The parameters, the gap and what gives the dual point, for all outputs, which step side by side."""
    (outputs, size), runs = band.linear.shape, {}
    if not band.near.any(axis=0).all():
        return
    for k, corners in enumerate(weighted_corners(problem.loss, band.targets, problem.data.weight)):
        near, own = band.near[:, k], slice(k * size, (k + 1) * size)
        rows = RowMap(band.rows, problem.data.shift, near)
        if near.mean() < 0.5 and band.rows is not problem.data.all:
            rows = RowMap(Subset.of(band.rows.block.take(near), compiled=band.rows.compiled), rows.shift, near[near])
        corners = Corners(*(part[near] for part in corners))
        penalty, units = problem.penalty[own], (problem.baseline.scale, problem.data.sizes)
        solver = partial(among_all_columns, problem, rows, penalty)
        runs[k] = interior_point(rows, corners, band.linear[k], penalty, params[own], *units, solver)
    latest: dict[int, Inside] = {}
    while True:
        widest = max((inside.gap for inside in latest.values()), default=0.0)
        behind = [k for k in runs if k not in latest or latest[k].gap >= 0.01 * widest]  # one far ahead waits
        if not behind:  # the widest gap is that of an output which can get no further
            return
        for k in behind:
            if (inside := next(runs[k], None)) is None:
                del runs[k]
            else:
                latest[k] = inside
        if len(latest) < outputs:
            return
        parts = list(latest.values())
        found, gap = np.concatenate([part.params for part in parts]), sum(part.gap for part in parts)
        yield found, gap, partial(_dual_point, band, parts, problem.data.weight)


def _dual_point(band: Band, parts: list[Inside], weight: float) -> GivenSlopes:
    slopes = np.full(band.near.shape, np.nan)
    for k, (near, part) in enumerate(zip(band.near.T, parts, strict=True)):
        slopes[near, k] = part.slopes() * weight / band.targets.weights[near]
    cuts = np.cumsum([np.count_nonzero(mark) for mark in band.marks])[:-1]
    return GivenSlopes(list(zip(band.marks, np.split(slopes[:, 0] if len(parts) == 1 else slopes, cuts), strict=True)))
