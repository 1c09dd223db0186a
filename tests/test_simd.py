"""Vectors in kernels give NumPy's answers, in both precisions."""

import numpy as np
import pytest

from downslope.jit import lanes, singles
from downslope.jit.compiled import kernel
from downslope.jit.simd import in_order, store, total


@pytest.mark.parametrize(("vectors", "dtype"), [(lanes, np.float64), (singles, np.float32)])
def test_loads_and_arithmetic(vectors, dtype):
    load, load_all, repeat_from = vectors.load, vectors.load_all, vectors.repeat_from

    @kernel
    def work(x, results):
        first_five, second = load(x, 0, 5), load_all(x, 16)
        store(results[0], 0, (first_five - 1) * second + 2.0 / repeat_from(x, 3))
        store(results[1], 0, max(min(first_five, second), 1.5) ** 0.5)
        store(results[2], 0, in_order(first_five, second)[1])
        return total(first_five)

    width = 64 // np.dtype(dtype).itemsize
    x, results = np.random.default_rng(0).uniform(1, 3, 32).astype(dtype), np.zeros((3, width), dtype)
    first_five, second = np.where(np.arange(width) < 5, x[:width], 0), x[16 : 16 + width]
    expected = [
        (first_five - 1) * second + 2 / x[3],
        np.sqrt(np.minimum(first_five, second).clip(1.5)),
        np.maximum(first_five, second),
    ]
    tolerance = 50 * float(np.finfo(dtype).eps)
    assert work(x, results) == pytest.approx(x[:5].sum(), abs=tolerance)
    np.testing.assert_allclose(results, expected, rtol=0, atol=tolerance)
