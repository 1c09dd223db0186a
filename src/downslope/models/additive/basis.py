"""The X of an additive model. Its columns are the terms' shapes, and it stores only each row's place on each axis."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.models.additive.grids import Grids
from downslope.models.additive.shapes import Side, Term
from downslope.rows import Block
from downslope.rows.coded import Implicit, Layout

WRITTEN_ROWS = 1_024  # at once


@dataclass(frozen=True, eq=False)
class Basis(Layout):
    implicit = True

    terms: list[Term]
    sides: list[Side]
    grids: Grids

    @classmethod
    def of(cls, terms: list[Term]) -> "Basis":
        places = {side: k for k, side in enumerate(dict.fromkeys(side for term in terms for side in term.sides))}
        grids = Grids([side.axis for side in places], [tuple(places[side] for side in term.sides) for term in terms])
        width = sum(len(term.kept) for term in terms)
        return cls(width, np.zeros(0, int), np.zeros((0, 2), int), terms, list(places), grids)

    def largest(self) -> range:
        return range(0)

    @cached_property
    def columns(self) -> list[slice]:
        """Each term's."""
        ends = np.cumsum([len(term.kept) for term in self.terms]).tolist()
        return list(map(slice, [0, *ends], ends))

    def heights(self, vector: Array) -> Array:
        """In every cell, for these coefficients."""
        return np.concatenate([vector[own] @ term.heights for term, own in zip(self.terms, self.columns, strict=True)])

    def slopes(self, vector: Array) -> Array:
        """Of each term beyond its knots, for each unit of its column; 0 for levels and pairs."""
        slopes = np.zeros(len(self.terms))
        for k, (term, own) in enumerate(zip(self.terms, self.columns, strict=True)):
            if (each := term.sides[0].slopes) is not None:
                slopes[k] = vector[own] @ each[term.kept]
        return slopes

    @cached_property
    def products(self) -> tuple[list[Array], Array]:
        """The shapes of each side that are in use; and for each column, which two of all those, or of a last 1."""
        used = np.zeros((2, 2, self.n_columns + 1), int) + len(self.sides)  # the side, and its shape
        for term, sides, own in zip(self.terms, self.grids.terms, self.columns, strict=True):
            for k, (side, shapes) in enumerate(zip(sides, term.factors, strict=True)):
                used[0, k, own], used[1, k, own] = side, shapes
        most = used[1].max() + 1
        found, places = np.unique(used[0] * most + used[1], return_inverse=True)
        return [found[found // most == side] % most for side in range(len(self.sides))], places.reshape(2, -1)

    def matrix(self, positions: Array) -> "Expanded":
        n_rows = positions.shape[1]
        return Expanded(self, np.zeros((0, n_rows)), np.zeros((0, n_rows), np.uint32), positions)

    def expand(self, block: Block) -> Block:
        return block._replace(X=self.matrix(self.grids.locate(block.X)))


@dataclass(frozen=True, eq=False)
class Expanded(Implicit):
    """`values` holds the positions."""

    layout: Basis

    @property
    def nnz(self) -> int:
        return len(self) * sum(2 ** len(term) for term in self.layout.grids.terms)

    def times(self, vector: Array) -> Array:
        return self.layout.grids.total(self.values, self.layout.heights(vector))

    def summed(self, factors: Array) -> Array:
        cells, spans = self.layout.grids.spread(self.values, factors), self.layout.grids.spans
        return np.concatenate([term.heights @ cells[span] for term, span in zip(self.layout.terms, spans, strict=True)])

    def statistics(self, weights: Array) -> Array:
        """A row's value is a mean of a few cells' heights, so theirs bound it."""
        shares, found = self.layout.grids.spread(self.values, weights / (weights.sum() or 1.0)), []
        for term, span in zip(self.layout.terms, self.layout.grids.spans, strict=True):
            heights, mean = term.heights, term.heights @ shares[span]
            found.append(
                [mean, (heights - mean[:, None]) ** 2 @ shares[span], heights.min(axis=1), heights.max(axis=1)]
            )
        return np.hstack(found)

    def gram(self, h: Array, dtype: type = np.float64) -> Array:
        gram = np.zeros((self.shape[1] + 1,) * 2)
        for rows in (np.flatnonzero(h > 0), np.flatnonzero(h < 0)):
            for first in range(0, len(rows), WRITTEN_ROWS):
                some = rows[first : first + WRITTEN_ROWS]
                lines = self._written(some, slice(None), dtype)
                lines *= np.sqrt(abs(h[some])).astype(dtype)
                (np.add if h[some[0]] > 0 else np.subtract)(gram, lines @ lines.T, out=gram)
        return gram

    def toarray(self) -> Array:
        return self._written(slice(None), slice(-1), np.float64).T

    def as_sparse(self, columns: Any = slice(None)) -> Any:
        from scipy.sparse import csr_array

        columns = np.arange(self.shape[1])[columns]
        return csr_array(self._written(slice(None), columns, np.float64).T if len(columns) else (len(self), 0))

    def __getitem__(self, which: Any) -> Any:
        return self.as_sparse(which[1])[which[0]] if isinstance(which, tuple) else super().__getitem__(which)

    def _written(self, rows: Any, columns: Any, dtype: type) -> Array:
        """A line for each of these columns. The intercept's comes last."""
        (used, (left, right)), positions = self.layout.products, self.values[:, rows]
        parts = [side.at(line, own, dtype) for side, line, own in zip(self.layout.sides, positions, used, strict=True)]
        shapes = np.vstack([*parts, np.ones((1, positions.shape[1]), dtype)])
        lines = shapes[left[columns]]
        lines *= shapes[right[columns]]
        return lines
