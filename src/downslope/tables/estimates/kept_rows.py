"""A bounded copy of some fitted rows. What only a description needs is worked out from it, once that is asked for."""

from dataclasses import dataclass, replace

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.rows import Block
from downslope.tables.design.encoding import Design, Encoder
from downslope.tables.design.selection import Selection

MOST_ROWS, USUAL_CELLS = 20_000, 500_000
ROWS_IF_WIDE, MOST_CELLS, FEWEST_ROWS = 2_000, 5_000_000, 200


@dataclass(frozen=True, eq=False)
class KeptRows:
    design: Design
    values: list[Array]  # of each feature: numbers, or the positions of levels
    beside: Block  # with no X
    places: Array  # among the fitted rows
    n_fitted: int

    @classmethod
    def of(cls, encoder: Encoder, selection: Selection) -> "KeptRows":
        """They are the same wherever the table lives, and however it is cut into parts."""
        n_fitted, size = selection.count(), most_rows(len(encoder.design.features))
        if n_fitted <= size:
            places = np.arange(n_fitted)
        else:
            places = np.sort(np.random.default_rng(0).choice(n_fitted, size, replace=False, shuffle=False))
        pieces = [piece for shard in selection.ask_each_shard(_pieces, encoder, places) for piece in shard]
        values, besides = zip(*pieces, strict=True)
        beside = Block(*map(_joined, zip(*besides, strict=True)))
        return cls(encoder.design, list(map(_joined, zip(*values, strict=True))), beside, places, n_fitted)

    @property
    def is_whole(self) -> bool:
        return len(self.places) == self.n_fitted

    @cached_property
    def block(self) -> Block:
        return self.beside._replace(X=self.design.matrix(self.values))

    @cached_property
    def weights(self) -> Array:
        return np.ones(len(self.places)) if self.beside.weights is None else self.beside.weights

    @cached_property
    def counts(self) -> Array:
        return np.ones(len(self.places)) if self.beside.counts is None else self.beside.counts

    def recounted(self, counts: Array) -> "KeptRows":
        """From each fitted row's count, where some of its repeats were held out."""
        own = counts[self.places]
        return replace(self, beside=self.beside._replace(weights=self.weights * own / self.counts, counts=own))


def most_rows(n_features: int) -> int:
    wide = min(ROWS_IF_WIDE, MOST_CELLS // n_features)
    return max(min(MOST_ROWS, USUAL_CELLS // n_features), wide, FEWEST_ROWS)


def _pieces(selection: Selection, first: int, encoder: Encoder, places: Array) -> list[tuple[list[Array], Block]]:
    """`first` fitted rows come before this selection's."""
    found = []
    for part, rows in selection.rows():
        n_rows = part.n_rows if rows is None else len(rows)
        own = places[places.searchsorted(first) : places.searchsorted(first + n_rows)] - first
        first += n_rows
        if len(own):
            own = own if rows is None else rows[own]
            values = [encoder.values(part, column).take(own) for column in encoder.design.features]
            found.append((values, encoder.beside(part).take(own)))
    return found


def _joined(pieces: tuple[Array, ...]) -> Array:
    return pieces[0] if len(pieces) == 1 or pieces[0] is None else np.concatenate(pieces)
