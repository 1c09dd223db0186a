"""The search for a start: many guesses, improved all at once on a few rows.

Any loss is treated as least squares about each row's ideal prediction, reweighted to have the loss's own slope.
"""

from itertools import combinations

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.models.curve.guesses import guesses
from downslope.models.curve.model import raw_of
from downslope.models.curve.problem import CurveProblem, extreme_places

ROWS = 250
MOST_GUESSES, MOST_IMPROVED = 1_000, 40  # in one round
MOST_ROUNDS, MOST_STEPS = 12, 40
AT_ONCE = 100_000  # values of a Jacobian
SAME = 1e-5  # costs that differ by this share of their height are taken for the same minimum


class Search:
    def __init__(self, problem: CurveProblem, rng: np.random.Generator) -> None:
        self.problem, self.curve, self.box, self.rng = problem, problem.curve, problem.box, rng
        block, profile, size = problem.block, problem.profile, len(problem.curve.parameters)
        rows = np.arange(len(block.y))
        if len(rows) > max(ROWS, 10 * size):
            rows = np.union1d(rng.choice(rows, max(ROWS, 10 * size), replace=False), extreme_places(block))
        self.block, self.loss = block.take(rows), problem.loss.smoothed(1e-6 * problem.scale)
        self.shares = self.block.row_weights() / self.block.row_weights().sum()
        y = self.block.y
        self.perfect = self.loss.perfect(y) if profile is None else profile.perfect[rows]
        ideal = 2 * y - 1 if self.loss.classes and not self.loss.gives_probabilities else y
        ideal = ideal if profile is None else self.loss.predict(profile.ideal[rows])
        self.ideal = np.asarray(ideal if self.block.offset is None else ideal * np.exp(-self.block.offset))
        self.linear = self.curve.linear & self.box.movable
        self.tried = 0
        self.first: Array | None = None  # the best guess before any was improved

    def best(self, given: Array, near: Array | None = None) -> Array:
        """`given` is NaN for the parameters that have no start. `near` is a start that only settles ties."""
        unknown = int((~self.linear & np.isnan(given)).sum())
        count, kept = min(40 * 4**unknown, MOST_GUESSES), min(2 + 6 * unknown, MOST_IMPROVED)
        found, heights, idle = np.zeros((0, len(given))), np.zeros(0), 0
        for _ in range(MOST_ROUNDS):
            drawn = self.drawn(given, count)
            if len(found):  # change a part of a good curve, such as one of its peaks
                keep = self.rng.random(drawn.shape) < self.rng.uniform(0.0, 1.0, (count, 1))
                drawn = np.where(keep & ~keep[:, ~self.linear].all(axis=1, keepdims=True), found[0], drawn)
            drawn, of_drawn = self.projected(drawn)
            order = np.argsort(of_drawn)[: max(count // 3, kept)]
            order = order[np.isfinite(of_drawn[order])]
            # The very lowest are often all alike, so some of the next are taken too.
            order = np.concatenate([order[: kept // 2], self.rng.permutation(order[kept // 2 :])[: kept // 2]])
            if not len(order):
                continue
            self.first = drawn[order[0]] if self.first is None else self.first
            lowest = heights[0] if len(found) else np.inf
            found, heights = self._ranked(*self.improved(drawn[order]), found, heights)
            idle = 0 if heights[0] < lowest * (1 - SAME) else idle + 1
            agreed = np.count_nonzero(heights <= self._same_as(heights[0])) >= 3
            if 2 * idle >= unknown - agreed:
                break
        if not len(found):
            raise InputError(
                f"The curve, or its loss, is undefined in some row at all {self.tried:,} starts that were tried. "
                "Check it for a logarithm, a root or a division that a column's values break, or give --start."
            )
        return self._plainest(found, heights, near)

    def drawn(self, given: Array, count: int) -> Array:
        """Guesses within the bounds."""
        self.tried += count
        drawn, low, high = (
            guesses(self.curve, self.block.X, self.ideal, given, count, self.rng),
            self.box.low,
            self.box.high,
        )
        mirrored = np.where(drawn < low, low + abs(drawn), high - abs(drawn))
        inside = np.where(np.isfinite(high - low), low + (high - low) * self.rng.random(drawn.shape), mirrored)
        return np.where((drawn < low) | (drawn > high), inside, drawn)

    def _same_as(self, height: float) -> float:
        return height * (1 + SAME) + 1e-16 * self.problem.constant_height

    @staticmethod
    def _ranked(params: Array, heights: Array, more: Array, more_heights: Array) -> tuple[Array, Array]:
        params, heights = np.concatenate([params, more]), np.concatenate([heights, more_heights])
        order = np.argsort(heights)
        return params[order], heights[order]

    def _plainest(self, found: Array, heights: Array, near: Array | None) -> Array:
        """One curve often has several spellings: a width with either sign, or two decays in either order.

        Choose the one most like a start, or else the one with the fewest minus signs and the smallest values.
        """
        limit, bent = self._same_as(heights[0]), np.flatnonzero(~self.linear)
        alike = found[heights <= limit]
        usual = np.median(abs(alike), axis=0) + 1e-300

        def oddness(params: Array) -> Array:
            if near is None:
                return (params < 0).sum(axis=1) + 0.01 * np.log1p(abs(params) / usual).mean(axis=1)
            return np.nan_to_num(np.log(abs(params / near)) ** 2 + (params * near < 0), posinf=0.0)[:, bent].sum(axis=1)

        best = alike[oddness(alike).argmin()]
        for _ in bent:
            others = [best * (1 - 2 * (np.arange(len(best)) == place)) for place in bent]
            for pair in combinations(bent[:10], 2):
                others.append(best.copy())
                others[-1][[*pair]] = best[[*pair[::-1]]]
            alike, of_others = self.projected(self.box.clip(np.array(others)))
            alike = alike[(of_others <= limit) & (oddness(alike) < oddness(best[None]) - 1e-3)]
            if not len(alike):
                break
            best = alike[oddness(alike).argmin()]
        return best

    def _judged(self, values: Array) -> tuple[Array, Array]:
        """Each curve's height, infinite where it is undefined; and the weights that stand in for the loss."""
        if self.loss.quadratic:
            heights, weights = (values - self.ideal) ** 2 @ self.shares, self.shares
        else:
            p, rate = raw_of(self.loss.link, values)
            p = p if self.block.offset is None else p + self.block.offset
            y = self.block.y[np.tile(np.arange(p.shape[1]), len(p))]
            losses, slopes = (part.reshape(p.shape) for part in self.loss.value_and_slope(y, p.ravel()))
            weights = abs(slopes * (1.0 if rate is None else rate) / (values - self.ideal))
            most = np.where(np.isfinite(weights), weights, 0.0).max(axis=1, keepdims=True)
            weights = np.where(np.isfinite(weights), weights, np.where(most > 0, most, 1.0)) * self.shares
            heights = (losses - self.perfect) @ self.shares
        return np.where(np.isfinite(heights), heights, np.inf), weights

    def _steps(self, values: Array, jacobian: Array, weights: Array, damping: Array | float) -> Array:
        """Marquardt's, for each curve."""
        weighted = jacobian * weights[..., None, :]
        gram, pull = weighted @ jacobian.transpose(0, 2, 1), weighted @ (self.ideal - values)[..., None]
        unit = np.nan_to_num(1 / np.sqrt(np.einsum("cjj->cj", gram)), posinf=0.0)[..., None]
        gram, pull = gram * unit * unit.transpose(0, 2, 1), pull * unit
        gram, pull = (np.where(np.isfinite(part), part, 0.0) for part in (gram, pull))
        ridge = np.asarray(damping + 1e-13)[..., None] * np.eye(gram.shape[1])
        return (unit * np.linalg.solve(gram + ridge, pull))[..., 0]

    def projected(self, params: Array) -> tuple[Array, Array]:
        """With the linear parameters solved, and the heights."""
        if len(params) > 1 and params.size * len(self.ideal) > AT_ONCE:
            halves = [self.projected(half) for half in np.array_split(params, 2)]
            return np.concatenate([half[0] for half in halves]), np.concatenate([half[1] for half in halves])
        if not self.linear.any():
            return params, self._judged(self.curve.values(self.block.X, params))[0]
        without = np.where(self.linear, 0.0, params)
        rest, basis = self.curve.with_jacobian(self.block.X, without, self.linear)
        low, high = self.box.low[self.linear], self.box.high[self.linear]

        def with_these(linear: Array) -> tuple[Array, Array]:
            return self._judged(rest + (linear[:, None, :] @ basis)[:, 0])

        best = params[:, self.linear]
        lowest, weights = with_these(best)
        for _ in range(1 if self.loss.quadratic else 3):
            solved = np.clip(self._steps(rest, basis, weights, 0.0), low, high)
            heights, weights = with_these(solved)
            best, lowest = np.where((heights < lowest)[:, None], solved, best), np.minimum(heights, lowest)
        without[:, self.linear] = best
        return without, lowest

    def improved(self, params: Array) -> tuple[Array, Array]:
        """Each by steps of its own, until they gain nothing."""
        params, heights = self.projected(params.copy())
        damping, going = np.full(len(params), 1e-2), np.arange(len(params))
        for _ in range(MOST_STEPS):
            here, before = params[going], heights[going]
            values, jacobian = self.curve.with_jacobian(self.block.X, here)
            weights = self.shares if self.loss.quadratic else self._judged(values)[1]
            if not self.box.is_smooth or not self.box.movable.all():
                pull = (jacobian @ (weights * (self.ideal - values))[..., None])[..., 0]
                jacobian *= ~np.where(pull > 0, here >= self.box.high, here <= self.box.low)[..., None]
            steps = self._steps(values, jacobian, weights, damping[going, None] * ~self.linear)
            trials, after = self.projected(self.box.clip(here + steps))
            better = after < before
            params[going[better]], heights[going[better]] = trials[better], after[better]
            damping[going] *= np.where(better, 0.1, 10.0)
            going = going[~(abs(after - before) <= SAME / 10 * before) & (damping[going] < 1e6)]
            if not len(going) or np.count_nonzero(np.delete(heights, going) <= self._same_as(heights.min())) >= 3:
                break
        return params, heights
