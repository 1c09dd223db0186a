"""How the prediction responds to one column, by accumulated local effects (Apley and Zhu 2020).

A row is only ever moved between its own bin and the next, or the commonest level, and only if rows like it occur in
both. The mean changes of those small steps add up to a height for each bin. So nothing rests on rows that can't exist.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.rows import Block
from downslope.tables.design.encoding import Design
from downslope.tables.estimates.bins import Bins, bins_of, with_cycles
from downslope.tables.estimates.effects import breaks_ties
from downslope.tables.estimates.kept_rows import KeptRows
from downslope.tables.estimates.means import MeanPredictions, Predicted, has_ranks
from downslope.tables.estimates.quantities import Estimates, Quantities
from downslope.tables.scores.scoring import plain_weights, raw_predictions

MOVED_ROWS, MOVED_CELLS = 1_500, 100_000  # in all of a column's steps
MOST_COMPARED = 100  # columns, that are looked at to tell which rows can exist
MOST_OUTPUTS = 8


@dataclass(frozen=True, eq=False)
class Evidence:
    """A model, with some rows that it was fitted to."""

    rows: KeptRows
    means: MeanPredictions
    importance: dict[str, float]
    ties: Array | None = None  # lines along which the parameters are arbitrary
    inflation: float = 1.0  # of every error, where the fitted rows understate the noise

    @cached_property
    def _with_cycles(self) -> tuple[Design, list[Array]]:
        return with_cycles(self.rows.design, self.rows.values)

    @property
    def design(self) -> Design:
        return self._with_cycles[0]

    @property
    def values(self) -> list[Array]:
        return self._with_cycles[1]

    @cached_property
    def columns(self) -> list[Bins]:
        """The most important first, but for the parts of dates, which lead."""
        sizes = [self.importance.get(column.name, np.inf) for column in self.design.features]
        places = np.argsort(-np.array(sizes), kind="stable")[:MOST_COMPARED].tolist()
        return [bins for bins in bins_of(self.design, self.values, self.rows.counts, places) if len(bins.at) > 1]

    @cached_property
    def outputs(self) -> list[int]:
        """Of three or more classes, the commonest."""
        if (n_outputs := self.means.predictor.loss.outputs) == 1:
            return [0]
        sizes = np.bincount(self.rows.beside.y.astype(int), self.rows.weights, n_outputs)
        return sorted(np.argsort(-sizes, kind="stable")[:MOST_OUTPUTS].tolist())

    @cached_property
    def weights(self) -> Array:
        """Of each row in a mean. A rate weighs as much as its exposure."""
        block = self.rows.block
        return plain_weights(self.means.predictor.loss, block) * (1 if block.offset is None else np.exp(block.offset))

    @cached_property
    def raw(self) -> Array:
        return raw_predictions(self.means.predictor, self.rows.block)

    def outcomes(self, output: int) -> Array:
        """Each row's target, on the scale of the prediction for one unit of any exposure."""
        design, block = self.rows.design, self.rows.block
        y = np.asarray(block.y)
        if self.means.predictor.loss.outputs > 1:
            return (y == output).astype(float)
        if has_ranks(self.means.predictor.loss):
            return y + 1
        y = design.transformed.inverse(y) if design.transformed else y
        return y if block.offset is None else y * np.exp(-block.offset)

    def followers(self, bins: Bins, closeness: float) -> list[Bins]:
        """The columns of which it tells so large a share, that no row has one changed without the other."""
        if len(bins.codes) < 2 * len(bins.at) + 10:  # among so few rows, columns resemble each other by chance
            return []
        return [other for other in self.columns if other.column is not bins.column and bins.tells(other) > closeness]


