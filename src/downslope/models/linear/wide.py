"""Curvature for many columns, with no columns-by-columns matrix: its diagonal, and its product with a vector."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.costs import KinkedLoss
from downslope.models.columns import Columns, describe_block
from downslope.models.linear.curvature_passes import (
    Bending,
    curved_columns,
    curved_rows,
    hessian_products,
    join_curved,
    products,
)
from downslope.models.linear.factoring import SMALLEST, conjugate_gradients, invert_triangle
from downslope.models.linear.objective import LinearObjective
from downslope.models.linear.passes import apply, apply_transposed
from downslope.models.linear.shape import Shape
from downslope.rows import Block, MemoryRows, Rows

#: With no penalty to vouch for it, the flattest direction is taken to have this share of the diagonal's curvature.
ASSUMED_FLATTEST = 1e-6
MOST_COPIED = 8_000_000  # values


class DiagonalBowl:
    """Each column on its own, after centring, which takes the intercept out of the problem."""

    often_measured = False  # as near a kink, where factoring a large matrix at every step wouldn't pay

    def __init__(self, places: Array, curved: Columns, ridge: Array, damping: float) -> None:
        """`curved` has the statistics of the columns among `places`, with rows weighted by their curvature."""
        self.places, self.ridge = places, ridge
        self.has_intercept = len(places) > len(ridge)
        self.of_intercept = max(curved.weight + damping, SMALLEST)
        self.mean = curved.mean * (self.has_intercept * curved.weight / self.of_intercept)
        self.spread = curved.weight * (curved.variance + curved.mean * (curved.mean - self.mean))
        self.diagonal = np.append(self.spread + self.of_intercept * self.mean**2 + ridge, self.of_intercept)
        self.diagonal = self.diagonal[: len(places)]

    def solve(self, vector: Array) -> Array:
        return self._centred_solve(lambda centred: centred / (self.spread + self.ridge + SMALLEST), vector)

    def _centred_solve(self, solve_columns: Callable[[Array], Array], vector: Array) -> Array:
        if not self.has_intercept:
            return solve_columns(vector)
        solution = solve_columns(vector[:-1] - self.mean * vector[-1])
        return np.append(solution, vector[-1] / self.of_intercept - self.mean @ solution)

    def most_fall(self, slopes: Array) -> float:
        """How far the cost could fall if it bent no more than the penalty makes it."""
        least = np.where(self.ridge > 0, self.ridge, ASSUMED_FLATTEST * self.spread) + SMALLEST
        return float(slopes @ self._centred_solve(lambda centred: centred / least, slopes)) / 2


class ProductBowl(DiagonalBowl):
    """The whole curvature, known by its products with vectors and solved for by conjugate gradients."""

    accuracy = 1e-2
    solved = True  # whether the last solve reached that accuracy

    def __init__(
        self, places: Array, curved: Columns, ridge: Array, damping: float, source: Block | Callable[[Array], Array]
    ) -> None:
        """`source` is the curved rows themselves, or else a pass that multiplies a table by their Hessian."""
        super().__init__(places, curved, ridge, damping)
        self.source, self.own = source, np.append(ridge, damping)[: len(places)]

    def multiply(self, vector: Array) -> Array:
        table, rows = (vector if self.has_intercept else np.append(vector, 0.0))[None, :], self.source
        if isinstance(rows, Block):
            return apply_transposed(rows.X, rows.weights * apply(rows.X, table))[0, : len(vector)] + self.own * vector
        return rows(table)[: len(vector)] + self.own * vector

    def solve(self, vector: Array) -> Array:
        precondition = partial(self._centred_solve, self._rough)
        solution, self.solved = conjugate_gradients(self.multiply, precondition, vector, self.accuracy)
        return solution

    @cached_property
    def _rough(self) -> Callable[[Array], Array]:
        """A preconditioner for the centred columns."""
        rows, ridge = self.source, self.ridge
        if not isinstance(rows, Block) or not 0 < rows.X.shape[0] < len(ridge) or not ridge.all():
            return lambda centred: centred / (self.spread + ridge + SMALLEST)
        # With fewer rows than columns the ridge alone curves most directions, and the diagonal would spread them apart.
        if rows.X.shape[0] > (400 if is_sparse(rows.X) and self.often_measured else 2000):
            return lambda centred: centred / (ridge * max(1.0, np.mean(self.spread / ridge)))
        return self._through_rows(rows)

    def _through_rows(self, rows: Block) -> Callable[[Array], Array]:
        """Woodbury's identity, which needs only a rows-by-rows matrix."""
        Z, root, mean = rows.X, np.sqrt(rows.weights), self.mean
        scaled = Z.multiply(1 / self.ridge).tocsr() if is_sparse(Z) else Z / self.ridge
        shared = scaled @ mean
        kernel = (
            (products(scaled.T, Z.T) - shared - shared[:, None] + mean @ (mean / self.ridge)) * root * root[:, None]
        )
        inverse = invert_triangle(np.linalg.cholesky(kernel + np.diag(1 + 1e-11 * kernel.diagonal().max() + 0 * root)))

        def solve(centred: Array) -> Array:
            plain = centred / self.ridge
            pull = root * (inverse @ (root * (Z @ plain - mean @ plain)) @ inverse)
            return plain - (pull @ Z - mean * pull.sum()) / self.ridge

        return solve


