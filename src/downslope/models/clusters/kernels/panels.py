"""Squared distances in single precision, from 32 rows to four centres at a time, without leaving the registers.

A panel is those rows turned on their side: (columns, 32). Subtracting before squaring keeps the digits that a matrix
product would cancel.
"""

from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.jit.compiled import inner
from downslope.jit.lanes import aligned_zeros
from downslope.jit.simd import in_order, store, tagged
from downslope.jit.singles import SINGLES, load_all, repeat, repeat_from

PANEL, GROUP = 2 * SINGLES, 4


def singles(n_lines: int, width: int) -> Array:
    return aligned_zeros((n_lines, width), np.float32)


def in_groups(centres: Array) -> tuple[Array, int]:
    """The centres, with infinitely far ones to fill the last group; and the bits that a centre's number takes."""
    n_centres, n_columns = centres.shape
    filled = singles(n_centres + -n_centres % GROUP, n_columns)
    filled[:n_centres] = centres
    filled[n_centres:] = np.inf
    return filled, 2 ** (len(filled) - 1).bit_length() - 1


@inner
def to_group(panels: Array, place: int, centres: Array, first: int) -> Any:
    """From the panel at `place` to four centres: for its upper rows, and for its lower rows."""
    n_columns = centres.shape[1]
    a = b = c = d = e = f = g = h = repeat(0.0)
    for j in range(n_columns):
        upper, lower = load_all(panels, place + j * PANEL), load_all(panels, place + j * PANEL + SINGLES)
        at = first * n_columns + j
        a, e = _add_squares(a, e, upper, lower, repeat_from(centres, at))
        b, f = _add_squares(b, f, upper, lower, repeat_from(centres, at + n_columns))
        c, g = _add_squares(c, g, upper, lower, repeat_from(centres, at + 2 * n_columns))
        d, h = _add_squares(d, h, upper, lower, repeat_from(centres, at + 3 * n_columns))
    return (a, b, c, d), (e, f, g, h)


@inner
def _add_squares(upper_sum: Any, lower_sum: Any, upper: Any, lower: Any, centre: Any) -> Any:
    upper, lower = upper - centre, lower - centre
    return upper_sum + upper * upper, lower_sum + lower * lower


@inner
def rank_centres(panel: Array, centres: Array, mask: int, ranked: Array, n_ranks: int) -> None:
    """Fill `ranked`, (n_ranks, 32), with each row's 2 or 4 lowest distances. Their last bits number the centres."""
    none = repeat(np.nan)
    upper = lower = (none, none, none, none)
    for first in range(0, len(centres), GROUP):
        to_upper, to_lower = to_group(panel, 0, centres, first)
        upper, lower = _admit_group(upper, to_upper, mask, first), _admit_group(lower, to_lower, mask, first)
    _store_rank(ranked, 0, upper[0], lower[0])
    _store_rank(ranked, 1, upper[1], lower[1])
    if n_ranks > 2:
        _store_rank(ranked, 2, upper[2], lower[2])
        _store_rank(ranked, 3, upper[3], lower[3])


@inner
def tag_of(distance: float, mask: int) -> int:
    """The centre whose number a ranked distance carries."""
    return np.float32(distance).view(np.int32) & mask  # type: ignore[return-value]


@inner
def _admit_group(lowest: Any, distances: Any, mask: int, first: int) -> Any:
    lowest = _admit(lowest, tagged(distances[0], mask, first))
    lowest = _admit(lowest, tagged(distances[1], mask, first + 1))
    lowest = _admit(lowest, tagged(distances[2], mask, first + 2))
    return _admit(lowest, tagged(distances[3], mask, first + 3))


@inner
def _admit(lowest: Any, new: Any) -> Any:
    """A step of insertion sort."""
    first, new = in_order(lowest[0], new)
    second, new = in_order(lowest[1], new)
    third, new = in_order(lowest[2], new)
    return first, second, third, in_order(lowest[3], new)[0]


@inner
def _store_rank(ranked: Array, rank: int, upper: Any, lower: Any) -> None:
    store(ranked, rank * PANEL, upper)
    store(ranked, rank * PANEL + SINGLES, lower)
