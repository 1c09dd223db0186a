"""Vectors of eight float64 numbers, and what else a kernel needs to read rows quickly."""

import numpy as np
from numba import types
from numpy.typing import DTypeLike

from downslope.arrays import Array
from downslope.jit.compiled import inner, kernel
from downslope.jit.simd import extremes, precision, prefetcher, store, total

__all__ = [
    "LANES",
    "aligned_zeros",
    "extremes",
    "fetch_column",
    "load",
    "load_all",
    "minus",
    "prefetch",
    "prefetch_scattered",
    "repeat",
    "repeat_from",
    "store",
    "total",
]

CACHE_LINE = 64  # bytes
LANES, load, load_all, repeat, repeat_from = precision(types.float64)

#: Ask for array[index] to be brought into cache. A place past the end is harmless.
prefetch = prefetcher(3)
#: Only into the second cache, which can wait for more at once. That suits places scattered over memory.
prefetch_scattered = prefetcher(2)


def aligned_zeros(shape: tuple[int, int], dtype: DTypeLike = np.float64) -> Array:
    """From the start of a cache line. A vector that lies across two is slow to read and to add to."""
    n_bytes = shape[0] * shape[1] * np.dtype(dtype).itemsize
    room = np.zeros(n_bytes + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % CACHE_LINE)


@kernel(fastmath=False, forceinline=True)
def minus(value: float, shift: float) -> float:
    """For single numbers. Compiled strictly, so that it can't be reordered past a product and lose its digits."""
    return value - shift


@inner
def fetch_column(flat: Array, stride: int, j: int, n_columns: int, n_rows: int) -> None:
    """While column j is read, ask for a later one. The processor can't foresee runs as short as wide data's."""
    if n_rows < 256 and j + 8 < n_columns:
        for i in range(0, n_rows + LANES, LANES):
            prefetch(flat, (j + 8) * stride + i)
