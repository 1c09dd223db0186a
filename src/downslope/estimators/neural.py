"""The neural network estimators."""

from collections.abc import Callable
from typing import Any, Self

from downslope.arrays import Array
from downslope.costs import Loss, make_loss
from downslope.estimators.predictors import Classifier, Predictor, Regressor
from downslope.models.network import HIDDEN, Network, fit_network
from downslope.rows import Rows


class _Neural(Predictor):
    hidden: Any
    activation: str
    n_jobs: int | None

    def _fit(self, rows: Rows, loss: Loss) -> Self:
        fit = fit_network(rows, loss, self._settings(), self.hidden, self.activation, self._names())
        self._keep(fit.descent)
        self.coefs_, self.intercepts_, self.loss_ = fit.model.weights, fit.model.biases, fit.model.loss
        self.activation_, self.notes_ = fit.model.activation, fit.notes
        self.n_layers_, self.n_outputs_ = len(self.coefs_) + 1, loss.outputs
        return self

    def _raw(self, X: Any, then: Callable[[Array], Array]) -> Array:
        X = self._new_rows(X)
        return then(Network(self.coefs_, self.intercepts_, self.activation_, self.loss_).raw(X, n_jobs=self.n_jobs))


class NeuralRegressor(Regressor, _Neural):
    """A multilayer perceptron for a numeric target. Neither the columns nor the target need scaling.

    `hidden` gives the units in each hidden layer, and `activation` is "relu" or "tanh". `loss` is any that
    `LinearRegression` takes. After `fit`, `descent_` says why training stopped, and holds the training and held-out
    curves. The other settings are described in docs/models.md, and none needs tuning.
    """

    def __init__(
        self,
        hidden: Any = HIDDEN,
        *,
        activation: str = "relu",
        loss: Any = "squared",
        link: str | None = None,
        l2: float | None = None,
        standardize: bool | str = "auto",
        optimizer: Any = "auto",
        learning_rate: Any = None,
        batch_size: int | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        stop: Any = None,
        start: Any = None,
        callback: Any = None,
        log_every: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, columns: Any = None) -> Self:
        loss = make_loss(self.loss, link=self.link)
        return self._fit(self._training_rows(X, y, sample_weight, "numbers", columns), loss)


class NeuralClassifier(Classifier, _Neural):
    """A multilayer perceptron for two or more classes. The columns need no scaling.

    `loss` is "logistic", which alone gives probabilities, "hinge", "squared_hinge", or a formula or function of
    y (-1 or +1) and p. Everything else is as in `NeuralRegressor`.
    """

    def __init__(
        self,
        hidden: Any = HIDDEN,
        *,
        activation: str = "relu",
        loss: Any = "logistic",
        class_weight: Any = None,
        l2: float | None = None,
        standardize: bool | str = "auto",
        optimizer: Any = "auto",
        learning_rate: Any = None,
        batch_size: int | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        stop: Any = None,
        start: Any = None,
        callback: Any = None,
        log_every: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, columns: Any = None) -> Self:
        rows = self._training_rows(X, y, sample_weight, "classes", columns)
        return self._fit(rows, make_loss(self.loss, len(self.classes_)))
