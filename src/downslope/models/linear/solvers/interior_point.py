"""The sturdy method for a loss with corners: a primal-dual interior point method, with Mehrotra's corrector.

Each row's loss is the most of a (p - at) - softness a² / 2 over a range of slopes a. So is an L1 penalty, and so is a
bound, whose range has no end. The method keeps every a strictly inside its range, with a multiplier for each end, and
drives all the products of slack and multiplier to 0 together. Their sum is the duality gap. It takes 15 to 50 steps
whatever the ties and rare levels, and its slopes are the certificate's dual point.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array, to_numpy
from downslope.costs import Corners, Loss, Penalty
from downslope.models.linear import policy
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian import as_matrices, as_products, fits_matrix
from downslope.models.linear.hessian.matrix import Solve, embedded
from downslope.models.linear.hessian.passes import HessianWeights
from downslope.models.linear.passes import LinearPredictor, combination_of_rows, predicted
from downslope.models.linear.problem import LinearProblem
from downslope.rows import Block

MOST_STEPS = 200
TO_THE_EDGE = 0.9995  # of the way to where a slack or a multiplier would reach 0


class Change(NamedTuple):
    slope: Array
    slack: Array
    multiplier: Array


@dataclass(frozen=True, eq=False)
class Terms:
    """Cornered terms of one kind. The last three have a line for each finite end of the slopes."""

    at: Array
    softness: Any
    slope: Array
    side: Array  # +1 for a highest slope, and -1 for a lowest
    slack: Array  # from the slope to that end
    multiplier: Array

    @classmethod
    def start(cls, corners: Corners, values: Array, reach: Any, product: float) -> "Terms":
        """Well inside the range, with products of about `product`. `reach` is a distance from a corner that matters."""
        at, lowest, highest, softness = corners
        distance = values - at
        if np.isfinite(highest - lowest).all():
            slope = np.where((lowest < 0) & (highest > 0), 0.0, (lowest + highest) / 2)
            side, slack = np.array([[1.0], [-1.0]]), np.array([highest - slope, slope - lowest])
        else:
            side, slack = np.where(np.isfinite(highest), 1.0, -1.0)[None], (product / (abs(distance) + reach))[None]
            slope = np.where(side[0] > 0, highest, lowest) - side[0] * slack[0]
        return cls(at, softness, slope, side, slack, np.maximum(side * distance, 0) + product / slack)

    @property
    def gap(self) -> float:
        return float(np.vdot(self.slack, self.multiplier))

    def curvature(self) -> Array:
        """How much a slope changes with its value, once the multipliers have followed."""
        return 1 / (self.softness + (self.multiplier / self.slack).sum(axis=0))

    def pushes(self, product: float, predictor: Change | None) -> Array | float:
        """What each multiplier should become, if its slack stayed as it is."""
        return 0.0 if predictor is None else (product - predictor.slack * predictor.multiplier) / self.slack

    def misfit(self, values: Array, pushes: Any) -> Array:
        misfit = values - self.at - self.softness * self.slope
        return misfit if isinstance(pushes, float) else misfit - (self.side * pushes).sum(axis=0)

    def change(self, slope: Array, pushes: Any) -> Change:
        slack = -self.side * slope
        return Change(slope, slack, pushes - self.multiplier * (1 + slack / self.slack))

    def moved(self, change: Change, of_slopes: float, of_values: float) -> "Terms":
        return replace(
            self,
            slope=self.slope + of_slopes * change.slope,
            slack=self.slack + of_slopes * change.slack,
            multiplier=self.multiplier + of_values * change.multiplier,
        )


class Inside(NamedTuple):
    params: Array  # with those that belong at a kink or a wall put there
    slopes: Callable[[], Array]  # gives the rows', each times its share of the weight
    gap: float
    unbalanced: Array  # the same slopes, without the solves that make a dual point of them


class RowMap:
    """From one output's parameters to the predictions of the rows that count, and back."""

    def __init__(self, rows: Subset, shift: Array | None, counted: Array) -> None:
        self.rows, self.shift, self.counted = rows, shift, None if counted.all() else counted

    def forward(self, params: Array) -> Array:
        work = partial(_predictions, LinearPredictor(params[None], self.shift), self.rows.compiled)
        p = np.concatenate(list(self.rows.rows.map(work)))
        return p if self.counted is None else p[self.counted]

    def backward(self, values: Array) -> Array:
        return combination_of_rows(self.rows.rows, self.shift, self.spread(values), self.rows.compiled)

    def spread(self, values: Array) -> Array:
        if self.counted is None:
            return values
        spread = np.zeros(len(self.counted))
        spread[self.counted] = values
        return spread


