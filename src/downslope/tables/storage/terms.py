"""A term as plain JSON values, and back. Each field is checked against its declared type."""

import math
from dataclasses import fields, replace
from typing import Any, get_args, get_origin

import numpy as np

from downslope.tables.design.encoding import Design
from downslope.tables.design.terms import Category, DatePart, Levels, Number, Position, Product, Spline, Term, Transform
from downslope.tables.design.terms.target import Target
from downslope.tables.files.limits import MAX_COEFFICIENTS
from downslope.tables.files.saved_values import require
from downslope.tables.predict.way_back import Smear, WayBack
from downslope.tables.reading.columns import Column
from downslope.tables.storage.intervals import read_curve

KINDS: dict[str, Any] = {
    "number": Number,
    "date_part": DatePart,
    "transform": Transform,
    "category": Category,
    "levels": Levels,
    "position": Position,
    "spline": Spline,
    "product": Product,
}
_NAMES = {kind: name for name, kind in KINDS.items()}


def saved_terms(design: Design, way_back: WayBack | None) -> dict[str, Any]:
    """The entries of a model file. A model of plain features has none."""
    entries = {"formula": design.formula, "terms": design.chosen_terms and list(map(saved, design.chosen_terms))}
    if design.transformed:
        measured = {} if way_back is None else _saved_way_back(way_back)
        entries["transformed_target"] = {"transform": saved(design.transformed.transform), **measured}  # type: ignore[assignment]
    return {name: entry for name, entry in entries.items() if entry is not None}


def _saved_way_back(way_back: WayBack) -> dict[str, Any]:
    smears, curves = ([each._asdict() for each in records] for records in (way_back.smears, way_back.curves))
    return {"limits": way_back.limits, "smears": smears, "curves": curves}


def _smear(saved: dict[str, Any]) -> Smear:
    residuals, shares = np.array([restored(saved[name], tuple[float, ...]) for name in ("residuals", "shares")])
    return Smear(restored(saved["spread"], float), residuals, shares)


def with_saved_terms(design: Design, content: dict[str, Any]) -> tuple[Design, WayBack | None]:
    if "terms" not in content:
        return design, None
    terms, columns = list(restored(content["terms"], tuple[Term, ...])), {c.name: c for c in design.features}
    if not all(suits(term, columns) for term in terms) or not 0 < sum(t.width for t in terms) <= MAX_COEFFICIENTS:
        raise ValueError("its terms don't suit its columns")
    formula = restored(content["formula"], str) if "formula" in content else None
    design = replace(design, formula=formula, chosen_terms=terms)
    if (entry := content.get("transformed_target")) is None:
        return design, None
    design.transformed = target = Target(restored(entry["transform"], Transform))
    if not (design.target and suits(target.transform, {design.target.name: design.target})):
        raise ValueError("its transform doesn't suit its target")
    if "limits" not in entry:  # the fit diverged
        return design, None
    smears, curves = list(map(_smear, entry["smears"])), [read_curve(curve, design) for curve in entry["curves"]]
    require(smears and (np.diff([smear.spread for smear in smears]) > 0).all(), "its 'smears' make no sense")
    limits = np.array(entry["limits"], float).reshape(2)
    return design, WayBack(design, np.where(np.isnan(limits), [-np.inf, np.inf], limits), smears, curves)


def saved(value: Any) -> Any:
    if isinstance(value, Term):
        own = {item.name: saved(getattr(value, item.name)) for item in fields(value)}  # type: ignore[arg-type]
        return {"kind": _NAMES[type(value)], **own}
    return list(map(saved, value)) if isinstance(value, tuple) else value


def restored(value: Any, kind: Any = Term) -> Any:
    if get_origin(kind) is tuple and isinstance(value, list):
        return tuple(restored(item, get_args(kind)[0]) for item in value)
    if isinstance(value, dict) and issubclass(own := KINDS[value["kind"]], kind):
        given = [item for item in fields(own) if item.name in value or item.default != ()]  # version 2 lacks those
        return own(**{item.name: restored(value[item.name], item.type) for item in given})
    if kind is float and isinstance(value, int | float) and math.isfinite(value):
        return float(value)
    if kind in (str, bool, int) and isinstance(value, kind):
        return value
    raise ValueError("a term holds the wrong kind of value")


def suits(term: Term, columns: dict[str, Column]) -> bool:
    """Whether it reads only these columns, and each as what it is."""
    if isinstance(term, Product):
        return len(term.of) > 1 and all(suits(factor, columns) for factor in (*term.of, *term.crossed))
    if not all(name in columns for name in term.inputs) or term.width < 1:
        return False
    if isinstance(term, Category):
        return len(term.levels) == len(columns[term.column].levels)
    return all((columns[name].kind == "category") == isinstance(term, Position) for name in term.inputs)
