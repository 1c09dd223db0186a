"""The sandwich whose units are stretches of time, each long enough to forget the last (batch means).

Rows of one date are summed first, as by Driscoll and Kraay. An autoregression, seen through white noise, sets the
length of the stretches and says how much variance leaks across their ends.
"""

from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.inference.covariance import Covariance
from downslope.models.linear.inference.groups import GroupResiduals, all_of, group_sandwich, score_sums
from downslope.models.linear.inference.sandwich import SandwichTask

MOST_PERIODS = 2_000  # with more dates, neighbours are taken together
FEWEST_TESTED = 10  # periods
FEWEST_STRETCHES = 5  # with fewer, a trend would rest on the first and the last alone
BEYOND_CHANCE = 6.6  # twice a log of likelihoods: about one false alarm in a hundred


class Persistence(NamedTuple):
    """For each series: values k periods apart have the correlation share * decay^k."""

    decay: Array
    share: Array
    evidence: Array  # twice the log of the likelihood, over white noise's

    @classmethod
    def of(cls, series: Array) -> "Persistence":
        """Whittle's likelihood, on a grid. `series` has a line for each period."""
        n = len(series)
        periodogram = abs(np.fft.rfft(series, axis=0)[1:]) ** 2
        frequencies = 2 * np.pi * np.arange(1, len(periodogram) + 1) / n
        decays = np.append(1 - 1 / np.geomspace(1, max(n / 4, 2), 40), -np.linspace(0.1, 0.9, 9))
        decay, share = (grid.reshape(-1, 1) for grid in np.meshgrid(decays, np.linspace(1, 0.1, 10)))
        spectra = 1 - share + share * (1 - decay**2) / (1 + decay**2 - 2 * decay * np.cos(frequencies))
        misfit = np.log(spectra).mean(axis=1)[:, None] + np.log((1 / spectra) @ periodogram)
        best = misfit.argmin(axis=0)
        evidence = 2 * len(periodogram) * (misfit[0] - misfit.min(axis=0))  # the grid starts with white noise
        decay, share = decay[best, 0], share[best, 0]
        unbiased = np.minimum(decay + (1 + 3 * decay) / n, 1 - 1 / n)  # Kendall's correction
        return cls(unbiased, share, np.nan_to_num(evidence))

    @property
    def mean_lag(self) -> Array:
        """Σ |k| r(k) / Σ r(k), over all lags k of the correlation r."""
        ahead = self.share * self.decay / (1 - self.decay)
        return 2 * ahead / (1 - self.decay) / (1 + 2 * ahead)

    def leak(self, length: int) -> Array:
        """The share of the long-run variance that the sums of stretches of this length miss."""
        return np.maximum(self.mean_lag * (1 - self.decay**length) / length, 0.0)


def periods_of(times: Array) -> Array:
    """Each row's, numbered from 0 in the order of time."""
    distinct = np.unique(times)
    starts = distinct[:: -(-len(distinct) // MOST_PERIODS)]
    return np.searchsorted(starts, times, side="right") - 1


def is_dependent(task: SandwichTask, periods: Array) -> bool:
    """Whether residuals go with those of the same period, or of the periods before."""
    n_periods = len(all_of(periods))
    if n_periods < FEWEST_TESTED:
        return False
    residuals = GroupResiduals.of(task, periods)
    found = _persistence_of(residuals)
    # Fitting k parameters to n periods alone can give their residuals a correlation of about -k / n.
    from_fitting = (found.decay < 0) & (found.decay * found.share > -2 * task.fit.rank / n_periods)
    return residuals.go_together or bool(((found.evidence > BEYOND_CHANCE) & ~from_fitting).any())


def _persistence_of(residuals: GroupResiduals) -> Persistence:
    absorbed = (residuals.slopes**2).sum(axis=0) < 1e-6 * residuals.squares.sum(axis=0)  # by a level for each period
    return Persistence.of(np.nan_to_num(residuals.slopes / np.sqrt(residuals.variances)) * ~absorbed)


def serial(task: SandwichTask, periods: Array) -> tuple[Covariance, Array, bool]:
    """With each row's stretch, and whether the series is too short to hold enough, as a random walk always is."""
    n_periods = len(all_of(periods))
    of_residuals = _persistence_of(GroupResiduals.of(task, periods))
    of_scores = Persistence.of(score_sums(task, periods, all_of(periods)))
    lag = max(abs(of_residuals.mean_lag).max(), np.median(abs(of_scores.mean_lag)))
    best_length = max(lag ** (2 / 3) * n_periods ** (1 / 3), 1.0)  # for the least squared error (Flegal and Jones)
    n_stretches = min(max(round(n_periods / best_length), FEWEST_STRETCHES), n_periods)

    stretches = periods * n_stretches // n_periods
    sandwich, support = group_sandwich(task, stretches)
    visible = np.minimum(support.visible, 1 - task.fit.rank / task.fit.n)
    variances = sandwich.diagonal() / visible / (1 - of_scores.leak(round(n_periods / n_stretches)))
    seen = ~support.is_blind
    covariance = task.covariance(sandwich, support.degrees.round(1)).among(seen).with_variances(variances[seen])
    return covariance, stretches, n_periods >= FEWEST_TESTED and round(n_periods / best_length) < FEWEST_STRETCHES
