"""The table that the workers' shards make together. Only the start of the first file is read here."""

import copy
from collections.abc import Set
from contextlib import closing
from dataclasses import dataclass
from functools import partial, reduce

import polars as pl

from downslope.caching import cached_property
from downslope.rows.cluster import Later, combined, fetch, keep, later
from downslope.rows.disk import Shelf
from downslope.tables.distributed.selection import ClusterSelection
from downslope.tables.distributed.shards import ReadPlan, ScannedShard, Shard
from downslope.tables.reading.columns import Column
from downslope.tables.reading.inference.infer import infer_kind
from downslope.tables.reading.inference.levels import add_tallies
from downslope.tables.reading.inference.scan import Scan
from downslope.tables.reading.scanning import ChooseColumns, make_request
from downslope.tables.reading.sources import Source
from downslope.tables.reading.strays import Strays
from downslope.tables.reading.table import Table, scan_and_infer


@dataclass
class ClusterTable(Table):
    """It has no parts of its own."""

    strays_by_shard: list[dict[str, Strays]]

    def strays(self, name: str) -> Strays | None:
        found = [strays[name] for strays in self.strays_by_shard if name in strays]
        return reduce(Strays.followed_by, found) if found else None


@dataclass
class _ClusterScan(Scan):
    shards: list[Later]

    def tally(self, name: str) -> pl.DataFrame:
        return self._tallies[name]

    @cached_property
    def _tallies(self) -> dict[str, pl.DataFrame]:
        """Of every category at once, which takes one round."""
        names = [name for name, profile in self.profiles.items() if infer_kind(profile, self.request) == "category"]
        tallies = list(map(later(_tallies_of, names), self.shards))
        return dict(zip(names, combined(_add_by_column, tallies), strict=True))


def read_on_cluster(source: Source, shelf: Shelf, choose: ChooseColumns) -> tuple[ClusterTable, ClusterSelection]:
    scan, columns, notes = scan_and_infer(partial(_scan_files, source, choose))
    selection = ClusterSelection(list(map(later(_converted, columns), scan.shards)))
    origins = [shard.origin for shard in selection.statistics]
    strays = [shard.strays for shard in selection.statistics]
    table = ClusterTable(source, scan.names, scan.request, scan.profiles, origins, columns, notes, [], shelf, strays)
    return table, selection


def _scan_files(source: Source, choose: ChooseColumns, kept_as_text: Set[str]) -> _ClusterScan:
    with closing(source.chunks()) as chunks:
        names, request, _ = make_request(source, chunks, choose)
    plan = ReadPlan(names, request, kept_as_text, source.reading, source.wanted, len(source.files) > 1)
    shards = keep([later(ScannedShard, plan, path.resolve(), str(path))() for path in source.files])
    first, *others = fetch([later(ScannedShard.findings)(shard, i == 0) for i, shard in enumerate(shards)])
    profiles = copy.deepcopy(first.profiles)
    for scan in others:
        for name, profile in profiles.items():
            profile.add_profile(scan.profiles[name])
    origins = [scan.origins[0] for scan in (first, *others)]
    return _ClusterScan(source, names, request, profiles, origins, [], first.first_rows, shards)


def _converted(columns: dict[str, Column], shard: ScannedShard) -> Shard:
    return shard.converted(columns)


def _tallies_of(names: list[str], shard: ScannedShard) -> list[pl.DataFrame]:
    return [shard.scan.tally(name) for name in names]


def _add_by_column(tallies: list[list[pl.DataFrame]]) -> list[pl.DataFrame]:
    return [add_tallies(of_column) for of_column in zip(*tallies, strict=True)]
