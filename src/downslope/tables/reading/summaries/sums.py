"""Rows that hold the sums of other rows, though no label says so. The evidence is how many digits add up."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from downslope.arrays import EPSILON, Array

CERTAIN = 5  # digits, over all columns
CERTAIN_IN_ONE_COLUMN = 4
DOUBTFUL = 3
SMALL_GROUP = 30  # rows
LARGEST_GROUP = 1000
MOST_TOWERING = 4  # rows
ROUNDING = 1e-3  # three digits must agree, since each cell of a table may have been rounded
Digits = dict[int, int]  # by column, how many add up


class SumRows(NamedTuple):
    rows: Array
    columns: list[int]
    is_certain: bool


def is_close(numbers: Array | float, values: Array | float) -> Array:
    return np.abs(numbers - values) <= ROUNDING * np.abs(values)


def shows(number: float, value: float) -> bool:
    """Whether a cell's number is the value, as far as its decimals go."""
    if not abs(number) > 0:
        return False
    if is_close(number, value):
        return True
    step = _last_place(np.array([number]))
    return bool(step < 0.5 and abs(number - value) <= 0.501 * step)


def sums_in(matrix: Array) -> Iterator[SumRows]:
    """Subtotals first, and then what stands at either end of the rows that are left."""
    rows = np.arange(len(matrix))
    if np.count_nonzero(np.isnan(matrix[:, 0])):
        rows = rows[~np.isnan(matrix).all(axis=1)]
        matrix = matrix[rows]
    if subtotals := _subtotals(matrix):
        yield subtotals._replace(rows=rows[subtotals.rows])
        matrix = np.delete(matrix, subtotals.rows, axis=0)
        rows = np.delete(rows, subtotals.rows)
    if len(rows) > 3:
        for direction in (-1, 1):
            if found := _sums_at_top(matrix[::direction]):
                yield found._replace(rows=np.sort(rows[::direction][found.rows]))


def _gaps_as_zeros(values: Array) -> Array:
    gaps = np.isnan(values)
    return np.where(gaps, 0.0, values) if np.count_nonzero(gaps) else values


def _last_place(values: Array) -> float:
    """The place of the last digit that the values use: 0.01 for 1.25, and 100 for 200 and 1,500."""
    steps = 10.0 ** (np.floor(np.log10(np.abs(values).max())) - np.arange(12))
    multiples = values[:100, None] / steps
    dividing = steps[(np.abs(multiples - multiples.round()) < 1e-4).all(axis=0)]
    return dividing[0] if len(dividing) else steps[-1]


def _digits(row: Array, others: Array, fewest_terms: int = 3) -> Digits:
    """How many of the row's digits are those of the others' sum. Columns in proportion count once."""
    totals = _gaps_as_zeros(others).sum(axis=0)
    best_by_ratio: dict[float, tuple[int, int]] = {}  # the digits and their column, by the sum over its largest term
    for column in np.flatnonzero(is_close(row, totals) & (row != 0)):
        terms = others[:, column]
        terms = terms[np.abs(terms) > 0]
        ratio = abs(row[column]) / np.abs(terms).max(initial=0.0)
        if len(terms) >= fewest_terms and np.ptp(terms) > 0 and abs(ratio - 2) > 0.001:  # 1, 1, 2, 4, 8 only doubles
            resolution = max(_last_place(terms), 2 * abs(row[column] - totals[column]))
            found = int(np.log10(abs(row[column]) / resolution) + 1e-9) + 1, int(column)
            ratio = round(ratio, 9)
            best_by_ratio[ratio] = max(found, best_by_ratio.get(ratio, found))
    if max(best_by_ratio, default=0) <= 1:  # a sum stands out
        return {}
    return {column: n_digits for n_digits, column in best_by_ratio.values()}


def _subtotals(matrix: Array) -> SumRows | None:
    if len(matrix) <= 5 or matrix.shape[1] < 2:
        return None
    # The last group's sum is at either end, or next to a grand total there. Most tables have none at all.
    ends = _gaps_as_zeros(np.array([matrix[: LARGEST_GROUP + 1].T, matrix[::-1][: LARGEST_GROUP + 1].T]))
    if len(matrix) > 10 * SMALL_GROUP and _runs_are_short(ends):
        ends = ends[..., :SMALL_GROUP]
    (top, below_top), (foot, above_foot) = _sum_their_neighbours(ends)
    ways = np.s_[:, 1:, :-1, ::-1, :0:-1, -2::-1]
    for some in compress(ways, [foot, foot, above_foot, top, below_top, top]):
        group_ends, digits = _group_ends(matrix[some])
        if sum(digits.values()) >= DOUBTFUL:
            rows = np.sort(np.arange(len(matrix))[some][group_ends])
            return SumRows(rows, list(digits), sum(digits.values()) >= CERTAIN)
    return None


