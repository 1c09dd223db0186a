"""A prediction interval in a model file."""

from dataclasses import asdict
from typing import Any

import numpy as np

from downslope.tables.design.encoding import Design
from downslope.tables.estimates.spread import LOG_WEIGHT, Curve
from downslope.tables.files.saved_values import NOTHING, NUMBER, array, require, typed
from downslope.tables.predict.intervals import Interval


def write_interval(interval: Interval) -> dict[str, Any]:
    return asdict(interval) | {"curves": [curve._asdict() for curve in interval.curves]}


def read_interval(saved: dict[str, Any], design: Design) -> Interval:
    require(design.target and not design.classes, "only a model of a number has an interval")
    kinds: dict[str, Any] = dict.fromkeys(("level", "drift", "last_time", "usual_trials", "usual_weight"), NUMBER)
    found = typed(saved, **kinds, overdispersion=(*NUMBER, NOTHING), trusted_horizon=(*NUMBER, NOTHING))
    n_zones = len(saved["edges"]) + 1
    for name, size, unbounded in (
        ("lows", n_zones, -np.inf),
        ("highs", n_zones, np.inf),
        ("bounds", 2, [-np.inf, np.inf]),
    ):
        values = array(saved[name], name, (size,), finite=False)
        found[name] = np.where(np.isnan(values), unbounded, values)
    curves = [read_curve(curve, design) for curve in saved["curves"]]
    return Interval(**found, edges=array(saved["edges"], "edges", (n_zones - 1,)), curves=curves)


def read_curve(saved: dict[str, Any], design: Design) -> Curve:
    term, size = typed(saved, term=int)["term"], len(saved["knots"])
    require(LOG_WEIGHT <= term < len(design.terms) and size, "a curve of its spread makes no sense")
    return Curve(term, array(saved["knots"], "knots", (size,)), array(saved["factors"], "factors", (size,)))


def interval_from_version_2(saved: dict[str, Any]) -> dict[str, Any]:
    """It had one zone and no bounds, and left its whole scale to the curves."""
    plain = write_interval(Interval(saved["level"], np.zeros(1), np.zeros(1)))
    ends = {"lows": [saved["low"]], "highs": [saved["high"]], "edges": [], "bounds": [None, None]}
    return plain | ends | {"curves": saved["curves"]}
