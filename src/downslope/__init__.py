"""Gradient descent with nothing to tune and no silent wrong answer."""

import time
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

__version__ = "0.3.0"
_IMPORTED_AT = time.time()  # the kernel cache trusts no source file that has changed since

# Each name loads on first use: scikit-learn alone takes longer to import than a small fit takes to run.
_HOMES = {
    "errors": ["ConvergenceWarning", "DivergenceError", "InputError"],
    "descent": [
        *["Descent", "Step", "CostBelow", "CostChange", "Rule"],
        *["GradientDescent", "Momentum", "Nesterov", "Adagrad", "RMSProp", "Adam", "FixedStep"],
    ],
    "estimators": [
        *["LinearRegression", "LogisticRegression", "LinearSVM"],
        *["NeuralRegressor", "NeuralClassifier", "KMeans"],
    ],
    "tables": ["fit", "fit_each", "load", "Model", "Models"],
    "table_estimators": ["TableRegressor", "TableClassifier"],
    "functions": ["minimize"],
    "training": ["train"],
    "views.reporting": ["report"],
    "views.explorer": ["explore"],
}
if find_spec("torch"):  # it is an extra, and this class can't be made without it
    _HOMES["models.module.soap"] = ["SOAP"]

if TYPE_CHECKING:
    from downslope.descent import Adagrad as Adagrad
    from downslope.descent import Adam as Adam
    from downslope.descent import CostBelow as CostBelow
    from downslope.descent import CostChange as CostChange
    from downslope.descent import Descent as Descent
    from downslope.descent import FixedStep as FixedStep
    from downslope.descent import GradientDescent as GradientDescent
    from downslope.descent import Momentum as Momentum
    from downslope.descent import Nesterov as Nesterov
    from downslope.descent import RMSProp as RMSProp
    from downslope.descent import Rule as Rule
    from downslope.descent import Step as Step
    from downslope.errors import ConvergenceWarning as ConvergenceWarning
    from downslope.errors import DivergenceError as DivergenceError
    from downslope.errors import InputError as InputError
    from downslope.estimators import KMeans as KMeans
    from downslope.estimators import LinearRegression as LinearRegression
    from downslope.estimators import LinearSVM as LinearSVM
    from downslope.estimators import LogisticRegression as LogisticRegression
    from downslope.estimators import NeuralClassifier as NeuralClassifier
    from downslope.estimators import NeuralRegressor as NeuralRegressor
    from downslope.functions import minimize as minimize
    from downslope.models.module.soap import SOAP as SOAP
    from downslope.table_estimators import TableClassifier as TableClassifier
    from downslope.table_estimators import TableRegressor as TableRegressor
    from downslope.tables import Model as Model
    from downslope.tables import Models as Models
    from downslope.tables import fit as fit
    from downslope.tables import fit_each as fit_each
    from downslope.tables import load as load
    from downslope.training import train as train
    from downslope.views import plot as plot
    from downslope.views.explorer import explore as explore
    from downslope.views.reporting import report as report
else:  # hidden from type checkers, which would otherwise accept any name
    __all__ = [name for names in _HOMES.values() for name in names] + ["plot"]

    def __getattr__(name: str) -> object:
        if name == "plot":
            return import_module("downslope.views.plot")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"downslope.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'downslope' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(__all__)
