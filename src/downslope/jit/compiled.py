"""When a job is worth compiled kernels, how they are made, and how rows are handed to them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from downslope.arrays import Array, Matrix
from downslope.rows import Block, Rows

#: Below this much work in a pass, NumPy has finished before Numba has loaded.
COMPILED_FROM = 1_000_000
#: Sums may be reordered, which lets them be vectorised. NaN and infinity keep their meaning.
FAST_MATH = {"reassoc", "contract", "nsz"}
_OPTIONS = {"fastmath": FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


def can_compile() -> bool:
    """False under NUMBA_DISABLE_JIT, which leaves all work to NumPy. It loads Numba, so ask it last."""
    import numba

    return not numba.config.DISABLE_JIT


def worth_compiling(rows: Rows, outputs: int = 1) -> bool:
    if rows.layout and rows.layout.implicit:
        return False
    return rows.n_values + 8 * rows.n_rows * outputs >= COMPILED_FROM and can_compile()


def kernel(function: Callable[..., Any] | None = None, **options: bool | set[str]) -> Any:
    """Compile on first use, without the GIL, and keep the result on disk. Importing a kernel loads Numba."""
    if function is None:
        return lambda function: kernel(function, **options)
    import numba

    from downslope.jit.cache import KernelCache

    compiled = numba.njit(**{"nogil": True, **_OPTIONS, **options})(function)
    if can_compile():
        compiled._cache = KernelCache(compiled)
    return compiled


def bare_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that is handed every array, its results and scratch too. Making them takes half the time to compile."""
    return kernel(function, _nrt=False)


def inner(function: Callable[..., Any]) -> Any:
    """A part of a kernel that makes no array. It needn't count references, which would stall the reading of memory."""
    from numba.extending import register_jitable

    return register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function)


def frozen(values: ArrayLike | None, dtype: DTypeLike = np.float64) -> Array:
    """A contiguous read-only view. Numba compiles anew for each kind of array, so kernels see only this kind."""
    view = np.ascontiguousarray(np.empty(0) if values is None else values, dtype=dtype).view()
    view.flags.writeable = False
    return view


def flat_pieces(block: Block) -> Iterator[tuple[Block, Array, int, bool]]:
    """Dense rows as (rows, their flat memory, the stride between lines, whether a line is a row or a column).

    Floats are read where they lie, in C or Fortran order. Anything else is converted a piece at a time.
    """
    X = block.X
    row_stride, column_stride = (stride // X.itemsize for stride in X.strides)
    in_place = X.dtype in (np.float32, np.float64) and X.flags.aligned and min(row_stride, column_stride) == 1
    if not in_place:
        for piece in block.split(max(1, 250_000 // X.shape[1])):
            yield piece, frozen(piece.X).ravel(), X.shape[1], True
        return
    span = (X.shape[0] - 1) * row_stride + (X.shape[1] - 1) * column_stride + 1
    flat = np.lib.stride_tricks.as_strided(X, (span,), (X.itemsize,), writeable=False)
    by_rows = column_stride == 1 and row_stride > 1
    yield block, flat, row_stride if by_rows else column_stride, by_rows


def sparse_parts(X: Matrix) -> tuple[Array, Array, Array]:
    """CSR's three arrays. Unsigned indices spare the kernels a test for negative ones."""
    data = frozen(X.data, np.float32 if X.dtype == np.float32 else np.float64)
    return data, frozen(X.indices, np.int32).view(np.uint32), frozen(X.indptr, np.int64).view(np.uint64)
