"""From a minimum to its covariance: whether there can be one, of which kind, and for which parameters."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array, appended
from downslope.costs import Loss, Squared
from downslope.descent import Descent
from downslope.models.linear.hessian import Curvature
from downslope.models.linear.inference import quantiles, robust, serial, unknown_loss
from downslope.models.linear.inference.clustered import NestedLevels, clustered
from downslope.models.linear.inference.covariance import Covariance
from downslope.models.linear.inference.groups import GroupResiduals
from downslope.models.linear.inference.heteroskedasticity import TESTED_PARAMETERS, TESTED_ROWS, contradiction
from downslope.models.linear.inference.influence import Influence, influential_rows
from downslope.models.linear.inference.inverse import Root, inverse_root
from downslope.models.linear.inference.linearisation import Linearisation, each_block, sample_of
from downslope.models.linear.inference.loss_parameters import with_loss_parameters
from downslope.models.linear.inference.sandwich import SandwichTask
from downslope.models.linear.model import LinearFit
from downslope.models.linear.objective import Measured
from downslope.models.linear.passes import LinearPredictor, predicted
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.profiled import differenced
from downslope.models.linear.solve import Solution
from downslope.rows import Block, add_up, single_threaded_blas

DENSITY_ROWS = 20_000  # that set a quantile's band


@dataclass(frozen=True, eq=False)
class Sampling:
    """How the rows came to be. Arrays have a value for each row."""

    kind: str = "auto"  # or classical, robust, cluster, serial
    counts: Array | None = None  # of identical rows. What else is in a row's weight is no repetition
    uneven_weights: bool = False
    clusterings: tuple[Array, ...] = ()  # one or two, each numbered from 0. `auto` tests whether the first matters
    nested: NestedLevels = field(default_factory=NestedLevels)
    times: Array | None = None  # `auto` tests whether their order matters. `serial` needs them
    known_noise: bool = False  # whether each weight is 1 / the row's variance. Else their scale changes nothing


@dataclass(frozen=True, eq=False)
class Uncertainty:
    reason: str  # why the errors are of this kind, or why there are none
    kind: str | None = None
    covariance: Covariance | None = None
    #: The places in the flat table that have no error because they rest on a single cluster or stretch of time.
    unsupported: Array = field(default_factory=lambda: np.zeros(0, int))
    wanders: bool = False  # whether the residuals are too persistent for so short a series
    chi_square: tuple[float, float] | None = None  # under known noise, with its degrees of freedom
    influential: list[Influence] = field(default_factory=list)


class Minimum(NamedTuple):
    """As much of a `Solution` as errors need, for a minimum that was found some other way."""

    problem: LinearProblem
    point: Measured
    of_loss: None = None


class _NoErrors(Exception):
    """Its message is the reason."""


def uncertainty(
    fit: LinearFit,
    solution: Solution | Minimum,
    sampling: Sampling | None = None,
    categorical: Array | None = None,
    seek_influence: bool = False,
) -> Uncertainty:
    """Looking for influential rows takes a pass of rows times parameters."""
    if reason := obstacle(fit.model.loss, fit.descent, bool((fit.penalised & ~fit.separating).any())):
        return Uncertainty(reason)
    levels = np.zeros(len(fit.constant), bool) if categorical is None else categorical
    try:
        with single_threaded_blas(), np.errstate(all="ignore"):
            return _measured(fit, solution, sampling or Sampling(), levels, seek_influence)
    except _NoErrors as error:
        return Uncertainty(str(error))


def obstacle(loss: Loss, descent: Descent, penalised: bool = False) -> str | None:
    if loss.opaque and loss.outputs > 1:
        return "a loss of your own that is summed over three or more classes describes no noise"
    if loss.dispersion is None and not loss.opaque and not quantiles.is_quantile(loss):
        return f"the {loss.name} loss describes no noise: for errors, use the logistic loss"
    if penalised:
        return "the penalty shrinks the coefficients, so intervals round them wouldn't cover"
    if descent.verdict != "converged":
        return "the fit did not reach the minimum"
    return None


def _measured(
    fit: LinearFit, solution: Solution | Minimum, sampling: Sampling, levels: Array, seek_influence: bool
) -> Uncertainty:
    problem = solution.problem
    rows = problem.data.rows
    if problem.loss.opaque and not unknown_loss.is_smooth(problem, solution.point):
        raise _NoErrors("a loss of your own must be smooth for them, and this one has a kink")
    root, linear = _linearised(fit, solution, sampling)
    wanted = np.flatnonzero(_determined(fit, problem, root, linear))
    if not len(wanted) and fit.separating.any():
        raise _NoErrors("the cost has no minimum of its own, so a penalty sets the coefficients' sizes")
    if not len(wanted):
        raise _NoErrors("the data determines none of the coefficients")
    classical, dispersion = _classical(fit, solution, sampling, root, linear, wanted)
    task = SandwichTask(linear, rows, sampling.counts, wanted, classical)
    is_level = appended(levels, False)[classical.places % (len(levels) + 1)]
    is_exact = problem.height(solution.point) <= 1e-20 * problem.baseline.constant_height
    periods = None if sampling.times is None else serial.periods_of(sampling.times)

    kind, reason, wanders, units = sampling.kind, "as asked", False, sampling.clusterings
    if kind == "auto":
        kind, reason = _chosen_kind(task, sampling, None if is_exact else periods, is_level, dispersion)
    if kind == "classical":
        covariance = classical
    elif kind == "robust":
        sandwich = robust.textbook if sampling.kind == "robust" else robust.small_sample
        covariance = sandwich(task, dispersion, _level_rows(task, root, is_level))
        units = ()
    elif kind == "cluster":
        covariance = clustered(task, sampling.clusterings, sampling.nested)
    else:
        assert periods is not None
        covariance, stretches, wanders = serial.serial(task, periods)
        units = (stretches,)
    has_error = np.zeros(linear.line.table.size, bool)
    has_error[covariance.places] = True
    supported = has_error[classical.places]
    if sampling.kind == "auto" and kind in ("cluster", "serial"):
        # The rows may go together in another way too, as a panel's do, and one grouping alone can then find too little.
        covariance = covariance.with_variances(np.maximum(covariance.variances, classical.variances[supported]))

    found = Uncertainty(reason, kind, covariance, classical.places[~supported], wanders)
    if solution.of_loss and supported.any():
        joint = with_loss_parameters(task.among(supported), covariance, units, problem, solution.of_loss.profile)
        if joint is None:
            raise _NoErrors("the data doesn't determine the loss's parameters")
        found = replace(found, covariance=joint)
    if sampling.known_noise:
        chi_square = 2 * linear.n * solution.point.mean_loss / dispersion
        found = replace(found, chi_square=(chi_square, linear.n - linear.rank))
    if not seek_influence or is_exact or linear.loss.opaque:
        return found
    if linear.loss.dispersion == "known" and supported.any():
        dispersion = max(float(np.median(covariance.variances / classical.variances[supported])), 1.0)
    return replace(found, influential=influential_rows(linear, rows, sampling.counts, dispersion))


def _chosen_kind(
    task: SandwichTask, sampling: Sampling, periods: Array | None, is_level: Array, dispersion: float
) -> tuple[str, str]:
    """The simplest that the residuals don't contradict, and why."""
    fit = task.fit
    if sampling.known_noise:
        return "classical", "each row's measurement error is known"
    if fit.n > fit.rank:
        if sampling.clusterings and GroupResiduals.of(task, sampling.clusterings[0]).go_together:
            return "cluster", "the residuals of a group go together"
        if periods is not None and serial.is_dependent(task, periods):
            return "serial", "residuals that are near in time go together"
    if sampling.uneven_weights:
        return "robust", "the rows have unequal weights"
    if fit.loss.opaque:
        return "robust", "a loss of your own needn't describe the noise"
    if fit.loss.classes or fit.loss.for_classes_only:
        return "classical", "a class's probability settles how much its rows vary"
    most = TESTED_PARAMETERS if fit.levels is None else min((~is_level).sum(), TESTED_PARAMETERS) or 1
    tested = task.wanted[np.argsort(is_level, kind="stable")][:most]
    sample, counts = sample_of(task.rows, task.counts, TESTED_ROWS)
    if doubt := contradiction(fit, sample, counts, tested, dispersion):
        return "robust", doubt
    return "classical", "the residuals' spread is as they assume"


