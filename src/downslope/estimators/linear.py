"""The linear estimators."""

import warnings
from collections.abc import Callable, Set
from typing import Self

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss, declared, make_loss
from downslope.errors import InputError
from downslope.estimators.inputs import (
    ClassWeight,
    Column,
    Columns,
    CrossValidation,
    Features,
    LossSpec,
    Standardize,
)
from downslope.estimators.predictors import Classifier, Predictor, Regressor
from downslope.estimators.streams import chunk_of, stream_classes
from downslope.models.linear import LinearFit, LinearModel, PenaltyPath, fit_linear
from downslope.models.linear.online import Stream, learn_chunk
from downslope.models.linear.problem import require_room
from downslope.rows import Block, Rows
from downslope.settings import Bounds, Callback, LearningRate, Optimizer, Seed, Start, StopRule, Strength


class _Linear(Predictor):
    l2: Strength | None
    l1: Strength
    cv: CrossValidation | None
    bounds: Bounds | None
    warm_start: bool
    fit_intercept: bool

    coef_: Array
    l1_: float
    l2_: float
    penalty_path_: PenaltyPath | None
    fit_: LinearFit
    stream_: Stream | None

    @property
    def penalty(self) -> str | None:
        """`SelectFromModel` reads it. For "l1" it keeps the coefficients of 1e-5 or more, not those above the mean."""
        sizes = np.atleast_2d(abs(getattr(self, "coef_", 0))).sum(axis=0)
        if self.l1 and ((sizes > 0) & (sizes < 1e-5)).any():
            warnings.warn(
                "Some coefficients aren't 0 but are below 1e-5, for their columns' large units. SelectFromModel drops "
                "those columns unless it is given threshold=1e-300.",
                stacklevel=2,
            )
        return "l1" if self.l1 else None

    def _fit(self, rows: Rows, loss: Loss) -> LinearModel:
        warm = getattr(self, "fit_", True) if self.warm_start else False
        fit = fit_linear(rows, loss, self._settings(), self._names(), None, getattr(self, "classes_", None), warm)
        self._keep(fit.descent)
        self.stream_ = None
        self.n_samples_seen_ = rows.n_rows
        return self._adopt(fit)

    def _partial_fit(self, block: Block, loss: Loss) -> LinearModel:
        """A stream is never finished, so it doesn't warn of that."""
        require_room(block.X.shape[1], loss)
        stream = getattr(self, "stream_", None)
        earlier = getattr(self, "fit_", None)
        seen = getattr(self, "n_samples_seen_", 0)
        fit, stream = learn_chunk(block, loss, self._settings(), self._names(), stream, earlier, seen)
        self._keep(fit.descent, warn=False)
        self.stream_ = stream
        self.n_samples_seen_ = stream.inherited_rows + stream.n_rows
        return self._adopt(fit)

    def _adopt(self, fit: LinearFit) -> LinearModel:
        self.fit_ = fit
        self.loss_ = fit.model.loss
        self.notes_ = fit.notes
        self.l1_ = fit.l1
        self.l2_ = fit.l2
        self.penalty_path_ = fit.penalty_path
        return fit.model

    def _raw(self, X: Features, then: Callable[[Array], Array]) -> Array:
        X = self._like_fitted(X)
        model = LinearModel(np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_), self.loss_)
        return model.answers(X, then, self._names(), self.n_jobs)


