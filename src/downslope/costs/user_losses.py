"""A user's own loss, as a formula or a function. No derivative is asked for: differences supply it."""

import inspect
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from downslope.arrays import EPSILON, Array, Targets, beside, namespace, to_numpy
from downslope.costs.base import CorneredLoss, Corners, KinkedLoss, Loss, per_row
from downslope.costs.class_losses import is_class
from downslope.costs.formula import Formula
from downslope.costs.links import IDENTITY, LOGIT, Link
from downslope.costs.parametric import Parameter
from downslope.dialect import named
from downslope.errors import InputError


@dataclass(frozen=True)
class UserLoss(KinkedLoss):
    """(L(p + width) - L(p - width)) / (2 width) is exactly the slope of L averaged over p ± width.

    So one difference both differentiates the loss and smooths its kinks, wherever they are.
    """

    name = "custom"
    convex = False  # as far as anyone knows
    opaque = True
    function: Callable[..., Array | None] = field(kw_only=True)  # of y, the prediction, `_constants` and `columns`
    text: str = field(kw_only=True)
    link: Link = field(default=IDENTITY, kw_only=True)
    columns: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def _constants(self) -> tuple[float, ...]:
        return ()

    def _each(self, y: Array, p: Array) -> Array:
        """The loss of every row and output, shaped like p."""
        xp = namespace(p)
        read = [cast(Targets, y).columns[:, place] for place in range(len(self.columns))]
        if p.ndim > 1:
            read = [xp.reshape(column[:, None] + xp.zeros_like(p), (-1,)) for column in read]
        if self.classes is not None:  # each class against the rest: y is -1 or +1, and beside a probability 0 or 1
            y = is_class(y, p) if self.link == LOGIT else 2 * is_class(y, p) - 1
        flat_y = xp.reshape(xp.asarray(y), (-1,))
        flat_p = xp.reshape(p, (-1,))
        with np.errstate(all="ignore"):
            values = self.function(flat_y, self.link.inverse(flat_p), *self._constants, *read)
        if values is None or values.shape != flat_p.shape:
            returned = "None" if values is None else f"shape {tuple(values.shape)}"
            raise InputError(
                f"The loss must return one number for each row, of shape {tuple(flat_p.shape)}, but it returned "
                f"{returned}. Don't sum or average it."
            )
        return xp.reshape(xp.asarray(values, dtype=p.dtype), p.shape)

    def value(self, y: Array, p: Array) -> Array:
        return per_row(self._each(y, p))

    def _step(self, p: Array) -> Array | float:
        """With no width given, a step a little above what rounding would spoil."""
        return self.width or float(namespace(p).finfo(p.dtype).eps) ** (1 / 3) * (abs(p) + 1)

    def slope(self, y: Array, p: Array) -> Array:
        above, below = p + self._step(p), p - self._step(p)
        return (self._each(y, above) - self._each(y, below)) / (above - below)

    def tangent(self, y: Array, p: Array) -> tuple[Array, Array, Array | float]:
        above, below = p + self._step(p), p - self._step(p)
        left, middle, right = (self._each(y, at) for at in (below, p, above))
        slope = (right - left) / (above - below)
        return per_row(middle), slope, abs(right - middle - slope * (above - p))

    def bend(self, y: Array, p: Array) -> Array:
        return self._each(y, p - self.width) + self._each(y, p + self.width) - 2 * self._each(y, p)

    def slope_rounding(self, y: Array, p: Array) -> Array | float:
        above, below = p + self._step(p), p - self._step(p)
        left, right = self._each(y, below), self._each(y, above)
        size = abs(left) + abs(right) + abs(right - left) / (above - below) * abs(p)
        of_values = size / (above - below)
        of_argument = abs(p * (left + right - 2 * self._each(y, p))) / self._step(p) ** 2  # |p| times the curvature
        return 4 * EPSILON * (of_values + of_argument)

    def curvature(self, y: Array, p: Array) -> Array:
        """A difference of two slopes. What rounding alone could explain counts as none."""
        xp = namespace(p)
        reach = self._step(p)
        left, right = self._each(y, p - reach), self._each(y, p + reach)

        def measured(nudge: Array | float) -> tuple[Array, Array]:
            """The slopes are taken outward, so that a kink just inside the width counts in full."""
            rises = self._each(y, p - reach - nudge) - left, self._each(y, p + reach + nudge) - right
            noise = EPSILON * (abs(left) + abs(right) + (abs(rises[0]) + abs(rises[1])) / nudge * (abs(p) + reach))
            return (rises[0] + rises[1]) / (nudge * (2 * reach + nudge)), noise / (nudge * 2 * reach)

        coarse, coarse_noise = measured(reach / 20)
        fine, fine_noise = measured(reach / 2000)
        # A coarse curvature that the fine one would have shown, and doesn't, comes from a kink just outside.
        coarse = xp.where((abs(coarse) > 4 * coarse_noise) & (abs(coarse) <= 800 * fine_noise), coarse, 0.0)
        return xp.where(abs(fine) > 400 * fine_noise, fine, coarse)

    def slope_variance(self, y: Array, p: Array) -> Array:
        """As a likelihood's would be."""
        return namespace(p).clip(self.curvature(y, p), 0.0, None)

    @property
    def spec(self) -> str:
        return self.text

    def of_totals(self) -> Self:
        return replace(self, function=_OfRates(self.function), columns=(*self.columns, "exposure"))


