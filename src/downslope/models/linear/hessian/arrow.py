"""The curvature with its largest category eliminated (a Schur complement), so that only the rest is ever factored."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian.coded import Arrow
from downslope.models.linear.hessian.factoring import SMALLEST, Inverse, invert
from downslope.models.linear.hessian.matrix import MatrixHessian, Solve, embedded
from downslope.models.linear.hessian.passes import Bending, times_rows, weighted_gram


@dataclass(frozen=True, eq=False)
class ArrowInverse:
    """Whatever the other parameters do, each level follows to its own minimum."""

    arrow: Arrow
    give: Array  # 1 / each level's own curvature; 0 for one that is held
    others: Array  # which of the rest take part
    reduced: Inverse  # of their curvature once the levels follow
    kept: Array  # the places in the whole arrow that all those are

    @property
    def flat(self) -> Array:
        return np.concatenate([self.reduced.flat, np.zeros(np.count_nonzero(self.give), bool)])

    @property
    def flat_directions(self) -> Array:
        return self.followed(self.reduced.flat_directions)[self.kept]

    @property
    def downhill(self) -> Array | None:
        return None if self.reduced.downhill is None else self.followed(self.reduced.downhill)[self.kept]

    @cached_property
    def root(self) -> Array:
        """As large as the whole matrix would be."""
        own = np.diag(np.sqrt(abs(self.give)))[:, self.give != 0]
        of_levels = self.arrow.joined(own, np.zeros((len(self.others), own.shape[1])))
        return np.hstack([self.followed(self.reduced.root), of_levels])[self.kept]

    def followed(self, moves: Array) -> Array:
        """Moves of the other parameters, one or a column each, with those of the levels."""
        of_rest = np.zeros((len(self.others), *moves.shape[1:]))
        of_rest[self.others] = moves
        return self.arrow.joined(-(self.give * (self.arrow.coupling @ of_rest).T).T, of_rest)

    def reduce(self, forces: Array) -> Array:
        """The reverse: what forces on all parameters come to on the others."""
        of_levels, of_rest = self.arrow.split(forces)
        return (of_rest - self.arrow.coupling.T @ (self.give * of_levels.T).T)[self.others]

    def seen_by_others(self, other: Arrow, compiled: bool) -> Array:
        """Fᵀ other F, where F is `followed`. Completing the square in each level leaves two sparse Gram matrices."""
        inverse = _inverted(other.diagonal)
        left = other.coupling - times_rows(self.arrow.coupling, other.diagonal * self.give)
        grams = weighted_gram(left, inverse, compiled) - weighted_gram(other.coupling, inverse, compiled)
        return other.rest + grams[:-1, :-1]

    def solve(self, vector: Array) -> Array:
        whole = np.zeros(len(self.arrow))
        whole[self.kept] = vector
        solution, levels = self.followed(self.reduced.solve(self.reduce(whole))), self.arrow.levels
        solution[levels.start : levels.stop] += self.give * whole[levels.start : levels.stop]
        return solution[self.kept]


class ArrowHessian(MatrixHessian):
    def __init__(
        self, rows: Subset, bending: Bending, outputs: range, places: Array, gram: Arrow, kept: Array, pins: Array
    ) -> None:
        """The `pins` must leave the levels alone."""
        self.rows, self.bending, self.outputs, self.places = rows, bending, outputs, places
        self.measured, self.kept, self.pins = len(gram), kept, pins
        on_rest = gram.split(self._whole(pins.T))[1]
        self.arrow = replace(gram, rest=gram.rest + on_rest @ on_rest.T)
        self.diagonal = abs(gram.joined(gram.diagonal, self.arrow.rest.diagonal()))[kept]

    def multiply(self, vector: Array) -> Array:
        return (self.arrow @ self._whole(vector))[self.kept]

    def solver(self, ridge: Array, among: Array, tolerance: float) -> Solve:
        of_rest = (self.kept < self.arrow.levels.start) | (self.kept >= self.arrow.levels.stop)
        ridge = ridge + 1e-12 * self.diagonal * of_rest * bool(tolerance)
        return embedded(self.inverse(ridge, among, remeasure=not tolerance).solve, among)

    def inverse(  # type: ignore[override]
        self, ridge: Array, among: Array, noise: Array | float = 0.0, remeasure: bool = True
    ) -> ArrowInverse:
        arrow, kept = self.arrow, self.kept[among]
        (level_ridge, rest_ridge), (levels, others) = (arrow.split(self._whole(part)) for part in (ridge, among))
        give, rest = levels * _inverted(arrow.diagonal + level_ridge), arrow.rest + np.diag(rest_ridge)
        known = arrow.taken is not None and np.array_equal(give, _inverted(arrow.diagonal))
        taken = arrow.taken if known else weighted_gram(arrow.coupling, give, self.rows.compiled)[:-1, :-1]
        reduced = (rest - taken)[np.ix_(others, others)]
        following = ArrowInverse(arrow, give, others, Inverse(reduced, others), kept)

        def measured_again(moves: Array) -> tuple[Array, Array]:
            if not remeasure:
                return reduced @ moves, moves.T @ reduced @ moves
            forces, energy = self._remeasure(ridge, among, following.followed(moves)[kept])
            whole = np.zeros((len(arrow), moves.shape[1]))
            whole[kept] = forces
            return following.reduce(whole), energy

        spread = np.zeros(len(arrow))
        spread[kept] = noise
        inverse = invert(reduced, measured_again, arrow.split(spread)[1][others], abs(rest.diagonal()[others]))
        return ArrowInverse(arrow, give, others, inverse, kept)

    def _whole(self, vectors: Array) -> Array:
        whole = np.zeros((self.measured, *vectors.shape[1:]), vectors.dtype)
        whole[self.kept] = vectors
        return whole


def for_many_inverses(arrow: Arrow, compiled: bool) -> Arrow:
    return replace(arrow, taken=weighted_gram(arrow.coupling, _inverted(arrow.diagonal), compiled)[:-1, :-1])


def _inverted(diagonal: Array) -> Array:
    return (abs(diagonal) > SMALLEST) / np.where(abs(diagonal) > SMALLEST, diagonal, 1.0)
