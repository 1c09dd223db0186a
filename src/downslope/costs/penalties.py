"""Penalties on parameters. Each acts on every parameter alone, so any sum of them has closed forms."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, clipped, is_all
from downslope.caching import cached_property


@dataclass(frozen=True, eq=False)
class Penalty:
    """sum(l2 θ²) / 2 + sum(l1 |θ|), and infinite outside the box from `low` to `high`. Add up the three kinds."""

    l2: Array
    l1: Array
    low: Array
    high: Array

    @staticmethod
    def quadratic(strength: Array) -> "Penalty":
        endless = np.full(len(strength), np.inf)
        return Penalty(strength, np.zeros(len(strength)), -endless, endless)

    @staticmethod
    def lasso(strength: Array) -> "Penalty":
        endless = np.full(len(strength), np.inf)
        return Penalty(np.zeros(len(strength)), strength, -endless, endless)

    @staticmethod
    def box(low: Array, high: Array) -> "Penalty":
        return Penalty(np.zeros(len(low)), np.zeros(len(low)), low, high)

    def __add__(self, other: "Penalty") -> "Penalty":
        low, high = np.maximum(self.low, other.low), np.minimum(self.high, other.high)
        return Penalty(self.l2 + other.l2, self.l1 + other.l1, low, high)

    def __getitem__(self, places: Array | slice) -> "Penalty":
        return Penalty(self.l2[places], self.l1[places], self.low[places], self.high[places])

    def scaled(self, size: Array) -> "Penalty":
        """The same penalty, on parameters that are `size` times as large."""
        return Penalty(self.l2 / size**2, self.l1 / size, self.low * size, self.high * size)

    @cached_property
    def movable(self) -> Array:
        return self.low < self.high

    @cached_property
    def sharp(self) -> Array:
        """The parameters whose penalty has a kink or a wall."""
        return self.movable & ((self.l1 > 0) | (self.low > -np.inf) | (self.high < np.inf))

    @cached_property
    def free(self) -> Array:
        """Those that have no penalty of any kind."""
        return self.movable & ~self.sharp & (self.l2 == 0)

    def free_for_all(self, outputs: int) -> Array:
        """For parameters that come output by output: the places that are free in every one."""
        return self.free if outputs == 1 else np.asarray(self.free.reshape(outputs, -1).all(axis=0))

    @cached_property
    def is_smooth(self) -> bool:
        return not np.count_nonzero(self.sharp)

    @cached_property
    def shrinks(self) -> bool:
        """Whether it adds anything to the cost inside its box."""
        return bool(np.count_nonzero(self.l1) or np.count_nonzero(self.l2))

    def value(self, params: Array) -> float:
        """Inside the box."""
        return float((self.l2 * params) @ params / 2 + self.l1 @ abs(params)) if self.shrinks else 0.0

    def clip(self, params: Array) -> Array:
        return clipped(params, self.low, self.high)

    def allows(self, params: Array) -> bool:
        """Whether they lie in the box."""
        return not np.count_nonzero(self.clip(params) != params)

    def proximal(self, params: Array, step_size: Array | float) -> Array:
        """Move toward 0 and stop there, and then into the box: the proximal step of all but the quadratic part."""
        return self.clip(params - clipped(params, -step_size * self.l1, step_size * self.l1))

    def subdifferential(self, params: Array) -> tuple[Array, Array]:
        """The slope of all but the quadratic part, just below each parameter and just above."""
        below = np.where(params <= self.low, -np.inf, np.where(params > 0, self.l1, -self.l1))
        return below, np.where(params >= self.high, np.inf, np.where(params < 0, -self.l1, self.l1))

    def differentiable(self, params: Array) -> Array:
        """Which parameters are at no kink and no bound. The others are at rest."""
        return (params > self.low) & (params < self.high) & ((params != 0) | (self.l1 == 0))

    def least_subgradient(self, params: Array, gradient: Array) -> Array:
        """The cost's slope in each parameter, on its downhill side. Its size is the KKT violation.

        `gradient` includes the quadratic part.
        """
        below, above = self.subdifferential(params)
        return np.minimum(gradient + above, 0) + np.maximum(gradient + below, 0)

    def smooth_piece(self, params: Array, way: Array) -> tuple[Array, Array]:
        """The ends of the smooth piece that each parameter is on. At a kink, of the piece on the side of `way`."""
        side = np.where(params != 0, np.sign(params), way) * (self.l1 > 0)
        low = np.where(side > 0, 0.0, -np.inf)
        high = np.where(side < 0, 0.0, np.inf)
        return np.maximum(low, self.low), np.minimum(high, self.high)

    def conjugate_domain(self) -> tuple[Array, Array]:
        """The least and the most slope that it has anywhere: where its conjugate is finite."""
        curved = self.l2 > 0
        least = np.where(curved | (self.low > -np.inf), -np.inf, -self.l1)
        return least, np.where(curved | (self.high < np.inf), np.inf, self.l1)

    def within_reach(self, slope: Array) -> tuple[float, Array]:
        """The largest share of this slope that lies within `conjugate_domain`, and that part of it."""
        domain = self.conjugate_domain()
        reachable = clipped(slope, *domain)
        is_reached = reachable == slope
        if is_all(is_reached):
            return 1.0, slope
        share = float(np.where(is_reached, 1.0, reachable / slope).min())
        return share, clipped(share * slope, *domain)

    def fenchel_gap(self, params: Array, slope: Array) -> float:
        """How far its tangent with this slope is below it at `params`: P(θ) + P*(slope) - slope θ.

        The slope must be within `conjugate_domain`.
        """
        if self.is_smooth and not self.shrinks:  # it is flat wherever a parameter can move
            return 0.0
        beyond = slope - clipped(slope, -self.l1, self.l1)
        with np.errstate(all="ignore"):
            touching = self.clip(np.where(beyond == 0, 0.0, beyond / self.l2))
        rise = (params - touching) * (self.l2 * (params + touching) / 2 - slope)
        return float(abs(rise + self.l1 * (abs(params) - abs(touching))).sum())


class NoPenalty(Penalty):
    """Every parameter is free, as in most fits. It answers without looking at each one."""

    is_smooth = True
    shrinks = False

    def __init__(self, size: int) -> None:
        endless = np.full(size, np.inf)
        super().__init__(np.zeros(size), np.zeros(size), -endless, endless)

    @cached_property
    def sharp(self) -> Array:
        return np.zeros(len(self.l2), bool)

    @cached_property
    def free(self) -> Array:
        return self.movable

    def clip(self, params: Array) -> Array:
        return params.copy()

    def allows(self, params: Array) -> bool:
        return True

    def subdifferential(self, params: Array) -> tuple[Array, Array]:
        return self.l1, self.l1

    def conjugate_domain(self) -> tuple[Array, Array]:
        return self.l1, self.l1
