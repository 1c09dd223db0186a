"""A quantity is a function of the parameters. Its gradient and their covariance give its error: the delta method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.models.linear.inference import student

COLUMNS = ("estimate", "std_error", "p_value", "low", "high")


class HasErrors(Protocol):
    """What knows a covariance of the parameters."""

    def delta_method(self, gradients: Array, of_loss: Array | float = 0.0) -> tuple[Array, Array]:
        """Each quantity's standard error and degrees of freedom. NaN where there is none."""


@dataclass(frozen=True, eq=False)
class Quantities:
    values: Array
    gradients: Array  # a line for each, in the flat table of parameters. Empty for a model that shows none
    of_loss: Array | None = None  # likewise in the loss's own parameters, if they depend on any

    def __add__(self, other: "Quantities") -> "Quantities":
        of_loss = None if self.of_loss is None or other.of_loss is None else self.of_loss + other.of_loss
        return Quantities(self.values + other.values, self.gradients + other.gradients, of_loss)

    def __sub__(self, other: "Quantities") -> "Quantities":
        return self + Quantities(-other.values, -other.gradients, None if other.of_loss is None else -other.of_loss)

    @classmethod
    def joined(cls, parts: Sequence["Quantities"]) -> "Quantities":
        values = np.concatenate([part.values for part in parts])
        gradients = np.vstack([part.gradients for part in parts])
        of_loss = [part.of_loss for part in parts if part.of_loss is not None]
        return cls(values, gradients, np.vstack(of_loss) if of_loss else None)

    def estimated(self, *sources: HasErrors) -> "Estimates":
        """Each takes its error from the first source that gives it one."""
        errors, degrees = np.full((2, len(self.values)), np.nan)
        for source in sources:
            lacking = np.isnan(errors) & np.isfinite(self.values) & np.isfinite(self.gradients).all(axis=1)
            if lacking.any():
                of_loss = 0.0 if self.of_loss is None else self.of_loss[lacking]
                errors[lacking], degrees[lacking] = source.delta_method(self.gradients[lacking], of_loss)
        return Estimates(self.values, errors, degrees)


@dataclass(frozen=True, eq=False)
class Estimates:
    """NaN stands for what can't be given."""

    values: Array
    errors: Array
    degrees: Array  # of freedom; infinite for the normal distribution
    is_positive: Array | bool = False  # which can only be above 0

    @classmethod
    def joined(cls, parts: Sequence["Estimates"]) -> "Estimates":
        return cls(*np.hstack([np.zeros((3, 0)), *([part.values, part.errors, part.degrees] for part in parts)]))

    @property
    def p_values(self) -> Array:
        """Two-sided, against a true value of 0."""
        with np.errstate(all="ignore"):
            ratios = self.values / self.errors
        return np.array(list(map(student.p_value, ratios.tolist(), self.degrees.tolist())))

    @property
    def margins(self) -> Array:
        """Half the width of each 95% interval."""
        degrees = np.where(np.isnan(self.errors), np.inf, self.degrees)
        return self.errors * np.array(list(map(student.half_width, degrees.tolist())))

    @property
    def ends(self) -> tuple[Array, Array]:
        """Of each 95% interval. That of a value that `is_positive` is its logarithm's, and so stays above 0."""
        values, margins = self.values, self.margins
        with np.errstate(all="ignore"):
            factors = np.exp(margins / values)
            low = np.where(self.is_positive, values / factors, values - margins)
            return low, np.where(self.is_positive, values * factors, values + margins)

    def to_frame(self, labels: Mapping[str, pl.Series]) -> pl.DataFrame:
        p_values = np.where(self.is_positive, np.nan, self.p_values)  # 0 is no value that such a one could have
        numbers = (self.values, self.errors, p_values, *self.ends)
        return pl.DataFrame({**labels, **dict(zip(COLUMNS, map(with_nulls, numbers), strict=True))})


def with_nulls(numbers: Array | Sequence[float]) -> pl.Series:
    return pl.Series(np.asarray(numbers, dtype=float), nan_to_null=True)


def texts(labels: Sequence[str | None]) -> pl.Series:
    return pl.Series(labels, dtype=pl.String)
