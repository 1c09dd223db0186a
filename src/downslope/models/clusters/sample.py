"""A few weighted rows that stand for all of them."""

from functools import partial

import numpy as np

from downslope.arrays import Array, is_sparse, to_numpy
from downslope.models.clusters.array_trials import ArrayTrials
from downslope.models.clusters.nearest import dense, find_nearest, stretched, tiles
from downslope.models.clusters.objective import ClusterCost
from downslope.rows import Block, stack

EVEN = 2_000  # rows of the even sample that guides the drawing


def prepare(block: Block, stretch: Array) -> Block:
    """A stretched float64 copy of the rows that have any weight."""
    whole = stack(list(tiles(block, 1)))
    return whole._replace(X=stretched(whole.X, stretch)).take(np.flatnonzero(whole.weights))


def merge_repeats(sample: Block) -> Block:
    """Distinct rows in sorted order, so that a search gives one answer for any order, and for weights or repeats."""
    if is_sparse(sample.X):
        return sample
    as_bytes = np.ascontiguousarray(sample.X).view(np.dtype((np.void, 8 * sample.X.shape[1]))).ravel()
    _, firsts, places = np.unique(as_bytes, return_index=True, return_inverse=True)
    return Block(sample.X[firsts], weights=np.bincount(places, sample.weights))


def importance_sample(
    cost: ClusterCost, even: Block, n_rough: int, size: int, rng: np.random.Generator
) -> Block | None:
    """One pass that draws about `size` rows, and weights each by one over its chance.

    An even sample misses the few far-out or heavy rows that deserve a centre. Here a row's chance grows with its
    weight and with its distance from `n_rough` centres seeded in `even`. None if a distance isn't finite.
    """
    rows, stretch, compiled = cost.rows, cost.stretch, cost.compiled
    if len(even.weights):
        (rough,), (error,) = ArrayTrials(even).seeds(1, n_rough, rng)
        weight = even.weights.sum() / min(size, EVEN)
        typical = weight, weight * error
    else:  # no row of the even sample has any weight
        rough, typical = np.zeros((1, rows.n_columns)), (0.0, 0.0)
    seed = int(rng.integers(2**32))
    drawn = list(rows.map(partial(_draw_from_block, stretch, rough, compiled, typical, size / rows.n_rows, seed)))
    blocks = [block for block in drawn if block is not None]
    return stack(blocks) if len(blocks) == len(drawn) else None


def _draw_from_block(
    stretch: Array, rough: Array, compiled: bool, typical: tuple[float, float], share: float, seed: int, block: Block
) -> Block | None:
    weights = to_numpy(block.row_weights())
    errors = find_nearest(block, stretch, rough, compiled).distances * weights
    if not np.isfinite(errors.sum()):
        return None
    chances = np.zeros(len(weights))
    for values, usual in zip((weights, errors), typical, strict=True):
        chances += values / (max(usual, values.mean() / 4) or 1.0)  # however odd a block is, it sends a bounded share
    # Single precision hides the last digits of the distances, so a kernel and its twin draw the very same sample.
    chances = _capped(chances * (share / 2)).astype(np.float32)
    rng = np.random.default_rng([seed, len(weights), int(chances.argmax())])
    drawn = np.flatnonzero(rng.random(len(weights)) < chances)
    return Block(
        block.X[drawn] if is_sparse(block.X) else dense(block.X[drawn]), weights=weights[drawn] / chances[drawn]
    )


def _capped(chances: Array) -> Array:
    """No chance is above 1. What a few huge ones lose by that goes to the others, so that the sample keeps its size."""
    wanted, chances = chances.sum(), np.minimum(chances, 1.0)
    while chances.sum() < 0.9 * wanted and (rest := chances[chances < 1].sum()) > 1e-200:
        chances = np.minimum(chances * (1 + (wanted - chances.sum()) / rest), 1.0)
    return chances
