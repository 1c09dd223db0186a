"""A dense X times itself, in slabs on threads. Single precision takes half the time, and serves as a preconditioner."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from downslope.arrays import Array
from downslope.rows.threads import map_in_order

THINNEST_SLAB = 2_000  # terms in each sum; with fewer, adding up the slabs' products would show
LARGEST_SLAB = 8_000_000  # values
PIECE = 60_000  # values that are standardised at once, within the cache


def column_products(
    X: Array, centre: Array, scale: Array, roots: Array | None, dtype: DTypeLike, n_threads: int
) -> Array:
    """Zᵀ Z. Z is (X - centre) scale and then a column of ones, with each row times its root."""

    def of_slab(rows: slice) -> Array:
        Z = _standardised(X[rows], centre, scale, dtype, ones=1)
        if roots is not None:
            Z *= roots[rows, None].astype(dtype)
        return Z.T @ Z

    return _summed(of_slab, X.shape, n_threads)


def row_products(X: Array, centre: Array, scale: Array, dtype: DTypeLike, n_threads: int) -> Array:
    """Z Zᵀ, where Z is (X - centre) scale."""

    def of_slab(columns: slice) -> Array:
        Z = _standardised(X[:, columns], centre[columns], scale[columns], dtype, ones=0)
        return Z @ Z.T

    return _summed(of_slab, X.T.shape, n_threads)


def principal_components(kernel: Array, counted: Array) -> tuple[Array, Array]:
    """From the rows' products: V and s such that the `counted` rows of V s have those products."""
    values, vectors = np.linalg.eigh(np.where(counted & counted[:, None], kernel, 0.0))
    kept = values > 1e-14 * values[-1]
    return vectors[:, kept] * counted[:, None], np.sqrt(values[kept])


def _summed(of_slab: Callable[[slice], Array], shape: tuple[int, ...], n_threads: int) -> Array:
    """Where the slabs are cut depends on the shape alone."""
    length, size = shape
    pairs = max(min(length // THINNEST_SLAB // 2, 4), math.ceil(length * size / LARGEST_SLAB / 2))
    cuts = np.linspace(0, length, 2 * pairs + 1).astype(int)
    parts = map_in_order(of_slab, [slice(*ends) for ends in pairwise(cuts)], n_threads)
    total: Array = next(parts)
    for part in parts:
        total += part
    return total


def _standardised(X: Array, centre: Array, scale: Array, dtype: DTypeLike, ones: int) -> Array:
    """In X's own order. Values are rounded only once they are centred and scaled."""
    by_rows, (n_rows, n_columns) = abs(X.strides[0]) >= abs(X.strides[1]), X.shape
    Z = np.empty((n_rows, n_columns + ones), dtype, "C" if by_rows else "F")
    Z[:, n_columns:], own = 1, Z[:, :n_columns]
    lines, step = (n_rows, 1 + PIECE // (1 + n_columns)) if by_rows else (n_columns, 1 + PIECE // (1 + n_rows))
    for cut in (slice(first, first + step) for first in range(0, lines, step)):
        rows, columns = (cut, slice(None)) if by_rows else (slice(None), cut)
        piece = X[rows, columns] - centre[columns]
        piece *= scale[columns]
        own[rows, columns] = piece
    return Z
