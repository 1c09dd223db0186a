"""The inverse of a cost's curvature, as a root. A large category's levels are eliminated, so they cost little."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.caching import cached_property
from downslope.models.linear.data.partition import Partition
from downslope.models.linear.hessian.arrow import Arrow
from downslope.models.linear.hessian.coded import coded_gram
from downslope.models.linear.hessian.elimination import Elimination
from downslope.models.linear.hessian.factoring import SMALLEST, invert
from downslope.models.linear.hessian.passes import weighted_gram
from downslope.models.linear.pieces import shifted
from downslope.rows.coded import is_coded

STIFFENING = 1e-10  # of the diagonal, so that redundant columns have an inverse, and make up for each other for free


@dataclass(frozen=True, eq=False)
class InverseCurvature:
    root: Array  # rootᵀ root is the inverse's block for the border
    elimination: Elimination

    @classmethod
    def of_root(cls, root: Array) -> "InverseCurvature":
        size = root.shape[1]
        return cls(root, Elimination.of(Arrow.all_border(np.eye(size)), np.ones(size, bool)))

    def moves(self, steps: Array) -> Array:
        """From steps in the root's units, as `step_to_zero` gives them. The levels follow the border."""
        return self.elimination.extend(self.root.T @ steps.T).T

    def solve(self, lines: Array) -> Array:
        return self.moves(self._whitened(lines)) + self.elimination.solve_blocks(lines.T).T

    def variances(self, gradients: Array) -> Array:
        """g' inv(H) g, for each line g."""
        of_levels = (gradients * self.elimination.solve_blocks(gradients.T).T).sum(axis=1)
        return (self._whitened(gradients) ** 2).sum(axis=1) + of_levels

    @property
    def diagonal(self) -> Array:
        """For the levels, as if the border were held."""
        of_levels = (self.elimination.blocks.roots**2).sum(axis=2)
        return self.elimination.arrow.partition.joined(of_levels, (self.root**2).sum(axis=0))

    def _whitened(self, lines: Array) -> Array:
        return self.elimination.reduce(lines.T).T @ self.root.T


@dataclass(frozen=True, eq=False)
class Curvature:
    """The sum of h z zᵀ plus a ridge."""

    arrow: Arrow
    ridge: Array  # stiffening included

    @classmethod
    def of(cls, X: Matrix, curvatures: Array, shift: Array | None, ridge: Array) -> "Curvature":
        Z, partition = shifted(X, shift), partition_of(X)
        if len(partition.places):
            gram = coded_gram(Z, curvatures, partition)
        else:
            gram = Arrow.all_border(weighted_gram(Z, curvatures))
        diagonal = gram.diagonal()
        ridge = ridge + np.where(diagonal > SMALLEST, STIFFENING * diagonal, STIFFENING * diagonal[-1] + SMALLEST)
        return cls(gram.with_ridge(ridge), ridge)

    @cached_property
    def inverse(self) -> InverseCurvature:
        return self.inverse_among(np.ones(len(self.ridge), bool))

    def inverse_among(self, moving: Array) -> InverseCurvature:
        elimination = Elimination.of(self.arrow, moving)
        border, among = self.arrow.border, elimination.moving
        schur = (border - elimination.explained())[np.ix_(among, among)]
        return InverseCurvature(invert(schur, None, diagonal=border.diagonal()[among]).root.T, elimination)


def partition_of(X: Matrix) -> Partition:
    by_level = X.layout.by_level if is_coded(X) else None
    return Partition.all_border(X.shape[1] + 1) if by_level is None else Partition(by_level, X.shape[1] + 1)
