"""A network's cost on some rows: their mean loss, and the penalty on its weights."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from downslope.arrays import Array, Matrix, beside, is_tensor, namespace, to_numpy
from downslope.costs import Loss
from downslope.descent import Objective, Point, Rule
from downslope.descent.gradient_descent import PureRule
from downslope.descent.objective import Epoch
from downslope.models.network.layers import Activation, as_type, backward, forward, pack, rows_at_once, unpack
from downslope.models.network.products import plain_product, shared_product
from downslope.models.network.scaling import Scaling
from downslope.rows import Block, MemoryRows, Rows, add_up
from downslope.rows.tensors import TensorRows
from downslope.rows.threads import map_in_order, thread_count

READ_AT_ONCE = 250_000  # values, of many batches

Reader = Callable[[Block], Block]  # from rows as they are stored to rows as the network sees them


@dataclass(frozen=True, eq=False)
class Blueprint:
    """All of a network but its parameters. Its losses are in units of `scaling.unit`."""

    activation: Activation
    loss: Loss
    scaling: Scaling
    dtype: DTypeLike
    compiled: bool = False  # only in single precision

    def read(self, block: Block) -> Block:
        """Scaled inputs, and a weight for every row. Rows of weight 0 go, whatever they hold."""
        counts = None if block.weights is None else block.weights > 0
        if counts is None or counts.all():
            return self.picked(block, None)
        return self.picked(block, namespace(counts).nonzero(counts)[0])

    def picked(self, block: Block, places: Array | None) -> Block:
        """`read`, of those rows or of all, where they are known to count."""
        X = block.X
        if self.compiled and type(X) is np.ndarray and X.flags.c_contiguous and X.dtype in (np.float32, np.float64):
            from downslope.models.network.kernels import scaled_rows

            places = np.arange(len(X)) if places is None else places
            X = scaled_rows(X, places, self.scaling.mean, self.scaling.stretch)
            block = block._replace(X=None).take(places)
        else:
            block = block if places is None else block.take(places)
            X = as_type(self.scaling.inputs(block.X), self.dtype)
        weights = namespace(block.y).ones_like(block[1]) if block.weights is None else block.weights
        return block._replace(X=X, weights=weights)

    def beside(self, X: Matrix) -> "Blueprint":
        """With its arrays on X's device, so that no batch has to send them."""
        if not is_tensor(X):
            return self
        moved = {name: beside(X, getattr(self.scaling, name)) for name in ("mean", "stretch", "centre")}
        return replace(self, scaling=replace(self.scaling, **moved))

    def predictions(self, outputs: Array, block: Block) -> Array:
        p = as_type(outputs, np.float64) * self.scaling.spread + beside(outputs, self.scaling.centre)
        p = p[:, 0] if p.shape[1] == 1 else p
        return p if block.offset is None else p + block.offset

    def total_loss(self, params: Array, block: Block) -> tuple[float]:
        layers = unpack(beside(block.X, params), self.scaling.sizes)
        p = self.predictions(forward(layers, self.activation, block.X)[-1], block)
        return (float(block.weights @ self.loss.value(block.y, p)) / self.scaling.unit,)

    def total_gradient(self, params: Array, block: Block, weight: float, n_threads: int = 0) -> tuple[Array, Array]:
        """The gradient of the rows' weighted losses divided by `weight`, and the predictions.

        For several networks, all but X is given once for each of them, end to end. Large products are shared among
        `n_threads`, unless that is 0 because a pass is already using them.
        """
        product = partial(shared_product, n_threads) if n_threads else plain_product
        layers = unpack(beside(block.X, params), self.scaling.sizes)
        values = forward(layers, self.activation, block.X, product)
        outputs = values[-1].reshape(len(block.y), -1)
        p = self.predictions(outputs, block)
        shares = block.weights * (self.scaling.spread / self.scaling.unit / weight)
        slopes = as_type(self.loss.slope(block.y, p).reshape(outputs.shape) * shares[:, None], self.dtype)
        return pack(backward(layers, self.activation, values, slopes.reshape(values[-1].shape), product)), p


