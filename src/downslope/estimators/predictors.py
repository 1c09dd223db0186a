"""From a model's raw predictions to scikit-learn's methods. Dask's rows are scored on the workers."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from downslope.arrays import Array, Matrix, is_dask, to_numpy
from downslope.costs import IDENTITY, Loss, declared
from downslope.estimators.base import DescentEstimator, available_if, row_by_row
from downslope.estimators.checks import on_host
from downslope.estimators.inputs import ClassWeight, Column, Features, LossSpec
from downslope.models.labels import choose_classes


class Predictor(DescentEstimator):
    loss: LossSpec
    loss_: Loss
    n_samples_seen_: int

    @abstractmethod
    def _raw(self, X: Features, then: Callable[[Array], Array]) -> Array:
        """What `then` makes of each row's prediction before any link."""

    def _through_link(self, raw: Array) -> Array:
        return self.loss_.predict(raw)


class Regressor(RegressorMixin, Predictor):
    link: str | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = declared(self.loss).domain != "any"
        return tags

    @row_by_row
    def predict(self, X: Features) -> Array:
        return self._raw(X, self._through_link)

    def score(self, X: Features, y: Column, sample_weight: Column | None = None) -> float:
        """R²: the share of y's variance that the predictions explain."""
        if not is_dask(X):
            return _score(r2_score, self.predict(X), y, sample_weight)
        parts = self._on_partitions(_squares, X, y, sample_weight, "numbers")
        weights, means, variances, errors = np.transpose(parts)
        mean_of = partial(np.average, weights=weights)
        variance = mean_of(variances + (means - mean_of(means)) ** 2)
        error = mean_of(errors)
        return float(1 - error / variance if variance else error == 0)


def _has_probabilities(classifier: Predictor) -> bool:
    return declared(classifier.loss).gives_probabilities


class Classifier(ClassifierMixin, Predictor):
    class_weight: ClassWeight | None
    classes_: Array

    @row_by_row
    def decision_function(self, X: Features) -> Array:
        return self._raw(X, IDENTITY.inverse)

    @row_by_row
    def predict(self, X: Features) -> Array:
        return self._raw(X, lambda raw: self.classes_[choose_classes(to_numpy(raw))])

    @available_if(_has_probabilities)
    @row_by_row
    def predict_proba(self, X: Features) -> Array:
        return self._raw(X, self._through_link)

    @available_if(_has_probabilities)
    @row_by_row
    def predict_log_proba(self, X: Features) -> Array:
        raw = self._raw(X, to_numpy)
        return -np.column_stack([self.loss_.value(np.full(len(raw), float(k)), raw) for k in range(len(self.classes_))])

    def score(self, X: Features, y: Column, sample_weight: Column | None = None) -> float:
        """The share of rows whose class is predicted correctly."""
        if not is_dask(X):
            return _score(accuracy_score, self.predict(X), y, sample_weight)
        weights, accuracies = np.transpose(self._on_partitions(_accuracy, X, y, sample_weight, "classes"))
        return float(np.average(accuracies, weights=weights))


def _score(metric: Callable[..., float], predicted: Array, y: Column, sample_weight: Column | None) -> float:
    return float(metric(on_host("y", y), to_numpy(predicted), sample_weight=on_host("sample_weight", sample_weight)))


def _squares(estimator: Regressor, X: Matrix, y: Array, weights: Array | None) -> tuple[float, ...]:
    """The rows' weight, their targets' mean and variance, and the mean squared error."""
    y = y.astype(float)
    mean_of = partial(np.average, weights=weights)
    mean = y[0] + mean_of(y - y[0])  # exact for a constant
    return _weight(y, weights), mean, mean_of((y - mean) ** 2), mean_of((y - estimator.predict(X)) ** 2)


def _accuracy(estimator: Classifier, X: Matrix, y: Array, weights: Array | None) -> tuple[float, float]:
    return _weight(y, weights), estimator.score(X, y, weights)


def _weight(y: Array, weights: Array | None) -> float:
    return len(y) if weights is None else weights.sum()
