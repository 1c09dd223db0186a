"""The part of a model file that says how far to trust the model, and how it decides."""

from dataclasses import asdict
from typing import Any

import numpy as np

from downslope.models.linear import PenaltyPath
from downslope.tables.design.encoding import Design
from downslope.tables.evaluate.extent import Extent
from downslope.tables.files.saved_values import NOTHING, NUMBER, array, require, typed
from downslope.tables.storage.intervals import read_interval, write_interval

TEXT = (str, NOTHING)
PLAIN: dict[str, Any] = {
    "errors_kind": TEXT,
    "errors_reason": TEXT,
    "split": TEXT,
    "folds": (int, NOTHING),
    "cautions": [str],
}
PLAIN |= {"l1": NUMBER, "l2": NUMBER, "by_auto": bool}
NOTHING_KNOWN: dict[str, Any] = dict.fromkeys([*PLAIN, "mistake_costs", "interval", "extent"])
NOTHING_KNOWN |= {"penalty_path": None, "cluster_evidence": None}
NOTHING_KNOWN |= {"cautions": [], "l1": 0.0, "l2": 0.0, "by_auto": False, "importance": {}, "confusion": {}}


def write(model: dict[str, Any]) -> dict[str, Any]:
    saved = {name: model[name] for name in NOTHING_KNOWN}
    if interval := saved["interval"]:
        saved["interval"] = write_interval(interval)
    return saved | {name: saved[name] and asdict(saved[name]) for name in ("extent", "penalty_path")}


def read(saved: dict[str, Any], design: Design) -> dict[str, Any]:
    found, n_classes = typed(saved, **PLAIN), len(design.classes or [])
    sizes = {name: np.nan if size is None else float(size) for name, size in saved["importance"].items()}
    require(sizes.keys() <= {column.name for column in design.features}, "'importance' names an unknown column")
    found["importance"] = dict(sorted(sizes.items(), key=lambda item: -item[1]))
    found["confusion"] = {rows: array(each, "confusion", (n_classes,) * 2) for rows, each in saved["confusion"].items()}
    if saved["mistake_costs"] is not None:
        found["mistake_costs"] = array(saved["mistake_costs"], "mistake_costs", (n_classes,))
        require(n_classes and (found["mistake_costs"] > 0).all(), "'mistake_costs' must be above 0")
    if (interval := saved["interval"]) is not None:
        found["interval"] = read_interval(interval, design)
    if (extent := saved["extent"]) is not None:
        each = [array(extent[name], name, (len(design.features),), finite=False) for name in ("lows", "highs")]
        each.append(array(extent["steps"], "steps", (len(design.terms),)))
        ties = None if extent["ties"] is None else array(extent["ties"], "ties", (2, len(design.names) + 1))
        found["extent"] = Extent(each[0], each[1], each[2], ties)
    if saved["penalty_path"] is not None:
        found["penalty_path"] = _path(saved["penalty_path"], design)
    if (evidence := saved["cluster_evidence"]) is not None:
        found["cluster_evidence"] = typed(evidence, clusters=[NUMBER], explained=[NUMBER], depth=[NUMBER], clear=[bool])
        require(len(set(map(len, found["cluster_evidence"].values()))) == 1, "'cluster_evidence' is ragged")
    return found


def _path(saved: dict[str, Any], design: Design) -> PenaltyPath:
    size, n_classes = len(saved["l1s"]), len(design.classes or [])
    shapes = dict.fromkeys(("l1s", "l2s", "cv_losses", "cv_errors"), (size,))
    shape = (size, *[n_classes] * (n_classes > 2), len(design.names))
    arrays = {name: array(saved[name], name, own, False) for name, own in (shapes | {"coefficients": shape}).items()}
    arrays["cv_losses"][np.isnan(arrays["cv_losses"])] = np.inf
    plain = typed(saved, chosen=[str], n_folds=int)
    require(size and plain["chosen"] in (["l1"], ["l2"], ["l1", "l2"]), "'penalty_path' makes no sense")
    return PenaltyPath(tuple(plain["chosen"]), n_folds=plain["n_folds"], **arrays)
