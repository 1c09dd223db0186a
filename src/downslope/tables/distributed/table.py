"""The table that the workers' shares make together."""

from collections import Counter
from functools import cached_property, reduce
from itertools import chain
from typing import Any

import polars as pl

from downslope.rows.cluster import combined, fetch, keep, later
from downslope.tables.distributed.selection import ClusterSelection
from downslope.tables.distributed.shares import Orders, Share
from downslope.tables.reading.inference.levels import add_tallies
from downslope.tables.reading.inference.profile import Profile
from downslope.tables.reading.table import Table


class ClusterTable(Table):
    """It has no parts of its own. Only the start of the first file is read here."""

    def _parse_all(self) -> None:
        self.parts, source = [], self.source
        chunks = source.chunks()
        first = next(chunks)
        self._begin(first)
        if self.request.seek_dates:
            self._seek_dates(next((chunk for chunk in chain([first], chunks) if chunk.frame.height), first))
        many = len(source.files) > 1
        orders = Orders(first.frame.columns, self.request, self.spelled, self.reading, source.wanted, many)
        self.shares = keep([later(Share, orders, path.resolve(), str(path))() for path in source.files])
        found = fetch([later(Share.findings)(share, number == 0) for number, share in enumerate(self.shares)])
        profiles, origins, first_rows = zip(*found, strict=True)
        self.profiles = {name: reduce(_both, (each[name] for each in profiles)) for name in self.profiles}
        self.origins, self._first_rows = list(origins), first_rows[0]
        vars(self).pop("_tallies", None)

    def _spellings(self, name: str) -> pl.DataFrame:
        return self._tallies[name]

    @cached_property
    def _tallies(self) -> dict[str, pl.DataFrame]:
        """Of every category at once, which takes one round."""
        names = [name for name, profile in self.profiles.items() if self._kind(profile) == "category"]
        tallies = list(map(later(_tally_share, names), self.shares))
        return dict(zip(names, combined(_add_each, tallies), strict=True))

    def _convert_all(self) -> None:
        self.selection = ClusterSelection(list(map(later(_convert, self.columns), self.shares)))
        self.shares, self.origins = [], [digest.origin for digest in self.selection.digests]

    def refuse_strays(self, names: list[str]) -> None:
        for name in names:
            strays = [digest.strays[name] for digest in self.selection.digests]
            for share, own in zip(self.selection.shares, strays, strict=True):
                if own:
                    fetch([later(Share.refuse_stray)(share, name, sum(strays) - own)])


def _convert(columns: dict, share: Share) -> Share:
    return share.converted(columns)


def _tally_share(names: list[str], share: Share) -> list[pl.DataFrame]:
    return [share._spellings(name) for name in names]


def _add_each(tallies: list[list[pl.DataFrame]]) -> list[pl.DataFrame]:
    return [add_tallies(of_column) for of_column in zip(*tallies, strict=True)]


def _both(earlier: Profile, following: Profile) -> Profile:
    """The votes of two runs of rows."""
    vars(earlier).update(_merged(vars(earlier), vars(following)))
    return earlier


def _merged(first: Any, second: Any) -> Any:
    if isinstance(first, bool):
        return first or second
    if isinstance(first, int | list | Counter):
        return first + second
    if isinstance(first, set):
        return first | second
    if isinstance(first, dict):
        return second | first | {key: _merged(first[key], second[key]) for key in first.keys() & second.keys()}
    return first  # a name, or the first cell that raised a doubt
