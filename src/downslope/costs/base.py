"""What a loss declares. It sees a row's target y and raw prediction p, and never X.

Nothing else in downslope asks which loss it has been given: it asks what the loss does.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeGuard

import numpy as np

from downslope.arrays import EPSILON, Array, namespace
from downslope.caching import cached_property
from downslope.costs.links import IDENTITY
from downslope.dialect import named
from downslope.errors import InputError

PerRow = Array | float  # a value for each row, or one for all

FAR = 600.0  # a prediction past which a fading loss has faded, and at which exp doesn't overflow yet


class Corners(NamedTuple):
    """A loss that is the most of a (p - at) - softness a² / 2, over the slopes a from `lowest` to `highest`.

    It is straight on both sides of one corner, which `softness` rounds off.
    """

    at: Array
    lowest: Any  # these are numbers or arrays, as the loss has them; the solvers spread them over the rows
    highest: Any
    softness: Any = 0.0


@dataclass(frozen=True)
class Loss(ABC):
    """`p` has shape (rows,), or (rows, outputs) for several classes. Values always have shape (rows,)."""

    name: ClassVar[str]
    #: What its mean is called.
    description: ClassVar[str] = "the mean of the model's own loss"
    link = IDENTITY
    #: The other columns that it reads. They come with y, as `Targets`.
    columns = tuple[str, ...]()
    #: The targets that it has a meaning for.
    domain: ClassVar[Literal["any", "non-negative", "positive", "proportion"]] = "any"
    #: The size of the noise, for standard errors: 1, or to be estimated from the residuals. None gives no errors.
    dispersion: ClassVar[Literal["known", "estimated"] | None] = "estimated"
    #: What exp(coefficient) is called, where it means something.
    ratio_name: ClassVar[str | None] = None
    #: Whether it is for classes alone, and whether its predictions are their probabilities.
    for_classes_only: ClassVar[bool] = False
    gives_probabilities: ClassVar[bool] = False
    #: Whether a target may be only a lower bound, as the time of an event that hasn't happened yet is.
    censored = False
    #: Whether its parameters are thresholds on p between ordered classes. They take the intercept's place.
    has_thresholds: ClassVar[bool] = False
    #: Whether they can only be above 0.
    has_positive_parameters: ClassVar[bool] = False

    convex: ClassVar[bool] = True
    #: Whether nothing is known of it but its values, so that it has to be probed.
    opaque: ClassVar[bool] = False
    #: Whether its slope may jump. See `KinkedLoss`.
    kinked: ClassVar[bool] = False
    #: Whether it has `corners`.
    cornered: ClassVar[bool] = False
    #: Whether `curvature` is the same everywhere; and the most that it can be, where there is such a bound.
    quadratic: ClassVar[bool] = False
    largest_curvature: ClassVar[float | None] = None
    #: Whether it has one output, and `curvature` depends on p alone, as under a likelihood's canonical link.
    canonical: ClassVar[bool] = False
    #: Whether the outputs act together, through their differences alone, as softmax's do.
    coupled: ClassVar[bool] = False
    #: Whether a row's loss can go on falling as its prediction runs to infinity, so that no minimum may exist.
    fades: ClassVar[bool] = False

    classes: int | None = field(default=None, kw_only=True)  # None for a numeric target

    @abstractmethod
    def value(self, y: Array, p: Array) -> Array: ...

    @abstractmethod
    def slope(self, y: Array, p: Array) -> Array:
        """The derivative in p."""

    @abstractmethod
    def curvature(self, y: Array, p: Array) -> Array:
        """The second derivative in p."""

    def value_and_slope(self, y: Array, p: Array) -> tuple[Array, Array]:
        return self.value(y, p), self.slope(y, p)

    def curvature_beside(self, y: Array, p: Array, slope: Array) -> Array:
        """Where the slope is known. Its error may be a last digit of the slope."""
        return self.curvature(y, p)

    def predict(self, p: Array) -> Array:
        """What a raw prediction stands for: a number, or the probability of each class."""
        return self.link.inverse(p)

    def class_scores(self, p: Array) -> Array:
        """One for each class, the likeliest the highest; or of two classes, the second's lead."""
        return p

    def perfect(self, y: Array) -> Array | float:
        """Each row's lowest possible loss."""
        return 0.0

    def best_constant(self, y: Array, weights: Array) -> Array | float:
        """Roughly the best prediction that is the same for every row: where a fit starts."""
        if self.link == IDENTITY:
            return float(np.median(y))
        return float(self.link.forward(np.array(y @ weights / weights.sum() or 1 / len(y))))

    def scale(self, y: Array) -> float:
        """A change of p that matters."""
        if self.link != IDENTITY:
            return 1.0
        middle, upper = len(y) // 2, 3 * len(y) // 4
        deviations = abs(y - np.partition(y, middle)[middle])
        return float(np.partition(deviations, upper)[upper] or deviations.mean() or abs(y[0]) or 1.0)

    def recedes(self, y: Array) -> Array:
        """For a loss that fades: -1 or +1 for a row whose loss falls for ever as p moves that way, and else 0."""
        xp = namespace(y)
        upward, downward = (way * self.slope(y, xp.full_like(y, way * FAR)) <= 0 for way in (1, -1))
        return xp.astype(upward, y.dtype) - xp.astype(downward, y.dtype)

    def information(self, y: Array, p: Array) -> Array:
        """The curvature behind standard errors: Fisher's, which is what it would be if y were its prediction."""
        return self.curvature(y if self.classes else self.predict(p), p)

    def slope_variance(self, y: Array, p: Array) -> Array:
        """What the model expects of each row's squared slope, if the dispersion is 1."""
        return self.curvature(y if self.classes else self.predict(p), p)

    def corners(self, y: Array, p: Array) -> Corners:
        """For predictions shaped like p."""
        raise NotImplementedError

    def check_targets(self, lowest: float, highest: float) -> None:
        """Refuse targets outside its domain."""
        if self.domain == "positive" and lowest <= 0:
            raise InputError(
                f"The {self.name} loss is for amounts above 0, but the target goes down to {lowest:g}."
                + " For amounts that are often 0, use tweedie:1.5." * (lowest == 0)
            )
        if self.domain == "proportion" and (lowest < 0 or highest > 1):
            raise InputError(
                f"The {self.name} loss is for proportions, but the target runs from {lowest:g} to {highest:g}. For "
                f"counts of successes, name the column of tries with {named('trials')}."
            )
        if self.domain == "proportion" and (highest == 0 or lowest == 1):
            raise InputError(f"The {self.name} loss needs both successes and failures, and the target has only one.")
        if self.domain == "non-negative" and lowest < 0:
            raise InputError(f"The {self.name} loss is for counts or amounts, but the target goes down to {lowest:g}.")
        if self.domain == "non-negative" and highest == 0:
            raise InputError(f"The {self.name} loss needs some events, but the target is 0 in every row.")

    @cached_property
    def outputs(self) -> int:
        return self.classes if self.classes is not None and self.classes > 2 else 1

    @property
    def spec(self) -> str:
        """The text that `make_loss` turns back into this loss."""
        return self.name

    @classmethod
    def with_setting(cls, setting: float, written: str) -> Self:
        """The loss that `name:setting` asks for. `setting` is NaN if what was `written` is no number."""
        raise InputError(f"The {cls.name} loss takes no setting after a colon.")

    @property
    def quantile_level(self) -> float | None:
        """The share of the targets that its predictions should lie above, where that is its purpose."""
        return None

    def mirrored(self) -> Self:
        """The loss that asks the same of a target whose order is reversed."""
        return self

    @property
    def exposure_power(self) -> float:
        """The loss of a rate, weighted by its exposure e, is that of the total times e to this power."""
        return 0.0

    def of_totals(self) -> Self:
        """For a target that is a total over an exposure. It may read that as one more of its `columns`."""
        return self

    def smoothed(self, width: float) -> Self:
        """Averaged over p ± width, if it has kinks."""
        return self

    def curvature_nearby(self, y: Array, p: Array, farthest: float) -> Array:
        """The most that it has when smoothed to any width up to `farthest`: about a kink's jump over its distance."""
        xp = namespace(p)
        width = 4 * getattr(self, "width", farthest)
        most = xp.zeros_like(p)
        while 0 < width < farthest:
            bend = self.smoothed(width).bend(y, p) / width**2
            most = xp.where(bend > most, bend, most)
            width = 6 * width
        return most

    def bend(self, y: Array, p: Array) -> Array:
        """About L(p - width) + L(p + width) - 2 L(p), for each output."""
        return self.curvature(y, p) * getattr(self, "width", 0.0) ** 2

    # Its own parameters. A `ParametricLoss` has the likeliest, and another loss may have a rule for them.

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """Of those that are fitted with the coefficients."""
        return ()

    @property
    def parameters(self) -> dict[str, float]:
        return {}

    @property
    def is_settled(self) -> bool:
        """Whether they have their values. If not, they come from a first fit: see `alternate`."""
        return True

    @property
    def stand_in(self) -> "Loss":
        """The loss of that first fit."""
        return self

    def reestimated(self, y: Array, p: Array, weights: Array, n_fitted: int) -> Self:
        """By its rule, from the predictions of a fit that can pass through `n_fitted` rows."""
        return self

    def with_noise(self, deviation: float) -> Self:
        """The same from the residuals' standard deviation, for a stream, which keeps that and no rows."""
        return self

    def notes(self) -> list[str]:
        """On how they came out."""
        return []

    # What the certificate asks. A tangent is a line that lies nowhere above the loss. Its Fenchel gap is how far
    # below the loss it is at p: L(p) + L*(slope) - slope p, for the convex conjugate L*.

    def tangent(self, y: Array, p: Array) -> tuple[Array, Array, PerRow]:
        """The value, the slope, and for each output a bound on the Fenchel gap of the tangent with that slope."""
        return *self.value_and_slope(y, p), 0.0

    def correct_slope(self, y: Array, p: Array, change: Array, move: Array) -> tuple[Array, Array]:
        """As much of a `change` of the slope as some tangent has, and a bound on that tangent's Fenchel gap.

        `move` is about how far p must go to change the slope that much. Look a little farther, to t: every slope
        between those at p and t has a tangent, whose gap is at most |change| |t - p|. So no conjugate is needed.
        """
        xp = namespace(p)
        slope, gap = self._slope_and_gap(y, p)
        reach = xp.sign(move) * xp.maximum(1.25 * abs(move), self._least_reach(p))
        for _ in range(4):
            # A row that recedes keeps part of its slope, so that a proof shows that the minimum is reached, too.
            if self.fades:
                reach = xp.clip(reach, -1.0, 1.0)
            beyond, gap_beyond = self._slope_and_gap(y, p + reach)
            share = change / (beyond - slope)
            found = (change == 0) | ((share >= 0) & (share <= 1))
            if xp.all(found):
                break
            looked = reach
            reach = xp.where(found, reach, 8 * reach)
        else:
            reach = looked
        share = xp.where(share > 0, xp.clip(share, 0.0, 1.0), 0.0)
        change = xp.where(share > 0, share * (beyond - slope), 0.0)
        return change, per_row(abs(change * reach) + gap + xp.where(share > 0, share * gap_beyond, 0.0))

    def _slope_and_gap(self, y: Array, p: Array) -> tuple[Array, PerRow]:
        return self.tangent(y, p)[1:] if self.kinked else (self.slope(y, p), 0.0)

    def _least_reach(self, p: Array) -> Array:
        """A move that rounding doesn't hide."""
        return 1e-9 * abs(p)

    def slope_rounding(self, y: Array, p: Array) -> PerRow:
        """How wrong `slope` may be, beyond its own last digits."""
        return 0.0


