"""Each kind of file or data frame, read as chunks of rows."""

from downslope.tables.reading.sources.paths import files_of
from downslope.tables.reading.sources.source import Progress, Source, prefetch

__all__ = ["Progress", "Source", "files_of", "prefetch"]
