"""`fit` as a scikit-learn estimator. These classes only put X and y into one table, and hand everything on."""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Concatenate, ParamSpec, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from downslope.arrays import Array
from downslope.costs import declared
from downslope.descent import Descent
from downslope.errors import InputError
from downslope.estimators import checks
from downslope.estimators.base import available_if
from downslope.estimators.frames import collected, columns_by_name, has_names
from downslope.estimators.inputs import Column, CrossValidation, Unchecked
from downslope.estimators.other_names import naming_ours, refuse_unknown
from downslope.estimators.splits import splits_as_column
from downslope.options.descent import DescentOptions
from downslope.options.reading import Reading
from downslope.options.table import TableLike, TableOptions
from downslope.rows import Block
from downslope.tables import Model, fit, predicting
from downslope.tables.fitted import FittedModel
from downslope.tables.model import behind
from downslope.tables.scores.decisions import decision_scores

P = ParamSpec("P")


@dataclass(frozen=True, kw_only=True)
class _Settings(TableOptions, Reading, DescentOptions):
    """The options of `fit` that an estimator has. It serves as a signature."""

    cv: CrossValidation | None = None  # type: ignore[assignment]
    target: None = field(default=None, init=False)
    clusters: None = field(default=None, init=False)
    scheduler: None = field(default=None, init=False)


_NAMES = [setting.name for setting in fields(_Settings) if setting.init]


def _takes_fields_of(
    record: Callable[P, object],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, P], None]]:
    """For type checkers, and for scikit-learn, which finds an estimator's settings in its signature."""

    def decorate(init: Callable[..., None]) -> Callable[Concatenate[Any, P], None]:
        own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        settings = [setting.replace(default=None) for setting in inspect.signature(record).parameters.values()]
        vars(init)["__signature__"] = inspect.Signature([own, *settings])
        return naming_ours(init)

    return decorate


class _TableEstimator(BaseEstimator):
    model_: Model
    descent_: Descent
    n_iter_: int
    n_features_in_: int
    feature_names_in_: Array  # where X had them

    @_takes_fields_of(_Settings)
    def __init__(self, **settings: object) -> None:
        self.__dict__.update(dict.fromkeys(_NAMES) | settings)

    def set_params(self, **params: object) -> Self:
        refuse_unknown(type(self).__name__, params, self._get_param_names())
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _NAMES if getattr(self, name) is not None}

    def _targets(self, y: Unchecked, columns: dict[str, Unchecked]) -> Array:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        targets = checks.one_target_per_row(collected(y), len(next(iter(columns.values()))))
        if len(targets) == 1:
            raise InputError("X has only one row (one sample), and a model of a table needs more.")
        return targets

    def _fitted(
        self,
        columns: dict[str, Unchecked],
        y: Unchecked,
        targets: Array | pl.Series,
        sample_weight: Column | None,
        groups: Column | None,
        options: dict[str, Any],
    ) -> Model:
        if isinstance(formula := options.get("formula"), str) and formula.partition("~")[0].strip():
            raise InputError('y is the target here, so a formula has only its right side, as in "~ log(area) + town".')
        target = _new_name(getattr(y, "name", None), columns)
        table = {**columns, target: targets}
        if sample_weight is not None:
            if "weights" in options:
                raise InputError("Give either sample_weight or the name of a column of weights, not both.")
            options = options | {"weights": _new_name("sample_weight", table)}
            table[options["weights"]] = checks.checked_weights(sample_weight, len(targets))
        name = _new_name("fold", table)
        if split := splits_as_column(options.get("cv"), np.asarray(targets), groups):
            if clashing := options.keys() & {"split_by", "split_time", "test_fraction"}:
                raise InputError(f"cv or groups says how rows are split. Leave out {min(clashing)}, or else them.")
            table[name] = split.values
            ignored = options.get("ignore", [])
            ignored = [ignored] if isinstance(ignored, str | int) else list(ignored)
            options = options | {"cv": split.n_folds, split.option: name, "ignore": [*ignored, name]}
        return fit(table, target, **options)

    def _keep(self, model: Model, X: TableLike, columns: dict[str, Unchecked]) -> Self:
        self.model_ = model
        self.descent_ = model.descent
        self.n_iter_ = model.descent.iterations
        self.n_features_in_ = len(columns)
        self.feature_names_in_ = np.array(list(columns), dtype=object)
        if not has_names(X):
            del self.feature_names_in_
        return self

    def _new_table(self, X: TableLike) -> TableLike:
        """Named columns are matched by name, as in a file. An array's must be the fitted ones, in their order."""
        check_is_fitted(self)
        if has_names(X):
            return X
        columns = columns_by_name(X)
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

    def fit(self, X: TableLike, y: Column, sample_weight: Column | None = None, groups: Column | None = None) -> Self:
        """`groups` are kept whole by the model's own splits, such as those of `cv`."""
        columns = columns_by_name(X)
        checks.refuse_category_target(collected(y))
        targets = checks.finite_numbers("y", self._targets(y, columns))
        options = self._given()
        if options.keys().isdisjoint(["loss", "exposure", "trials"]):
            options["loss"] = "squared"  # or a target of two values would be taken for classes
        model = self._fitted(columns, y, targets, sample_weight, groups, options)
        if model.classes is not None:
            raise InputError("These options fit classes. Use TableClassifier.")
        return self._keep(model, X, columns)

    def predict(self, X: TableLike) -> Array:
        table = self._new_table(X)
        return self.model_.predict(table)

    @available_if(lambda self: self.interval is not None)
    def predict_interval(self, X: TableLike) -> Array:
        table = self._new_table(X)
        return self.model_.predict_interval(table)


