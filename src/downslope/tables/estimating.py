"""What a fitted model estimates beyond its coefficients, such as its columns' average effects in a table."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.options.reading import ColumnName, Reading
from downslope.options.table import TableLike
from downslope.rows import single_threaded_blas
from downslope.tables.estimates.effects import Effects, Population, levels_of
from downslope.tables.estimates.means import MeanPredictions
from downslope.tables.estimates.quantities import COLUMNS, Estimates, texts
from downslope.tables.files.limits import MOST_IN_SAVED_COVARIANCE
from downslope.tables.fitted import FittedModel
from downslope.tables.predict.applying import Applied
from downslope.tables.predicting import warn_of

MOST_NUMBERS = 100  # different ones, in a column of numbers that rows are grouped by


def warn_if_lacking(model: FittedModel) -> None:
    """Of a loaded model whose file has errors, but not their covariance. The warning points at the caller's caller."""
    if model.errors is None or model.parameter_covariance is not None:
        return
    n_errors = np.count_nonzero(~np.isnan(model.errors))
    if n_errors > MOST_IN_SAVED_COVARIANCE:
        reason = f"a file keeps it for up to {MOST_IN_SAVED_COVARIANCE} of them. Ask the model that fit returns"
    else:
        reason = "its format is older than version 3. Fit the model again"
    if n_errors:
        lack = "This model's file lacks the coefficients' covariance, so tests, estimates and effects have no errors"
        warnings.warn(f"{lack}: {reason}.", stacklevel=3)


def effects(model: FittedModel, table: TableLike, reading: Reading, by: ColumnName | None) -> pl.DataFrame:
    """Its warning points at the caller's caller."""
    if not model.kind.has_target:
        raise InputError("Clusters predict no target, so a column has no effect on one. Their centres describe them.")
    counts = {"counts": model.design.counts} if model.design.counts else {}
    reader = replace(model, design=replace(model.design, context=counts), interval=None)
    with reader.applied_to(table, reading, grouping=by) as applied:
        if not applied.n_used:
            raise InputError(applied.shortfall("use") or "The table has no rows to average over.")
        rows, groups = _population(applied), list(_groups(applied))
    warn_of(applied, "use")

    features = model.kind.features(model.predictor) if model.kind.has_errors else None
    sources = (model.parameters,) if features else ()
    means = MeanPredictions(model.predictor, model.way_back, features, sources, by_class=True)
    measure = Effects(means, _ranges(model, rows), model.extent.ties if model.extent else None)
    with single_threaded_blas(), np.errstate(all="ignore"):
        counted = [(level, rows.take(which & (rows.weights > 0))) for level, which in groups]
        found = [(level, effect) for level, own in counted if len(own.weights) for effect in measure.among(own)]

    outputs = means.n_outputs
    of_effect, of_output = np.divmod(np.arange(len(found) * outputs), outputs)
    labels = {
        "column": texts([effect.column for _, effect in found]).gather(of_effect),
        "level": texts([effect.level for _, effect in found]).gather(of_effect),
    }
    if outputs > 1:
        labels["class"] = pl.Series(model.classes, strict=False).gather(of_output)
    if name := applied.grouping:
        name = f"by_{name}" if name in (*labels, *COLUMNS) else name
        labels[name] = texts([level for level, _ in found]).gather(of_effect)
    return Estimates.joined([effect.estimates for _, effect in found]).to_frame(labels)


def _population(applied: Applied) -> Population:
    design, encoder = applied.design, applied.encoder
    parts = [(part, slice(None) if rows is None else rows) for part, rows in applied.selection.rows()]
    values = [np.concatenate([encoder.values(part, own)[rows] for part, rows in parts]) for own in design.features]
    with np.errstate(divide="ignore"):
        offset = np.log(_column(applied, design.exposure.name)) if design.exposure else None
    weights = np.ones(applied.n_used)
    if counts := design.context.get("counts"):
        applied.selection.refuse(counts.name, lambda own: own < 0, "a count can't be negative")
        weights = np.nan_to_num(_column(applied, counts.name))
    return Population(design, values, offset, weights)


def _column(applied: Applied, name: str) -> Array:
    """Of the rows that are used, with NaN for a gap."""
    each = (part.column(name, rows) for part, rows in applied.selection.rows())
    return np.concatenate(list(each))


def _groups(applied: Applied) -> Iterator[tuple[str | None, Array]]:
    """Each level to group by, with a mask of its rows."""
    if applied.grouping is None:
        yield None, np.ones(applied.n_used, bool)
        return
    column, values = applied.table.columns[applied.grouping], _column(applied, applied.grouping)
    present, levels = np.unique(values[~np.isnan(values)]), levels_of(column)
    if not levels and (column.kind != "number" or len(present) > MOST_NUMBERS):
        raise InputError(f"Effects are given within each level of a category, and {column.name} is none.")
    for value in present.tolist():
        yield levels[int(value)] if levels else f"{value + 0.0:.12g}", values == value


def _ranges(model: FittedModel, rows: Population) -> Array:
    """Of each feature among the fitted rows, or else among these."""
    if model.extent:
        ranges = model.extent.highs - model.extent.lows
    else:
        ranges = np.array([np.fmax.reduce(own) - np.fmin.reduce(own) for own in rows.values], float)
    return np.where(ranges > 0, ranges, 1.0)
