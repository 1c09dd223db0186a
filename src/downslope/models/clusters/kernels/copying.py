"""Making a small copy of rows: in single precision, and with equal rows as one."""

import numpy as np

from downslope.arrays import Array
from downslope.jit.compiled import kernel


@kernel
def in_singles(X: Array, stretch: Array, origin: Array) -> Array:
    copy = np.empty(X.shape, np.float32)
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            copy[i, j] = X[i, j] * stretch[j] - origin[j]
    return copy


@kernel
def merge_in_place(X: Array, weights: Array) -> int:
    """Move the distinct rows that have weight to the front, with their summed weights. Returns their number."""
    (n_rows, n_columns), bits = X.shape, X.view(np.uint32)
    n_slots = 2
    while n_slots < 2 * n_rows:
        n_slots *= 2
    table, last, n_distinct = np.zeros(n_slots, np.uint32), np.uint64(n_slots - 1), 0  # a row's place + 1, or 0
    factors = np.ones(n_columns + 1, np.uint64)
    for j in range(n_columns):
        factors[j + 1] = (factors[j] ^ (factors[j] >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) | np.uint64(1)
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
