"""`fit`: prepare the table, hand its rows to a model, and score the result."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from downslope.costs import make_loss
from downslope.errors import ConvergenceWarning, DivergenceError
from downslope.models.columns import describe_columns
from downslope.models.linear import best_constant, fit_and_solution, standard_errors
from downslope.tables.model import Model
from downslope.tables.options import USUAL_LOSS, make_options
from downslope.tables.prepared import Prepared
from downslope.tables.preparing import prepare
from downslope.tables.reading.sources import files_of
from downslope.tables.scoring import way_back_of
from downslope.tables.writing import check_output


def fit(table: Any, target: Any = None, *, save: Any = None, **options: Any) -> Model:
    """Fit a model to a file, a glob of files, or a pandas, Polars or Arrow table.

    The options are the command line's, such as `model="logistic"`, `features=["area", "town"]` or
    `test_fraction=0.2`, and the estimators' settings, such as `optimizer` and `callback`.
    """
    checked = make_options(target=target, **options)
    if save is not None:
        check_output(save, files_of(table))
    with prepare(table, checked) as prepared:
        model = fit_prepared(prepared)
    if model.descent.verdict == "diverged":
        error = DivergenceError(model.descent)
        error.model = model  # so that the error alone is enough for a figure or a report
        raise error
    if save is not None:
        model.save(save)
    if not model.descent.succeeded:
        warnings.warn(model.descent.explanation, ConvergenceWarning, stacklevel=2)
    return model


def fit_prepared(prepared: Prepared) -> Model:
    """Returns a model whatever the verdict."""
    options, design, rows = prepared.options, prepared.design, prepared.rows
    settings = options.settings
    fitted: Any
    if prepared.model == "kmeans":
        from downslope.models.clusters import fit_clusters

        fitted = fit_clusters(rows, options.clusters or 0, settings, design.names, design.categorical)
    else:
        n_classes = None if design.classes is None else len(design.classes)
        usual = USUAL_LOSS.get(prepared.model, "logistic" if n_classes else "squared")
        loss = make_loss(usual if options.loss is None else options.loss, n_classes)
        if prepared.model == "neural":
            from downslope.models.network import fit_network

            settings = replace(settings, standardize=settings.standardizes())  # even if categories made X sparse
            fitted = fit_network(rows, loss, settings, options.hidden, "relu", design.names, design.categorical)
        else:
            settings = replace(settings, bounds=design.by_coefficient(settings.bounds))
            fitted, solution = fit_and_solution(rows, loss, settings, design.names, design.categorical, design.classes)

    model = Model(prepared.model, design, fitted.model, fitted.descent, rows.n_rows, prepared.rows_dropped)
    model.notes, model.inputs = prepared.notes + fitted.notes, [path.resolve() for path in prepared.table.source.files]
    model.options, model.fit = replace(options, settings=replace(options.settings, callback=None)), fitted
    if prepared.model == "kmeans":
        model.sizes = [int(size) if size == round(size) else size for size in fitted.sizes.tolist()]
    if fitted.descent.verdict == "diverged":
        return model
    if prepared.model in USUAL_LOSS:
        errors, model.degrees_of_freedom = standard_errors(fitted, solution)
        model.errors = errors if np.isfinite(errors).any() else None
    model.constant = (
        describe_columns(rows).mean if prepared.model == "kmeans" else best_constant(rows, fitted.model.loss)
    )
    model.way_back = way_back_of(design.transformed, rows, fitted.model)
    model.notes += model.way_back.notes if model.way_back else []
    model.scores = model.scores_of(rows)
    if prepared.held_out:
        model.rows_held_out = prepared.held_out.n_rows
        model.scores |= {f"test_{name}": score for name, score in model.scores_of(prepared.held_out).items()}
    return model
