"""Some rows as the table has them, before any term is made of them, for asking what a model would predict if."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.tables.design.encoding import Design, Encoder
from downslope.tables.design.selection import Selection
from downslope.text import listing

MOST_ROWS, FEWEST_ROWS, MOST_VALUES = 2_000, 20, 200_000


class Change(NamedTuple):
    column: int
    followers: dict[int, float]  # by how much each of some other columns changes for each unit


@dataclass(frozen=True, eq=False)
class Cases:
    design: Design
    values: Array  # (rows, features): a number, or a level's position. A gap is NaN, or -1 among levels

    @cached_property
    def _centred(self) -> Array:
        """With 0 for a gap, and for all that isn't a number."""
        is_number = np.array([column.kind in ("number", "date") for column in self.design.features])
        known = np.isfinite(self.values) & is_number
        mean = np.where(known, self.values, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        return np.where(known, self.values - mean, 0)

    @classmethod
    def drawn(cls, design: Design, values: Array, weights: Array | None) -> "Cases":
        """In proportion to their weights, so that each counts the same from here on."""
        if weights is None or not np.ptp(weights):
            return cls(design, values).fewer(MOST_ROWS)
        places = (np.arange(MOST_ROWS) + 0.5) / MOST_ROWS * weights.sum()
        return cls(design, values[np.searchsorted(np.cumsum(weights), places)]).fewer(MOST_ROWS)

    @classmethod
    def of_table(cls, design: Design, encoder: Encoder, selection: Selection) -> "Cases | None":
        """None if the table was on a cluster, which has let go of it."""
        share = _room(design) / selection.count()
        found = [piece for pieces in selection.ask_each_shard(_some_rows, encoder, share) for piece in pieces]
        return cls.drawn(design, *map(np.concatenate, zip(*found, strict=True))) if found else None

    def fewer(self, most: int) -> "Cases":
        kept = np.random.default_rng(0).permutation(len(self.values))[: min(most, _room(self.design))]
        return Cases(self.design, self.values[np.sort(kept)])

    def known(self, j: int) -> Array:
        """A column's values, without its gaps."""
        values = self.values[:, j]
        return values[values >= 0 if self.design.features[j].levels else ~np.isnan(values)]

    def leaders(self, order: list[int], closeness: float) -> Iterator[Change]:
        """Each of these columns with the numbers that follow it so closely, which then get no turn of their own.

        No row has one of two such columns changed without the other, so what a model predicts there means nothing.
        """
        sizes, taken = np.linalg.norm(self._centred, axis=0), set[int]()
        for j in (j for j in order if j not in taken):
            both = self._centred[:, j] @ self._centred
            close = [
                k for k in np.flatnonzero(abs(both) > closeness * sizes[j] * sizes).tolist() if k not in (j, *taken)
            ]
            close *= len(self.values) >= FEWEST_ROWS
            taken |= {j, *close}
            yield Change(j, {k: both[k] / sizes[j] ** 2 for k in close})

    def name_of(self, change: Change) -> str:
        name, *others = (self.design.features[j].name for j in (change.column, *change.followers))
        return name + f", with {listing(others, 3)} moving along" * bool(others)

    def varied(self, change: Change, at: Array) -> tuple[Array, Matrix]:
        """Those of `at` that the column can have in every row, and X with all the rows at each of them in turn."""
        rows, new = np.tile(self.values, (len(at), 1)), np.repeat(at, len(self.values))
        for k, slope in change.followers.items():
            rows[:, k] += slope * np.nan_to_num(new - rows[:, change.column])
            if self.design.formula:  # which may be undefined beyond the rows
                rows[:, k] = rows[:, k].clip(*self._limits(k))
        rows[:, change.column] = new
        usable = ~self.design.unusable(self._cells(rows), self.design.factors).reshape(len(at), -1).any(axis=1)
        return at[usable], self.design.matrix(self._cells(rows[np.repeat(usable, len(self.values))]))

    def _limits(self, j: int) -> tuple[float, float]:
        return (self.known(j).min(), self.known(j).max()) if len(self.values) > 1 else (-np.inf, np.inf)

    def _cells(self, rows: Array) -> list[Array]:
        pairs = zip(self.design.features, rows.T, strict=True)
        return [values.astype(int) if column.levels else values for column, values in pairs]


def _room(design: Design) -> int:
    return int(np.clip(MOST_VALUES // design.stored_width, FEWEST_ROWS, MOST_ROWS))


def _some_rows(selection: Selection, first: int, encoder: Encoder, share: float) -> list[tuple[Array, Array]]:
    """The values and weights of about that share of the fitted rows."""
    rng, found = np.random.default_rng(first), []
    for part, rows in selection.rows():
        rows = np.arange(part.n_rows) if rows is None else rows
        if len(rows := rows[rng.random(len(rows)) < share]):
            values = np.column_stack([encoder.values(part, column)[rows] for column in encoder.design.features])
            weights = np.concatenate([block.row_weights() for block in encoder.blocks(part, rows)])
            found.append((values.astype(float), weights))
    return found
