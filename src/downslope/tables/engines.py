"""Handing rows to the model that the options name."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from downslope.costs import Loss, make_loss
from downslope.models.columns import describe_columns
from downslope.models.linear import best_constant, fit_and_solution
from downslope.models.linear.solve import Solution
from downslope.rows import Rows
from downslope.rows.folds import Folds
from downslope.tables.additive.columns import is_category
from downslope.tables.design import Design
from downslope.tables.folding import USUAL_FOLDS
from downslope.tables.options import USUAL_LOSS, Options

Progress = Callable[[str, int, int], None]  # what is being done, how much of it is done, and of how much
FEWEST_TO_CHOOSE = 3  # rows


class Fitted(NamedTuple):
    fit: Any  # the engine's own result
    solution: Solution | None = None  # of a linear model
    choice: Any = None  # of the number of clusters


def with_defaults(kind: str, options: Options, rows: Rows, n_rows: float) -> Options:
    """With no fewer columns than rows any target can be fitted exactly, so choose a penalty, and test the model."""
    settings = options.settings
    if kind not in USUAL_LOSS or not FEWEST_TO_CHOOSE <= rows.n_rows <= n_rows <= rows.n_columns:
        return options
    if settings.l2 is not None or settings.l1 or not settings.automatic:
        return options
    return replace(options, cv=options.cv or USUAL_FOLDS, settings=replace(settings, l2="auto"))


def fit_rows(
    kind: str, options: Options, design: Design, rows: Rows, folds: Folds, progress: Progress | None = None
) -> Fitted:
    settings, columns = options.settings, (design.names, design.categorical)
    if kind == "kmeans":
        from downslope.models.clusters import choose_clusters, fit_clusters

        if options.clusters != "auto":
            return Fitted(fit_clusters(rows, options.clusters, settings, *columns))
        choice = choose_clusters(rows, settings, *columns)
        fit = fit_clusters(rows, choice.k, settings, *columns)
        return Fitted(replace(fit, notes=[*fit.notes, choice.note]), choice=choice)
    loss = loss_of(kind, options, design)
    if design.curve is not None:
        from downslope.models.curve.fit import fit_curve

        return Fitted(fit_curve(rows, design.curve, loss, settings))
    if kind == "additive":
        from downslope.models.additive.fit import fit_additive

        categorical, repeats = list(map(is_category, design.terms)), design.counts is not None
        return Fitted(fit_additive(rows, loss, settings, design.names, categorical, options.pairs, repeats))
    if kind == "neural":
        from downslope.models.network import fit_network

        settings = replace(settings, standardize=settings.standardizes())  # even if categories made X sparse
        return Fitted(fit_network(rows, loss, settings, options.hidden, "relu", *columns))
    settings = replace(settings, bounds=design.by_coefficient(settings.bounds))
    if settings.chosen:
        report = partial(progress, "Choosing the penalty") if progress else settings.progress
        settings = replace(settings, cv=folds, progress=report)
    return Fitted(*fit_and_solution(rows, loss, settings, *columns, design.classes))


def loss_of(kind: str, options: Options, design: Design) -> Loss:
    n_classes = None if design.classes is None else len(design.classes)
    usual = USUAL_LOSS.get(kind, "logistic" if n_classes else "squared")
    return make_loss(usual if options.loss is None else options.loss, n_classes, options.link)


def constant_of(kind: str, rows: Rows, predictor: Any) -> Any:
    """The simplest alternative: one cluster's centre, or the best raw prediction that ignores the columns."""
    return describe_columns(rows).mean if kind == "kmeans" else best_constant(rows, predictor.loss)
