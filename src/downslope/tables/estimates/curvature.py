"""The inverse of a cost's curvature, as a root. A large category's levels are eliminated, so they cost little."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.models.linear.data.partition import Partition
from downslope.models.linear.hessian.coded import coded_gram
from downslope.models.linear.hessian.factoring import SMALLEST, invert_triangle
from downslope.models.linear.hessian.passes import weighted_gram
from downslope.models.linear.pieces import shifted
from downslope.rows.coded import is_coded

ELIMINATED_FROM = 100  # levels
STIFFENING = 1e-10  # of the diagonal, so that redundant columns have an inverse, and make up for each other for free


@dataclass(frozen=True, eq=False)
class InverseCurvature:
    """Of [[diag(of_levels), coupling], [couplingᵀ, rest]]. It takes and gives lines with the levels in their place."""

    root: Array  # rootᵀ root is the inverse's block for the rest
    levels: range
    of_levels: Array
    coupling: Matrix

    @classmethod
    def of_root(cls, root: Array) -> "InverseCurvature":
        return cls(root, range(0), np.zeros(0), np.zeros((0, root.shape[1])))

    def split(self, lines: Array) -> tuple[Array, Array]:
        """Their parts for the levels, and for the rest."""
        return lines[..., self.levels], np.delete(lines, self.levels, axis=-1)

    def joined(self, of_levels: Array, of_rest: Array) -> Array:
        first = self.levels.start
        return np.concatenate([of_rest[:, :first], of_levels, of_rest[:, first:]], axis=1)

    def moves(self, steps: Array) -> Array:
        """From steps in the root's units, as `step_to_zero` gives them. The levels follow the rest."""
        of_rest = steps @ self.root
        return self.joined(-(self.coupling @ of_rest.T).T / self.of_levels, of_rest)

    def variances(self, gradients: Array) -> Array:
        """g' inv(H) g, for each line g."""
        of_levels, of_rest = self.split(gradients)
        whitened = (of_rest - (of_levels / self.of_levels) @ self.coupling) @ self.root.T
        return (whitened**2).sum(axis=1) + of_levels**2 @ (1 / self.of_levels)


@dataclass(frozen=True, eq=False)
class Curvature:
    """The sum of h z zᵀ plus a ridge, laid out as `InverseCurvature` says."""

    levels: range
    of_levels: Array
    coupling: Matrix
    rest: Array
    ridge: Array  # for the whole line, stiffening included

    @classmethod
    def of(cls, X: Matrix, curvatures: Array, shift: Array | None, ridge: Array) -> "Curvature":
        Z, levels = shifted(X, shift), eliminated(X)
        if levels:
            sums = coded_gram(Z, curvatures, Partition(np.array(levels)[:, None], len(ridge)))
            of_levels, coupling, rest = sums.blocks.ravel(), sums.coupling, sums.border
        else:
            of_levels, coupling, rest = np.zeros(0), np.zeros((0, len(ridge))), weighted_gram(Z, curvatures)
        diagonal = np.insert(rest.diagonal(), levels.start, of_levels)
        ridge = ridge + np.where(diagonal > SMALLEST, STIFFENING * diagonal, STIFFENING * diagonal[-1] + SMALLEST)
        return cls(levels, of_levels + ridge[levels], coupling, rest + np.diag(np.delete(ridge, levels)), ridge)

    @cached_property
    def inverse(self) -> InverseCurvature:
        taken = self.coupling.T @ (self.coupling * (1 / self.of_levels[:, None]))
        reduced = self.rest - (taken.toarray() if is_sparse(taken) else taken)
        return InverseCurvature(_inverse_root(reduced), self.levels, self.of_levels, self.coupling)

    @cached_property
    def inverse_of_rest(self) -> InverseCurvature:
        """With the levels held."""
        return InverseCurvature.of_root(_inverse_root(self.rest))


def eliminated(X: Matrix) -> range:
    """The widest span that a single line fills, if it is large. No row has two of its columns."""
    spans = X.layout.spans.tolist() if is_coded(X) else []
    alone = [range(first, first + width) for first, width in spans if spans.count([first, width]) == 1]
    levels = max(alone, key=len, default=range(0))
    return levels if len(levels) >= ELIMINATED_FROM else range(0)


def _inverse_root(matrix: Array) -> Array:
    unit = 1 / np.sqrt(matrix.diagonal())
    return invert_triangle(np.linalg.cholesky(matrix * unit * unit[:, None])) * unit