def _linearised(fit: LinearFit, solution: Solution | Minimum, sampling: Sampling) -> tuple[Root, Linearisation]:
    problem = solution.problem
    loss, rows = fit.model.loss, problem.data.rows
    line = problem.data.line(problem.coordinates.from_data_units(fit.descent.params))
    n = float(rows.n_rows if sampling.counts is None else sampling.counts.sum())
    rank = problem.null_space.rank * (loss.outputs - loss.coupled) - int(fit.at_bound.sum())
    may_be_classical = sampling.kind in ("auto", "classical")
    if n <= rank and not (may_be_classical and (loss.dispersion == "known" or sampling.known_noise)):
        raise _NoErrors("no rows are left over to measure the noise, with a coefficient for each")
    if loss.opaque or loss.parameter_names:  # only the observed curvature is known
        loss = differenced(problem).loss
        # The last step's is damped by a trace of each slope, which would hide that a separated row is fitted alone.
        at_hand = solution.of_loss.profile.of_coefficients if solution.of_loss and not fit.separating.any() else None
        root = _inverse_root(problem, fit, line, loss, False, at_hand)
        return root, _linearisation(problem, root, line, loss, n, rank, False)
    if not quantiles.is_quantile(loss):
        root = _inverse_root(problem, fit, line, loss, may_be_classical)
        return root, _linearisation(problem, root, line, loss, n, rank, may_be_classical)

    level, slope_variance = quantiles.level_and_variance(loss)
    sample = sample_of(rows, None, DENSITY_ROWS)[0]
    residuals = sample.y - predicted(sample, line, compiled=False)
    width = quantiles.band(residuals, sample.row_weights(), level, n, rank)
    if width <= 1e-6 * abs(residuals).mean() or not width:
        raise _NoErrors("so many rows lie exactly on the fit that their density there can't be measured")
    loss = loss.smoothed(width)
    root = _inverse_root(problem, fit, line, loss, False)
    # The rows that the fit passes through say nothing of the density.
    scale = max(1 - rank / root.curved_rows * (rows.n_rows / n), 0.2)
    root = root._replace(lines=root.lines / np.sqrt(scale), mean=root.mean * scale)
    linear = _linearisation(problem, root, line, loss, n, rank, False)
    return root, replace(linear, slope_variance=slope_variance, curvature_scale=scale)


