"""Leaving out what could be chance, so that a curve can come out straight, and noise gives no term at all.

Pairs are judged first, then curves' bends, and then whole columns. In each family a candidate must gain more than the
best of so many would by chance.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.models.additive.credit import cells_of, steepening
from downslope.models.additive.evidence import Part, Posterior
from downslope.models.additive.shapes import Term
from downslope.models.additive.strengths import Estimate
from downslope.models.additive.working import Guide, Working


class Price(NamedTuple):
    """What the k-th strongest of n candidates must gain. By chance it gains about log(n / k), less a constant."""

    extra: float
    fading: float  # 0 is Bonferroni's correction. More says that where there are a few, there are usually others
    least: float

    def of(self, ranks: Array, n_candidates: int) -> Array:
        price = np.log(n_candidates + 1) + self.extra - self.fading * np.log(ranks)
        above_chance = np.log((n_candidates + 1) / ranks) - 0.5  # or the many that gain a little would pass together
        return np.maximum(np.maximum(price, above_chance), self.least)


# Together these let a term into about one table of noise in twenty, or one in twelve on few rows.
PAIR, BENDS, COLUMN = Price(3.0, 3.0, 1.4), Price(1.2, 2.0, 0.7), Price(0.45, 0.0, 0.0)
#: What the lines and levels that are too weak alone must gain together. On few rows an effect near chance is a large
#: share of the variance, and losing it would leave the model behind the linear one. So a gain for each row will do too.
LEAST_JOINT_GAIN, LEAST_GAIN_PER_ROW = 2.2, 0.005
#: How much more than a line these gain by chance, since they have more ways to fit noise.
LEVELS_LUCK, BENDS_LUCK = 0.5, 2.5


def simplified(estimate: Estimate, guide: Guide, positions: Array, n_columns: int) -> Estimate:
    """The weakest go first, and the others make up for each."""
    working = guide.at(estimate.raw)
    noise = estimate.dispersion / working.curvatures.sum()  # the variance of a mean over all the rows
    estimate = replace(estimate, terms=[term.with_room(noise) for term in estimate.terms])
    posterior = Posterior.of(estimate, guide, working, positions)
    each = list(zip(estimate.terms, _parts(estimate, guide, working, positions), strict=True))

    pairs = [parts for term, parts in each if term.is_pair]
    posterior = posterior.without(_weak(posterior, pairs, PAIR, n_columns * (n_columns - 1) // 2))

    columns = [parts for term, parts in each if not term.is_pair]
    bends = [[replace(part, luck=0.0)] for parts in columns for part in parts[:-1]]
    n_curves = sum(term.sides[0].line is not None for term in estimate.terms)
    posterior = posterior.without(_weak(posterior, bends, BENDS, max(n_curves, len(bends))))

    columns = [[part for part in parts if part.places[0] in posterior.places] for parts in columns]
    weak, plain = _weak(posterior, columns, COLUMN, n_columns), [parts[-1] for parts in columns]
    posterior = posterior.without([part for part in weak if part not in plain])
    weak = [part for part in weak if part in plain]
    least_gain = min(LEAST_JOINT_GAIN, LEAST_GAIN_PER_ROW * guide.n_rows)
    if weak and _joint_gain(posterior, weak, plain, estimate) < least_gain:
        posterior = posterior.without(weak)

    table, stays = np.zeros_like(estimate.table), np.zeros(len(estimate.deviations), bool)
    table[:, posterior.places], stays[posterior.places] = posterior.means, True
    return estimate.with_table(table * estimate.deviations).keeping(stays)


def _weak(posterior: Posterior, candidates: list[list[Part]], price: Price, n_candidates: int) -> list[Part]:
    """The parts of those candidates that aren't worth their price."""
    if not candidates:
        return []
    posterior = posterior.about([part for parts in candidates for part in parts])
    candidates = sorted(candidates, key=posterior.gain_beyond_luck)
    prices, saved = price.of(np.arange(len(candidates), 0, -1), n_candidates), [0.0]  # by leaving out so many
    for parts, own in zip(candidates, prices, strict=True):
        saved.append(saved[-1] + own - posterior.gain_beyond_luck(parts))
        if max(saved) > saved[-1] + prices[len(saved) - 1 :].sum():  # the rest can't make it up
            break
        posterior = posterior.without(parts)
    return [part for parts in candidates[: np.argmax(saved)] for part in parts]


def _joint_gain(posterior: Posterior, weak: list[Part], plain: list[Part], estimate: Estimate) -> float:
    """Of the `weak` among the `plain` parts, which are all the lines and levels, under one variance.

    They may have a variance of their own. Or they share the strong lines', which then needn't pay for being picked.
    """
    others = [part for part in plain if part not in weak]
    weak = [_at_face_value(part) for part in weak]
    spectrum = np.concatenate([term.spectra[-1, term.kept] for term in estimate.terms]) / estimate.variances
    gain = posterior.gain(posterior.joined(weak), spectrum)
    if not (strong := [part for part in others if len(part.places) == 1]):
        return gain
    everything = posterior.joined(weak + strong)
    picked = posterior.without(weak).gain(replace(posterior.joined(strong), credit=everything.credit), spectrum)
    paid = math.log((len(weak) + len(strong) + 1) * math.comb(len(weak) + len(strong), len(strong)))
    return max(gain, posterior.gain(everything, spectrum) - picked + paid)


def _at_face_value(part: Part) -> Part:
    """A line through a long tail rests on a few noisy rows, but the linear model believes it, and so must this one."""
    return replace(part, credit=max(part.credit, 1.0)) if len(part.places) == 1 else part


def _parts(estimate: Estimate, guide: Guide, working: Working, positions: Array) -> list[list[Part]]:
    """Of each term. A column's line or levels come last."""
    basis, found = estimate.basis, []
    each = zip(estimate.terms, cells_of(estimate, guide, working, positions), basis.columns, strict=True)
    for (term, cells, columns), axes in zip(each, basis.grids.terms, strict=True):
        factor = 1.0 if term.is_pair else steepening(term, positions[axes[0]], estimate.raw, guide, working)
        parts = []
        for which, luck in _groups(term):
            if which.any():
                credit = cells.credit(term.coefficients[:, term.kept[which]] @ term.heights[which])
                parts.append(Part(columns.start + np.flatnonzero(which), factor * credit, luck))
        found.append(parts)
    return found


def _groups(term: Term) -> list[tuple[Array, float]]:
    """Which of the kept shapes form each part, with its luck."""
    line = term.sides[0].line
    if line is None:
        has_luck = term.has_levels and len(term.squares) > 1
        return [(np.ones(len(term.kept), bool), LEVELS_LUCK if has_luck else 0.0)]
    bends, missing = term.kept > line, term.kept < line
    return [(bends, BENDS_LUCK), (missing, LEVELS_LUCK), (term.kept == line, 0.0)]