def _predictions(line: LinearPredictor, compiled: bool, block: Block) -> Array:
    return to_numpy(predicted(Block(block.X), line, compiled))


def weighted_corners(loss: Loss, targets: Block, weight: float) -> list[Corners]:
    """For each output: its corners as plain predictions meet them, with slopes that include each row's share."""
    like = np.zeros(len(targets.y) if loss.outputs == 1 else (len(targets.y), loss.outputs))
    corners, shares = loss.corners(targets.y, like), targets.weights / weight
    at, lowest, highest = ((like + part).reshape(len(like), -1).T for part in corners[:3])
    offset = 0.0 if targets.offset is None else targets.offset
    softness = corners.softness / np.maximum(shares, 1e-300)
    lowest, highest = (np.where(shares > 0, end * shares, 0.0) for end in (lowest, highest))
    return [Corners(at[k] - offset, lowest[k], highest[k], softness) for k in range(loss.outputs)]


def interior_point(
    rows: RowMap,
    corners: Corners,
    linear: Array,
    penalty: Penalty,
    params: Array,
    scale: float,
    sizes: Array,
    solver: Callable[[Array, Array], Solve],
) -> Iterator[Inside]:
    """Minimise the rows' cornered terms + linear·θ + the penalty, for one output.

    `scale` is a change of the predictions that matters, and `sizes` are the columns'. `solver` is given each row's
    curvature and each parameter's ridge.
    """
    reach = scale / np.where(sizes > 0, sizes, 1.0)  # of each parameter
    p = rows.forward(params)
    # A start that fits every row may still be far off, by its l1 penalty.
    product = max(_usual_product(corners, p, scale), float(penalty.l1 @ abs(params)) / (len(p) + len(params)) / 4)
    kinds = _penalty_terms(penalty)
    terms = [Terms.start(corners, p, scale, product)]
    terms += [Terms.start(own, params[places], reach[places], product) for places, own in kinds]
    count, straight = sum(term.slack.size for term in terms), not (np.any(corners.softness) or penalty.l2.any())

    def values_of(of_rows: Array, of_params: Array) -> list[Array]:
        return [of_rows, *(of_params[places] for places, _ in kinds)]

    def on_params(parts: list[Array]) -> Array:
        total = np.zeros(len(params))
        for (places, _), part in zip(kinds, parts, strict=True):
            total[places] += part
        return total

    def imbalance(slopes: list[Array], params: Array) -> Array:
        return rows.backward(slopes[0]) + on_params(slopes[1:]) + linear + penalty.l2 * params

    def balanced(slopes: list[Array], curvatures: list[Array], solve: Solve, params: Array) -> Array:
        """A step that stops short of the edge leaves a little imbalance. The slopes with the most room take it up."""
        for _ in range(2):
            step = -solve(imbalance(slopes, params))
            moves, params = values_of(rows.forward(step), step), params + step
            slopes = [slope + h * move for slope, h, move in zip(slopes, curvatures, moves, strict=True)]
        return slopes[0]

    for _ in range(MOST_STEPS):
        curvatures, values = [term.curvature() for term in terms], values_of(p, params)
        if not all(np.isfinite(part).all() for part in curvatures):  # a multiplier has underflowed
            return
        solve = solver(curvatures[0], penalty.l2 + on_params(curvatures[1:]))
        gap, wanted = sum(term.gap for term in terms), 0.0
        changes: list[Any] = [None] * len(terms)
        for predicting in (True, False):
            pushes = [term.pushes(wanted, change) for term, change in zip(terms, changes, strict=True)]
            own = [h * term.misfit(v, push) for term, h, v, push in zip(terms, curvatures, values, pushes, strict=True)]
            slopes = [term.slope + part for term, part in zip(terms, own, strict=True)]
            step = -solve(imbalance(slopes, params))
            moves = values_of(rows.forward(step), step)
            parts = zip(terms, curvatures, own, moves, pushes, strict=True)
            changes = [term.change(part + h * move, push) for term, h, part, move, push in parts]
            lengths = _lengths(terms, changes, straight)
            if predicting:  # the more a plain step would close the gap, the less the next one needs centring
                reached = sum(term.moved(change, *lengths).gap for term, change in zip(terms, changes, strict=True))
                wanted = (reached / gap) ** 3 * gap / count
        if not (np.isfinite(step).all() and max(lengths) > 1e-8):
            return
        before, terms = terms, [term.moved(change, *lengths) for term, change in zip(terms, changes, strict=True)]
        params, p = params + lengths[1] * step, p + lengths[1] * moves[0]
        dual_point = partial(balanced, [term.slope for term in terms], curvatures, solve, params)
        resting = _at_rest(params, reach, penalty, kinds, before[1:], terms[1:])
        yield Inside(resting, dual_point, sum(term.gap for term in terms), terms[0].slope)


