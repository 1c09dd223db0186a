"""The rows, grouped by one column's value; and what the groups of two columns say about rows that can exist."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.tables.design.encoding import Design
from downslope.tables.design.terms import DatePart, Levels, Number, Term
from downslope.tables.estimates.effects import levels_of
from downslope.tables.reading.columns import Column

FEW_ROWS = 5
MOST_LEVELS, MOST_VALUES = 60, 24  # that each get a bin
#: The shares of the rows at which a number is cut. They are closer in the tails, so that a jump there shows.
CUTS = np.array([0.005, 0.02, 0.05, *np.linspace(0.1, 0.9, 11), 0.95, 0.98, 0.995])
COARSE_BINS = 5
SURPRISING = 5.0  # rows that chance would give two values together. If none has both, none can


@dataclass(frozen=True, eq=False)
class Bins:
    column: Column
    values: Array  # of each row
    codes: Array  # each row's bin, or -1 for a gap or a rare level
    at: Array  # a value that occurs in each bin: its median, or its level
    levels: list[str]  # of the bins; empty for a number or a date
    fewest: float  # rows that a bin needs
    leaves_out_levels: bool = False

    @classmethod
    def of_levels(cls, column: Column, values: Array, counts: Array, names: dict[float, str]) -> "Bins":
        distinct, places = np.unique(values, return_inverse=True)
        sizes = np.bincount(places, counts) * [value in names for value in distinct.tolist()]
        fewest = min(FEW_ROWS, sizes.max() / 2)
        commonest = np.argsort(-sizes, kind="stable")[:MOST_LEVELS]
        kept = np.sort(commonest[(sizes[commonest] >= fewest) & (sizes[commonest] > 0)])
        codes = np.full(len(distinct), -1)
        codes[kept] = np.arange(len(kept))
        levels = [names[value] for value in distinct[kept].tolist()]
        return cls(column, values, codes[places], distinct[kept], levels, fewest, len(kept) < len(names))

    @classmethod
    def of_numbers(cls, column: Column, values: Array, counts: Array, times_larger: int = 1) -> "Bins":
        known = ~np.isnan(values)
        distinct, places = np.unique(values[known], return_inverse=True)
        below = np.append(0.0, np.cumsum(np.bincount(places, counts[known])))
        fewest = float(np.clip(below[-1] // 6, 1, FEW_ROWS))
        starts = _starts(below, min(fewest * times_larger, below[-1] / 3)) if len(distinct) else np.zeros(0, int)
        ends = np.append(starts[1:], len(distinct))[: len(starts)]
        medians = np.searchsorted(below, (below[starts] + below[ends]) / 2) - 1
        codes = np.full(len(values), -1)
        codes[known] = np.searchsorted(starts, places, "right") - 1
        return cls(column, values, codes, distinct[medians], [], fewest)

    @property
    def is_ordered(self) -> bool:
        return not self.levels

    def totals(self, of_rows: Array) -> Array:
        return np.bincount(self.codes + 1, of_rows, len(self.at) + 1)[1:]

    @cached_property
    def _ranks(self) -> Array:
        """Centred. Equal values share theirs, and a gap has 0."""
        known = ~np.isnan(self.values)
        _, places, sizes = np.unique(self.values[known], return_inverse=True, return_counts=True)
        ranks = np.zeros(len(known))
        ranks[known] = (np.cumsum(sizes) - sizes / 2)[places] - known.sum() / 2
        return ranks

    @cached_property
    def _coarse(self) -> Array:
        """Codes from 1 on, with 0 for a row in no bin. A number gets few, so that each is common."""
        if not self.is_ordered or len(self.at) <= COARSE_BINS:
            return self.codes + 1
        sizes = self.totals(np.ones(len(self.codes)))
        merged = ((np.cumsum(sizes) - sizes / 2) / sizes.sum() * COARSE_BINS).astype(int)
        return np.append(0, merged + 1)[self.codes + 1]

    def _crossed(self, other: "Bins") -> Array:
        """The number of rows in each of these bins, by the other's coarse code."""
        width = other._coarse.max() + 1
        cells = np.bincount((self.codes + 1) * width + other._coarse, minlength=(len(self.at) + 1) * width)
        return cells.reshape(-1, width)[1:]

    def never_with(self, other: "Bins") -> Array | None:
        """For each bin and row, whether the row's other value rules that bin out. None if it never does."""
        table = self._crossed(other)
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        absent = (table == 0) & (expected >= SURPRISING)
        absent[:, 0] = False
        return absent[:, other._coarse] if absent.any() else None

    def tells(self, other: "Bins") -> float:
        """The share of the other's variation that this column accounts for. A number never stands for a level."""
        if self.is_ordered:
            if not other.is_ordered:
                return 0.0
            own, others = self._ranks, other._ranks
            return float((own @ others) ** 2 / ((own @ own) * (others @ others) or np.inf))
        if not other.is_ordered:  # Goodman and Kruskal's lambda
            table = self._crossed(other)
            missed = table.sum() - table.sum(axis=0).max()
            return float(1 - (table.sum() - table[:, 1:].max(axis=1).sum()) / missed) if missed else 0.0
        inside = self.codes >= 0
        ranks, sizes = (other._ranks - other._ranks[inside].mean()) * inside, self.totals(inside)
        total, n_rows = ranks @ ranks, sizes.sum()
        if not total or n_rows <= len(sizes):
            return 0.0
        within = total - self.totals(ranks) ** 2 @ (1 / sizes)
        return float(1 - within / (n_rows - len(sizes)) / (total / (n_rows - 1)))

    def usual(self, other: "Bins") -> Array:
        """The other's median, or its commonest level, in each of these bins."""
        if not other.is_ordered:
            return other.at[self._crossed(other)[:, 1:].argmax(axis=1)]
        each = (np.sort(other.values[self.codes == code]) for code in range(len(self.at)))
        return np.array([own[(len(own) - 1) // 2] for own in each])


def _starts(below: Array, fewest: float) -> Array:
    """Each bin's first distinct value. `below` counts the rows before each of those, and last all rows."""
    n_values, n_rows = len(below) - 1, below[-1]
    candidates = np.arange(n_values)
    if n_values > MOST_VALUES:
        common = np.flatnonzero(np.diff(below) >= n_rows / MOST_VALUES)
        candidates = np.unique(np.concatenate([np.searchsorted(below, CUTS * n_rows), common, common + 1]))
    starts = [0]
    for start in candidates.tolist():
        if min(below[start] - below[starts[-1]], n_rows - below[start]) >= fewest:
            starts.append(start)
    return np.array(starts)


def _cycle_of(factor: Term) -> DatePart | None:
    part = factor.of if isinstance(factor, Levels) else factor
    return part if isinstance(part, DatePart) and part.part != "year" else None


def sources(factor: Term) -> tuple[str, ...]:
    """The names of what it reads, as `with_cycles` has them."""
    cycle = _cycle_of(factor)
    return (cycle.label,) if cycle else factor.inputs


def with_cycles(design: Design, values: list[Array]) -> tuple[Design, list[Array]]:
    """A date's month, weekday and hour become features, so that each can change while the trend is held."""
    taken = {column.name for column in design.features}
    cycles = {part.label: part for part in map(_cycle_of, design.factors) if part and part.label not in taken}
    if not cycles:
        return design, values
    cells = design.cells(values)
    features = [*design.features, *(Column(label, "number") for label in cycles)]
    names = design.fitted_names | {label: part.own_cells for label, part in cycles.items()}
    wider = replace(design, features=features, chosen_terms=design.terms, fitted_names=names)
    return wider, [*values, *(part.values(cells) for part in cycles.values())]


def bins_of(design: Design, values: list[Array], counts: Array, places: list[int]) -> Iterator[Bins]:
    """Of the features at these places. A number that the model reads only by its levels counts as a category."""
    readers: dict[str, list[Term]] = {}
    for factor in design.factors:
        for name in sources(factor):
            readers.setdefault(name, []).append(factor)
    for j in places:
        column, own = design.features[j], values[j]
        factors = readers.get(column.name, [])
        names = dict(enumerate(levels_of(column)))
        if factors and (cycle := _cycle_of(factors[0])):
            names = {value: cycle.spell(value) for value in np.unique(own[~np.isnan(own)]).tolist()}
        elif len(factors) == 1 and isinstance(factors[0], Levels) and isinstance(factors[0].of, Number):
            names = dict(zip(factors[0].values, factors[0].levels, strict=True))  # type: ignore[arg-type]
        if names:
            yield Bins.of_levels(column, own, counts, names)  # type: ignore[arg-type]
        elif factors:
            yield Bins.of_numbers(column, own, counts)
