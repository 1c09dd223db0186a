"""The cost's curvature at one point, in the form that suits the problem's size, and the step that it implies."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import Logistic, Softmax, Squared
from downslope.descent import Point
from downslope.models.linear.curvature_passes import Bending, hessian_products
from downslope.models.linear.factoring import SMALLEST, Inverse, bent_upward, invert
from downslope.models.linear.lasso import lasso_step, proximal_lasso_step, steepest_slope
from downslope.models.linear.objective import LinearObjective
from downslope.models.linear.shape import FullShape, Shape, wanted_columns
from downslope.models.linear.wide import ProductBowl, wide_bowls

MOST_IN_MATRIX = 1_200  # parameters; past this, a matrix of them costs more than the passes it saves


class Move(NamedTuple):
    direction: Array
    fall: float  # of the cost, if it were the bowl that the curvature describes


class Curvature:
    """Measured on `guide`, whose rows are all of them or a sample. `damping` adds that much of the data's shape."""

    def __init__(self, guide: LinearObjective, shape: Shape, point: Point, damping: float | None) -> None:
        self.guide, self.shape, self.params = guide, shape, point.params
        self.bending = Bending(guide.line(point.params), guide.loss, compiled=guide.compiled)
        self.softmax = isinstance(guide.loss, Softmax)
        self.has_working_set = guide.l1 is not None and len(shape.free) > 300
        places, self.complete = _working_set(guide, shape, point) if self.has_working_set else (shape.free, True)
        in_matrix = isinstance(shape, FullShape) or (guide.l1 is not None and len(places) <= MOST_IN_MATRIX)
        coupled = self.softmax and in_matrix and len(places) * guide.loss.outputs <= MOST_IN_MATRIX
        #: Whether the bowls are the whole Hessian, rather than a preconditioner that steps must correct.
        self.exact = coupled if self.softmax else in_matrix or damping is not None or guide.l1 is not None
        self.in_matrix = in_matrix
        self.bowls: list[Any]  # each the curvature among some of the parameters; different bowls don't interact
        if in_matrix:
            self._measure_matrices(places, coupled, damping)
        else:
            self.bowls, self.mean, self.tally, self.damping = wide_bowls(guide, shape, self.bending, places, damping)
        self.curved_rows, self.smoothing_gap = float(self.tally[0]), float(self.tally[1]) / guide.weight
        self.smooth = bool(self.tally[2] < 0.02 * self.tally[1])

    def _measure_matrices(self, places: Array, coupled: bool, damping: float | None) -> None:
        guide, shape = self.guide, self.shape
        size, outputs = len(shape.mean), guide.loss.outputs
        wanted, kept = wanted_columns(places, size - 1)
        bending = self.bending._replace(columns=wanted, coupled=coupled)
        even = self._even_curvature(coupled) if len(places) == len(shape.free) else None
        if even is not None and isinstance(shape, FullShape):
            grams, self.tally = np.kron(even, shape.grams), np.array([guide.rows.n_rows, 0.0, 0.0])
        else:
            grams, self.tally = guide.hessians(self.params, bending)
            grams = grams / guide.weight
        measured = grams.shape[1] // (outputs if coupled else 1)
        means = abs(np.concatenate([gram.diagonal()[measured - 1 :: measured] for gram in grams]))
        #: The loss's curvature, averaged over rows and summed over outputs.
        self.mean = float(means.sum())
        self.damping = 0.0 if damping is None else max(damping, guide.least_damping * self.mean)

        made_up_rows = [np.sqrt(self.mean + self.damping) * shape.pins[:, places]]
        if self.damping:
            made_up_rows.append(np.sqrt(self.damping) * shape.root(places))
        self.bowls = []
        for gram, group in zip(
            grams, [range(outputs)] if coupled else [range(k, k + 1) for k in range(outputs)], strict=True
        ):
            used = np.ones((len(group), len(places)), bool)
            if coupled:  # adding the same to every class changes nothing, so one class stays put
                used[np.argmax(means)] = guide.penalty.applies[places]
            bowl = MatrixBowl(guide, bending, group, places, kept, used)
            bowl.fill(gram, np.vstack(made_up_rows))
            self.bowls.append(bowl)

    def _even_curvature(self, coupled: bool) -> Array | float | None:
        """If every row has the same, the data's shape gives the Hessian and no pass is needed."""
        loss, table = self.guide.loss, self.params.reshape(self.guide.loss.outputs, -1)
        if isinstance(loss, Squared):
            return 2.0
        if not (isinstance(self.shape, FullShape) and self.shape.rows is self.guide.rows) or table[:, :-1].any():
            return None
        if coupled:
            chances = loss.predict(table[:, -1][None])[0]
            return np.diag(chances) - np.outer(chances, chances)
        return float(loss.curvature(table[:, -1], table[:, -1])[0]) if isinstance(loss, Logistic) else None

    def centred(self, vector: Array) -> Array:
        """Softmax's coefficients sum to zero over the classes, except where L1 prefers otherwise."""
        if not self.softmax:
            return vector
        table = vector.reshape(self.guide.loss.outputs, -1)
        return (table - table.mean(axis=0) * (self.guide.penalty.l1 == 0)).ravel()

    def solve(self, vector: Array) -> Array:
        solution = np.zeros_like(vector)
        for bowl in self.bowls:
            solution[bowl.places] = bowl.solve(vector[bowl.places])
        return self.centred(solution)

    def move(self, params: Array, gradient: Array) -> Move:
        """To the bottom of the bowls."""
        if self.guide.l1 is None:
            direction = -self.solve(gradient)
            return Move(direction, -float(gradient @ direction) / 2)
        direction, fall = np.zeros_like(params), 0.0
        for bowl in self.bowls:
            at = bowl.places
            step = lasso_step if self.in_matrix else proximal_lasso_step
            direction[at], gained = step(bowl, params[at], gradient[at], self.guide.l1[at])
            fall += gained
        return Move(self.centred(direction), fall)

    def held_back(self, move: Move, distance: float) -> float:
        """The further fall that damping may hide, if the slope that it leaves goes on for `distance`."""
        return self.damping and self.damping * self.shape.length(move.direction) * distance

    def careful_move(self, point: Point, accuracy: float) -> tuple[Move, bool]:
        """The same, accurately enough to judge by; and whether that was achieved."""
        by_products = [bowl for bowl in self.bowls if isinstance(bowl, ProductBowl)]
        for bowl in by_products:
            bowl.accuracy = accuracy
        return self.move(point.params, point.gradient), self.complete and all(bowl.solved for bowl in by_products)

    def likely_most_fall(self, point: Point, move: Move) -> float:
        """A cautious estimate, for bowls that are only a preconditioner."""
        if self.in_matrix or isinstance(self.bowls[0], ProductBowl):
            return 100 * move.fall if self.complete else np.inf
        return sum(bowl.most_fall(point.gradient[bowl.places]) for bowl in self.bowls)

    @cached_property
    def diagonal(self) -> Array:
        diagonal = np.zeros_like(self.params)
        for bowl in self.bowls:
            diagonal[bowl.places] = bowl.diagonal
        return diagonal

    def downhill(self) -> Array | None:
        """A direction in which the cost bends down, as it does at a saddle."""
        for bowl in self.bowls:
            if isinstance(bowl, MatrixBowl) and self.guide.l1 is None and bowl.inverse.downhill is not None:
                direction = np.zeros_like(self.params)
                direction[bowl.places] = bowl.inverse.downhill
                return direction
        return None


