"""The curvature of the mean loss at one point, in the form that suits the problem's size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.models.columns import Columns
from downslope.models.footprint import Footprint
from downslope.models.linear import policy
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian.covariances import SharedCovariance
from downslope.models.linear.hessian.elimination import ArrowHessian
from downslope.models.linear.hessian.factoring import SMALLEST, Inverse
from downslope.models.linear.hessian.kronecker import KroneckerHessian, suits_kronecker
from downslope.models.linear.hessian.matrix import MatrixHessian, for_columns, groups_of
from downslope.models.linear.hessian.null_space import NullSpace
from downslope.models.linear.hessian.passes import HessianWeights, curved_columns, hessians, row_curvatures
from downslope.models.linear.hessian.products import CentredDiagonal, ProductHessian, shifted_rows, suits_woodbury
from downslope.models.linear.hessian.single_precision import SinglePrecisionHessian

Hessian = MatrixHessian | ProductHessian


@dataclass(frozen=True, eq=False)
class Curvature:
    rows: Subset
    weighting: HessianWeights
    columns: Array  # the places in a line of the table that it covers
    parts: list[Any]  # each a Hessian among some of the parameters; different parts don't interact
    curved_rows: float
    mean: float  # of the loss's own curvature, summed over outputs

    @property
    def is_matrix(self) -> bool:
        return self.parts[0].is_matrix

    @property
    def error(self) -> float:
        """The share of a step that single precision may have cost."""
        return self.parts[0].error if isinstance(self.parts[0], SinglePrecisionHessian) else 0.0


def fits_matrix(rows: Subset, weighting: HessianWeights, n_columns: int, sturdy: bool, under_l1: bool = False) -> bool:
    """With few rows, products are quicker; but not under l1, whose many solves on a few columns need a matrix."""
    size = _factored_size(rows, weighting, n_columns)
    if not _has_room(rows, weighting, n_columns):
        return False
    if sturdy or (
        under_l1 and weighting.coupled and 3 * rows.rows.n_rows <= size
    ):  # measuring costs less than factoring
        return size <= policy.MOST_IN_STURDY_MATRIX
    few_rows = rows.rows.n_rows < size / 2 and size > policy.WORKING_SET_FROM and not weighting.coupled
    most = policy.MOST_COUPLED_IN_MATRIX if weighting.coupled and not under_l1 else policy.MOST_IN_MATRIX
    return size <= most and (under_l1 or not few_rows)


def _factored_size(rows: Subset, weighting: HessianWeights, n_columns: int) -> int:
    partition = rows.eliminated(weighting.outputs_together)
    return weighting.outputs_together * (n_columns if partition is None else min(n_columns, len(partition.border)))


def _has_room(rows: Subset, weighting: HessianWeights, n_columns: int) -> bool:
    """For the matrices of all outputs at once."""
    table, together = weighting.line.table, weighting.outputs_together
    in_each = _factored_size(rows, weighting, n_columns) ** 2
    if partition := rows.eliminated(together):  # then all columns are measured
        coupling = min(partition.places.size * len(partition.border), policy.MOST_IN_COUPLING + rows.rows.n_values)
        blocks = partition.places.size * partition.places.shape[1]
        in_each = together**2 * (blocks + coupling + len(partition.border) ** 2)
    return Footprint("linear", table.size, len(table) // together * in_each).fits


def as_matrices(
    rows: Subset,
    weighting: HessianWeights,
    columns: Array,
    null_space: NullSpace,
    free: Array,
    sums: tuple[Any, ...] = (),
    inverse: Inverse | None = None,
) -> Curvature:
    """`free` marks the columns with no penalty.

    `sums` are those of `hessians`, if a pass has already given them, and `inverse` is a single output's, if known.
    """
    outputs, size = weighting.line.table.shape
    weighting, kept = for_columns(rows, weighting, columns)
    grams, tally = sums or rows.rows.reduce(partial(hessians, weighting=weighting))
    parts: list[Hessian] = []
    for gram, group in zip(grams / rows.weight, groups_of(outputs, weighting.coupled), strict=True):
        in_gram = _for_each(range(len(group)), len(gram) // len(group), kept)
        places = _for_each(group, size, columns)
        if weighting.eliminated is None and not weighting.coupled and not len(null_space.pins):
            no_pins = np.zeros((0, len(places)))
            parts.append(MatrixHessian(rows, weighting, group, places, gram, in_gram, no_pins, inverse))
            continue
        diagonals = abs(gram.diagonal()).reshape(len(group), -1).T  # a column for each output
        if weighting.eliminated is None:
            pins = _pins(null_space.pins[:, columns], diagonals[kept], free[columns] & weighting.coupled)
            parts.append(MatrixHessian(rows, weighting, group, places, gram, in_gram, pins))
            continue
        partition = weighting.eliminated
        of_blocks, of_border = partition.split(diagonals)
        symmetric_in_blocks, symmetric_in_border = partition.split(free & weighting.coupled)
        block_pins = _pins(null_space.block_pins(partition), of_blocks, symmetric_in_blocks)
        pins = _pins(null_space.pins[:, partition.border], of_border, symmetric_in_border)
        parts.append(ArrowHessian(rows, weighting, group, places, gram, in_gram, (block_pins, pins)))
    weighting = weighting if weighting.columns is None else weighting._replace(columns=None)
    return Curvature(rows, weighting, columns, parts, tally[0], tally[1] / rows.weight)


def _for_each(outputs: range, size: int, places: Array) -> Array:
    """The same places in each of these lines of a table, counted from its start."""
    return places if outputs == range(1) else (np.array(outputs)[:, None] * size + places).ravel()


def _pins(of_null_space: Array, diagonals: Array, symmetric: Array) -> Array:
    """Made-up rows over all outputs, as one matrix or a stack. Each is as stiff as the columns that it holds.

    Every output gets the null space's. And in a `symmetric` column, adding the same to every class changes nothing.
    The classes' slopes add up to 0 only to rounding, which no step can mend. That pin leaves it with each class in
    proportion to its curvature, since a class that is told apart with ease has tiny slopes and no room for it.
    """
    outputs, pins = diagonals.shape[-1], of_null_space
    if pins.size:
        stiffness = np.maximum(diagonals.mean(axis=-1), SMALLEST)[..., None, :]
        pins = pins / np.sqrt(np.maximum((pins**2 / stiffness).sum(axis=-1, keepdims=True), SMALLEST))
    if outputs == 1:
        return pins
    shares = diagonals * (symmetric / np.sqrt(np.maximum(diagonals.sum(axis=-1), SMALLEST)))[..., None]
    # In the columns that the null space's pins hold, unlike shares would pin a direction that does change something.
    equal_shares = np.sqrt(diagonals.min(axis=-1) * symmetric)[..., None]
    shares = np.where((pins != 0).any(axis=-2)[..., None], equal_shares, shares)
    lines = np.eye(symmetric.shape[-1])[np.atleast_2d(symmetric).any(axis=0)]
    same = np.concatenate([shares[..., None, :, k] * lines for k in range(outputs)], axis=-1)
    return np.concatenate([np.kron(np.eye(outputs), pins), same], axis=-2)


def as_products(
    rows: Subset, weighting: HessianWeights, columns: Array, null_space: NullSpace, known: Columns | None = None
) -> Curvature:
    """`known` is what `curved_columns` would give for a single output."""
    outputs, size = weighting.line.table.shape
    has_intercept, of_X = bool(columns[-1] == size - 1), columns[columns < size - 1]
    preconditioners: Sequence[CentredDiagonal | MatrixHessian]
    if not weighting.coupled and suits_woodbury(rows, of_X):
        return _for_few_rows(rows, weighting, columns)
    if suits_kronecker(rows, weighting, columns):
        return as_kronecker(rows, weighting, columns)
    apart = weighting._replace(coupled=False)
    is_small = _factored_size(rows, apart, len(columns)) <= min(policy.MOST_COUPLED_IN_MATRIX, rows.rows.n_rows - 1)
    if weighting.coupled and is_small and _has_room(rows, apart, len(columns)):
        each = as_matrices(rows, apart, columns, null_space, np.zeros(size, bool))
        preconditioners, tally = each.parts, np.array([each.curved_rows, each.mean * rows.weight])
    else:
        described, tally = (
            ([known], np.array([rows.rows.n_rows, known.weight])) if known else _described(rows, weighting)
        )
        preconditioners = [
            CentredDiagonal(_narrowed(one, rows, weighting, of_X), has_intercept, None) for one in described
        ]
    parts: list[Hessian] = []
    for group in groups_of(outputs, weighting.coupled):
        places = _for_each(group, size, columns)
        parts.append(ProductHessian(rows, weighting, group, places, columns, [preconditioners[k] for k in group]))
    return Curvature(rows, weighting, columns, parts, tally[0], tally[1] / rows.weight)


def as_kronecker(
    rows: Subset, weighting: HessianWeights, columns: Array, covariance: SharedCovariance | None = None
) -> Curvature:
    hessian = KroneckerHessian(rows, weighting, columns, covariance)
    return Curvature(rows, weighting, columns, [hessian], hessian.tally[0], hessian.tally[1] / rows.weight)


def _for_few_rows(rows: Subset, weighting: HessianWeights, columns: Array) -> Curvature:
    """Each row's curvature becomes its weight, and Woodbury's identity preconditions."""
    size, shift = weighting.line.table.shape[1], weighting.line.shift
    has_intercept, of_X = bool(columns[-1] == size - 1), columns[columns < size - 1]
    h, tallies = zip(*rows.rows.map(partial(row_curvatures, weighting=weighting)), strict=True)
    plain = HessianWeights(weighting.line, None, compiled=rows.compiled)
    parts: list[Hessian] = []
    for k, weights in enumerate(np.concatenate(h).T):
        held = Subset(rows.rows.reweighted(weights.copy()), rows.weight, rows.compiled)
        described = _narrowed(_described(held, plain)[0][0], rows, plain, of_X)
        preconditioner = CentredDiagonal(described, has_intercept, partial(shifted_rows, held, shift, of_X))
        parts.append(ProductHessian(held, plain, range(1), k * size + columns, columns, [preconditioner]))
    tally = np.sum(tallies, axis=0)
    return Curvature(rows, weighting, columns, parts, tally[0], tally[1] / rows.weight)


def _described(rows: Subset, weighting: HessianWeights) -> tuple[list[Columns], Array]:
    blocks = rows.rows.map(partial(curved_columns, weighting=weighting))
    described, tally = next(blocks)
    for more, more_tally in blocks:
        described, tally = [one.merged(other) for one, other in zip(described, more, strict=True)], tally + more_tally
    return described, tally


def _narrowed(described: Columns, rows: Subset, weighting: HessianWeights, columns: Array) -> Columns:
    """The statistics of these columns after their shift, with weights that add up to the mean curvature."""
    mean = described.mean if weighting.line.shift is None else described.mean - weighting.line.shift
    return replace(
        described, weight=described.weight / rows.weight, mean=mean[columns], variance=described.variance[columns]
    )
