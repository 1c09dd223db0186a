"""A curve that the user wrote, in columns and parameters."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.costs import Loss, Squared
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.curve.model import Curve, CurveModel, raw_of
from downslope.models.linear.inference import Sampling, Uncertainty
from downslope.rows import Rows
from downslope.settings import Settings
from downslope.tables.design.encoding import Design, Encoder
from downslope.tables.design.selection import Selection
from downslope.tables.estimates.means import Features
from downslope.tables.files.records import check_array, require
from downslope.tables.fitted import FittedModel
from downslope.tables.kinds.base import Fit, Kind, SavedParameters, Task
from downslope.tables.present.parameter_tables import importance, of_errors
from downslope.tables.present.sections import Section, by_lines
from downslope.tables.reading.parts import Part
from downslope.tables.scores.least_squares import is_comparable
from downslope.text import interval, listing, number

if TYPE_CHECKING:
    from downslope.tables.options import Options

TIED = 0.99  # a correlation between two estimates


class UserCurve(Kind[CurveModel]):
    name = "curve"
    noun = "Curve"
    own_options = ("curve",)
    two_numbers_are_classes = False
    doubts_columns = False
    has_errors = True
    indivisible = "A curve is no sum of one term for each column, so it can't be explained as one."

    @dataclass(frozen=True)
    class Saved(SavedParameters[CurveModel]):
        curve: str
        columns: list[str]  # its name for each feature
        names: list[str]  # of its parameters
        values: Array

        @classmethod
        def of(cls, predictor: CurveModel) -> Self:
            curve = predictor.curve
            return cls(curve.formula.text, curve.columns, curve.parameters, predictor.params)

        def predictor(self, design: Design, loss: Loss) -> CurveModel:
            curve = Curve.of(self.curve, self.columns, self.names)
            widths = {len(design.names), len(design.features), len(self.columns), len(set(self.columns))}
            is_sound = curve.parameters == self.names and len(widths) == 1 and loss.outputs == 1
            require(is_sound, "its curve doesn't match its columns and parameters")
            check_array(self.values, "values", (len(self.names),))
            return CurveModel(curve, self.values, loss)

    def check_options(self, options: "Options") -> None:
        if options.curve is None:
            raise InputError(
                f"{named('curve')} 'top*dose/(half + dose)' is a model of its own. Give it, and leave out "
                f"{named('model')}."
            )
        for name in ("formula", "features"):
            if getattr(options, name) is not None:
                raise InputError(f"The curve names its columns. Leave out {named(name)}.")

    def fit(self, task: Task) -> Fit[CurveModel]:
        from downslope.models.curve.fit import fit_curve

        loss = self.loss_for(task.options, task.design)
        fit = fit_curve(task.rows, _curve_of(task.design), loss, task.options.settings)
        return Fit(fit.model, fit.descent, fit.notes, fit)

    def uncertainty(
        self, fit: Fit[CurveModel], rows: Rows, design: Design, sampling: Sampling, seek_influence: bool
    ) -> Uncertainty:
        from downslope.models.curve.errors import curve_uncertainty

        return curve_uncertainty(fit.engine_fit, rows, sampling)

    def features(self, predictor: CurveModel) -> Features:
        return partial(_jacobian, predictor)

    def n_parameters(self, fit: Fit[CurveModel]) -> int:
        return int(np.count_nonzero(~fit.engine_fit.at_bound))

    def cautions(self, model: FittedModel[CurveModel]) -> list[str]:
        """Of parameters that are each lost in their error, because another makes up for them."""
        if model.parameter_covariance is None:
            return []
        errors = model.parameter_covariance.errors[0, :-1]
        loose = np.flatnonzero(errors > abs(model.predictor.params))
        correlations = model.parameter_covariance.matrix(loose) / np.outer(errors[loose], errors[loose])
        tied = [model.predictor.curve.parameters[j] for j in loose[(abs(correlations) > TIED).sum(axis=1) > 1]]
        if not tied:
            return []
        return [
            f"The data can hardly tell {listing(tied)} apart: a change of one is made up for by another. Their values "
            f"mean little alone. Widen the range of the data, fix one with {named('bounds')}, or use a simpler curve."
        ]

    def least_squares(self, predictor: CurveModel, design: Design, rows: Rows, settings: Settings) -> CurveModel | None:
        """The same curve."""
        from downslope.models.curve.fit import fit_curve

        if not is_comparable(predictor.loss, design, rows):
            return None
        from_here = Settings(start=predictor.params, bounds=settings.bounds)
        try:
            return fit_curve(rows, predictor.curve, Squared(), from_here).model
        except InputError:
            return None

    def leave_out(self, predictor: CurveModel, selection: Selection, encoder: Encoder) -> list[str]:
        n_rows = selection.move(partial(_is_undefined, encoder, predictor))
        if not n_rows:
            return []
        reason = f"{n_rows:,} where the curve is undefined"
        low, high = predictor.loss.link.ends
        if low == 0:
            reason += " or negative" if high == math.inf else " or no probability"
        return [reason]

    def estimates(self, predictor: CurveModel) -> Array:
        return np.append(predictor.params, np.nan)[None]

    def parameter_names(self, design: Design) -> list[str]:
        return _curve_of(design).parameters

    def parameter_terms(self, design: Design) -> list[tuple[str, slice]]:
        return [(name, slice(j, j + 1)) for j, name in enumerate(self.parameter_names(design))]

    def details(self, model: FittedModel[CurveModel]) -> dict[str, Any]:
        return {"curve": model.predictor.curve.formula.text}

    def sections(self, model: FittedModel[CurveModel]) -> list[Section]:
        return [*importance(model, "is shuffled"), _parameters(model)]

    def arrival(self, model: FittedModel[CurveModel]) -> str:
        if model.descent.searched and not model.descent.is_global:
            return "The fit reached a local minimum: the lowest that a search from many starts found."
        return super().arrival(model)

    def completed(self, design: Design, predictor: CurveModel) -> Design:
        return replace(super().completed(design, predictor), curve=predictor.curve)

    def least_squares_at(self, params: Array, design: Design) -> CurveModel:
        curve = _curve_of(design)
        check_array(params, "least_squares", (len(curve.parameters),))
        return CurveModel(curve, params, Squared())


def _curve_of(design: Design) -> Curve:
    assert design.curve is not None
    return design.curve


def _jacobian(model: CurveModel, X: Matrix) -> Array:
    """Of the raw predictions, with a column for each parameter."""
    values, jacobian = model.curve.with_jacobian(X, model.params)
    slopes = raw_of(model.loss.link, values)[1]
    return (jacobian if slopes is None else jacobian * slopes).T


def _is_undefined(encoder: Encoder, predictor: CurveModel, part: Part, used: Array) -> Array:
    rows = np.flatnonzero(used)
    raw = [predictor.raw(block.X) for block in encoder.blocks(part, rows)]
    undefined = np.zeros(part.n_rows, bool)
    undefined[rows] = ~np.isfinite(np.concatenate([[], *raw]))
    return undefined


def _equation(model: FittedModel[CurveModel]) -> list[str]:
    left = model.design.fitted_target
    if model.classes:
        scale = "probability of" if model.has_probabilities else "score for"
        left = f"{scale} {left} being {model.classes[1]}"
    right = model.predictor.curve.formula.text.strip()
    if model.design.exposure:
        right = f"{model.design.exposure.name} * ({right})"
    return [f"{left} =", *right.split()]


def _parameters(model: FittedModel[CurveModel]) -> Section:
    """With no p-values: that a parameter might be 0 is seldom the question."""
    columns = {"": model.predictor.curve.parameters, "value": list(map(number, model.predictor.params))}
    if model.descent.verdict == "unfinished" and model.descent.best is not None:
        columns["at the minimum"] = list(map(number, model.descent.best))
    if model.errors is not None and model.confidence_intervals is not None:
        columns["std. error"] = [number(error, 4) for error in model.errors[0, :-1]]
        columns["95% interval"] = [interval(*ends) for ends in model.confidence_intervals[0, :-1]]
    return Section("Parameters", equation=_equation(model), table=by_lines(columns), remark=" ".join(of_errors(model)))
