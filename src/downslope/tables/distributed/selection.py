"""The questions that preparing a table asks of its rows, answered by the workers in as few rounds as will do."""

from collections import Counter
from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.models.labels import MOST_CLASSES
from downslope.rows.cluster import Later, fetch, keep, later
from downslope.tables.design.selection import FITTED, HELD_OUT, UNUSED, Selection
from downslope.tables.distributed.shares import Share
from downslope.tables.reading.columns import KINDS
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.parts import Part


class Digest(NamedTuple):
    """One share's answers to the usual questions."""

    origin: Origin
    counts: dict[int, int]  # of rows, by their use
    extents: dict[str, tuple[float, float]]
    missing: Counter[str]
    strays: dict[str, int]
    targets: Array  # the distinct ones, as far as they could be classes


def _digest(share: Share) -> Digest:
    selection, target = share.selection, share.request.target
    names = [name for name, column in share.columns.items() if column.kind in KINDS]
    return Digest(
        share.origins[0],
        {use: selection.count(use) for use in (FITTED, HELD_OUT)},
        {name: selection.extent(name) for name in names},
        selection.count_missing(names),
        {name: sum(len(rows) for _, rows in share.unreadable(name)) for name in share.columns},
        selection.distinct(target, MOST_CLASSES)[: MOST_CLASSES + 1] if target in names else np.empty(0),
    )


def _answer(question: Callable[..., Any], arguments: tuple[Any, ...], share: Share, *more: Any) -> Any:
    return question(share.selection, *arguments, *more)


def _change(change: Callable[..., Any], arguments: tuple[Any, ...], share: Share) -> Share:
    return share.changed(change, *arguments)


def _all_totals(selection: Selection, weights: list[str]) -> dict[str, tuple[Array, int]]:
    columns = selection.table.columns
    return {name: selection.totals(name, weights) for name in columns if columns[name].kind in KINDS}


def _complaint(selection: Selection, *arguments: Any) -> InputError | None:
    try:
        selection.refuse(*arguments)
    except InputError as error:
        return error
    return None


class ClusterSelection(Selection):
    def __init__(self, shares: list[Later]) -> None:
        self._hold(shares)

    def _hold(self, shares: list[Later]) -> None:
        self.shares = keep(shares)
        self.digests = fetch(list(map(later(_digest), self.shares)))
        self._totals: list[dict[str, tuple[Array, int]]] = []

    def each(self, question: Callable[..., Any], *arguments: Any) -> list[Later]:
        """`question(selection, *arguments)` for every share."""
        return list(map(later(_answer, question, arguments), self.shares))

    def ask_each_share(self, question: Callable[..., Any], *arguments: Any) -> list[Any]:
        starts = accumulate((digest.counts[FITTED] for digest in self.digests), initial=0)
        pairs = zip(self.shares, starts, strict=False)
        return fetch([later(_answer, question, (start, *arguments))(share) for share, start in pairs])

    def _change(self, change: Callable[..., Any], arguments: list[tuple[Any, ...]], among: int = FITTED) -> int:
        """Each share gets its own arguments. Returns how many rows left this use."""
        before = self.count(among)
        self._hold([later(_change, change, own)(share) for share, own in zip(self.shares, arguments, strict=True)])
        return before - self.count(among)

    def count(self, use: int = FITTED) -> int:
        return sum(digest.counts[use] for digest in self.digests)

    def extent(self, name: str) -> tuple[float, float]:
        ends = np.ravel([digest.extents[name] for digest in self.digests])
        return float(np.fmin.reduce(ends)), float(np.fmax.reduce(ends))

    def count_missing(self, names: list[str]) -> Counter[str]:
        return +Counter({name: sum(digest.missing[name] for digest in self.digests) for name in names})

    def distinct(self, name: str, most: int) -> Array:
        """Only ever asked of the target."""
        return np.unique(np.concatenate([digest.targets for digest in self.digests]))

    def first_values(self, name: str, most: int) -> Array:
        held = [digest.counts[FITTED] - digest.missing[name] for digest in self.digests]
        starts = zip(self.shares, accumulate(held, initial=0), strict=False)
        task = later(_answer, Selection.first_values, (name,))
        return np.concatenate(fetch([task(share, most - start) for share, start in starts if start < most]))

    def all_values(self, name: str) -> Array:
        return np.concatenate(fetch(self.each(Selection.all_values, name)))

    def place(self, position: int) -> str:
        ends = np.cumsum([digest.counts[FITTED] for digest in self.digests])
        share = int(np.searchsorted(ends, position, "right"))
        within = position - int(ends[share]) + self.digests[share].counts[FITTED]
        if not self.shares:
            return f"fitted row {within + 1:,} of {self.digests[share].origin.title}"
        return fetch([later(_answer, Selection.place, (within,))(self.shares[share])])[0]

    def assign(self, new: Array) -> None:
        ends = np.cumsum([digest.counts[FITTED] for digest in self.digests])
        self._change(Selection.assign, [(own,) for own in np.split(new, ends[:-1])])

    def apart_from(self, name: str, value: float) -> tuple[int, float, float]:
        counts, lows, highs = zip(*fetch(self.each(Selection.apart_from, name, value)), strict=True)
        return sum(counts), min(lows), max(highs)

    def totals(self, name: str, weights: list[str]) -> tuple[Array, int]:
        self._totals = self._totals or fetch(self.each(_all_totals, weights))
        totals, missing = zip(*(share[name] for share in self._totals), strict=True)
        return np.sum(totals, axis=0), sum(missing)

    def refuse(self, name: str, wrong: Callable[[Array], Array], rule: str) -> None:
        if wrong(np.array(self.extent(name))).any():
            raise next(filter(None, fetch(self.each(_complaint, name, wrong, rule))))

    def move(self, chosen: Callable[[Part, Array], Array | None], to: int = UNUSED, among: int = FITTED) -> int:
        return self._change(Selection.move, [(chosen, to, among)] * len(self.shares), among)

    def drop_missing(self, names: list[str]) -> int:
        return super().drop_missing(names) if self.count_missing(names) else 0

    def hold_out(self, fraction: float, by: str | None, seed: int) -> int:
        counts = fetch(self.each(Selection.count_classes, by))
        *before, totals = accumulate(counts, initial=Counter[float]())
        return self._change(Selection.hold_out_among, [(fraction, by, seed, totals, seen) for seen in before])
