"""Under l2 alone, the coefficients are a combination of the rows. So n rows never need more than n columns."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.models.linear.data import Data
from downslope.models.linear.data.regularisation import unused
from downslope.models.linear.hessian.passes import products
from downslope.models.linear.hessian.syrk import principal_components, row_products
from downslope.models.linear.passes import reshifted, summed_rows
from downslope.models.linear.path.model import most_parameters
from downslope.models.linear.path.task import PathTask
from downslope.models.linear.pieces import shifted
from downslope.rows import MemoryRows
from downslope.rows.threads import thread_count


def suits_row_space(task: PathTask) -> bool:
    rows, unit = task.data.rows, task.unit
    unbounded = (np.isinf(unit.low) & np.isinf(unit.high) | (unit.low == 0) & (unit.high == 0) & (unit.l2 == 0)).all()
    few = rows.n_rows < rows.n_columns and rows.n_rows <= most_parameters(task)
    return bool(task.data.in_memory and few and unbounded and task.is_evenly_scaled)


def row_kernel(task: PathTask) -> Array:
    """The products of the shifted rows, with each column divided by its scale."""
    data, block, stretch = task.data, task.data.all.block, _stretch(task)
    if data.rows.sparse:
        Z = shifted(block.X.as_sparse() if data.rows.layout else block.X, data.shift).multiply(stretch).tocsr()
        return products(Z.T, Z.T)
    centre = np.zeros(len(stretch)) if data.shift is None else data.shift
    return row_products(block.X, centre, stretch, float, thread_count(getattr(data.rows, "n_jobs", None)))


def from_amounts(task: PathTask, tables: Array) -> Array:
    """From a stack of tables that have an amount of each row, to those with a coefficient for each column."""
    data, lines = task.data, np.concatenate(tables)
    sums = summed_rows(data.all.block, data.shift, lines[:, :-1].T, data.compiled)
    sums[:, :-1] *= _stretch(task) ** 2
    sums[:, -1] = lines[:, -1]
    return sums.reshape(len(tables), task.loss.outputs, -1)


def _stretch(task: PathTask) -> Array:
    return np.where(task.scale > 0, 1 / task.scale, 0.0)


def in_row_space(task: PathTask) -> tuple[PathTask, Callable[[Array], Array]]:
    """The same task on the rows' principal components, and the way back from a stack of its tables."""
    data, outputs, block = task.data, task.loss.outputs, task.data.all.block
    vectors, lengths = principal_components(row_kernel(task), block.row_weights() > 0)

    rows = MemoryRows(block._replace(X=vectors * lengths), getattr(data.rows, "n_jobs", None))
    few = Data(rows, task.loss, data.has_intercept, None, data.random_state, exact=True)
    ones = np.tile(np.append(~few.constant, 0.0), outputs)
    reduced = replace(
        task,
        baseline=task.baseline_of(few)[0],
        folds=task.folds.over(few.rows),
        unit=Penalty.quadratic(ones) + Penalty.lasso(ones) + unused(few, outputs),
        constant=np.column_stack([np.zeros((outputs, len(lengths))), task.constant[:, -1]]),
    )

    def back(tables: Array) -> Array:
        lines = reshifted(np.concatenate(tables), few.shift, None)
        lines = np.column_stack([lines[:, :-1] / lengths @ vectors.T, lines[:, -1]])
        return from_amounts(task, lines.reshape(len(tables), outputs, -1))

    return reduced, back
