"""A curve that the user wrote, in columns and parameters."""

import math
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.models.curve import model as curves
from downslope.rows import Rows
from downslope.tables.design.encoding import Design, Encoder
from downslope.tables.design.selection import Selection
from downslope.tables.files.saved_values import array, require, typed
from downslope.tables.kinds.base import Fitted, Kind, Task
from downslope.tables.present.parameter_tables import importance, of_errors
from downslope.tables.present.sections import Section
from downslope.tables.reading.parts import Part
from downslope.text import interval, listing, number

TIED = 0.99  # a correlation between two estimates


class Curve(Kind):
    name, noun = "curve", "Curve"
    doubts_columns, has_errors = False, True
    indivisible = "A curve is no sum of one term for each column, so it can't be explained as one."

    def check_options(self, options: Any) -> None:
        for name in ("formula", "features"):
            if getattr(options, name) is not None:
                raise InputError(f"The curve names its columns. Leave out --{name}.")

    def fit(self, task: Task) -> Fitted:
        from downslope.models.curve.fit import fit_curve

        assert task.design.curve is not None
        loss = self.loss_for(task.options, task.design)
        return Fitted(fit_curve(task.rows, task.design.curve, loss, task.options.settings), {})

    def uncertainty(self, fitted: Fitted, rows: Rows, design: Design, sampling: Any, seek_influence: bool) -> Any:
        from downslope.models.curve.errors import curve_uncertainty

        return curve_uncertainty(fitted.fit, rows, sampling)

    def cautions(self, model: Any) -> list[str]:
        """Of parameters that are each lost in their error, because another makes up for them."""
        if model.parameter_covariance is None:
            return []
        errors, names = model.errors[0, :-1], model.design.curve.parameters
        loose = np.flatnonzero(errors > abs(model.predictor.params))
        correlations = model.parameter_covariance.matrix(loose) / np.outer(errors[loose], errors[loose])
        tied = loose[(abs(correlations) > TIED).sum(axis=1) > 1]
        return [
            f"The data can hardly tell {listing(names[j] for j in tied)} apart: a change of one is made up for by "
            "another. Their values mean little alone. Widen the range of the data, fix one with --bounds, or use a "
            "simpler curve."
        ] * bool(len(tied))

    def leave_out(self, predictor: Any, selection: Selection, encoder: Encoder) -> list[str]:
        n_rows, (low, high) = selection.move(partial(_is_undefined, encoder, predictor)), predictor.loss.link.ends
        outside = " or negative" if high == math.inf else " or no probability"
        return [f"{n_rows:,} where the curve is undefined{outside * (low == 0)}"] * bool(n_rows)

    def estimates(self, predictor: Any) -> Array:
        return np.append(predictor.params, np.nan)[None]

    def parameter_names(self, design: Design) -> list[str]:
        assert design.curve is not None
        return design.curve.parameters

    def details(self, model: Any) -> dict[str, Any]:
        return {"curve": model.predictor.curve.formula.text}

    def sections(self, model: Any) -> list[Section]:
        return [*importance(model, "is shuffled"), _parameters(model)]

    def arrival(self, model: Any) -> str:
        if "search" in model.descent.method and not model.descent.explanation.startswith("Reached the minimum"):
            return "The fit reached a local minimum: the lowest that a search from many starts found."
        return super().arrival(model)

    def saved(self, predictor: Any) -> dict[str, Any]:
        curve = predictor.curve
        return {
            "curve": curve.formula.text,
            "columns": curve.columns,
            "names": curve.parameters,
            "values": predictor.params,
        }

    def restored(self, saved: dict[str, Any], design: Design, loss: Any) -> tuple[Any, Array]:
        text, columns, names = typed(saved, curve=str, columns=[str], names=[str]).values()
        curve, widths = curves.Curve.of(text, columns, names), {len(design.names), len(design.features)}
        sound = curve.parameters == names and widths == {len(columns)} == {len(set(columns))}
        require(sound and loss.outputs == 1, "its curve doesn't match its columns and parameters")
        params = array(saved["values"], "values", (len(names),))
        return curves.CurveModel(curve, params, loss), params


def _is_undefined(encoder: Encoder, model: curves.CurveModel, part: Part, used: Array) -> Array:
    undefined, rows = np.zeros(part.n_rows, bool), np.flatnonzero(used)
    undefined[rows] = ~np.isfinite(np.concatenate([[], *(model.raw(block.X) for block in encoder.blocks(part, rows))]))
    return undefined


def _equation(model: Any) -> list[str]:
    right, design = " ".join(model.predictor.curve.formula.text.split()), model.design
    left = design.fitted_target
    if model.classes:
        left = f"{'probability of' if model.has_probabilities else 'score for'} {left} being {model.classes[1]}"
    return [f"{left} =", *(f"{design.exposure.name} * ({right})" if design.exposure else right).split()]


def _parameters(model: Any) -> Section:
    """With no p-values: that a parameter might be 0 is seldom the question."""
    columns = {"": model.design.curve.parameters, "value": list(map(number, model.predictor.params))}
    if model.descent.verdict == "unfinished" and model.descent.best is not None:
        columns["at the minimum"] = list(map(number, model.descent.best))
    if model.errors is not None:
        columns["std. error"] = [number(error, 4) for error in model.errors[0, :-1]]
        columns["95% interval"] = [interval(*ends) for ends in model.bounds[0, :-1]]
    table = [list(columns), *map(list, zip(*columns.values(), strict=True))]
    return Section("Parameters", equation=_equation(model), table=table, remark=" ".join(of_errors(model)))
