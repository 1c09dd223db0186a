"""What a chi-squared is worth. It assumes a quadratic loss and even noise, and real rows have neither."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.models.additive.shapes import Term
from downslope.models.additive.strengths import Estimate, inverse_root
from downslope.models.additive.working import Guide, Working

TINY = np.finfo(float).tiny
CHANCE = 3.0  # a cell of k rows may be 1 + this / sqrt(k) times as noisy as usual


@dataclass(frozen=True, eq=False)
class Cells:
    """Sums over the rows in each of a term's cells."""

    slopes: Array  # (outputs, cells)
    curvatures: Array
    noises: Array  # the variance of the rows' left-out residuals, over what chance allows; at least 1

    def credit(self, heights: Array) -> float:
        """The share of the evidence for these heights that is left, once each cell's is divided by its noise.

        So an outlier that happens to lie at a rare level or a far-out value is no evidence.
        """
        evidence = (heights * (heights * self.curvatures - self.slopes)).sum(axis=0)
        if not evidence.sum() > 0:
            return 1.0
        return float(np.clip((evidence / self.noises).sum() / evidence.sum(), 0.0, 1.0))


def cells_of(estimate: Estimate, guide: Guide, working: Working, positions: Array) -> list[Cells]:
    """For each term."""
    assert estimate.gram is not None and estimate.ridge is not None
    grids, total = estimate.basis.grids, working.curvatures.sum()
    counts, curvatures, squares = (
        grids.spread(positions, values) for values in (guide.block.row_counts(), working.curvatures, working.squares)
    )
    slopes = np.array([grids.spread(positions, line) for line in working.slopes])
    row_curvatures = curvatures / np.maximum(counts, TINY)
    noises = squares / np.maximum(curvatures * estimate.dispersion, TINY)
    noises /= 1 + CHANCE / np.sqrt(np.maximum(counts, 1))
    found = []
    for term, columns, span in zip(estimate.terms, estimate.basis.columns, grids.spans, strict=True):
        own = np.r_[columns, -1]  # with the intercept
        root = inverse_root(estimate.gram[np.ix_(own, own)] * total, estimate.ridge[own])
        leverages = ((root[:, :-1] @ term.heights + root[:, -1:]) ** 2).sum(axis=0) * row_curvatures[span]
        left_out = noises[span] / np.maximum(1 - leverages, 1e-6) ** 2
        found.append(Cells(slopes[:, span], curvatures[span], np.maximum(left_out, 1.0)))
    return found


def steepening(term: Term, positions: Array, raw: Array, guide: Guide, working: Working) -> float:
    """How many times more the cost rises without this curve than its parabola says; at least 1.

    Where a column all but separates the classes the loss is flat at the fit, and a Wald test sees nothing.
    """
    if guide.loss.quadratic:
        return 1.0
    heights = term.coefficients[:, term.kept] @ term.heights
    effect = np.array([np.interp(positions, np.arange(len(line)), line) for line in heights])
    effect -= np.average(effect, axis=1, weights=working.curvatures)[:, None]
    rise = guide.cost(raw - effect) - guide.cost(raw) + np.vdot(working.slopes, effect)
    slack = 0.01 * working.dispersion  # or a flat curve would give a ratio of rounding errors
    ratio = (2 * rise + slack) / ((effect**2 @ working.curvatures).sum() + slack)
    return float(ratio) if 1 < ratio < np.inf else 1.0
