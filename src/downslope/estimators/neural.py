"""The neural network estimators."""

from collections.abc import Callable
from typing import Any, Self

from downslope.arrays import Array
from downslope.costs import Loss, make_loss
from downslope.errors import DivergenceError
from downslope.estimators.predictors import Classifier, Predictor, Regressor
from downslope.estimators.streams import chunk_of, stream_classes
from downslope.models.network import HIDDEN, Network, NetworkFit, fit_network
from downslope.models.network.stream import Stream, learn_chunk
from downslope.rows import Block, Rows


class _Neural(Predictor):
    hidden: Any
    activation: str
    n_jobs: int | None

    def _fit(self, rows: Rows, loss: Loss) -> Self:
        fit = fit_network(rows, loss, self._settings(), self.hidden, self.activation, self._names())
        self._keep(fit.descent)
        return self._adopt(fit, Stream(fit.model, fit.seen))

    def _partial_fit(self, block: Block, loss: Loss) -> Self:
        """A stream is never finished, so it doesn't warn of that."""
        earlier = getattr(self, "stream_", None)
        fit, stream = learn_chunk(block, loss, self._settings(), self.hidden, self.activation, self._names(), earlier)
        if fit.descent.verdict == "diverged":
            raise DivergenceError(fit.descent)
        self.descent_, self.n_iter_ = fit.descent, fit.descent.iterations
        return self._adopt(fit, stream)

    def _adopt(self, fit: NetworkFit, stream: Stream) -> Self:
        self.stream_, self.n_samples_seen_ = stream, stream.seen.n_rows
        self.coefs_, self.intercepts_, self.loss_ = fit.model.weights, fit.model.biases, fit.model.loss
        self.activation_, self.notes_ = fit.model.activation, fit.notes
        self.n_layers_, self.n_outputs_ = len(self.coefs_) + 1, fit.model.loss.outputs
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

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, columns: Any = None) -> Self:
        """One pass over one more chunk of rows, going on from the network so far."""
        loss = make_loss(self.loss, link=self.link)
        return self._partial_fit(chunk_of(self, X, y, sample_weight, None, columns), loss)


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

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, columns: Any = None) -> Self:
        """One pass over one more chunk of rows, going on from the network so far. The first needs all the `classes`."""
        self.classes_ = stream_classes(getattr(self, "classes_", None), classes)
        block = chunk_of(self, X, y, sample_weight, self.classes_, columns)
        return self._partial_fit(block, make_loss(self.loss, len(self.classes_)))
