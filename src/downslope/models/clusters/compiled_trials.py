"""`Trials` for larger dense samples: each set has a thread to itself, and descends by Hartigan's method."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.models.clusters.hartigan import Hartigan
from downslope.models.clusters.kernels.copying import in_singles
from downslope.models.clusters.kernels.panels import GROUP
from downslope.models.clusters.kernels.seeding import as_panels, grow
from downslope.models.clusters.trials import Trials, draws_for
from downslope.models.compiled import frozen
from downslope.rows import Block
from downslope.rows.threads import map_in_order


class CompiledTrials(Trials):
    coarseness = 1e-9  # it subtracts before it squares

    def __init__(self, sample: Block, n_threads: int) -> None:
        super().__init__(sample)
        self.n_threads = n_threads
        self.rows = Hartigan(in_singles(frozen(self.X), np.ones(len(self.origin)), self.origin), self.shares)
        self.spread = self.rows.spread

    def settle(self, sets: Array, tol: float) -> tuple[Array, Array]:
        within = self.n_threads if len(sets) == 1 else 1
        settled, costs = self._each(lambda centres: self.rows.settle(centres, tol, within), sets - self.origin)
        return settled + self.origin, costs

    def polish(self, sets: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        return self.settle(sets, 1e-7)

    def _grow(self, sets: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        n_draws = GROUP * round(draws_for(sets.shape[1] + count) / GROUP + 0.1)
        rows, random = self.rows, rng.random((len(sets), count, n_draws))
        panels = as_panels(rows.X)

        def grow_set(place: int) -> tuple[Array, float]:
            distances = rows.shortlist(sets[place] - self.origin).distances[:, 0].copy()
            return grow(rows.X, panels, rows.shares, distances, random[place])

        chosen, costs = self._each(grow_set, range(len(sets)))
        return np.hstack([sets, self.X[chosen]]), costs

    def _uses(self, sets: Array) -> Array:
        def uses_in_set(centres: Array) -> tuple[Array]:
            listed, distances, _ = self.rows.shortlist(centres)
            return (np.bincount(listed[:, 0], (distances[:, 1] - distances[:, 0]) * self.shares, len(centres)),)

        return self._each(uses_in_set, sets - self.origin)[0]

    def _each(self, work: Callable[[Any], tuple[Any, ...]], items: Iterable[Any]) -> list[Array]:
        return [np.array(results) for results in zip(*map_in_order(work, items, self.n_threads), strict=True)]
