"""The kernels' innermost loops: a run of dense rows times coefficients, and slopes times those rows."""

from typing import Any

from downslope.arrays import Array
from downslope.jit.compiled import inner
from downslope.jit.lanes import LANES, fetch_column, load, minus, prefetch, repeat, repeat_from, store, total


@inner
def sweep_rows(
    X: Array, stride: int, shift: Array, n_rows: int, n: int, new: int, line: Array, p: Array, old: int, sums: Array
) -> None:
    """Add n rows from `old` to `sums`, each times its p. Replace p by the products of n rows from `new` with `line`.

    An empty `sums` or `line` leaves that half out. Doing both at once keeps memory busy while cached rows are used.
    Rows go four at a time, so that each coefficient is loaded once for all four.
    """
    ahead = 4 + 1024 // len(shift)
    for i in range(0, n, 4):
        sa, sb, sc, sd = repeat_from(p, i), repeat_from(p, i + 1), repeat_from(p, i + 2), repeat_from(p, i + 3)
        pa = pb = pc = pd = repeat(0.0)
        for j in range(0, len(shift), LANES):
            for row in range(4):
                prefetch(X, (new + i + ahead + row) * stride + j)
            if len(line):
                a, b, c, d = _four_rows(X, stride, shift, new + i, n_rows - 1, j)
                w = load(line, j, len(shift) - j)
                pa, pb, pc, pd = pa + a * w, pb + b * w, pc + c * w, pd + d * w
            if len(sums):
                a, b, c, d = _four_rows(X, stride, shift, old + i, n_rows - 1, j)
                store(sums, j, load(sums, j, LANES) + (sa * a + sb * b + sc * c + sd * d))
        p[i], p[i + 1], p[i + 2], p[i + 3] = total(pa), total(pb), total(pc), total(pd)


@inner
def _four_rows(X: Array, stride: int, shift: Array, i: int, last: int, j: int) -> Any:
    """The lanes from column j of rows i to i + 3, shifted. Past the last row, that row is repeated."""
    if j + LANES <= len(shift):  # a count that the compiler knows needs no mask, and reads memory faster
        return _load_four(X, stride, shift, i, last, j, LANES)
    return _load_four(X, stride, shift, i, last, j, len(shift) - j)


@inner
def _load_four(X: Array, stride: int, shift: Array, i: int, last: int, j: int, count: int) -> Any:
    s = load(shift, j, count)
    return (
        load(X, min(i, last) * stride + j, count) - s,
        load(X, min(i + 1, last) * stride + j, count) - s,
        load(X, min(i + 2, last) * stride + j, count) - s,
        load(X, min(i + 3, last) * stride + j, count) - s,
    )


@inner
def predict_columns(X: Array, stride: int, shift: Array, coefficients: Array, p: Array) -> None:
    for i in range(len(p)):
        p[i] = 0.0
    for j in range(0, len(shift) - 3, 4):
        a, b, c, d = X[j * stride :], X[(j + 1) * stride :], X[(j + 2) * stride :], X[(j + 3) * stride :]
        sa, sb, sc, sd = shift[j], shift[j + 1], shift[j + 2], shift[j + 3]
        wa, wb, wc, wd = coefficients[j], coefficients[j + 1], coefficients[j + 2], coefficients[j + 3]
        for other in range(j, j + 4):
            fetch_column(X, stride, other, len(shift), len(p))
        for i in range(len(p)):
            p[i] += wa * minus(a[i], sa) + wb * minus(b[i], sb) + wc * minus(c[i], sc) + wd * minus(d[i], sd)
    for j in range(len(shift) - len(shift) % 4, len(shift)):
        column, s, coefficient = X[j * stride :], shift[j], coefficients[j]
        for i in range(len(p)):
            p[i] += coefficient * minus(column[i], s)


@inner
def add_columns(X: Array, stride: int, shift: Array, slopes: Array, gradient: Array) -> None:
    for j in range(len(shift)):
        column, s, summed = X[j * stride :], shift[j], 0.0
        fetch_column(X, stride, j, len(shift), len(slopes))
        for i in range(len(slopes)):
            summed += slopes[i] * minus(column[i], s)
        gradient[j] += summed
