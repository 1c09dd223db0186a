"""Vectors of sixteen float32 numbers."""

from numba import types

from downslope.jit.simd import precision

SINGLES, load, load_all, repeat, repeat_from = precision(types.float32)
