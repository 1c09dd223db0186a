"""The compiled twin of `sums.summed`, for dense rows and one output. Every trial reads a few rows while in cache."""

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.jit.compiled import frozen, kernel
from downslope.jit.lanes import LANES
from downslope.models.linear.kernels.losses import one_output
from downslope.models.linear.kernels.passes import recipe_of, runs
from downslope.models.linear.kernels.products import add_columns, predict_columns, sweep_rows
from downslope.models.linear.passes import Line
from downslope.rows import Block


def summed(loss: Loss, line: Line, fitted: Array, tested: Array, parts: Array, block: Block) -> tuple[Array, ...]:
    recipe, roles = recipe_of(loss)[:3], frozen([fitted, tested])
    sums, gradients, first = np.zeros((3, len(fitted))), np.zeros((len(fitted), block.X.shape[1] + LANES)), 0
    for piece, rows in runs(block, line.shift):
        own = frozen(parts[first : first + len(piece.y)] % fitted.shape[1], np.uint16)
        targets = frozen(piece.y), frozen(piece.row_weights()), frozen(piece.offset), own
        _pass(*rows, frozen(line.table), recipe, *targets, roles, sums, gradients)
        first += len(piece.y)
    return sums[0], np.column_stack([gradients[:, :-LANES], sums[2]]), sums[1]


@kernel
def _pass(
    flat: Array,
    stride: int,
    by_rows: bool,
    run: int,
    shift: Array,
    table: Array,
    recipe: tuple[int, float, float],
    y: Array,
    weights: Array,
    offset: Array,
    parts: Array,
    roles: Array,
    sums: Array,
    gradients: Array,
) -> None:
    """`sums` are of the fitted rows' losses, the tested rows' losses, and the fitted rows' slopes."""
    (kind, low, high), slopes, values = recipe, np.zeros((len(table), run)), np.zeros(run)
    before = n_before = 0  # the run whose slopes are yet to be added to the gradients
    for first in range(0, len(y) + run, run):
        n = max(min(run, len(y) - first), 0)
        for k in range(len(table)):
            p = slopes[k]
            if by_rows:
                for i in range(n_before, run):
                    p[i] = 0.0
                sweep_rows(flat, stride, shift, len(y), max(n, n_before), first, table[k], p, before, gradients[k])
            else:
                add_columns(flat[before:], stride, shift, p[:n_before], gradients[k])
                predict_columns(flat[first:], stride, shift, table[k], p[:n])
            for i in range(n):
                p[i] += table[k, -1] + (offset[first + i] if len(offset) else 0.0)
                values[i] = 0.0
            one_output(kind, low, high, 0.0, 1, y[first : first + n], p, values)
            of_fitted = of_tested = of_slopes = 0.0
            for i in range(n):
                fitted = weights[first + i] * roles[0, k, parts[first + i]]
                tested = weights[first + i] * roles[1, k, parts[first + i]]
                p[i] = fitted * p[i] if fitted > 0 else 0.0
                of_fitted += fitted * values[i] if fitted > 0 else 0.0
                of_tested += tested * values[i] if tested > 0 else 0.0
                of_slopes += p[i]
            sums[0, k] += of_fitted
            sums[1, k] += of_tested
            sums[2, k] += of_slopes
        before, n_before = first, n
