"""What the estimators share: checking input, gathering settings, and warning or raising on a verdict."""

import sys
import warnings
from dataclasses import fields
from typing import Any

import numpy as np
import sklearn.exceptions
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from downslope import errors
from downslope.arrays import Array, Matrix, is_sparse
from downslope.descent import Descent
from downslope.errors import DivergenceError, InputError
from downslope.models.columns import refuse_non_finite
from downslope.models.labels import encode_labels
from downslope.rows import Block, MemoryRows, Rows
from downslope.settings import Settings


class ConvergenceWarning(errors.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """Both downslope's warning and scikit-learn's, so that a filter on either catches it."""


class DescentEstimator(BaseEstimator):
    """A subclass lists its settings in `__init__`, under the names that `Settings` gives them."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _settings(self) -> Settings:
        return Settings(**{f.name: getattr(self, f.name) for f in fields(Settings) if hasattr(self, f.name)})

    def _names(self) -> list[str] | None:
        return list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _training_rows(self, X: Any, y: Any, sample_weight: Any, target: str | None) -> Rows:
        """`target` is "numbers", "classes" (which sets `classes_`) or None. The fit itself finds any NaN in X."""
        X = self._matrix(X, reset=True)
        n_rows = X.shape[0]
        weights = None if sample_weight is None else _weights(sample_weight, n_rows)
        if target is not None:
            if y is None:
                raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
            y = _one_per_row("y", column_or_1d(y, warn=True), n_rows)
            if target == "classes":
                self.classes_, y = _classes(y, weights)
            else:
                y = _finite_numbers("y", y)
        return MemoryRows(Block(X, None if target is None else y, weights), getattr(self, "n_jobs", None))

    def _new_rows(self, X: Any) -> Matrix:
        """X for a prediction, checked against what was fitted."""
        check_is_fitted(self)
        X = self._matrix(X, reset=False)
        with np.errstate(all="ignore"):
            if not np.isfinite(X.sum()):
                refuse_non_finite(MemoryRows(Block(X)), self._names())
        return X

    def _matrix(self, X: Any, reset: bool) -> Matrix:
        """A NumPy array of any real type, or CSR with no entry stored twice. An array that is one isn't copied."""
        if getattr(X, "shape", (1,))[:1] == (0,):
            raise InputError("X has no rows (0 samples), and at least one is required.")
        _refuse_text_columns(X)
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype="numeric", ensure_all_finite=False)
        if X.dtype.kind not in "biuf":
            raise InputError(f"X must hold numbers, not {X.dtype}.")
        if is_sparse(X) and not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return X

    def _keep(self, descent: Descent) -> None:
        """Call this before setting any other result: a run that diverged leaves no model behind."""
        if descent.verdict == "diverged":
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            raise DivergenceError(descent)
        self.descent_ = descent
        self.n_iter_ = descent.iterations
        if not descent.succeeded:
            warnings.warn(descent.explanation, ConvergenceWarning, stacklevel=_caller_depth())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "descent_")


def _caller_depth() -> int:
    """The stack level of the first code outside the estimators, so that a warning points at the user's line."""
    depth, frame = 1, sys._getframe(1)
    while frame.f_back is not None and frame.f_globals["__name__"].startswith(__package__):
        depth, frame = depth + 1, frame.f_back
    return depth


def _refuse_text_columns(X: Any) -> None:
    """Name the column, which scikit-learn's own message doesn't."""
    if not hasattr(X, "columns") or not hasattr(X, "dtypes"):
        return
    for name, dtype in zip(X.columns, X.dtypes, strict=True):
        if str(dtype).lower().startswith(("str", "object", "categor", "enum", "date")):
            try:
                np.asarray(X[name]).astype(object).astype(float)
                if str(dtype).lower().startswith("date"):
                    raise TypeError
            except (TypeError, ValueError):
                raise InputError(
                    f"Column {name} holds {dtype}, not numbers. Encode it, or use downslope.fit, which does."
                ) from None


def _one_per_row(name: str, values: Array, n_rows: int) -> Array:
    if values.shape != (n_rows,):
        raise InputError(f"X has {n_rows:,} rows, but {name} has shape {values.shape}: inconsistent lengths.")
    return values


def _finite_numbers(name: str, values: Array) -> Array:
    try:
        numbers = values.astype(float, casting="unsafe" if values.dtype.kind in "OUS" else "same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None
    if not np.isfinite(numbers).all():
        row = int(np.argmin(np.isfinite(numbers)))
        raise InputError(f"{name} contains {'NaN' if np.isnan(numbers[row]) else 'infinity'} in row {row}.")
    return numbers


def _weights(sample_weight: Any, n_rows: int) -> Array:
    weights = np.asarray(sample_weight)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    weights = _finite_numbers("sample_weight", _one_per_row("sample_weight", weights, n_rows))
    if weights.min() < 0:
        row = int(np.argmax(weights < 0))
        raise InputError(f"sample_weight is negative in row {row}: {weights[row]:g}.")
    if not weights.any():
        raise InputError("sample_weight is zero in every row. At least one weight must be above zero.")
    return weights


def _classes(y: Array, weights: Array | None) -> tuple[Array, Array]:
    if y.dtype.kind == "f":
        _finite_numbers("y", y)
    elif y.dtype.kind == "O":
        for row, label in enumerate(y):
            if not isinstance(label, str | int) and (label is None or str(label) in ("nan", "<NA>", "NaT")):
                raise InputError(f"y contains NaN or a missing label in row {row}.")
    if y.dtype.kind not in "biuU" and not (y.dtype.kind == "f" and (y == np.rint(y)).all()):
        check_classification_targets(y)
    return encode_labels(y, weights)