@dataclass(frozen=True, eq=False)
class Response(ABC):
    """Its places count the bins that are `present`."""

    evidence: Evidence
    bins: Bins
    among: Array  # a mask of the rows that it is about
    present: Array

    @abstractmethod
    def heights(self, output: int, raw: bool = False) -> Array:
        """On the prediction's own scale, or before any link."""

    @abstractmethod
    def sums(self, shares: Array, output: int, raw: bool = False) -> Quantities:
        """A weighted sum of the heights, for each line of shares."""

    @abstractmethod
    def estimates(self, quantities: Quantities) -> Estimates: ...

    @abstractmethod
    def partial_residuals(self, output: int) -> Array:
        """For each row, what is left to explain without this column."""

    @property
    def at(self) -> Array:
        return self.bins.at[self.present]

    @cached_property
    def places(self) -> Array:
        """Of each row's bin, or -1."""
        places = np.full(len(self.bins.at) + 1, -1)
        places[self.present] = np.arange(len(self.present))
        return np.where(self.among, places[self.bins.codes], -1)

    def totals(self, of_rows: Array) -> Array:
        return np.bincount(self.places + 1, of_rows, len(self.present) + 1)[1:]

    @cached_property
    def sizes(self) -> Array:
        return self.totals(self.evidence.rows.counts)

    @cached_property
    def shares(self) -> Array:
        weights = self.totals(self.evidence.weights)
        return weights / weights.sum()

    def averages(self, output: int) -> Array:
        """Of the target itself, in each bin."""
        weights = self.evidence.weights
        return self.totals(weights * self.evidence.outcomes(output)) / self.totals(weights)

    def spread(self, output: int) -> float:
        """The heights' standard deviation over the rows."""
        heights = self.heights(output)
        return float(np.nan_to_num(np.sqrt(self.shares @ (heights - self.shares @ heights) ** 2), posinf=0.0))

    @cached_property
    def size(self) -> float:
        return max(map(self.spread, self.evidence.outputs))

    def change(self, first: int, second: int | Sequence[int], output: int, raw: bool = False) -> Quantities:
        """From one height to another, or to each of several."""
        units = np.eye(len(self.present))
        return self.sums(np.atleast_2d(units[second] - units[first]), output, raw)


@dataclass(frozen=True, eq=False)
class HeldResponse(Response):
    """With the other columns held, but for the `followers`, which take their usual values in each bin."""

    followers: list[Bins]
    starts: Predicted  # the rows of every step, at its two ends
    ends: Predicted
    loadings: Array  # a height is its line of these times the rows' changes

    def heights(self, output: int, raw: bool = False) -> Array:
        changes = self.ends.raw - self.starts.raw if raw else self.ends.values - self.starts.values
        return self.loadings @ changes[:, output]

    def sums(self, shares: Array, output: int, raw: bool = False) -> Quantities:
        """The two sums are alike in every parameter that the move leaves alone, so those cancel exactly."""
        weights, total = shares @ self.loadings, Predicted.raw_sums if raw else Predicted.sums
        return total(self.ends, weights, output) - total(self.starts, weights, output)

    def estimates(self, quantities: Quantities) -> Estimates:
        found = self.evidence.means.estimates(quantities)
        return replace(found, errors=found.errors * self.evidence.inflation)

    def partial_residuals(self, output: int) -> Array:
        evidence, heights = self.evidence, self.heights(output, raw=True)
        without = evidence.raw.reshape(len(self.places), -1).copy()
        without[:, output] -= (heights - self.shares @ heights)[self.places]
        slopes = evidence.means.predictor.loss.slope(evidence.rows.block.y, without.reshape(evidence.raw.shape))
        return -slopes.reshape(without.shape)[:, output]


class _Step(NamedTuple):
    start: int  # a bin
    end: int
    rows: Array


def held_response(
    evidence: Evidence, bins: Bins, followers: list[Bins], among: Array | None = None
) -> HeldResponse | None:
    """None if no two bins can be compared."""
    among = np.ones(len(bins.codes), bool) if among is None else among
    steps = _steps(evidence, bins, followers, among)
    places = {column.name: j for j, column in enumerate(evidence.design.features)}
    settings = {places[other.column.name]: bins.usual(other) for other in followers}
    settings[places[bins.column.name]] = bins.at
    if evidence.design.fallible:
        steps = [_usable(evidence, step, settings) for step in steps]
    steps = [step for step in steps if len(step.rows)]
    if not (steps := _longest_chain(steps) if bins.is_ordered else steps):
        return None

    present = np.unique([steps[0].start, *(step.end for step in steps)])
    step_of_row = np.repeat(np.arange(len(steps)), [len(step.rows) for step in steps])
    weights = evidence.weights[np.concatenate([step.rows for step in steps])]
    weights = weights / np.bincount(step_of_row, weights)[step_of_row]
    ends = np.array([step.end for step in steps])[step_of_row]
    passed = ends <= present[:, None] if bins.is_ordered else ends == present[:, None]
    blocks = (Block(evidence.design.matrix(values)) for values in _moved(evidence, steps, settings))
    before, after = map(evidence.means.of_each, blocks)
    response = HeldResponse(evidence, bins, among, present, followers, before, after, weights * passed)
    return response if evidence.ties is None else _estimable(response, evidence.ties)


