"""A piece of X, as the passes and their kernels both take it."""

from dataclasses import replace

import numpy as np

from downslope.arrays import Array, Matrix, beside, is_sparse, namespace
from downslope.rows.coded import is_coded


def shifted(X: Matrix, shift: Array | None, compiled: bool = False) -> Matrix:
    """X - shift in float64. A coded X only takes note of that, and of whether kernels are to multiply it."""
    if is_coded(X):
        own = X.shift if shift is None else shift[X.layout.numbers]
        return replace(X, shift=own, compiled=compiled or X.compiled)
    if is_sparse(X):
        return X if shift is None else type(X)((X.data - shift[X.indices], X.indices, X.indptr), X.shape)
    xp = namespace(X)
    return xp.astype(X, xp.float64, copy=False) if shift is None else X - beside(X, shift)


def rows_for_a_table(X: Matrix) -> int:
    """Each piece has a whole table of sums, so it must hold many more values than a line of that does."""
    return 16 if isinstance(X, np.ndarray) else 16 * X.shape[0] * X.shape[1] // (X.nnz + 1)
