"""Each kind of file or data frame, read as chunks of rows."""

from downslope.tables.reading.sources.source import Progress, Source, files_of, prefetch

__all__ = ["Progress", "Source", "files_of", "prefetch"]
