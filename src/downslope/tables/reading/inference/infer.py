"""Each column's kind, and the one way of reading it."""

from dataclasses import replace

from downslope.caching import cached_property
from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.reading.cells.dtypes import as_text
from downslope.tables.reading.cells.words import in_order
from downslope.tables.reading.columns import AMBIGUOUS, NESTED, Column
from downslope.tables.reading.inference.formats import as_date, as_number
from downslope.tables.reading.inference.levels import as_category, as_declared
from downslope.tables.reading.inference.profile import Profile
from downslope.tables.reading.inference.scan import Scan
from downslope.tables.reading.notes import ColumnNotes
from downslope.tables.reading.request import Request
from downslope.text import quoted


def infer_columns(scan: Scan) -> tuple[dict[str, Column], ColumnNotes]:
    inference = _Inference(scan)
    columns = {}
    for name, profile in scan.profiles.items():
        try:
            columns[name] = inference.column(profile)
        except InputError:
            if name not in scan.request.optional:
                raise
            columns[name] = Column(name, AMBIGUOUS)
    return columns, inference.notes


def infer_kind(profile: Profile, request: Request) -> str:
    return _given_kind(profile, request) or ("category" if _is_code(profile, request) else profile.kind())


def _given_kind(profile: Profile, request: Request) -> str | None:
    """By the user, a model, or the source's own types."""
    if "nested" in profile.declared:
        return NESTED
    if requested := request.kind(profile.name):
        return requested
    if "category" in profile.declared:
        return "category"
    return "boolean" if profile.declared == {"boolean"} else None


def _is_code(profile: Profile, request: Request) -> bool:
    return profile.has_leading_zeros() and profile.kind() == "number" and profile.name not in request.quantities


def was_stored_wrongly(profile: Profile, column: Column) -> bool:
    """Whether later chunks showed that what was stored as numbers is something else."""
    stored = profile.stored_as_numbers
    if "text" in stored and column.decimal == "," and (profile.ambiguous_mark or profile.shown_decimal()):
        return True
    kinds = {"date" if kind == "date" else "number" for kind in stored}
    return bool(kinds) and (kinds != {column.kind} or column.scales[0] != 1)


class _Inference:
    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        self.request = scan.request
        self.origin = scan.origins[0]
        self.notes = ColumnNotes()

    def column(self, profile: Profile) -> Column:
        kind = infer_kind(profile, self.request)
        known = self.request.known.get(profile.name)
        if kind == "number":
            return as_number(profile, known, self.origin, lambda: self._usual_decimal(profile, known), self.notes)
        if kind == "date":
            return as_date(profile, known, self.notes)
        if kind == "category":
            return self._category(profile, known)
        return Column(profile.name, kind)

    def _category(self, profile: Profile, known: Column | None) -> Column:
        name, request, notes = profile.name, self.request, self.notes
        exact = name in request.exact
        if known:
            return replace(known, exact=known.exact or exact)
        if not _given_kind(profile, request) and _is_code(profile, request):
            notes.add(f"Read as codes, for their leading zeros: {{}}. {named('numeric')} makes them numbers.", name)
        if profile.declared == {"category"} and len(profile.declared_levels) == 1:
            (levels,) = profile.declared_levels
            return as_declared(name, list(levels), exact)
        tally = self.scan.tally(name)
        if exact or "category" in profile.declared:
            return as_declared(name, in_order([cell for cell in tally["spelling"].to_list() if cell.strip()]), exact)
        asked = name in request.categorical or name in request.groups
        na = self.scan.source.reading.missing_marks
        column = as_category(name, tally, na, notes, asked=asked, is_target=name == request.target)
        if len(profile.some_numbers[""]) > 1 and len(profile.some_words) == 1 and profile.kind() == "category":
            word = min(profile.some_words).strip()
            notes.add(
                f"Read as a category, most of it {quoted(word)}: {{}}. If that means missing, add {named('na', word)}.",
                name,
            )
        return column

    def _usual_decimal(self, profile: Profile, known: Column | None) -> str | None:
        """For a column such as 1.234, 2.500, which reads both ways. A model's mark and the file's must not conflict."""
        separator = self.origin.separator
        fitted = known.decimal if known else None
        is_text_in_sheet = self.origin.is_sheet and profile.ends_in_zero  # a sheet's own numbers never end so
        if separator and len(self._shown_decimals) == 1:
            (usual,) = self._shown_decimals
        elif fitted and separator and separator == self.request.known_separator:
            usual = fitted
        elif separator == ";" or is_text_in_sheet or (profile.looks_grouped and not fitted):
            return None
        else:
            usual = "."
        return usual if fitted in (None, usual) else None

    @cached_property
    def _shown_decimals(self) -> set[str]:
        """The decimal marks of the requested columns, and of all columns in the first rows."""
        profiles = list(self.scan.profiles.values())
        for cells in map(as_text, self.scan.first_rows):
            profile = Profile(cells.name, self.scan.source.reading)
            profile.add_text(cells.drop_nulls().alias("spelling").value_counts(), cells, str)
            profiles.append(profile)
        return {mark for profile in profiles if profile.kind() == "number" and (mark := profile.shown_decimal())}
