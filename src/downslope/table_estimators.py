"""`fit` as a scikit-learn estimator. These classes only put X and y into one table, and hand everything on."""

from inspect import Parameter, Signature
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from downslope.arrays import Array, is_sparse
from downslope.costs import declared
from downslope.errors import InputError
from downslope.estimators import checks
from downslope.estimators.other_names import naming_ours, refuse_unknown
from downslope.tables import Model, fit
from downslope.tables.options import option_names

_OPTIONS = [name for name in option_names() if name not in ("target", "clusters", "scheduler", "save")]


def _keep_options(self: Any, **options: Any) -> None:
    self.__dict__.update(dict.fromkeys(_OPTIONS) | options)


# scikit-learn finds an estimator's settings in this signature.
_keep_options.__signature__ = Signature(  # type: ignore[attr-defined]
    [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
    + [Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in _OPTIONS]
)


class _TableEstimator(BaseEstimator):
    model_: Model

    __init__ = naming_ours(_keep_options)

    def set_params(self, **params: Any) -> Self:
        refuse_unknown(type(self).__name__, params, self._get_param_names())
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _OPTIONS if getattr(self, name) is not None}

    def _targets(self, y: Any, columns: dict[str, Any]) -> Array:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return checks.one_target_per_row(y, len(next(iter(columns.values()))))

    def _fitted(self, columns: dict[str, Any], y: Any, targets: Any, weights: Any, options: dict[str, Any]) -> Model:
        if isinstance(formula := options.get("formula"), str) and formula.partition("~")[0].strip():
            raise InputError('y is the target here, so a formula has only its right side, as in "~ log(area) + town".')
        target = _new_name(getattr(y, "name", None), columns)
        table = {**columns, target: targets}
        if weights is not None:
            if "weights" in options:
                raise InputError("Give either sample_weight or the name of a column of weights, not both.")
            options = options | {"weights": _new_name("sample_weight", table)}
            table[options["weights"]] = checks.checked_weights(weights, len(targets))
        return fit(table, target, **options)

    def _keep(self, model: Model, X: Any, columns: dict[str, Any]) -> Self:
        self.n_features_in_, self.feature_names_in_ = len(columns), np.array(list(columns), dtype=object)
        if not _has_names(X):
            del self.feature_names_in_
        self.model_, self.descent_, self.n_iter_ = model, model.descent, model.descent.iterations
        return self

    def _new_table(self, X: Any) -> Any:
        """Named columns are matched by name, as in a file. An array's must be the fitted ones, in their order."""
        check_is_fitted(self)
        if _has_names(X):
            return X
        columns = _columns(X)
        if len(columns) != self.n_features_in_:
            raise InputError(
                f"X has {len(columns)} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input."
            )
        return dict(zip(getattr(self, "feature_names_in_", columns), columns.values(), strict=True))


class TableRegressor(RegressorMixin, _TableEstimator):
    """`downslope.fit` for a number, with any of its options: `TableRegressor(formula="~ log(area) + town")`.

    X is a table as it comes, with categories, dates and gaps. After `fit`, `model_` holds the `Model`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        columns, options = _columns(X), self._given()
        checks.refuse_category_target(y)
        targets = checks.finite_numbers("y", self._targets(y, columns))
        if options.keys().isdisjoint(["loss", "exposure", "trials"]):
            options["loss"] = "squared"  # or a target of two values would be taken for classes
        model = self._fitted(columns, y, targets, sample_weight, options)
        if model.classes is not None:
            raise InputError("These options fit classes. Use TableClassifier.")
        return self._keep(model, X, columns)

    def predict(self, X: Any) -> Array:
        table = self._new_table(X)
        return self.model_.predict(table)

    @available_if(lambda self: getattr(self, "interval", None) is not None)
    def predict_interval(self, X: Any) -> Array:
        table = self._new_table(X)
        return self.model_.predict_interval(table)


def _has_probabilities(classifier: Any) -> bool:
    return declared(classifier.loss or ("hinge" if classifier.model == "svm" else "logistic")).gives_probabilities


class TableClassifier(ClassifierMixin, _TableEstimator):
    """`downslope.fit` for classes, with any of its options: `TableClassifier(missing="fill", l2="auto")`.

    X is a table as it comes, with categories, dates and gaps. After `fit`, `model_` holds the `Model`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        columns, options = _columns(X), self._given()
        classes, codes = np.unique(checks.checked_labels(self._targets(y, columns)), return_inverse=True)
        spelled = _spelled(classes.tolist())
        targets = pl.Series(spelled, dtype=pl.Enum(spelled)).gather(codes)
        model = self._fitted(columns, y, targets, sample_weight, options)
        self.classes_ = classes
        return self._keep(model, X, columns)

    def _places(self) -> list[int]:
        """Of the model's classes among `classes_`. It lacks any whose rows were all dropped."""
        places = {label: place for place, label in enumerate(_spelled(self.classes_.tolist()))}
        return [places[label] for label in _spelled(self.model_.classes or [])]

    def predict(self, X: Any) -> Array:
        """Where a row can't be predicted it is None, and a warning says why."""
        table = self._new_table(X)
        known = dict(zip(self.model_.classes or [], self._places(), strict=True))
        places = np.array([known.get(label, -1) for label in self.model_.predict(table).tolist()], int)
        return (self.classes_ if (places >= 0).all() else np.append(self.classes_.astype(object), [None]))[places]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        table = self._new_table(X)
        found = self.model_.predict_proba(table)
        chances = np.zeros((len(found), len(self.classes_)))
        chances[:, self._places()] = found
        return chances


def _spelled(labels: list[Any]) -> list[str]:
    """As a table spells them."""
    plain = (int(label) if isinstance(label, float) else label for label in labels)
    return [str(label).lower() if isinstance(label, bool) else str(label) for label in plain]


def _has_names(X: Any) -> bool:
    names = getattr(X, "column_names", getattr(X, "columns", None))
    return isinstance(X, dict) or (names is not None and all(isinstance(name, str) for name in names))


def _columns(X: Any) -> dict[str, Any]:
    """Columns with no names are x0, x1, ..."""
    if is_sparse(X):
        raise InputError("Sparse X is no table. Use an estimator such as downslope.LinearRegression.")
    if isinstance(X, dict):
        pairs = list(X.items())
    elif hasattr(X, "iloc") and X.ndim == 2:
        pairs = [(name if _has_names(X) else f"x{j}", cells) for j, (name, cells) in enumerate(X.items())]
    elif _has_names(X):
        pairs = list(pl.DataFrame(X).to_dict().items())
    else:
        array = checks.unmasked("X", X) if hasattr(X, "dtype") else np.array(X, dtype=object)
        if (array := np.asarray(array)).ndim != 2:
            raise InputError(f"X must be a table of rows and columns, not of shape {array.shape}. Reshape your data.")
        pairs = [(f"x{j}", cells.tolist() if array.dtype == object else cells) for j, cells in enumerate(array.T)]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise InputError("X must have some columns, each with a name of its own.")
    return dict(pairs)


def _new_name(wanted: Any, taken: dict[str, Any]) -> str:
    name = " ".join(wanted.split()) if isinstance(wanted, str) and wanted.strip() else "target"
    while name in taken:
        name += "_"
    return name
