"""Judging a fit. Each step takes a `FittedModel`, and returns one that knows more.

For a table in memory the steps wait until a user asks for what they find.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from downslope.deferred import Deferred
from downslope.dialect import named
from downslope.errors import InputError
from downslope.rows import Block, MemoryRows, single_threaded_blas
from downslope.tables.estimates.importance import largest_first, terms_by_column
from downslope.tables.estimates.sample import Sample
from downslope.tables.estimates.tangent import FittedRows
from downslope.tables.evaluate import diagnosis, twins
from downslope.tables.evaluate.bend_hint import missed_curvature
from downslope.tables.evaluate.prediction_intervals import calibrate
from downslope.tables.evaluate.standard_errors import standard_errors
from downslope.tables.evaluate.studying import study
from downslope.tables.evaluate.validation import cross_validate
from downslope.tables.fitted import FittedModel, Scored
from downslope.tables.kinds import Fit, StageProgress
from downslope.tables.kinds.base import Examination
from downslope.tables.model import Later
from downslope.tables.options import Options
from downslope.tables.predict.extent import Extent
from downslope.tables.predict.way_back import way_back_of
from downslope.tables.prepare.prepared import Prepared


def judged_in_stages(
    model: FittedModel, fit: Fit, prepared: Prepared, options: Options, progress: StageProgress | None
) -> tuple[FittedModel, Later | None]:
    """The model as far as it is judged now, and the stages that wait. `options` are those that took effect."""
    if model.descent.verdict == "diverged":
        return model, None

    sample = Deferred(lambda: Sample.of(prepared.rows, prepared.design))
    predicting = Deferred(lambda: _ready_to_predict(model, fit, prepared, sample.result()))
    with_errors = Deferred(lambda: _with_errors(model, fit, prepared, sample))

    def judge() -> FittedModel:
        ready = predicting.result()
        known = replace(with_errors.result(), way_back=ready.way_back, extent=ready.extent, notes=ready.notes)
        return _judged(known, fit, prepared, sample.result(), options, progress)

    if not _may_wait(fit, prepared):
        return judge(), None
    return model, Later(predicting, with_errors, Deferred(judge, _bytes_held(fit, prepared)))


def _may_wait(fit: Fit, prepared: Prepared) -> bool:
    """Whether the rows outlast the fit, and judging it can neither be refused nor run a user's code."""
    options = prepared.options
    are_in_memory = isinstance(prepared.rows, MemoryRows) and prepared.table.shelf.file is None
    was_asked_for = options.cv or options.interval or options.test_fraction or options.errors != "auto"
    return are_in_memory and not was_asked_for and prepared.kind.is_judged_later and not fit.predictor.loss.opaque


def _bytes_held(fit: Fit, prepared: Prepared) -> int:
    """About: the table's cells, the encoded rows, the solver's copy of those, and the curvature."""
    table = prepared.table
    n_cells = sum(part.n_rows for part in table.parts) * (len(table.columns) + 1)
    n_params = fit.descent.params.size
    n_copied, n_dense = 0, n_params
    if fit.solution is not None:
        problem = fit.solution.problem
        n_copied, n_dense = problem.data.rows.n_values, problem.coupled_size
    return 8 * (n_cells + prepared.rows.n_values + n_copied + n_params * n_dense)


def _ready_to_predict(model: FittedModel, fit: Fit, prepared: Prepared, sample: Sample) -> FittedModel:
    way_back = way_back_of(model.design, prepared.rows, model.predictor)
    notes = way_back.notes(model.predictor.loss.quantile_level) if way_back else []
    extent = Extent.of(prepared.design, prepared.selection, sample, fit.solution)
    return replace(model, way_back=way_back, extent=extent, notes=model.notes + notes)


def _judged(
    model: FittedModel, fit: Fit, prepared: Prepared, sample: Sample, options: Options, progress: StageProgress | None
) -> FittedModel:
    model = _with_references(replace(model, n_parameters=prepared.kind.n_parameters(fit)), prepared)
    model = _with_scores(model, "fitted", model.score(prepared.rows))
    model = _with_average_row(model, prepared)
    model = _with_diagnosis(model, fit, prepared, sample)
    model = _with_cross_validation(model, prepared, options, progress)
    model = _with_held_out_scores(model, prepared)
    model = _with_split(model, prepared, options)
    cautions = model.cautions + diagnosis.of_validation(model, prepared)
    return _with_study(replace(model, cautions=cautions, notes=model.notes + cautions), prepared)


def _with_study(model: FittedModel, prepared: Prepared) -> FittedModel:
    """It waits until it is asked for, unless the loss is a user's function, which may have changed by then."""
    rows, splits = prepared.kept_rows, prepared.labels.keys() & {"split_by", "split_time"}
    labels = {purpose: prepared.labels[purpose][rows.places] for purpose in splits}
    deferred = Deferred(partial(study, model, rows, labels, prepared.seed))
    if callable(prepared.options.loss):
        deferred.result()
    return replace(model, deferred_study=deferred)


def _with_references(model: FittedModel, prepared: Prepared) -> FittedModel:
    """What scoring needs: the simpler models to compare with."""
    rows, settings = prepared.rows, prepared.options.settings
    constant = model.kind.constant(rows, model.predictor)
    least_squares = model.kind.least_squares(model.predictor, model.design, rows, settings)
    return replace(model, constant=constant, least_squares=least_squares)


