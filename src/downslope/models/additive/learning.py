"""From a sample of the rows to the terms, each with its shapes and their penalties."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from downslope.arrays import Array
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.additive.axes import Axis, commonest, distinct, quantile_knots, with_tails
from downslope.models.additive.cancelling import with_room_to_cancel
from downslope.models.additive.monotone import Directions, monotone_term
from downslope.models.additive.pairs import best_pairs
from downslope.models.additive.shapes import Side, Term, category_side, curve_side, paired_side
from downslope.models.additive.simplifying import simplified
from downslope.models.additive.strengths import Estimate, settled
from downslope.models.additive.working import Guide

MOST_PARAMETERS = 2_000  # for each output
MOST_LEVELS, MOST_PAIRED_LEVELS = 1_500, 40  # of one category
ROWS_FOR_A_KNOT = 8
KNOTS, PAIRED_KNOTS = (16, 64), (4, 16)  # the fewest that are tried, and the most
ROUNDS, PAIRS_IN_A_ROUND = 3, 20
FIRST_UPDATES, UPDATES, LAST_UPDATES = 4, 3, 2
MOST_RESETTLINGS = 5
#: A shape is fitted where its signal is expected to be at least this share of its noise.
FAINTEST = 0.1
LEAST_FREEDOM = 0.5  # how many parameters a pair must be worth, to stay for the next round
#: The first guess at the share of noise in the target. From a higher one, a clean curve on few rows passes for noise.
FIRST_NOISE = 0.1
FIRST_SIGNAL = 3  # over the noise, at least, so that even among many columns each gets to show a bend
NEGLIGIBLE = 2e-4  # of the noise's variance: a pair that adds less isn't worth reading
MOST_SMOOTH = 700  # shapes of curves and pairs, beyond one for each term


class Learner:
    """`share` is that of all the rows which the guide holds, and `extremes` has each column's among all the rows."""

    def __init__(
        self, guide: Guide, categorical: Sequence[bool], share: float, extremes: Array, ignored: Collection[int] = ()
    ) -> None:
        self.extremes = extremes
        self.guide, self.share, self.positions = guide, share, dict[Side, Array]()
        self.alone, self.paired = list[Side](), dict[int, Side]()
        X, self.weights = guide.block.X, guide.block.row_weights()
        if X.shape[1] > MOST_PARAMETERS:
            raise InputError(
                f"An additive model is limited to {MOST_PARAMETERS:,} parameters, and there are {X.shape[1]:,} "
                f"columns. Choose some with {named('features')}, or fit a linear model with {named('l1', 'auto')}."
            )
        for column, is_category in enumerate(categorical):
            if column in ignored:
                continue
            values, totals = distinct(X[:, column], self.weights)
            has_gaps = not is_category and np.isnan(X[:, column]).any()
            if np.count_nonzero(values >= 0 if is_category else np.isfinite(values)) > (not has_gaps):
                self.alone.append(self._side(column, values, totals, is_category, paired=False))
                self.paired[column] = self._side(column, values, totals, is_category, paired=True)
        if not self.alone:
            raise InputError("No column varies among the fitted rows.")

    def _side(self, column: int, values: Array, totals: Array, is_category: bool, paired: bool) -> Side:
        if is_category:
            knots = bulk = commonest(values, totals, MOST_PAIRED_LEVELS if paired else MOST_LEVELS)
        else:
            most = np.clip(self.guide.n_rows // ROWS_FOR_A_KNOT, *(PAIRED_KNOTS if paired else KNOTS))
            bulk = quantile_knots(values, totals, int(most))
            knots = bulk if paired else with_tails(bulk, *self.extremes[:, column])
        axis = Axis(column, knots, is_category)
        positions = axis.locate(self.guide.block.X[:, column])
        shares = axis.shares(positions, self.weights)
        if is_category:
            side = category_side(axis, shares, paired)
        else:
            side = paired_side(axis, shares) if paired else curve_side(axis, shares, bulk)
        self.positions[side] = positions
        return side

    def learn(self, constant: Array, most_pairs: int | None) -> Estimate:
        raw = constant[:, None] + np.zeros(len(self.weights))
        working = self.guide.near(raw).at(raw)
        dispersion = working.dispersion or 1.0
        variance = dispersion / working.curvatures.sum() * max(self.guide.n_rows / len(self.alone), FIRST_SIGNAL)
        terms = [Term.of((side,), len(constant)).expecting(variance) for side in self.alone]
        estimate = Estimate(terms, constant, raw, FIRST_NOISE * dispersion, dispersion)
        estimate = self._settled(estimate, FIRST_UPDATES)
        if (roomier := with_room_to_cancel(estimate, working, self.placed(estimate))) is not estimate:
            estimate = self._settled(roomier, UPDATES)
        estimate = self._completed(estimate, most_pairs)
        return estimate if estimate.terms else replace(estimate, intercept=constant, raw=raw, dispersion=dispersion)

    def relearn(self, estimate: Estimate, guide: Guide, most_pairs: int | None) -> Estimate:
        """Under another loss. From a constant, a sharp one's steps would be too short ever to arrive."""
        before, after = (each.near(estimate.raw).at(estimate.raw).dispersion for each in (self.guide, guide))
        self.guide, change = guide, after / before if after and before else 1.0
        if not estimate.terms:
            return estimate
        estimate = replace(
            estimate, dispersion=change * estimate.dispersion, null_dispersion=change * estimate.null_dispersion
        )
        for _ in range(MOST_RESETTLINGS):  # each measures the curvature again
            cost = guide.near(estimate.raw).cost(estimate.raw)
            estimate = self._settled(estimate, UPDATES)
            if cost - guide.near(estimate.raw).cost(estimate.raw) < estimate.dispersion * len(estimate.variances):
                break  # noise alone would have gained as much
        return self._completed(estimate, most_pairs)

    def _completed(self, estimate: Estimate, most_pairs: int | None) -> Estimate:
        """With the pairs that help, and without what doesn't."""
        for _ in range(ROUNDS):
            if not (pairs := self._new_pairs(estimate, most_pairs)):
                break
            estimate = _pruned(self._settled(replace(estimate, terms=[*estimate.terms, *pairs]), UPDATES))
        estimate = simplified(estimate, self.guide.near(estimate.raw), self.placed(estimate), len(self.alone))
        if not estimate.terms:
            return estimate
        X = estimate.basis.matrix(self.placed(estimate))  # what stays now takes up the slack
        return settled(estimate, self.guide.near(estimate.raw), X, LAST_UPDATES)

    def made_monotone(self, estimate: Estimate, directions: Directions) -> Estimate:
        """With ramps for the shapes of these columns' terms, and their penalties. The last fit applies the bounds."""
        terms = [monotone_term(term, directions) for term in estimate.terms]
        if terms == estimate.terms:
            return estimate
        for old, new in zip(estimate.terms, terms, strict=True):
            self.positions |= {own: self.positions[side] for side, own in zip(old.sides, new.sides, strict=True)}
        estimate = replace(estimate, terms=terms)
        X = estimate.basis.matrix(self.placed(estimate))
        return _without_faint_ramps(settled(estimate, self.guide.near(estimate.raw), X, FIRST_UPDATES))

    def placed(self, estimate: Estimate) -> Array:
        """The rows' positions on the estimate's axes."""
        return np.array([self.positions[side] for side in estimate.basis.sides])

    def _settled(self, estimate: Estimate, n_updates: int) -> Estimate:
        """With the shapes that the rows can tell the most about."""
        working = self.guide.near(estimate.raw).at(estimate.raw)
        evidence = working.curvatures.sum() / estimate.dispersion / self.share
        ratios = [term.variances * term.squares * evidence for term in estimate.terms]
        for term, own in zip(estimate.terms, ratios, strict=True):
            line = term.sides[0].line  # always kept, since the model contains the linear one
            own[own.argmax() if line is None else line] = np.inf
        # Levels can't stand in for each other as a curve's shapes can, so only the overall limit holds for them.
        smooth = [own for term, own in zip(estimate.terms, ratios, strict=True) if not term.has_levels]
        least = _cut_off(smooth, MOST_SMOOTH + len(estimate.terms))
        for own in smooth:
            own[own <= least] = 0.0
        least = _cut_off(ratios, MOST_PARAMETERS)
        terms = [
            replace(term, kept=np.flatnonzero(own > least)) for term, own in zip(estimate.terms, ratios, strict=True)
        ]
        estimate = replace(estimate, terms=[term for term in terms if len(term.kept)])
        X = estimate.basis.matrix(self.placed(estimate))
        return settled(estimate, self.guide.near(estimate.raw), X, n_updates)

    def _new_pairs(self, estimate: Estimate, most: int | None) -> list[Term]:
        taken = {frozenset(term.sides) for term in estimate.terms if term.is_pair}
        room = min(
            PAIRS_IN_A_ROUND, MOST_PARAMETERS - len(estimate.terms), np.inf if most is None else most - len(taken)
        )
        if room <= 0 or len(self.alone) < 2:
            return []
        curves = [term for term in estimate.terms if not term.is_pair]
        curves.sort(key=lambda term: -(term.coefficients**2 @ term.squares).sum())
        sides = [self.paired[term.sides[0].axis.column] for term in curves]
        working = self.guide.near(estimate.raw).at(estimate.raw)
        return best_pairs(
            sides, [self.positions[side] for side in sides], working, estimate.dispersion, taken, int(room)
        )


def _cut_off(ratios: list[Array], most: int) -> float:
    """No more than `most` of them lie above it."""
    rising = np.sort(np.concatenate([[], *ratios]))
    return max(FAINTEST, rising[-most - 1]) if len(rising) > most else FAINTEST


def _without_faint_ramps(estimate: Estimate) -> Estimate:
    """The levels of ramps that their penalty all but holds at 0 only slow the solver. A term's simplest stays."""
    assert estimate.freedoms is not None
    stays = []
    for term, worth in zip(estimate.terms, estimate.freedoms, strict=True):
        is_needed = (worth > FAINTEST) | (np.arange(len(worth)) <= (term.sides[0].line or 0))
        stays.append((is_needed @ term.spectra[:, term.kept] > 0) | (term.bounded is None))
    return estimate.keeping(np.append(np.concatenate(stays), True))


def _pruned(estimate: Estimate) -> Estimate:
    """Without the pairs that came to nothing."""
    assert estimate.freedoms is not None
    least = NEGLIGIBLE * estimate.noise
    stays = [
        not term.is_pair or (worth.sum() > LEAST_FREEDOM and (term.coefficients**2 @ term.squares).sum() > least)
        for term, worth in zip(estimate.terms, estimate.freedoms, strict=True)
    ]
    return estimate.keeping(np.append(np.repeat(stays, [len(term.kept) for term in estimate.terms]), True))
