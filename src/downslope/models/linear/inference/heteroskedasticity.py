"""Whether the rows contradict what classical errors assume: score tests on their squared residuals (Breusch-Pagan)."""

from statistics import NormalDist

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.inference.linearisation import Linearisation
from downslope.rows import Block

FALSE_ALARMS = 0.05  # at most this share of tables that meet the assumptions get robust errors
TESTED_ROWS, TESTED_PARAMETERS = 5_000, 40
TRUSTED_ROWS = 200  # the residuals' own tails count for as much as the normal's once there are this many


def contradiction(
    fit: Linearisation, sample: Block, counts: Array | None, wanted: Array, dispersion: float
) -> str | None:
    """In words, or None. `dispersion` is Pearson's, where the loss leaves it open."""
    rows = fit.residuals_of(sample, counts)
    moves = fit.along(rows, fit.directions(wanted))
    # Leverage matters in a rare level, or where rows are few, and these are then all of them.
    few, left = len(moves) * len(fit.root) <= TESTED_ROWS * TESTED_PARAMETERS, np.ones(len(moves))
    if fit.slope_variance is None and fit.levels is not None:
        left -= fit.level_leverages(rows)
    elif fit.slope_variance is None and few:
        left -= fit.leverages(rows, fit.along(rows, fit.root))
    counts = rows.counts * (left > 1e-6)
    if fit.slope_variance is None:
        squares = rows.slopes**2 / np.maximum(rows.expected_squares * left, 1e-300) * (left > 1e-6)
    else:
        residuals = rows.piece.y - rows.p
        squares = (residuals - counts @ residuals / counts.sum()) ** 2
    if not counts @ squares > 0 or not dispersion > 0:
        return None
    # A parameter's variance is the sum of its shares, each times that row's squared residual.
    usual = rows.expected_squares * rows.weights**2
    shares = moves * moves * usual[:, None]
    if fit.loss.parameter_names:
        return _of_likelihood(rows.slopes**2 - fit.curvatures(rows) * left, moves * moves, counts, fit.loss.name)
    if fit.loss.dispersion == "known":
        law = "binomial" if fit.loss.domain == "proportion" else "Poisson"
        return _of_counts(squares, np.column_stack([usual, shares]), counts, usual, law)
    squares = squares / (counts @ squares / counts.sum())
    patterns = np.concatenate([moves.T, [_ranks(rows.p)], np.sqrt(shares.T)])
    sums = _cumulants(np.sqrt(squares), patterns, counts, 0.363, 0.218), _cumulants(squares, shares.T, counts, 2.0, 8.0)
    uneven = abs(_as_normal(*np.concatenate(sums, axis=1))).max(initial=0.0)
    return "the spread of the residuals is uneven" if uneven > _limit(3 * len(wanted) + 1) else None


def _ranks(p: Array) -> Array:
    """Predictions that differ only by rounding keep their rows' order. A nudge does that, as a stable sort is slow."""
    rounded, places = p.astype(np.float32).astype(float), np.arange(len(p), dtype=float)
    ranks = np.empty(len(p))
    ranks[(rounded + places * (1e-13 * abs(rounded) + 1e-100)).argsort()] = places
    return ranks


def _of_likelihood(excess: Array, shares: Array, counts: Array, name: str) -> str | None:
    """White's information matrix test: where the likelihood is right, a squared slope's mean is the curvature's."""
    z = (counts * excess) @ shares / np.sqrt((counts * excess**2) @ shares**2)
    return f"the rows vary more than the {name} loss expects" if np.nan_to_num(z).max() > _limit(len(z)) else None


def _of_counts(squares: Array, shares: Array, counts: Array, means: Array, law: str) -> str | None:
    """A count's squared Pearson residual has mean 1. These cumulants are Poisson's, and a binomial's are less."""
    means = np.maximum(means, 1e-12)
    second, third = 2 + 1 / means, 8 + 22 / means + 1 / means**2
    squared = shares * shares
    z = _as_normal(
        (counts * (squares - 1)) @ shares, (counts * second) @ squared, (counts * third) @ (squared * shares)
    )
    if not -_limit(4) < z[0] < _limit(1):  # too much spread is the common fault, and the harmful one
        ratio = (counts * means) @ squares / (counts @ means)
        return f"the counts vary {ratio:.3g} times as much as {law} counts would"
    return f"the spread of the counts is not {law}" if abs(z).max() > _limit(2 * len(z)) else None


def _cumulants(values: Array, patterns: Array, counts: Array, second: float, third: float) -> Array:
    """How far the values follow each line of patterns that varies, with that sum's second and third cumulant.

    Those given are the values' own, if the residuals are normal. The patterns are centred in place.
    """
    n = float(counts.sum())
    means = patterns @ counts / n
    values = values - counts @ values / n
    patterns -= means[:, None]
    own = n / (n + TRUSTED_ROWS)
    squares = counts * values**2
    second = (1 - own) * second + own * squares.sum() / n
    third = (1 - own) * third + own * (squares @ values) / n
    powers = patterns * patterns
    spreads = powers @ counts
    powers *= patterns
    varies = spreads > 1e-16 * n * means**2  # by more than rounding
    return np.array([patterns @ (counts * values), second * spreads, third * (powers @ counts)])[:, varies]


def _as_normal(total: Array, variance: Array, third: Array) -> Array:
    """Wilson and Hilferty's cube root, which makes a skewed sum nearly normal. Its short tail is left as it is."""
    z, skew = total / np.sqrt(variance), third / variance**1.5
    corrected = 6 / skew * (np.cbrt(1 + skew * z / 2) - 1) + skew / 6
    z = np.where(skew * z > 1e-6, np.copysign(np.minimum(abs(corrected), abs(z)), z), z)
    return np.where(np.isnan(z), 0.0, z)


def _limit(n_tests: int) -> float:
    return NormalDist().inv_cdf(1 - FALSE_ALARMS / (2 * n_tests))