class MatrixBowl:
    def __init__(
        self, guide: LinearObjective, bending: Bending, outputs: range, places: Array, kept: Array, used: Array
    ) -> None:
        self.guide, self.bending, self.outputs, self.used = guide, bending, outputs, used.ravel()
        size = guide.rows.n_columns + 1
        self.measured = size if bending.columns is None else len(bending.columns) + 1
        self.places = (np.array(outputs)[:, None] * size + places)[used]
        self.in_gram = (np.arange(len(outputs))[:, None] * self.measured + kept)[used]
        self.l2 = np.zeros(len(self.places)) if guide.l2 is None else guide.l2[self.places]

    def fill(self, gram: Array, made_up_rows: Array) -> None:
        if len(self.outputs) > 1:
            made_up_rows = np.kron(np.eye(len(self.outputs)), made_up_rows)[:, self.used]
        self.made_up_rows = made_up_rows
        self.matrix = gram[np.ix_(self.in_gram, self.in_gram)] + np.diag(self.l2)
        if len(made_up_rows):
            self.matrix += made_up_rows.T @ made_up_rows
        if self.guide.l1 is not None and not self.guide.loss.convex:
            self.matrix = bent_upward(self.matrix)
        self.diagonal = abs(self.matrix.diagonal())

    @cached_property
    def inverse(self) -> Inverse:
        return invert(self.matrix, self._remeasure)

    def _remeasure(self, directions: Array) -> tuple[Array, Array]:
        count = directions.shape[1]
        flat = np.zeros((count, len(self.outputs) * self.measured))
        flat[:, self.in_gram] = directions.T
        tables = flat.reshape(count, len(self.outputs), -1).transpose(1, 0, 2)
        work = partial(hessian_products, bending=self.bending, outputs=self.outputs, tables=tables)
        forces, energy = (part / self.guide.weight for part in self.guide.rows.reduce(work))
        forces = forces.transpose(1, 0, 2).reshape(count, -1)[:, self.in_gram].T
        moves, pull = self.made_up_rows @ directions, self.l2[:, None] * directions
        return forces + self.made_up_rows.T @ moves + pull, energy + moves.T @ moves + directions.T @ pull

    def multiply(self, vector: Array) -> Array:
        return self.matrix @ vector

    def solve(self, vector: Array, among: Array | None = None) -> Array:
        if among is None:
            return self.inverse.solve(vector)
        unit = 1 / np.sqrt(np.maximum(self.diagonal[among], SMALLEST))
        balanced = self.matrix[np.ix_(among, among)] * unit * unit[:, None] + 1e-13 * np.eye(len(unit))
        solution = np.zeros_like(vector)
        solution[among] = unit * np.linalg.solve(balanced, unit * vector[among])
        return solution


def _working_set(guide: LinearObjective, shape: Shape, point: Point) -> tuple[Array, bool]:
    """The places to work on, and whether no other wants to move. Under L1, most of many columns stay at zero."""
    assert guide.l1 is not None
    outputs = guide.loss.outputs
    in_use = (point.params.reshape(outputs, -1) != 0).any(axis=0) | (guide.penalty.l1 == 0)
    slopes = abs(steepest_slope(point.params, point.gradient, guide.l1)).reshape(outputs, -1).max(axis=0)
    staying = shape.free[in_use[shape.free]]
    waiting = np.flatnonzero((slopes > 0) & ~in_use)
    urge = slopes[waiting] / np.sqrt(np.maximum(shape.variance[waiting], SMALLEST))
    entering = waiting[np.argsort(-urge)[: max(100, len(staying))]]
    return np.union1d(staying, entering), len(entering) == len(waiting)
