"""Checks of X, y and sample_weight. `first_row` says where a partition starts, so that a message names the true row."""

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from downslope.arrays import Array, Matrix, is_sparse, to_numpy
from downslope.errors import InputError
from downslope.estimators.inputs import Unchecked


def refuse_no_rows(n_rows: int) -> None:
    if n_rows == 0:
        raise InputError("X has no rows (0 samples), and at least one is required.")


def refuse_other_shapes(X: Unchecked) -> None:
    if X.ndim != 2:
        raise InputError(f"X must be 2D, with a row for each sample, not {X.ndim}D. For one column, use X[:, None].")


def unmasked(name: str, values: Unchecked, place: str = "") -> Unchecked:
    """A masked array's plain values, if none is masked. Converting it would bring the hidden ones back."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if np.ma.is_masked(values):
        row = np.argwhere(np.atleast_1d(values.mask))[0, 0]
        raise InputError(f"{name} has a masked, so missing, value in row {row}{place}. Drop such rows, or fill them.")
    return values.data


def on_host(name: str, values: Unchecked) -> Unchecked:
    return unmasked(name, to_numpy(values))


def refuse_text_columns(X: Unchecked) -> None:
    """Name the column, which scikit-learn's own message doesn't."""
    if hasattr(X, "column_names"):  # Arrow's
        columns = zip(X.column_names, X.schema.types, strict=True)
    elif hasattr(X, "columns") and hasattr(X, "dtypes"):
        columns = zip(X.columns, X.dtypes, strict=True)
    else:
        return
    for name, dtype in columns:
        if _is_category(dtype):
            raise InputError(
                f"Column {name} is a category, and an estimator would take its labels for quantities. Use "
                "downslope.fit, which gives each level its own effect, or encode it, or convert it to numbers."
            )
        plain = isinstance(dtype, np.dtype) and dtype.kind in "biuf"  # writing out thousands of types is slow
        if not plain and not _holds_numbers(X, name, str(dtype).lower()):
            raise InputError(f"Column {name} holds {dtype}, not numbers. Encode it, or use downslope.fit, which does.")


def _holds_numbers(frame: Unchecked, name: str, dtype: str) -> bool:
    """Text may spell numbers. A date converts to one too, but in no unit that the user knows of."""
    if dtype.startswith("date"):
        return False
    if dtype.startswith(("str", "large_str", "object")):
        try:
            np.asarray(frame[name]).astype(object).astype(float)
        except (TypeError, ValueError):
            return False
    return True


def refuse_category_target(y: Unchecked) -> None:
    """For a regression. `y` may be a frame of one column."""
    is_frame = hasattr(y, "dtypes") and len(y.shape) == 2
    if any(map(_is_category, y.dtypes if is_frame else [getattr(y, "dtype", getattr(y, "type", None))])):
        raise InputError(
            "y is a category, and a regression would take its labels for quantities. Use a classifier or "
            "downslope.fit, or convert it to numbers."
        )


def _is_category(dtype: object) -> bool:
    """As pandas and Dask, Polars, or Arrow declare one. Writing out a type would list all its levels."""
    arrow = getattr(dtype, "pyarrow_dtype", dtype)
    return type(arrow).__name__ in ("CategoricalDtype", "Categorical", "Enum", "DictionaryType")


def plain_matrix(X: Matrix) -> Matrix:
    """Real numbers, and if sparse with no entry stored twice."""
    if X.dtype.kind not in "biuf":
        raise InputError(f"X must hold numbers, not {X.dtype}.")
    if is_sparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def check_length(name: str, shape: tuple[int, ...], n_rows: int) -> None:
    if shape != (n_rows,):
        raise InputError(f"X has {n_rows:,} rows, but {name} has shape {shape}: inconsistent lengths.")


def one_target_per_row(y: Unchecked, n_rows: int) -> Array:
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind not in "biuf" or not y.flags.c_contiguous:
        y = column_or_1d(on_host("y", y), warn=True)
    check_length("y", y.shape, n_rows)
    return y


def finite_numbers(name: str, values: Array, first_row: int = 0) -> Array:
    try:
        numbers = values.astype(float, casting="unsafe" if values.dtype.kind in "OUS" else "same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None
    if not np.isfinite(numbers).all():
        row = int(np.argmin(np.isfinite(numbers)))
        raise InputError(f"{name} contains {'NaN' if np.isnan(numbers[row]) else 'infinity'} in row {first_row + row}.")
    return numbers


def checked_weights(sample_weight: Unchecked, n_rows: int) -> Array:
    weights = np.asarray(on_host("sample_weight", sample_weight))
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    check_length("sample_weight", weights.shape, n_rows)
    weights = non_negative_weights(weights)
    refuse_no_weight(bool(weights.any()))
    return weights


def non_negative_weights(weights: Array, first_row: int = 0) -> Array:
    weights = finite_numbers("sample_weight", weights, first_row)
    if weights.min(initial=0) < 0:
        row = int(np.argmax(weights < 0))
        raise InputError(f"sample_weight is negative in row {first_row + row}: {weights[row]:g}.")
    return weights


def refuse_no_weight(any_weight: bool) -> None:
    if not any_weight:
        raise InputError("sample_weight is zero in every row. At least one weight must be above zero.")


def checked_labels(y: Array, first_row: int = 0) -> Array:
    if y.dtype.kind == "f":
        finite_numbers("y", y, first_row)
    elif y.dtype.kind == "O":
        for row, label in enumerate(y):
            if not isinstance(label, str | int) and (label is None or str(label) in ("nan", "<NA>", "NaT")):
                raise InputError(f"y contains NaN or a missing label in row {first_row + row}.")
    if y.dtype.kind not in "biuU" and not (y.dtype.kind == "f" and (y == np.rint(y)).all()):
        check_classification_targets(y)
    return y
