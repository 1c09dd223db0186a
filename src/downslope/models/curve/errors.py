"""A curve's standard errors are those of its tangent at the minimum, which is a linear model."""

from dataclasses import replace

import numpy as np

from downslope.costs import Penalty
from downslope.models.curve.fit import CurveFit
from downslope.models.curve.objective import CurveObjective
from downslope.models.linear import LinearFit, LinearModel
from downslope.models.linear.data import Data
from downslope.models.linear.data.null_model import Baseline
from downslope.models.linear.data.regularisation import unused
from downslope.models.linear.inference import Minimum, Sampling, Uncertainty, obstacle, uncertainty
from downslope.models.linear.objective import Measured
from downslope.models.linear.problem import LinearProblem
from downslope.rows import Rows, single_threaded_blas


def curve_uncertainty(fit: CurveFit, rows: Rows, sampling: Sampling) -> Uncertainty:
    """Laid out as a linear model's, with NaN in the place of an intercept. A parameter at a bound counts as given."""
    model, loss, zeros = fit.model, fit.model.loss, np.zeros(len(fit.unit))
    if reason := obstacle(loss, fit.descent):
        return Uncertainty(reason)
    reach = np.append(np.where(fit.at_bound, 0.0, np.inf), 0.0)
    with single_threaded_blas(), np.errstate(all="ignore"):
        tangent = CurveObjective(model.curve, loss, Penalty.quadratic(zeros), rows, 1.0).tangent(model.params, fit.unit)
        data = Data(tangent, loss, has_intercept=False, may_compile=False)  # a few passes don't repay loading Numba
        problem = LinearProblem(Baseline.of(data, loss), unused(data, 1, Penalty.box(-reach, reach)))
        columns = data.constant, problem.null_space.involved[:-1] | fit.undetermined, zeros > 0
        line, descent = LinearModel.from_params(zeros, len(zeros), loss), replace(fit.descent, params=zeros)
        minimum = Minimum(problem, Measured(np.append(zeros, 0.0), fit.descent.cost, np.append(zeros, 0.0)))
        minimum.point.mean_loss = fit.descent.cost
        found = uncertainty(LinearFit(line, descent, False, problem.penalty, *columns, []), minimum, sampling)
    if found.covariance is None:
        return found
    return replace(found, covariance=found.covariance.scaled(fit.unit[found.covariance.places]))
