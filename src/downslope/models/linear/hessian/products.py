"""The curvature among too many parameters for a matrix: known by its products with vectors."""

from collections.abc import Callable
from functools import partial

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.descent import conjugate_gradients
from downslope.models.columns import Columns
from downslope.models.linear import policy
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian.factoring import SMALLEST, invert_triangle
from downslope.models.linear.hessian.matrix import MatrixHessian, Solve
from downslope.models.linear.hessian.passes import HessianWeights, hessian_products, products
from downslope.models.linear.pieces import shifted
from downslope.rows import Block, MemoryRows

FINEST = 1e-11  # of conjugate gradients' tolerance


class CentredDiagonal:
    """A preconditioner for one output: each column on its own, after centring, which takes the intercept out."""

    def __init__(self, curved: Columns, has_intercept: bool, few_rows: Callable[[], Block] | None) -> None:
        """`curved` describes the shifted columns, with rows weighted by their curvature. `few_rows` gives them."""
        self.curved, self.has_intercept, self.few_rows = curved, has_intercept, few_rows
        squares = curved.weight * (curved.variance + curved.mean**2)
        self.diagonal = np.append(squares, curved.weight) if has_intercept else squares

    def solver(self, ridge: Array, among: Array, tolerance: float) -> Solve:
        count, weight = len(self.curved.mean), max(self.curved.weight, SMALLEST)
        centres = self.has_intercept and bool(among[-1])
        mean, ridge, moving = self.curved.mean * centres, ridge[:count], among[:count]
        spread = self.curved.weight * self.curved.variance if centres else self.diagonal[:count]
        if self.few_rows is not None and moving.any() and ridge[moving].all():
            of_columns = _through_rows(self.few_rows(), mean, moving / np.where(moving, ridge, 1.0))
        else:
            of_columns = partial(np.multiply, moving * (spread + ridge > 0) / (spread + ridge + SMALLEST))

        def solve(vector: Array) -> Array:
            if not self.has_intercept:
                return of_columns(vector)
            solution = of_columns(vector[:-1] - mean * vector[-1])
            return np.append(solution, centres * vector[-1] / weight - mean @ solution)

        return solve


def _through_rows(rows: Block, mean: Array, inverse_ridge: Array) -> Solve:
    """Woodbury's identity, which needs only a rows-by-rows matrix. `inverse_ridge` is 1 / ridge."""
    Z, root = rows.X, np.sqrt(abs(rows.weights))
    scaled = Z.multiply(inverse_ridge).tocsr() if is_sparse(Z) else Z * inverse_ridge
    shared = scaled @ mean
    kernel = (products(scaled.T, Z.T) - shared - shared[:, None] + mean @ (mean * inverse_ridge)) * root * root[:, None]
    sizes = root**2 * (abs(shared) + mean @ (mean * inverse_ridge)) + abs(kernel.diagonal())  # of what was subtracted
    inverse = invert_triangle(np.linalg.cholesky(kernel + np.diag(1 + 1e-12 * sizes)))

    def solve(centred: Array) -> Array:
        plain = centred * inverse_ridge
        pull = root * (inverse @ (root * (Z @ plain - mean @ plain)) @ inverse)
        return plain - (pull @ Z - mean * pull.sum()) * inverse_ridge

    return solve


class ProductHessian:
    """`kept` picks each output's part of `places` out of a line of the table. Each part has a preconditioner."""

    is_matrix = False

    def __init__(
        self,
        rows: Subset,
        weighting: HessianWeights,
        outputs: range,
        places: Array,
        kept: Array,
        preconditioners: list[CentredDiagonal | MatrixHessian],
    ) -> None:
        self.rows, self.weighting, self.outputs, self.places = rows, weighting, outputs, places
        self.kept, self.preconditioners = kept, preconditioners
        self.diagonal = np.concatenate([preconditioner.diagonal for preconditioner in preconditioners])

    def multiply(self, vector: Array) -> Array:
        tables = np.zeros((len(self.outputs), 1, self.rows.rows.n_columns + 1))
        tables[:, 0, self.kept] = vector.reshape(len(self.outputs), -1)
        work = partial(hessian_products, weighting=self.weighting, outputs=self.outputs, tables=tables)
        return self.rows.rows.reduce(work)[0][:, 0, self.kept].ravel() / self.rows.weight

    def preconditioner(self, ridge: Array, among: Array) -> Solve:
        count = len(self.preconditioners)
        parts = zip(self.preconditioners, np.split(ridge, count), np.split(among, count), strict=True)
        solves = [preconditioner.solver(own_ridge, own, 0.0) for preconditioner, own_ridge, own in parts]

        def of_all(vector: Array) -> Array:
            return np.concatenate([solve(part) for solve, part in zip(solves, np.split(vector, count), strict=True)])

        return solves[0] if count == 1 else of_all

    def solver(self, ridge: Array, among: Array, tolerance: float) -> Solve:
        """As for a matrix, by conjugate gradients."""
        precondition = self.preconditioner(ridge, among)
        ridge = ridge + 1e-14 * self.diagonal * (
            ridge == 0
        )  # so that rounding can't push it far along a flat direction

        def multiply(vector: Array) -> Array:
            return among * (self.multiply(vector) + ridge * vector)

        return lambda vector: conjugate_gradients(multiply, among * vector, precondition, max(tolerance, FINEST))[0]


def suits_woodbury(rows: Subset, columns: Array) -> bool:
    """Whether the rows are in memory, few, and fewer than these columns."""
    in_memory = isinstance(rows.rows, MemoryRows) and isinstance(rows.block.y, np.ndarray)
    return in_memory and rows.rows.n_rows < min(len(columns), policy.MOST_WOODBURY_ROWS)


def shifted_rows(rows: Subset, shift: Array | None, columns: Array) -> Block:
    X = shifted(rows.block.X, shift)
    X = X.as_sparse() if rows.rows.layout else X
    return Block(X if len(columns) == X.shape[1] else X[:, columns], weights=rows.block.weights / rows.weight)