def _steps(evidence: Evidence, bins: Bins, followers: list[Bins], among: Array) -> list[_Step]:
    counts = evidence.rows.counts
    sizes = bins.totals(counts * among)
    present = np.flatnonzero(sizes >= min(bins.fewest, sizes.max() / 2) if sizes.any() else sizes).tolist()
    if bins.is_ordered:
        pairs = list(pairwise(present))
    else:
        pairs = [(int(sizes.argmax()), code) for code in present if code != sizes.argmax()]
    ruled_out = np.zeros((len(bins.at), len(among)), bool)
    for other in evidence.columns:
        if other.column is not bins.column and other not in followers and (own := bins.never_with(other)) is not None:
            ruled_out |= own
    room = max(min(MOVED_ROWS, MOVED_CELLS // evidence.design.stored_width) // max(len(pairs), 1), 2)
    rng, steps = np.random.default_rng(0), []
    for start, end in pairs:
        rows = np.flatnonzero(
            among & ((bins.codes == start) | (bins.codes == end)) & ~ruled_out[start] & ~ruled_out[end]
        )
        if counts[rows].sum() >= bins.fewest:
            steps.append(_Step(start, end, rows if len(rows) <= room else rng.choice(rows, room, replace=False)))
    return steps


def _moved(evidence: Evidence, steps: list[_Step], settings: dict[int, Array]) -> Iterator[list[Array]]:
    """Each feature's values for all the steps' rows: at their starts, and then at their ends."""
    rows, sizes = np.concatenate([step.rows for step in steps]), [len(step.rows) for step in steps]
    held = [own[rows] for own in evidence.values]
    for codes in ([step.start for step in steps], [step.end for step in steps]):
        yield [settings[j][codes].repeat(sizes) if j in settings else own for j, own in enumerate(held)]


def _usable(evidence: Evidence, step: _Step, settings: dict[int, Array]) -> _Step:
    unusable = np.logical_or(*map(evidence.design.unusable, _moved(evidence, [step], settings)))
    return step._replace(rows=step.rows[~unusable])


def _longest_chain(steps: list[_Step]) -> list[_Step]:
    """Heights on the two sides of a missing step can't be compared."""
    chains: list[list[_Step]] = [[]]
    for step in steps:
        if chains[-1] and chains[-1][-1].end != step.start:
            chains.append([])
        chains[-1].append(step)
    return max(chains, key=len)


def _estimable(response: HeldResponse, ties: Array) -> HeldResponse | None:
    """Without the bins whose difference from the commonest is left open by redundant columns."""
    changes = response.change(int(response.sizes.argmax()), range(len(response.present)), 0, raw=True)
    kept = [not breaks_ties(gradient, ties) for gradient in changes.gradients]
    if sum(kept) < 2:
        return None
    return replace(response, present=response.present[kept], loadings=response.loadings[kept])


@dataclass(frozen=True, eq=False)
class PlainResponse(Response):
    """The target's own averages, with nothing held. It needs no covariance of the parameters."""

    @classmethod
    def of(cls, evidence: Evidence, bins: Bins) -> "PlainResponse":
        return cls(evidence, bins, np.ones(len(bins.codes), bool), np.arange(len(bins.at)))

    def heights(self, output: int, raw: bool = False) -> Array:
        return self.averages(output)

    def sums(self, shares: Array, output: int, raw: bool = False) -> Quantities:
        """Its gradient is in independent parameters whose variance is 1. The noise is as if the bins were alike."""
        evidence, outcomes = self.evidence, self.evidence.outcomes(output)
        weights = evidence.weights
        variance = np.average((outcomes - np.average(outcomes, weights=weights)) ** 2, weights=weights)
        errors = np.sqrt(variance * self.totals(weights**2 / evidence.rows.counts)) / self.totals(weights)
        return Quantities(shares @ self.averages(output), shares * errors)

    def estimates(self, quantities: Quantities) -> Estimates:
        errors = np.linalg.norm(quantities.gradients, axis=1)
        return Estimates(quantities.values, errors, np.full(len(errors), np.inf))

    def partial_residuals(self, output: int) -> Array:
        return self.evidence.outcomes(output)
