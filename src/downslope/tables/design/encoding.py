"""How a table's columns become the X and y that models see. A saved model keeps this."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.caching import cached_property
from downslope.models.curve.model import Curve
from downslope.models.linear import policy
from downslope.rows import Block
from downslope.rows.coded import Coded, Layout
from downslope.rows.disk import Shelf, StoredBlock
from downslope.rows.threads import map_in_order, single_threaded_blas, thread_count
from downslope.tables.design.levels import columns_by_level
from downslope.tables.design.terms import Cells, Number, Term, plain_term
from downslope.tables.design.terms.target import Target
from downslope.tables.files.records import UNSAVED
from downslope.tables.reading.cells.dtypes import recoded
from downslope.tables.reading.columns import Column
from downslope.tables.reading.names import name_key
from downslope.tables.reading.parts import Part
from downslope.tables.reading.table import Table

Label = str | int | float | bool  # of a class
ROLES = ("target", "weights", "counts", "exposure", "trials", "sigma")
CONTEXT = ("trials", "weights", "time")  # the columns of a block's context. A sigma stands in the weights' place
MISSING_LEVEL = "(missing)"
BLOCK_VALUES = 4_000_000
RUN = 32_768  # rows that are encoded together, while they are in cache
LINE_COST = 4  # a line of entries with values takes about as long as this many plain numbers


def _is_written_out(term: Term) -> bool:
    return not term.indicates and term.width <= LINE_COST * term.n_lines


def context_of(block: Block, role: str) -> Array:
    """NaN where it is unknown."""
    return np.full(block.X.shape[0], np.nan) if block.context is None else block.context[:, CONTEXT.index(role)]


@dataclass
class Design:
    features: list[Column]
    target: Column | None = None
    classes: list[Label] | None = None  # numbers, booleans or the target's levels; the positive one last
    weights: Column | None = None
    exposure: Column | None = None
    counts: Column | None = None
    trials: Column | None = None  # they divide the target, and weigh the row
    sigma: Column | None = None  # a known measurement error; the row weighs 1 / sigma²
    loss_columns: list[Column] = field(default_factory=list)
    context: dict[str, Column] = field(default_factory=dict)  # by role: what else an interval's width may depend on
    mean_weight: float = 1.0  # which divides the weights, so that their scale changes nothing
    baselines: bool = True  # whether each category's first level goes without a column
    sparse: bool = False  # how categories are written out, for a model that can't read their codes
    na: list[str] = field(default_factory=list)
    separator: str | None = None  # of the file that the model was fitted to
    encoding: str | None = None  # likewise; None for UTF-8

    # A model file keeps these beside the design.
    formula: str | None = field(default=None, metadata=UNSAVED)  # as it was typed
    chosen_terms: list[Term] | None = field(default=None, metadata=UNSAVED)  # None for a plain term of each feature
    transformed: Target | None = field(default=None, metadata=UNSAVED)  # what is fitted in the target's place

    # These follow from the kind of model and its predictor.
    coded: bool = field(default=False, metadata=UNSAVED)  # whether it can read the codes of categories
    keeps_gaps: bool = field(default=False, metadata=UNSAVED)  # whether it takes missing numbers and unseen levels
    exposure_power: float = field(default=0.0, metadata=UNSAVED)  # the exposure to this power weighs the row
    curve: Curve | None = field(default=None, metadata=UNSAVED)

    fitted_names: dict[str, str] = field(default_factory=dict, metadata=UNSAVED)  # of the columns that were `renamed`

    @cached_property
    def terms(self) -> list[Term]:
        return self.chosen_terms or [plain_term(column, self.baselines) for column in self.features]

    @cached_property
    def spans(self) -> list[slice]:
        """Each term's columns of X."""
        ends = list(accumulate(term.width for term in self.terms))
        return list(map(slice, [0, *ends], ends))

    @cached_property
    def factors(self) -> list[Term]:
        """Those of all terms, each once."""
        return list({factor.label: factor for term in reversed(self.terms) for factor in term.factors}.values())[::-1]

    @cached_property
    def fallible(self) -> list[Term]:
        """The factors, and then the products, that can't encode every row of sound cells."""
        products = [term for term in self.terms if len(term.factors) > 1]
        return [term for term in (*self.factors, *products) if term.can_fail]

    @cached_property
    def names(self) -> list[str]:
        """Of the columns of X."""
        return [name for term in self.terms for name in term.names]

    @property
    def baseline_names(self) -> list[str]:
        """The levels that others are measured against."""
        return list(dict.fromkeys(name for term in self.terms for name in term.baseline_names))

    @property
    def fitted_target(self) -> str:
        """What the terms add up to, such as log(price)."""
        if self.trials and self.target:
            return f"{self.target.name}/{self.trials.name}"
        return self.transformed.label if self.transformed else self.target.name if self.target else ""

    @property
    def categorical(self) -> Array:
        return self._marks(lambda term: term.indicates)

    def _marks(self, is_marked: Callable[[Term], bool]) -> Array:
        """A mask of those terms' columns of X."""
        marks = np.zeros(self.spans[-1].stop if self.spans else 0, bool)
        for term, span in zip(self.terms, self.spans, strict=True):
            if is_marked(term):
                marks[span] = True
        return marks

    @property
    def split_numbers(self) -> list[Array]:
        """For each number that a term splits by a category's levels, those columns of X."""
        pairs = zip(self.terms, self.spans, strict=True)
        return [span.start + places for term, span in pairs for places in term.split_numbers]

    def by_coefficient(self, given: Any) -> Any:
        """A mapping whose keys are typed as users like, by the columns of X. A term stands for all its columns."""
        if not isinstance(given, Mapping):
            return given
        meant = {name_key(name): [name] for name in self.names}
        meant |= {name_key(term.label): term.names for term in self.terms}
        exact = {name: [name] for name in self.names}
        return {
            name: value
            for typed, value in given.items()
            for name in exact.get(typed) or meant.get(name_key(str(typed).strip("`")), [typed])
        }

    @cached_property
    def numbers(self) -> list[Term]:
        """The terms that are written out in full."""
        return [term for term in self.terms if _is_written_out(term)]

    @cached_property
    def entries(self) -> list[tuple[Term, slice]]:
        """The others, with their spans. Those whose entries have values come first."""
        pairs = [pair for pair in zip(self.terms, self.spans, strict=True) if not _is_written_out(pair[0])]
        return sorted(pairs, key=lambda pair: pair[0].indicates)

    @cached_property
    def layout(self) -> Layout | None:
        """None if there are only numbers."""
        if not self.entries:
            return None
        written = self._marks(_is_written_out)
        spans = [(span.start, term.width) for term, span in self.entries for _ in range(term.n_lines)]
        by_level = columns_by_level(self.entries, len(written)) if len(written) >= policy.ELIMINATED_FROM else None
        return Layout(len(written), written.nonzero()[0], np.array(spans), by_level=by_level)

    @property
    def stored_width(self) -> int:
        """At most how many values a row of X holds."""
        if self.layout and (self.sparse or self.coded):
            return len(self.layout.numbers) + len(self.layout.spans)
        return self.spans[-1].stop

    def cells(self, values: Iterable[Array]) -> Cells:
        """From each feature's values. A category holds the position of each row's level."""
        names = (self.fitted_names.get(column.name, column.name) for column in self.features)
        return dict(zip(names, values, strict=True))

    def encoded(self, cells: Cells, n_rows: int, numbers: list[Term], n_jobs: int | None = 1) -> list[Array]:
        """The parts of a coded X: these terms written out, then the entries' codes and values."""
        valued = sum(term.n_lines for term, _ in self.entries if not term.indicates)
        written, values = np.empty((sum(term.width for term in numbers), n_rows)), np.empty((valued, n_rows))
        codes = np.empty((sum(term.n_lines for term, _ in self.entries), n_rows), np.int32)

        def fill(run: slice) -> None:
            own, first = cells if n_rows <= RUN else {name: each[run] for name, each in cells.items()}, 0
            for term in numbers:
                term.write(own, written[first : (first := first + term.width), run])
            for place, line in enumerate(line for term, _ in self.entries for line in term.lines(own)):
                codes[place, run] = line.codes
                if place < valued:
                    values[place, run] = line.values

        if n_rows <= RUN:
            fill(slice(None))
        else:
            with single_threaded_blas():
                runs = (slice(first, first + RUN) for first in range(0, n_rows, RUN))
                list(map_in_order(fill, runs, thread_count(n_jobs)))
        return [written, codes.view(np.uint32), values]

    def matrix(self, values: list[Array], n_jobs: int | None = 1) -> Matrix:
        """X from each feature's values."""
        numbers, codes, entries = self.encoded(self.cells(values), len(values[0]), self.numbers, n_jobs)
        if self.layout is None:
            return numbers.T
        X = Coded(self.layout, numbers, codes, entries)
        return X if self.coded else X.as_sparse() if self.sparse else X.toarray()

    def unusable(self, values: list[Array], among: list[Term] | None = None) -> Array:
        """A mask of the rows that a term can't encode, such as for the log of 0."""
        cells = self.cells(values)
        masks = [term.unusable(cells) for term in among or self.fallible if term.can_fail]
        return np.any([np.zeros(len(values[0]), bool), *masks], axis=0)

    def renamed(self, names: dict[str, str]) -> "Design":
        """For a table that spells the columns its own way. Columns that it lacks are left out."""

        def own(column: Column | None) -> Any:
            return replace(column, name=names[column.name]) if column and column.name in names else None

        others = {role: own(getattr(self, role)) for role in ROLES}
        others["loss_columns"] = list(filter(None, map(own, self.loss_columns)))
        others["context"] = {role: found for role, column in self.context.items() if (found := own(column))}
        fitted_names = {own: fitted for fitted, own in names.items()}
        features = list(map(own, self.features))
        return replace(self, features=features, chosen_terms=self.terms, fitted_names=fitted_names, **others)