def _inverse_root(
    problem: LinearProblem,
    fit: LinearFit,
    line: LinearPredictor,
    loss: Loss,
    fisher: bool,
    at_hand: Curvature | None = None,
) -> Root:
    if (root := inverse_root(problem, fit, line, loss, fisher, at_hand)) is None:
        raise _NoErrors("there are too many coefficients")
    return root


def _linearisation(
    problem: LinearProblem, root: Root, line: LinearPredictor, loss: Loss, n: float, rank: int, fisher: bool
) -> Linearisation:
    data = problem.data
    total = data.weight if loss.domain == "proportion" else n  # its weights count trials, so their scale matters
    lines = root.lines / np.sqrt(total)
    tables = lines.reshape(len(lines), loss.outputs, len(root.columns)).copy()
    if loss.coupled:  # the coefficients sum to zero, where no bound prefers otherwise
        bounded = problem.penalty.sharp.reshape(line.table.shape)[:, root.columns].any(axis=0)
        tables -= tables.mean(axis=1, keepdims=True) * ~bounded
    if line.shift is not None:
        tables[..., -1] -= tables[..., :-1] @ line.shift[root.columns[:-1]]
    inverse = lines, tables.reshape(lines.shape), root.levels, data.all.eliminated()
    return Linearisation(line, loss, *inverse, n, rank, total, data.weight / total, data.compiled, fisher)


