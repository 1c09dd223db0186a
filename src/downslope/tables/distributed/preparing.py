"""From files to rows that stay on the workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter

from downslope.errors import InputError
from downslope.rows import Block, Rows, stack
from downslope.rows.cluster import ClusterRows, connected, keep, later, refuse_batches
from downslope.rows.disk import Shelf
from downslope.tables.design.encoding import Encoder
from downslope.tables.design.selection import Selection
from downslope.tables.distributed.selection import ClusterSelection
from downslope.tables.distributed.table import ClusterTable
from downslope.tables.options import Options
from downslope.tables.prepare.prepared import Prepared
from downslope.tables.reading.sources import Source


@contextmanager
def prepare_on_cluster(source: Source, options: Options) -> Iterator[Prepared]:
    refuse_batches(options.family.needs_batches, options.settings.batch_size)
    if not source.files or not all(path.is_file() for path in source.files):
        raise InputError(
            "--scheduler is for files that the workers can read, such as 'data/*.parquet'. For a Dask array or "
            "data frame, use an estimator such as downslope.LinearRegression."
        )
    assert options.scheduler is not None
    with connected(options.scheduler):
        yield _PreparedOnCluster(source, Shelf(), options)


class _PreparedOnCluster(Prepared):
    selection: ClusterSelection

    def _open(self, source: Source, shelf: Shelf) -> None:
        table = ClusterTable(source, shelf, self._choose_columns)
        self.table, self.selection = table, table.selection

    def encode(self, shelf: Shelf) -> None:
        super().encode(shelf)
        may_have_folds = self.options.cv or self.options.interval or self.rows.n_columns >= self.rows.n_rows
        if not may_have_folds:
            self.selection.shares = []  # lets the workers drop the parsed files

    def _gathered(self, encoder: Encoder, use: int, shelf: Shelf) -> Rows:
        """A partition for each file."""
        design, sizes = self.design, [digest.counts[use] for digest in self.selection.digests]
        blocks = [block for block, size in zip(self.selection.each(_encoded, encoder, use), sizes, strict=True) if size]
        parts = keep([[later(itemgetter(i))(block) for i in range(len(Block._fields))] for block in blocks])
        n_values = sum(sizes) * design.stored_width
        partitions = [Block(*of_file) for of_file in parts]
        layout, sizes = design.layout if design.coded else None, list(filter(None, sizes))
        return ClusterRows(partitions, sizes, len(design.names), n_values, design.sparse or bool(layout), layout)


def _encoded(selection: Selection, encoder: Encoder, use: int) -> Block:
    return stack([block for rows in selection.rows(use) for block in encoder.blocks(*rows)])
