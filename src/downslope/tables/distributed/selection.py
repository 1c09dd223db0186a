"""The questions that preparing a table asks of its rows, answered by the workers in as few rounds as will do."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.models.labels import MOST_CLASSES
from downslope.rows.cluster import Later, fetch, keep, later
from downslope.tables.design.selection import FITTED, HELD_OUT, UNUSED, Selection
from downslope.tables.distributed.shards import Shard
from downslope.tables.reading.columns import KINDS
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.parts import Part
from downslope.tables.reading.strays import Strays

T = TypeVar("T")
Arguments = tuple[object, ...]
Totals = dict[str, tuple[Array, int]]  # by column, as `Selection.totals` gives them


class ShardStatistics(NamedTuple):
    """One shard's answers to the usual questions."""

    origin: Origin
    counts: dict[int, int]  # of rows, by their use
    extents: dict[str, tuple[float, float]]
    missing: Counter[str]
    strays: dict[str, Strays]
    targets: Array  # the distinct ones, as far as they could be classes


def _statistics(shard: Shard) -> ShardStatistics:
    selection, table = shard.selection, shard.selection.table
    names = [name for name, column in table.columns.items() if column.kind in KINDS]
    target = table.request.target
    return ShardStatistics(
        origin=table.origins[0],
        counts={use: selection.count(use) for use in (FITTED, HELD_OUT)},
        extents={name: selection.extent(name) for name in names},
        missing=selection.count_missing(names),
        strays={name: strays for name in table.columns if (strays := table.strays(name))},
        targets=selection.distinct(target, MOST_CLASSES)[: MOST_CLASSES + 1] if target in names else np.empty(0),
    )


def _answer(question: Callable[..., T], arguments: Arguments, shard: Shard) -> T:
    return question(shard.selection, *arguments)


def _changed(change: Callable[..., object], arguments: Arguments, shard: Shard) -> Shard:
    return shard.changed(change, *arguments)


def _all_totals(selection: Selection, weights: list[str]) -> Totals:
    columns = selection.table.columns
    return {name: selection.totals(name, weights) for name in columns if columns[name].kind in KINDS}


def _refusal(selection: Selection, name: str, wrong: Callable[[Array], Array], rule: str) -> InputError | None:
    """Returned and not raised, so that the first file's is the one that the user sees."""
    try:
        selection.refuse(name, wrong, rule)
    except InputError as error:
        return error
    return None


class ClusterSelection(Selection):
    def __init__(self, shards: list[Later]) -> None:
        self._hold(shards)

    def _hold(self, shards: list[Later]) -> None:
        self.shards: list[Later] = keep(shards)
        self.statistics: list[ShardStatistics] = fetch(list(map(later(_statistics), self.shards)))
        self._totals: list[Totals] = []

    def release(self) -> None:
        """Lets the workers drop the parsed files. The statistics stay."""
        self.shards = []

    def sizes(self, use: int = FITTED) -> list[int]:
        """Each shard's rows of this use."""
        return [shard.counts[use] for shard in self.statistics]

    def each(self, question: Callable[..., object], *arguments: object) -> list[Later]:
        """`question(selection, *arguments)` for every shard."""
        return list(map(later(_answer, question, arguments), self.shards))

    def ask_each_shard(self, question: Callable[..., T], *arguments: object) -> list[T]:
        pairs = zip(self.shards, accumulate(self.sizes(), initial=0), strict=False)
        return fetch([later(_answer, question, (start, *arguments))(shard) for shard, start in pairs])

    def _change(self, change: Callable[..., object], arguments: Sequence[Arguments], among: int = FITTED) -> int:
        """Each shard gets its own arguments. Returns how many rows left this use."""
        before = self.count(among)
        self._hold([later(_changed, change, own)(shard) for shard, own in zip(self.shards, arguments, strict=True)])
        return before - self.count(among)

    def count(self, use: int = FITTED) -> int:
        return sum(self.sizes(use))

    def extent(self, name: str) -> tuple[float, float]:
        ends = np.ravel([shard.extents[name] for shard in self.statistics])
        return float(np.fmin.reduce(ends)), float(np.fmax.reduce(ends))

    def count_missing(self, names: list[str]) -> Counter[str]:
        return +Counter({name: sum(shard.missing[name] for shard in self.statistics) for name in names})

    def distinct(self, name: str, most: int) -> Array:
        """Only ever asked of the target."""
        return np.unique(np.concatenate([shard.targets for shard in self.statistics]))

    def first_values(self, name: str, most: int) -> Array:
        n_values = [shard.counts[FITTED] - shard.missing[name] for shard in self.statistics]
        pairs = zip(self.shards, accumulate(n_values, initial=0), strict=False)
        needed = [(shard, most - start) for shard, start in pairs if start < most]
        return np.concatenate(fetch([later(_answer, Selection.first_values, (name, n))(shard) for shard, n in needed]))

    def all_values(self, name: str) -> Array:
        return np.concatenate(fetch(self.each(Selection.all_values, name)))

    def place(self, position: int) -> str:
        starts = np.cumsum([0, *self.sizes()])
        i = int(np.searchsorted(starts, position, "right")) - 1
        within = position - int(starts[i])
        if not self.shards:
            return f"fitted row {within + 1:,} of {self.statistics[i].origin.title}"
        return fetch([later(_answer, Selection.place, (within,))(self.shards[i])])[0]

    def assign(self, new: Array) -> None:
        self._change(Selection.assign, [(own,) for own in np.split(new, np.cumsum(self.sizes())[:-1])])

    def apart_from(self, name: str, value: float) -> tuple[int, float, float]:
        counts, lows, highs = zip(*fetch(self.each(Selection.apart_from, name, value)), strict=True)
        return sum(counts), min(lows), max(highs)

    def totals(self, name: str, weights: list[str]) -> tuple[Array, int]:
        self._totals = self._totals or fetch(self.each(_all_totals, weights))
        totals, missing = zip(*(shard[name] for shard in self._totals), strict=True)
        return np.sum(totals, axis=0), sum(missing)

    def refuse(self, name: str, wrong: Callable[[Array], Array], rule: str) -> None:
        if wrong(np.array(self.extent(name))).any():
            raise next(filter(None, fetch(self.each(_refusal, name, wrong, rule))))

    def move(self, chosen: Callable[[Part, Array], Array | None], to: int = UNUSED, among: int = FITTED) -> int:
        return self._change(Selection.move, [(chosen, to, among)] * len(self.shards), among)

    def hold_out(self, fraction: float, by: str | None, seed: int) -> int:
        counts = fetch(self.each(Selection.count_classes, by))
        *before, totals = accumulate(counts, initial=Counter[float]())
        return self._change(Selection.hold_out_among, [(fraction, by, seed, totals, seen) for seen in before])
