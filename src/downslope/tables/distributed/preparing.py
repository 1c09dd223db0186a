"""From files to rows that stay on the workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter

from downslope.dialect import named
from downslope.errors import InputError
from downslope.rows import Block, Rows, stack
from downslope.rows.cluster import ClusterRows, connected, keep, later, refuse_batches
from downslope.rows.disk import Shelf
from downslope.tables.design.encoding import Encoder
from downslope.tables.design.selection import Selection
from downslope.tables.distributed.selection import ClusterSelection
from downslope.tables.distributed.table import read_on_cluster
from downslope.tables.options import Options
from downslope.tables.prepare.prepared import Prepared
from downslope.tables.reading.sources import Source


@contextmanager
def prepare_on_cluster(source: Source, options: Options) -> Iterator[Prepared]:
    refuse_batches(options.kind.needs_batches, options.settings.batch_size)
    if not source.files or not all(path.is_file() for path in source.files):
        raise InputError(
            f"{named('scheduler')} is for files that the workers can read, such as 'data/*.parquet'. For a Dask array "
            "or data frame, use an estimator such as downslope.LinearRegression."
        )
    assert options.scheduler is not None
    with connected(options.scheduler):
        yield _PreparedOnCluster(source, Shelf(), options)


class _PreparedOnCluster(Prepared):
    selection: ClusterSelection

    def _open(self, source: Source, shelf: Shelf) -> None:
        self.table, self.selection = read_on_cluster(source, shelf, self._choose_columns)

    def encode(self, shelf: Shelf) -> None:
        super().encode(shelf)
        may_have_folds = self.options.cv or self.options.interval or self.rows.n_columns >= self.rows.n_rows
        if not may_have_folds:
            _ = self.kept_rows  # while the workers have the table
            self.selection.release()

    def _gathered(self, encoder: Encoder, use: int, shelf: Shelf) -> Rows:
        """A partition for each file."""
        design = self.design
        sizes = self.selection.sizes(use)
        blocks = [block for block, size in zip(self.selection.each(_encoded, encoder, use), sizes, strict=True) if size]
        fields = keep([[later(itemgetter(i))(block) for i in range(len(Block._fields))] for block in blocks])
        partitions = [Block(*of_file) for of_file in fields]
        n_values = sum(sizes) * design.stored_width
        layout = design.layout if design.coded else None
        is_sparse = design.sparse or bool(layout)
        return ClusterRows(partitions, list(filter(None, sizes)), len(design.names), n_values, is_sparse, layout)


def _encoded(selection: Selection, encoder: Encoder, use: int) -> Block:
    return stack([block for rows in selection.rows(use) for block in encoder.blocks(*rows)])
