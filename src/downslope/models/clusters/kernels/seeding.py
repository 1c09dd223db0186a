"""The compiled twin of `Trials._grow`: greedy k-means++."""

from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.jit.compiled import bare_kernel, inner
from downslope.jit.simd import in_order, store, total
from downslope.jit.singles import SINGLES, load_all, repeat
from downslope.models.clusters.kernels.panels import GROUP, PANEL, singles, to_group


class Draws(NamedTuple):
    """The candidates for one new centre."""

    rows: Array
    values: Array
    table: Array  # with each of them, every row's distance to its nearest centre


def as_panels(X: Array) -> Array:
    """The last is filled up with zeros."""
    n_rows, n_columns = X.shape
    n_full, n_left = divmod(n_rows, PANEL)
    panels = singles((n_full + 1) * n_columns, PANEL).reshape(-1, n_columns, PANEL)
    panels[:n_full] = X[: n_full * PANEL].reshape(n_full, PANEL, n_columns).swapaxes(1, 2)
    panels[n_full, :, :n_left] = X[n_full * PANEL :].T
    return panels.reshape(-1, PANEL)


def grow(X: Array, panels: Array, shares: Array, distances: Array, random: Array) -> tuple[Array, float]:
    """The rows that become centres, and the cost with them. `distances` are to the centres that there are so far.

    `random` has a line for each new centre, and in it a number from 0 to 1 for each draw: whole groups of them.
    """
    (n_rows, n_columns), (count, n_draws) = X.shape, random.shape
    n_panels = len(panels) // n_columns
    weights, nearest, table = (singles(n_lines, n_panels * PANEL) for n_lines in (1, 1, n_draws))
    weights[0, :n_rows], nearest[0, :n_rows] = shares, distances
    chosen, running = np.empty(count, np.int64), np.zeros(n_panels + 1)
    draws = Draws(np.empty(n_draws, np.int64), singles(n_draws, n_columns), table)
    _grow(X, panels, weights, nearest, random, draws, chosen, running)
    return chosen, running[-1]


@bare_kernel
def _grow(
    X: Array, panels: Array, weights: Array, nearest: Array, random: Array, draws: Draws, chosen: Array, running: Array
) -> None:
    drawn, candidates, table = draws
    (n_rows, n_columns), (count, n_draws) = X.shape, random.shape
    n_panels, length = len(running) - 1, table.shape[1]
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
