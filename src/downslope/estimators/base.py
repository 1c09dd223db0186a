"""What the estimators share: checking input, gathering settings, and warning or raising on a verdict."""

import copy
import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import fields
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np
import sklearn.exceptions
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, metaestimators
from sklearn.utils.validation import check_is_fitted, validate_data

from downslope import errors
from downslope.arrays import Array, Matrix, is_dask, is_tensor, to_numpy
from downslope.costs import columns_of
from downslope.descent import Descent
from downslope.errors import DivergenceError, InputError
from downslope.estimators import checks
from downslope.estimators.class_weights import with_class_weight
from downslope.estimators.inputs import Standardize, TargetKind, Unchecked
from downslope.estimators.loss_columns import loss_columns, side_by_side
from downslope.estimators.other_names import naming_ours, refuse_unknown
from downslope.estimators.tensors import returned_like, usable_tensor, without_tensors
from downslope.models.columns import refuse_non_finite
from downslope.models.labels import classes_and_rows
from downslope.rows import Block, Rows
from downslope.rows.tensors import rows_of
from downslope.settings import Callback, LearningRate, Optimizer, Seed, Settings, Start, StopRule

if TYPE_CHECKING:
    from downslope.estimators.partitions import Partitions

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., object])


class ConvergenceWarning(errors.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """Both downslope's warning and scikit-learn's, so that a filter on either catches it."""


class DescentEstimator(BaseEstimator):
    """A subclass lists its settings in `__init__`, under the names that `Settings` gives them."""

    standardize: Standardize
    optimizer: Optimizer
    learning_rate: LearningRate | None
    batch_size: int | None
    tol: float | None
    max_iter: int | None
    stop: StopRule | None
    start: Start | None
    callback: Callback | None
    log_every: int | None
    random_state: Seed
    n_jobs: int | None

    descent_: Descent
    n_iter_: int
    notes_: list[str]
    n_features_in_: int
    feature_names_in_: Array  # where X had them

    _runs_on_tensors = True  # if not, a tensor's values are brought to the host

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        for name in {"fit", "partial_fit"} & set(vars(cls)):
            setattr(cls, name, _all_or_nothing(getattr(cls, name)))
        if "__init__" in vars(cls):
            cls.__init__ = naming_ours(cls.__init__)  # type: ignore[method-assign]

    def set_params(self, **params: object) -> Self:
        refuse_unknown(type(self).__name__, params, self._get_param_names())
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _store(self, arguments: dict[str, object]) -> None:
        """Keep `__init__`'s arguments as they came, which is all that scikit-learn lets it do."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _settings(self) -> Settings:
        names = [field.name for field in fields(Settings) if hasattr(self, field.name)]
        return Settings(**{name: without_tensors(getattr(self, name)) for name in names})

    def _names(self) -> list[str] | None:
        return list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _training_rows(
        self, X: Unchecked, y: Unchecked, sample_weight: Unchecked, target: TargetKind, columns: Unchecked = None
    ) -> Rows:
        """A `target` of classes sets `classes_`. The fit itself finds any NaN in X."""
        wanted = loss_columns(columns, columns_of(getattr(self, "loss", None)))
        if target == "numbers":
            checks.refuse_category_target(y)
        if is_dask(X):
            return self._cluster_rows(X, y, sample_weight, target, wanted)
        X = self._matrix(X, reset=True)
        weights = None if sample_weight is None else checks.checked_weights(sample_weight, X.shape[0])
        read = side_by_side(wanted, X.shape[0])
        y = None if target is None else checks.one_target_per_row(self._required(y), X.shape[0])
        if target == "numbers":
            y = checks.finite_numbers("y", y)
        if target == "classes":
            y = checks.checked_labels(y)
            if (class_weight := getattr(self, "class_weight", None)) is not None:
                weights = with_class_weight(class_weight, y, weights)
            self.classes_, block = classes_and_rows(X, y, weights, read)
            return rows_of(block, self.n_jobs)
        return rows_of(Block(X, y, weights, None, read), self.n_jobs)

    def _cluster_rows(
        self, X: Unchecked, y: Unchecked, sample_weight: Unchecked, target: TargetKind, columns: dict[str, Unchecked]
    ) -> Rows:
        from downslope.rows.cluster import refuse_batches

        refuse_batches(hasattr(self, "hidden"), self._settings().batch_size)
        partitions = self._partitions(X, y, sample_weight, target, reset=True)
        if target != "classes":
            return partitions.rows(None, columns)
        if (class_weight := getattr(self, "class_weight", None)) is not None:
            partitions.weigh_classes(class_weight)
        self.classes_ = partitions.classes()
        return partitions.rows(self.classes_, columns)

    def _required(self, y: Unchecked) -> Unchecked:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return y

    def _like_fitted(self, X: Unchecked) -> Matrix:
        """X for a prediction, checked against what was fitted."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)  # for its message
        return self._matrix(X, reset=False)

    def _new_rows(self, X: Unchecked) -> Matrix:
        """The same, with no NaN or infinity."""
        X = self._like_fitted(X)
        with np.errstate(all="ignore"):
            if not math.isfinite(X.sum()):
                refuse_non_finite(rows_of(Block(X)), self._names())
        return X

    def _matrix(self, X: Unchecked, reset: bool) -> Matrix:
        """A tensor, a NumPy array of any real type, or CSR. What already is one of these isn't copied."""
        if is_tensor(X):
            X = usable_tensor(X)
            self._matrix(np.broadcast_to(0.0, X.shape), reset)
            return X if self._runs_on_tensors else to_numpy(X)
        X = checks.unmasked("X", X)
        checks.refuse_no_rows(next(iter(getattr(X, "shape", ())), 1))
        checks.refuse_text_columns(X)
        usable = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"
        if usable and reset:  # all that scikit-learn would do, after a slow search for column names
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return X
        X = validate_data(
            self, X, reset=reset, skip_check_array=usable, accept_sparse="csr", dtype="numeric", ensure_all_finite=False
        )
        return checks.plain_matrix(X)

    def _partitions(
        self, X: Unchecked, y: Unchecked, sample_weight: Unchecked, target: TargetKind, reset: bool
    ) -> "Partitions":
        from downslope.estimators.partitions import Partitions, stand_in

        self._matrix(stand_in(X), reset)
        return Partitions(X, None if target is None else self._required(y), sample_weight, target)

    def _on_partitions(
        self, work: Callable[..., T], X: Unchecked, y: Unchecked, sample_weight: Unchecked, target: TargetKind
    ) -> list[T]:
        """`work(estimator, X, y, weights)` on the workers that hold the partitions of a Dask collection."""
        estimator = self._for_workers()
        return self._partitions(X, y, sample_weight, target, reset=False).each(partial(work, estimator))

    def _for_workers(self) -> Self:
        """A copy that predicts from plain arrays on one thread, and carries no history."""
        check_is_fitted(self)
        light = copy.copy(self)
        light.__dict__.pop("feature_names_in_", None)
        unused = "descent_", "fit_", "stream_", "penalty_path_", "labels_", "callback"
        light.__dict__.update(dict.fromkeys(unused), n_jobs=1)
        return light

    def _keep(self, descent: Descent, warn: bool = True) -> None:
        if descent.verdict == "diverged":
            raise DivergenceError(descent)
        self.descent_ = descent
        self.n_iter_ = descent.iterations
        if warn and not descent.succeeded:
            warnings.warn(descent.explanation, ConvergenceWarning, stacklevel=_caller_depth())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "descent_")


