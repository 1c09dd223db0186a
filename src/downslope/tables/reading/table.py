"""One pass over a source gives a table of numbers and codes.

Declared and plain numbers are stored as they come. Any other cell becomes a code for its spelling, and waits until
the whole column has settled how to read it, because the first rows may not show that 01/02/2024 is in February.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.rows.disk import Shelf
from downslope.tables.files.csv_output import as_lines
from downslope.tables.files.limits import MAX_CELL
from downslope.tables.reading.cells.dates import ORDERS, by_the_clock, read_dates
from downslope.tables.reading.cells.dtypes import Category, as_codes, as_numbers, as_text, code_type, kind_of, recoded
from downslope.tables.reading.cells.labels import labels_in
from downslope.tables.reading.cells.numbers import missing_codes
from downslope.tables.reading.cells.words import in_order
from downslope.tables.reading.chunks import Chunk
from downslope.tables.reading.columns import EMPTY, KINDS, Column
from downslope.tables.reading.inference.formats import as_date, as_number
from downslope.tables.reading.inference.levels import add_tallies, as_category, as_declared
from downslope.tables.reading.inference.profile import Place, Profile
from downslope.tables.reading.names import Names
from downslope.tables.reading.notes import ColumnNotes
from downslope.tables.reading.origin import Origin, notes_of
from downslope.tables.reading.parts import Part, Texts
from downslope.tables.reading.sources import Source
from downslope.tables.reading.summaries.finder import Summaries
from downslope.text import count, listing, quoted

NESTED = "made of lists or objects"
UNREADABLE = "unreadable"


@dataclass
class Request:
    """Which columns to read, by the table's own names, and what is known of them."""

    names: list[str]
    target: str | None = None
    categorical: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    quantities: list[str] = field(default_factory=list)  # where leading zeros make no code, as in a weight
    known: dict[str, Column] = field(default_factory=dict)  # how a model's own table was read
    known_separator: str | None = None
    keep_all_text: bool = False
    as_csv: bool = False  # whether that text is wanted only as lines of CSV
    predicting: bool = False  # then only a label makes a row a summary, and no row is asked about
    exact: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)  # where texts are levels even if nearly all differ
    clocks: list[str] = field(default_factory=list)  # where a time counts in its own zone, and not in UTC

    seek_dates: bool = False  # whether to read any other column that starts with a date too
    optional: list[str] = field(default_factory=list)  # those columns, whose faults stop nothing

    def kind(self, name: str) -> str | None:
        """None if the cells are to settle it."""
        if name in self.known:
            return self.known[name].kind
        return (
            "category" if name in self.categorical or name in self.exact else "number" if name in self.numeric else None
        )


