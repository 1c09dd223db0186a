"""The part of a Cholesky factorisation that matrix products can't do: one small block on the diagonal."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.jit.compiled import kernel


@kernel
def inverse_factor(block: Array) -> Array:
    """L⁻¹, where L Lᵀ = block. It is empty unless the block is positive definite."""
    lower, inverse = np.zeros_like(block), np.zeros_like(block)
    for i in range(len(block)):
        row, line = lower[i], inverse[i]
        for j in range(i + 1):
            other, known = lower[j], 0.0
            for k in range(j):
                known += row[k] * other[k]
            if j < i:
                row[j] = (block[i, j] - known) * inverse[j, j]
            elif not 0 < block[i, i] - known < math.inf:
                return inverse[:0]
            else:
                line[i] = 1 / math.sqrt(block[i, i] - known)
        for j in range(i):
            other, factor = inverse[j], row[j] * line[i]
            for k in range(j + 1):
                line[k] -= factor * other[k]
    return inverse
