"""The record of a descent, thinned so that it stays small."""

import numpy as np

from downslope.arrays import Array

MOST_ENTRIES = 10_001
MOST_NUMBERS = 1_000_000


class History:
    def __init__(self, params: Array, cost: float) -> None:
        self.capacity = min(MOST_ENTRIES, max(4, MOST_NUMBERS // max(1, params.size)))
        self.entries = [(0, params, cost)]
        self.stride = 1

    def add(self, iteration: int, params: Array, cost: float) -> None:
        if iteration % self.stride:
            return
        self.entries.append((iteration, params, cost))
        if len(self.entries) > self.capacity:
            self.stride *= 2
            whole = self.capacity // 10  # most of the fall happens in the first steps, so they all stay
            self.entries = [entry for entry in self.entries if entry[0] <= whole or entry[0] % self.stride == 0]

    def ending_at(self, iteration: int, params: Array, cost: float) -> tuple[Array, Array, Array]:
        """Steps, path and costs, with the given point last."""
        entries = [entry for entry in self.entries if entry[0] < iteration] + [(iteration, params, cost)]
        steps, path, costs = zip(*entries, strict=True)
        return np.array(steps), np.array(path), np.array(costs, dtype=float)