class NetworkCost(Objective):
    """`weight` is that of all the rows once they are read, and `penalty` holds each parameter's l2."""

    def __init__(self, blueprint: Blueprint, rows: Rows, read: Reader | None, weight: float, penalty: Array) -> None:
        self.blueprint = blueprint
        self.rows = rows
        self.read = read
        self.weight = weight
        self.penalty = penalty.astype(blueprint.dtype)
        self.cost_unit = blueprint.scaling.unit
        #: All rows, where they lie in one block. Batches are then picked from the places of those that count.
        self.block = rows.block if isinstance(rows, MemoryRows | TensorRows) else None
        weights = None if self.block is None else self.block.weights
        self.counted = None if weights is None else np.flatnonzero(to_numpy(weights))
        self.n_rows = rows.n_rows if self.counted is None else len(self.counted)
        self._on_device = blueprint if self.block is None else blueprint.beside(self.block.X)
        self.n_threads = thread_count(rows.n_jobs) if isinstance(rows, MemoryRows) else 1
        self._penalty_on_device = self.to_device(self.penalty)

    def at(self, params: Array) -> Point:
        params = params.astype(self.blueprint.dtype, copy=False)
        work = partial(_loss_and_gradient, self._on_device, self.to_device(params), self.weight)
        loss, gradient = self.rows.reduce(partial(_in_pieces, work, self.blueprint, self.read))
        return Point(params, loss / self.weight + self._penalty_at(params), gradient + self.penalty * params)

    def without_gradient(self, params: Array) -> Point:
        """A third of the work of `at`."""
        return Point(params, self.mean_loss(params) + self._penalty_at(params), params[:0])

    def mean_loss(self, params: Array) -> float:
        work = partial(self._on_device.total_loss, self.to_device(params))
        return float(self.rows.reduce(partial(_in_pieces, work, self.blueprint, self.read))[0] / self.weight)

    def perfect_total(self) -> float:
        """The lowest that the weighted losses can add up to."""
        work = partial(_perfect_total, self.blueprint)
        return float(self.rows.reduce(partial(_in_pieces, work, self.blueprint, self.read))[0])

    def _penalty_at(self, params: Array) -> float:
        return float((self.penalty * params) @ params) / 2

    def to_device(self, values: Array) -> Array:
        """On the rows' device."""
        return values if self.block is None else beside(self.block.X, values)

    def batch_gradients(self, size: int, rng: np.random.Generator) -> Iterator[Callable[[Array], Array]]:
        # Dividing by a batch's own weight would make heavy rows count for too little, so its expected weight is used.
        weight = self.weight * min(size / self.n_rows, 1.0)
        at_once = size * max(1, READ_AT_ONCE * self.rows.n_rows // (size * (self.rows.n_values + self.rows.n_rows)))
        groups: Iterator[Block]
        if self.block is None:  # many batches are fetched and read together
            groups = map(self.read or (lambda rows: rows), self.rows.batches(at_once, rng))
        else:
            self.rows.passes += 1
            order = self.to_device(rng.permutation(self.n_rows if self.counted is None else self.counted))
            ahead = self.n_threads if self.read else 1  # another thread reads while this one steps
            groups = map_in_order(self._pick, _in_runs(order, at_once), ahead)
        for rows in groups:
            yield from (partial(self.batch_gradient, batch, weight) for batch in rows.split(size))

    def batch_gradient(self, batch: Block, weight: float, params: Array) -> Array:
        """On the device that the parameters are on."""
        gradient = self._on_device.total_gradient(params, batch, weight, self.n_threads)[0]
        gradient = gradient if is_tensor(params) else to_numpy(gradient)
        gradient += (self._penalty_on_device if is_tensor(params) else self.penalty) * params
        return gradient

    def compiled_epoch(self, rule: Rule, size: int, most_epochs: int) -> Epoch | None:
        """On a device, a rule that is plain arithmetic takes all of an epoch's steps there."""
        if not (isinstance(self.rows, TensorRows) and isinstance(rule, PureRule)) or rule.per_length:
            return None

        def epoch(rule: PureRule, params: Array, rate: float, rng: np.random.Generator) -> tuple[Array, Rule]:
            rule = copy(rule)
            params = self.to_device(params)
            rule.resume(tuple(map(self.to_device, rule.memory)), rule.count)
            for gradient_at in self.batch_gradients(size, rng):
                params = rule.step(params, gradient_at(rule.lookahead(params)), rate)
            return to_numpy(params), rule

        return epoch

    def _pick(self, places: Array) -> Block:
        assert self.block is not None
        return self.block.take(places) if self.read is None else self._on_device.picked(self.block, places)

    def in_data_units(self, params: Array) -> Array:
        return self.blueprint.scaling.in_data_units(params)


def _in_runs(order: Array, size: int) -> Iterator[Array]:
    return (order[first : first + size] for first in range(0, len(order), size))


def _loss_and_gradient(blueprint: Blueprint, params: Array, weight: float, block: Block) -> tuple[float, Array]:
    gradient, p = blueprint.total_gradient(params, block, weight)
    return float(block.weights @ blueprint.loss.value(block.y, p)) / blueprint.scaling.unit, to_numpy(gradient)


def _perfect_total(blueprint: Blueprint, block: Block) -> tuple[float]:
    return (float((block.weights * blueprint.loss.perfect(block.y)).sum()) / blueprint.scaling.unit,)


def _in_pieces(work: Callable[[Block], tuple], blueprint: Blueprint, read: Reader | None, block: Block) -> tuple:
    pieces = block.split(rows_at_once(block.X, blueprint.scaling.sizes[1:]))
    return add_up(map(work, map(read, pieces) if read else pieces))
