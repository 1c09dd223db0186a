"""Variances that take the rows' own residuals for the noise: the sums of squared scores."""

from dataclasses import replace
from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.inference.estimate import ALONE, Estimate, each_block, sample_of
from downslope.models.linear.inference.inverse import summed_squares
from downslope.rows import Block, Rows, add_up

ROW_BY_ROW = 2_000_000  # rows times parameters; with more, one Gram matrix stands in, and leverages are small
MOST_HELD = 8_000_000  # numbers
SAMPLED_SCORES = 200_000
#: A few residuals can all be small by chance. A variance that rests on this many is raised halfway to the classical.
FEW = 2.5


def plain(estimate: Estimate, rows: Rows, counts: Array | None, wanted: Array) -> Array:
    """White's (HC0)."""
    if _is_large(estimate, rows, wanted) and estimate.loss.outputs == 1:
        (squares,) = add_up(each_block(rows, partial(_gram, _light(estimate)), counts))
        squares = squares if estimate.levels is None else estimate.levels.seen_by_others(squares, estimate.compiled)
        directions = estimate.covariances(wanted).T
        return np.asarray((directions * (squares @ directions)).sum(axis=0))
    work = partial(_squared_scores, _light(estimate), estimate.directions(wanted))
    return add_up(each_block(rows, work, counts))[0]


def clustered(estimate: Estimate, rows: Rows, counts: Array | None, wanted: Array, clusters: Array) -> Array:
    """Liang and Zeger's. `clusters` numbers each row's from 0."""
    n_clusters, variances = int(clusters.max()) + 1, []
    for some in _few_at_a_time(wanted, n_clusters + estimate.line.table.size):
        sums = np.zeros((n_clusters, len(some)))
        work = partial(_cluster_sums, _light(estimate), estimate.directions(some))
        for present, part in each_block(rows, work, counts, clusters):
            sums[present] += part
        variances.append((sums * sums).sum(axis=0))
    return np.concatenate(variances)


