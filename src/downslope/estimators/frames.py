"""Any X as named columns, for the estimators that fit tables."""

import numpy as np
import polars as pl

from downslope.arrays import is_sparse
from downslope.errors import InputError
from downslope.estimators import checks
from downslope.estimators.inputs import Unchecked


def collected(values: Unchecked) -> Unchecked:
    return values.collect() if isinstance(values, pl.LazyFrame) else values


def has_names(X: Unchecked) -> bool:
    if isinstance(X, dict | pl.LazyFrame):
        return True
    names = getattr(X, "column_names", getattr(X, "columns", None))
    return names is not None and all(isinstance(name, str) for name in names)


def columns_by_name(X: Unchecked) -> dict[str, Unchecked]:
    """Columns with no names are x0, x1, ..."""
    if is_sparse(X):
        raise InputError("Sparse X is no table. Use an estimator such as downslope.LinearRegression.")
    if isinstance(X, dict):
        pairs = list(X.items())
    elif hasattr(X, "iloc") and X.ndim == 2:
        names = X.columns if has_names(X) else [f"x{j}" for j in range(X.shape[1])]
        pairs = [(name, cells) for name, (_, cells) in zip(names, X.items(), strict=True)]
    elif has_names(X):
        pairs = list(pl.DataFrame(collected(X)).to_dict().items())
    else:
        pairs = [(f"x{j}", cells) for j, cells in enumerate(_columns_of_array(X))]
    if not pairs:
        shape = getattr(X, "shape", (0, 0))
        raise InputError(f"X has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if len(dict(pairs)) < len(pairs):
        raise InputError("Each column of X must have a name of its own.")
    return dict(pairs)


def _columns_of_array(X: Unchecked) -> list[Unchecked]:
    array = np.asarray(checks.unmasked("X", X)) if hasattr(X, "dtype") else np.array(X, dtype=object)
    if array.ndim != 2:
        raise InputError(f"X must be a table of rows and columns, not of shape {array.shape}. Reshape your data.")
    return array.T.tolist() if array.dtype == object else list(array.T)
