"""A run of `minimize`, with its formula or function."""

from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.descent import Descent
from downslope.errors import InputError
from downslope.functions import minimize
from downslope.models.function import UserCost
from downslope.views.subjects.base import Subject


class FunctionSubject(Subject):
    has_cost = True
    bottom = "local minimum"

    def __init__(self, descent: Descent, cost: Any, gradient: Any = None) -> None:
        super().__init__(descent)
        self.cost, self.given_gradient = cost, gradient
        self.bounds = getattr(descent, "bounds", None)
        self.structure = getattr(descent, "structure", None)
        self.function = UserCost(cost, self.names, gradient, self.bounds, self.structure)
        self.grid = 40 if len(self.names) > 50 else 70 if self.function.formula is None else 110
        with np.errstate(all="ignore"):
            self.function.check_start(descent.path[0])
        if not np.isclose(found := self.costs(descent.path[:1])[0], descent.costs[0], rtol=1e-6, atol=0):
            self.caveat = (
                f"This isn't the cost that was descended: at the start it is {found:.6g}, not {descent.costs[0]:.6g}."
            )

    def costs(self, points: Array) -> Array:
        return self.function.on_grid(points)

    def gradient(self, params: Array) -> Array | None:
        with np.errstate(all="ignore"):
            return None if self.function.derivative is None else self.function.gradient(params)

    def rerun(self, **settings: Any) -> "FunctionSubject":
        start = settings.pop("start", None)
        start = self.descent.path[0] if start is None else start
        if self.function.formula is not None and not isinstance(start, dict | str):
            if len(start) != len(self.names):
                raise InputError(f"start must be {len(self.names)} numbers, for {', '.join(self.names)}.")
            start = dict(zip(self.names, map(float, start), strict=True))
        if (
            self.structure is not None
            and isinstance(start, np.ndarray | list)
            and np.shape(start) == (len(self.names),)
        ):
            start = self.structure.build(np.asarray(start))
        settings.setdefault("bounds", self.function.box and np.transpose(self.function.box))
        descent = minimize(self.cost, start, self.given_gradient, **settings)
        return FunctionSubject(descent, self.cost, self.given_gradient)