def _has_probabilities(classifier: "TableClassifier") -> bool:
    options = classifier._given()
    usual = "hinge" if options.get("model") == "svm" else "logistic"
    return declared(options.get("loss", usual)).gives_probabilities


class TableClassifier(ClassifierMixin, _TableEstimator):
    """`downslope.fit` for classes, with any of its options: `TableClassifier(missing="fill", l2="auto")`.

    X is a table as it comes, with categories, dates and gaps. After `fit`, `model_` holds the `Model`.
    """

    classes_: Array

    def fit(self, X: TableLike, y: Column, sample_weight: Column | None = None, groups: Column | None = None) -> Self:
        """`groups` are kept whole by the model's own splits, such as those of `cv`."""
        columns = columns_by_name(X)
        classes, codes = np.unique(checks.checked_labels(self._targets(y, columns)), return_inverse=True)
        spelled = _spelled(classes.tolist())
        targets = pl.Series(spelled, dtype=pl.Enum(spelled)).gather(codes)
        model = self._fitted(columns, y, targets, sample_weight, groups, self._given())
        self.classes_ = classes
        return self._keep(model, X, columns)

    def _places(self) -> list[int]:
        """Of the model's classes among `classes_`. It lacks any whose rows were all dropped."""
        places = {label: place for place, label in enumerate(_spelled(self.classes_.tolist()))}
        return [places[label] for label in _spelled(self.model_.classes or [])]

    def predict(self, X: TableLike) -> Array:
        """A row that can't be predicted gets NaN among numbers and None among other labels. A warning says why."""
        table = self._new_table(X)
        known = dict(zip(self.model_.classes or [], self._places(), strict=True))
        places = np.array([known.get(label, -1) for label in self.model_.predict(table).tolist()], int)
        if (places >= 0).all():
            return self.classes_[places]
        if self.classes_.dtype.kind in "iuf":
            return np.append(self.classes_, np.nan)[places]
        return np.append(self.classes_.astype(object), [None])[places]

    @available_if(_has_probabilities)
    def predict_proba(self, X: TableLike) -> Array:
        table = self._new_table(X)
        return self._by_class(self.model_.predict_proba(table), absent=0.0)

    def decision_function(self, X: TableLike) -> Array:
        """Each class's score, of which `predict` takes the highest. For two classes, the second's less the first's."""
        table = self._new_table(X)
        found = predicting.answers(behind(self.model_), table, Reading(), [_class_scores])
        scores = self._by_class(found.to_numpy(), absent=-np.inf)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _by_class(self, found: Array, absent: float) -> Array:
        """From a column for each of the model's classes, to one for each of `classes_`."""
        table = np.full((len(found), len(self.classes_)), absent)
        table[:, self._places()] = found
        return table


def _class_scores(model: FittedModel, block: Block, raw: Array) -> dict[str, Array]:
    scores = decision_scores(model.predictor.loss.class_scores(raw), model.mistake_costs)
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    return {str(place): column for place, column in enumerate(scores.T)}


def _spelled(labels: Sequence[object]) -> list[str]:
    """As a table spells them."""
    plain = (int(label) if isinstance(label, float) else label for label in labels)
    return [str(label).lower() if isinstance(label, bool) else str(label) for label in plain]


def _new_name(wanted: object, taken: Collection[str]) -> str:
    name = " ".join(wanted.split()) if isinstance(wanted, str) and wanted.strip() else "target"
    while name in taken:
        name += "_"
    return name
