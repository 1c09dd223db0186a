"""The neural network estimators."""

from collections.abc import Callable, Set
from typing import Self

from downslope.arrays import Array
from downslope.costs import Loss, make_loss
from downslope.estimators.inputs import (
    ClassWeight,
    Column,
    Columns,
    Features,
    LossSpec,
    Standardize,
)
from downslope.estimators.predictors import Classifier, Predictor, Regressor
from downslope.estimators.streams import chunk_of, stream_classes
from downslope.models.network import HIDDEN, Hidden, Network, NetworkFit, fit_network
from downslope.models.network.stream import Stream, learn_chunk
from downslope.rows import Block, Rows
from downslope.settings import Callback, LearningRate, Optimizer, Seed, Start, StopRule


class _Neural(Predictor):
    hidden: Hidden
    activation: str
    l2: float | None

    coefs_: list[Array]
    intercepts_: list[Array]
    activation_: str
    n_layers_: int
    n_outputs_: int
    stream_: Stream

    def _fit(self, rows: Rows, loss: Loss) -> Self:
        fit = fit_network(rows, loss, self._settings(), self.hidden, self.activation, self._names())
        self._keep(fit.descent)
        return self._adopt(fit, Stream(fit.model, fit.seen))

    def _partial_fit(self, block: Block, loss: Loss) -> Self:
        """A stream is never finished, so it doesn't warn of that."""
        earlier = getattr(self, "stream_", None)
        fit, stream = learn_chunk(block, loss, self._settings(), self.hidden, self.activation, self._names(), earlier)
        self._keep(fit.descent, warn=False)
        return self._adopt(fit, stream)

    def _adopt(self, fit: NetworkFit, stream: Stream) -> Self:
        network = fit.model
        self.coefs_ = network.weights
        self.intercepts_ = network.biases
        self.activation_ = network.activation
        self.loss_ = network.loss
        self.n_layers_ = len(network.sizes)
        self.n_outputs_ = network.loss.outputs
        self.notes_ = fit.notes
        self.stream_ = stream
        self.n_samples_seen_ = stream.seen.n_rows
        return self

    def _raw(self, X: Features, then: Callable[[Array], Array]) -> Array:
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
        hidden: Hidden = HIDDEN,
        *,
        activation: str = "relu",
        loss: LossSpec = "squared",
        link: str | None = None,
        l2: float | None = None,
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
        return self._fit(self._training_rows(X, y, sample_weight, "numbers", columns), loss)

    def partial_fit(
        self, X: Features, y: Column, sample_weight: Column | None = None, columns: Columns | None = None
    ) -> Self:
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
        hidden: Hidden = HIDDEN,
        *,
        activation: str = "relu",
        loss: LossSpec = "logistic",
        class_weight: ClassWeight | None = None,
        l2: float | None = None,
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
        rows = self._training_rows(X, y, sample_weight, "classes", columns)
        return self._fit(rows, make_loss(self.loss, len(self.classes_)))

    def partial_fit(
        self,
        X: Features,
        y: Column,
        classes: Column | Set[object] | None = None,
        sample_weight: Column | None = None,
        columns: Columns | None = None,
    ) -> Self:
        """One pass over one more chunk of rows, going on from the network so far. The first needs all the `classes`."""
        self.classes_ = stream_classes(getattr(self, "classes_", None), classes)
        block = chunk_of(self, X, y, sample_weight, self.classes_, columns)
        return self._partial_fit(block, make_loss(self.loss, len(self.classes_)))
