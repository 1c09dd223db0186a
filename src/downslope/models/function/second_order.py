"""The usual minimum, shown in few calls: no slope, a positive definite Hessian, and a cost that bears both out.

These are the second-order sufficient conditions. They are tested over an ellipsoid on whose surface the cost has risen
well clear of its rounding. If the gradient is linear throughout, the ellipsoid holds one minimum (Kantorovich).
"""

import math

import numpy as np

from downslope.arrays import Array
from downslope.descent import Point
from downslope.models.function.frame import MOST_DENSE, Frame
from downslope.models.function.neighbourhood import FoundLower
from downslope.models.function.objective import FunctionObjective
from downslope.models.function.rays import DROP
from downslope.models.function.status import PointKind, Status

MISFIT = 0.1  # the most by which a slope or a cost may miss the model, as a share of one step's
RESOLVED = 1e-3  # the least share of the largest curvature that one measurement of the Hessian can be trusted for


def confirm_minimum(objective: FunctionObjective, point: Point, noise: float, clearance: float) -> Status | None:
    """None if the cost is no plain bowl here. Raises FoundLower if it is one, but its bottom is elsewhere.

    On the ellipsoid, the cost has risen by `clearance` times the `noise`.
    """
    if point.params.size > MOST_DENSE or objective.on_bounds(point.params).any():
        return None
    try:
        ellipsoid = _Ellipsoid(objective, point, noise, clearance)
        return ellipsoid.status() if ellipsoid.make_round() else None
    except np.linalg.LinAlgError:
        return None


class _Ellipsoid:
    """Each column of `steps` should raise the cost by `height`. In those units the model is |u|² + 2 slopes·u."""

    def __init__(self, objective: FunctionObjective, point: Point, noise: float, clearance: float) -> None:
        self.objective, self.point = objective, point
        sizes = objective.sizes(point.params)
        self.longest = objective.probe**0.25 * np.maximum(sizes, objective.first_sizes)
        unit_steps = objective.frame.matrix  # BFGS's, for which the Hessian is about I
        last_digits = objective.epsilon**2 * np.linalg.norm(np.linalg.inv(unit_steps), axis=0) ** 2  # H_ii eps²
        self.noise = max(noise, float(last_digits @ point.params**2))
        self.most_noise = 0.01 * clearance * self.noise  # any more of a misfit is the cost's cubic term
        self.height = clearance * max(noise, 100 * float(last_digits @ sizes**2))
        self.steps = unit_steps * math.sqrt(2 * self.height)

    def slopes(self, amounts: Array | None = None) -> Array:
        point = self.point
        gradient = (
            point.gradient if amounts is None else self.objective.gradient_at(point.params + self.steps @ amounts)
        )
        return gradient @ self.steps / (2 * self.height)

    def make_round(self) -> bool:
        """Reshape the steps so that the Hessian is I. Each round resolves directions a thousand times flatter."""
        for _ in range(3):
            hessian = np.array([self.slopes(unit) for unit in np.eye(len(self.steps))]) - self.slopes()
            curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
            if not (np.isfinite(curvatures).all() and curvatures.all()):
                return False
            self.steps = self.steps @ axes / np.sqrt(abs(curvatures))
            if not np.all(self.longest > abs(self.steps).T):
                return False  # rounding hides so much that a bent valley could look like a bowl
            if abs(curvatures).min() > RESOLVED * abs(curvatures).max():
                return bool(curvatures[0] > 0)
        return False

    def status(self) -> Status | None:
        objective, point, slopes = self.objective, self.point, self.slopes()
        frame = Frame(self.steps / math.sqrt(2 * self.height))
        decrement = self.height * float(slopes @ slopes)  # what Newton's step would gain
        if decrement > DROP * self.noise:
            lowest = point.params - self.steps @ slopes
            if -math.inf < objective.value(lowest) < point.cost - decrement / 2:
                raise FoundLower(lowest, frame)
            return None
        if math.isinf(misfit := self._misfit(slopes)):
            return None
        noise = max(self.noise, min(3 * misfit * self.height, self.most_noise))
        sharpest = np.linalg.svd(frame.steps, compute_uv=False)[-1] ** -2
        return Status(PointKind.MINIMUM, rounding=float(DROP * noise), curvature=float(sharpest))

    def _misfit(self, slopes: Array) -> float:
        """How far the costs miss the model, on both sides of two random directions. Infinite if the gradients do.

        Each has a part of about 1 along every step, so that a kink or a cubic term along any of them shows.
        """
        rng, point, size = self.objective.rng, self.point, len(slopes)
        misfits = []
        signs = rng.choice([-1.0, 1.0], size)
        for across in np.ones(size), (-1.0) ** np.arange(size):
            direction = signs * across * rng.uniform(0.8, 1.2, size)
            for amounts in direction, -direction:
                rise = (self.objective.value(point.params + self.steps @ amounts) - point.cost) / self.height
                misfits.append(abs(rise - amounts @ (amounts + 2 * slopes)))
                if not misfits[-1] < MISFIT * math.sqrt(size):
                    return math.inf
                if not abs(self.slopes(amounts) - slopes - amounts).max() < MISFIT:
                    return math.inf
        return float(max(misfits))
