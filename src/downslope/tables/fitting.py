"""`fit`: prepare the table, hand its rows to a kind of model, and have the result judged."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from downslope.arrays import Array
from downslope.declaring import takes_fields_of
from downslope.dialect import named
from downslope.errors import ConvergenceWarning, DivergenceError, InputError
from downslope.options.reading import ColumnName
from downslope.options.table import FilePath, FitArguments, TableLike
from downslope.tables.estimates.expressions import Expression
from downslope.tables.estimates.parameters import labels_of
from downslope.tables.evaluate.choosing import best_kind
from downslope.tables.evaluate.folding import USUAL_FOLDS, folds_of
from downslope.tables.evaluate.separation import with_baselines_named
from downslope.tables.files.writing import check_output
from downslope.tables.fitted import FittedModel
from downslope.tables.judging import judged_in_stages
from downslope.tables.kinds import Fit, StageProgress, Task
from downslope.tables.model import Later, Model
from downslope.tables.opening import prepare
from downslope.tables.options import Options, make_options
from downslope.tables.prepare.prepared import Prepared
from downslope.tables.prepare.sharing import PreparedShare
from downslope.tables.reading.sources import files_of
from downslope.tables.scores.decisions import costs_by_class

FEWEST_TO_CHOOSE = 3  # rows


@takes_fields_of(FitArguments)
def fit(
    table: TableLike, target: ColumnName | None = None, *, save: FilePath | None = None, **options: object
) -> Model:
    """Fit a model to a file, a glob of files, or a pandas, Polars or Arrow table. Most fits need only a target.

    It returns a `Model`, to print, save and predict with. Bad input raises `InputError`. A fit that falls short of its
    minimum warns with `ConvergenceWarning`, and one that diverges raises `DivergenceError`.
    """
    checked = make_options(target=target, **options)
    if save is not None:
        check_output(save, files_of(table))
    with prepare(table, checked) as prepared:
        model = Model(*fit_in_stages(prepared))
    if model.descent.verdict == "diverged":
        error = DivergenceError(model.descent)
        error.model = model  # so that the error alone is enough for a figure or a report
        raise error
    if save is not None:
        model.save(save)
    if not model.descent.succeeded:
        warnings.warn(model.descent.explanation, ConvergenceWarning, stacklevel=2)
    return model


def fit_prepared(prepared: Prepared, progress: StageProgress | None = None) -> FittedModel:
    """Returns a model whatever the verdict, with nothing left to work out but its study."""
    model, later = fit_in_stages(prepared, progress)
    return model if later is None else later.whole.result()


def with_kind_chosen(prepared: Prepared, progress: StageProgress | None = None) -> Prepared:
    """As it is, unless the options leave the kind of model to a test."""
    if not prepared.options.chooses_kind:
        return prepared
    assert isinstance(prepared, PreparedShare)
    _refuse_pairings(prepared)
    return best_kind(prepared, lambda fold: _fit(fold, None)[0], progress)


def fit_in_stages(prepared: Prepared, progress: StageProgress | None = None) -> tuple[FittedModel, Later | None]:
    prepared = with_kind_chosen(prepared, progress)
    _refuse_pairings(prepared)
    _check_expressions(prepared)
    mistake_costs = costs_by_class(prepared.options.costs_of_classes, prepared.design.classes)
    fit, in_effect = _fit(prepared, progress)
    fit = with_baselines_named(fit, prepared.rows, prepared.design)
    model = _as_fitted(fit, prepared, mistake_costs)
    return judged_in_stages(model, fit, prepared, in_effect, progress)


def _refuse_pairings(prepared: Prepared) -> None:
    """Those that show only once the target is known."""
    options, design, kind = prepared.options, prepared.design, prepared.kind
    if options.interval and design.classes and not kind.loss_for(options, design).has_thresholds:
        raise InputError(
            f"{named('interval')} is for a model of a number, or for {named('loss', 'ordinal')}. Any other classifier "
            "gives probabilities instead."
        )
    if options.positive is not None and not design.classes:
        raise InputError(f"{named('positive')} names one of two classes, and this model has no classes.")
    if options.mistake_costs is not None and not design.classes:
        raise InputError(
            f"{named('mistake_costs')} is for classes. For a number, write the costs into {named('loss')}."
        )
    if options.mistake_costs is not None and not kind.loss_for(options, design).gives_probabilities:
        raise InputError(f"{named('mistake_costs')} needs probabilities, which only the logistic loss gives.")
    if design.sigma and (design.classes or design.transformed or not kind.loss_for(options, design).quadratic):
        raise InputError(
            f"{named('sigma')} is the measurement error of a target that is fitted as it is, by least squares. For "
            f"another loss, or a transformed target, use {named('weights')}."
        )
    clusterings = [prepared.labels[purpose] for purpose in ("cluster", "second_cluster") if purpose in prepared.labels]
    if not all(map(np.ptp, clusterings)):
        raise InputError(
            f"{named('errors', options.errors)} needs at least two groups, and all fitted rows are in one."
        )


def _check_expressions(prepared: Prepared) -> None:
    """Before the fit, which may be long."""
    options, design = prepared.options, prepared.design
    for text in options.expressions:
        loss = prepared.kind.loss_for(options, design)
        has_intercept = prepared.kind.is_linear and options.settings.fit_intercept and not loss.has_thresholds
        labels = labels_of(
            prepared.kind.parameter_names(design), design.classes if loss.outputs > 1 else None, has_intercept
        )
        Expression(text, [*labels, *loss.parameter_names])


def _fit(prepared: Prepared, progress: StageProgress | None) -> tuple[Fit, Options]:
    """With the options that took effect: where a penalty had to be chosen, the model is tested too."""
    options = prepared.options
    task = Task(options, prepared.design, prepared.rows, folds_of(prepared), progress)
    if reason := _why_penalise(prepared):
        penalised = replace(options, cv=options.cv or USUAL_FOLDS, settings=replace(options.settings, l2="auto"))
        with suppress(InputError):  # there may be too few rows of a class to choose by. Any other cause comes again
            fit = prepared.kind.fit(task._replace(options=penalised, folds=task.folds.one_if_enough()))
            return replace(fit, notes=[reason, *fit.notes]), penalised
    return prepared.kind.fit(task), options


def _why_penalise(prepared: Prepared) -> str | None:
    """The note for a fit that has no fewer inputs than rows, and whose penalty was left open."""
    rows, settings = prepared.rows, prepared.options.settings
    n_rows = prepared.labels["counts"].sum() if prepared.design.counts else rows.n_rows
    is_open = prepared.kind.is_linear and settings.automatic and settings.l2 is None and not settings.l1
    if not (is_open and FEWEST_TO_CHOOSE <= rows.n_rows <= n_rows <= rows.n_columns):
        return None
    return (
        f"There are {rows.n_columns:,} inputs for {n_rows:,.0f} rows, so any target could be fitted exactly. That is "
        f"why a penalty was chosen. {named('l1', 'auto')} selects columns, and {named('l2', 0)} gives none."
    )


def _as_fitted(fit: Fit, prepared: Prepared, mistake_costs: Array | None) -> FittedModel:
    options = prepared.options
    if options.settings.callback is not None:  # it may not pickle
        options = replace(options, settings=replace(options.settings, callback=None))
    return FittedModel(
        kind=prepared.kind,
        design=prepared.design,
        predictor=fit.predictor,
        descent=fit.descent,
        rows=prepared.rows.n_rows,
        rows_dropped=prepared.rows_dropped,
        notes=prepared.notes + fit.notes,
        l1=float(fit.l1),
        l2=float(fit.l2),
        mistake_costs=mistake_costs,
        penalty_path=fit.penalty_path,
        sizes=fit.sizes,
        cluster_evidence=fit.cluster_evidence,
        leaderboard=prepared.leaderboard,
        expressions=options.expressions,
        by_auto=options.settings.automatic,
        inputs=[path.resolve() for path in prepared.table.source.files],
        options=options,
        engine_fit=fit.engine_fit,
    )
