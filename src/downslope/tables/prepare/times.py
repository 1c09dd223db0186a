"""When each fitted row was observed."""

import numpy as np

from downslope.arrays import Array
from downslope.tables.design.selection import Selection


def times_of(selection: Selection, name: str) -> Array:
    """A row with no date takes that of the row before it: the column may be no input, so its gaps drop no rows."""
    times = np.concatenate(selection.ask_each_shard(_with_gaps, name))
    known = np.flatnonzero(~np.isnan(times))
    if len(known) in (0, len(times)):
        return np.nan_to_num(times)
    latest = np.searchsorted(known, np.arange(len(times)), side="right") - 1
    return times[known[np.maximum(latest, 0)]]


def _with_gaps(selection: Selection, _: int, name: str) -> Array:
    parts = [part.column(name, rows) for part, rows in selection.rows()]
    return np.concatenate([np.empty(0), *parts])