@dataclass(frozen=True)
class TwoSidedLoss(CorneredLoss, UserLoss):
    """A user's loss that was found to be straight on both sides of the target, as a quantile's is."""

    convex = True
    span: float = field(kw_only=True)  # over which the two slopes are measured

    @classmethod
    def matching(cls, loss: Loss, y: Array, scale: float) -> "TwoSidedLoss | None":
        """None unless each of these rows' losses is so, from near the target to far beyond."""
        if not isinstance(loss, UserLoss) or loss.link != IDENTITY or loss.parameter_names:
            return None
        found = cls(function=loss.function, text=loss.text, classes=loss.classes, columns=loss.columns, span=scale)
        return found if found._holds(y, 4.0 ** np.arange(-10, 16)) else None

    def holds_in(self, block: Any) -> bool:
        """A loss that reads columns may have another shape in any row."""
        return all(self._holds(piece.y, 4.0 ** np.array([-10, 15])) for piece in block.split(16_384))

    def _holds(self, y: Array, distances: Array) -> bool:
        like = beside(y, np.zeros(len(y) if self.outputs == 1 else (len(y), self.outputs)))
        at, lowest, highest, _ = self.corners(y, like)
        on_target = self._each(y, at)
        for distance in np.outer([-self.span, self.span], distances).ravel().tolist():
            p = at + distance
            expected = on_target + (highest if distance > 0 else lowest) * (p - at)
            if not (abs(self._each(y, p) - expected) <= 1e-11 * (abs(expected) + abs(on_target))).all():
                return False
        return bool(((lowest <= 0) & (highest >= 0) & (lowest < highest)).all())

    def corners(self, y: Array, p: Array) -> Corners:
        at = namespace(y).asarray(y) if self.classes is None else 2 * is_class(y, p) - 1
        on_target = self._each(y, at)
        below = at - self.span
        above = at + self.span
        lowest, highest = ((self._each(y, side) - on_target) / (side - at) for side in (below, above))
        return Corners(at, lowest, highest)

    def slope(self, y: Array, p: Array) -> Array:
        at, lowest, highest, _ = self.corners(y, p)
        rising = (1 + self._ramp(p - at)) / 2
        return (1 - rising) * lowest + rising * highest

    def curvature(self, y: Array, p: Array) -> Array:
        at, lowest, highest, _ = self.corners(y, p)
        return (highest - lowest) * self._ramp_slope(p - at) / 2

    tangent, slope_rounding = KinkedLoss.tangent, KinkedLoss.slope_rounding


@dataclass(frozen=True)
class _OfFormula:
    formula: Formula
    columns: tuple[str, ...]

    def __call__(self, y: Array, p: Array, *read: Array) -> Array:
        return self.formula(y=y, p=p, **dict(zip(self.columns, read, strict=True)))


@dataclass(frozen=True)
class _OfRates:
    """The loss of the rate, weighted by the exposure, which is the last column."""

    function: Callable[..., Any]

    def __call__(self, y: Array, p: Array, *read: Array) -> Any:
        *own, exposure = read
        values = self.function(y / exposure, p / exposure, *own)
        return values * exposure if np.shape(values) == p.shape else values  # the caller names a wrong shape


WHOLE_COLUMN = (
    "The loss seems to use a whole column from outside itself. It is called on a few rows at a time, in any order, so "
    "it must get the column as an argument: write loss(y, p, margin). A table then gives its column margin, and an "
    "estimator takes fit(X, y, columns={'margin': values})."
)


