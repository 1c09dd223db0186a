"""A model as versioned JSON. Reading one builds arrays and text only: nothing in it runs as code."""

import hashlib
import json
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss, make_loss
from downslope.costs.links import link_name
from downslope.descent import Descent
from downslope.descent.result import REPORTED, Verdict
from downslope.errors import InputError
from downslope.tables.design.encoding import CONTEXT, ROLES, Design
from downslope.tables.evaluate.least_squares import rival_params, saved_rival
from downslope.tables.files.limits import MAX_MODEL_FILE
from downslope.tables.files.saved_values import NOTHING, NUMBER, array, require, typed
from downslope.tables.files.writing import writing
from downslope.tables.kinds import FAMILIES, Kind
from downslope.tables.kinds.additive.saving import additive_from_version_2
from downslope.tables.reading.cells.dates import FIRST_YEAR, ORDERS
from downslope.tables.reading.columns import KINDS, Column
from downslope.tables.storage import judgement as saved_judgement
from downslope.tables.storage.intervals import interval_from_version_2
from downslope.tables.storage.terms import saved_terms, with_saved_terms
from downslope.text import json_ready

FORMAT, VERSION = "downslope model", 3
ABOUT = "rows rows_dropped rows_held_out scores notes sizes errors degrees_of_freedom constant"
UNSAVED = ("coded", "keeps_gaps", "formula", "chosen_terms", "transformed", "fitted_names", "curve", "exposure_power")
FUNCTION = "a Python function"  # all that can be saved of such a loss
# How version 1 read every column: letter case never split a level, and it didn't record what its numbers looked like.
COLUMN_1 = {"shortest_word": 1, "exact": False, "first_year": FIRST_YEAR, "fractions": None}


def write(model: dict[str, Any], path: Any) -> None:
    kind, predictor, design = model["kind"], model["predictor"], model["design"]
    family = FAMILIES[kind]
    content = {
        "format": FORMAT,
        "version": VERSION,
        "model": kind,
        "loss": predictor.loss.spec if family.has_target else None,
        "link": link_name(predictor.loss.link) if family.has_target and predictor.loss.opaque else None,
        "design": asdict(
            replace(design, chosen_terms=None, transformed=None, curve=None),
            dict_factory=lambda items: {key: value for key, value in items if key not in UNSAVED},
        ),
        **saved_terms(design, model["way_back"]),
        "parameters": family.saved(predictor),
        "least_squares": rival_params(model["least_squares"]),
        "fit": {name: model[name] for name in ABOUT.split()},
        "judgement": saved_judgement.write(model),
        "descent": {name: getattr(model["descent"], name) for name in (*REPORTED, "stable_rate")},
    }
    content = json_ready(content)
    with writing(path) as stream:
        stream.write(json.dumps(content | {"checksum": _checksum(content)}, indent=1).encode() + b"\n")


