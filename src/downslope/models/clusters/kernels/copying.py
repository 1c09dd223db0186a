"""Making a small copy of rows: in single precision, and with equal rows as one."""

import numpy as np

from downslope.arrays import Array
from downslope.jit.compiled import bare_kernel


@bare_kernel
def in_singles(X: Array, stretch: Array, origin: Array, copy: Array) -> None:
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            copy[i, j] = X[i, j] * stretch[j] - origin[j]


def merge_in_place(X: Array, weights: Array) -> int:
    """Move the distinct rows that have weight to the front, with their summed weights. Returns their number."""
    table = np.zeros(2 ** (2 * len(X) - 1).bit_length(), np.uint32)  # a row's place + 1, or 0
    factors = np.random.default_rng(0).integers(2**64, size=X.shape[1] + 1, dtype=np.uint64) | 1
    return _merge(X.view(np.uint32), weights, table, factors)


@bare_kernel
def _merge(bits: Array, weights: Array, table: Array, factors: Array) -> int:
    n_rows, n_columns = bits.shape
    last, n_distinct = np.uint64(len(table) - 1), 0
    for row in range(n_rows):
        if not weights[row]:
            continue
        code = np.uint64(0)
        for j in range(n_columns):
            code += bits[row, j] * factors[j + 1]
        slot = (code ^ (code >> np.uint64(32))) * factors[1] >> np.uint64(32) & last
        while table[slot]:
            other, differences = np.int64(table[slot]) - 1, 0
            for j in range(n_columns):
                differences |= bits[row, j] ^ bits[other, j]
            if not differences:
                weights[other] += weights[row]
                break
            slot = (slot + np.uint64(1)) & last
        else:
            if n_distinct < row:
                for j in range(n_columns):
                    bits[n_distinct, j] = bits[row, j]
                weights[n_distinct] = weights[row]
            n_distinct += 1
            table[slot] = n_distinct
    return n_distinct
