"""The sandwich whose units are single rows, for noise that differs from row to row."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.hessian.arrow import Arrow
from downslope.models.linear.inference.covariance import Covariance
from downslope.models.linear.inference.inverse import summed_squares
from downslope.models.linear.inference.linearisation import ALONE, Linearisation, Residuals, each_block, sample_of
from downslope.models.linear.inference.sandwich import MOST_HELD, SandwichTask, Support
from downslope.rows import Block, add_up

ROW_BY_ROW = 2_000_000  # rows times parameters; with more, one Gram matrix stands in, and leverages are small
SAMPLED_SCORES = 200_000
FEWEST_SAMPLED = 10  # rows that bear on a parameter, for a sample to tell how many do in all
MOST_RECOUNTED = 40  # parameters
#: A few residuals can all be small by chance. A variance that rests on this many is raised halfway to the classical.
FEW = 2.5


class RowSums(NamedTuple):
    """For each parameter. A row's share d is the variance that it is expected to bring, and h is its leverage."""

    sandwich: Array  # HC0, for each pair of them. Empty unless the leverages are measured too
    hc2: Array
    hc3: Array
    expected: Array  # the variance, if the noise is as the model says
    shares: Array  # Σ d
    squared_shares: Array  # Σ d²
    far_shares: Array  # the same two, if far-out rows are the noisier
    squared_far_shares: Array
    shown: Array  # Σ (1 - h) d
    shown_squares: Array  # Σ (1 - h) d²

    @property
    def effective_rows(self) -> Array:
        return self.shares**2 / self.squared_shares

    @property
    def effective_far_rows(self) -> Array:
        return self.far_shares**2 / self.squared_far_shares


def textbook(task: SandwichTask, dispersion: float, level_rows: Array) -> Covariance:
    """HC1 for least squares, else HC0. A parameter that rests on few rows gets its own degrees of freedom.

    One that rests on a single row, whose residual is 0, takes its noise from the other rows.
    """
    fit, classical = task.fit, task.classical
    factor = fit.n / (fit.n - fit.rank) if fit.loss.quadratic else 1.0
    if _is_large(task):
        sandwich = _white(task) * factor
        n_rows = _effective_rows(task, dispersion, level_rows, sandwich.diagonal())[0]
        support = Support(np.maximum(1 - 1 / n_rows, 0.0), np.maximum(n_rows - 1, 1.0))
    else:
        sums = _row_sums(task, dispersion, with_leverage=True)
        sandwich = sums.sandwich * factor
        support = Support.from_sums(sums.shares, sums.shown, sums.shown_squares)
    usual_degrees = float(classical.degrees[0])
    stands = support.textbook_holds(factor, usual_degrees) | support.is_blind
    degrees = np.where(stands, usual_degrees, support.degrees.round(1))
    return _raised(task, sandwich, np.where(support.is_blind, classical.variances, 0.0), degrees)


def small_sample(task: SandwichTask, dispersion: float, level_rows: Array) -> Covariance:
    """For intervals that cover even where few rows decide a coefficient.

    Each squared residual is corrected for its leverage (HC2), and Satterthwaite's approximation counts the rows that
    matter to each coefficient. A sandwich is least sure where far-out rows are the noisier. As a coefficient shows
    signs of that, those rows are corrected twice (HC3), and counted as the few that they are.
    """
    fit, classical = task.fit, task.classical.variances
    residual_degrees = max(fit.n - fit.rank, 1)
    if _is_large(task):
        sandwich = _white(task)
        degrees, far_degrees = _effective_rows(task, dispersion, level_rows, sandwich.diagonal())
        hc2 = hc3 = sandwich.diagonal() * np.maximum(fit.n / residual_degrees, degrees / np.maximum(degrees - 1, 1))
    else:
        sums = _row_sums(task, dispersion, with_leverage=True)
        sandwich, hc2, hc3 = sums.sandwich, sums.hc2, sums.hc3
        degrees, far_degrees = sums.effective_rows, sums.effective_far_rows
        classical = classical if fit.slope_variance else sums.expected
    signs = np.minimum(np.fmax(np.log2(hc3 / classical) - 0.5, 0.0), 1.0)
    variances = hc2 + signs * (hc3 - hc2)
    degrees = degrees * np.fmin(far_degrees / degrees, 1.0) ** signs
    degrees[np.isnan(degrees)] = 1.0
    if fit.slope_variance:  # a variance that rests on a density is twice as unsure as one on as many squares
        degrees = degrees / 2
    variances += np.maximum(classical - variances, 0.0) / (1 + (degrees / FEW) ** 2)
    return _raised(task, sandwich, variances, np.minimum(degrees + 2, residual_degrees).round(1))


