"""Curvature for many columns, with no columns-by-columns matrix: its diagonal, and its product with a vector."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.models.columns import Columns, describe_block
from downslope.models.linear.curvature_passes import Bending, curved_columns, curved_rows, hessian_products
from downslope.models.linear.factoring import conjugate_gradients
from downslope.models.linear.objective import LinearObjective
from downslope.models.linear.passes import apply, apply_transposed
from downslope.models.linear.shape import Shape
from downslope.rows import Block, MemoryRows, stack

#: With no penalty to vouch for it, the flattest direction is taken to have this share of the diagonal's curvature.
ASSUMED_FLATTEST = 1e-6


class DiagonalBowl:
    """Each column on its own, after centring, which takes the intercept out of the problem."""

    def __init__(self, places: Array, weight: float, mean: Array, variance: Array, ridge: Array, centred: bool) -> None:
        """`mean`, `variance` and `ridge` are of the columns among `places`; if `centred`, the intercept comes last."""
        self.places, self.weight, self.ridge, self.centred = places, max(weight, 1e-290), ridge, centred
        self.mean = mean if centred else 0 * mean
        self.spread = weight * (variance + (mean - self.mean) ** 2)
        self.diagonal = np.append(weight * (variance + mean**2) + ridge, weight)[: len(places)]

    def multiply(self, vector: Array) -> Array:
        raise NotImplementedError

    def solve(self, vector: Array, among: Array | None = None) -> Array:
        return self._solve_with(self.spread + self.ridge, vector)

    def _solve_with(self, curvatures: Array | float, vector: Array, among: Array | None = None) -> Array:
        of_intercept = vector[-1] if self.centred else 0.0
        solution = (vector[: len(self.mean)] - self.mean * of_intercept) / np.maximum(curvatures, 1e-290)
        if among is not None:
            solution *= among[: len(solution)]
        return np.append(solution, of_intercept / self.weight - self.mean @ solution) if self.centred else solution

    def most_fall(self, gradient: Array) -> float:
        """How far the cost could fall if it bent no more than the penalty makes it."""
        return float(gradient @ self._solve_with(ASSUMED_FLATTEST * self.spread + self.ridge, gradient)) / 2


class ProductBowl(DiagonalBowl):
    """The whole curvature, solved for by conjugate gradients."""

    accuracy = 1e-2
    product: Callable[[Array], Array]
    few_rows = False

    def multiply(self, vector: Array) -> Array:
        return self.product(vector)

    def solve(self, vector: Array, among: Array | None = None) -> Array:
        # With fewer rows than columns, the ridge alone curves most directions, and scaling would spread them apart.
        unknowns = len(vector) if among is None else among.sum()
        by_ridge = self.curved_rows < unknowns and self.ridge.all()
        curvatures = self.ridge * max(1.0, np.mean(self.spread / self.ridge)) if by_ridge else self.spread + self.ridge
        precondition = partial(self._solve_with, curvatures, among=among)
        if among is None:
            return conjugate_gradients(self.multiply, precondition, vector, self.accuracy)
        return conjugate_gradients(
            lambda step: among * self.multiply(step), precondition, among * vector, self.accuracy
        )

    curved_rows = 0.0


def wide_bowls(
    guide: LinearObjective, shape: Shape, bending: Bending, places: Array, damping: float | None, products: bool
) -> tuple[list[Any], float, float, float]:
    """A bowl for each output; the mean curvature; the number of curved rows; and the damping used."""
    size = len(shape.mean)
    columns = places[places < size - 1]
    bending = bending._replace(columns=columns)
    held = None
    if products and isinstance(guide.rows, MemoryRows):  # the curved rows are picked out once for all products
        held = [
            stack(list(parts)) for parts in zip(*guide.rows.map(partial(curved_rows, bending=bending)), strict=True)
        ]
        moments = [
            _moments(describe_block(block, guide.compiled)) if block.X.shape[0] else (0.0, 0.0 * columns, 0.0 * columns)
            for block in held
        ]
        curved = float(np.mean([np.count_nonzero(block.weights) for block in held]))
    else:
        parts = guide.rows.map(partial(curved_columns, bending=bending, compiled=guide.compiled))
        described, curved = next(parts)
        for more, count in parts:
            described, curved = [one.merged(other) for one, other in zip(described, more, strict=True)], curved + count
        shift = 0.0 if bending.line.shift is None else bending.line.shift
        moments = [(one.weight, (one.mean - shift)[columns], one.variance[columns]) for one in described]

    mean_curvature = sum(weight for weight, _, _ in moments) / guide.weight
    damping = max(damping or 0.0, 1e-10 * mean_curvature) if products else 0.0
    ridge = (guide.penalty.l2 + damping * shape.variance)[columns]
    bowls = []
    for output, (weight, mean, variance) in enumerate(moments):
        weight = weight / guide.weight
        kind = ProductBowl if products else DiagonalBowl
        bowl = kind(output * size + places, weight + damping, mean, variance, ridge, shape.has_intercept)
        if isinstance(bowl, ProductBowl):
            of_rows = partial(_by_pass, guide, bending, output) if held is None else partial(_of_held, held[output])
            bowl.product = partial(_product, of_rows, guide.weight, ridge, np.sqrt(damping) * shape.mean[places])
            bowl.curved_rows = curved
        bowls.append(bowl)
    return bowls, mean_curvature, curved, damping


def _moments(columns: Columns) -> tuple[float, Array, Array]:
    return columns.weight, columns.mean, columns.variance


def _product(
    of_rows: Callable[[Array], Array], weight: float, ridge: Array, made_up_row: Array, vector: Array
) -> Array:
    line = vector if len(vector) > len(ridge) else np.append(vector, 0.0)
    product = of_rows(line[None, :])[: len(vector)] / weight + made_up_row * (made_up_row @ vector)
    product[: len(ridge)] += ridge * vector[: len(ridge)]
    return product


def _of_held(block: Block, table: Array) -> Array:
    return apply_transposed(block.X, block.weights * apply(block.X, table))[0]


def _by_pass(guide: LinearObjective, bending: Bending, output: int, table: Array) -> Array:
    work = partial(hessian_products, bending=bending, outputs=range(output, output + 1), tables=table[None])
    return guide.rows.reduce(work)[0][0, 0]
