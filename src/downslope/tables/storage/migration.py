"""Older model files, rewritten as the current version would hold them, so that they behave as they did.

A field that is added to a record gets a line in the last function here. This module names no record, since those change
and old files don't.
"""

from downslope.tables.storage.content import Content

VERSION = 3


def migrate(content: Content) -> None:
    """In place."""
    if content["version"] < 2:
        _from_version_1(content)
    if content["version"] < 3:
        _from_version_2(content)


def _from_version_1(content: Content) -> None:
    design = content["design"]
    design.update(encoding=None, counts=None, trials=None, loss_columns=[], mean_weight=1.0)
    for column in _columns(design):  # letter case never split a level, and the look of numbers wasn't recorded
        _fill(column, shortest_word=1, exact=False, first_year=1969, fractions=None)
    content["judgement"] = {
        "errors_kind": None if content["fit"]["errors"] is None else "classical",
        "errors_reason": None,
        "split": None,
        "folds": None,
        "cautions": [],
        "l1": 0.0,
        "l2": 0.0,
        "by_auto": False,
        "mistake_costs": None,
        "interval": None,
        "extent": None,
        "penalty_path": None,
        "cluster_evidence": None,
        "importance": {},
        "confusion": {},
    }


def _from_version_2(content: Content) -> None:
    design, judgement, descent = content["design"], content["judgement"], content["descent"]
    _fill(content, link=None, least_squares=None, formula=None, terms=None, transformed_target=None)
    _spell_out_nulls(content)
    design.update(sigma=None, context={})
    content.update(covariance=None, study=None)
    judgement.update(n_parameters=None, expressions=[], leaderboard=None)
    judgement["has_twins"] = any("near-twins" in caution for caution in judgement["cautions"])
    content["loss_parameters"], judgement["loss_errors"] = {}, None
    judgement["average_row"] = None  # so each part of a prediction is measured from 0
    descent["is_global"] = descent["explanation"].startswith("Reached the minimum")
    descent["searched"] = "after a search" in descent["method"]
    for column in _columns(design):
        column["flags"] = []
        column.pop("scales", None)
    for term in content["terms"] or []:
        if term["kind"] == "product":
            term.update(crossed=[], unseen=[])
    if target := content["transformed_target"]:
        target["way_back"] = _way_back_of_version_2(target)
    if judgement["interval"]:
        judgement["interval"] = _interval_of_version_2(judgement["interval"])
    if content["model"] == "additive":  # its curves stayed level beyond their knots
        parameters = content["parameters"]
        parameters["slopes"] = [[0.0] * len(parameters["terms"]) for _ in parameters["intercept"]]


def _spell_out_nulls(content: Content) -> None:
    """Version 2 wrote null for any number that isn't finite. In an array that is still read as NaN."""
    for numbers in (content["fit"]["scores"], content["judgement"]["importance"]):
        numbers.update({name: "nan" for name, number in numbers.items() if number is None})
    content["descent"]["cost"] = _unless_null(content["descent"]["cost"], "nan")
    if path := content["judgement"]["penalty_path"]:
        path["cv_losses"] = [_unless_null(loss, "inf") for loss in path["cv_losses"]]


def _way_back_of_version_2(target: Content) -> Content | None:
    """It had one smear for all rows, or none if the fit diverged."""
    if target.keys() == {"transform"}:
        return None
    low, high = target["limits"]
    smear = {"spread": 1.0, "residuals": target["residuals"], "shares": target["shares"]}
    return {"limits": [_unless_null(low, "-inf"), _unless_null(high, "inf")], "smears": [smear], "curves": []}


def _interval_of_version_2(interval: Content) -> Content:
    """It had one zone and no bounds, and left its whole scale to the curves."""
    return {
        "level": interval["level"],
        "lows": [_unless_null(interval["low"], "-inf")],
        "highs": [_unless_null(interval["high"], "inf")],
        "edges": [],
        "bounds": ["-inf", "inf"],
        "curves": interval["curves"],
        "overdispersion": None,
        "drift": 0.0,
        "last_time": 0.0,
        "trusted_horizon": None,
        "usual_trials": 1.0,
        "usual_weight": 1.0,
    }


def _columns(design: Content) -> list[Content]:
    roles = [design[role] for role in ("target", "weights", "counts", "exposure", "trials") if design[role]]
    return [*design["features"], *roles, *design["loss_columns"]]


def _fill(content: Content, **values: object) -> None:
    """Those that it lacks."""
    for key, value in values.items():
        content.setdefault(key, value)


def _unless_null(number: float | None, text: str) -> float | str:
    return text if number is None else number