def _determined(fit: LinearFit, problem: LinearProblem, root: Root, linear: Linearisation) -> Array:
    """Which of the root's parameters the data settles, with no help from a bound or a penalty."""
    known, columns = np.array([root.known] * linear.loss.outputs), root.columns[:-1]
    known[:, :-1] &= ~(fit.at_bound | fit.constant | fit.redundant | fit.penalised)[:, columns]
    basis, shift = problem.null_space.basis, 0.0 if problem.data.shift is None else problem.data.shift
    if len(basis) and (abs(basis[:, -1] - (basis[:, :-1] * shift).sum(axis=1)) > 1e-6).any():
        known[:, -1] = False
    if fit.separating.any():  # the intercept may run away with those columns
        tables = linear.reported.reshape(len(linear.reported), *known.shape)
        tables = tables / np.maximum(np.linalg.norm(tables, axis=0), 1e-300)
        together = np.einsum("rk,rkj->kj", tables[..., -1], tables[..., :-1][..., fit.separating[columns]])
        known[:, -1] &= not (together**2 > 0.5).any()
    return known.ravel()


def _classical(
    fit: LinearFit, solution: Solution | Minimum, sampling: Sampling, root: Root, linear: Linearisation, wanted: Array
) -> tuple[Covariance, float]:
    """The covariance if the noise is as the loss assumes, and the dispersion."""
    problem, loss, n = solution.problem, linear.loss, linear.n
    lines, dispersion, degrees = linear.reported, 1.0, n - linear.rank
    if linear.slope_variance:
        even = _inverse_root(problem, fit, linear.line, Squared(), False)  # every row curves alike
        lines = _linearisation(problem, even, linear.line, loss, n, linear.rank, False).reported
        scale = even.mean * linear.slope_variance / root.mean**2
    elif loss.dispersion == "known" or loss.parameter_names:
        scale, degrees = 1.0, np.inf
    elif loss.opaque:
        dispersion, degrees = unknown_loss.dispersion(linear, problem.data.rows, sampling.counts)
        scale = dispersion
    elif sampling.known_noise:
        scale = dispersion = root.mean / linear.unit
        degrees = np.inf if sampling.kind in ("auto", "classical") else degrees
    elif loss.quadratic:
        scale = dispersion = 2 * n * solution.point.mean_loss / degrees
    else:
        pearson, expected = add_up(each_block(problem.data.rows, partial(_pearson, linear), sampling.counts))
        dispersion = pearson / degrees
        scale = dispersion * expected / n / root.mean
    outputs, columns = np.divmod(wanted, len(root.columns))
    shape = linear.line.table.shape
    places = outputs * shape[1] + root.columns[columns]
    return Covariance(shape, places, lines[:, wanted] * np.sqrt(scale), None, np.full(len(wanted), degrees)), dispersion


def _pearson(linear: Linearisation, block: Block, counts: Array | None) -> tuple[float, float]:
    """The sums of slope² / v and of v, where v is a slope's variance if the dispersion is 1."""
    pearson = expected = 0.0
    for rows in linear.residuals(block, counts):
        weights = rows.counts * rows.weights
        pearson += weights @ (rows.slopes**2 / rows.expected_squares)
        expected += weights @ rows.expected_squares
    return pearson, expected


def _level_rows(task: SandwichTask, root: Root, is_level: Array) -> Array:
    """How many rows bear on each level's coefficient: about 1 / (1 / its own + 1 / the baseline's). Else NaN."""
    lines = task.fit.reported[:, task.wanted]
    n_rows = 1 / (np.einsum("ij,ij->j", lines, lines) * root.mean)
    if task.fit.slope_variance:  # only those near the fit
        n_rows *= root.curved_rows / task.rows.n_rows
    return np.where(is_level, n_rows, np.nan)
