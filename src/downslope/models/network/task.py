"""From rows and settings to the costs that a network trains on and is judged by."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from downslope.arrays import Array, beside, is_sparse, to_numpy
from downslope.costs import Loss
from downslope.descent import given_start
from downslope.errors import InputError
from downslope.jit.compiled import worth_compiling
from downslope.models.columns import describe_columns
from downslope.models.network.averaged_adam import first_rate
from downslope.models.network.domain_guard import guard_domain
from downslope.models.network.held_out import deal_folds, set_aside
from downslope.models.network.layers import ACTIVATIONS, pack
from downslope.models.network.objective import Blueprint, NetworkCost
from downslope.models.network.scaling import Scaling, is_unbounded, scale_columns, scale_output
from downslope.rows import Block, Rows, stack
from downslope.rows.tensors import rows_of
from downslope.settings import Settings

FEW_POINTS = 16  # with no more distinct points than this, none can be spared
SMALL = 2_000_000  # values; up to here the rows are scaled once, into a copy
WEAK_PENALTY = 0.05  # times columns / rows^¾: more columns offer more ways to fit noise, and more rows fewer
MOST_HELD_OUT = 10_000


class NetworkTask:
    def __init__(
        self,
        rows: Rows,
        loss: Loss,
        settings: Settings,
        hidden: tuple[int, ...],
        activation: str,
        names: list[str] | None,
        categorical: Array | None,
    ) -> None:
        self.settings = settings
        self.automatic = not settings.names_a_rule
        # Training magnifies the last digit of a scale, so that mustn't depend on what the kernel cache holds.
        columns = describe_columns(rows, names, may_compile=False)
        points = _few_points(rows)
        if points is not None and self.automatic and settings.batch_size is None:
            rows = rows_of(points)
            columns = describe_columns(rows, may_compile=False)
        self.rows = rows
        self.columns = columns
        self.weight = columns.weight
        self.n_rows, self.constant_target, targets = _targets(rows, loss)
        self.has_few_points = points is not None or self.n_rows <= FEW_POINTS
        self.targets = targets
        self.loss = loss

        sizes = (rows.n_columns, *hidden, loss.outputs)
        mean, stretch = scale_columns(columns, rows.sparse, categorical)
        scaled = Scaling(sizes, mean, stretch, *scale_output(loss, targets))
        self.standardizes = settings.standardizes(by_default=not rows.sparse or categorical is not None)
        scaling = scaled if self.automatic or self.standardizes else Scaling.plain(sizes)
        self.height = scaled.unit / scaling.unit  # about how far a constant prediction is from a perfect fit
        self.input_size = scaling.input_size(columns)
        self.rate = first_rate(self.input_size)
        self.unbounded = is_unbounded(loss, targets, scaled)
        if self.unbounded:  # a few iterations are enough to show it
            self.settings = replace(settings, max_iter=settings.max_iter or 5)
        single = self.automatic and not self.has_few_points
        dtype = np.float32 if single else float
        trained = loss_to_train_on(loss, targets.y, scaled, self.automatic)
        self.blueprint = Blueprint(ACTIVATIONS[activation], trained, scaling, dtype, single and worth_compiling(rows))

        weak = 1e-5 if self.has_few_points else weak_penalty(self.n_rows, rows.n_columns)
        self.l2 = weak if settings.fixed_l2 is None else settings.fixed_l2
        self.penalty = penalty_of(self.l2, scaling, in_data_units=bool(settings.l2) and not self.standardizes)

        #: The parameters of the best constant prediction.
        self.constant = np.zeros(len(self.penalty), self.blueprint.dtype)
        self.constant[-loss.outputs :] = scaled.centre - scaling.centre
        #: The rows as the network reads them, if they are few enough to keep.
        self.copy = self._scaled_copy()

    def _scaled_copy(self) -> Block | None:
        if self.n_rows * (self.rows.n_values / self.rows.n_rows + 4) > SMALL and self.n_rows > 50:
            return None
        blocks = list(self.rows.map(self.blueprint.read))
        return blocks[0] if len(blocks) == 1 else stack(blocks)

    def start(self, rng: np.random.Generator) -> Array:
        scaling = self.blueprint.scaling
        given = given_start(self.settings.start, len(self.penalty), rng)
        if given is not None:
            return scaling.from_data_units(given).astype(self.blueprint.dtype)
        return random_start(scaling, self.input_size, rng, self.constant_target).astype(self.blueprint.dtype)

    def whole(self) -> NetworkCost:
        if self.copy is not None:
            return self.cost_on(self.copy)
        return NetworkCost(self.blueprint, self.rows, self.blueprint.read, self.weight, self.penalty)

    def split(self, rng: np.random.Generator) -> tuple[NetworkCost, NetworkCost]:
        """The costs on the rows to train on and on the tenth or less that is held out."""
        n_folds = max(5 if self.n_rows < 1_000 else 10, self.n_rows // MOST_HELD_OUT)
        if self.copy is not None:
            is_held = deal_folds(self.copy, n_folds, rng) == 0
            return self.cost_on(self.copy.take(~is_held)), self.cost_on(self.copy.take(is_held))
        held = self.blueprint.read(self.rows.sample(self.rows.n_rows // n_folds, rng))
        held_cost = self.cost_on(held)
        others, read = set_aside(self.rows, self.blueprint, held)
        return NetworkCost(self.blueprint, others, read, self.weight - held_cost.weight, self.penalty), held_cost

    def sample_of(self, cost: NetworkCost, size: int, rng: np.random.Generator) -> NetworkCost | None:
        """The cost on about so many of its rows; None if those have no weight."""
        block = (cost.read or self.blueprint.read)(cost.rows.sample(size, rng))
        return self.cost_on(block) if len(block.y) else None

    def cost_on(self, block: Block) -> NetworkCost:
        rows = rows_of(block, self.settings.n_jobs)
        return NetworkCost(self.blueprint, rows, None, float(block.weights.sum()), self.penalty)


def loss_to_train_on(loss: Loss, y: Array, scaled: Scaling, automatic: bool) -> Loss:
    """With its kinks smoothed, and a guard where it is undefined."""
    width = (1e-3 if automatic else 1e-6) * scaled.spread
    return guard_domain(loss.smoothed(width), y, scaled)


def random_start(scaling: Scaling, input_size: float, rng: np.random.Generator, silent: bool = False) -> Array:
    """Random weights of the size that keeps every layer's values about 1, and a quiet or `silent` last layer."""
    layers = []
    for inputs, units in pairwise(scaling.sizes):
        layers.append((rng.standard_normal((inputs, units)) / np.sqrt(inputs), rng.uniform(-0.5, 0.5, units)))
    weights, biases = layers[0]
    weights[scaling.stretch == 0] = 0.0
    widest = min(2.0, 0.5 + len(biases) / 16)  # the units' bends spread over the data, as far as they can be spared
    biases[:] = rng.uniform(-widest, widest, len(biases)) * np.linalg.norm(weights, axis=0)
    weights *= np.sqrt(len(weights) / (input_size or 1.0))
    layers[-1] = layers[-1][0] * (0.0 if silent else 0.1), np.zeros(scaling.sizes[-1])
    return pack(layers)


