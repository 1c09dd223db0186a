"""How a table's columns become the X and y that models see. A saved model keeps this."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.rows import Block
from downslope.rows.coded import Coded, Layout
from downslope.rows.disk import Shelf, StoredBlock
from downslope.tables.reading.columns import Column
from downslope.tables.reading.declared import recoded
from downslope.tables.reading.names import name_key
from downslope.tables.reading.parts import Part
from downslope.tables.reading.table import Table

BLOCK_VALUES = 4_000_000


@dataclass
class Design:
    features: list[Column]
    target: Column | None = None
    classes: list[Any] | None = None  # numbers, booleans or the target's levels; the positive one last
    weights: Column | None = None
    exposure: Column | None = None
    baselines: bool = True  # whether each category's first level goes without a column
    sparse: bool = False  # how categories are written out, for a model that can't read their codes
    na: list[str] = field(default_factory=list)
    separator: str | None = None  # of the file that the model was fitted to
    encoding: str | None = None  # likewise; None for UTF-8
    coded: bool = False  # whether it can; never saved

    def width(self, column: Column) -> int:
        return len(column.levels) - self.baselines if column.kind == "category" else 1

    @cached_property
    def names(self) -> list[str]:
        """Of the columns of X."""
        names = []
        for column in self.features:
            levels = [f"{column.name}={level}" for level in column.levels[self.baselines :]]
            names += levels if column.kind == "category" else [column.name]
        return names

    @property
    def categorical(self) -> Array:
        kinds = [column.kind == "category" for column in self.features]
        return np.repeat(kinds, [self.width(column) for column in self.features])

    def by_coefficient(self, given: Any) -> Any:
        """A mapping whose keys are typed as users like, by the columns of X. A category stands for all its levels."""
        if not isinstance(given, Mapping):
            return given
        meant, first = {name_key(name): [name] for name in self.names}, 0
        for column in self.features:
            meant[name_key(column.name)] = self.names[first : (first := first + self.width(column))]
        exact = {name: [name] for name in self.names}
        return {
            name: value
            for typed, value in given.items()
            for name in exact.get(typed) or meant.get(name_key(str(typed)), [typed])
        }

    @cached_property
    def layout(self) -> Layout | None:
        """None if there are only numbers."""
        widths = np.array([self.width(column) for column in self.features])
        firsts, coded = np.cumsum(widths) - widths, np.array([column.kind == "category" for column in self.features])
        return (
            Layout(int(widths.sum()), firsts[~coded], np.column_stack([firsts, widths])[coded]) if coded.any() else None
        )

    @property
    def stored_width(self) -> int:
        """At most how many values a row of X holds."""
        return len(self.features if self.sparse or self.coded else self.names)

    @property
    def numbers(self) -> list[Column]:
        return [column for column in self.features if column.kind != "category"]

    @property
    def categories(self) -> list[Column]:
        return [column for column in self.features if column.kind == "category"]

    def codes(self, positions: list[Array], n_rows: int) -> Array:
        """From the position of each row's level in each category."""
        codes = np.empty((len(positions), n_rows), np.int32)
        for line, own in zip(codes, positions, strict=True):
            np.add(own, not self.baselines, out=line, dtype=np.int32)
        return codes.view(np.uint32)

    def matrix(self, values: list[Array]) -> Matrix:
        """X from each feature's values. A category holds the position of each row's level."""
        n_rows, given = len(values[0]), list(zip(self.features, values, strict=True))
        numbers = np.array([cells for column, cells in given if column.kind != "category"], float).reshape(-1, n_rows)
        if self.layout is None:
            return numbers.T
        codes = self.codes([cells for column, cells in given if column.kind == "category"], n_rows)
        X = Coded(self.layout, numbers, codes, numbers[:0])
        return X if self.coded else X.as_sparse() if self.sparse else X.toarray()

    def renamed(self, names: dict[str, str]) -> "Design":
        """For a table that spells the columns its own way. Columns that it lacks are left out."""

        def own(column: Column | None) -> Any:
            return replace(column, name=names[column.name]) if column and column.name in names else None

        others = {role: own(getattr(self, role)) for role in ("target", "weights", "exposure")}
        return replace(self, features=list(map(own, self.features)), **others)


class Encoder:
    """The rows of one table under a design."""

    def __init__(self, design: Design, table: Table) -> None:
        self.design = design
        self.positions = {}  # for each category, the design's position of each of the table's levels
        for column in filter(None, [*design.features, design.target]):
            if column.kind == "category":
                self.positions[column.name] = column.places_of(table.columns[column.name].levels)

    def values(self, part: Part, column: Column) -> Array:
        """Numbers, or the positions of a category's levels in the design.

        NaN or -1 marks a value that is missing and has no fill, can't be read, or is a level that the design lacks.
        """
        values = part.stored(column.name)
        if column.kind == "category":
            values = recoded(values, self.positions[column.name], np.dtype(np.int32))
        if column.fill is not None and part.values[column.name].n_missing:
            values = np.where(part.is_missing(column.name), values.dtype.type(column.fill), values)
        return values

    def has_unseen_level(self, part: Part, _: Array) -> Array:
        categories = [column for column in self.design.features if column.kind == "category"]
        return np.any([np.zeros(part.n_rows, bool), *(self.values(part, column) < 0 for column in categories)], axis=0)

    def target(self, part: Part) -> Array:
        """For classes, each row's position among them; NaN if it is none of them."""
        assert self.design.target
        y = self.values(part, self.design.target)
        if self.design.target.kind == "category":
            return np.where(y < 0, np.nan, y)
        if self.design.classes is None:
            return y
        classes = np.array(self.design.classes, dtype=float)
        positions = y == classes[1] if len(classes) == 2 else np.searchsorted(classes[:-1], y)
        return np.where(classes[positions.astype(int)] == y, positions, np.nan)

    def _beside(self, part: Part) -> Block:
        design = self.design
        with np.errstate(divide="ignore", invalid="ignore"):
            offset = np.log(part.column(design.exposure.name)) if design.exposure else None
        weights = part.column(design.weights.name) if design.weights else None
        return Block(None, self.target(part) if design.target else None, weights, offset)

    def blocks(self, part: Part, rows: Array | None) -> Iterator[Block]:
        """The chosen rows of a part, or all of them, in blocks of a bounded size."""
        design = self.design
        values, beside = [self.values(part, column) for column in design.features], self._beside(part)
        size = max(BLOCK_VALUES // design.stored_width, 1)
        for first in range(0, part.n_rows if rows is None else len(rows), size):
            which = slice(first, first + size) if rows is None else rows[first : first + size]
            yield beside.take(which)._replace(X=design.matrix([cells[which] for cells in values]))

    def stored_blocks(self, part: Part, rows: Array | None, shelf: Shelf) -> list[StoredBlock]:
        design, names = self.design, [column.name for column in self.design.numbers]
        as_parsed = part.as_block(names) if rows is None and names else None
        if as_parsed is None or not (design.layout is None or design.coded):
            return [shelf.put_block(block) for block in self.blocks(part, rows)]
        # Clean numbers are written once.
        y, weights, offset = (None if own is None else shelf.put(own.copy()) for own in self._beside(part)[1:])
        stored = replace(as_parsed, y=y, weights=weights, offset=offset)
        if design.layout is None:
            return [stored]
        codes = design.codes([self.values(part, column) for column in design.categories], part.n_rows)
        X = [*stored.X, shelf.put(codes), shelf.put(np.empty((0, part.n_rows)))]
        return [replace(stored, shape=(part.n_rows, design.layout.n_columns), X=X, layout=design.layout)]
