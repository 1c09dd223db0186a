"""Gradient descent with nothing to tune and no silent wrong answer."""

import time
from importlib import import_module
from typing import Any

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
    "tables": ["fit", "load", "Model"],
    "table_estimators": ["TableRegressor", "TableClassifier"],
    "functions": ["minimize"],
    "views.reporting": ["report"],
    "views.explorer": ["explore"],
}
__all__ = [name for names in _HOMES.values() for name in names] + ["plot"]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("downslope.views.plot")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"downslope.{home}"), name)
    raise AttributeError(f"module 'downslope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
