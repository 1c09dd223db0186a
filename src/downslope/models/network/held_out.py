"""Setting rows aside, and watching the cost on them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.arrays import Array, beside, is_sparse, is_tensor, namespace, to_numpy
from downslope.descent import Point
from downslope.models.network.layers import rows_at_once
from downslope.models.network.objective import Blueprint, NetworkCost, Reader
from downslope.rows import Block, MemoryRows, Rows
from downslope.rows.tensors import TensorRows, rows_of


class EarlyStopping:
    """Follows the cost that `measure` gives on the `held` rows, and keeps the best point.

    A gain is a fall by the share `least` of the cost's height above a perfect fit, which starts at about `height`.
    """

    best: Point

    def __init__(
        self, measure: Callable[[Array], float], held: list[NetworkCost], height: float, least: float, patience: int
    ) -> None:
        self.measure = measure
        self.held = held
        self.height = height
        self.least = least
        self.patience = patience
        self.n_rows = sum(cost.rows.n_rows for cost in held)
        self.perfect = sum(cost.perfect_total() for cost in held) / sum(cost.weight for cost in held)
        self.costs: list[float] = []
        self.best_iteration = self.last_gain = 0
        self.to_beat = math.inf

    def see(self, point: Point) -> None:
        iteration = len(self.costs)
        cost = self.measure(point.params)
        self.costs.append(cost)
        if iteration == 0 or cost < self.costs[self.best_iteration]:
            self.best = point
            self.best_iteration = iteration
        if cost < self.to_beat:
            # The small addition ends the pursuit of ever more digits on data without noise.
            self.to_beat = cost - self.least * (min(abs(cost - self.perfect), self.height) + self.height / 15)
            self.last_gain = iteration

    @property
    def waited(self) -> int:
        return len(self.costs) - 1 - self.last_gain

    def overfits(self, iterations: int) -> bool:
        """Whether the cost has risen at each of so many iterations. That is no plateau, and waiting won't end it."""
        recent = np.array(self.costs[-iterations - 1 :])
        least = self.least * min(abs(recent[0] - self.perfect), self.height)
        return len(recent) > iterations and bool((np.diff(recent) > least).all())

    def has_settled(self, point: Point) -> bool:
        self.see(point)
        return self.waited >= self.patience + min(self.last_gain // 5, self.patience)


def mean_loss_on(costs: list[NetworkCost], params: Iterable[Array]) -> float:
    """The mean over the rows of all `costs`, each with its own parameters."""
    total = sum(cost.mean_loss(own) * cost.weight for cost, own in zip(costs, params, strict=True))
    return total / sum(cost.weight for cost in costs)


def deal_folds(block: Block, n_folds: int, rng: np.random.Generator) -> Array:
    """Each row's fold. Rows are dealt in order of their target, so that every fold gets its share of each class."""
    y = to_numpy(block.y)
    order = np.lexsort((rng.random(len(y)), y))
    hands = rng.permuted(np.tile(np.arange(n_folds), (len(y) // n_folds + 1, 1)), axis=1)
    folds = np.empty(len(y), dtype=int)
    folds[order] = hands.ravel()[: len(y)]
    return folds


@dataclass(frozen=True, eq=False)
class SkipHeldOut:
    """Reads rows, less those that are held out.

    Rows have no numbers that every home of rows would agree on, so they are known by their contents. Where the same
    contents occur many times, each copy gives up the share of its weight that is held out.
    """

    blueprint: Blueprint
    fingerprints: Array  # of the held-out rows, sorted
    kept: Array  # for each of those, the share of weight that is still trained on

    def __call__(self, block: Block) -> Block:
        block = self.blueprint.read(block)
        weights = block.weights * beside(block.X, self.shares(*_look_up(self.fingerprints, block)))
        return block._replace(weights=weights).take(weights > 0)

    def shares(self, places: Array, held: Array) -> Array:
        return np.where(held, self.kept[places], 1.0)


def set_aside(rows: Rows, blueprint: Blueprint, held: Block) -> tuple[Rows, Reader]:
    """The other rows, and how to read them. It takes one pass. `held` is a sample of the rows, already read."""
    fingerprints, own = np.unique(_fingerprints(held), return_inverse=True)
    in_one_block = isinstance(rows, MemoryRows | TensorRows)
    totals = np.zeros(len(fingerprints))
    found: list[tuple[Array, Array]] = []
    for of_block, matches in rows.map(partial(_weight_of_each, blueprint, fingerprints, in_one_block)):
        totals += of_block
        found += matches
    kept = 1 - np.bincount(own, to_numpy(held.weights)) / totals
    reader = SkipHeldOut(blueprint, fingerprints, np.where(kept > 1e-9, kept, 0.0))
    if not isinstance(rows, MemoryRows | TensorRows):
        return rows, reader
    weights = np.array(to_numpy(rows.block.row_weights()))  # these can keep a weight for each row instead
    weights[weights > 0] *= np.concatenate([reader.shares(*match) for match in found])
    return rows_of(rows.block._replace(weights=weights), getattr(rows, "n_jobs", None)), blueprint.read


def _weight_of_each(
    blueprint: Blueprint, fingerprints: Array, listing: bool, block: Block
) -> tuple[Array, list[tuple[Array, Array]]]:
    """And with `listing`, what `_look_up` says of each piece."""
    totals = np.zeros(len(fingerprints))
    matches = []
    for piece in map(blueprint.read, block.split(rows_at_once(block.X, [1]))):
        places, held = _look_up(fingerprints, piece)
        totals += np.bincount(places[held], to_numpy(piece.weights)[held], len(fingerprints))
        if listing:
            matches.append((places, held))
    return totals, matches


def _look_up(fingerprints: Array, block: Block) -> tuple[Array, Array]:
    own = _fingerprints(block)
    places = np.minimum(np.searchsorted(fingerprints, own), len(fingerprints) - 1)
    return places, fingerprints[places] == own


def _fingerprints(block: Block) -> Array:
    """A random sum of each row's values as whole numbers, whose arithmetic is exact in any order and on any device."""
    X = block.X
    xp = namespace(block.X)
    factors = np.random.default_rng(0).integers(2**62, size=X.shape[1]) * 2 + 1
    if is_sparse(X):
        sums = (X * 2.0**20).astype(np.int64) @ factors
    else:
        whole = xp.astype(X * 2.0**20, xp.int64)
        sums = to_numpy(xp.sum(whole * beside(X, factors), axis=1)) if is_tensor(X) else whole @ factors
    return sums ^ np.ascontiguousarray(to_numpy(block.y), dtype=float).view(np.int64)
