"""A fitted network, in the data's own units."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, Matrix, beside, namespace
from downslope.costs import Loss
from downslope.models.network.layers import ACTIVATIONS, as_type, forward, pack, rows_at_once, unpack
from downslope.rows import Block, single_threaded_blas
from downslope.rows.tensors import rows_of


@dataclass(frozen=True, eq=False)
class Network:
    weights: list[Array]  # for each layer, of shape (inputs, units)
    biases: list[Array]
    activation: str
    loss: Loss

    @classmethod
    def from_params(cls, params: Array, sizes: tuple[int, ...], activation: str, loss: Loss) -> "Network":
        weights, biases = zip(*unpack(params.copy(), sizes), strict=True)
        return cls(list(weights), list(biases), activation, loss)

    @property
    def params(self) -> Array:
        return pack(list(zip(self.weights, self.biases, strict=True)))

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of columns, then of each layer's units."""
        return len(self.weights[0]), *map(len, self.biases)

    def raw(self, X: Matrix, offset: Array | None = None, n_jobs: int | None = None) -> Array:
        """The last layer's output, before any link: of shape (rows,), or (rows, classes) for three or more."""
        with single_threaded_blas():
            parts = list(rows_of(Block(X), n_jobs).map(self._raw))
        outputs = namespace(X).concat(parts)
        outputs = outputs[:, 0] if outputs.shape[1] == 1 else outputs
        return outputs if offset is None else outputs + offset

    def predict(self, X: Matrix, offset: Array | None = None, n_jobs: int | None = None) -> Array:
        """What the loss makes of the raw output: a number, or the probability of each class."""
        return self.loss.predict(self.raw(X, offset, n_jobs))

    def _raw(self, block: Block) -> Array:
        xp = namespace(block.X)
        layers = [(beside(block.X, w), beside(block.X, b)) for w, b in zip(self.weights, self.biases, strict=True)]
        pieces = block.split(rows_at_once(block.X, [len(biases) for biases in self.biases]))
        activation = ACTIVATIONS[self.activation]
        return xp.concat([forward(layers, activation, as_type(piece.X, np.float64))[-1] for piece in pieces])