@dataclass(frozen=True)
class KinkedLoss(Loss):
    """A loss whose slope jumps. `slope` and `curvature` are those of the loss averaged over p ± width.

    `value` is always the true loss. At width 0 the slope is a subgradient.
    """

    kinked = True
    dispersion = None
    width: float = 0.0

    def smoothed(self, width: float) -> Self:
        return replace(self, width=width)

    def tangent(self, y: Array, p: Array) -> tuple[Array, Array, PerRow]:
        value, slope = self.value_and_slope(y, p)
        if not self.width:
            return value, slope, 0.0
        bend = abs(self.value(y, p - self.width) + self.value(y, p + self.width) - 2 * value)
        return value, slope, (bend if p.ndim == 1 else bend[:, None] / p.shape[1] + 0 * p) / 2

    def _least_reach(self, p: Array) -> Array:
        return self.width + super()._least_reach(p)

    def slope_rounding(self, y: Array, p: Array) -> PerRow:
        return 4 * EPSILON * abs(p) * self.curvature(y, p) if self.width else 0.0

    def _ramp(self, distance: Array) -> Array:
        """Rises from -1 to 1 as `distance` crosses zero."""
        xp = namespace(distance)
        return xp.clip(distance / self.width, -1.0, 1.0) if self.width else xp.sign(distance)

    def _ramp_slope(self, distance: Array) -> Array:
        xp = namespace(distance)
        return xp.astype(abs(distance) < self.width, distance.dtype) / (self.width or 1.0)