def _raised(task: SandwichTask, sandwich: Array, variances: Array, degrees: Array) -> Covariance:
    """What the sandwich lacks of these variances is added, with the correlations that the model expects."""
    lacking = task.classical.with_variances(np.maximum(variances - sandwich.diagonal(), 0.0))
    return replace(lacking, sandwich=sandwich, degrees=degrees)


def _is_large(task: SandwichTask) -> bool:
    return task.rows.n_rows * len(task.wanted) > ROW_BY_ROW or task.fit.levels is not None


def _white(task: SandwichTask) -> Array:
    """HC0."""
    fit = task.fit
    if task.rows.n_rows * len(task.wanted) <= ROW_BY_ROW or fit.loss.outputs > 1:
        work = partial(_score_products, fit.without_bread(), fit.directions(task.wanted))
        return add_up(each_block(task.rows, work, task.counts))[0]
    (meat,) = add_up(each_block(task.rows, partial(_meat, fit.without_bread()), task.counts))
    if fit.levels is not None:
        meat = fit.levels.reduce_matrix(meat)
    bread = fit.bread(task.wanted)
    return np.asarray(bread @ (meat @ bread.T))


def _with_known_squares(fit: Linearisation, rows: Residuals) -> Residuals:
    """A quantile's squared slopes needn't be estimated."""
    return replace(rows, slopes=np.sqrt(rows.expected_squares)) if fit.slope_variance else rows


def _outer_sum(lines: Array, weights: Array) -> Array:
    rooted = lines * np.sqrt(weights)[:, None]
    return rooted.T @ rooted


def _score_products(fit: Linearisation, directions: Array, block: Block, counts: Array | None) -> tuple[Array]:
    total = np.zeros((len(directions), len(directions)))
    for rows in fit.residuals(block, counts, min(len(directions), 200)):
        total += _outer_sum(fit.scores(_with_known_squares(fit, rows), directions), rows.counts)
    return (total,)


def _meat(fit: Linearisation, block: Block, counts: Array | None) -> tuple[Array | Arrow]:
    squares = [
        rows.counts * _with_known_squares(fit, rows).weighted_slopes ** 2 for rows in fit.residuals(block, counts)
    ]
    weighted = block._replace(weights=np.concatenate(squares))
    return (summed_squares(weighted, fit.line, fit.compiled, fit.eliminated),)


