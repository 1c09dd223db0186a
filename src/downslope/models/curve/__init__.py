"""Curves: any formula of columns and parameters, for every loss."""

from downslope.models.curve.fit import CurveFit, fit_curve
from downslope.models.curve.model import Curve, CurveModel

__all__ = ["Curve", "CurveFit", "CurveModel", "fit_curve"]
