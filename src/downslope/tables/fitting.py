"""`fit`: prepare the table, hand its rows to a model, and score the result."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from downslope.declaring import takes_fields_of
from downslope.errors import ConvergenceWarning, DivergenceError, InputError
from downslope.options.reading import ColumnName
from downslope.options.table import FilePath, FitArguments, TableLike
from downslope.tables.estimates.importance import Importance, Sample
from downslope.tables.evaluate import diagnosis, twins
from downslope.tables.evaluate.bend_hint import missed_curvature
from downslope.tables.evaluate.extent import Extent
from downslope.tables.evaluate.folding import USUAL_FOLDS, folds_of
from downslope.tables.evaluate.least_squares import rival_of
from downslope.tables.evaluate.prediction_intervals import calibrate
from downslope.tables.evaluate.separation import name_baselines
from downslope.tables.evaluate.standard_errors import standard_errors
from downslope.tables.evaluate.validation import Validation, cross_validate
from downslope.tables.files.writing import check_output
from downslope.tables.kinds import FAMILIES, Fitted, Kind, Progress, Task
from downslope.tables.model import Model
from downslope.tables.opening import prepare
from downslope.tables.options import Options, make_options
from downslope.tables.predict.way_back import way_back_of
from downslope.tables.prepare.prepared import Prepared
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


def fit_prepared(prepared: Prepared, progress: Progress | None = None) -> Model:
    """Returns a model whatever the verdict."""
    options, design, rows, family = prepared.options, prepared.design, prepared.rows, FAMILIES[prepared.model]
    _refuse_pairings(prepared, family)
    costs = costs_by_class(options.costs_of_classes, design.classes)
    (fitted, results, solution), in_effect = _fit(prepared, family, progress)
    baseline_separates = False
    if solution is not None and fitted.separating.any():
        fitted, baseline_separates = name_baselines(fitted, rows, design)

    model = Model(family.name, design, fitted.model, fitted.descent, rows.n_rows, prepared.rows_dropped, **results)
    model.notes, model.inputs = prepared.notes + fitted.notes, [path.resolve() for path in prepared.table.source.files]
    model.options, model.fit = replace(options, settings=replace(options.settings, callback=None)), fitted
    model.l1, model.l2 = (float(getattr(fitted, name, 0.0)) for name in ("l1", "l2"))
    model.mistake_costs, model.by_auto = costs, options.settings.automatic
    if fitted.descent.verdict == "diverged":
        return model
    model.constant = family.constant(rows, fitted.model)
    model.way_back = way_back_of(design, rows, fitted.model)
    model.notes += model.way_back.notes(fitted.model.loss.quantile_level) if model.way_back else []
    model.least_squares = rival_of(fitted.model, design, rows, options.settings)
    _add_scores(model, "fitted", *model.judge(rows, unseen=False))

    sample = Sample.of(rows, design)
    model.extent = Extent.of(design, prepared.selection, sample, solution)
    alike = [] if solution is None else twins.find_twins(design, sample, rows)
    if family.has_target:
        importance = Importance(model.predictor, design, sample, model.scores)
        model.importance = importance.by_column([twin.terms for twin in alike], family.growth_without)
    if family.doubts_columns:
        model.cautions = diagnosis.leaks(design, sample) + twins.cautions(alike, design, fitted)
    if solution is not None:
        model.notes += missed_curvature(model, sample)
    if family.has_errors:
        _add_errors(model, prepared, Fitted(fitted, results, solution), sample, baseline_separates)
    _add_tests(model, prepared, in_effect, progress)
    model.cautions += diagnosis.of_validation(model, prepared)
    model.notes += model.cautions
    return model


def _fit(prepared: Prepared, family: Kind, progress: Progress | None) -> tuple[Fitted, Options]:
    """With the options that took effect.

    With no fewer columns than rows any target can be fitted exactly, so choose a penalty, and test the model.
    """
    options, design, rows, settings = prepared.options, prepared.design, prepared.rows, prepared.options.settings
    n_rows = prepared.labels["counts"].sum() if design.counts else rows.n_rows
    is_open = family.is_linear and settings.automatic and settings.l2 is None and not settings.l1
    if is_open and FEWEST_TO_CHOOSE <= rows.n_rows <= n_rows <= rows.n_columns:
        penalised = replace(options, cv=options.cv or USUAL_FOLDS, settings=replace(settings, l2="auto"))
        with suppress(InputError):  # there may be too few rows of a class to choose by. Any other cause comes again
            fitted = family.fit(Task(penalised, design, rows, folds_of(prepared), progress))
            prepared.notes.append(
                f"There are {rows.n_columns:,} inputs for {n_rows:,.0f} rows, so any target could be fitted exactly. "
                "That is why a penalty was chosen. --l1 auto selects columns, and --l2 0 gives none."
            )
            return fitted, penalised
    return family.fit(Task(options, design, rows, folds_of(prepared), progress)), options


def _refuse_pairings(prepared: Prepared, family: Kind) -> None:
    """Those that show only once the target is known."""
    options, classes = prepared.options, prepared.design.classes
    if options.interval and classes:
        raise InputError("--interval is for a model of a number. A classifier gives probabilities instead.")
    if options.mistake_costs is not None and not classes:
        raise InputError("--mistake-costs is for classes. For a number, write the costs into --loss.")
    if options.mistake_costs is not None and not family.loss_for(options, prepared.design).gives_probabilities:
        raise InputError("--mistake-costs needs probabilities, which only the logistic loss gives.")
    design = prepared.design
    if design.sigma and (classes or design.transformed or not family.loss_for(options, design).quadratic):
        raise InputError(
            "--sigma is the measurement error of a target that is fitted as it is, by least squares. For another "
            "loss, or a transformed target, use --weights."
        )
    clusterings = [prepared.labels[purpose] for purpose in ("cluster", "second_cluster") if purpose in prepared.labels]
    if not all(map(np.ptp, clusterings)):
        raise InputError(f"--errors {options.errors} needs at least two groups, and all fitted rows are in one.")


def _add_scores(model: Model, rows: str, scores: dict[str, float], confusion: Any) -> None:
    model.scores |= {name if rows == "fitted" else f"{rows}_{name}": score for name, score in scores.items()}
    if confusion is not None:
        model.confusion[rows] = confusion


def _add_errors(model: Model, prepared: Prepared, fitted: Fitted, sample: Sample, baseline_separates: bool) -> None:
    seek_influence = fitted.solution is not None and diagnosis.may_hide_influence(prepared, sample)
    found = standard_errors(prepared, model.family, fitted, seek_influence, baseline_separates)
    model.errors, model.errors_kind, model.errors_reason = found.table, found.kind, found.reason
    model.degrees_of_freedom, model.parameter_covariance = found.degrees_of_freedom, found.covariance
    model.cautions += model.family.cautions(model) + found.cautions
    model.cautions += diagnosis.of_influence(found.influential, model, prepared.selection)


def _add_tests(model: Model, prepared: Prepared, options: Options, progress: Progress | None) -> None:
    """Scores on rows that the model hasn't seen, and the interval that they calibrate."""
    names = prepared.labelled
    if options.cv or options.interval:
        try:
            found = cross_validate(prepared, options, progress)
        except InputError as error:
            if prepared.options.cv or options.interval:
                raise
            found = Validation(0, {}, None, [], [f"The model couldn't be tested. {error}"])
        model.notes += found.notes
        if found.scores:
            model.folds = found.n_folds
            _add_scores(model, "cv", found.scores, found.confusion)
        if options.interval:
            model.interval = calibrate(found.misses, options.interval, model.predictor.loss, prepared)
    if prepared.held_out:
        model.rows_held_out = prepared.held_out.n_rows
        _add_scores(model, "test", *model.judge(prepared.held_out))
    if model.folds or options.interval or options.test_fraction:
        model.split = "at random"
        if "split_by" in names:
            model.split = f"at random, with each {names['split_by']} kept whole"
        elif "split_time" in names:
            model.split = f"by {names['split_time']}, fitting the past and testing what follows"
    elif ("split_by" in names or "split_time" in names) and not options.settings.chosen:
        if model.errors_kind == ("cluster" if "split_by" in names else "serial"):  # the column had that use
            return
        model.notes.append("No rows were tested, so there was nothing to split. Add --cv 5 or --test-fraction 0.2.")
