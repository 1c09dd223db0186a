"""The evidence for some shapes: their gain, which is what they add to the log of the marginal likelihood."""

from dataclasses import dataclass, replace

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.models.additive.strengths import Estimate, inverse_root, solved
from downslope.models.additive.working import Guide, Working
from downslope.models.linear.passes import apply_transposed

#: The ratios of signal to noise that are tried, in the direction that the rows tell most about.
SIGNALS = 2.0 ** np.arange(-2, 40)
#: Of the residuals' sum of squares. Another scale for one part can't truly explain the rest of it.
LEAST_LEFT = 0.25
DECISIVE = 20.0  # a gain that pays any price, so that no better scale need be sought


@dataclass(frozen=True, eq=False)
class Part:
    """Shapes that stay or go together."""

    places: Array  # among the coefficients
    credit: float  # multiplies their chi-squared: see `credit.py`
    luck: float  # how much more than a line they gain by chance


@dataclass(frozen=True, eq=False)
class Posterior:
    """Of the coefficients, each in units of its prior standard deviation."""

    places: Array  # of those that it is about, rising
    means: Array  # (outputs, places)
    covariance: Array
    free_outputs: int
    residual_freedom: float  # infinite where the loss fixes the noise
    residual_sum: float  # of squares, the penalty included, in units of the noise's variance

    @classmethod
    def of(cls, estimate: Estimate, guide: Guide, working: Working, positions: Array) -> "Posterior":
        """The means are a Newton step from the estimate, whose scales have changed since it was solved."""
        assert estimate.gram is not None
        ridge, units = np.append(1 / estimate.variances, 0.0), estimate.deviations
        root = inverse_root(estimate.gram * (working.curvatures.sum() / estimate.dispersion), ridge)
        covariance = root.T @ root
        gradient = apply_transposed(estimate.basis.matrix(positions), working.slopes.T) / estimate.dispersion
        means = estimate.table - (gradient + ridge * estimate.table) @ covariance
        freedom = guide.n_rows - 1 if guide.has_noise else np.inf
        covariance /= units * units[:, None]
        return cls(np.arange(len(units)), means / units, covariance, guide.freedom, freedom, freedom)

    def about(self, parts: list[Part]) -> "Posterior":
        """The marginal one."""
        own = np.sort(self._lines_of(parts))
        return replace(self, places=self.places[own], means=self.means[:, own], covariance=self.covariance[own][:, own])

    def gain(self, part: Part, spectrum: Array | None = None) -> float:
        """At the part's best scale, with the other coefficients free to make up for it.

        `spectrum` multiplies each coefficient's prior variance.
        """
        own = self._lines_of([part])
        root, means = (
            inverse_root(self.covariance[own][:, own], np.zeros(len(own)), rounding=EPSILON),
            self.means[:, own],
        )
        scores = solved(root, means)
        present = float(np.vdot(means, scores))  # the chi-squared at the part's present scale
        gain = self._gain(part, np.array(present), present, 2 * np.log(root.diagonal()).sum())
        if spectrum is None and gain > DECISIVE:
            return float(gain)
        stretch = np.ones(len(own)) if spectrum is None else np.sqrt(spectrum[part.places])
        sizes, directions = np.linalg.eigh((root.T @ root - np.eye(len(own))) * stretch * stretch[:, None])
        if not sizes[-1] > 0:
            return 0.0
        scales = SIGNALS[:, None] / sizes[-1]
        signals = scales * np.maximum(sizes, 0.0)
        explained = (scales / (1 + signals)) @ (((scores * stretch) @ directions) ** 2).sum(axis=0)
        return max(float(self._gain(part, explained, present, np.log1p(signals).sum(axis=1)).max()), 0.0)

    def _gain(self, part: Part, explained: Array, present: float, log_determinant: Array) -> Array:
        """Half of the chi-squared that is explained, less Occam's factor."""
        explained = part.credit * explained
        if self.residual_freedom < np.inf:  # the noise is fitted too, as in an F test
            without = self.residual_sum + part.credit * present
            left = np.maximum(without - explained, LEAST_LEFT * self.residual_sum)
            explained = self.residual_freedom * np.log(without / left)
        return (explained - self.free_outputs * log_determinant) / 2

    def gain_beyond_luck(self, parts: list[Part]) -> float:
        """Of all of them, each without those before it."""
        first, *others = parts
        gain = max(self.gain(first) - first.luck, 0.0)
        if others:
            gain += self.about(parts).without([first]).gain_beyond_luck(others)
        return gain

    def joined(self, parts: list[Part]) -> Part:
        sizes = [(self.means[:, self._lines_of([part])] ** 2).sum() + np.finfo(float).tiny for part in parts]
        credit = float(np.average([part.credit for part in parts], weights=sizes))
        return Part(np.concatenate([part.places for part in parts]), credit, luck=0.0)

    def without(self, parts: list[Part]) -> "Posterior":
        """Given that their coefficients are 0."""
        if not parts:
            return self
        own = self._lines_of(parts)
        others, lines = np.delete(np.arange(len(self.places)), own), self.covariance[own]
        precision, means = np.linalg.inv(lines[:, own]), self.means[:, own]
        following = precision @ lines[:, others]
        return replace(
            self,
            places=self.places[others],
            means=self.means[:, others] - means @ following,
            covariance=self.covariance[others][:, others] - lines[:, others].T @ following,
            residual_sum=self.residual_sum + float(np.vdot(means, means @ precision)),
        )

    def _lines_of(self, parts: list[Part]) -> Array:
        return np.searchsorted(self.places, np.concatenate([part.places for part in parts]))
