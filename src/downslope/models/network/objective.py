"""A network's cost on some rows: their mean loss, and the penalty on its weights."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array, beside, to_numpy
from downslope.costs import Loss
from downslope.descent import Objective, Point
from downslope.models.network.layers import Activation, as_type, backward, forward, pack, rows_at_once, unpack
from downslope.models.network.scaling import Scaling
from downslope.rows import Block, Rows, add_up

Reader = Callable[[Block], Block]  # from rows as they are stored to rows as the network sees them


@dataclass(frozen=True, eq=False)
class Blueprint:
    """All of a network but its parameters. Its losses are in units of `scaling.unit`."""

    activation: Activation
    loss: Loss
    scaling: Scaling
    dtype: Any

    def read(self, block: Block) -> Block:
        """Scaled inputs, and a weight for every row. Rows of weight 0 go, whatever they hold."""
        if block.weights is None:
            block = block._replace(weights=beside(block.X, block.row_weights()))
        elif not block.weights.all():
            block = block.take(block.weights > 0)
        return block._replace(X=as_type(self.scaling.inputs(block.X), self.dtype))

    def predictions(self, outputs: Array, block: Block) -> Array:
        p = as_type(outputs, np.float64) * self.scaling.reach + beside(outputs, self.scaling.centre)
        p = p[:, 0] if p.shape[1] == 1 else p
        return p if block.offset is None else p + block.offset

    def total_loss(self, params: Array, block: Block) -> tuple[float]:
        layers = unpack(beside(block.X, params), self.scaling.sizes)
        p = self.predictions(forward(layers, self.activation, block.X)[-1], block)
        return (float(block.weights @ self.loss.value(block.y, p)) / self.scaling.unit,)

    def total_gradient(self, params: Array, block: Block, weight: float) -> tuple[Array, Array]:
        """The gradient of the rows' weighted losses divided by `weight`, and the predictions.

        For several networks, all but X is given once for each of them, end to end.
        """
        layers = unpack(beside(block.X, params), self.scaling.sizes)
        values = forward(layers, self.activation, block.X)
        outputs = values[-1].reshape(len(block.y), -1)
        p = self.predictions(outputs, block)
        shares = block.weights * (self.scaling.reach / self.scaling.unit / weight)
        slopes = as_type(self.loss.slope(block.y, p).reshape(outputs.shape) * shares[:, None], self.dtype)
        return to_numpy(pack(backward(layers, self.activation, values, slopes.reshape(values[-1].shape)))), p


class NetworkCost(Objective):
    """`weight` is that of all the rows once they are read, and `penalty` holds each parameter's l2."""

    def __init__(self, blueprint: Blueprint, rows: Rows, read: Reader | None, weight: float, penalty: Array) -> None:
        self.blueprint, self.rows, self.read, self.weight = blueprint, rows, read, weight
        self.penalty = penalty.astype(blueprint.dtype)
        self.cost_unit = blueprint.scaling.unit

    def at(self, params: Array) -> Point:
        params = params.astype(self.blueprint.dtype, copy=False)
        work = partial(_loss_and_gradient, self.blueprint, params, self.weight)
        loss, gradient = self.rows.reduce(partial(_in_pieces, work, self.blueprint, self.read))
        return Point(params, loss / self.weight + self._penalty_at(params), gradient + self.penalty * params)

    def without_gradient(self, params: Array) -> Point:
        """A third of the work of `at`."""
        return Point(params, self.mean_loss(params) + self._penalty_at(params), params[:0])

    def mean_loss(self, params: Array) -> float:
        work = partial(self.blueprint.total_loss, params)
        return float(self.rows.reduce(partial(_in_pieces, work, self.blueprint, self.read))[0] / self.weight)

    def perfect_total(self) -> float:
        """The lowest that the weighted losses can add up to."""
        work = partial(_perfect_total, self.blueprint)
        return float(self.rows.reduce(partial(_in_pieces, work, self.blueprint, self.read))[0])

    def _penalty_at(self, params: Array) -> float:
        return float((self.penalty * params) @ params) / 2

    def batch_gradients(self, size: int, rng: np.random.Generator) -> Iterator[Callable[[Array], Array]]:
        # Dividing by a batch's own weight would make heavy rows count for too little, so its expected weight is used.
        weight = self.weight * min(size / self.rows.n_rows, 1.0)
        at_once = size * max(1, 250_000 * self.rows.n_rows // (size * (self.rows.n_values + self.rows.n_rows)))
        for rows in self.rows.batches(at_once, rng):  # many batches are fetched and read together
            for batch in (self.read(rows) if self.read else rows).split(size):
                yield partial(self.batch_gradient, batch, weight)

    def batch_gradient(self, batch: Block, weight: float, params: Array) -> Array:
        gradient = self.blueprint.total_gradient(params, batch, weight)[0]
        gradient += self.penalty * params
        return gradient

    def in_data_units(self, params: Array) -> Array:
        return self.blueprint.scaling.in_data_units(params)


def _loss_and_gradient(blueprint: Blueprint, params: Array, weight: float, block: Block) -> tuple[float, Array]:
    gradient, p = blueprint.total_gradient(params, block, weight)
    return float(block.weights @ blueprint.loss.value(block.y, p)) / blueprint.scaling.unit, gradient


def _perfect_total(blueprint: Blueprint, block: Block) -> tuple[float]:
    return (float((block.weights * blueprint.loss.perfect(block.y)).sum()) / blueprint.scaling.unit,)


def _in_pieces(work: Callable[[Block], tuple], blueprint: Blueprint, read: Reader | None, block: Block) -> tuple:
    pieces = block.split(rows_at_once(block.X, blueprint.scaling.sizes[1:]))
    return add_up(map(work, map(read, pieces) if read else pieces))
