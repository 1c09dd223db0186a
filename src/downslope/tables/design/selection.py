"""Which rows of a table are fitted, which are held out, and which are dropped."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.tables.reading.parts import Part, Range, Values, count_codes
from downslope.tables.reading.table import Table

UNUSED, FITTED, HELD_OUT = 0, 1, 2  # bits: a row with a count may be in part fitted and in part held out
FIRST_VALUES = 50
WINDOW = 65_536  # rows of one class that are shuffled together


def is_zero(name: str, part: Part, _: Array) -> Array:
    return part.column(name) == 0


class Selection:
    """Starts with all rows of data as fitted. A part whose rows all are needs no record."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.uses = [part.summaries and table.shelf.put(part.is_data().view(np.int8)) for part in table.parts]
        self._n_rows = sum(part.n_rows for part in table.parts)
        self._extents: dict[str, tuple[float, float]] = {}  # until the fitted rows change

    def rows(self, use: int = FITTED) -> Iterator[tuple[Part, Array | None]]:
        """Each part with some rows of this use, and their positions: None for all."""
        for part, uses in zip(self.table.parts, self.uses, strict=True):
            if uses is None:
                if use == FITTED:
                    yield part, None
            elif len(positions := np.flatnonzero(uses.load() & use)):
                yield part, positions

    def count(self, use: int = FITTED) -> int:
        if not any(self.uses):
            return self._n_rows if use == FITTED else 0
        return sum(
            part.n_rows * (use == FITTED) if uses is None else int(np.count_nonzero(uses.load() & use))
            for part, uses in zip(self.table.parts, self.uses, strict=True)
        )

    def ask_each_shard(self, question: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`question(selection, how many fitted rows come before it, *arguments)`, wherever some of the rows live."""
        return [question(self, 0, *arguments)]

    def values(self, name: str) -> Iterator[Array]:
        """Of the fitted rows, without the missing ones."""
        for part, rows in self.rows():
            values = part.column(name, rows)
            yield values[~np.isnan(values)] if part.values[name].n_missing else values

    def first_values(self, name: str, most: int) -> Array:
        values = np.empty(0)
        for more in self.values(name):
            if len(values := np.concatenate([values, more])[:most]) == most:
                break
        return values

    def all_values(self, name: str) -> Array:
        return np.concatenate([np.empty(0), *self.values(name)])

    def place(self, position: int) -> str:
        """Where the fitted row with this position is in its file."""
        for part, rows in self.rows():
            if position < (n_rows := part.n_rows if rows is None else len(rows)):
                return part.place(position if rows is None else rows[position])
            position -= n_rows
        raise IndexError(position)

    def assign(self, new: Array) -> None:
        """Give each fitted row a new use. All other rows become unused."""
        uses = []
        for part, stored in zip(self.table.parts, self.uses, strict=True):
            own = np.zeros(part.n_rows, np.int8)
            fitted = slice(None) if stored is None else (stored.load() & FITTED) > 0
            own[fitted], new = np.split(new, [len(own[fitted])])
            uses.append(self.table.shelf.put(own))
        self.uses = list(uses)
        self._extents = {}

    def distinct(self, name: str, most: int) -> Array:
        """Stops once there are more than `most`."""
        found: set[float] = set()
        for values in self.values(name):
            found.update(values[:FIRST_VALUES].tolist())  # they show the classes, or that there are too many
            if len(found) <= most and sum(np.count_nonzero(values == value) for value in found) < len(values):
                found.update(np.unique(values[~np.isin(values, list(found))]).tolist())
            if len(found) > most:
                break
        return np.array(sorted(found))

    def apart_from(self, name: str, value: float) -> tuple[int, float, float]:
        """How many rows hold this value, and the lowest and highest of the others."""
        n_equal, low, high = 0, np.inf, -np.inf
        for values in self.values(name):
            others = values[values != value]
            n_equal += len(values) - len(others)
            low, high = others.min(initial=low), others.max(initial=high)
        return n_equal, low, high

    def totals(self, name: str, weights: list[str]) -> tuple[Array, int]:
        """The weight of each level, or the weight of the values and their weighted sum; and how many are missing."""
        n_levels = len(self.table.columns[name].levels)
        totals, n_missing = np.zeros(n_levels or 2), 0
        for part, rows in self.rows():
            values = part.stored(name, rows)
            shares = part.product(weights, rows)
            known = values >= 0 if n_levels else ~np.isnan(values)
            n_missing += len(values) - int(np.count_nonzero(known))
            if n_levels:
                totals += count_codes(values, n_levels, shares)
            else:
                shares = np.ones(len(values)) if shares is None else shares
                totals += [shares[known].sum(), shares[known] @ values[known]]
        return totals, n_missing

    def extent(self, name: str) -> tuple[float, float]:
        """The lowest and highest of the fitted rows, or NaN if they have no value."""
        if name not in self._extents:
            self._extents[name] = self._measure_extent(name)
        return self._extents[name]

    def _measure_extent(self, name: str) -> tuple[float, float]:
        low = high = math.nan
        for part, rows in self.rows():
            own: Values | Range = part.values[name]
            if rows is not None:
                whole = part.column if own.n_missing else part.stored  # codes with no gap need no NaN
                own = Range.of(whole(name, rows))
            if math.isnan(low) or own.low < low:
                low = own.low
            if math.isnan(high) or own.high > high:
                high = own.high
        return low, high

    def move(self, chosen: Callable[[Part, Array], Array | None], to: int = UNUSED, among: int = FITTED) -> int:
        """`chosen(part, mask of its rows in this use)` gives a mask of rows to move. Returns how many moved."""
        moved = 0
        for number, (part, stored) in enumerate(zip(self.table.parts, self.uses, strict=True)):
            uses = np.full(part.n_rows, FITTED, np.int8) if stored is None else stored.load()
            mask = chosen(part, uses == among)
            if mask is not None and (mask := mask & (uses == among)).any():
                self.uses[number] = self.table.shelf.put(np.where(mask, np.int8(to), uses))
                self._extents = {}
                moved += int(mask.sum())
        return moved

    def count_missing(self, names: list[str]) -> Counter[str]:
        counts: Counter[str] = Counter()
        for part, rows in self.rows():
            for name in names:
                n_missing = part.values[name].n_missing
                if n_missing and rows is not None:
                    n_missing = int(np.isnan(part.column(name, rows)).sum())
                if n_missing:
                    counts[name] += n_missing
        return Counter({name: counts[name] for name in names if name in counts}) if counts else counts

    def drop_missing(self, names: list[str]) -> int:
        def incomplete(part: Part, _: Array) -> Array | None:
            gaps = [np.isnan(part.column(name)) for name in names if part.values[name].n_missing]
            return np.any(gaps, axis=0) if gaps else None

        return self.move(incomplete) if self.count_missing(names) else 0

    def refuse(self, name: str, wrong: Callable[[Array], Array], rule: str) -> None:
        for part, rows in self.rows():
            values = part.column(name, rows)
            if len(bad := np.flatnonzero(wrong(values))):
                place = part.place(bad[0] if rows is None else rows[bad[0]])
                raise InputError(f"{name} is {values[bad[0]]:g} on {place}, but {rule}.")

    def hold_out(self, fraction: float, by: str | None, seed: int) -> int:
        """A random share of the rows, and of each class of the column `by`. Where pieces end makes no difference."""
        return self.hold_out_among(fraction, by, seed, self.count_classes(by), Counter())

    def count_classes(self, by: str | None) -> Counter[float]:
        totals: Counter[float] = Counter() if by else Counter({0.0: self.count()})
        for values in self.values(by) if by else []:
            totals.update(dict(zip(*np.unique(values, return_counts=True), strict=True)))
        return totals

    def hold_out_among(self, fraction: float, by: str | None, seed: int, totals: Counter, earlier: Counter) -> int:
        """`totals` counts each class's rows in the whole table, and `earlier` those that come before these."""
        draw = Draw(fraction, seed, totals, earlier)

        def chosen(part: Part, fitted: Array) -> Array:
            mask = np.zeros(part.n_rows, bool)
            mask[fitted] = draw.next((part.column(by) if by else np.zeros(part.n_rows))[fitted])
            return mask

        return self.move(chosen, to=HELD_OUT)


class Draw:
    """Picks a share of each class's rows at random, as they come."""

    def __init__(self, fraction: float, seed: int, totals: Counter, earlier: Counter) -> None:
        self.seed, self.totals, self.seen = seed, totals, earlier.copy()
        self.quotas, before = {}, 0
        for number, label in enumerate(sorted(totals)):  # rounding carries over, and each class keeps a fitted row
            share = round(fraction * (before + totals[label])) - round(fraction * before)
            self.quotas[label] = number, min(share, totals[label] - 1)
            before += totals[label]

    def next(self, labels: Array) -> Array:
        """A mask of the picked ones among the next rows, which have these classes."""
        mask = np.zeros(len(labels), bool)
        for label in np.unique(labels):
            rows, seen = np.flatnonzero(labels == label), self.seen[label]
            skipped = seen % WINDOW
            windows = [self._window(label, start) for start in range(seen - skipped, seen + len(rows), WINDOW)]
            mask[rows] = np.concatenate(windows)[skipped : skipped + len(rows)]
            self.seen[label] += len(rows)
        return mask

    def _window(self, label: float, start: int) -> Array:
        (number, quota), total = self.quotas[label], self.totals[label]
        end = min(start + WINDOW, total)
        order = np.random.default_rng([self.seed, number, start]).permutation(end - start)
        return order < quota * end // total - quota * start // total