@dataclass(frozen=True)
class _OfFunction:
    """Hands the function NumPy arrays of its own, so that changing one in place can't harm the data.

    What it raises is the user's own error, and reaches them as it is.
    """

    function: Callable[..., ArrayLike]
    columns: tuple[str, ...]
    parameters: tuple[str, ...] = ()

    def __call__(self, y: Array, p: Array, *read: Array) -> Array | None:
        constants, columns = read[: len(self.parameters)], read[len(self.parameters) :]
        own_y, own_p, *own_columns = (np.array(to_numpy(values)) for values in (y, p, *columns))
        given = zip((*self.parameters, *self.columns), (*map(np.float64, constants), *own_columns), strict=True)
        values = self.function(own_y, own_p, **dict(given))
        return None if values is None else beside(p, np.asarray(values))

    def refuse_misuse(self) -> None:
        """Trials on made-up rows tell the usual mistakes apart from any other fault, which the real rows will show."""
        if not _takes_y_and_p(self.function):
            raise InputError("The loss must take two arguments, y and p, and then any columns that it reads.")
        if (self._count_of_losses((1,)) or 0) > 1:
            raise InputError(WHOLE_COLUMN)
        if self._count_of_losses((2,)) is not None:
            return
        if any(self._count_of_losses((n_rows,)) for n_rows in _lengths_held(self.function)):
            raise InputError(WHOLE_COLUMN)
        if self._count_of_losses(()):
            raise InputError(
                "The loss works on single numbers, but it must work on all rows at once: use np.where, np.maximum and "
                "np.log in place of if, max and math.log."
            )

    def _count_of_losses(self, shape: tuple[int, ...]) -> int | None:
        """How many it returns for arguments of this shape, or None if it raises."""
        y = np.ones(shape)[()]
        p = np.full(shape, 0.5)[()]
        columns = {name: np.ones(shape)[()] for name in self.columns} | dict.fromkeys(self.parameters, np.float64(0.5))
        with suppress(Exception), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return int(np.size(self.function(y, p, **columns)))
        return None


def _takes_y_and_p(function: Callable[..., ArrayLike]) -> bool:
    try:
        inspect.signature(function).bind_partial("y", "p")
    except TypeError:
        return False
    except ValueError:  # written in C, with no signature to read
        return True
    return True


def _lengths_held(function: Callable[..., ArrayLike]) -> set[int]:
    """Of the arrays and frames that a function reads from outside itself."""
    if not inspect.isfunction(function):
        return set()
    held = inspect.getclosurevars(function)
    shapes = [getattr(value, "shape", None) for value in (*held.nonlocals.values(), *held.globals.values())]
    return {shape[0] for shape in shapes if isinstance(shape, tuple) and shape and isinstance(shape[0], int)}


def _further_arguments(function: Callable[..., ArrayLike]) -> tuple[str, ...]:
    """Those after y and p. One with a default is a setting, and no column."""
    try:
        arguments = list(inspect.signature(function).parameters.values())[2:]
    except (TypeError, ValueError):  # written in C
        return ()
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return tuple(each.name for each in arguments if each.kind in named and each.default is each.empty)


def _accepted(function: Callable[..., ArrayLike], names: Collection[str]) -> tuple[str, ...]:
    """Those that it can be given by name, after y and p."""
    accepted = []
    for name in sorted(names):
        with suppress(TypeError, ValueError):
            inspect.signature(function).bind_partial("y", "p", **{name: 0.0})
            accepted.append(name)
    return tuple(accepted)


def user_loss(
    spec: str | Callable[..., ArrayLike],
    n_classes: int | None,
    link: Link = IDENTITY,
    parameters: Mapping[str, Parameter] | None = None,
) -> UserLoss:
    """Any other name in it is a column."""
    if n_classes is not None and link not in (IDENTITY, LOGIT):
        raise InputError("The log link is for amounts. For the probability of a class, use logit.")
    parameters = parameters or {}
    function: _OfFunction | _OfFormula
    if callable(spec):
        names, text = _accepted(spec, parameters), "a Python function"
        columns = tuple(name for name in _further_arguments(spec) if name not in names)
        function = _OfFunction(spec, columns, names)
        function.refuse_misuse()
    else:
        formula, text = Formula.of_its_names(spec, constants_too=parameters), spec
        if "p" not in formula.used:
            raise InputError(f"The loss {spec!r} ignores the prediction p, so there is nothing to fit.")
        others = [name for name in formula.used if name not in ("y", "p")]
        names = tuple(name for name in others if name in parameters)
        columns = tuple(name for name in others if name not in parameters)
        function = _OfFormula(formula, (*names, *columns))
    if unknown := [name for name in parameters if name not in names]:
        raise InputError(f"{named('start')} names {unknown[0]}, which is no parameter of the loss.")
    if not names:
        return UserLoss(function=function, text=text, columns=columns, classes=n_classes, link=link)
    if (n_classes or 0) > 2:
        raise InputError(
            "With three or more classes a loss of your own is summed over them, which is no likelihood, so it can't "
            f"have parameters. For ordered classes, use {named('loss', 'ordinal')}."
        )
    from downslope.costs.user_likelihood import UserLikelihood

    start = tuple(parameters[name].start for name in names)
    bounds = tuple((parameters[name].low, parameters[name].high) for name in names)
    own: dict[str, Any] = {"names": names, "start": start, "bounds": bounds, "point": start}
    return UserLikelihood(function=function, text=text, columns=columns, classes=n_classes, link=link, **own)