def wide_bowls(
    guide: LinearObjective, shape: Shape, bending: Bending, places: Array, damping: float | None
) -> tuple[list[DiagonalBowl], float, Array, float]:
    """A bowl for each output; the mean curvature; the tally of curved rows; and the damping used."""
    size = len(shape.mean)
    columns = places[places < size - 1]
    bending = bending._replace(columns=columns)
    whole = damping is not None or guide.l1 is not None
    sources: list[Any]
    if whole and _may_copy(guide.rows, len(columns)):  # the curved rows are picked out once for all products
        held, tally = join_curved(guide.rows.map(partial(curved_rows, bending=bending)))
        sources = [block._replace(weights=block.weights / guide.weight) for block in held]
        nothing = Columns(0.0, *np.zeros((4, len(columns))))
        described = [describe_block(block, guide.compiled) if block.X.shape[0] else nothing for block in sources]
    else:
        sources = [partial(_product_by_pass, guide, bending, output) for output in range(guide.loss.outputs)]
        described, tally = _describe_by_pass(guide, bending, columns)

    mean_curvature = sum(one.weight for one in described)
    damping = max(damping or 0.0, guide.least_damping * mean_curvature) if whole else 0.0
    ridge = (guide.penalty.l2 + damping * shape.squares)[columns]
    bowls = [
        ProductBowl(output * size + places, curved, ridge, damping, source)
        if whole
        else DiagonalBowl(output * size + places, curved, ridge, damping)
        for output, (curved, source) in enumerate(zip(described, sources, strict=True))
    ]
    for bowl in bowls:
        bowl.often_measured = isinstance(guide.loss, KinkedLoss)
    return bowls, mean_curvature, tally, damping


def _may_copy(rows: Rows, n_columns: int) -> bool:
    return isinstance(rows, MemoryRows) and (rows.sparse or rows.n_rows * n_columns <= MOST_COPIED)


def _describe_by_pass(guide: LinearObjective, bending: Bending, columns: Array) -> tuple[list[Columns], Array]:
    parts = guide.rows.map(partial(curved_columns, bending=bending, compiled=guide.compiled))
    described, tally = next(parts)
    for more, more_tally in parts:
        described, tally = [one.merged(other) for one, other in zip(described, more, strict=True)], tally + more_tally
    shift = 0.0 if bending.line.shift is None else bending.line.shift
    return [
        Columns(one.weight / guide.weight, (one.mean - shift)[columns], one.variance[columns], one.lowest, one.highest)
        for one in described
    ], tally


def _product_by_pass(guide: LinearObjective, bending: Bending, output: int, table: Array) -> Array:
    work = partial(hessian_products, bending=bending, outputs=range(output, output + 1), tables=table[None])
    return guide.rows.reduce(work)[0][0, 0] / guide.weight
