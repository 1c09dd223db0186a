"""What a fit has left in the residuals of all rows, which a search on a few of them couldn't see."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.models.curve.model import Curve
from downslope.models.curve.tree import LIKE_A_SUM

MOST_BINS = 2**16
WIDEST = 1 / 32  # of a column's range. The search's own rows show a wider feature
MOST_FEATURES = 4  # at a time
FEATURE_ROWS, INFLUENTIAL_ROWS = 40, 12  # that stand for a feature, and for a parameter


class Window(NamedTuple):
    z_score: float
    column: int
    low: float
    high: float


def beyond_chance(n_tries: float) -> float:
    """The z score that the largest of so many seldom reaches."""
    return float(np.sqrt(2 * np.log(20 * n_tries)))


def may_have_features(curve: Curve) -> bool:
    """A narrow feature needs a place: a parameter that is set against a column, or one beside its width."""
    bent = {name for name, linear in zip(curve.parameters, curve.linear, strict=True) if not linear}
    sums = (node for node in curve.tree.nodes() if node.operation in LIKE_A_SUM)
    return len(bent) > 1 or any(
        part.names & bent and part.names.isdisjoint(curve.columns) for node in sums for part in node.parts
    )


def narrow_features(X: Array, residuals: Array, rng: np.random.Generator) -> list[Array]:
    """For each of the clearest, some rows in and around it. The residuals' spread is 1."""
    windows = sorted(
        (window for column in range(X.shape[1]) for window in _windows(X, column, residuals)), reverse=True
    )
    chosen: list[Window] = []
    for window in windows:
        if not any(_overlap(window, other) for other in chosen):
            chosen.append(window)
    features = []
    for _, column, low, high in chosen[:MOST_FEATURES]:
        rows = np.flatnonzero((X[:, column] >= low) & (X[:, column] <= high))
        features.append(rng.permutation(rows)[:FEATURE_ROWS])
    return features


def _overlap(window: Window, other: Window) -> bool:
    return window.column == other.column and window.low < other.high and other.low < window.high


def _windows(X: Array, column: int, residuals: Array) -> Iterator[Window]:
    """Of each width, those whose mean residual stands out from their flanks'. So a smooth misfit makes none."""
    low, span = X[:, column].min(), np.ptp(X[:, column])
    if not span:
        return
    n_bins = min(len(X), MOST_BINS)
    bins = ((X[:, column] - low) * ((n_bins - 1) / span) + 0.5).astype(np.intp)
    sums, counts = np.bincount(bins, residuals), np.bincount(bins).astype(float)
    width, step = 1, span / (n_bins - 1)
    while width <= WIDEST * n_bins:
        (inner, outer), (n_inner, n_outer) = _with_flanks(sums), _with_flanks(counts)
        z_scores = np.nan_to_num(abs(inner / n_inner - outer / n_outer) / np.sqrt(1 / n_inner + 1 / n_outer))
        clear = np.flatnonzero(z_scores > beyond_chance(n_bins))
        for first in clear[np.argsort(-z_scores[clear])[: 3 * MOST_FEATURES]].tolist():
            ends = low + step * (width * np.array([first - 3, first + 5]) - 0.5)
            yield Window(z_scores[first], column, *ends)
        sums, counts = (np.add.reduceat(each, np.arange(0, len(each), 2)) for each in (sums, counts))
        width *= 2


def _with_flanks(bins: Array) -> tuple[Array, Array]:
    """The sums of each two bins in a row, and of the three on either side of them."""
    padded = np.concatenate([np.zeros(3), bins, np.zeros(3)])
    return bins[:-1] + bins[1:], np.correlate(padded, [1.0, 1, 1, 0, 0, 1, 1, 1])


def influential_rows(curve: Curve, X: Array, params: Array, rng: np.random.Generator) -> Array:
    """For each parameter, rows drawn by how far it moves them. They show the features that are fitted already."""
    rows = [np.zeros(0, np.intp)]
    for alone in np.eye(len(params), dtype=bool):
        moves = curve.with_jacobian(X, params, alone)[1][0]
        totals = np.cumsum(np.nan_to_num(moves**2, posinf=0.0))
        rows.append(np.searchsorted(totals[:-1], totals[-1] * rng.random(INFLUENTIAL_ROWS)))
    return np.concatenate(rows)