def _all_or_nothing(fit: Callable[..., T]) -> Callable[..., T]:
    """A fit that fails or is interrupted leaves the estimator as it was. Only one that diverged leaves no model."""

    @wraps(fit)
    def guarded(self: DescentEstimator, *arguments: object, **options: object) -> T:
        before = dict(vars(self))
        try:
            return fit(self, *arguments, **options)
        except BaseException as error:
            if isinstance(error, DivergenceError):
                before = {name: value for name, value in before.items() if not name.endswith("_")}
            self.__dict__ = before
            raise

    return guarded


def row_by_row(method: Method) -> Method:
    """Marks a method whose answer for a row depends on that row alone. It then answers in X's own kind of array."""

    @wraps(method)
    def for_any_array(self: DescentEstimator, X: Unchecked) -> Array:
        if not is_dask(X):
            return returned_like(X, cast(Array, method(self, X)))
        from downslope.estimators.partitions import lazily, stand_in

        estimator = self._for_workers()
        self._matrix(stand_in(X), reset=False)
        return lazily(getattr(estimator, method.__name__), X, self.n_features_in_)

    return cast(Method, for_any_array)


def available_if(check: Callable[[Any], bool]) -> Callable[[Method], Method]:
    """scikit-learn's, which hides a method where `check(estimator)` fails. This one keeps the method's type."""
    return cast(Callable[[Method], Method], metaestimators.available_if(check))


def _caller_depth() -> int:
    """The stack level of the first code outside the estimators, so that a warning points at the user's line."""
    depth = 1
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_globals["__name__"].startswith(__package__):
        depth += 1
        frame = frame.f_back
    return depth
