"""The curvature of the mean loss at one point, in the form that suits the problem's size."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.models.columns import Columns
from downslope.models.linear import policy
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian.covariances import Covariance
from downslope.models.linear.hessian.elimination import ArrowHessian
from downslope.models.linear.hessian.factoring import SMALLEST
from downslope.models.linear.hessian.kronecker import KroneckerHessian, suits_kronecker
from downslope.models.linear.hessian.matrix import MatrixHessian, for_columns, groups_of
from downslope.models.linear.hessian.null_space import NullSpace
from downslope.models.linear.hessian.passes import Bending, curved_columns, hessians, row_curvatures
from downslope.models.linear.hessian.products import CentredDiagonal, ProductHessian, held_rows
from downslope.models.linear.hessian.rough import RoughHessian
from downslope.models.linear.pieces import shifted
from downslope.rows import MemoryRows

Hessian = MatrixHessian | ProductHessian


@dataclass(frozen=True, eq=False)
class Curvature:
    rows: Subset
    bending: Bending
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
        return self.parts[0].error if isinstance(self.parts[0], RoughHessian) else 0.0


def fits_matrix(rows: Subset, bending: Bending, n_columns: int, sturdy: bool, under_l1: bool = False) -> bool:
    """With few rows, products are quicker; but not under l1, whose many solves on a few columns need a matrix."""
    if partition := rows.eliminated(bending.outputs_together):
        n_columns = min(n_columns, len(partition.border))
    size = n_columns * bending.outputs_together
    if sturdy or (under_l1 and bending.coupled and 3 * rows.rows.n_rows <= size):  # measuring costs less than factoring
        return size <= policy.MOST_IN_STURDY_MATRIX
    few_rows = rows.rows.n_rows < n_columns / 2 and n_columns > policy.WORKING_SET_FROM and not bending.coupled
    most = policy.MOST_COUPLED_IN_MATRIX if bending.coupled and not under_l1 else policy.MOST_IN_MATRIX
    return size <= most and (under_l1 or not few_rows)


def as_matrices(
    rows: Subset, bending: Bending, columns: Array, null_space: NullSpace, free: Array, sums: tuple[Any, ...] = ()
) -> Curvature:
    """`free` marks the columns with no penalty. `sums` are those of `hessians`, if a pass has already given them."""
    outputs, size = bending.line.table.shape
    bending, kept = for_columns(rows, bending, columns)
    grams, tally = sums or rows.rows.reduce(partial(hessians, bending=bending))
    parts: list[Hessian] = []
    for gram, group in zip(grams / rows.weight, groups_of(outputs, bending.coupled), strict=True):
        in_gram = (np.arange(len(group))[:, None] * (len(gram) // len(group)) + kept).ravel()
        places = (np.array(group)[:, None] * size + columns).ravel()
        diagonals = abs(gram.diagonal()).reshape(len(group), -1).T  # a column for each output
        if bending.eliminated is None:
            pins = _pins(null_space.pins[:, columns], diagonals[kept], free[columns] & bending.coupled)
            parts.append(MatrixHessian(rows, bending, group, places, gram, in_gram, pins))
            continue
        partition = bending.eliminated
        of_blocks, of_border = partition.split(diagonals)
        symmetric_in_blocks, symmetric_in_border = partition.split(free & bending.coupled)
        block_pins = _pins(null_space.block_pins(partition), of_blocks, symmetric_in_blocks)
        pins = _pins(null_space.pins[:, partition.border], of_border, symmetric_in_border)
        parts.append(ArrowHessian(rows, bending, group, places, gram, in_gram, (block_pins, pins)))
    return Curvature(rows, bending._replace(columns=None), columns, parts, tally[0], tally[1] / rows.weight)


def _pins(of_null_space: Array, diagonals: Array, symmetric: Array) -> Array:
    """Made-up rows over all outputs, as one matrix or a stack. Each is as stiff as the columns that it holds.

    Every output gets the null space's. And in a `symmetric` column, adding the same to every class changes nothing.
    """
    outputs, pins = diagonals.shape[-1], of_null_space
    if pins.size:
        stiffness = np.maximum(diagonals.mean(axis=-1), SMALLEST)[..., None, :]
        pins = pins / np.sqrt(np.maximum((pins**2 / stiffness).sum(axis=-1, keepdims=True), SMALLEST))
    if outputs == 1:
        return pins
    same = np.sqrt(diagonals.min(axis=-1) * symmetric)[..., None] * np.eye(symmetric.shape[-1])
    same = same[..., np.atleast_2d(symmetric).any(axis=0), :]
    return np.concatenate([np.kron(np.eye(outputs), pins), np.tile(same, outputs)], axis=-2)


def as_products(
    rows: Subset,
    bending: Bending,
    columns: Array,
    null_space: NullSpace,
    hold: bool = True,
    known: Columns | None = None,
) -> Curvature:
    """`hold` is for many products to come. `known` is what `curved_columns` would give for a single output."""
    outputs, size = bending.line.table.shape
    has_intercept, of_X = bool(columns[-1] == size - 1), columns[columns < size - 1]
    guides: list[Any]
    if hold and isinstance(rows.rows, MemoryRows) and not bending.coupled and isinstance(rows.block.y, np.ndarray):
        return _with_curvatures_held(rows, bending, columns)
    if suits_kronecker(rows, bending, columns):
        return as_kronecker(rows, bending, columns)
    partition = rows.eliminated()
    in_each = len(columns) if partition is None else min(len(columns), len(partition.border))
    if bending.coupled and in_each <= policy.MOST_COUPLED_IN_MATRIX and in_each < rows.rows.n_rows:
        each = as_matrices(rows, bending._replace(coupled=False), columns, null_space, np.zeros(size, bool))
        guides, tally = each.parts, np.array([each.curved_rows, each.mean * rows.weight])
    else:
        described, tally = ([known], np.array([rows.rows.n_rows, known.weight])) if known else _described(rows, bending)
        guides = [CentredDiagonal(_narrowed(one, rows, bending, of_X), has_intercept, None) for one in described]
    parts: list[Hessian] = []
    for group in groups_of(outputs, bending.coupled):
        places = (np.array(group)[:, None] * size + columns).ravel()
        parts.append(ProductHessian(rows, bending, group, places, columns, [guides[k] for k in group]))
    return Curvature(rows, bending, columns, parts, tally[0], tally[1] / rows.weight)


def as_kronecker(rows: Subset, bending: Bending, columns: Array, covariance: Covariance | None = None) -> Curvature:
    hessian = KroneckerHessian(rows, bending, columns, covariance)
    return Curvature(rows, bending, columns, [hessian], hessian.tally[0], hessian.tally[1] / rows.weight)


def _with_curvatures_held(rows: Subset, bending: Bending, columns: Array) -> Curvature:
    """In memory each row's curvature is worked out once for all products, and a working set's columns are copied."""
    assert isinstance(rows.rows, MemoryRows)
    size, block, shift = bending.line.table.shape[1], rows.block, bending.line.shift
    has_intercept, of_X, kept = bool(columns[-1] == size - 1), columns[columns < size - 1], columns
    h, tallies = zip(*rows.rows.map(partial(row_curvatures, bending=bending)), strict=True)
    if len(of_X) < 0.5 * size and (rows.rows.sparse or len(block.y) * len(of_X) <= policy.MOST_COPIED_VALUES):
        if rows.rows.layout:  # its numbers are shifted even where they are 0, which a sparse matrix's can't be
            block, shift = block._replace(X=shifted(block.X, shift)), None
        block, shift = block._replace(X=block.X[:, of_X]), None if shift is None else shift[of_X]
        of_X, kept = np.arange(len(of_X)), np.arange(len(columns))
    plain = Bending(bending.line._replace(shift=shift), None, compiled=rows.compiled)
    parts: list[Hessian] = []
    for k, weights in enumerate(np.concatenate(h).T):
        held = Subset(rows.rows.like(block._replace(weights=weights.copy())), rows.weight, rows.compiled)
        described = _described(held, plain)[0][0]
        guide = CentredDiagonal(_narrowed(described, rows, plain, of_X), has_intercept, held_rows(held, shift, of_X))
        parts.append(ProductHessian(held, plain, range(1), k * size + columns, kept, [guide]))
    tally = np.sum(tallies, axis=0)
    return Curvature(rows, bending, columns, parts, tally[0], tally[1] / rows.weight)


def _described(rows: Subset, bending: Bending) -> tuple[list[Columns], Array]:
    blocks = rows.rows.map(partial(curved_columns, bending=bending))
    described, tally = next(blocks)
    for more, more_tally in blocks:
        described, tally = [one.merged(other) for one, other in zip(described, more, strict=True)], tally + more_tally
    return described, tally


def _narrowed(described: Columns, rows: Subset, bending: Bending, columns: Array) -> Columns:
    """The statistics of these columns after their shift, with weights that add up to the mean curvature."""
    mean = described.mean if bending.line.shift is None else described.mean - bending.line.shift
    return replace(
        described, weight=described.weight / rows.weight, mean=mean[columns], variance=described.variance[columns]
    )