def _usual_product(corners: Corners, p: Array, scale: float) -> float:
    """About what a usual row's loss is at the start."""
    distance = abs(p - corners.at)
    distance = distance + (0.1 * distance.mean() or scale)
    steepness = np.minimum(corners.highest - corners.lowest, distance / np.maximum(corners.softness, 1e-300))
    return float(np.mean(steepness * distance)) / 4


def _penalty_terms(penalty: Penalty) -> list[tuple[Array, Corners]]:
    """Each kind's places, and its corners."""
    endless, zeros = np.full(len(penalty.l1), np.inf), np.zeros(len(penalty.l1))
    kinds = [
        (penalty.l1 > 0, (zeros, -penalty.l1, penalty.l1)),
        (penalty.low > -np.inf, (penalty.low, -endless, zeros)),
        (penalty.high < np.inf, (penalty.high, zeros, endless)),
    ]
    found = [(np.flatnonzero(applies & penalty.movable), parts) for applies, parts in kinds]
    return [(places, Corners(*(part[places] for part in parts))) for places, parts in found if len(places)]


def among_all_columns(problem: LinearProblem, rows: RowMap, penalty: Penalty, curvatures: Array, ridge: Array) -> Solve:
    columns = np.flatnonzero(penalty.movable)
    weighted = Subset(rows.rows.rows.reweighted(rows.spread(curvatures)), 1.0, rows.rows.compiled)
    weighting = HessianWeights(LinearPredictor(np.zeros((1, len(ridge))), rows.shift), None, compiled=weighted.compiled)
    few_rows = weighted.rows.n_rows < len(columns) / 2 and len(columns) > policy.MOST_SPARSE_COLUMNS
    if fits_matrix(weighted, weighting, len(columns), sturdy=not few_rows):
        curvature = as_matrices(weighted, weighting, columns, problem.null_space, problem.free)
    else:
        curvature = as_products(weighted, weighting, columns, problem.null_space)
    hessian, ridge = curvature.parts[0], ridge[columns]
    if not hessian.is_matrix:  # a ridge that all but vanishes would cost Woodbury's identity its digits
        ridge = np.maximum(ridge, 1e-9 * hessian.diagonal * penalty.sharp[columns])
    solve = embedded(hessian.solver(ridge, np.ones(len(columns), bool), 0.0), penalty.movable)
    return lambda vector: problem.null_space.smallest(solve(vector))


def _lengths(terms: list[Terms], changes: list[Any], straight: bool) -> tuple[float, float]:
    """How far the slopes may step, and the values. With nothing quadratic to tie them, each goes its own way."""
    pairs = list(zip(terms, changes, strict=True))
    of_slopes = -min(float((change.slack / term.slack).min()) for term, change in pairs)
    of_values = -min(float((change.multiplier / term.multiplier).min()) for term, change in pairs)
    lengths = [TO_THE_EDGE / max(fastest, TO_THE_EDGE) for fastest in (of_slopes, of_values)]
    return (lengths[0], lengths[1]) if straight else (min(lengths), min(lengths))


def _at_rest(
    params: Array, reach: Array, penalty: Penalty, kinds: list, before: list[Terms], after: list[Terms]
) -> Array:
    """A parameter rests at its corner if its multipliers are vanishing faster than its slacks (Tapia's indicator).

    One uneven step can mislead that. Under l1 both have units, so the multipliers must also be the smaller.
    """
    params = params.copy()
    for (places, _), old, new in zip(kinds, before, after, strict=True):
        resting = (new.multiplier / old.multiplier < new.slack / old.slack).all(axis=0)
        if len(new.side) == 2:
            resting &= (new.multiplier / reach[places] < new.slack / new.slack.sum(axis=0)).all(axis=0)
        params[places[resting]] = new.at[resting]
    return penalty.clip(params)
