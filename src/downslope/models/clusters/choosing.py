"""Choosing the number of clusters: the most for which rows are clearly scarcer between any two than at either.

The cost alone can't say, since it falls with every centre, even on one shapeless cloud. But in such a cloud, whether
even, normal or skewed, the place midway between two others is never emptier than both.

Columns of noise can hide groups, because k-means may gain more by splitting the noise. So the columns that fall into
groups by themselves are also tried alone.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.descent import make_rng
from downslope.models.clusters.dips import CLEAR_DEPTH, columns_with_a_dip
from downslope.models.clusters.fit import column_scales
from downslope.models.clusters.sample import prepare
from downslope.models.clusters.search import Search
from downslope.models.clusters.starting import refuse_values
from downslope.models.columns import column_name
from downslope.rows import Block, Rows, single_threaded_blas
from downslope.settings import Settings
from downslope.text import listing

MOST_TRIED = 25
SAMPLE = 2_000
FEWEST_ROWS = 8  # a smaller cluster can't show a valley beyond chance, even if that is empty
BEYOND_CHANCE = 2.0  # standard errors of a valley's depth
ROWS_PER_DIRECTION = 40  # with fewer, k-means finds gaps that are only chance
MUTED = 1e3  # a column that would hide the clusters has its scale multiplied by this


@dataclass(frozen=True, eq=False)
class ClusterChoice:
    """`k` is 1 if there are no clear clusters. Each array has an entry for every number of clusters in `tried`."""

    k: int
    tried: Array
    explained: Array  # the share of the variance that lies between the clusters
    depths: Array  # of the least clear pair: 1 - rows midway / rows at the thinner centre. 1 is an empty gap, 0 none
    clear: Array  # whether every pair's depth is at least 0.3, and beyond chance
    scale: Array  # what each column is divided by, for distances
    telling: list[str] | None = None  # the only columns that count, if the others would hide clusters

    @property
    def note(self) -> str:
        if not len(self.tried):
            return "There are no clear clusters: the rows are too few, or too alike, to show any."
        tried = f"2 to {self.tried[-1]}" if len(self.tried) > 1 else "2"
        if self.k == 1:
            return (
                f"There are no clear clusters: with {tried} of them, some always run into each other. So all rows are "
                "one cluster. Give a number of clusters to divide them anyway."
            )
        depth = self.depths[self.tried == self.k][0]
        note = (
            f"{self.k} clusters were chosen, the most that stay clearly apart ({tried} were tried): midway between "
            f"any two, rows are at least {depth:.0%} scarcer than at their centres."
        )
        if self.telling:
            note += (
                f" Distances go by {listing(self.telling)} alone: no other column falls into groups by itself, and "
                "counting the others would hide these."
            )
        return note


def choose_clusters(
    rows: Rows, settings: Settings, names: list[str] | None = None, categorical: Array | None = None
) -> ClusterChoice:
    """From a sample of the rows. Pass its `k` and `scale` to `fit_clusters`, and show its `note`."""
    rng = make_rng(settings.random_state)
    with single_threaded_blas(), np.errstate(all="ignore"):
        scale = column_scales(rows, settings, names, categorical)
        sample = prepare(rows.sample(SAMPLE, rng), 1 / scale)
        if not np.isfinite(sample.X.sum()):
            refuse_values(rows, names)
        choice = _choose(sample, scale, rng)
        if not len(choice.tried):
            return choice
        has_dip = columns_with_a_dip(sample)
        if has_dip.all() or not has_dip.any():
            return choice
        columns = np.flatnonzero(has_dip)
        without_noise = _choose(sample._replace(X=sample.X[:, columns]), np.where(has_dip, scale, MUTED * scale), rng)
    if without_noise.k > choice.k:
        return replace(without_noise, telling=[column_name(names, j) for j in columns.tolist()])
    return choice


def _choose(sample: Block, scale: Array, rng: np.random.Generator) -> ClusterChoice:
    most = min(MOST_TRIED, len(sample.weights) // FEWEST_ROWS)
    evidence = _evidence(sample, most, rng) if most > 1 else []
    tried, explained, depths, clear, counts = np.reshape(evidence, (-1, 5)).T
    # A centre that is spent on a few far-out rows adds no cluster worth the name.
    k = int(tried[np.argmax(counts * clear)]) if clear.any() else 1
    return ClusterChoice(k, tried.astype(int), explained, depths, clear > 0, scale)


def _evidence(sample: Block, most: int, rng: np.random.Generator) -> list[tuple[float, ...]]:
    weights = sample.weights / sample.weights.mean()
    points, axes, total = _principal_components(sample.X, weights, most + 1)
    # Whole numbers and categories have gaps that are no valleys. Spreading each value over its step fills them.
    steps = _steps(sample.X)
    variances, turn = np.linalg.eigh((axes.T * steps**2) @ axes)
    even = rng.uniform(-0.5, 0.5, (len(points), min(len(steps), len(variances))))
    spread = even * steps @ axes if len(steps) == even.shape[1] else even * np.sqrt(variances.clip(0)) @ turn.T
    evidence: list[tuple[float, ...]] = []
    for k in range(2, min(most, len(np.unique(points.round(12 - int(np.log10(total or 1) / 2)), axis=0))) + 1):
        centres = Search(Block(points, weights=weights), k, len(points), rng).finalists()[0].astype(float)
        labels = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        explained = weights @ (centres[labels] ** 2).sum(axis=1) / len(weights) / total
        large = np.flatnonzero(np.bincount(labels, minlength=k) >= FEWEST_ROWS)
        # k centres span k - 1 directions, which are sought among as many of the widest as the rows can support.
        widest = slice(max(k + 1, len(points) // ROWS_PER_DIRECTION))
        span = np.linalg.qr((centres[1:] - centres[0])[:, widest].T)[0]
        near, centres = (points + spread)[:, widest] @ span, centres[:, widest] @ span
        valleys = [_valley(near, weights, labels, centres, pair) for pair in _neighbours(centres, large)]
        depth, errors = np.min(valleys, axis=0) if valleys else (0.0, 0.0)
        clear = depth >= CLEAR_DEPTH and errors >= BEYOND_CHANCE
        evidence.append((k, min(explained, 1.0), max(depth, 0.0), clear, len(large)))
    return evidence


def _principal_components(X: Matrix, weights: Array, count: int) -> tuple[Array, Array, float]:
    """The rows along the widest directions, those directions, and the variance along all."""
    shares = weights / weights.sum()
    if not is_sparse(X):
        X = X - X[0]  # exactly 0 where a column is constant
        X -= shares @ X
    mean, width = shares @ X, X.shape[1]
    total = float((shares @ (X.multiply(X) if is_sparse(X) else X * X)).sum() - mean @ mean)
    axes = np.eye(width) if width <= 2 * count else np.random.default_rng(0).normal(size=(width, 2 * count))
    for _ in range(0 if width <= 2 * count else 6):  # subspace iteration
        axes = np.linalg.qr(X.T @ (shares[:, None] * (X @ axes - mean @ axes)))[0]
    points = X @ axes - mean @ axes
    turn = np.linalg.eigh(points.T * shares @ points)[1][:, ::-1][:, :count]
    return points @ turn, axes @ turn, total


def _steps(X: Matrix) -> Array:
    """For each column, the usual distance from one of its values to the next."""
    if is_sparse(X):
        by_column = X.tocsc()
        columns = [np.append(values, 0.0) for values in np.split(by_column.data, by_column.indptr[1:-1])]
    else:
        columns = X.T
    gaps = (np.diff(np.unique(values)) for values in columns)
    return np.array([np.sort(own)[(len(own) - 1) // 2] if len(own) else 0.0 for own in gaps])


def _neighbours(centres: Array, large: Array) -> list[tuple[int, int]]:
    """The pairs that have no third centre between them."""
    apart = ((centres[:, None] - centres) ** 2).sum(axis=2)
    return [(a, b) for a, b in combinations(large, 2) if (apart[a, large] + apart[b, large]).min() >= apart[a, b]]


def _valley(points: Array, weights: Array, labels: Array, centres: Array, pair: tuple[int, int]) -> tuple[float, float]:
    """Count rows in three equal lengths of a tube that joins two centres. The depth, also in standard errors."""
    offsets, way = points - centres[pair[0]], centres[pair[1]] - centres[pair[0]]
    along = offsets @ way / (way @ way)
    across = ((offsets - along[:, None] * way) ** 2).sum(axis=1)
    inside = across <= np.quantile(across[np.isin(labels, pair)], 0.9) + 1e-9 * (way @ way)
    first, middle, last = (weights[inside & (abs(along - place) < 0.2)] for place in (0.0, 0.5, 1.0))
    peak = min(first, last, key=np.sum)
    if not len(peak):
        return 0.0, 0.0
    return 1 - middle.sum() / peak.sum(), (peak.sum() - middle.sum()) / np.sqrt(peak @ peak + middle @ middle)