class LinearRegression(Regressor, _Linear):
    """A line or plane through the data, under any loss.

    `loss` is "squared", "absolute", "quantile:0.9", "huber", "huber:1.5", "poisson", "gamma", "tweedie:1.5", a formula
    in y and p, or a function of both. After `fit`, `descent_` says whether the minimum was reached. The other settings
    are described in docs/reference.md, and none needs tuning.
    """

    intercept_: float

    def __init__(
        self,
        loss: LossSpec = "squared",
        *,
        link: str | None = None,
        l2: Strength | None = None,
        l1: Strength = 0.0,
        cv: CrossValidation | None = None,
        bounds: Bounds | None = None,
        warm_start: bool = False,
        fit_intercept: bool = True,
        standardize: Standardize = "auto",
        optimizer: Optimizer = "auto",
        learning_rate: LearningRate | None = None,
        batch_size: int | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        stop: StopRule | None = None,
        start: Start | None = None,
        callback: Callback | None = None,
        log_every: int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Features, y: Column, sample_weight: Column | None = None, columns: Columns | None = None) -> Self:
        loss = make_loss(self.loss, link=self.link)
        model = self._fit(self._training_rows(X, y, sample_weight, "numbers", columns), loss)
        self.coef_ = model.coefficients[0]
        self.intercept_ = model.intercept[0]
        return self

    def partial_fit(
        self, X: Features, y: Column, sample_weight: Column | None = None, columns: Columns | None = None
    ) -> Self:
        """Learn from one more chunk of rows, going on from the model so far. `descent_` says what is known of it."""
        loss = make_loss(self.loss, link=self.link)
        model = self._partial_fit(chunk_of(self, X, y, sample_weight, None, columns), loss)
        self.coef_ = model.coefficients[0]
        self.intercept_ = model.intercept[0]
        return self


class _LinearClassifier(Classifier, _Linear):
    intercept_: Array

    def fit(self, X: Features, y: Column, sample_weight: Column | None = None, columns: Columns | None = None) -> Self:
        rows = self._training_rows(X, y, sample_weight, "classes", columns)
        model = self._fit(rows, self._loss())
        self.coef_ = model.coefficients
        self.intercept_ = model.intercept
        return self

    def partial_fit(
        self,
        X: Features,
        y: Column,
        classes: Column | Set[object] | None = None,
        sample_weight: Column | None = None,
        columns: Columns | None = None,
    ) -> Self:
        """Learn from one more chunk of rows, going on from the model so far. The first call needs all the `classes`."""
        self.classes_ = stream_classes(getattr(self, "classes_", None), classes)
        model = self._partial_fit(chunk_of(self, X, y, sample_weight, self.classes_, columns), self._loss())
        self.coef_ = model.coefficients
        self.intercept_ = model.intercept
        return self

    def _loss(self) -> Loss:
        return make_loss(self.loss, len(self.classes_))


class LogisticRegression(_LinearClassifier):
    """The probability of each class: logistic for two classes, softmax for more.

    There is no penalty unless one is asked for or the data needs one, and `descent_` and `notes_` then say so. The
    settings are described in docs/reference.md, and none needs tuning.
    """

    loss = "logistic"

    def __init__(
        self,
        *,
        l2: Strength | None = None,
        l1: Strength = 0.0,
        cv: CrossValidation | None = None,
        bounds: Bounds | None = None,
        class_weight: ClassWeight | None = None,
        warm_start: bool = False,
        fit_intercept: bool = True,
        standardize: Standardize = "auto",
        optimizer: Optimizer = "auto",
        learning_rate: LearningRate | None = None,
        batch_size: int | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        stop: StopRule | None = None,
        start: Start | None = None,
        callback: Callback | None = None,
        log_every: int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


class LinearSVM(_LinearClassifier):
    """The widest margin between classes, each against the rest where there are more than two.

    `loss` is "hinge", "squared_hinge", or a formula or function of y (-1 or +1) and p. `l2` defaults to a weak penalty.
    The other settings are described in docs/reference.md, and none needs tuning.
    """

    def __init__(
        self,
        loss: LossSpec = "hinge",
        *,
        l2: Strength | None = None,
        l1: Strength = 0.0,
        cv: CrossValidation | None = None,
        bounds: Bounds | None = None,
        class_weight: ClassWeight | None = None,
        warm_start: bool = False,
        fit_intercept: bool = True,
        standardize: Standardize = "auto",
        optimizer: Optimizer = "auto",
        learning_rate: LearningRate | None = None,
        batch_size: int | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        stop: StopRule | None = None,
        start: Start | None = None,
        callback: Callback | None = None,
        log_every: int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _loss(self) -> Loss:
        if declared(self.loss).gives_probabilities:
            raise InputError("LinearSVM takes the hinge or squared_hinge loss. For logistic, use LogisticRegression.")
        return super()._loss()