class Table:
    def __init__(self, source: Source, shelf: Shelf, choose: Callable[[Names], Request]) -> None:
        self.source, self.shelf, self.reading = source, shelf, source.reading
        self.spelled: set[str] = set()  # columns that never take the fast path
        self._choose = choose
        self._read()
        if misjudged := {name for name, column in self.columns.items() if self._misjudged(column)}:
            self.spelled |= misjudged
            self._read()
        self._convert_all()

    def notes(self, used: list[str]) -> list[str]:
        """On rows, and on the columns that are used."""
        renamed = self.origins[0].renamed
        twins = {name: new for new, name in reversed(renamed.items()) if new in used or name in used}
        sentence = "More than one column is named {}. Each later one gets its position added, as in {}."
        notes = [sentence.format(listing(sorted(twins)), min(twins.values()))] if twins else []
        return notes_of(self.origins) + notes + self.doubts(used)

    def doubts(self, used: list[str]) -> list[str]:
        """Notes on values that could have been read another way."""
        numeric = [self.profiles[name] for name in used if self.columns[name].kind == "number"]
        point, comma = ([profile.name for profile in numeric if profile.shown_decimal() == mark] for mark in ".,")
        mixed = f"The decimal mark is a point in {listing(point)}, but a comma in {listing(comma)}."
        return self.column_notes.about(set(used)) + [mixed] * bool(point and comma and not self.reading.decimal)

    def _read(self) -> None:
        self.column_notes = ColumnNotes()
        self._parse_all()
        for origin in self.origins:
            needed = self.profiles.keys() - self.request.optional
            if faults := [fault for name, fault in origin.faults.items() if name in needed]:
                raise InputError(faults[0])
            if origin.marked and not self.request.predicting:
                raise InputError(origin.ask("A # starts {}, which may be a comment or a row.", origin.marked[:200]))
        self.columns: dict[str, Column] = {}
        for name, profile in self.profiles.items():
            try:
                self.columns[name] = self._settle(profile)
            except InputError:
                if name not in self.request.optional:
                    raise
                self.columns[name] = Column(name, UNREADABLE)

    def _misjudged(self, column: Column) -> bool:
        """Whether later chunks showed that what was stored as numbers is something else."""
        profile = self.profiles[column.name]
        marks_matter = "number" in profile.doubts or profile.n_numbers(".") != profile.n_numbers(",")
        if "text" in profile.stored and column.decimal == "," and marks_matter:
            return True
        kinds = {"date" if kind == "date" else "number" for kind in profile.stored}
        return bool(kinds) and (kinds != {column.kind} or column.scales[0] != 1)

    def _parse_all(self) -> None:
        self.parts: list[Part] = []
        self.origins: list[Origin] = []
        self._first_rows = pl.DataFrame()
        self.source.plain.clear()
        for chunk in self.source.chunks():
            if not self.origins:
                self._begin(chunk)
            if not self.origins or chunk.origin is not self.origins[-1]:
                self.origins.append(chunk.origin)
            if chunk.frame.height:
                self._seek_dates(chunk)
                self.parts.append(self._parse(chunk))

    def _begin(self, chunk: Chunk) -> None:
        self.names = Names(chunk.frame.columns, chunk.origin)
        self.request = replace(self._choose(self.names), exact=self.names.find_all(self.reading.exact_levels))
        self.profiles = {name: Profile(name, self.reading) for name in self.request.names}
        self.spelled |= {name for name, column in self.request.known.items() if column.unit == "%"}

    def _seek_dates(self, chunk: Chunk) -> None:
        """Once, in the first rows."""
        if self.request.seek_dates:
            dates = _starting_with_dates(chunk, set(self.request.names))
            self.request = replace(self.request, names=self.request.names + dates, optional=dates, seek_dates=False)
            self.profiles |= {name: Profile(name, self.reading) for name in dates}

    def _parse(self, chunk: Chunk) -> Part:
        frame, lines = chunk.frame, chunk.lines
        runs_on = lines[-1] - lines[0] == len(lines) - 1
        part = Part(chunk.origin, frame.height, int(lines[0]) if runs_on else self.shelf.put(lines))
        if self._first_rows.is_empty() and chunk.origin.separator:
            self._first_rows = frame[np.arange(min(frame.height, 500))]

        def place(row: int) -> str:
            return chunk.origin.place(lines[row])

        columns = {cells.name: cells for cells in frame}
        categories = {name: Category(levels, columns[name].to_numpy()) for name, levels in chunk.levels.items()}
        given, columns = columns, columns | {name: by_the_clock(columns[name]) for name in self.request.clocks}
        plain = [columns[name] for name in self.profiles if name not in chunk.levels]
        self._store_numbers(list(filter(self._may_store, plain)), part, place)
        for name, cells in columns.items():
            category = categories.get(name)
            kind = "category" if category else kind_of(cells.dtype)
            if name in self.profiles and (category.codes.max() >= 0 if category else cells.null_count() < len(cells)):
                self.profiles[name].declared.add(kind or "text")
            if name in self.profiles and name not in part.values and kind != "nested":
                self._spell(name, category or cells, part, place)
            elif name not in part.values and kind in (None, "category"):
                spellings, codes = category or (cells, None)
                self._find_labels(name, spellings, codes, part)
        if not self.request.keep_all_text or self._keep_text(chunk, given | categories, part):
            for name, profile in self.profiles.items():
                self.source.plain[name] = profile.plain_type() if name in part.values else (pl.String, None)
        return part

    def _keep_text(self, chunk: Chunk, columns: dict[str, pl.Series | Category], part: Part) -> bool:
        """Returns whether lines will do from here on. The first part keeps its cells, which settle the columns."""

        def texts() -> list[pl.Series]:
            return [as_text(cells).alias(name) for name, cells in columns.items()]

        if not self.parts:  # a column with no name and no cell isn't written
            filled = all(chunk.frame[name].count() for name in chunk.origin.unnamed)
            self._lines_will_do = self.request.as_csv and filled
        elif self._lines_will_do:
            lines = np.frombuffer(chunk.text, np.uint8) if chunk.text else as_lines(texts())
            part.csv = None if lines is None else self.shelf.put(lines)
        if part.csv is None:
            part.texts = {cells.name: Texts(cells, self.shelf) for cells in texts()}
        return self._lines_will_do

    def _may_store(self, cells: pl.Series) -> bool:
        kind = {None: "number", "duration": "number"}.get(declared := kind_of(cells.dtype), declared)
        wanted = self.request.kind(cells.name)
        if kind not in ("number", "date") or wanted not in (None, kind) or cells.name in self.spelled:
            return False
        return declared is not None or self.profiles[cells.name].starts_plain(cells)

    def _store_numbers(self, columns: list[pl.Series], part: Part, place: Place) -> None:
        """Those of the columns that are declared or plain numbers in this part, side by side."""
        texts = [cells for cells in columns if cells.dtype == pl.String]  # cast all at once, on all cores
        cast = pl.DataFrame(texts).cast(pl.Float64, strict=False).to_dict() if texts else {}
        pairs = [(cells, cast[cells.name] if cells.name in cast else as_numbers(cells)) for cells in columns]
        pairs = [pair for pair in pairs if self.profiles[pair[0].name].takes_as_stored(*pair, place)]
        if not pairs:
            return
        matrix, codes = np.empty((len(pairs), part.n_rows)), missing_codes(self.reading.missing_marks)
        for row, (cells, values) in zip(matrix, pairs, strict=True):
            np.concatenate([chunk.to_numpy() for chunk in values.get_chunks()], out=row)
            if cells.dtype == pl.String and values.is_not_nan().sum() < len(cells) - cells.null_count():
                _record_missing(part.origin, cells.name, cells.filter(np.isnan(row)).drop_nulls().unique())
            for code in [] if cells.dtype.is_temporal() else codes:
                stored = pl.Series([code]).cast(cells.dtype, strict=False).item() if cells.dtype.is_float() else code
                if (coded := row == stored).any():
                    row[coded] = np.nan
                    _record_missing(part.origin, cells.name, pl.Series([f"{code:.12g}"]))
        part.keep_values([cells.name for cells, _ in pairs], matrix, self.shelf)

    def _spell(self, name: str, cells: pl.Series | Category, part: Part, place: Place) -> None:
        profile, wanted = self.profiles[name], self.request.kind(name)
        spellings, codes = cells if (declared := isinstance(cells, Category)) else as_codes(cells)
        if spellings.estimated_size() > MAX_CELL and (long := spellings.str.len_chars() > MAX_CELL).any():
            where = place(int(np.argmax(codes == long.arg_true()[0])))
            raise InputError(f"The cell of {name} on {where} is longer than the limit of {MAX_CELL:,} characters.")
        part.spelled[name] = Texts(spellings, self.shelf), self.shelf.put(codes)
        if declared and len(profile.orders) < 2:
            profile.orders.add(tuple(spellings.to_list()))
        if wanted in ("number", "date") or (
            wanted is None and isinstance(cells, pl.Series) and cells.dtype != pl.Boolean
        ):
            profile.add(part.tally(name), as_text(cells), place)
        self._find_labels(name, spellings, codes, part)

    def _find_labels(self, name: str, spellings: pl.Series, codes: Array | None, part: Part) -> None:
        if (labels := labels_in(spellings)) is None:
            return
        if (known := self.request.known.get(name)) and known.kind == "category":
            labels[np.isfinite(known.read(spellings, []))] = 0  # an ordinary level of the model's own table
        texts = {int(n): spellings[int(np.argmax(labels == n))].strip() for n in pl.Series(labels).unique() if n}
        labels = labels if codes is None else np.append(labels, np.int8(0)).take(codes)
        if labels.any():
            part.labels[name] = self.shelf.put(labels), texts

    def _kind(self, profile: Profile) -> str:
        name, declared = profile.name, profile.declared
        if "nested" in declared:
            return NESTED
        if wanted := self.request.kind(name):
            return wanted
        if "category" in declared or declared == {"boolean"}:
            return "category" if "category" in declared else "boolean"
        kind = profile.kind()
        if kind == "number" and profile.has_leading_zeros() and name not in self.request.quantities:
            self.column_notes.add("Read as codes, for their leading zeros: {}. --numeric makes them numbers.", name)
            return "category"
        return kind

    def _settle(self, profile: Profile) -> Column:
        name, notes, kind = profile.name, self.column_notes, self._kind(profile)
        known, exact = self.request.known.get(name), name in self.request.exact
        if kind == "number":
            return as_number(profile, known, self.origins[0], lambda: self._usual_decimal(profile, known), notes)
        if kind == "date":
            return as_date(profile, known, notes)
        if kind != "category":
            return Column(name, kind)
        if known:
            return replace(known, exact=known.exact or exact)
        if profile.declared == {"category"} and len(profile.orders) == 1:
            return as_declared(name, list(min(profile.orders)), exact)
        tally = self._spellings(name)
        if exact or "category" in profile.declared:
            return as_declared(name, in_order([cell for cell in tally["spelling"].to_list() if cell.strip()]), exact)
        asked = name in self.request.categorical or name in self.request.groups
        column = as_category(name, tally, self.reading.missing_marks, asked, name == self.request.target, notes)
        if len(profile.some_numbers[""]) > 1 and len(profile.some_words) == 1 and profile.kind() == "category":
            word = quoted(min(profile.some_words).strip())
            notes.add(f"Read as a category, most of it {word}: {{}}. If that means missing, add --na {word}.", name)
        return column

    def _spellings(self, name: str) -> pl.DataFrame:
        return add_tallies(part.tally(name) for part in self.parts if name in part.spelled)

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks of the profiled columns, and of all columns in the first rows."""
        profiles = list(self.profiles.values())
        for cells in map(as_text, self._first_rows):
            profiles.append(Profile(cells.name, self.reading))
            profiles[-1].add(cells.drop_nulls().alias("spelling").value_counts(), cells, str)
        return {mark for profile in profiles if profile.kind() == "number" and (mark := profile.shown_decimal())}

    def _usual_decimal(self, profile: Profile, known: Column | None) -> str | None:
        """For a column such as 1.234, 2.500, which reads both ways. A model's mark and the file's must not conflict."""
        origin, fitted = self.origins[0], known.decimal if known else None
        shown = min(self._marks) if origin.separator and len(self._marks) == 1 else None
        if fitted and origin.separator and origin.separator == self.request.known_separator and not shown:
            return fitted
        # A sheet's own numbers never end as 2.500 does: such cells are text.
        usual = shown or (None if origin.separator == ";" or (origin.is_sheet and profile.ends_in_zero) else ".")
        return usual if fitted in (None, usual) else None

    def _convert_all(self) -> None:
        for part in self.parts:
            self._convert(part)
        for _, parts in groupby(
            (part for part in self.parts if not part.origin.is_partition), lambda part: id(part.origin)
        ):
            Summaries(list(parts), self.columns, self.request.predicting).mark(self.shelf)

    def _convert(self, part: Part) -> None:
        """Each spelling is read once, and each cell looks its value up."""
        numbers = {}
        for name, column in self.columns.items():
            if name in part.values or column.kind not in (*KINDS, EMPTY):
                continue
            spellings, codes = part.spellings(name)
            values = (
                np.full(len(spellings), np.nan)
                if column.kind == EMPTY
                else column.read(spellings, self.reading.missing_marks)
            )
            if np.isnan(values).any():
                _record_missing(part.origin, name, spellings.filter(np.isnan(values)))
            values = np.append(values, np.nan)  # for the code -1
            if (unreadable := np.isinf(values)).any():
                part.unreadable[name], values[unreadable] = self.shelf.put(np.flatnonzero(unreadable[codes])), np.nan
            if column.kind == "category":
                positions = np.where(np.isnan(values[:-1]), -1, values[:-1])
                part.keep_codes(name, recoded(codes, positions, code_type(len(column.levels))), self.shelf)
            else:
                numbers[name] = values.take(codes)
        if numbers:
            lines = list(numbers.values())
            part.keep_values(list(numbers), np.array(lines) if lines[1:] else lines[0][None], self.shelf)

    def unreadable(self, name: str) -> Iterator[tuple[Part, np.ndarray]]:
        """Positions of the column's cells that can't be read, in rows of data."""
        for part in self.parts:
            if name in part.unreadable:
                rows = part.unreadable[name].load()
                if len(rows := rows[part.is_data()[rows]]):
                    yield part, rows

    def refuse_strays(self, names: list[str]) -> None:
        for name in names:
            for part, rows in self.unreadable(name):
                column, cell, line = self.columns[name], part.cell(name, rows[0]), part.lines()[rows[0]]
                what = KINDS[column.kind] + (f" in {column.unit}" if column.unit else "")
                if column.kind == "number" and (column.decimal == "," or "," in cell):
                    what += f" with {quoted(column.decimal or '.')} as its decimal mark"
                if column.date_order:
                    what += f" with the {ORDERS[column.date_order]} first"
                others = sum(len(rows) for _, rows in self.unreadable(name)) - 1
                ways = "" if self.request.known else ", --categorical if the column is a category, --ignore to drop it"
                raise InputError(
                    f"{name} holds {quoted(cell)} on {part.origin.place(line)}, which is not {what}"
                    + (f" (and {count(others, 'more such cell')})" if others else "")
                    + f". Give --na {quoted(cell)} if it means a missing value{ways}, or "
                    + f"{part.origin.option('--skip-lines', [line])} if the row is not data."
                )


def _starting_with_dates(chunk: Chunk, skipped: set[str]) -> list[str]:
    """The other columns that are declared as dates, or whose first cell is one."""
    others = [chunk.frame[name] for name in chunk.frame.columns if name not in skipped]
    dates = [cells.name for cells in others if kind_of(cells.dtype) == "date"]
    if texts := [cells.head(10).drop_nulls() for cells in others if cells.dtype == pl.String]:
        first_cells = pl.Series([cells.first() for cells in texts], dtype=pl.String)
        is_date = read_dates(first_cells, "dmy").is_not_null() | read_dates(first_cells, "mdy").is_not_null()
        dates += [texts[place].name for place in is_date.arg_true()]
    return dates


def _record_missing(origin: Origin, name: str, spellings: pl.Series) -> None:
    origin.missing.setdefault(name, set()).update(filter(None, spellings.str.strip_chars()))