def _with_scores(model: FittedModel, rows: str, scored: Scored) -> FittedModel:
    """`rows` is fitted, cv or test."""
    prefix = "" if rows == "fitted" else f"{rows}_"
    scores = {prefix + name: score for name, score in scored.scores.items()}
    confusion = {} if scored.confusion is None else {rows: scored.confusion}
    return replace(model, scores=model.scores | scores, confusion=model.confusion | confusion)


def _with_average_row(model: FittedModel, prepared: Prepared) -> FittedModel:
    if model.kind.indivisible:
        return model
    average = model.kind.mean_contributions(model.design, model.predictor, prepared.rows)
    if model.design.exposure:
        total, weight = prepared.rows.reduce(_offset_sums)
        average = np.column_stack([average, np.full(len(average), total / weight)])
    return replace(model, average_row=average)


def _offset_sums(block: Block) -> tuple[float, float]:
    weights = block.row_weights()
    return weights @ block.offset, weights.sum()


def _with_diagnosis(model: FittedModel, fit: Fit, prepared: Prepared, sample: Sample) -> FittedModel:
    """Which columns matter, and which are suspect."""
    kind, design = model.kind, model.design
    if not kind.has_target:
        return model
    alike = twins.find_twins(design, sample, prepared.rows) if kind.is_linear else []
    model = _with_importance(model, fit, prepared, terms_by_column(design, [twin.terms for twin in alike]))
    cautions = diagnosis.leaks(design, sample) if kind.doubts_columns else []
    cautions += twins.cautions(alike, design, fit.engine_fit)
    hints = missed_curvature(model, sample) if kind.is_linear else []
    return replace(model, has_twins=bool(alike), cautions=cautions + model.cautions, notes=model.notes + hints)


def _with_importance(model: FittedModel, fit: Fit, prepared: Prepared, lost: dict[str, list[int]]) -> FittedModel:
    """And the posterior, which rests on the same curvature."""
    rows = FittedRows.of(prepared.rows, prepared.kept_rows, model.predictor)
    gain = model.scores["constant_loss"] - model.scores["loss"]
    given = Examination(prepared.options, model.design, rows, list(lost.values()), gain)
    try:
        with single_threaded_blas(), np.errstate(all="ignore"):
            rises, posterior = model.kind.examine(fit, given)
    except np.linalg.LinAlgError:  # the curvature overflowed
        return model
    return replace(model, importance=largest_first(list(lost), rises), posterior=posterior)


def _with_errors(model: FittedModel, fit: Fit, prepared: Prepared, sample: Deferred[Sample]) -> FittedModel:
    if not model.kind.has_errors:
        return replace(model, loss_errors=fit.loss_errors)
    seek_influence = model.kind.is_linear and diagnosis.may_hide_influence(prepared, sample)
    found = standard_errors(prepared, fit, seek_influence)
    model = replace(
        model,
        errors=found.values,
        errors_kind=found.kind,
        errors_reason=found.reason,
        degrees_of_freedom=found.degrees_of_freedom,
        loss_errors=found.of_loss,
        parameter_covariance=found.covariance,
    )
    cautions = model.kind.cautions(model) + found.cautions
    cautions += diagnosis.of_influence(found.influential, model, prepared.selection)
    return replace(model, cautions=model.cautions + cautions)


def _with_cross_validation(
    model: FittedModel, prepared: Prepared, options: Options, progress: StageProgress | None
) -> FittedModel:
    """Scores on rows that each fold's model hasn't seen, and the prediction interval that they calibrate."""
    if not (options.cv or options.interval):
        return model
    try:
        found = cross_validate(prepared, options, progress)
    except InputError as error:
        if prepared.options.cv or options.interval:  # it was asked for
            raise
        return replace(model, notes=[*model.notes, f"The model couldn't be tested. {error}"])
    model = replace(model, notes=model.notes + found.notes)
    if found.scored:
        model = _with_scores(replace(model, folds=found.n_folds), "cv", found.scored)
    if options.interval:
        model = replace(model, interval=calibrate(found.misses, options.interval, model.predictor, prepared))
    return model


def _with_held_out_scores(model: FittedModel, prepared: Prepared) -> FittedModel:
    if not prepared.held_out:
        return model
    model = replace(model, rows_held_out=prepared.held_out.n_rows)
    return _with_scores(model, "test", model.score(prepared.held_out))


def _with_split(model: FittedModel, prepared: Prepared, options: Options) -> FittedModel:
    """How the tested rows were chosen. If none were, a note on a column that was named to split by in vain."""
    group, time = prepared.labelled.get("split_by"), prepared.labelled.get("split_time")
    if model.folds or options.interval or options.test_fraction:
        if group:
            return replace(model, split=f"at random, with each {group} kept whole")
        if time:
            return replace(model, split=f"by {time}, fitting the past and testing what follows")
        return replace(model, split="at random")
    served_the_errors = model.errors_kind == ("cluster" if group else "serial")
    if not (group or time) or options.settings.chosen or served_the_errors:
        return model
    note = f"No rows were tested, so there was nothing to split. Add {named('cv', 5)} or {named('test_fraction', 0.2)}."
    return replace(model, notes=[*model.notes, note])
