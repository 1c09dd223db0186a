"""Sums over groups of rows, and from them the sandwich whose units are the groups. Groups are numbered from 0."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.inference.linearisation import Linearisation, Residuals, each_block
from downslope.models.linear.inference.sandwich import MOST_HELD, SandwichTask, Support
from downslope.rows import Block

RowValues = Callable[[Linearisation, Residuals], list[Array]]  # each of shape (rows, width)

HEAVY = 0.01  # of a parameter's information: what the fit absorbs of a group with more is worked out exactly
MOST_LIGHT = 0.25  # the limit rises to this in a table of very many rows or parameters
MOST_PRODUCTS = 1e11
BEYOND_CHANCE = 3.0  # deviations of a skewed statistic: about one false alarm in a hundred


def group_sums(task: SandwichTask, groups: Array, values: RowValues, shape: tuple[int, int], among: range) -> Array:
    """One pass. `values` gives `shape[0]` arrays of width `shape[1]`, and each is summed in the groups `among`."""
    sums = np.zeros((shape[0], len(among), shape[1]))
    work = partial(_sums_in_block, task.fit.without_bread(), values, shape, among)
    for present, part in each_block(task.rows, work, task.counts, groups):
        sums[:, present - among.start] += part
    return sums


def _sums_in_block(
    fit: Linearisation,
    values: RowValues,
    shape: tuple[int, int],
    among: range,
    block: Block,
    counts: Array | None,
    groups: Array,
) -> tuple[Array, Array]:
    inside = np.flatnonzero((groups >= among.start) & (groups < among.stop))
    if len(inside) < len(groups):
        block, counts, groups = block.take(inside), None if counts is None else counts[inside], groups[inside]
    present, places = _renumbered(groups)
    sums = np.zeros((shape[0], len(present), shape[1]))
    for rows in fit.residuals(block, counts, shape[1]) if len(inside) else ():
        these, own = _renumbered(places[rows.which])
        cells = (own + len(these) * np.arange(shape[1])[:, None]).ravel()
        for total, each in zip(sums, values(fit, rows), strict=True):
            each = each if counts is None else each * rows.counts[:, None]
            total[these] += np.bincount(cells, each.T.ravel()).reshape(shape[1], -1).T
    return present, sums


def _renumbered(groups: Array) -> tuple[Array, Array]:
    """`np.unique` with its inverse, without the sort."""
    occurs = np.bincount(groups) > 0
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[groups]


def all_of(groups: Array) -> range:
    return range(int(groups.max()) + 1)


def crossed(first: Array, second: Array) -> Array:
    """Each row's cell, where two ways of grouping cross."""
    return np.unique(first * len(all_of(second)) + second, return_inverse=True)[1]


class GroupResiduals(NamedTuple):
    """Sums in each group, of shape (groups, outputs). A row's slope s has the standard deviation u in the model."""

    slopes: Array  # Σ s
    squares: Array  # Σ s²
    fourth_powers: Array  # Σ s⁴
    deviations: Array  # Σ u
    variances: Array  # Σ u²

    @classmethod
    def of(cls, task: SandwichTask, groups: Array) -> "GroupResiduals":
        shape = len(cls._fields), task.fit.loss.outputs
        return cls(*group_sums(task, groups, _residual_powers, shape, all_of(groups)))

    @property
    def correlation(self) -> float:
        """Between two rows of one group, or 0 if it is less."""
        covariance = (self.slopes**2 - self.squares).sum() / (self.deviations**2 - self.variances).sum()
        variance = self.squares.sum() / self.variances.sum()
        return float(np.clip(np.nan_to_num(covariance / variance, posinf=0.0), 0.0, 1.0))

    @property
    def go_together(self) -> bool:
        """Whether the products of two residuals of one group are positive beyond chance."""
        products = (self.slopes**2 - self.squares).sum(axis=0)
        variances = 2 * (self.squares**2 - self.fourth_powers).sum(axis=0)
        has_pairs = variances > 1e-9 * self.fourth_powers.sum(axis=0)
        return bool((has_pairs & (products > BEYOND_CHANCE * np.sqrt(variances))).any())


def _residual_powers(fit: Linearisation, rows: Residuals) -> list[Array]:
    slopes = rows.weighted_slopes.reshape(len(rows.p), -1)
    squares = slopes * slopes
    variances = rows.weights[:, None] ** 2 * rows.expected_squares.reshape(slopes.shape)
    return [slopes, squares, squares * squares, np.sqrt(variances), variances]


def score_sums(task: SandwichTask, groups: Array, among: range) -> Array:
    """Of shape (groups, parameters)."""
    values = partial(_scores, task.fit.directions(task.wanted))
    return group_sums(task, groups, values, (1, len(task.wanted)), among)[0]


