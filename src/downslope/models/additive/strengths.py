"""Each term's smoothness, by Fellner-Schall updates of the marginal likelihood (Wood and Fasiolo 2017)."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.descent.conjugate_gradients import conjugate_gradients
from downslope.models.additive.basis import Basis, Expanded
from downslope.models.additive.shapes import Term
from downslope.models.additive.working import Guide, Working
from downslope.models.linear.passes import apply_transposed

GRAM_WORK, GRAM_ROWS = 2e9, 8  # multiplications; and the fewest rows for each parameter
REFINEMENTS = 2  # steps of conjugate gradients
#: How much more a curve, and a pair, must show than its noise. A pair was picked for looking good on these same rows.
CAUTION = 1.0, 1.2
#: With no more rows than this, and no less a share of noise in the target, a bend or a pair must show twice as much.
FEW_ROWS, NOISY = 130, 0.15
CROWDED = 3  # rows for each column; with so few, so must every effect
MOST_CROWDED = 4.0  # the most that this adds: any more, and true bends are lost with the false
MOST_UPDATES, STILL_FALLING = 12, 0.9  # updates go on while each multiplies the noise by less, as on clean data
FASTEST = 30.0  # the most that one update multiplies or divides a scale by
ROUNDING = 2e-6  # of the Gram matrix, which is summed in single precision
LEAST_DISPERSION = 1e-9  # of the constant's: a target without noise still gets a penalty


@dataclass(frozen=True, eq=False)
class Estimate:
    terms: list[Term]
    intercept: Array
    raw: Array  # (outputs, rows)
    dispersion: float
    null_dispersion: float  # the constant's
    gram: Array | None = None  # of the kept shapes and the intercept, for a total curvature of 1
    freedoms: list[Array] | None = None  # how many parameters each kind of effect in each term is worth
    noise: float = 0.0  # its variance in a usual row, in the units of the raw prediction
    ridge: Array | None = None  # the penalties that gave the coefficients; the scales have been updated since

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(self.terms)

    @property
    def table(self) -> Array:
        return np.column_stack([*(term.coefficients[:, term.kept] for term in self.terms), self.intercept])

    def with_table(self, table: Array) -> "Estimate":
        terms = []
        for term, columns in zip(self.terms, self.basis.columns, strict=True):
            coefficients = np.zeros_like(term.coefficients)
            coefficients[:, term.kept] = table[:, columns]
            terms.append(replace(term, coefficients=coefficients))
        return replace(self, terms=terms, intercept=table[:, -1])

    def keeping(self, stays: Array) -> "Estimate":
        """Only these of the table's columns. A term that has none left goes."""
        assert self.gram is not None and self.ridge is not None
        each = zip(self.terms, self.basis.columns, strict=True)
        terms = [term.keeping(stays[columns]) for term, columns in each if stays[columns].any()]
        return replace(self, terms=terms, gram=self.gram[np.ix_(stays, stays)], ridge=self.ridge[stays], freedoms=None)

    @property
    def variances(self) -> Array:
        return np.concatenate([term.variances[term.kept] for term in self.terms])

    @property
    def deviations(self) -> Array:
        """The prior standard deviation of each of the table's columns, with 1 for the intercept."""
        return np.append(np.sqrt(self.variances), 1.0)


def inverse_root(gram: Array, ridge: Array, rounding: float = ROUNDING) -> Array:
    """A lower triangle R, such that Rᵀ R is the inverse of the Gram matrix plus the ridge."""
    for nudge in rounding * 10.0 ** np.arange(16):
        matrix = gram.copy()
        matrix.flat[:: len(gram) + 1] += ridge + nudge * gram.diagonal()
        lower, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if not failed:
            break
    return lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]


def settled(estimate: Estimate, guide: Guide, X: Expanded, n_updates: int) -> Estimate:
    """Each update is a step of penalised least squares, and then new scales. All share one Gram matrix."""
    working = guide.at(estimate.raw)
    estimate = _with_noisiness(estimate, X, working)
    terms, table, dispersion = estimate.terms, estimate.table, estimate.dispersion
    least = LEAST_DISPERSION * estimate.null_dispersion
    spectra = _spectra(terms, X.layout.columns)
    scales = np.concatenate([term.scales for term in terms])
    shared = np.concatenate([term.shared for term in terms])
    bends = np.concatenate([term.bends for term in terms])
    cautions = np.concatenate([CAUTION[term.is_pair] * term.noisiness for term in terms])
    cautions *= 1 + min((CROWDED * guide.block.X.shape[1] / guide.n_rows) ** 2, MOST_CROWDED)
    gram, is_whole = _gram(X, working.curvatures)
    raw = _predicted(X, table)
    if not guide.cost(raw) < np.inf:  # the shapes that were just dropped kept it in a user's loss's domain
        table, raw = np.column_stack([0 * table[:, :-1], table[:, -1]]), 0 * raw + table[:, -1:]
    guide = guide.near(raw)
    working = guide.at(raw)
    for update in range(1, MOST_UPDATES + 1):
        variances = scales @ spectra
        ridge = np.append(dispersion / variances, 0.0)
        root = inverse_root(gram * working.curvatures.sum(), ridge)
        gradient = apply_transposed(X, working.slopes.T) + ridge * table
        step = solved(root, -gradient) if is_whole else _refined(X, working.curvatures, ridge, root, -gradient)
        table, raw = _stepped(guide, X, ridge, table, raw, step)
        guide = guide.near(raw)
        working = guide.at(raw)

        # The share of each coefficient that the data settles, and not the penalty.
        freedom = np.maximum(1 - ridge * np.einsum("ij,ij->j", root, root), 1e-12)[:-1]
        seen = (table[:, :-1] ** 2).sum(axis=0) / guide.freedom / variances
        worth, left = scales * (spectra @ (freedom / variances)), max(1 - (freedom.sum() + 1) / guide.n_rows, 0.1)
        shown = scales * (spectra @ (seen / variances))
        doubt = _doubt_of_bends(guide.n_rows, dispersion / estimate.null_dispersion)
        ratios = (shown / cautions / (1 + doubt * bends) + 1e-12) / (worth + 1e-12)
        ratios[shared] = (shown[shared].sum() + 1e-12) / (worth[shared].sum() + 1e-12)
        scales = scales * np.clip(ratios, 1 / FASTEST, FASTEST)
        before = dispersion
        dispersion = max(working.dispersion / (left if guide.has_noise else 1.0), least)
        if update >= n_updates and dispersion > STILL_FALLING * before:
            break

    cuts = np.cumsum([len(term.scales) for term in terms])[:-1]
    each = zip(estimate.with_table(table).terms, np.split(scales, cuts), strict=True)
    found = [replace(term, scales=own) for term, own in each]
    noise = dispersion * guide.n_rows / working.curvatures.sum()
    freedoms = np.split(worth, cuts)
    return Estimate(found, table[:, -1], raw, dispersion, estimate.null_dispersion, gram, freedoms, noise, ridge)


