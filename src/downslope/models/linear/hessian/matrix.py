"""The curvature among some parameters, written out as a matrix."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial

import numpy as np

from downslope.arrays import Array, is_all
from downslope.models.linear import policy
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian.factoring import NEARLY_FLAT, SMALLEST, Cholesky, Inverse, invert
from downslope.models.linear.hessian.passes import HessianWeights, hessian_products

Solve = Callable[[Array], Array]

JITTER = 1e-13  # of the diagonal, added where flat directions may be neglected


class MatrixHessian:
    """`kept` picks `places` out of the Gram matrix that was measured for these outputs.

    `pins` are made-up rows that give curvature to directions along which nothing changes.
    `plain_inverse` is that among all its places and with no ridge, if it is already known.
    """

    is_matrix = True
    plain_inverse: Inverse | None = None

    def __init__(
        self,
        rows: Subset,
        weighting: HessianWeights,
        outputs: range,
        places: Array,
        gram: Array,
        kept: Array,
        pins: Array,
        plain_inverse: Inverse | None = None,
    ) -> None:
        self.plain_inverse = plain_inverse
        self.rows, self.weighting, self.outputs, self.places = rows, weighting, outputs, places
        self.measured, self.kept, self.pins = len(gram), kept, pins
        self.matrix = gram if len(kept) == len(gram) else gram[np.ix_(kept, kept)]
        if len(pins):
            self.matrix = self.matrix + pins.T @ pins
        self.diagonal = abs(self.matrix.diagonal())

    def without_rows(self) -> "MatrixHessian":
        """A copy to keep after the fit. It can't be measured again, so it solves only with a tolerance."""
        kept = copy(self)
        del kept.rows, kept.weighting
        return kept

    def corrected(self, move: Array, change: Array) -> "MatrixHessian":
        """The BFGS update: as little changed as will give this `change` of the gradient for this `move`."""
        expected, updated = self.matrix @ move, copy(self)
        if move @ change > 0 and move @ expected > 0:
            updated.plain_inverse = None
            updated.matrix = self.matrix + np.outer(change, change / (move @ change))
            updated.matrix -= np.outer(expected, expected / (move @ expected))
        return updated

    def multiply(self, vector: Array) -> Array:
        return self.matrix @ vector

    def solver(self, ridge: Array, among: Array, tolerance: float) -> Solve:
        """Solves with the ridge added to the diagonal, `among` some parameters. `tolerance` 0 keeps all digits."""
        if not tolerance and self._is_inverted(ridge, among):
            return self.inverse(ridge, among).solve
        if np.count_nonzero(among) >= policy.CHOLESKY_FROM:  # `inverse` is several times slower: it is for flat ones
            with suppress(np.linalg.LinAlgError):
                jitter = JITTER * self.diagonal[among] * bool(tolerance)
                factored = Cholesky(self._among(0 * ridge, among), ridge[among] + jitter)
                if tolerance or factored.flattest() > 100 * NEARLY_FLAT:
                    return embedded(factored.solve, among)
        if not tolerance:
            return embedded(self.inverse(ridge, among).solve, among)
        scale = 1 / np.sqrt(np.maximum((self.diagonal + ridge)[among], SMALLEST))
        equilibrated = self._among(ridge, among) * scale * scale[:, None] + JITTER * np.eye(len(scale))
        return embedded(lambda vector: scale * np.linalg.solve(equilibrated, scale * vector), among)

    def inverse(self, ridge: Array, among: Array, noise: Array | None = None) -> Inverse:
        if self.plain_inverse is not None and self._is_inverted(ridge, among):
            return self.plain_inverse
        return invert(self._among(ridge, among), partial(self._remeasure, ridge, among), noise)

    def _is_inverted(self, ridge: Array, among: Array) -> bool:
        return self.plain_inverse is not None and is_all(among) and not np.count_nonzero(ridge)

    def _among(self, ridge: Array, among: Array) -> Array:
        matrix = self.matrix if is_all(among) else self.matrix[np.ix_(among, among)]
        return matrix + np.diag(ridge[among]) if np.count_nonzero(ridge) else matrix

    def _remeasure(self, ridge: Array, among: Array, directions: Array) -> tuple[Array, Array]:
        whole = np.zeros((self.measured, directions.shape[1]))
        whole[self.kept[among]] = directions
        images, form = self._from_rows(whole)
        pinned, ridged = self.pins[:, among] @ directions, ridge[among, None] * directions
        images = images[self.kept[among]] + self.pins[:, among].T @ pinned + ridged
        return images, form + pinned.T @ pinned + directions.T @ ridged

    def _from_rows(self, directions: Array, by_block: bool = False) -> tuple[Array, Array]:
        """H V and Vᵀ H V in one pass, for all that was measured."""
        count = directions.shape[1]
        tables = directions.T.reshape(count, len(self.outputs), -1).transpose(1, 0, 2)
        work = partial(
            hessian_products, weighting=self.weighting, outputs=self.outputs, tables=tables, by_block=by_block
        )
        images, form = self.rows.rows.reduce(work)
        return images.transpose(1, 0, 2).reshape(count, -1).T / self.rows.weight, form / self.rows.weight


def embedded(solve: Solve, among: Array) -> Solve:
    def with_zeros(vector: Array) -> Array:
        solution = np.zeros_like(vector)
        solution[among] = solve(vector[among])
        return solution

    return solve if is_all(among) else with_zeros


def for_columns(rows: Subset, weighting: HessianWeights, columns: Array) -> tuple[HessianWeights, Array]:
    """`columns` are places in a line of the table. What to ask a pass for, and where they lie in its answer."""
    n_columns = rows.rows.n_columns
    if partition := rows.eliminated(weighting.outputs_together):
        return weighting._replace(eliminated=partition), columns
    if len(columns) > 0.8 * n_columns:  # picking columns out costs more than measuring a few too many
        return weighting, columns
    return weighting._replace(columns=columns[columns < n_columns]), np.arange(len(columns))


def groups_of(outputs: int, coupled: bool) -> list[range]:
    return [range(outputs)] if coupled else [range(k, k + 1) for k in range(outputs)]