def _runs_are_short(ends: Array) -> bool:
    """Whether in all columns but one, a small group's total is past the first two rows, and nothing brings it back."""
    is_past = ends[..., 2:SMALL_GROUP].sum(axis=-1) >= 2 * ends[..., :2].max(axis=-1)
    is_open = ~is_past | (ends.min(axis=-1) < 0)
    return max(is_open.sum(axis=1).tolist()) < 2


def _sum_their_neighbours(ends: Array) -> list[list[bool]]:
    """For each end's first two rows, whether two columns hold the sum of a run of rows that follows.

    `ends` has the shape (ends, columns, rows).
    """
    totals, sums = ends.cumsum(axis=-1), ends[..., :2, None]
    misses = totals[..., None, 2:] - (totals[..., :2, None] + sums)
    is_sum = np.abs(misses, out=misses) < 2 * ROUNDING * np.abs(sums)
    is_sum[..., 1, 0] = False  # a run has two rows or more
    if np.count_nonzero(is_sum) < 2:
        return [[False, False]] * len(ends)
    return (is_sum.sum(axis=1, dtype=np.int8) > 1).any(axis=-1).tolist()


def _group_ends(matrix: Array) -> tuple[list[int], Digits]:
    """Rows that each hold the sums of those since the last one, to the very end."""
    ends: list[int] = []
    digits: Digits = {}
    start = 0
    while start < len(matrix):
        found = _first_subtotal(matrix[start : start + SMALL_GROUP]) if ends else None  # most groups are small
        found = found or _first_subtotal(matrix[start : start + LARGEST_GROUP])
        if not found:
            return [], {}
        row, own_digits = found
        ends.append(start + row)
        digits |= {column: n + digits.get(column, 0) for column, n in own_digits.items() if n > 1}
        start += row + 1
    return (ends, digits) if len(np.unique(matrix[ends], axis=0)) > 1 else ([], {})


def _are_sums(numbers: Array, totals: Array) -> Array:
    """For each row, whether two columns or more hold their total, which isn't 0. Rows are the last axis."""
    return (np.abs(numbers / totals - 1) <= ROUNDING + EPSILON).sum(axis=-2, dtype=np.int8) > 1


def _first_subtotal(window: Array) -> tuple[int, Digits] | None:
    """The first row that holds the sums of all above it, in two columns or more."""
    columns = _gaps_as_zeros(window.T)
    for row in np.flatnonzero(_are_sums(columns[:, 2:], columns.cumsum(axis=-1)[:, 1:-1]))[:5] + 2:
        digits = _digits(window[row], window[:row], fewest_terms=2)
        if len(digits) > 1:
            return row, digits
    return None


def _sums_at_top(matrix: Array) -> SumRows | None:
    sizes = np.abs(matrix[:LARGEST_GROUP])
    n_standing_out = np.count_nonzero(sizes[0] > np.fmax.reduce(sizes[MOST_TOWERING:], axis=0, initial=0.0))  # columns
    if not n_standing_out:
        return None
    digits = _digits(matrix[0], matrix[1:])
    n_digits = sum(digits.values())
    is_long = len(matrix) > 4  # 1, 2, 3, 6 is an ordinary series
    is_certain = n_digits >= CERTAIN or (is_long and CERTAIN_IN_ONE_COLUMN in digits.values())
    if is_certain or (is_long and (n_digits >= DOUBTFUL or len(digits) > 1)):
        return SumRows(np.arange(1), list(digits), is_certain)
    return _sums_of_neighbours(matrix) if n_standing_out > 1 else None


def _sums_of_neighbours(matrix: Array) -> SumRows | None:
    """The first rows, if they tower over a run of rows that the very first sums, as a union does its members."""
    for n_large in range(1, min(MOST_TOWERING + 1, len(matrix) - 3)):
        rest = matrix[n_large : n_large + LARGEST_GROUP]
        if n_large == 1 and not (np.abs(matrix[0]) > np.abs(rest[0])).any():
            break
        towers = np.abs(matrix[:n_large]).min(axis=0) > np.fmax.reduce(np.abs(rest), axis=0)
        if np.count_nonzero(towers) < 2:
            continue
        totals = _gaps_as_zeros(rest[:, towers]).cumsum(axis=0)
        ends = np.flatnonzero(is_close(matrix[0, towers], totals).sum(axis=1) > 1)
        digits = _digits(matrix[0], rest[: ends[0] + 1]) if len(ends) else {}
        if len(digits) > 1 and min(digits.values()) >= DOUBTFUL:
            return SumRows(np.arange(n_large), list(digits), is_certain=False)
    return None
