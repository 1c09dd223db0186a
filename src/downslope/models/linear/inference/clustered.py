"""The sandwich whose units are clusters, in one way or two (Cameron, Gelbach and Miller 2011)."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.inference.covariance import Covariance
from downslope.models.linear.inference.groups import all_of, batches, crossed, group_sandwich, score_sums
from downslope.models.linear.inference.linearisation import each_block
from downslope.models.linear.inference.sandwich import LEAST_VISIBLE, SandwichTask, Support
from downslope.rows import Block, Rows


class NestedLevels(NamedTuple):
    """Of the categories whose every level lies in one cluster.

    Such a level has no error, and takes nothing from the clusters' sums, so it doesn't count in n - k.
    """

    columns: tuple[int, ...] = ()  # with the intercept, which is the baseline level's
    rank: int = 0


def clustered(task: SandwichTask, clusterings: tuple[Array, ...], nested: NestedLevels) -> Covariance:
    """The textbook's figure for a parameter that many clusters bear on, its own for few, and none for one."""
    fit = task.fit
    n_nested = min(nested.rank * (fit.loss.outputs - fit.loss.coupled), fit.rank - 1)
    task = task.among(~np.isin(task.classical.places % task.classical.shape[1], nested.columns))
    if not len(task.wanted):
        return task.classical
    n_clusters = min(len(all_of(groups)) for groups in clusterings)
    factor = n_clusters / (n_clusters - 1) * (fit.n - 1) / (fit.n - fit.rank + n_nested)
    sandwiches, supports = zip(*(group_sandwich(task, groups) for groups in clusterings), strict=True)
    summed = reduce(np.add, sandwiches)
    textbook = factor * (summed - _overlap(task, clusterings))

    unbiased = np.array([each.diagonal() / own.visible for each, own in zip(sandwiches, supports, strict=True)])
    blind = np.any([own.is_blind for own in supports], axis=0)
    support, largest = Support.of_sum(supports, unbiased), unbiased.max(axis=0)
    holds = support.textbook_holds(factor, n_clusters - 1.0)
    holds &= textbook.diagonal() >= LEAST_VISIBLE * largest  # two ways make a difference, which may vanish
    corrected = np.maximum(textbook.diagonal() / np.minimum(factor * support.visible, 1.0), largest)
    variances = np.where(holds, textbook.diagonal(), corrected)
    degrees = np.where(holds, n_clusters - 1.0, np.minimum(support.degrees.round(1), n_clusters - 1.0))

    if len(clusterings) > 1 and not _is_positive_definite(textbook[np.ix_(~blind, ~blind)]):
        textbook = summed  # it lends only its correlations
    return task.covariance(textbook, degrees).among(~blind).with_variances(variances[~blind])


def _overlap(task: SandwichTask, clusterings: tuple[Array, ...]) -> Array | float:
    """What two ways of clustering both count: the sandwich of the cells in which they cross."""
    if len(clusterings) == 1:
        return 0.0
    cells = crossed(*clusterings)
    scores = (score_sums(task, cells, among) for among in batches(task, cells))
    return sum(each.T @ each for each in scores)


def _is_positive_definite(matrix: Array) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def nested_levels(rows: Rows, clusterings: tuple[Array, ...]) -> NestedLevels:
    """Those of a coded X."""
    columns: list[int] = []
    rank = 0
    spans = [] if rows.layout is None else rows.layout.spans.tolist()
    for groups in clusterings:
        n_groups, most_levels = len(all_of(groups)), 1
        for line, (first, width) in enumerate(spans):
            if width + 1 < n_groups:
                continue
            ends = reduce(np.maximum, each_block(rows, partial(_extreme_groups, line, width), groups))
            occurs = np.isfinite(ends[0])
            if occurs.any() and (ends[0] == -ends[1])[occurs].all():
                columns += [*range(first, first + width), rows.n_columns]
                most_levels = max(most_levels, int(occurs.sum()))
        rank += most_levels - 1
    return NestedLevels(tuple(columns), rank)


def _extreme_groups(line: int, width: int, block: Block, groups: Array) -> Array:
    """For each code of a category, its highest group and minus its lowest."""
    ends = np.full((2, width + 1), -np.inf)
    _, _, codes, values = block.X.lines()[line]
    if values is None:
        np.maximum.at(ends[0], codes, groups.astype(float))
        np.maximum.at(ends[1], codes, -groups.astype(float))
    return ends
