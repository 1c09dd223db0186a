"""A loss with a few parameters of its own, which are fitted with the coefficients."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from downslope.arrays import Array
from downslope.costs.base import Loss


class Parameter(NamedTuple):
    """What a user says of a name in their loss that is to be fitted."""

    start: float
    low: float = -math.inf
    high: float = math.inf


class Derivatives(NamedTuple):
    """Of some rows' losses, in the coordinates of the loss's parameters."""

    scores: Array  # (rows, parameters)
    crossed: Array  # likewise, of the slope in p
    curvature: Array  # (parameters, parameters): the weighted sum over the rows


@dataclass(frozen=True)
class ParametricLoss(Loss):
    """A negative log-likelihood. At any one `point` it is a loss like any other."""

    description = "the mean negative log-likelihood"
    #: Whether a minimum in the coefficients and parameters together is the only one: with no penalty, and with one.
    unimodal: ClassVar[bool] = False
    unimodal_if_penalised: ClassVar[bool] = False

    #: The parameters, in the coordinates that a search moves. Empty until it is `started`.
    point: tuple[float, ...] = field(default=(), kw_only=True)
    #: Whether they have been fitted, so that a further fit leaves them as they are.
    held: bool = field(default=False, kw_only=True)
    #: Those along which the cost was found to level off for ever.
    runaway: tuple[str, ...] = field(default=(), kw_only=True)

    @abstractmethod
    def derivatives(self, y: Array, p: Array, weights: Array) -> Derivatives: ...

    @property
    def is_settled(self) -> bool:
        return self.held

    def started(self, y: Array, weights: Array) -> Self:
        """With a first guess from some rows' targets, if it has no `point` yet."""
        return self

    def at(self, point: Array) -> Self:
        return replace(self, point=tuple(point.tolist()))

    def released(self) -> Self:
        """For another fit to move."""
        return replace(self, held=False, runaway=())

    def for_null_model(self) -> Self:
        """For the constant prediction that scores are compared with. It starts afresh, since it may be far off."""
        return replace(self.released(), point=())

    @property
    def limits(self) -> tuple[Array, Array]:
        """The lowest and highest `point`, which a fit may end on."""
        return np.full(len(self.point), -np.inf), np.full(len(self.point), np.inf)

    @property
    def is_valid(self) -> bool:
        """Whether the loss has a meaning at its `point`."""
        low, high = self.limits
        return bool(np.isfinite(self.point).all() and (low <= self.point).all() and (high >= self.point).all())

    @property
    def parameters(self) -> dict[str, float]:
        return dict(zip(self.parameter_names, self.point, strict=True))

    def with_parameters(self, values: Array) -> Self:
        """The reverse of `parameters`."""
        return replace(self.at(values), held=True)

    @property
    def rates(self) -> Array:
        """The derivative of each of `parameters` in its own coordinate."""
        return np.ones(len(self.point))

    @property
    def estimated(self) -> Array:
        """Which parameters the rows settle, with no help from a limit."""
        low, high = self.limits
        return np.asarray((low < self.point) & (high > self.point) & ~np.isin(self.parameter_names, self.runaway))

    def notes(self) -> list[str]:
        """On those that aren't `estimated`."""
        said = []
        for (name, value), is_estimated in zip(self.parameters.items(), self.estimated, strict=True):
            if name in self.runaway:
                said.append(
                    f"{name} runs away: the cost levels off as it goes to {'-' * (value < 0)}infinity. This is the "
                    f"limiting fit, and {name}={value:.3g} only stands for that limit, with no standard error."
                )
            elif not is_estimated:
                said.append(f"The loss's {name} is at a bound, which sets its value, and so has no standard error.")
        return said


def split_constant(loss: Loss, constant: Array) -> tuple[Loss, Array]:
    """A null model is its raw prediction, and then the `point` of its own loss."""
    if not isinstance(loss, ParametricLoss):
        return loss, constant
    return loss.at(constant[1:]), constant[:1]
