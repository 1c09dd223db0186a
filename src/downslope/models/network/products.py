"""A layer's matrix product: as it is, or shared among threads."""

from collections.abc import Callable

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.rows.threads import map_in_order

Product = Callable[[Matrix, Array], Array]
LEAST_FOR_A_THREAD = 8e6  # multiplications
FEWEST_ROWS = 96  # for a thread, which reads all of the other matrix


def plain_product(inputs: Matrix, matrices: Array) -> Array:
    """`inputs @ matrices`, which SciPy does for one matrix only."""
    if matrices.ndim > 2 and is_sparse(inputs):
        return np.stack([inputs @ one for one in matrices])
    return inputs @ matrices


def shared_product(n_threads: int, inputs: Matrix, matrix: Array) -> Array:
    """The same. Where a large one is cut depends on its size alone, so the number of threads changes no digit."""
    if type(inputs) is not np.ndarray or matrix.ndim > 2:
        return plain_product(inputs, matrix)
    most = int(min(inputs.size * matrix.shape[1] / LEAST_FOR_A_THREAD, len(inputs) / FEWEST_ROWS))
    if most < 2:
        return inputs @ matrix
    result = np.empty((len(inputs), matrix.shape[1]), np.result_type(inputs, matrix))
    run = -(-len(inputs) // 2 ** (most.bit_length() - 1))  # a power of two, so that threads end together

    def multiply(first: int) -> None:
        np.matmul(inputs[first : first + run], matrix, out=result[first : first + run])

    list(map_in_order(multiply, range(0, len(inputs), run), n_threads))
    return result
