"""The compiled twin of `Trials._grow`: greedy k-means++."""

import numpy as np

from downslope.arrays import Array
from downslope.jit.compiled import inner, kernel
from downslope.jit.simd import in_order, store, total
from downslope.jit.singles import SINGLES, load_all, repeat
from downslope.models.clusters.kernels.panels import GROUP, PANEL, aligned, to_group


@kernel
def as_panels(X: Array) -> Array:
    n_rows, n_columns = X.shape
    panels = aligned(-(-n_rows // PANEL) * n_columns, PANEL)
    for i in range(n_rows):
        for j in range(n_columns):
            panels[i // PANEL * n_columns + j, i % PANEL] = X[i, j]
    return panels


@kernel
def grow(X: Array, panels: Array, shares: Array, distances: Array, random: Array) -> tuple[Array, float]:
    """The rows that become centres, and the cost with them. `distances` are to the centres that there are so far.

    `random` has a line for each new centre, and in it a number from 0 to 1 for each draw: whole groups of them.
    """
    (n_rows, n_columns), (count, n_draws) = X.shape, random.shape
    n_panels = len(panels) // n_columns
    length = n_panels * PANEL
    weights, nearest, table = aligned(1, length), aligned(1, length), aligned(n_draws, length)
    for i in range(n_rows):
        weights[0, i], nearest[0, i] = shares[i], distances[i]
    chosen, drawn, candidates = np.empty(count, np.int64), np.empty(n_draws, np.int64), aligned(n_draws, n_columns)
    running = np.zeros(n_panels + 1)
    _add_up(weights, nearest, running)
    for step in range(count):
        for draw in range(n_draws):
            drawn[draw] = min(_draw(weights, nearest, running, random[step, draw]), n_rows - 1)
            for j in range(n_columns):
                candidates[draw, j] = X[drawn[draw], j]
        for p in range(n_panels):
            for first in range(0, n_draws, GROUP):
                upper, lower = to_group(panels, p * n_columns * PANEL, candidates, first)
                _store_group(table, first * length, nearest, p * PANEL, upper)
                _store_group(table, first * length, nearest, p * PANEL + SINGLES, lower)
        best, lowest = 0, np.inf
        for draw in range(n_draws):
            costs = repeat(0.0)
            for i in range(0, length, SINGLES):
                costs = costs + load_all(table, draw * length + i) * load_all(weights, i)
            if total(costs) < lowest:
                best, lowest = draw, total(costs)
        for i in range(0, length, SINGLES):
            store(nearest, i, load_all(table, best * length + i))
        chosen[step] = drawn[best]
        _add_up(weights, nearest, running)
    return chosen, running[-1]


@inner
def _store_group(table: Array, line: int, nearest: Array, i: int, distances: Array) -> None:
    so_far, length = load_all(nearest, i), table.shape[1]
    store(table, line + i, in_order(so_far, distances[0])[0])
    store(table, line + length + i, in_order(so_far, distances[1])[0])
    store(table, line + 2 * length + i, in_order(so_far, distances[2])[0])
    store(table, line + 3 * length + i, in_order(so_far, distances[3])[0])


@inner
def _add_up(weights: Array, nearest: Array, running: Array) -> None:
    """The cost of all rows before each panel."""
    for p in range(len(running) - 1):
        upper, lower = p * PANEL, p * PANEL + SINGLES
        costs = load_all(weights, upper) * load_all(nearest, upper) + load_all(weights, lower) * load_all(
            nearest, lower
        )
        running[p + 1] = running[p] + total(costs)


@inner
def _draw(weights: Array, nearest: Array, running: Array, random: float) -> int:
    """A row, as likely as its part in the cost: first its panel, by bisection."""
    target, low, high = random * running[-1], 0, len(running) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if running[middle] <= target else (low, middle)
    target -= running[low]
    for i in range(low * PANEL, high * PANEL):
        target -= weights[0, i] * nearest[0, i]
        if target < 0:
            break
    return i
