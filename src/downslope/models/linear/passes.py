"""What a linear model computes on a block of rows. This is the reference that the compiled kernels must match.

Parameters are a table with a line for each output: the coefficients, then the intercept.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array, Matrix, appended, beside, is_sparse, is_tensor, namespace, to_numpy
from downslope.costs import Loss
from downslope.jit.twins import kernel_or_twin
from downslope.models.columns import piece_rows
from downslope.models.linear.pieces import rows_for_a_table, shifted
from downslope.rows import Block, Rows, add_up
from downslope.rows.coded import Coded, is_coded

MANY_OUTPUTS = 6  # from here, matrix products are quicker than a sweep for each output
MOST_ROWS = 16_000  # in a piece for NumPy: longer arrays leave the cache, and are mapped afresh each time
MOST_PREDICTIONS = 130_000  # in a piece: the loss makes several arrays of that size


class LinearPredictor(NamedTuple):
    """p = (x - shift) · coefficients + intercept. Shifting first keeps the digits of a column such as a timestamp."""

    table: Array  # (outputs, columns + 1)
    shift: Array | None  # for sparse rows, 0 in every column that has zeros


def reshifted(table: Array, old: Array | None, new: Array | None) -> Array:
    """The same predictions, from columns that are shifted by another amount."""
    table = table.copy()
    for shift, sign in ((old, -1), (new, 1)):
        table[..., -1] += 0.0 if shift is None else sign * table[..., :-1] @ shift
    return table


class Evaluated(NamedTuple):
    """What a pass has worked out for a piece, so that other work on the same piece needn't repeat it."""

    Z: Matrix  # the shifted rows
    p: Array
    slopes: Array  # with no weights


#: More work for a pass: from some rows, and what is known of them unless a kernel read them, to sums over them.
Along = Callable[[Block, Evaluated | None], tuple[Any, ...]]


def magnitudes(Z: Matrix) -> Matrix:
    if is_coded(Z):
        return replace(Z, numbers=abs(Z.shifted_numbers()), values=abs(Z.values), shift=None)
    return type(Z)((abs(Z.data), Z.indices, Z.indptr), Z.shape) if is_sparse(Z) else abs(Z)


def apply(Z: Matrix, table: Array) -> Array:
    """Z times each line of the table, plus its intercept: shape (rows,) for one line, else (rows, lines)."""
    if is_coded(Z):
        return _apply_coded(Z, table)
    table = beside(Z, table)
    if table.shape == (1, 2) and type(Z) is np.ndarray:  # NumPy's `@` is ten times slower on a single column
        return Z[:, 0] * table[0, 0] + table[0, 1]
    if len(table) == 1:
        return Z @ table[0, :-1] + table[0, -1]
    lines = table[:, :-1] @ Z.T
    lines += table[:, -1:]
    return lines.T  # column by column in memory, where sums over outputs are fast


def apply_transposed(Z: Matrix, values: Array) -> Array:
    """The reverse of `apply`: from a value for each row and output, to a table."""
    if is_coded(Z):
        return _transposed_coded(Z, values[None] if values.ndim == 1 else values.T)
    if values.ndim == 1:
        return appended(to_numpy(values @ Z), float(values.sum()))[None]
    table = np.empty((values.shape[1], Z.shape[1] + 1))
    table[:, :-1] = to_numpy(values.T @ Z)
    table[:, -1] = to_numpy(values.sum(0))
    return table


def _apply_coded(Z: Coded, table: Array) -> Array:
    def by_numpy() -> Array:
        if len(table) == 1:
            return Z.times(table[0]) + table[0, -1]
        lines = np.array([Z.times(line) for line in table]) if Z.layout.implicit else Z.times(table)
        return (lines + table[:, -1:]).T

    if not Z.compiled:
        return by_numpy()
    from downslope.models.linear.kernels import coded as kernels

    return kernel_or_twin(lambda: kernels.raw_predictions(Z, table), by_numpy)


def _transposed_coded(Z: Coded, lines: Array) -> Array:
    def by_numpy() -> Array:
        return np.array([appended(Z.summed(line), line.sum()) for line in lines])

    if not Z.compiled:
        return by_numpy()
    from downslope.models.linear.kernels import coded as kernels

    return kernel_or_twin(lambda: kernels.apply_transposed(Z, lines), by_numpy)


def predictions(piece: Block, Z: Matrix, table: Array) -> Array:
    return _with_offset(piece, apply(Z, table))


def in_kernels(block: Block, compiled: bool) -> bool:
    """Whether kernels read these rows where they lie, so that no shifted copy is written out."""
    return compiled and isinstance(block.X, np.ndarray)


def predicted(piece: Block, line: LinearPredictor, compiled: bool) -> Array:
    """`predictions`, from rows that aren't shifted yet."""
    if not in_kernels(piece, compiled) or len(line.table) >= MANY_OUTPUTS:
        return predictions(piece, shifted(piece.X, line.shift, compiled), line.table)
    from downslope.models.linear.kernels import passes as kernels

    return kernel_or_twin(
        lambda: _with_offset(piece, kernels.raw_predictions(piece.X, *line)),
        lambda: _with_offset(piece, raw_predictions(piece.X, line)),
    )


def _with_offset(piece: Block, p: Array) -> Array:
    if piece.offset is not None:
        p = p + per_row(piece.offset, p)
    if piece.weights is not None:  # a row of weight 0 is no row, even where its loss would overflow
        p = namespace(p).where(per_row(piece.weights, p) > 0, p, 1.0)
    return p