def careful(
    estimate: Estimate,
    rows: Rows,
    counts: Array | None,
    wanted: Array,
    classical: Array,
    dispersion: float,
    levels: Array,
) -> tuple[Array, Array]:
    """For intervals that cover even where few rows decide a coefficient: its variance and its degrees of freedom.

    Each squared residual is corrected for its leverage (HC2), and Satterthwaite's approximation counts the rows that
    matter to each coefficient. A sandwich is least sure where far-out rows are the noisier. As a coefficient shows
    signs of that, those rows are corrected twice (HC3), and counted as the few that they are.

    `levels` has the count where it is known without looking at rows, and else NaN.
    """
    if not _is_large(estimate, rows, wanted):
        sums = add_up(each_block(rows, partial(_careful_sums, estimate, wanted, dispersion, True), counts))
        variances, wary, expected = sums[:3]
        freedom, wary_freedom = sums[3] ** 2 / sums[4], sums[5] ** 2 / sums[6]
        classical = classical if estimate.slope_variance else expected
    else:
        variances, freedom, wary_freedom = plain(estimate, rows, counts, wanted), levels.copy(), levels.copy()
        for some in _few_at_a_time(np.flatnonzero(np.isnan(levels)), estimate.line.table.size):
            sample, own = sample_of(rows, counts, min(max(SAMPLED_SCORES // len(some), 500), 5_000))
            sums, scale = (
                _careful_sums(estimate, wanted[some], dispersion, False, sample, own),
                rows.n_rows / len(sample.y),
            )
            freedom[some], wary_freedom[some] = sums[3] ** 2 / sums[4] * scale, sums[5] ** 2 / sums[6] * scale
        variances *= np.maximum(estimate.n / max(estimate.n - estimate.rank, 1), freedom / np.maximum(freedom - 1, 1))
        wary = variances
    signs = np.clip(np.nan_to_num(np.log2(wary / classical)) - 0.5, 0.0, 1.0)
    variances = variances + signs * (wary - variances)
    freedom = np.nan_to_num(freedom * np.fmin(wary_freedom / freedom, 1.0) ** signs, nan=1.0)
    # A variance that rests on a density is twice as unsure as one that rests on as many squares.
    freedom = freedom / (2 if estimate.slope_variance else 1)
    variances = variances + np.maximum(classical - variances, 0.0) / (1 + (freedom / FEW) ** 2)
    return variances, np.minimum(freedom + 2, max(estimate.n - estimate.rank, 1)).round(1)


def _is_large(estimate: Estimate, rows: Rows, wanted: Array) -> bool:
    return rows.n_rows * len(wanted) > ROW_BY_ROW or estimate.levels is not None


def _few_at_a_time(wanted: Array, numbers_each: int) -> list[Array]:
    size = max(MOST_HELD // numbers_each, 1)
    return [wanted[first : first + size] for first in range(0, len(wanted), size)]


def _light(estimate: Estimate) -> Estimate:
    """For work that may be sent to other machines."""
    return replace(estimate, root=estimate.root[:0], reported=estimate.reported[:0], levels=None)


def _squares(estimate: Estimate, slopes: Array, usual: Array) -> Array:
    return usual if estimate.slope_variance else slopes * slopes


def _gram(estimate: Estimate, block: Block, counts: Array | None) -> tuple[Array]:
    parts = [t.counts * t.weights**2 * _squares(estimate, t.slopes, t.usual) for t in estimate.terms(block, counts)]
    return (
        summed_squares(
            block._replace(weights=np.concatenate(parts)), estimate.line, estimate.compiled, estimate.eliminated
        ),
    )


def _squared_scores(estimate: Estimate, directions: Array, block: Block, counts: Array | None) -> tuple[Array]:
    total = np.zeros(len(directions))
    for terms in estimate.terms(block, counts, len(directions)):
        if estimate.slope_variance:
            terms = terms._replace(slopes=np.sqrt(terms.usual))
        total += terms.counts @ estimate.scores(terms, directions) ** 2
    return (total,)


def _cluster_sums(
    estimate: Estimate, directions: Array, block: Block, counts: Array | None, clusters: Array
) -> tuple[Array, Array]:
    present, places = np.unique(clusters, return_inverse=True)
    sums = np.zeros((len(present), len(directions)))
    for terms in estimate.terms(block, counts, len(directions)):
        order = np.argsort(own := places[terms.which], kind="stable")
        these, starts = np.unique(own[order], return_index=True)
        sums[these] += np.add.reduceat((estimate.scores(terms, directions) * terms.counts[:, None])[order], starts)
    return present, sums


def _careful_sums(
    estimate: Estimate, wanted: Array, dispersion: float, leverage: bool, block: Block, counts: Array | None
) -> tuple[Array, ...]:
    """The variance: as found, if far-out rows are the noisier, and as the model expects it. Then the sums of the rows'
    shares in it and of their squares: as expected, and if far-out rows are the noisier.
    """
    sums, loss, directions = np.zeros((7, len(wanted))), estimate.loss, estimate.directions(wanted)
    usual_left = max(1 - estimate.rank / estimate.n, 1 / estimate.n)
    for terms in estimate.terms(block, counts, len(estimate.root) if leverage else len(wanted)):
        weights = terms.weights**2
        if loss.coupled:  # the slope is the probabilities less 1 for the row's class, so average over the classes
            chances = loss.predict(terms.p)
            each = (estimate.along(terms, directions, chances - one) ** 2 for one in np.eye(loss.outputs))
            expected = sum(square * (weights * q)[:, None] for square, q in zip(each, chances.T, strict=True))
            found = wary = estimate.scores(terms, directions) ** 2 / usual_left
            shares = far_shares = expected
        else:
            moves, squares = estimate.along(terms, directions) ** 2, _squares(estimate, terms.slopes, terms.usual)
            shares = expected = moves * (weights * dispersion * terms.usual)[:, None]
            far_shares, left = shares * moves, np.ones(len(moves))
            if estimate.slope_variance:  # only the rows near the fit tell its density
                shares = far_shares = moves * (terms.weights * loss.curvature(terms.piece.y, terms.p))[:, None]
            elif leverage:
                left = 1 - estimate.leverages(terms, estimate.along(terms, estimate.root))
                squares = np.where(left > ALONE, squares / left, dispersion * terms.usual / terms.weights)
            found = moves * (weights * squares)[:, None]
            wary = found * np.where(left > ALONE, np.maximum(usual_left / left, 1.0), 1.0)[:, None]
        sums += [terms.counts @ each for each in (found, wary, expected, shares, shares**2, far_shares, far_shares**2)]
    return tuple(sums)