class Encoder:
    """The rows of one table under a design."""

    def __init__(self, design: Design, table: Table, n_jobs: int | None = 1) -> None:
        self.design, self.n_jobs = design, n_jobs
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
            fill = column.fill
            if self.design.keeps_gaps and not (column.levels and column.levels[int(fill)].startswith(MISSING_LEVEL)):
                fill = -1 if column.levels else np.nan
            values = np.where(part.is_missing(column.name), values.dtype.type(fill), values)
        return values

    def has_unseen_level(self, part: Part, _: Array) -> Array:
        features = self.design.features
        values = [self.values(part, column) for column in features]
        unseen = [own < 0 for column, own in zip(features, values, strict=True) if column.kind == "category"]
        unseen *= not self.design.keeps_gaps
        unseen += [np.isnan(self.target(part))] if self.design.classes else []
        return np.any([self.design.unusable(values), *unseen], axis=0)

    def cells(self, part: Part, names: Iterable[str]) -> Cells:
        """Of some columns, by the names that the terms know."""
        design = self.design
        columns = {design.fitted_names.get(c.name, c.name): c for c in [*design.features, design.target] if c}
        return {name: self.values(part, columns[name]) for name in names}

    def target(self, part: Part) -> Array:
        """For classes, each row's position among them; NaN if it is none of them."""
        assert self.design.target
        y = self.values(part, self.design.target)
        if self.design.target.kind == "category":
            return np.where(y < 0, np.nan, y)
        if self.design.trials:
            with np.errstate(all="ignore"):  # a row of no trials is left out
                return y / part.column(self.design.trials.name)
        if self.design.classes is None:
            return self.design.transformed.forward(y) if self.design.transformed else y
        classes = np.array(self.design.classes, dtype=float)
        positions = y == classes[1] if len(classes) == 2 else np.searchsorted(classes[:-1], y)
        known = positions | (y == classes[0]) if len(classes) == 2 else classes[positions] == y
        return positions.astype(float) if known.all() else np.where(known, positions, np.nan)

    def beside(self, part: Part) -> Block:
        """All of a part's block but X."""
        design = self.design
        offset = None
        if design.exposure:
            with np.errstate(divide="ignore", invalid="ignore"):
                offset = np.log(part.column(design.exposure.name))
        weights = part.column(design.weights.name) if design.weights else None
        if design.target and design.exposure_power and offset is not None:
            weights = np.exp(design.exposure_power * offset) * (1.0 if weights is None else weights)
        weights = None if weights is None else weights / design.mean_weight
        if design.sigma:
            with np.errstate(divide="ignore"):  # a sigma of 0 is refused, or its row is left out
                weights = part.column(design.sigma.name) ** -2.0
        for factor in filter(None, [design.counts, design.trials]):
            weights = part.column(factor.name) * (1.0 if weights is None else weights)
        counts = part.column(design.counts.name) if design.counts else None
        read = np.column_stack([part.column(c.name) for c in design.loss_columns]) if design.loss_columns else None
        y = self.target(part) if design.target else None
        return Block(None, y, weights, offset, read, counts, self._context(part))

    def _context(self, part: Part) -> Array | None:
        if not (known := self.design.context):
            return None
        unknown = np.full(part.n_rows, np.nan)
        return np.column_stack([part.column(known[role].name) if role in known else unknown for role in CONTEXT])

    def blocks(self, part: Part, rows: Array | None, whole: bool = False) -> Iterator[Block]:
        """The chosen rows of a part, or all of them, in blocks of a bounded size unless they are wanted `whole`."""
        design = self.design
        values, beside = [self.values(part, column) for column in design.features], self.beside(part)
        size = part.n_rows if whole else max(BLOCK_VALUES // design.stored_width, 1)
        for first in range(0, part.n_rows if rows is None else len(rows), size):
            which = slice(first, first + size) if rows is None else rows[first : first + size]
            yield beside.take(which)._replace(X=design.matrix([cells[which] for cells in values], self.n_jobs))

    def stored_blocks(self, part: Part, rows: Array | None, shelf: Shelf) -> list[StoredBlock]:
        design, own = self.design, {fitted: name for name, fitted in self.design.fitted_names.items()}
        names = [own.get(term.column, term.column) for term in design.numbers if isinstance(term, Number)]
        as_parsed = part.as_block(names) if rows is None and 0 < len(names) == len(design.numbers) else None
        if as_parsed is None or not (design.layout is None or design.coded):
            whole = shelf.room == np.inf and (design.coded or design.layout is None)  # saves joining them again
            return [shelf.put_block(block) for block in self.blocks(part, rows, whole)]
        # Clean numbers are written once.
        others = [None if own is None else shelf.put(own.copy()) for own in self.beside(part)[1:]]
        if design.layout is None:
            return [StoredBlock(as_parsed.shape, as_parsed.X, others)]
        cells = self.cells(part, {name for term, _ in design.entries for name in term.inputs})
        X = [*as_parsed.X, *map(shelf.put, design.encoded(cells, part.n_rows, [], self.n_jobs)[1:])]
        return [StoredBlock((part.n_rows, design.layout.n_columns), X, others, design.layout)]
