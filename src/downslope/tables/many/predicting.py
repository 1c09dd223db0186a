"""Predictions from many models: each row by its own group's model, or every row by each model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.options.reading import Reading
from downslope.options.table import TableLike
from downslope.rows.disk import Shelf
from downslope.tables import predicting
from downslope.tables.design.encoding import Design
from downslope.tables.many.groups import rows_by_level, table_of
from downslope.tables.many.storage import Common, Fits
from downslope.tables.predict.applying import Applied, KeepText, apply
from downslope.tables.reading.columns import Column
from downslope.tables.reading.parts import Part
from downslope.tables.reading.sources import Source
from downslope.tables.reading.table import Table
from downslope.text import count, listing, quoted

MOST_MESSAGES = 10


class Answers:
    """Its `frames` have a row for each of the table's. Once they have been read, `messages` says what is amiss."""

    def __init__(
        self,
        fits: Fits,
        common: Common,
        table: TableLike,
        reading: Reading,
        wanted: Sequence[predicting.Output],
        keep_text: KeepText = False,
    ) -> None:
        self.fits = fits
        self.by = common.by
        self.table = table
        self.reading = reading
        self.wanted = wanted
        self.keep_text = keep_text
        self._said: dict[str, None] = {}  # in order, and each once

    @property
    def messages(self) -> list[str]:
        said = list(self._said)
        if len(said) <= MOST_MESSAGES:
            return said
        return [*said[:MOST_MESSAGES], f"There are {len(said) - MOST_MESSAGES:,} more such messages."]

    def frames(self) -> Iterator[pl.DataFrame]:
        return self._by_each_model() if self.by is None else self._by_group(self.by)

    def _report(self, about: str, applied: Applied, known: Sequence[str] = ()) -> None:
        for message in filter(None, [applied.shortfall("predict"), *applied.doubts]):
            if message not in known:
                self._said[f"{about}: {message}"] = None

    def _by_each_model(self) -> Iterator[pl.DataFrame]:
        """Each reads the table by its own rules. Its key ends the names of its columns."""
        if isinstance(self.table, str | list) and self.table in ("-", ["-"]):
            raise InputError("Each of these models reads the table by its own rules, so give a file, not a stream.")
        columns: list[pl.Series] = []
        for place, (key, model) in enumerate(self.fits.items(), 1):
            is_last = place == len(self.fits)
            with model.applied_to(
                self.table,
                self.reading,
                intervals=predicting.predictions in self.wanted,
                keep_text=is_last and self.keep_text,
            ) as applied:
                pieces = [predicting.frame_of(model, self.wanted, used, blocks) for _, used, blocks in applied.blocks()]
                own = pl.concat([predicting.no_answers(model, self.wanted), *pieces])
                if columns and len(own) != len(columns[0]):
                    raise InputError("These models find different rows in this table. Predict with one at a time.")
                columns += [column.alias(f"{column.name}_{key}") for column in own]
                self._report(key, applied)
                if is_last:
                    yield from _beside_input(applied, pl.DataFrame(columns))

    def _by_group(self, by: Column) -> Iterator[pl.DataFrame]:
        design = _reading_all([model.design for model in self.fits.values()], by)
        nothing = predicting.no_answers(next(iter(self.fits.values())), self.wanted)
        if predicting.predictions not in self.wanted:
            design = replace(design, context={})
        with apply(design, self.table, self.reading, scoring=False, keep_text=self.keep_text) as whole:
            name = whole.design.features[-1].name
            self._said |= dict.fromkeys(whole.doubts)
            n_without, examples = 0, dict[str, None]()
            for part in whole.table.parts:
                pieces, places, n_done = [nothing], np.full(part.n_rows, np.nan), 0
                for level, rows in rows_by_level(part, name):
                    if level < 0 or by.levels[level] not in self.fits:
                        n_without += len(rows)
                        examples[_spelling(part, name, rows[0]) if level < 0 else quoted(by.levels[level])] = None
                        continue
                    pieces.append(self._of_group(by.levels[level], whole, part, rows))
                    places[rows] = n_done + np.arange(len(rows))
                    n_done += len(rows)
                in_order = pl.Series(places, nan_to_null=True).cast(pl.Int64)
                yield whole.beside_input(part, pl.concat(pieces).select(pl.all().gather(in_order)))
            if not whole.table.parts:
                yield nothing
        if n_without:
            first = f"Couldn't predict {count(n_without, 'row')} whose {name} has no model: {listing(examples)}."
            self._said = {first: None} | self._said

    def _of_group(self, key: str, whole: Applied, part: Part, rows: Array) -> pl.DataFrame:
        model = self.fits[key]
        design = model.design if predicting.predictions in self.wanted else replace(model.design, context={})
        applied = _AppliedToGroup(design, table_of(whole.table, [(part, rows)]))
        model.check(applied)
        self._report(f"{whole.design.features[-1].name}={key}", applied, whole.doubts)
        return next(predicting.frames(model, applied, self.wanted))


def _beside_input(applied: Applied, answers: pl.DataFrame) -> Iterator[pl.DataFrame]:
    first = 0
    for part in applied.table.parts:
        yield applied.beside_input(part, answers.slice(first, part.n_rows))
        first += part.n_rows
    if not applied.table.parts:
        yield answers


def _spelling(part: Part, name: str, row: int) -> str:
    return "a missing value" if part.is_missing(name)[row] else quoted(part.cell(name, row))


def _reading_all(designs: list[Design], by: Column) -> Design:
    """One that reads every column and level that any of them does, and last the groups' column."""
    alike: dict[str, list[Column]] = {}
    for design in designs:
        for column in design.features:
            alike.setdefault(column.name, []).append(column)
    features = []
    for columns in alike.values():
        levels = list(dict.fromkeys(level for column in columns for level in column.levels))
        fractions = columns[0].fractions and all(column.fractions for column in columns)
        features.append(replace(columns[0], levels=levels, fractions=fractions))
    clocks = {factor.label: factor for design in designs for factor in design.factors if factor.clocks}
    return replace(designs[0], features=[*features, by], chosen_terms=list(clocks.values()) or None, keeps_gaps=False)


class _AppliedToGroup(Applied):
    """Its rows have been read already, with the levels of all groups."""

    def __init__(self, design: Design, table: Table) -> None:
        self._whole = table
        super().__init__(design, table.source, table.shelf, scoring=False, keep_text=False, grouping=None)

    def _read(self, source: Source, shelf: Shelf) -> Table:
        request = self._match_columns(self._whole.names)
        return replace(self._whole, columns={name: self._whole.columns[name] for name in request.names})

    def _drop_unusable(self, known: Column) -> None:
        super()._drop_unusable(known)
        if known.kind != "category":
            return
        (part,) = self.table.parts
        codes = part.stored(known.name)
        is_new = (codes >= 0) & (self.encoder.positions[known.name][codes] < 0)
        if not is_new.any():
            return
        level = quoted(self.table.columns[known.name].levels[codes[is_new][0]])
        what = f"{known.name} is a level that this group lacked, such as {level}"
        if self.design.keeps_gaps:
            self.doubt(f"In {count(int(is_new.sum()), 'row')} {what}, and gets the average effect.")
        elif n_rows := self.selection.move(lambda *_: is_new):
            self.reasons.append(f"{n_rows:,} where {what}")