def _scores(directions: Array, fit: Linearisation, rows: Residuals) -> list[Array]:
    return [fit.scores(rows, directions)]


def batches(task: SandwichTask, groups: Array) -> list[range]:
    """As many groups as can have their sums held at once."""
    every, size = all_of(groups), max(MOST_HELD // len(task.wanted), 1)
    return [every[first : first + size] for first in every[::size]]


def group_sandwich(task: SandwichTask, groups: Array) -> tuple[Array, Support]:
    """Liang and Zeger's, with no factor. Its support is judged under noise of which a group's rows share a part."""
    n_wanted = len(task.wanted)
    correlation = 0.0 if task.fit.loss.coupled else GroupResiduals.of(task, groups).correlation
    values = partial(_scores_and_shares, task.fit.directions(task.wanted))
    sandwich, totals = np.zeros((n_wanted, n_wanted)), np.zeros((3, n_wanted))
    for among in batches(task, groups):
        scores, information, own_noise, shared_noise = group_sums(task, groups, values, (4, n_wanted), among)
        sandwich += scores.T @ scores
        shares = (1 - correlation) * own_noise + correlation * shared_noise**2
        shown = shares * (1 - _leverages(task, groups, among, information))
        totals += [shares.sum(axis=0), shown.sum(axis=0), (shown * shares).sum(axis=0)]
    return sandwich, Support.from_sums(*totals)


def _scores_and_shares(directions: Array, fit: Linearisation, rows: Residuals) -> list[Array]:
    """A row's score and its information; the variance that it brings alone, and its move under a shared noise."""
    if fit.loss.coupled:
        information = sum(fit.along(rows, directions, root) ** 2 for root in fit.curvature_roots(rows))
        own_noise = information * rows.weights[:, None]
        return [fit.scores(rows, directions), np.asarray(information), own_noise, np.zeros_like(own_noise)]
    moves = fit.along(rows, directions)
    shared_noise = moves * (rows.weights * np.sqrt(rows.expected_squares))[:, None]
    information = moves * moves * fit.curvatures(rows)[:, None]
    return [moves * rows.weighted_slopes[:, None], information, shared_noise**2, shared_noise]


def _leverages(task: SandwichTask, groups: Array, among: range, information: Array) -> Array:
    """For each group and parameter, the share of the variance of the group's score that the fit absorbs.

    With Q the group's whitened rows and a their part in the parameter, it is |Qᵀa|² / |a|². For a light group the
    parameter's own share of that, its partial leverage, stands in.
    """
    fit = task.fit
    lines = fit.reported[:, task.wanted]
    leverages = information / np.einsum("ij,ij->j", lines, lines)
    affordable = max(lines.size / MOST_HELD, lines.size * task.rows.n_rows / MOST_PRODUCTS)
    heavy = leverages > np.clip(affordable, HEAVY, MOST_LIGHT)
    parameters = {among[g]: np.flatnonzero(heavy[g]) for g in np.flatnonzero(heavy.any(axis=1)).tolist()}
    if not parameters:
        return leverages
    projections = {group: np.zeros((len(lines), len(own))) for group, own in parameters.items()}
    work = partial(_projections, fit.without_bread(), fit.with_levels(fit.root), lines, parameters)
    for parts in each_block(task.rows, work, task.counts, groups):
        for group, part in parts.items():
            projections[group] += part
    for group, own in parameters.items():
        place = group - among.start, own
        leverages[place] = (projections[group] ** 2).sum(axis=0) / information[place]
    return np.minimum(leverages, 1.0)


def _projections(
    fit: Linearisation,
    root: Array,
    lines: Array,
    parameters: dict[int, Array],
    block: Block,
    counts: Array | None,
    groups: Array,
) -> dict[int, Array]:
    """Qᵀa, for each heavy group of the block and each of its parameters."""
    heavy = np.flatnonzero(np.isin(groups, list(parameters)))
    order = heavy[np.argsort(groups[heavy], kind="stable")]
    block, counts, groups = block.take(order), None if counts is None else counts[order], groups[order]
    found: dict[int, Array] = {}
    for rows in fit.residuals(block, counts, len(root)) if len(order) else ():
        present, starts = np.unique(groups[rows.which], return_index=True)
        for factors in fit.curvature_roots(rows):
            whitened = fit.along(rows, root, factors) * np.sqrt(rows.counts)[:, None]
            for group, Q in zip(present.tolist(), np.split(whitened, starts[1:]), strict=True):
                found[group] = found.get(group, 0.0) + Q.T @ (Q @ lines[:, parameters[group]])
    return found
