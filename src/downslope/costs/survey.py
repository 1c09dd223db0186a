"""A first look at a user's loss: where it is defined, how large a change of p matters, and how low it can go."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.costs.losses import Loss
from downslope.errors import InputError


@dataclass(frozen=True)
class Survey:
    constant: float  # the best prediction among those tried that is the same for every row
    scale: float  # a change of p by this much changes the cost by a good part of its height
    perfect: Array  # each row's lowest loss
    convex: bool  # no bend the wrong way was seen


def survey_loss(loss: Loss, y: Array, weights: Array) -> Survey:
    """Nothing is assumed of p's units: it may be in the target's, or a logarithm, or a margin."""

    def losses(p: Array | float) -> Array:
        every_output = np.zeros((len(y), loss.outputs)) + np.reshape(p, (-1, 1))
        values = loss.value(y, every_output[:, 0] if loss.outputs == 1 else every_output)
        return np.where(np.isfinite(values), values, np.inf)

    def cost(p: float) -> float:
        return float(np.average(losses(p), weights=weights))

    with np.errstate(all="ignore"):
        typical = np.append(np.quantile(y, [0.5, 0.1, 0.3, 0.7, 0.9]), y.mean())
        guesses = np.concatenate([typical, [0, 0.5, 1, -1], np.log(typical), 1 / typical, -typical])
        guesses = np.append(guesses[np.isfinite(guesses)], [y.min() - np.ptp(y) - 1, y.max() + np.ptp(y) + 1])
        table = np.array([losses(guess) for guess in guesses])
        costs = table @ weights / weights.sum()
        if not np.isfinite(costs).any():
            row = int(np.argmax(np.isinf(table[0])))
            raise InputError(
                f"The loss is NaN or infinite at every start that was tried, such as y = {y[row]:g}, "
                f"p = {guesses[0]:g}. Check it for a logarithm, a root or a division that these values break."
            )
        constant = float(guesses[np.argmin(costs)])
        size = float(np.std(y)) or abs(constant) or 1.0
        if (table == table[0]).all() and (losses(y) == table[0]).all() and (losses(y + size) == table[0]).all():
            raise InputError("The loss ignores the prediction p, so there is nothing to fit.")

        perfect = _lowest_of_each_row(losses, y, constant, size)
        height = costs.min() - np.average(perfect, weights=weights)
        scale = max(size, 1.0) * 4
        for _ in range(60):
            rise = (cost(constant - scale) + cost(constant + scale)) / 2 - costs.min()
            if rise <= 0.5 * height or scale <= 1e-9 * abs(constant):
                break
            scale /= 3

        grid = np.array([losses(constant + step * scale) for step in np.linspace(-8, 8, 33)])
        bends = np.diff(grid, 2, axis=0)
        return Survey(constant, scale, perfect, convex=not (bends < -1e-9 * abs(grid[1:-1]) - 1e-9 * height).any())


def _lowest_of_each_row(losses: Callable[[Array | float], Array], y: Array, constant: float, size: float) -> Array:
    """A search in p on all rows at once: a step that helps is doubled, and one that doesn't is halved and reversed."""
    at_constant = losses(constant)
    starts = np.array([np.full_like(y, constant), y, np.log(y)])
    table = np.array([at_constant, losses(y), losses(starts[2])])
    p, lowest = starts[table.argmin(axis=0), np.arange(len(y))], table.min(axis=0)
    step = np.full_like(y, min(size, 1.0))
    halfway = lowest
    for round_ in range(40):
        trial = losses(p + step)
        helps = trial < lowest
        p, lowest, step = np.where(helps, p + step, p), np.minimum(trial, lowest), np.where(helps, 2, -0.5) * step
        if round_ == 30:
            halfway = lowest
    bottomless = halfway - lowest > at_constant - halfway
    return np.where(bottomless, at_constant, lowest)
