"""Delimited text, as chunks of text cells.

`head` finds the separator and the layout from the first lines. `reader` then takes the file a block at a time: it
mends `dittos` and `comments`, and hands the block to `polars_parser` or, if anything is irregular, to `csv_parser`.
"""

from downslope.tables.reading.sources.delimited.reader import read_delimited

__all__ = ["read_delimited"]
