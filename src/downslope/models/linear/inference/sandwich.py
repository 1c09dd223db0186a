"""The sandwich: the rows fall into independent units, and the covariance is the sum of the units' squared scores.

A unit is a row (`robust`), a cluster (`clustered`) or a stretch of time (`serial`). The fit absorbs some of each
unit's noise, and all of it where a unit has a parameter to itself. So a sandwich is too small, and unsure, wherever
few units bear on a parameter. Both are measured for each parameter (Bell and McCaffrey 2002, Young 2016).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.inference import student
from downslope.models.linear.inference.covariance import Covariance
from downslope.models.linear.inference.linearisation import Linearisation
from downslope.rows import Rows

MOST_HELD = 8_000_000  # numbers
LEAST_VISIBLE = 0.25  # two treated units show half of the variance, and one shows a sixth at most
MOST_FALSE_POSITIVES = 0.1  # of a test at 5%, for its textbook form to stand


@dataclass(frozen=True, eq=False)
class SandwichTask:
    """The rows, and the parameters whose covariance is wanted."""

    fit: Linearisation
    rows: Rows
    counts: Array | None
    wanted: Array  # among the parameters that the fit's root covers
    classical: Covariance  # of those

    def among(self, kept: Array) -> "SandwichTask":
        return replace(self, wanted=self.wanted[kept], classical=self.classical.among(kept))

    def covariance(self, sandwich: Array, degrees: Array) -> Covariance:
        return replace(self.classical, root=self.classical.root[:0], sandwich=sandwich, degrees=degrees)


class Support(NamedTuple):
    """How well the units' residuals show each parameter's variance."""

    visible: Array  # the share of it that the sandwich is expected to find
    degrees: Array  # of freedom

    @classmethod
    def from_sums(cls, total: Array, shown: Array, shown_squares: Array) -> "Support":
        """From Σ d, Σ f d and Σ f d², where a unit brings the variance d and its residuals keep the share f of it.

        The degrees of freedom are Welch and Satterthwaite's.
        """
        return cls(np.nan_to_num(shown / total), np.fmax(shown**2 / shown_squares, 1.0))

    @classmethod
    def of_sum(cls, supports: Sequence["Support"], variances: Array) -> "Support":
        """Of a sum of sandwiches, with a line of `variances` for each."""
        shares = np.nan_to_num(variances / variances.sum(axis=0), nan=1 / len(supports))
        visible, degrees = np.swapaxes(supports, 0, 1)
        return cls((shares * visible).sum(axis=0), 1 / (shares**2 / degrees).sum(axis=0))

    @property
    def is_blind(self) -> Array:
        return self.visible < LEAST_VISIBLE

    def textbook_holds(self, factor: float, degrees: float) -> Array:
        """Whether the usual test keeps its level: that of the sandwich times `factor`, with these degrees."""
        limits = student.half_width(degrees) * np.sqrt(factor * self.visible)
        false_positives = list(map(student.p_value, limits.tolist(), self.degrees.tolist()))
        return np.array(false_positives) <= MOST_FALSE_POSITIVES