def _checksum(content: dict[str, Any]) -> str:
    """Of the values, so that a file which is only laid out differently still loads."""
    values = json.loads(json.dumps(content), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def read(path: Any) -> dict[str, Any]:
    """The fields of a Model."""
    try:
        with open(Path(path).expanduser(), "rb") as stream:
            is_json = b"{" in stream.peek(64)[:64]  # a large table given by mistake isn't read
            pieces = iter(lambda: stream.read(1_000_000), b"")  # one large read would reserve all that it asks for
            data = b"".join(islice(pieces, MAX_MODEL_FILE // 1_000_000 + 1)) if is_json else b"{}"
    except OSError as error:
        raise InputError(f"The model {path} can't be read: {error.strerror}.") from None
    if len(data) > MAX_MODEL_FILE:
        raise InputError(f"{path} is larger than the limit for a model file, {MAX_MODEL_FILE:,} bytes.")
    try:
        content = json.loads(data)
    except (ValueError, RecursionError):
        raise InputError(f"{path} is damaged, or is not a downslope model file: it is not complete JSON.") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} is not a downslope model file. `downslope fit --save` writes one.")
    if isinstance(version := content.get("version"), int | float) and version > VERSION:
        raise InputError(
            f"{path} was saved by a newer downslope: its format is version {version}, and this one reads version "
            f"{VERSION}. Upgrade downslope."
        )
    try:
        require(version in (1, 2, VERSION), "its version is unknown")
        checksum = content.pop("checksum", None)
        model = _model(_migrated(content))
        require(checksum in (None, _checksum(content)), "its contents have changed since it was saved")
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"The model file {path} is damaged: {reason}. Fit and save the model again.") from None
    return model


def _migrated(content: dict[str, Any]) -> dict[str, Any]:
    """As the current version would hold it. The original stays as it is, for its checksum."""
    version = content["version"]
    if version < 2:
        content = _from_version_1(content)
    if version < 3:
        content = _from_version_2(content)
    return content


def _from_version_2(content: dict[str, Any]) -> dict[str, Any]:
    design = content["design"] | {"sigma": None, "context": {}}
    design |= {role: design[role] and design[role] | {"flags": []} for role in ROLES}
    design |= {key: [column | {"flags": []} for column in design[key]] for key in ("features", "loss_columns")}
    content = content | {"version": 3, "design": design}
    if (interval := content["judgement"]["interval"]) is not None:
        content["judgement"] = content["judgement"] | {"interval": interval_from_version_2(interval)}
    if "residuals" in (target := content.get("transformed_target") or {}):  # one smear for all rows
        smear = {"spread": 1.0, "residuals": target["residuals"], "shares": target["shares"]}
        content["transformed_target"] = target | {"smears": [smear], "curves": []}
    if content["model"] == "additive":
        content["parameters"] = additive_from_version_2(content["parameters"])
    return content


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    design = content["design"]
    columns = {role: design[role] and COLUMN_1 | design[role] for role in ("target", "weights", "exposure")}
    features = [COLUMN_1 | column for column in design["features"]]
    more = {
        "features": features,
        "encoding": None,
        "counts": None,
        "trials": None,
        "loss_columns": [],
        "mean_weight": 1.0,
    }
    kind = None if content["fit"]["errors"] is None else "classical"
    return content | {
        "design": design | columns | more,
        "judgement": saved_judgement.NOTHING_KNOWN | {"errors_kind": kind},
    }


def _column(saved: dict[str, Any] | None) -> Any:
    if saved is None:
        return None
    optional = {"decimal": str, "date_order": str, "fill": NUMBER, "first_year": int, "fractions": bool}
    kinds = {
        "name": str,
        "kind": str,
        "unit": str,
        "levels": [str],
        "flags": [str],
        "shortest_word": int,
        "exact": bool,
    }
    column = Column(**typed(saved, **kinds, **{name: (kind, NOTHING) for name, kind in optional.items()}))
    sound = column.kind in KINDS and column.decimal in (None, ".", ",") and column.date_order in (None, *ORDERS)
    if column.kind == "category":
        sound &= len(set(column.levels)) == len(column.levels) > 1
        sound &= column.fill is None or column.fill in range(len(column.levels))
    require(sound and np.isfinite(column.fill or 0), f"the rules for the column {column.name} make no sense")
    return column


def _design(saved: dict[str, Any], family: Kind) -> Design:
    roles = {role: _column(saved[role]) for role in ROLES}
    roles["loss_columns"] = list(map(_column, typed(saved, loss_columns=[dict])["loss_columns"]))
    roles["context"] = {role: _column(saved["context"][role]) for role in CONTEXT if saved["context"].get(role)}
    plain = typed(saved, baselines=bool, sparse=bool, na=[str], separator=(str, NOTHING), classes=(list, NOTHING))
    plain |= typed(saved, encoding=(str, NOTHING), mean_weight=NUMBER)
    require(0 < plain["mean_weight"] < np.inf, "'mean_weight' must be above 0")
    design = Design(list(map(_column, typed(saved, features=[dict])["features"])), **roles, **plain)
    design.coded, design.keeps_gaps = family.is_linear, family.keeps_gaps
    require(design.features and (design.target is not None) == family.has_target, "it lacks columns")
    if design.classes is not None and design.target:
        typed(saved, classes=[(str, int) if design.target.kind == "category" else NUMBER])
        require(len(set(design.classes)) == len(design.classes) > 1, "its classes make no sense")
    return design


def _lost_function(y: Array, p: Array) -> Array:
    return np.full_like(p, np.nan)


def _loss(content: dict[str, Any], design: Design) -> Loss:
    spec = typed(content, loss=str)["loss"]
    n_classes = None if design.classes is None else len(design.classes)
    loss = make_loss(_lost_function if spec == FUNCTION else spec, n_classes, content.get("link"))
    # A user's loss reads the exposure last. In version 2 it didn't, and judged the totals.
    if design.exposure and len(design.loss_columns) > len(loss.columns):
        loss = loss.of_totals()
    require(spec == FUNCTION or len(loss.columns) == len(design.loss_columns), "it lacks a column that its loss reads")
    return loss


def _descent(saved: dict[str, Any], params: Array) -> Descent:
    """The history isn't saved: only its last entry comes back."""
    maybe = (*NUMBER, NOTHING)
    values = typed(saved, verdict=str, explanation=str, method=str, iterations=int, passes=int)
    values |= typed(saved, cost=maybe, gap=maybe, stable_rate=maybe)
    require(values["verdict"] in get_args(Verdict), "its verdict is unknown")
    values["cost"] = np.nan if values["cost"] is None else values["cost"]
    steps, costs = np.array([values["iterations"]]), np.array([values["cost"]])
    return Descent(**values, params=params, steps=steps, costs=costs, path=params[None])


def _model(content: dict[str, Any]) -> dict[str, Any]:
    kind, saved = content["model"], content["fit"]
    require(isinstance(kind, str) and kind in FAMILIES, "its kind of model is unknown")
    family = FAMILIES[kind]
    design, way_back = with_saved_terms(_design(content["design"], family), content)
    loss = _loss(content, design) if family.has_target else None
    predictor, params = family.restored(content["parameters"], design, loss)
    design.exposure_power = loss.exposure_power if loss else 0.0
    design.curve = getattr(predictor, "curve", None)
    about = typed(
        saved, rows=int, rows_dropped=int, rows_held_out=int, notes=[str], degrees_of_freedom=(*NUMBER, list, NOTHING)
    )
    about["scores"] = {name: np.nan if score is None else float(score) for name, score in saved["scores"].items()}
    for name in ("errors", "degrees_of_freedom"):  # the second may be one number for all
        if saved[name] is not None and (name == "errors" or isinstance(saved[name], list)):
            if (estimates := family.estimates(predictor)) is None:
                raise ValueError(f"its kind of model has no {name}")
            about[name] = array(saved[name], name, estimates.shape, finite=False)
    about["least_squares"] = saved_rival(content.get("least_squares"), design)
    require(
        about["least_squares"] is None or predictor.loss.opaque, "only a user's loss is compared with least squares"
    )
    about |= saved_judgement.read(content["judgement"], design) | family.restored_results(saved, predictor)
    return {
        "kind": kind,
        "design": design,
        "way_back": way_back,
        "predictor": predictor,
        "descent": _descent(content["descent"], params),
        **about,
    }
