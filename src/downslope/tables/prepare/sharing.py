"""One reading of a table, which several fits share."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from downslope.dialect import named
from downslope.errors import InputError
from downslope.options.reading import ColumnName
from downslope.rows.disk import Shelf
from downslope.tables.design.selection import Selection
from downslope.tables.options import Options
from downslope.tables.prepare.prepared import Prepared
from downslope.tables.prepare.uses import Uses, find_uses
from downslope.tables.reading.columns import Column
from downslope.tables.reading.names import Names
from downslope.tables.reading.notes import ColumnNotes
from downslope.tables.reading.request import Request
from downslope.tables.reading.sources import Source
from downslope.tables.reading.table import Table, read_table

_LISTS = ("names", "categorical", "numeric", "quantities", "groups", "clocks")  # of a request


class Share(NamedTuple):
    """What one fit sees of a table that has been read."""

    table: Table
    uses: Uses
    by: Column | None = None  # of the groups. The table's parts hold its values


class PreparedShare(Prepared):
    """It leaves its share as it was, so that it can be prepared again."""

    def __init__(self, share: Share, options: Options) -> None:
        self.share = share
        super().__init__(share.table.source, share.table.shelf, options)

    def under(self, options: Options) -> Self:
        """The same rows, prepared for other options that read the same columns."""
        other = copy.copy(self)
        PreparedShare.__init__(other, self.share, options)
        return other

    def _open(self, source: Source, shelf: Shelf) -> None:
        notes = ColumnNotes()
        notes.details = {template: dict(own) for template, own in self.share.table.column_notes.details.items()}
        self.table = replace(self.share.table, column_notes=notes)
        self.selection = Selection(self.table)
        self.uses = self.share.uses
        self.baselines = self.uses.baselines
        if self.uses.formula and not self.uses.formula.intercept:
            self.options = replace(self.options, settings=replace(self.options.settings, fit_intercept=False))


def read_shares(source: Source, shelf: Shelf, fits: Sequence[Options], by: ColumnName | None = None) -> list[Share]:
    """A share for each fit. The table is read again only for one that reads a column otherwise, as C(x) does x."""
    reader = _Reader(fits, by)
    shares: dict[int, Share] = {}
    while len(shares) < len(fits):
        reader.waiting = [place for place in range(len(fits)) if place not in shares]
        table = read_table(source, shelf, reader.choose)
        groups = None if reader.by is None else table.columns[reader.by]
        for place, (uses, request) in reader.served.items():
            shares[place] = Share(_as_requested(table, request), uses, groups)
    return [shares[place] for place in range(len(fits))]


class _Reader:
    """Makes one request of as many waiting fits' as agree."""

    def __init__(self, fits: Sequence[Options], by: ColumnName | None) -> None:
        self.fits = fits
        self.typed_by = by
        self.by: str | None = None
        self.waiting: list[int] = []
        self.served: dict[int, tuple[Uses, Request]] = {}

    def choose(self, names: Names) -> Request:
        self.by = None if self.typed_by is None else names.find(self.typed_by)
        groups = [] if self.by is None else [self.by]
        targets = [names.find(options.target) for options in self.fits if options.target is not None]
        joint = Request(groups, categorical=groups, groups=groups)
        self.served = {}
        for place in self.waiting:
            uses = _without([*targets, *groups], find_uses(names, self.fits[place]))
            if self.by in [*uses.needed, *uses.features]:
                raise InputError(
                    f"{named('by', self.by)} makes {self.by} the same in all of a fit's rows, so it can have no other "
                    "part in the fit."
                )
            request = uses.request(names, self.fits[place])
            if _agree(joint, request):
                self.served[place] = uses, request
                joint = _joined(joint, request)
        return joint


def _without(names: list[str], uses: Uses) -> Uses:
    """They are no features, unless they were asked for."""
    return replace(uses, features=[name for name in uses.features if name not in names or name in uses.asked_for])


def _agree(first: Request, second: Request) -> bool:
    shared = set(first.names) & set(second.names)
    return all(
        shared.intersection(getattr(first, part)) == shared.intersection(getattr(second, part))
        for part in ("categorical", "clocks")
    )


def _joined(first: Request, second: Request) -> Request:
    lists = {part: list(dict.fromkeys(getattr(first, part) + getattr(second, part))) for part in _LISTS}
    return replace(second, target=first.target or second.target, **lists)  # type: ignore[arg-type]


def _as_requested(table: Table, request: Request) -> Table:
    """With only the columns that this request would have read alone."""
    dates = [name for name, column in table.columns.items() if column.kind == "date" and request.seek_dates]
    optional = [name for name in dates if name not in request.names]
    columns = {name: column for name, column in table.columns.items() if name in request.names or name in optional}
    return replace(table, request=replace(request, optional=optional), columns=columns)