@dataclass(frozen=True)
class CorneredLoss(Loss):
    """A loss with `corners`. Its conjugate is a at + softness a² / 2, which gives every Fenchel gap exactly."""

    cornered = True

    @abstractmethod
    def corners(self, y: Array, p: Array) -> Corners: ...

    def best_corners(self, y: Array, weights: Array) -> Array:
        """Each output's exact best constant, if the corners are sharp: the one at which the summed slope crosses 0."""
        like = np.zeros(len(y) if self.outputs == 1 else (len(y), self.outputs))
        at, lowest, highest = ((like + part).reshape(len(y), -1) for part in self.corners(y, like)[:3])
        order = np.argsort(at, axis=0)
        jumps = np.take_along_axis(weights[:, None] * (highest - lowest), order, axis=0)
        slopes = weights @ lowest + np.cumsum(jumps, axis=0)
        rounding = 1e-12 * jumps.sum(axis=0)
        ends = np.argmax([slopes >= -rounding, slopes > rounding], axis=1)  # they differ where the bottom is level
        return np.take_along_axis(at, np.take_along_axis(order, ends, axis=0), axis=0).mean(axis=0)

    def correct_slope(self, y: Array, p: Array, change: Array, move: Array) -> tuple[Array, Array]:
        xp = namespace(p)
        at, lowest, highest, softness = self.corners(y, p)
        own = self.slope(y, p)
        distance = p - at
        change = xp.clip(change, lowest - own, highest - own)
        # The loss itself is the line whose slope is best for p.
        if softness:
            best = own
        else:
            best = lowest * xp.astype(distance <= 0, p.dtype) + highest * xp.astype(distance > 0, p.dtype)
        slope = own + change
        return change, per_row(abs((best - slope) * (distance - softness * (best + slope) / 2)))


def has_sharp_corners(loss: Loss) -> TypeGuard[CorneredLoss]:
    return loss.cornered and loss.kinked and not loss.opaque


def per_row(values: Array) -> Array:
    """Each class against the rest, summed into one loss."""
    return values if values.ndim == 1 else namespace(values).sum(values, axis=1)
