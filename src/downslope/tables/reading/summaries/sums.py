"""Rows that hold the sums of other rows, though no label says so."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array

CERTAIN, DOUBTFUL = 5, 3  # digits that add up, over all columns; in one column alone, 4 are certain too
LARGEST_GROUP = 1000  # rows


class Finding(NamedTuple):
    rows: Array
    columns: list[int]
    certain: bool


def close(cells: Array | float, values: Array | float) -> Array:
    """To three digits, since each cell of a table may have been rounded."""
    return np.abs(cells - values) <= 1e-3 * np.abs(values)


def _step(values: Array) -> float:
    """The place of the last digit that the values use: 0.01 for 1.25, and 100 for 200 and 1,500."""
    steps = 10.0 ** (np.floor(np.log10(np.abs(values).max())) - np.arange(12))
    units = values[:100, None] / steps
    return min(steps[(np.abs(units - units.round()) < 1e-4).all(axis=0)][:1], default=steps[-1])


def shows(cell: float, value: float) -> bool:
    """Whether the cell is the value, as far as its decimals go."""
    if not abs(cell) > 0:
        return False
    return bool(close(cell, value)) or abs(cell - value) <= 0.501 * (step := _step(np.array([cell]))) < 0.5 > step


def _digits(row: Array, others: Array, fewest: int = 3) -> dict[int, int]:
    """By column, how many of the row's digits are those of the others' sum. Columns in proportion count once."""
    totals, largest = np.nansum(others, axis=0), np.fmax.reduce(np.abs(others), axis=0)
    digits: dict[float, tuple[int, int]] = {}
    for column in np.flatnonzero(close(row, totals) & (row != 0)):
        values, height = others[:, column], abs(row[column]) / largest[column]
        values = values[np.abs(values) > 0]
        if len(values) >= fewest and np.ptp(values) > 0 and abs(height - 2) > 0.001:  # 1, 1, 2, 4, 8 only doubles
            width = max(_step(values), 2 * abs(row[column] - totals[column]))
            found = int(np.log10(abs(row[column]) / width) + 1e-9) + 1, int(column)
            digits[round(height, 9)] = max(found, digits.get(round(height, 9), found))
    return {column: n for n, column in digits.values()} if max(digits, default=0) > 1 else {}  # a sum stands out


def _subtotals(matrix: Array) -> tuple[list[int], dict[int, int]]:
    """Rows that each hold the sums of those since the last one, in two columns or more, to the very end."""
    ends, digits = [-1], dict[int, int]()
    while (start := ends[-1] + 1) < len(matrix):
        for size in (30, LARGEST_GROUP) if start else (LARGEST_GROUP,):  # where there are groups, most are small
            window = matrix[start : start + size]
            adds_up = close(window[2:], np.nancumsum(window, axis=0)[1:-1]) & (window[2:] != 0)
            rows = np.flatnonzero(adds_up.sum(axis=1) > 1)[:5] + 2
            if found := next(((row, d) for row in rows if len(d := _digits(window[row], window[:row], 2)) > 1), None):
                break
        else:
            return [], {}
        ends.append(start + found[0])
        digits |= {column: n + digits.get(column, 0) for column, n in found[1].items() if n > 1}
    return (ends[1:], digits) if len(np.unique(matrix[ends[1:]], axis=0)) > 1 else ([], {})


def _of_neighbours(matrix: Array) -> tuple[int, dict[int, int]]:
    """Whether the first row sums a run of rows, as a union does its members, and how many rows tower over that run."""
    for n_large in range(1, min(5, len(matrix) - 3)):
        rest = matrix[n_large : n_large + LARGEST_GROUP]
        towering = np.abs(matrix[:n_large]).min(axis=0) > np.fmax.reduce(np.abs(rest), axis=0)
        if n_large == 1 and not (np.abs(matrix[0]) > np.abs(rest[0])).any():
            break
        for end in np.flatnonzero((close(matrix[0], np.nancumsum(rest, axis=0)) & towering).sum(axis=1) > 1)[:1]:
            if len(digits := _digits(matrix[0], rest[: end + 1])) > 1 and min(digits.values()) >= DOUBTFUL:
                return n_large, digits
    return 0, {}


def sums_in(matrix: Array) -> Iterator[Finding]:
    """Subtotals first, and then what stands at either end of the rows that are left."""
    rows = np.flatnonzero(~np.isnan(matrix).all(axis=1))
    matrix = matrix if len(rows) == len(matrix) else matrix[rows]
    if len(rows) > 5 and matrix.shape[1] > 1:
        for some in np.s_[:, 1:, :-1, ::-1, :0:-1, -2::-1]:  # below their groups or above, perhaps beside a grand total
            ends, digits = _subtotals(matrix[some])
            if sum(digits.values()) >= DOUBTFUL:
                others = ~np.isin(rows, rows[some][ends])
                yield Finding(rows[~others], list(digits), sum(digits.values()) >= CERTAIN)
                matrix, rows = matrix[others], rows[others]
                break
    for way in (-1, 1) if len(rows) > 3 else ():
        digits = _digits(matrix[::way][0], matrix[::way][1:])
        n_digits, several = sum(digits.values()), len(rows) > 4  # 1, 2, 3, 6 is an ordinary series
        certain = n_digits >= CERTAIN or (several and CERTAIN - 1 in digits.values())
        if certain or (several and (n_digits >= DOUBTFUL or len(digits) > 1)):
            yield Finding(rows[::way][:1], list(digits), certain)
        elif matrix.shape[1] > 1 and (found := _of_neighbours(matrix[::way]))[0]:
            yield Finding(np.sort(rows[::way][: found[0]]), list(found[1]), False)
