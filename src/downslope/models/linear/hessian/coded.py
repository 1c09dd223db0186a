"""The sum of h z zᵀ for a coded X. A row with k entries adds k² terms, however many levels there are."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.jit.twins import kernel_or_twin
from downslope.models.linear import policy
from downslope.models.linear.data.partition import Partition
from downslope.models.linear.hessian.arrow import Arrow
from downslope.rows.coded import Coded, level_sums

Part = tuple[Array, Array, Matrix]  # of a larger matrix: the rows and the columns that it adds to, and its values


def coded_gram(Z: Coded, h: Array, partition: Partition) -> Arrow:
    of_numbers, of_lines = _number_sums(Z, h)
    (n_blocks, size), n_border = partition.places.shape, len(partition.border)
    numbers = partition.positions[np.append(Z.layout.numbers, Z.shape[1])]
    dense = n_blocks * size * n_border <= policy.MOST_IN_COUPLING or n_border == len(numbers)

    # `blocks` and `border` get each pair of columns once, and so each square by half. Their transposes bring the rest.
    blocks, border = np.zeros((n_blocks * size, size)), np.zeros((n_border, n_border))
    border[np.ix_(numbers, numbers)] = of_numbers / 2
    couplings: list[Part] = []
    for (first, width, codes, values), sums in zip(Z.lines(), of_lines, strict=True):
        own = partition.positions[first : first + width]
        squares = sums[1:, -1] if values is None else level_sums(codes, h * values**2, width)
        if partition.in_blocks[first]:
            blocks[own, own % size] += squares / 2
            couplings.append((own, numbers, sums[1:]))
        else:
            border[own, own] += squares / 2
            border[own[:, None], numbers] += sums[1:]

    blocks_first = sorted(Z.lines(), key=lambda line: not partition.in_blocks[line[0]])
    for (first, width, codes, values), (other, other_width, other_codes, other_values) in combinations(blocks_first, 2):
        own, others = partition.positions[first : first + width], partition.positions[other : other + other_width]
        factors = h if values is None else h * values
        factors = factors if other_values is None else factors * other_values
        if partition.in_blocks[other]:  # then both entries of a row lie in the same block
            rows, columns = _recoded(codes, own), _recoded(other_codes, others % size)
            blocks += _pair_sums(Z, rows, columns, factors, blocks.shape)
        elif partition.in_blocks[first]:
            couplings.append((own, others, _pair_sums(Z, codes, other_codes, factors, (width, other_width), dense)))
        else:
            sums = _pair_sums(Z, codes, other_codes, factors, (width, other_width))
            border[own[0] : own[0] + width, others[0] : others[0] + other_width] += sums

    stack = blocks.reshape(n_blocks, size, size)
    coupling = _assembled(couplings, (n_blocks * size, n_border), dense, Z.compiled)
    return Arrow(partition, stack + stack.mT, coupling, border + border.T)


def block_of_each_row(Z: Coded, partition: Partition) -> Array:
    """As a code: 0 for a row that has entries in the border alone."""
    blocks = partition.positions // partition.places.shape[1]
    lines = (line for line in Z.lines() if partition.in_blocks[line[0]])
    return np.max([_recoded(codes, blocks[first : first + width]) for first, width, codes, _ in lines], axis=0)


def _recoded(codes: Array, places: Array) -> Array:
    """Codes for the places that these codes pick. 0 stays 0."""
    return np.append(0, places + 1).astype(np.uint32).take(codes)


def _number_sums(Z: Coded, h: Array) -> tuple[Array, list[Array]]:
    """With z the numbers and then 1: the sum of h z zᵀ, and for each line and code that of h z times the entry."""
    if Z.compiled:
        from downslope.models.linear.kernels import coded as kernels

        return kernel_or_twin(lambda: kernels.number_sums(Z, h), lambda: _number_sums(replace(Z, compiled=False), h))
    numbers = np.vstack([Z.shifted_numbers(), np.ones(len(h))])
    factors = numbers * h
    return factors @ numbers.T, [
        np.transpose([np.bincount(codes, line if values is None else line * values, width + 1) for line in factors])
        for _, width, codes, values in Z.lines()
    ]


def _pair_sums(
    Z: Coded, left: Array, right: Array, factors: Array, shape: tuple[int, ...], dense: bool = True
) -> Matrix:
    """The sum of the factors for each pair of codes other than 0."""
    if not dense:
        from scipy.sparse import coo_array

        both = np.flatnonzero((left > 0) & (right > 0))
        return coo_array((factors[both], (left[both].view(np.int32) - 1, right[both].view(np.int32) - 1)), shape)
    height, width = shape[0] + 1, shape[1] + 1
    if Z.compiled:
        from downslope.models.linear.kernels import coded as kernels

        return kernel_or_twin(
            lambda: kernels.pair_sums(left, right, factors, (height, width))[1:, 1:],
            lambda: _pair_sums(replace(Z, compiled=False), left, right, factors, shape),
        )
    return np.bincount(left.astype(np.intp) * width + right, factors, height * width).reshape(height, width)[1:, 1:]


def _assembled(parts: list[Part], shape: tuple[int, int], dense: bool, compiled: bool) -> Matrix:
    if dense:
        whole = np.zeros(shape)
        for rows, columns, part in parts:
            whole.reshape(-1)[(rows[:, None] * shape[1] + columns).ravel()] += part.ravel()
        return whole
    from scipy.sparse import coo_array, csr_array

    entries = []
    for rows, columns, part in parts:
        part = part if is_sparse(part) else coo_array(part)
        entries.append((part.data, rows.astype(np.int32)[part.row], columns.astype(np.int32)[part.col]))
    data, rows, columns = map(np.concatenate, zip(*entries, strict=True))

    def by_scipy() -> Matrix:
        return coo_array((data, (rows, columns)), shape).tocsr()

    if not compiled:
        return by_scipy()
    from downslope.models.linear.kernels import coded as kernels

    return kernel_or_twin(lambda: csr_array(kernels.by_rows(data, rows, columns, shape), shape), by_scipy)
