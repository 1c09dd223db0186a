"""An additive model's part of a model file."""

from typing import Any

import numpy as np

from downslope.costs import Loss
from downslope.models.additive.axes import Axis
from downslope.models.additive.grids import Grids
from downslope.models.additive.model import AdditiveModel
from downslope.tables.design.encoding import Design
from downslope.tables.files.saved_values import array, require, typed
from downslope.tables.kinds.additive.columns import is_category


def saved_additive(model: AdditiveModel) -> dict[str, Any]:
    axes = [{"column": axis.column, "knots": axis.knots} for axis in model.grids.axes]
    cells = {name: getattr(model, name) for name in ("heights", "shares", "errors", "intercept", "slopes")}
    return {"axes": axes, "terms": list(map(list, model.grids.terms)), **cells}


def restored_additive(saved: dict[str, Any], design: Design, loss: Loss) -> AdditiveModel:
    axes = [_axis(axis, design) for axis in typed(saved, axes=[dict])["axes"]]
    terms = [tuple(typed({"terms": term}, terms=[int])["terms"]) for term in saved["terms"]]
    sound = all(len(term) in (1, 2) and 0 <= min(term) <= max(term) < len(axes) for term in terms)
    require(sound, "its terms don't match its axes")
    grids = Grids(axes, terms)
    shares, errors = (array(saved[name], name, (grids.n_cells,)) for name in ("shares", "errors"))
    heights = array(saved["heights"], "heights", (loss.outputs, grids.n_cells))
    intercept = array(saved["intercept"], "intercept", (loss.outputs,))
    slopes = array(saved["slopes"], "slopes", (loss.outputs, len(terms)))
    return AdditiveModel(grids, heights, intercept, loss, shares, errors, slopes)


def additive_from_version_2(saved: dict[str, Any]) -> dict[str, Any]:
    """Its curves stay level beyond their knots."""
    return saved | {"slopes": [[0.0] * len(saved["terms"]) for _ in saved["intercept"]]}


def _axis(saved: dict[str, Any], design: Design) -> Axis:
    column, knots = typed(saved, column=int)["column"], array(saved["knots"], "knots", (len(saved["knots"]),))
    require(0 <= column < len(design.terms) and len(knots) and (np.diff(knots) > 0).all(), "an axis makes no sense")
    return Axis(column, knots, is_category(design.terms[column]))