def per_row(values: Array, like: Array) -> Array:
    return values if like.ndim == 1 else values[:, None]


def weighted(piece: Block, values: Array) -> Array:
    if piece.weights is None:
        return values
    weights = per_row(piece.weights, values)
    return namespace(values).where(weights > 0, weights * values, 0.0)


def combination_of_rows(rows: Rows, shift: Array | None, values: Array, compiled: bool) -> Array:
    """One pass: the sum of the shifted rows, with the intercept's 1, each times its value."""
    return add_up(rows.map_each([partial(_combined, shift, compiled, part) for part in rows.per_block(values)]))[0]


def _combined(shift: Array | None, compiled: bool, values: Array, block: Block) -> tuple[Array]:
    return (summed_rows(block, shift, beside(block.X, values), compiled)[0],)


def summed_rows(piece: Block, shift: Array | None, values: Array, compiled: bool) -> Array:
    """`apply_transposed`, from rows that aren't shifted yet."""
    if not in_kernels(piece, compiled) or (values.ndim > 1 and values.shape[1] >= MANY_OUTPUTS):
        return apply_transposed(shifted(piece.X, shift, compiled), values)
    from downslope.models.linear.kernels import passes as kernels

    def by_numpy() -> Array:
        """A piece for a kernel may be too large to copy whole."""
        parts = Block(piece.X, values).split(4 * piece_rows(piece))
        return np.sum([summed_rows(part, shift, part.y, compiled=False) for part in parts], axis=0)

    return kernel_or_twin(lambda: kernels.apply_transposed(piece.X, shift, np.atleast_2d(values.T)), by_numpy)


def loss_and_gradient(block: Block, line: LinearPredictor, loss: Loss, compiled: bool = False) -> tuple[Any, ...]:
    """The weighted sum of the rows' losses, its gradient as a table, and a bound on their Fenchel gaps."""
    return tangent_sums(block, line, loss, compiled)[:3]


@np.errstate(all="ignore")
def tangent_sums(
    block: Block, line: LinearPredictor, loss: Loss, compiled: bool = False, along: Along | None = None
) -> tuple[Any, ...]:
    """Those three; then for each output the summed size of the slopes, or less; and then the sums of `along`."""
    if compiled and along is not None:
        return *tangent_sums(block, line, loss, compiled), *along(block, None)
    if compiled and not is_tensor(block.X):
        from downslope.models.linear.kernels import coded, outputs, passes

        def by_kernel() -> tuple[Any, ...]:
            kernels = coded if is_coded(block.X) else outputs if len(line.table) >= MANY_OUTPUTS else passes
            summed, gradient, sizes = kernels.loss_and_gradient(block, *line, loss)
            return summed, gradient, 0.0, sizes

        if passes.has_kernel(loss):
            summed, gradient, _, sizes = kernel_or_twin(by_kernel, lambda: tangent_sums(block, line, loss))
            return summed, gradient, np.inf if getattr(loss, "width", 0) else 0.0, sizes

    def of_piece(piece: Block) -> tuple[Any, ...]:
        Z = None if in_kernels(piece, compiled) else shifted(piece.X, line.shift, compiled)
        p = predicted(piece, line, compiled) if Z is None else predictions(piece, Z, line.table)
        values, slopes, fenchel_gaps = loss.tangent(piece.y, p)
        fenchel_gap = fenchel_gaps if isinstance(fenchel_gaps, float) else float(weighted(piece, fenchel_gaps).sum())
        pulls = weighted(piece, slopes)
        gradient = summed_rows(piece, line.shift, pulls, compiled) if Z is None else apply_transposed(Z, pulls)
        sums = float(weighted(piece, values).sum()), gradient, fenchel_gap, to_numpy(abs(pulls).sum(0))
        return sums if along is None else sums + along(piece, Evaluated(Z, p, slopes))

    size = rows_at_once(block, line, compiled)
    return add_up(map(of_piece, block.split(size if along is None else min(size, 2 * piece_rows(block)))))


def sums_without(
    left_out: Array, block: Block, line: LinearPredictor, loss: Loss, compiled: bool
) -> tuple[float, Array]:
    """The summed loss and gradient of the other rows."""
    xp = namespace(block.y)
    if xp.all(left_out):
        return 0.0, np.zeros_like(line.table)
    others = block._replace(weights=weighted(block, xp.astype(~left_out, block.y.dtype)))
    return loss_and_gradient(others, line, loss, compiled)[:2]


def rows_at_once(block: Block, line: LinearPredictor, compiled: bool) -> int:
    many, rows = len(line.table) >= MANY_OUTPUTS, piece_rows(block)
    if not is_coded(block.X):
        in_place = in_kernels(block, compiled and not many) or (line.shift is None and block.X.dtype == np.float64)
        rows *= 8 if in_place else 4  # with no copy, larger pieces cost little memory
    if not many:
        return min(rows, MOST_ROWS) if isinstance(block.X, np.ndarray) and not compiled else rows
    if is_tensor(block.X):
        return max(min(rows, rows * block.X.shape[1] // len(line.table)), 1)
    return min(rows, max(MOST_PREDICTIONS // len(line.table), 128, rows_for_a_table(block.X)))


def raw_predictions(X: Matrix, line: LinearPredictor) -> Array:
    block = Block(X)
    pieces = [predicted(piece, line, compiled=False) for piece in block.split(4 * piece_rows(block))]
    return pieces[0] if len(pieces) == 1 else namespace(pieces[0]).concat(pieces)
