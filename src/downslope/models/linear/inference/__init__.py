"""Standard errors: classical, robust or clustered, and the choice between them."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss, Squared
from downslope.descent import Descent
from downslope.models.linear.inference import quantiles, sandwich
from downslope.models.linear.inference.estimate import Estimate, each_block, sample_of
from downslope.models.linear.inference.influence import Influence, influential_rows
from downslope.models.linear.inference.inverse import Root, inverse_root
from downslope.models.linear.inference.spread import TESTED_PARAMETERS, TESTED_ROWS, contradiction
from downslope.models.linear.model import LinearFit
from downslope.models.linear.objective import Measured
from downslope.models.linear.passes import Line, predicted
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.solve import Solution
from downslope.rows import Block, add_up, single_threaded_blas

__all__ = ["Influence", "Minimum", "Sampling", "Uncertainty", "obstacle", "uncertainty"]

FOR_NUMBERS = "the residuals' spread is as they assume"
FOR_CLASSES = "a class's probability settles how much its rows vary"
DENSITY_ROWS = 20_000  # that set a quantile's band


@dataclass(frozen=True, eq=False)
class Sampling:
    """How the rows came to be. Arrays have a value for each row. The scale of the weights changes nothing."""

    kind: str = "auto"  # or classical, robust, cluster
    counts: Array | None = None  # of identical rows. What else is in a row's weight is no repetition
    uneven_weights: bool = False
    clusters: Array | None = None  # numbered from 0


@dataclass(frozen=True, eq=False)
class Uncertainty:
    reason: str  # why the errors are of this kind, or why there are none
    kind: str | None = None
    errors: Array | None = None  # a line for each output (coefficients, then the intercept), NaN where there is none
    freedom: Array | float | None = None  # of Student's t, for all or laid out like `errors`; None for the normal
    #: rootᵀ root holds the correlations that the model expects among the flat table, times these errors.
    root: Array | None = None
    influential: list[Influence] = field(default_factory=list)


class Minimum(NamedTuple):
    """As much of a `Solution` as errors need, for a minimum that was found some other way."""

    problem: LinearProblem
    point: Measured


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
    with single_threaded_blas(), np.errstate(all="ignore"):
        return _measured(fit, solution, sampling or Sampling(), levels, seek_influence)


def obstacle(loss: Loss, descent: Descent, penalised: bool = False) -> str | None:
    if loss.opaque:
        return "a loss of your own doesn't say how its noise behaves"
    if loss.dispersion is None and not quantiles.is_quantile(loss):
        return f"the {loss.name} loss describes no noise: for errors, use the logistic loss"
    if penalised:
        return "the penalty shrinks the coefficients, so intervals round them wouldn't cover"
    if descent.verdict != "converged":
        return "the fit did not reach the minimum"
    return None


def _measured(
    fit: LinearFit, solution: Solution | Minimum, sampling: Sampling, levels: Array, seek: bool
) -> Uncertainty:
    problem, loss, counts = solution.problem, fit.model.loss, sampling.counts
    rows, line = problem.data.rows, problem.data.line(problem.coordinates.from_data_units(fit.descent.params))
    n = float(rows.n_rows if counts is None else counts.sum())
    rank = problem.null_space.rank * (loss.outputs - loss.coupled) - int(fit.at_bound.sum())
    if n <= rank and (loss.dispersion != "known" or sampling.kind not in ("auto", "classical")):
        return Uncertainty("no rows are left over to measure the noise, with a coefficient for each")
    slope_variance, is_quantile = None, quantiles.is_quantile(loss)
    if is_quantile:
        level, slope_variance = quantiles.level_and_variance(loss)
        sample = sample_of(rows, None, DENSITY_ROWS)[0]
        residuals = sample.y - predicted(sample, line, compiled=False)
        width = quantiles.band(residuals, sample.row_weights(), level, n, rank)
        if width <= 1e-6 * abs(residuals).mean() or not width:
            return Uncertainty("so many rows lie exactly on the fit that their density there can't be measured")
        loss = loss.smoothed(width)
    expected = not is_quantile and sampling.kind in ("auto", "classical")
    if (root := inverse_root(problem, fit, line, loss, expected)) is None:
        return Uncertainty("there are too many coefficients")
    if is_quantile:  # the rows that the fit passes through say nothing of the density
        real = max(1 - rank / root.curved_rows * (rows.n_rows / n), 0.2)
        root = root._replace(lines=root.lines / np.sqrt(real), mean=root.mean * real)
    estimate = _estimate(problem, root, line, loss, n, rank, slope_variance)
    wanted = np.flatnonzero(_determined(fit, problem, root, estimate))
    if not len(wanted):
        separated = "the cost has no minimum of its own, so a penalty sets the coefficients' sizes"
        return Uncertainty(separated if fit.separating.any() else "the data determines none of the coefficients")

    dispersion = 1.0
    classical = unscaled = np.einsum("ij,ij->j", estimate.reported, estimate.reported)[wanted]
    is_level = np.tile(np.append(levels, False)[root.columns], loss.outputs)[wanted]
    level_rows = np.where(is_level, 1 / (classical * root.mean), np.nan)  # about 1 / (1 / own + 1 / the baseline's)
    if slope_variance:
        level_rows = level_rows * root.curved_rows / rows.n_rows
        even = inverse_root(problem, fit, line, Squared(), False)  # every row curves alike
        assert even
        classical = (_estimate(problem, even, line, loss, n, rank).reported[:, wanted] ** 2).sum(axis=0)
        classical *= even.mean * slope_variance / root.mean**2
    elif loss.dispersion == "estimated":
        if loss.quadratic:
            pearson, usual = 2 * n * solution.point.mean_loss, n * root.mean
        else:
            pearson, usual = add_up(each_block(rows, partial(_pearson, estimate), counts))
        dispersion = pearson / (n - rank)
        classical = classical * dispersion * usual / n / root.mean

    kind, reason = sampling.kind, "as asked"
    freedom: Array | float | None = None if loss.dispersion == "known" else n - rank
    if kind == "auto":
        most = TESTED_PARAMETERS if root.levels is None else min((~is_level).sum(), TESTED_PARAMETERS) or 1
        tested = wanted[np.argsort(is_level, kind="stable")][:most]
        doubt = _doubt(estimate, problem, sampling, tested, dispersion)
        kind, reason = ("robust", doubt) if doubt else ("classical", FOR_CLASSES if loss.classes else FOR_NUMBERS)
    if kind == "classical":
        variances = classical
    elif sampling.clusters is not None:
        groups = int(sampling.clusters.max()) + 1
        variances = sandwich.clustered(estimate, rows, counts, wanted, sampling.clusters)
        variances, freedom = variances * groups / (groups - 1) * (n - 1) / (n - rank), groups - 1.0
    elif sampling.kind == "robust":
        variances = sandwich.plain(estimate, rows, counts, wanted) * (n / (n - rank) if loss.quadratic else 1.0)
    else:
        variances, each = sandwich.careful(estimate, rows, counts, wanted, classical, dispersion, level_rows)
        freedom = _as_table(each, wanted, root, line)
    found = Uncertainty(reason, kind, _as_table(np.sqrt(variances), wanted, root, line), freedom)
    if root.levels is None:
        scaled = np.zeros_like(estimate.reported)
        scaled[:, wanted] = estimate.reported[:, wanted] * np.sqrt(variances / unscaled)
        found = replace(found, root=scaled)
    perfect = problem.height(solution.point) <= 1e-20 * problem.baseline.constant_height
    if not seek or perfect:
        return found
    noise = dispersion if loss.dispersion == "estimated" else max(float(np.median(variances / classical)), 1.0)
    return replace(found, influential=influential_rows(estimate, rows, counts, noise))


def _doubt(
    estimate: Estimate, problem: LinearProblem, sampling: Sampling, tested: Array, dispersion: float
) -> str | None:
    if sampling.uneven_weights:
        return "the rows have unequal weights"
    if estimate.loss.classes:  # a class's probability settles its variance
        return None
    sample, counts = sample_of(problem.data.rows, sampling.counts, TESTED_ROWS)
    return contradiction(estimate, sample, counts, tested, dispersion)


def _estimate(
    problem: LinearProblem, root: Root, line: Line, loss: Loss, n: float, rank: int, slope_variance: float | None = None
) -> Estimate:
    data = problem.data
    total = data.weight if loss.domain == "proportion" else n  # its weights count trials, so their scale matters
    lines = root.lines / np.sqrt(total)
    tables = lines.reshape(len(lines), loss.outputs, len(root.columns)).copy()
    if loss.coupled:  # the coefficients sum to zero, where no bound prefers otherwise
        tables -= tables.mean(axis=1, keepdims=True) * ~problem.penalty.sharp.reshape(line.table.shape).any(axis=0)
    if line.shift is not None:
        tables[..., -1] -= tables[..., :-1] @ line.shift[root.columns[:-1]]
    inverse = lines, tables.reshape(lines.shape), root.levels, data.all.eliminated
    return Estimate(line, loss, *inverse, n, rank, total, data.weight / total, data.compiled, slope_variance)


def _determined(fit: LinearFit, problem: LinearProblem, root: Root, estimate: Estimate) -> Array:
    """Which of the root's parameters the data settles, with no help from a bound or a penalty."""
    known, columns = np.tile(root.known, (estimate.loss.outputs, 1)), root.columns[:-1]
    known[:, :-1] &= ~(fit.at_bound | fit.constant | fit.redundant | fit.penalised)[:, columns]
    basis, shift = problem.null_space.basis, 0.0 if problem.data.shift is None else problem.data.shift
    known[:, -1] &= not (abs(basis[:, -1] - (basis[:, :-1] * shift).sum(axis=1)) > 1e-6).any()
    if fit.separating.any():  # the intercept may run away with those columns
        tables = estimate.reported.reshape(len(estimate.reported), *known.shape)
        tables = tables / np.maximum(np.linalg.norm(tables, axis=0), 1e-300)
        together = np.einsum("rk,rkj->kj", tables[..., -1], tables[..., :-1][..., fit.separating[columns]])
        known[:, -1] &= not (together**2 > 0.5).any()
    return known.ravel()


def _as_table(values: Array, wanted: Array, root: Root, line: Line) -> Array:
    table, (outputs, places) = np.full(line.table.shape, np.nan), np.divmod(wanted, len(root.columns))
    table[outputs, root.columns[places]] = values
    return table


def _pearson(estimate: Estimate, block: Block, counts: Array | None) -> tuple[float, ...]:
    """The sums of slope² / v and of v, where v is a slope's variance if the dispersion is 1."""
    parts = ((t.counts * t.weights, t.slopes**2 / t.usual, t.usual) for t in estimate.terms(block, counts))
    return add_up((weights @ squares, weights @ usual) for weights, squares, usual in parts)
