"""The search for a start: rounds of many guesses, of which the best are improved on a few rows."""

from itertools import combinations

import numpy as np

from downslope.arrays import Array
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.curve.batch import AGREEING, SAME, Batch
from downslope.models.curve.features import beyond_chance, influential_rows, may_have_features, narrow_features
from downslope.models.curve.guesses import guesses
from downslope.models.curve.problem import CurveProblem, extreme_places
from downslope.models.curve.waves import waves_in
from downslope.rows import Block

ROWS, MOST_ROWS = 250, 20_000
MOST_GUESSES, MOST_IMPROVED = 1_000, 40  # in one round
MOST_ROUNDS = 12
PLAIN_Z_SCORE = 8  # a wave that is so clear in the search's rows will be found


def few_rows(problem: CurveProblem, block: Block, rng: np.random.Generator, size: int = ROWS) -> Array:
    size = max(size, 10 * len(problem.curve.parameters))
    if len(block.X) <= size:
        return np.arange(len(block.X))
    return np.union1d(rng.choice(len(block.X), size, replace=False), extreme_places(block))


class Search:
    """`given` is NaN for the parameters that have no start. `near` is a start that only settles ties."""

    def __init__(
        self, problem: CurveProblem, given: Array, rng: np.random.Generator, near: Array | None = None
    ) -> None:
        self.problem, self.curve, self.box = problem, problem.curve, problem.box
        self.given, self.near, self.rng = given, near, rng
        self.batch = Batch(problem, problem.block, few_rows(problem, problem.block, rng))
        self.unknown = ~self.batch.linear & np.isnan(given)
        self.waves = waves_in(problem, self.unknown & self.box.movable)
        self.turns = [np.zeros(0) for _ in self.waves]  # that each wave is likely to make
        self.features: list[Array] = []  # the batch's rows at each narrow feature
        self.tried = 0
        self.first: Array | None = None  # the best guess before any was improved

    def best(self) -> Array:
        found, heights = self._rounds(np.zeros((0, len(self.given))), np.zeros(0))
        if not len(found):
            raise InputError(
                f"The curve, or its loss, is undefined in some row at all {self.tried:,} starts that were tried. "
                "Check it for a logarithm, a root or a division that a column's values break, or give "
                f"{named('start')}."
            )
        params = self._plainest(found, heights)
        if len(self.batch) == len(self.problem.block.X):
            return params
        # A peak whose far tail fits one of the few rows is huge between them.
        return Batch(self.problem, self.problem.block).projected(params[None])[0][0]

    def again(self, params: Array) -> Array | None:
        """If the residuals of all rows show something that a fit has missed: a better start, from rows that show it."""
        if not self.unknown.any() or not (self.waves or may_have_features(self.curve)):
            return None
        block = self.problem.many_rows
        residuals = Batch(self.problem, block).residuals(params)
        features = narrow_features(block.X, residuals, self.rng)
        size = self._rows_for_waves(block.X, residuals)
        if not features and size <= ROWS:
            return None
        others = few_rows(self.problem, block, self.rng, size), influential_rows(self.curve, block.X, params, self.rng)
        rows = np.unique(np.concatenate([*others, *features]))
        self.batch = Batch(self.problem, block, rows)
        self.features = [np.searchsorted(rows, feature) for feature in features]
        before = self.batch.projected(params[None])[1][0]
        found, heights = self._rounds(*self.batch.improved(params[None]))
        # Any curve gains a little on other rows than its own. To fit a feature gains its z score squared.
        is_gain = len(rows) * np.log(before / heights[0]) > beyond_chance(len(rows)) ** 2
        return self._plainest(found, heights) if is_gain else None

    def _rows_for_waves(self, X: Array, residuals: Array) -> int:
        """How many it takes to show a faint wave that is left in the residuals, whose turns are noted."""
        size = ROWS
        for number, wave in enumerate(self.waves):
            turns, z_scores = wave.peaks(X, residuals)
            if z_scores[0] > beyond_chance(wave.nyquist):
                self.turns[number] = turns[:1]
                size = max(size, int(len(X) * min(PLAIN_Z_SCORE / z_scores[0], 1) ** 2))
        return min(size, MOST_ROWS)

    def _rounds(self, found: Array, heights: Array) -> tuple[Array, Array]:
        """The minima that were found before and now, the lowest first. They go on until nothing lower turns up."""
        n_unknown = int(self.unknown.sum())
        effort = min(2 * ROWS / len(self.batch), 1.0) ** 0.5  # on more rows, fewer guesses
        n_drawn = int(effort * min(40 * 4**n_unknown, MOST_GUESSES))
        n_improved = max(int(effort * min(2 + 6 * n_unknown, MOST_IMPROVED)), 2)
        n_idle = 0
        for _ in range(MOST_ROUNDS):
            drawn = self.drawn(n_drawn, found[0] if len(found) else None)
            promising = self._promising(drawn, n_improved)
            if not len(promising):
                continue
            lowest = heights[0] if len(found) else np.inf
            more, more_heights = self.batch.improved(promising)
            more_heights[self._is_aliased(more)] = np.inf
            found, heights = np.concatenate([more, found]), np.concatenate([more_heights, heights])
            order = np.argsort(heights)
            found, heights = found[order], heights[order]
            n_idle = 0 if heights[0] < lowest * (1 - SAME) else n_idle + 1
            agreed = np.count_nonzero(heights <= self.batch.same_as(heights[0])) >= AGREEING
            has_seen_residuals = n_idle or not self.waves  # a trend can hide a wave until it is fitted
            if 2 * n_idle >= n_unknown - agreed and has_seen_residuals:
                break
        return found, heights

    def _promising(self, drawn: Array, count: int) -> Array:
        """The very lowest are often all alike, so half are taken at random from the next."""
        n_good = max(len(drawn) // 3, count)
        drawn, heights = self.batch.projected(drawn[~self._is_aliased(drawn)])
        order = np.argsort(heights)[:n_good]
        order = order[np.isfinite(heights[order])]
        if self.first is None and len(order):
            self.first = drawn[order[0]]
        half = count // 2
        return drawn[np.concatenate([order[:half], self.rng.permutation(order[half:])[:half]])]

    def drawn(self, count: int, best: Array | None = None) -> Array:
        """Guesses within the bounds. Each changes only a part of the `best` curve so far."""
        self.tried += count
        drawn = guesses(self.curve, self.batch.block.X, self.batch.ideal, self.given, self._pairs(count), self.rng)
        if self.waves:
            drawn = self._tuned(drawn, best)
        low, high = self.box.low, self.box.high
        mirrored = np.where(drawn < low, low + abs(drawn), high - abs(drawn))
        inside = np.where(np.isfinite(high - low), low + (high - low) * self.rng.random(drawn.shape), mirrored)
        drawn = np.where((drawn < low) | (drawn > high), inside, drawn)
        return drawn if best is None else np.where(self._kept(count), best, drawn)

    def _pairs(self, count: int) -> Array:
        """The two rows that each guess looks at. Two in one feature give its place and its width."""
        pairs = self.rng.integers(len(self.batch), size=(2, count))
        n_groups = len(self.features) + 1
        for number, rows in enumerate(self.features):
            pairs[:, number::n_groups] = self.rng.choice(rows, pairs[:, number::n_groups].shape)
        return pairs

    def _kept(self, count: int) -> Array:
        """Which of the best curve's parameters each guess keeps: any, or all but one summand's, such as a peak's."""
        kept = self.rng.random((count, len(self.given))) < self.rng.random((count, 1))
        others = np.array(
            [[name not in node.names for name in self.curve.parameters] for node in self.curve.tree.summands()]
        )
        others = others[(~others & self.unknown).any(axis=1)]
        if len(others) > 1:
            kept[: count // 2] = self.rng.choice(others, count // 2)
        changes_nothing = kept[:, ~self.batch.linear].all(axis=1, keepdims=True)
        return kept & ~changes_nothing

    def _tuned(self, drawn: Array, best: Array | None) -> Array:
        """Most guesses get a frequency that is strong in the target, or in the residuals of the best curve."""
        sample = Batch(self.problem, self.problem.block)
        residuals = sample.ideal if best is None else sample.residuals(best)
        tuned, count = drawn.copy(), len(drawn)
        for number, wave in enumerate(self.waves):
            peaks = wave.peaks(sample.block.X, residuals)[0]
            likely = self.turns[number] = np.append(self.turns[number], peaks[0])
            turns = np.where(
                self.rng.random(count) < 0.5, self.rng.choice(likely, count), self.rng.choice(peaks, count)
            )
            harmonics = self.rng.choice([1, 2, 3], count, p=[0.7, 0.2, 0.1])  # sin(w*x)^2 peaks at twice w
            signs = self.rng.choice([1, -1], count, p=[0.8, 0.2])
            values = signs * wave.tuned(drawn, turns / harmonics)
            chosen = np.isfinite(values) & (self.rng.random(count) < 0.75)
            tuned[chosen, wave.frequency] = values[chosen]
        return tuned

    def _is_aliased(self, params: Array) -> Array:
        """Whether a wave is too fast for the rows, so that a slower one fits alike. Bounds may ask for such a one."""
        aliased = np.zeros(len(params), bool)
        for wave in self.waves:
            if {self.box.low[wave.frequency], self.box.high[wave.frequency]} <= {-np.inf, 0, np.inf}:
                aliased |= wave.turns(params) > wave.nyquist
        return aliased

    def _plainest(self, found: Array, heights: Array) -> Array:
        """One curve often has several spellings: a width with either sign, or two decays in either order."""
        limit = self.batch.same_as(heights[0])
        alike = found[heights <= limit]
        for wave in self.waves:
            turns = wave.turns(alike)
            alike = alike[~(turns > turns.min() + 0.5)]
        usual = np.median(abs(alike), axis=0) + 1e-300
        best = alike[self._oddness(alike, usual).argmin()]
        for _ in range(np.count_nonzero(~self.batch.linear)):
            others, heights = self.batch.projected(self.box.clip(self._respelled(best)))
            oddness = np.where(heights <= limit, self._oddness(others, usual), np.inf)
            if not oddness.min() < self._oddness(best[None], usual)[0] - 1e-3:
                break
            best = others[oddness.argmin()]
        return best

    def _oddness(self, params: Array, usual: Array) -> Array:
        """The distance from a start, or else the minus signs, and after them the values' sizes."""
        if self.near is not None:
            distances = np.nan_to_num(np.log(abs(params / self.near)) ** 2 + (params * self.near < 0), posinf=0.0)
            return distances[:, ~self.batch.linear].sum(axis=1)
        phases = params[:, [wave.phase for wave in self.waves if wave.phase is not None]]
        n_wound = (abs(phases) > 2 * np.pi).sum(axis=1)
        return (params < 0).sum(axis=1) + 0.5 * n_wound + 0.01 * np.log1p(abs(params) / usual).mean(axis=1)

    def _respelled(self, params: Array) -> Array:
        """With one sign changed, two parameters swapped, or a wave's phase moved."""
        bent = np.flatnonzero(~self.batch.linear)
        others = [np.where(np.arange(len(params)) == place, -params, params) for place in bent]
        for first, second in combinations(bent[:10], 2):
            swapped = params.copy()
            swapped[[first, second]] = params[[second, first]]
            others.append(swapped)
        for wave in self.waves:
            others += wave.respelled(params)
        return np.array(others)
