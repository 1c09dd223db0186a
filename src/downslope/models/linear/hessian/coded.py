"""The sum of h z zᵀ for a coded X. A row with k entries adds k² terms, however many levels there are."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.models.linear import policy
from downslope.rows.coded import Coded, level_sums


@dataclass(frozen=True, eq=False)
class Arrow:
    """A symmetric matrix whose block for one category's `levels` is diagonal."""

    levels: range
    diagonal: Array
    coupling: Matrix  # levels by the other columns; sparse where that is large
    rest: Array
    taken: Array | None = None  # couplingᵀ diagonal⁻¹ coupling, where that is known: what elimination takes from `rest`

    def __len__(self) -> int:
        return len(self.levels) + len(self.rest)

    def __add__(self, other: "Arrow") -> "Arrow":
        return Arrow(
            self.levels, self.diagonal + other.diagonal, self.coupling + other.coupling, self.rest + other.rest
        )

    def __mul__(self, factor: float) -> "Arrow":
        taken = None if self.taken is None else self.taken * factor
        return Arrow(self.levels, self.diagonal * factor, self.coupling * factor, self.rest * factor, taken)

    def __truediv__(self, divisor: float) -> "Arrow":
        return self * (1 / divisor)

    def split(self, vector: Array) -> tuple[Array, Array]:
        """Its part for the levels, and its part for the rest."""
        first, end = self.levels.start, self.levels.stop
        return vector[first:end], np.concatenate([vector[:first], vector[end:]])

    def joined(self, of_levels: Array, of_rest: Array) -> Array:
        return np.concatenate([of_rest[: self.levels.start], of_levels, of_rest[self.levels.start :]])

    def __matmul__(self, vector: Array) -> Array:
        of_levels, of_rest = self.split(vector)
        return self.joined(
            (self.diagonal * of_levels.T).T + self.coupling @ of_rest, self.coupling.T @ of_levels + self.rest @ of_rest
        )


def coded_gram(Z: Coded, h: Array, levels: range) -> Arrow:
    """`levels` may be empty."""
    of_numbers, of_lines = _number_sums(Z, h)
    size, count = Z.shape[1] + 1 - len(levels), len(levels)

    def place(column: Any) -> Any:
        return column - count * (column >= levels.stop)

    numbers = place(np.append(Z.layout.numbers, Z.shape[1]))
    rest, diagonal, couplings = np.zeros((size, size)), np.zeros(count), []  # `rest` gets each pair of columns once
    rest[np.ix_(numbers, numbers)] = of_numbers / 2
    lines = Z.lines()
    for (first, width, codes, values), sums in zip(lines, of_lines, strict=True):
        squares = sums[1:, -1] if values is None else level_sums(codes, h * values**2, width)
        if first in levels:
            diagonal, couplings = squares, [(numbers, sums[1:])]
        else:
            own = np.arange(width) + place(first)
            rest[own[:, None], numbers] += sums[1:]
            rest[own, own] += squares / 2
    dense = count * size <= policy.MOST_IN_COUPLING
    for pair in combinations(lines, 2):
        (first, width, codes, values), (other, other_width, other_codes, other_values) = sorted(
            pair, key=lambda line: line[0] not in levels
        )
        factors = h if values is None else h * values
        factors = factors if other_values is None else factors * other_values
        sums = _pair_sums(Z, codes, other_codes, factors, (width + 1, other_width + 1), dense or first not in levels)
        if first in levels:
            couplings.append((np.arange(other_width) + place(other), sums))
        else:
            rest[place(first) : place(first) + width, place(other) : place(other) + other_width] += sums
    return Arrow(levels, diagonal, _side_by_side(couplings, (count, size), dense, Z.compiled), rest + rest.T)


def _number_sums(Z: Coded, h: Array) -> tuple[Array, list[Array]]:
    """With z the numbers and then 1: the sum of h z zᵀ, and for each line and code that of h z times the entry."""
    if Z.compiled:
        from downslope.models.linear.kernels import coded as kernels

        return kernels.number_sums(Z, h)
    numbers = np.vstack([Z.shifted_numbers(), np.ones(len(h))])
    factors = numbers * h
    return factors @ numbers.T, [
        np.transpose([np.bincount(codes, line if values is None else line * values, width + 1) for line in factors])
        for _, width, codes, values in Z.lines()
    ]


def _pair_sums(Z: Coded, left: Array, right: Array, factors: Array, shape: tuple[int, int], dense: bool) -> Matrix:
    """The sum of the factors for each pair of codes other than 0."""
    if not dense:
        from scipy.sparse import coo_array

        both = np.flatnonzero((left > 0) & (right > 0))
        places = (left[both].view(np.int32) - 1, right[both].view(np.int32) - 1)
        return coo_array((factors[both], places), (shape[0] - 1, shape[1] - 1))
    if Z.compiled:
        from downslope.models.linear.kernels import coded as kernels

        return kernels.pair_sums(left, right, factors, shape)[1:, 1:]
    return np.bincount(left.astype(np.intp) * shape[1] + right, factors, shape[0] * shape[1]).reshape(shape)[1:, 1:]


def _side_by_side(parts: list[tuple[Array, Matrix]], shape: tuple[int, int], dense: bool, compiled: bool) -> Matrix:
    """Each part with the columns that it adds to."""
    if dense:
        whole = np.zeros(shape)
        for columns, part in parts:
            whole[:, columns] += part
        return whole
    from scipy.sparse import coo_array, csr_array

    entries = [(columns.astype(np.int32), part if is_sparse(part) else coo_array(part)) for columns, part in parts]
    each = zip(*((part.data, part.row, own[part.col]) for own, part in entries), strict=True)
    data, rows, places = map(np.concatenate, each)
    if not compiled:
        return coo_array((data, (rows, places)), shape).tocsr()
    from downslope.models.linear.kernels import coded as kernels

    return csr_array(kernels.by_rows(data, rows, places, shape), shape)