def _with_noisiness(estimate: Estimate, X: Expanded, working: Working) -> Estimate:
    """The marginal likelihood takes the noise to be even, so a bend or a pair would follow a few rows with much more.

    Once it has, their residuals no longer show that. So the figure never falls.
    """
    grids, terms = X.layout.grids, []
    squares = grids.spread(X.values, working.squares)
    expected = grids.spread(X.values, working.curvatures) * working.dispersion
    for term, cells in zip(estimate.terms, grids.spans, strict=True):
        variances = term.spectra[:, term.kept] @ term.heights**2  # that each kind of effect has in each cell
        found, usual = variances @ squares[cells], variances @ expected[cells]
        ratios = np.divide(found, usual, out=np.ones(len(usual)), where=term.bends & (usual > 0))
        terms.append(replace(term, noisiness=np.maximum(ratios, term.noisiness)))
    return replace(estimate, terms=terms)


def _spectra(terms: list[Term], columns: list[slice]) -> Array:
    """For each kind of effect in each term, the variance that it gives each column."""
    spectra, first = np.zeros((sum(len(term.scales) for term in terms), columns[-1].stop)), 0
    for term, own in zip(terms, columns, strict=True):
        spectra[first : first + len(term.scales), own] = term.spectra[:, term.kept]
        first += len(term.scales)
    return spectra


def _doubt_of_bends(n_rows: float, noise_share: float) -> float:
    """From 0 to 1. Among few noisy rows, a bend is more often chance."""
    return min((FEW_ROWS / n_rows) ** 2, 1.0) * min(noise_share / NOISY, 1.0)


def _gram(X: Expanded, curvatures: Array) -> tuple[Array, bool]:
    """And whether it is of all the rows. Otherwise those in thinly filled cells are the likeliest to be drawn."""
    size, weights = max(GRAM_WORK / X.shape[1] ** 2, GRAM_ROWS * X.shape[1]), curvatures
    if size < len(X):
        grids = X.layout.grids
        leverages = curvatures * grids.total(X.values, 1 / (grids.spread(X.values, curvatures) + curvatures.mean()))
        chances = np.minimum(size * leverages / leverages.sum(), 1.0)
        (rng,) = np.random.default_rng(0).spawn(1)  # the seed's own numbers may be a column of a simulated table
        weights = np.where(rng.random(len(X)) < chances, curvatures / chances, 0.0)
    return X.gram(weights / weights.sum(), np.float32), size >= len(X)


def solved(root: Array, vectors: Array) -> Array:
    """For one output, or for each of several."""
    return ((vectors.reshape(-1, len(root)) @ root.T) @ root).reshape(vectors.shape)


def _refined(X: Expanded, curvatures: Array, ridge: Array, root: Array, pull: Array) -> Array:
    """A few steps of conjugate gradients make up for the rows that the Gram matrix lacks."""

    def multiply(way: Array) -> Array:
        return apply_transposed(X, (curvatures * _predicted(X, way)).T) + ridge * way

    return conjugate_gradients(multiply, pull, partial(solved, root), most_steps=REFINEMENTS)[0]


def _predicted(X: Expanded, table: Array) -> Array:
    return np.array([X.times(line[:-1]) + line[-1] for line in table])


def _stepped(guide: Guide, X: Expanded, ridge: Array, table: Array, raw: Array, step: Array) -> tuple[Array, Array]:
    """By the best of a few lengths, since the Gram matrix was measured elsewhere."""
    move = _predicted(X, step)

    def cost(length: float) -> float:
        value = guide.cost(raw + length * move) + ((table + length * step) ** 2 @ ridge).sum() / 2
        return value if np.isfinite(value) else np.inf

    length = 1.0 if guide.loss.quadratic else min([1.0, 2.0, 1.4, 0.6, 0.3, 0.1, 0.01, 0.0], key=cost)
    return table + length * step, raw + length * move
