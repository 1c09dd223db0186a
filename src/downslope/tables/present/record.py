"""A fitted model as one dictionary, which is what `downslope fit --json` prints."""

from typing import Any

from downslope.descent.result import reported
from downslope.tables.fitted import FittedModel
from downslope.tables.present.description import headline_of

MOST_IN_COVARIANCE = 100  # parameters
OF_PENALTY_PATH = ("strengths", "cv_losses", "cv_errors", "coefficients")

Record = dict[str, Any]


def as_dict(model: FittedModel) -> Record:
    return {
        "model": model.kind.name,
        "target": model.target,
        "loss": model.loss,
        **_where_given(formula=model.design.formula, link=model.link),
        "rows": model.rows,
        "rows_dropped": model.rows_dropped,
        **_where_given(rows_held_out=model.rows_held_out, classes=list(model.classes or [])),
        "intercept": model.intercept,
        "coefficients": model.by_name(model.estimates),
        "standard_errors": model.by_name(model.errors),
        "intercept_standard_error": model.of_intercept(model.errors),
        "intervals": model.by_name(model.confidence_intervals),
        "p_values": model.by_name(model.p_values),
        "intercept_p_value": model.of_intercept(model.p_values),
        "errors_kind": model.errors_kind,
        "errors_reason": model.errors_reason,
        "importance": dict(model.importance),
        "l1": model.l1,
        "l2": model.l2,
        **_where_given(split=model.split, folds=model.folds, cluster_evidence=model.cluster_evidence),
        **model.details,
        **_of_parameters(model),
        **_of_judging(model),
        "scores": dict(model.scores),
        "notes": list(model.notes),
        "cautions": list(model.cautions),
        "descent": reported(model.descent),
    }


def _where_given(**values: object) -> Record:
    return {name: value for name, value in values.items() if value}


def _of_parameters(model: FittedModel) -> Record:
    found: Record = {}
    if own := model.loss_parameters:
        errors = {} if model.loss_errors is None else dict(zip(own, model.loss_errors[0].tolist(), strict=True))
        found |= {"loss_parameters": own, "loss_parameter_errors": errors}
    if model.hazard_ratios is not None:
        found["hazard_ratios"] = model.by_name(model.hazard_ratios)
    if model.estimates is not None:
        parameters = model.parameters
        covariance = parameters.covariance_matrix() if len(parameters.places) <= MOST_IN_COVARIANCE else None
        found["tests"] = parameters.tests().to_dicts()
        found["covariance"] = None if covariance is None else covariance.tolist()
    if model.expressions:
        found["estimates"] = model.parameters.estimate(model.expressions).to_dicts()
    if model.ratio_name:
        found[model.ratio_name.replace(" ", "_") + "s"] = model.ratios
    return found


def _of_judging(model: FittedModel) -> Record:
    found: Record = {}
    if model.mistake_costs is not None:
        found["mistake_costs"] = dict(zip(model.classes or [], model.mistake_costs.tolist(), strict=True))
    if model.leaderboard is not None:
        found["leaderboard"] = [dict(vars(candidate)) for candidate in model.leaderboard]
    if model.interval:
        found["interval"] = model.interval.level
    if model.penalty_path:
        found["penalty_path"] = {name: getattr(model.penalty_path, name).tolist() for name in OF_PENALTY_PATH}
    if model.confusion:
        found["confusion"] = {rows: counts.tolist() for rows, counts in model.confusion.items()}
    found |= {"headline": headline_of(model), "findings": model.findings}
    if model.study and model.study.unseen:
        found["unseen_scores"] = dict(model.study.unseen.scores)
    return found