def weak_penalty(n_rows: int, n_columns: int) -> float:
    return float(f"{WEAK_PENALTY * min(n_columns, 20) / n_rows**0.75:.2g}")


def penalty_of(l2: float, scaling: Scaling, in_data_units: bool) -> Array:
    """Each parameter's l2. It acts on the weights as the network learns them, unless on those `in_data_units`."""
    is_weight = pack([(np.ones(shape), np.zeros(shape[1])) for shape in pairwise(scaling.sizes)])
    return l2 * is_weight * (scaling.in_data_units(is_weight) ** 2 / scaling.unit if in_data_units else 1.0)


def _few_points(rows: Rows) -> Block | None:
    """Rows with few distinct points, sorted and with repeats merged: weights and repeats then give the same digits."""
    if rows.n_rows > 2_000 or rows.n_rows * rows.n_columns > SMALL:
        return None
    block = rows.sample(rows.n_rows, np.random.default_rng(0))
    block = block._replace(weights=beside(block.X, block.row_weights()))
    block = block.take(block.weights > 0)
    X = block.X.toarray() if is_sparse(block.X) else to_numpy(block.X)
    if len(np.unique(X[:, 0])) > FEW_POINTS or len(np.unique(X, axis=0)) > FEW_POINTS:
        return None
    others = [to_numpy(part) for part in (block.y, block.offset, block.columns) if part is not None]
    table = np.column_stack([X, *others])
    _, firsts, places = np.unique(table, axis=0, return_index=True, return_inverse=True)
    return block.take(firsts)._replace(weights=beside(block.X, np.bincount(places, to_numpy(block.weights))))


def _targets(rows: Rows, loss: Loss) -> tuple[int, bool, Block]:
    """How many rows have any weight, whether one prediction suits them all, and some thousands of their targets."""
    counts, ends, blocks = zip(*rows.map(partial(some_targets, min(1.0, 20_000 / rows.n_rows))), strict=True)
    if not sum(counts):
        raise InputError("Every row has a weight of 0, so there is nothing to fit.")
    lowest = min(low for low, _ in ends)
    highest = max(high for _, high in ends)
    targets = stack(list(blocks))
    loss.check_targets(lowest, highest)
    return sum(counts), lowest == highest and not np.ptp(targets.offset), targets


def some_targets(share: float, block: Block) -> tuple[int, tuple[float, float], Block]:
    y = to_numpy(block.y)
    weights = to_numpy(block.row_weights())
    offset = np.zeros(len(y)) if block.offset is None else to_numpy(block.offset)
    counted = np.flatnonzero(weights)
    ends = y[counted].min(initial=np.inf), y[counted].max(initial=-np.inf)
    some = counted if share == 1 else np.random.default_rng(0).permutation(counted)[: int(share * len(counted)) + 1]
    return len(counted), ends, Block(None, y, weights, offset, to_numpy(block.columns)).take(some)
