"""A curve's standard errors are those of its tangent at the minimum, which is a linear model."""

from dataclasses import replace

import numpy as np

from downslope.costs import Penalty
from downslope.models.curve.fit import CurveFit
from downslope.models.curve.objective import CurveObjective
from downslope.models.linear import Sampling, fit_and_solution, uncertainty
from downslope.models.linear.covariance import Uncertainty, obstacle
from downslope.rows import Rows
from downslope.settings import Settings


def curve_uncertainty(fit: CurveFit, rows: Rows, sampling: Sampling) -> Uncertainty:
    """Laid out as a linear model's, with NaN in the place of an intercept. A parameter at a bound counts as given."""
    model, zeros = fit.model, np.zeros(len(fit.unit))
    if reason := obstacle(model.loss, fit.descent):
        return Uncertainty(reason)
    reach, unit = np.where(fit.at_bound, 0.0, np.inf), np.append(fit.unit, np.nan)
    with np.errstate(all="ignore"):
        tangent = CurveObjective(model.curve, model.loss, Penalty.quadratic(zeros), rows, 1.0).tangent(
            model.params, fit.unit
        )
    settings = Settings(l2=0, fit_intercept=False, bounds=(-reach, reach), start=zeros, tol=1e-6, max_iter=1)
    linear, solution = fit_and_solution(tangent, model.loss, settings)
    at_rest = replace(linear, descent=replace(fit.descent, params=zeros), redundant=linear.redundant | fit.undetermined)
    found = uncertainty(at_rest, solution, sampling)
    if found.errors is None:
        return found
    return replace(found, errors=found.errors * unit, root=None if found.root is None else found.root * unit)
