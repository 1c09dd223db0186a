"""`Trials` for larger samples: compiled, on threads, and by Hartigan's method."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.models.clusters.hartigan import Hartigan
from downslope.models.clusters.kernels.panels import GROUP
from downslope.models.clusters.nearest import dense
from downslope.models.clusters.sparse_hartigan import SparseHartigan
from downslope.models.clusters.trials import Trials, draws_for
from downslope.rows import Block
from downslope.rows.threads import map_in_order


class CompiledTrials(Trials):
    coarseness = 1e-9

    def __init__(self, sample: Block, n_threads: int) -> None:
        super().__init__(sample)
        X, shares, self.n_threads = self.X, self.shares, n_threads
        self.rows: Hartigan | SparseHartigan
        if is_sparse(X):
            self.origin, self.rows = np.zeros(X.shape[1]), SparseHartigan(X, shares)
        else:
            self.origin = shares @ X
            self.rows = Hartigan((X - self.origin).astype(np.float32), shares)
        self.spread = self.rows.spread

    def settle(self, sets: Array, tol: float) -> tuple[Array, Array]:
        settled, costs = self._each(self.rows.settle, sets, [tol] * len(sets))
        return settled + self.origin, costs

    def polish(self, sets: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        return self.settle(sets, 1e-6)

    def _grow(self, sets: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        n_draws = GROUP * ((draws_for(sets.shape[1] + count) + GROUP // 2) // GROUP)  # the nearest whole groups
        random = rng.random((len(sets), count, n_draws))
        chosen, costs = self._each(self.rows.grow, sets, random)
        return np.hstack([sets, dense(self.X[chosen.ravel()]).reshape(len(sets), count, sets.shape[2])]), costs

    def _uses(self, sets: Array) -> Array:
        labels, distances = self._each(self.rows.two_nearest, sets)
        losses = (distances[..., 1] - distances[..., 0]) * self.shares
        return np.array([np.bincount(*pair, sets.shape[1]) for pair in zip(labels, losses, strict=True)])

    def _each(self, work: Callable[..., tuple[Any, Any]], sets: Array, *more: Iterable[Any]) -> tuple[Array, Array]:
        """The threads share out the sets, or the rows if there is only one set."""
        across, within = (1, self.n_threads) if len(sets) == 1 else (self.n_threads, 1)
        jobs = zip(sets, *more, strict=True)
        results = map_in_order(lambda job: work(job[0] - self.origin, *job[1:], within), jobs, across)
        firsts, seconds = zip(*results, strict=True)
        return np.array(firsts), np.array(seconds)
