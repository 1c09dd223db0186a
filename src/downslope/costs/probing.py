"""A first look at a user's loss: where to start, how large a change of p matters, and how low the loss can go.

Nothing is assumed of p's units: it may be in the target's, or a logarithm, or a margin.
"""

from collections.abc import Sequence

import numpy as np

from downslope.arrays import Array
from downslope.costs.base import Loss
from downslope.costs.links import IDENTITY
from downslope.dialect import named
from downslope.errors import InputError


class LossProfile:
    """`offers` are a model's candidates for a start, each as its predictions and its penalty."""

    def __init__(
        self, loss: Loss, y: Array, weights: Array, offers: Sequence[tuple[Array, float]], constants: bool
    ) -> None:
        self.loss = loss
        self.y = y
        self.shares = weights / weights.sum()
        with np.errstate(all="ignore"):
            if loss.classes is not None:
                self._refuse_undefined_scores()
            self._choose_start(offers, self._likely_constants() if constants else [0.0])
            self.size = max(float(np.std(y)), float(np.median(abs(y - self.start)))) or 1.0
            self.size = self.size if loss.link == IDENTITY else 1.0
            self._find_lowest_of_each_row()
            #: A change of p by this much changes the cost by a good part of its height.
            self.scale = self._find_scale()
            heights = self._losses(self.start) - self.perfect
            of_constant = self._losses(self.constant) - self.perfect
            self.constant_height = float(self.shares @ np.where(np.isfinite(of_constant), of_constant, heights))
            self.constant_height = self.constant_height or abs(self._rise(self.start, self.scale))
            #: A height that a few wild rows can't inflate.
            self.ceiling = float(100 * np.quantile(heights, 0.9)) if np.median(heights) > 0 else np.inf
            #: Whether no bend the wrong way was seen.
            self.convex = not any(self._bends_down(self.scale * wider) for wider in (1, 30, 1000))
            if not self.convex:
                self.scale = self._short_of_plateau(self.scale) / 4

    def _losses(self, p: Array | float) -> Array:
        """Infinite where undefined."""
        every_output = np.zeros((len(self.y), self.loss.outputs)) + np.reshape(p, (-1, 1))
        values = self.loss.value(self.y, every_output[:, 0] if self.loss.outputs == 1 else every_output)
        return np.where(np.isfinite(values), values, np.inf)

    def _refuse_undefined_scores(self) -> None:
        """Nothing keeps a class's score in any range, so a loss that holds only in one was meant for another p."""
        for score in (-2.0, -0.5, 0.5, 2.0):
            if np.isfinite(self._losses(score)).all():
                continue
            undefined = f"The loss is undefined at p = {self.loss.link.inverse(np.array(score)):.2g}."
            if self.loss.link != IDENTITY:
                raise InputError(f"{undefined} With this link, y is 0 or 1, and p is any probability between them.")
            raise InputError(
                f"{undefined} For classes, y is -1 or +1, and p is a score that can be any number. For a loss in "
                f"which y is 0 or 1 and p is a probability, add {named('link', 'logit')}."
            )

    def _rise(self, p: Array, step: float) -> float:
        return float(self.shares @ ((self._losses(p - step) + self._losses(p + step)) / 2 - self._losses(p)))

    def _likely_constants(self) -> list[float]:
        y = self.y
        typical = np.append(np.quantile(y, [0.5, 0.1, 0.3, 0.7, 0.9]), y @ self.shares)
        beyond = [y.min() - np.ptp(y) - 1, y.max() + np.ptp(y) + 1]
        guesses = np.concatenate(
            [self.loss.link.forward(typical), [0, 0.5, 1, -1], np.log(typical), 1 / typical, -typical, beyond]
        )
        return list(guesses[np.isfinite(guesses)])

    def _choose_start(self, offers: Sequence[tuple[Array, float]], constants: list[float]) -> None:
        candidates = [*((np.full_like(self.y, constant), 0.0) for constant in constants), *offers]
        table = np.array([self._losses(p) for p, _ in candidates])
        costs = table @ self.shares + [penalty for _, penalty in candidates]
        for choice in np.argsort(costs):
            self.start = candidates[choice][0]
            if np.isfinite(self._rise(self.start, 1e-9 * (abs(self.start).max() or 1.0))):  # not on an edge
                break
        else:
            row = int(np.argmax(np.isinf(table[0])))
            raise InputError(
                f"The loss is NaN or infinite at every start that was tried, such as y = {self.y[row]:g}, "
                f"p = {constants[0]:g}. Check it for a logarithm, a root or a division that these values break."
            )
        probes = [*table, *(self._losses(self.y + step) for step in (0, 1, -1, np.ptp(self.y)))]
        if (np.array(probes) == table[0]).all():
            raise InputError("The loss ignores the prediction p, so there is nothing to fit.")
        #: Which offer is the best start, or else the constant that is.
        self.offer = int(choice) - len(constants) if choice >= len(constants) else None
        self._penalty = candidates[choice][1]
        best = int(choice if self.offer is None else np.argmin(costs[: len(constants)]))
        #: The best of the constants.
        self.constant = float(constants[best])

    def _find_lowest_of_each_row(self) -> None:
        """A search on all rows at once: a step that helps is doubled, and one that doesn't is halved and reversed."""
        starts = np.array([self.start, self.loss.link.forward(self.y), np.log(self.y)])
        table = np.array([self._losses(p) for p in starts])
        p = starts[table.argmin(axis=0), np.arange(len(self.y))]
        lowest = table.min(axis=0)
        step = np.full_like(p, min(self.size, 1.0))
        earlier = lowest
        for round_ in range(40):
            trial = self._losses(p + step)
            helps = trial < lowest
            p = np.where(helps, p + step, p)
            lowest = np.minimum(trial, lowest)
            step = np.where(helps, 2, -0.5) * step
            if round_ == 30:
                earlier = lowest
        bottomless = earlier - lowest > table[0] - earlier
        #: Each row's lowest loss, and the prediction that gives it.
        self.perfect = np.where(bottomless, table[0], lowest)
        self.ideal = np.where(bottomless, self.start, p)
        far = 4 * self.size + abs(p - self.start)
        rises = (self._losses(p - far) > lowest) & (self._losses(p + far) > lowest)
        self.has_bottom = bool((rises & ~bottomless).all())

    def _find_scale(self) -> float:
        at_start = self._losses(self.start)
        height = self.shares @ (at_start - self.perfect) + self._penalty
        enough = 0.5 * height + 1e-13 * self.shares @ abs(at_start)
        least = 1e-11 * abs(self.start).max() + 1e-5 * self.start.std()
        scale = 4 * max(self.size, 1.0)
        for _ in range(60):
            if self._rise(self.start, scale) <= enough or scale <= least:
                break
            scale /= 3
        return scale

    def _bends_down(self, spacing: float) -> bool:
        grid = np.array([self._losses(self.ideal + step * spacing) for step in np.linspace(-8, 8, 17)])
        size = abs(grid[:-2]) + abs(grid[2:]) + abs(np.diff(grid, axis=0))[1:] * abs(self.ideal) / spacing
        return bool((np.diff(grid, 2, axis=0) < -1e-9 * size).any())

    def _short_of_plateau(self, scale: float) -> float:
        """A bounded loss, averaged over more than its own width, would look flat."""
        for narrower in scale / 3.0 ** np.arange(30):
            if not self._rise(self.ideal, narrower / 3) > 0.65 * self._rise(self.ideal, narrower):
                return float(narrower)
        return scale
