"""Opening a table for a fit: on this machine, or on the workers of a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from downslope.dialect import named
from downslope.errors import InputError
from downslope.options.table import TableLike
from downslope.rows import single_threaded_blas
from downslope.tables.options import Options
from downslope.tables.prepare.prepared import Prepared
from downslope.tables.prepare.sharing import PreparedShare, read_shares
from downslope.tables.reading.sources import Progress, Source
from downslope.tables.reading.table import shelf_for


@contextmanager
def prepare(table: TableLike, options: Options, progress: Progress | None = None) -> Iterator[Prepared]:
    """The rows may live in a temporary file or on workers, so they last only as long as this block."""
    progress = None if options.scheduler else progress  # the workers' reading isn't followed
    with single_threaded_blas(), Source(table, options.reading, options.wanted, progress) as source:
        if options.scheduler is None:
            with shelf_for(source) as shelf:
                if options.chooses_kind:
                    yield PreparedShare(read_shares(source, shelf, [options])[0], options)
                else:
                    yield Prepared(source, shelf, options)
        elif find_spec("distributed") is None:
            raise InputError(f"{named('scheduler')} needs Dask. Install downslope with its dask extra.")
        else:
            from downslope.tables.distributed import prepare_on_cluster

            with prepare_on_cluster(source, options) as prepared:
                yield prepared
        source.check_unchanged()
