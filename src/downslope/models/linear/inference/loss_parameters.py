"""From the covariance of coefficients whose loss is taken as known, to that of them and the loss's parameters.

In the terms of `profiled`, a row moves the parameters u by its score in the profile, over the profile's curvature. The
coefficients move as they would have anyway, and follow u besides.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.costs.parametric import ParametricLoss
from downslope.models.linear.inference.covariance import Covariance
from downslope.models.linear.inference.groups import batches, crossed, group_sums
from downslope.models.linear.inference.linearisation import Linearisation, Residuals, each_block
from downslope.models.linear.inference.sandwich import SandwichTask
from downslope.models.linear.passes import reshifted
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.profiled import LEAST_CURVED, Profile, identified
from downslope.rows import Block


def with_loss_parameters(
    task: SandwichTask, held: Covariance, units: tuple[Array, ...], problem: LinearProblem, profile: Profile
) -> Covariance | None:
    """`units` number the rows' groups in each way that `held`'s sandwich has them. None if the profile is flat."""
    loss, n_held = problem.loss, len(held.places)
    assert isinstance(loss, ParametricLoss)
    values, lines = profile.inverse(identified(loss) & loss.estimated)
    if (values < LEAST_CURVED).any():
        return None
    own_root = lines / np.sqrt(values * task.fit.total)[:, None]
    root, sandwich = np.pad(held.root, ((0, 0), (0, len(loss.point)))), None
    if held.sandwich is None:
        root = np.vstack([root, np.pad(own_root, ((0, 0), (n_held, 0)))])
    else:
        scores = partial(_scores, task.fit.directions(task.wanted), profile.followers, own_root.T @ own_root)
        sandwich = _corrected_like(held.sandwich, _sandwich(task, scores, root.shape[1], units))

    followers = reshifted(profile.followers, problem.data.shift, None)
    change, known = _as_reported(loss, held, followers[:, held.places])
    places = np.append(held.places, held.shape[1] + np.arange(len(loss.point)))
    degrees = np.append(held.degrees, np.full(len(loss.point), np.median(held.degrees)))
    sandwich = None if sandwich is None else change @ sandwich @ change.T
    joint = replace(held, places=places, root=root @ change.T, sandwich=sandwich, degrees=degrees)
    return replace(joint, n_of_loss=len(loss.point)).among(known)


def _as_reported(loss: ParametricLoss, held: Covariance, followers: Array) -> tuple[Array, Array]:
    """The matrix that takes those moves to the moves of the reported values, and which of these have an error."""
    n_held = len(held.places)
    change, known = np.eye(n_held + len(followers)), np.append(np.ones(n_held, bool), loss.estimated)
    change[:n_held, n_held:] = -followers.T
    change[n_held:] *= np.where(loss.estimated, loss.rates, 0.0)[:, None]
    if loss.has_thresholds and held.places[-1] == held.shape[1] - 1:  # each is reported less the intercept
        change[n_held:] -= change[n_held - 1]
        known[n_held - 1] = False
    elif loss.has_thresholds:
        known[n_held:] = False
    return change, known


def _scores(directions: Array, followers: Array, inverse: Array, fit: Linearisation, rows: Residuals) -> list[Array]:
    assert isinstance(fit.loss, ParametricLoss)
    own = fit.loss.derivatives(rows.piece.y, rows.p, rows.weights).scores * rows.weights[:, None]
    return [np.hstack([fit.scores(rows, directions), (np.nan_to_num(own) - fit.scores(rows, followers)) @ inverse])]


def _sandwich(task: SandwichTask, scores: partial[list[Array]], size: int, units: tuple[Array, ...]) -> Array:
    def of_groups(groups: Array) -> Array:
        sums = (group_sums(task, groups, scores, (1, size), among)[0] for among in batches(task, groups))
        return np.sum([each.T @ each for each in sums], axis=0)

    if not units:
        work = partial(_of_rows, task.fit.without_bread(), scores, size)
        return np.asarray(sum(each_block(task.rows, work, task.counts)))
    summed = np.sum(list(map(of_groups, units)), axis=0)
    if len(units) == 1:
        return summed
    two_way = summed - of_groups(crossed(*units))
    return two_way if np.linalg.eigvalsh(two_way)[0] >= -1e-12 * two_way.diagonal().min() else summed


def _of_rows(fit: Linearisation, scores: partial[list[Array]], size: int, block: Block, counts: Array | None) -> Array:
    total = np.zeros((size, size))
    for rows in fit.residuals(block, counts, size):
        (each,) = scores(fit, rows)
        total += each.T @ (each * rows.counts[:, None])
    return total


def _corrected_like(held: Array, sandwich: Array) -> Array:
    """Each coefficient keeps the correction for few units that it was given. The loss's own get the usual one."""
    factors = np.nan_to_num(np.sqrt(held.diagonal() / sandwich.diagonal()[: len(held)]), nan=1.0, posinf=1.0)
    factors = np.append(factors, np.full(len(sandwich) - len(held), np.median(factors)))
    return sandwich * np.outer(factors, factors)
