"""A fitted model's reading rules, applied to another table."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.errors import InputError
from downslope.options.reading import ColumnName, Reading
from downslope.options.table import TableLike
from downslope.rows import Block, Rows
from downslope.rows.disk import Shelf, gather
from downslope.tables.design.encoding import ROLES, Design, Encoder
from downslope.tables.design.selection import Selection, is_zero
from downslope.tables.design.terms import Term
from downslope.tables.design.terms.checks import drop_unusable
from downslope.tables.design.terms.target import Target
from downslope.tables.design.trials import check_trials
from downslope.tables.files.csv_output import column_of
from downslope.tables.reading.columns import KINDS, Column
from downslope.tables.reading.names import Names
from downslope.tables.reading.origin import missing_as
from downslope.tables.reading.parts import Part
from downslope.tables.reading.request import Request
from downslope.tables.reading.sources import Progress, Source
from downslope.tables.reading.table import Table, read_table, shelf_for
from downslope.text import count, listing, quoted

KeepText = bool | Literal["csv"]  # whether the cells are to be given back, or only written as CSV


@contextmanager
def apply(
    design: Design,
    table: TableLike,
    reading: Reading,
    scoring: bool,
    keep_text: KeepText = False,
    progress: Progress | None = None,
    grouping: ColumnName | None = None,
) -> Iterator["Applied"]:
    columns = filter(None, [*design.features, design.exposure, design.target])
    reading = replace(reading, na=[*design.na, *reading.missing_marks])
    with Source(table, reading, [column.name for column in columns], progress) as source, shelf_for(source) as shelf:
        source.usual_encoding, source.keeps_text = design.encoding, keep_text == "csv"
        yield Applied(design, source, shelf, scoring, keep_text, grouping)
        source.check_unchanged()


class Applied:
    def __init__(
        self,
        design: Design,
        source: Source,
        shelf: Shelf,
        scoring: bool,
        keep_text: KeepText,
        grouping: ColumnName | None,
    ) -> None:
        """`grouping` is one more column to read, as a category unless the model reads it otherwise."""
        self._asked_grouping = grouping
        self.design = design
        self.given_design = design  # `design` gets this table's names
        self.scoring = scoring
        self.keep_text = keep_text
        self.notes: list[str] = []
        self.table = self._read(source, shelf)
        self.encoder, self.selection = Encoder(self.design, self.table), Selection(self.table)
        self.notes += self.table.notes(list(self.table.columns))
        self.doubts = self.table.doubts(list(self.table.columns))
        self.n_rows = self.selection.count()
        if not self.n_rows and (scoring or not source.in_memory):
            raise InputError(f"{self.table.origins[0].name} has no rows of data.")
        for column in self.table.columns.values():
            if column.kind not in KINDS:
                raise InputError(f"{column.name} is {column.kind}, and the model can't use that.")
        if scoring:
            self.table.refuse_strays([name for name, column in self.table.columns.items() if column.kind != "category"])
        self.reasons: list[str] = []  # why rows were left out
        totals = [part.summaries.load() for part in self.table.parts if part.summaries and not scoring]
        if n_totals := int(sum(map(np.sum, totals))):  # they stay in the output, with no prediction
            self.n_rows += n_totals
            self.reasons.append(f"{n_totals:,} of totals")
        self._drop_rows()
        self.n_used = self.selection.count()

    def _read(self, source: Source, shelf: Shelf) -> Table:
        return read_table(source, shelf, self._match_columns)

    def _match_columns(self, names: Names) -> Request:
        design = self.design
        scored = [design.target, design.trials, *design.loss_columns] if self.scoring else []
        needed = list(filter(None, [*design.features, design.exposure, *scored]))
        absent = [column.name for column in needed if names.get(column.name) is None]
        if len(absent) > 1:
            raise InputError(
                f"{names.origin.name} lacks {listing(absent)}, which the model needs. It has {listing(names.all)}."
            )
        own = {column.name: names.find(column.name) for column in needed}
        for weights in filter(None, [design.weights, design.sigma, design.counts] if self.scoring else []):
            if name := names.get(weights.name):
                own[weights.name] = name
            else:
                self.notes.append(f"There is no column {weights.name}, so all rows weigh the same.")
        found = ((column.name, names.get(column.name)) for column in design.context.values())
        optional = {fitted: name for fitted, name in found if name and fitted not in own}
        self.design = design = replace(design.renamed(own), context=design.renamed(own | optional).context)
        known = {
            c.name: c for c in (*design.features, *(getattr(design, role) for role in ROLES), *design.loss_columns) if c
        }
        self.needed = list(known.values())  # a row that lacks one is left out
        known = {column.name: column for column in design.context.values()} | known
        self.grouping = None if self._asked_grouping is None else names.find(self._asked_grouping)
        unknown = [] if self.grouping is None or self.grouping in known else [self.grouping]
        return Request(
            [*known, *unknown],
            categorical=unknown,
            groups=unknown,
            known=known,
            known_separator=design.separator,
            keep_all_text=bool(self.keep_text),
            as_csv=self.keep_text == "csv",
            predicting=not self.scoring,
            clocks=[own[name] for factor in design.factors for name in factor.clocks],
        )

    def _drop_rows(self) -> None:
        design, selection = self.design, self.selection
        for column in self.needed:
            self._drop_unusable(column)
        if filled := selection.count_missing([column.name for column in design.features]):
            columns = listing(f"{name} ({n:,})" for name, n in filled.items())
            own = f"Missing values of {columns} get their own effect, or the average one if none was fitted."
            usual = f"Filled the missing values of {columns}, as when the model was fitted."
            self.notes.append(own if design.keeps_gaps else usual)
        fallible: list[Term | Target] = [*design.fallible]
        if design.target and design.transformed:
            fallible.append(design.transformed)
        self.reasons += drop_unusable(fallible, selection, self.encoder.cells)
        if exposure := design.exposure:
            selection.refuse(exposure.name, lambda values: values < 0, "an exposure can't be negative")
            if self.scoring:
                selection.refuse(exposure.name, lambda values: values == 0, "an exposure must be above 0")
        if design.sigma:
            selection.refuse(design.sigma.name, lambda values: values <= 0, "a measurement error must be above 0")
        if design.trials and design.target:
            check_trials(selection, design.target.name, design.trials.name)
        for weights in filter(None, [design.weights, design.counts, design.trials]):
            selection.refuse(weights.name, lambda values: values < 0, "a weight can't be negative")
            n_weightless = selection.move(partial(is_zero, weights.name))
            if n_weightless:
                self.reasons.append(f"{n_weightless:,} of weight 0")
        if design.target and (n_new := selection.move(lambda part, _: np.isnan(self.encoder.target(part)))):
            self.reasons.append(f"{n_new:,} where {design.target.name} is an unseen class")

    def _drop_unusable(self, known: Column) -> None:
        name, table = known.name, self.table

        def gaps(part: Part, _: Array) -> Array | None:
            return part.is_missing(name) if part.values[name].n_missing else None

        def strays(part: Part, _: Array | None) -> Array | None:
            return np.isnan(part.column(name)) & ~part.is_missing(name) if name in part.unreadable else None

        if self.design.keeps_gaps and known.kind == "category" and known in self.design.features:
            self._count_unseen(name, strays)
        elif n_strays := self.selection.move(strays):
            part, rows = next(table.unreadable(name))
            cell, place = part.cell(name, rows[0]), part.place(rows[0])
            what = "an unseen level" if known.kind == "category" else f"not {KINDS[known.kind]}"
            what += f" in {known.unit}" if known.unit else ""
            self.reasons.append(f"{n_strays:,} where {name} is {what}, such as {quoted(cell)} on {place}")
        if known.fill is None and (n_gaps := self.selection.move(gaps)):
            self.reasons.append(f"{n_gaps:,} with a missing value in {name}{missing_as(table.origins, name)}")

    def _count_unseen(self, name: str, strays: Callable[[Part, Array | None], Array | None]) -> None:
        masks = [(strays(part, None), slice(None) if rows is None else rows) for part, rows in self.selection.rows()]
        if n_rows := sum(int(mask[rows].sum()) for mask, rows in masks if mask is not None):
            part, rows = next(self.table.unreadable(name))
            example = f"{quoted(part.cell(name, rows[0]))} on {part.place(rows[0])}"
            self.doubt(
                f"In {count(n_rows, 'row')} {name} is an unseen level, such as {example}, and gets the average effect."
            )

    def doubt(self, sentence: str) -> None:
        """A note that is worth a warning."""
        self.notes.append(sentence)
        self.doubts.append(sentence)

    def shortfall(self, verb: str) -> str | None:
        if not self.reasons:
            return None
        return (
            f"Couldn't {verb} {self.n_rows - self.n_used:,} of {count(self.n_rows, 'row')}: {'; '.join(self.reasons)}."
        )

    def rows(self) -> Rows:
        if not self.n_used:
            raise InputError(str(self.shortfall("score")))
        return gather(
            [b for rows in self.selection.rows() for b in self.encoder.stored_blocks(*rows, self.table.shelf)]
        )

    def blocks(self) -> Iterator[tuple[Part, Array, Iterable[Block]]]:
        """For each part: a mask of the rows that are used, and those rows."""
        used = {id(part): rows for part, rows in self.selection.rows()}
        for part in self.table.parts:
            mask = np.zeros(part.n_rows, bool)
            if id(part) in used:
                rows = used[id(part)]
                mask[slice(None) if rows is None else rows] = True
            yield part, mask, self.encoder.blocks(part, rows) if id(part) in used else []

    def beside_input(self, part: Part, answers: pl.DataFrame) -> pl.DataFrame:
        """The part's own text, if that was kept, and then the answers."""
        if part.csv:
            return pl.DataFrame([column_of(part.csv.load()), *answers])
        names = self._input_columns if self.keep_text else []
        texts = [part.texts[name].load().alias(name) for name in names]
        for position, name in enumerate(names):  # last month's predictions, fed back in
            while texts[position].name in (answers.columns if texts[position].name == name else names):
                texts[position] = texts[position].alias(f"input_{texts[position].name}")
        return pl.DataFrame([*texts, *answers])

    @cached_property
    def _input_columns(self) -> list[str]:
        """Without the empty ones that trailing separators make."""
        unnamed = self.table.origins[0].unnamed
        parts = self.table.parts
        return [n for n in self.table.names.all if n not in unnamed or any(p.texts[n].load().count() for p in parts)]