def _effective_rows(task: SandwichTask, dispersion: float, level_rows: Array, variances: Array) -> tuple[Array, Array]:
    """How many of a large table's rows bear on each parameter: as it is, and if far-out rows are the noisier.

    `level_rows` has the count where it is known without looking at rows, and else NaN. A sample tells the rest,
    unless it holds too few of the rows that matter.
    """
    n_rows, n_far_rows = level_rows.copy(), level_rows.copy()
    classical, missed = task.classical.variances, np.zeros(len(level_rows), bool)
    unknown, at_once = np.flatnonzero(np.isnan(level_rows)), max(MOST_HELD // task.fit.line.table.size, 1)
    for first in range(0, len(unknown), at_once):
        some = unknown[first : first + at_once]
        sample, counts = sample_of(task.rows, task.counts, min(max(SAMPLED_SCORES // len(some), 500), 5_000))
        directions = task.fit.directions(task.wanted[some])
        sums = RowSums(*_block_sums(task.fit, directions, dispersion, False, sample, counts))
        scale = task.rows.n_rows / len(sample.y)
        n_rows[some], n_far_rows[some] = sums.effective_rows * scale, sums.effective_far_rows * scale
        missed[some] = ~(sums.effective_rows >= FEWEST_SAMPLED) | (sums.expected * scale < classical[some] / 2)
    smallest_first = np.argsort(variances / classical)
    if len(again := smallest_first[missed[smallest_first]][:MOST_RECOUNTED]):
        sums = _row_sums(task.among(again), dispersion, with_leverage=False)
        n_rows[again], n_far_rows[again] = sums.effective_rows, sums.effective_far_rows
    return np.nan_to_num(n_rows, nan=1.0), n_far_rows


def _row_sums(task: SandwichTask, dispersion: float, with_leverage: bool) -> RowSums:
    fit = task.fit if with_leverage else task.fit.without_bread()
    work = partial(_block_sums, fit, task.fit.directions(task.wanted), dispersion, with_leverage)
    return RowSums(*add_up(each_block(task.rows, work, task.counts)))


def _block_sums(
    fit: Linearisation, directions: Array, dispersion: float, with_leverage: bool, block: Block, counts: Array | None
) -> tuple[Array, ...]:
    pieces = fit.residuals(block, counts, len(fit.root) if with_leverage else len(directions))
    if fit.loss.coupled:
        return add_up(_coupled_sums(fit, directions, with_leverage, rows) for rows in pieces)
    return add_up(_single_sums(fit, directions, dispersion, with_leverage, rows) for rows in pieces)


def _usually_kept(fit: Linearisation) -> float:
    """1 - the mean leverage."""
    return max(1 - fit.rank / fit.n, 1 / fit.n)


def _single_sums(
    fit: Linearisation, directions: Array, dispersion: float, with_leverage: bool, rows: Residuals
) -> RowSums:
    squares = _with_known_squares(fit, rows).weighted_slopes ** 2
    noise = dispersion * rows.expected_squares * rows.weights
    kept, corrected = np.ones(len(rows.p)), squares  # 1 - leverage, and the squares over that
    if with_leverage and not fit.slope_variance:
        kept -= fit.leverages(rows, fit.along(rows, fit.root))
        corrected = np.where(kept > ALONE, squares / kept, noise)
    twice = np.where(kept > ALONE, np.maximum(_usually_kept(fit) / kept, 1.0), 1.0)
    moves = fit.along(rows, directions)
    sandwich = _outer_sum(moves, rows.counts * squares) if with_leverage else np.zeros(0)

    # A row's share is its factor times its squared move, so each sum is a product with a power of the moves.
    expected = noise * rows.weights
    factors = fit.curvatures(rows) if fit.slope_variance else expected  # only rows near a quantile tell its density
    counted, corrected = rows.counts * factors, rows.counts * corrected
    linear = np.array([corrected, corrected * twice, rows.counts * expected, counted, kept * counted])
    quadratic = np.array([factors * counted, factors * linear[-1], counted])
    moves *= moves
    hc2, hc3, variance, shares, shown = linear @ moves
    moves *= moves
    squared_shares, shown_squares, far = quadratic @ moves
    moves *= moves
    far_sums = (shares, squared_shares) if fit.slope_variance else (far, quadratic[0] @ moves)
    return RowSums(sandwich, hc2, hc3, variance, shares, squared_shares, *far_sums, shown, shown_squares)


def _coupled_sums(fit: Linearisation, directions: Array, with_leverage: bool, rows: Residuals) -> RowSums:
    """Softmax's rows are all taken to have the usual leverage."""
    each = sum(fit.along(rows, directions, root) ** 2 for root in fit.curvature_roots(rows)) * rows.weights[:, None]
    shares, squared = rows.counts @ each, rows.counts @ each**2
    scores = fit.scores(rows, directions)
    sandwich = _outer_sum(scores, rows.counts) if with_leverage else np.zeros(0)
    hc2 = rows.counts @ scores**2 / _usually_kept(fit)
    return RowSums(sandwich, hc2, hc2, shares, shares, squared, shares, squared, shares, squared)
