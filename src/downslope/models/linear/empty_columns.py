"""Sparse rows may leave most of their columns empty. Fitting the others alone keeps the work to the non-zeros."""

from dataclasses import replace
from functools import partial

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.costs import Penalty
from downslope.descent.history import History
from downslope.models.linear.model import LinearFit, LinearModel
from downslope.rows import MemoryRows, Rows
from downslope.settings import Settings


def columns_in_use(rows: Rows, settings: Settings) -> Array | None:
    """None if leaving the others out would save little, or if settings refer to parameters by their place."""
    watched = any(
        given is not None for given in (settings.start, settings.callback, settings.log_every, settings.bounds)
    )
    if watched or not isinstance(rows, MemoryRows) or not is_sparse(rows.block.X) or rows.n_columns <= 10_000:
        return None
    used = np.zeros(rows.n_columns, bool)
    used[rows.block.X.indices] = True
    return used if 0 < used.mean() < 0.5 else None


def narrowed(rows: Rows, used: Array) -> MemoryRows:
    assert isinstance(rows, MemoryRows)
    X = rows.block.X
    places = (np.cumsum(used) - 1).astype(X.indices.dtype)
    X = type(X)((X.data, places[X.indices], X.indptr), (rows.n_rows, int(used.sum())))
    return MemoryRows(rows.block._replace(X=X), rows.n_jobs)


def widened(fit: LinearFit, used: Array) -> LinearFit:
    """The same fit, with coefficient 0 for every empty column."""
    descent, loss = fit.descent, fit.model.loss
    of_params = partial(_spread, np.append(np.tile(used, loss.outputs), [True] * (loss.outputs * fit.has_intercept)))
    params = of_params(descent.params)
    kept = np.unique(np.linspace(0, len(descent.steps) - 1, History(params, 0.0).capacity).astype(int))
    history = {"steps": descent.steps[kept], "costs": descent.costs[kept], "path": of_params(descent.path[kept])}
    in_table = np.tile(np.append(used, True), loss.outputs)
    best = None if descent.best is None else of_params(descent.best)
    path = fit.penalty_path
    return replace(
        fit,
        penalty_path=path and replace(path, coefficients=_spread(used, path.coefficients)),
        model=LinearModel.from_params(params, len(used), loss),
        descent=replace(descent, params=params, best=best, names=None, **history),  # type: ignore[arg-type]
        penalty=Penalty(*(_spread(in_table, getattr(fit.penalty, name)) for name in ("l2", "l1", "low", "high"))),
        constant=_spread(used, fit.constant) | ~used,
        redundant=_spread(used, fit.redundant),
        separating=_spread(used, fit.separating),
    )


def _spread(used: Array, values: Array) -> Array:
    spread = np.zeros((*values.shape[:-1], len(used)), values.dtype)
    spread[..., used.astype(bool)] = values
    return spread
