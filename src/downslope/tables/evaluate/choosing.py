"""Choosing the kind of model: the simplest whose cross-validated loss is within noise of the best.

Every kind is fitted to the same folds and scored on the same rows, so that their losses can be compared row by row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.dialect import named
from downslope.errors import InputError
from downslope.rows import Block
from downslope.rows.folds import Folds
from downslope.tables.design.encoding import Encoder
from downslope.tables.evaluate.folding import folds_of
from downslope.tables.evaluate.validation import error_of_mean, quietly
from downslope.tables.fitted import Candidate
from downslope.tables.kinds import Fit, StageProgress
from downslope.tables.options import Options
from downslope.tables.predictor import Predictor
from downslope.tables.prepare.prepared import Prepared
from downslope.tables.prepare.sharing import PreparedShare
from downslope.tables.prepare.splitting import can_be_scored
from downslope.tables.reading.table import shelf_for
from downslope.tables.refusals import RICHER_KINDS
from downslope.tables.scores.scoring import raw_predictions
from downslope.text import apart, count, listing

Fitter = Callable[[Prepared], Fit]
Uses = tuple[Array, Array]  # how many times each row is fitted in a fold, and how many times it is tested


@dataclass(frozen=True, eq=False)
class Losses:
    """Of each tested row, under the model of the fold that tested it."""

    values: Array
    weights: Array  # with the counts as a factor
    counts: Array
    folds: Array

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    @property
    def error(self) -> float:
        """Of the mean."""
        with np.errstate(all="ignore"):
            influences = self.weights / self.weights.sum() * (self.values - self.mean)
            weights, losses = (np.bincount(self.folds, own) for own in (self.weights, self.weights * self.values))
            return error_of_mean(weights, losses, np.sum(influences**2 / self.counts))

    def is_within_noise_of(self, best: "Losses") -> bool:
        """Within one standard error: both that of the best's loss, and that of their difference on the same rows.

        Either alone is lax. The first counts the noise that both share, and one wild prediction defeats the second.
        """
        excess = replace(self, values=self.values - best.values)
        return self is best or excess.mean <= min(best.error, excess.error)


def best_kind(linear: PreparedShare, fit: Fitter, progress: StageProgress | None = None) -> Prepared:
    """The same rows, prepared for the kind that wins, with the leaderboard and a note."""
    settings = replace(linear.options.settings, random_state=linear.seed)  # so that the same rows are held out
    options = replace(linear.options, chooses_kind=False, settings=settings)
    names = [linear.kind.name, *RICHER_KINDS]
    folds = folds_of(linear)
    uses, n_unscored = _shared_uses(linear, folds)

    kinds: dict[str, Prepared] = {}
    losses: dict[str, Losses] = {}
    notes = []
    for place, name in enumerate(names):
        found = []
        try:
            kinds[name] = _as_kind(linear, replace(options, model=name))
            for k, own in enumerate(uses):
                if progress:
                    progress("Choosing the model", place * len(uses) + k, len(names) * len(uses))
                found.append(_test(kinds[name], own, fit))
        except InputError as error:
            notes.append(f"{named('model', name)} wasn't tested. {error}")
            continue
        values, weights, counts = np.hstack(found)
        losses[name] = Losses(values, weights, counts, np.repeat(range(len(found)), [own.shape[1] for own in found]))
    finite = {name: own for name, own in losses.items() if np.isfinite(own.mean)}
    if not finite:
        raise InputError(" ".join([f"{named('model', 'auto')} could test no kind of model.", *notes[:1]]))
    best = min(finite.values(), key=lambda own: own.mean)
    name = next(name for name, own in finite.items() if own.is_within_noise_of(best))

    means = apart([own.mean for own in losses.values()], 4)
    board = listing(f"{mean} for {kind}" for kind, mean in zip(losses, means, strict=True))
    said = f"Chose {named('model', name)}, the simplest within noise of the best. In {len(uses)} folds, the "
    said += f"cross-validated loss is {board}."
    if n_unscored:
        said += f" That leaves out {count(n_unscored, 'row')} with a level or class that its fold didn't fit."
    winner = kinds[name]
    winner.notes = [said, *notes, *winner.notes]
    winner.leaderboard = [Candidate(kind, own.mean, own.error) for kind, own in losses.items()]
    return winner


def _as_kind(linear: PreparedShare, options: Options) -> Prepared:
    if linear.uses.formula:
        options.kind.check_formula(linear.uses.formula)
    prepared = linear.under(options)
    if prepared.design.classes != linear.design.classes:
        raise InputError("It would take the target's two values for classes, and the linear model doesn't.")
    return prepared


def _shared_uses(linear: Prepared, folds: Folds) -> tuple[list[Uses], int]:
    """Only rows that the linear model can predict are tested, since the others then can too. And how many aren't."""
    uses, n_unscored = [], 0
    for k in range(len(folds)):
        fitted, tested = folds.uses(k)
        try:
            fold = linear.for_fold(fitted, tested)
        except InputError as error:
            raise InputError(f"One of the {len(folds)} folds that choose the model can't be fitted. {error}") from None
        can_be = np.concatenate(fold.selection.ask_each_shard(can_be_scored, Encoder(fold.design, fold.table)))
        unscored = np.flatnonzero(tested)[~can_be]
        n_unscored += int(tested[unscored].sum())
        tested = tested.copy()
        tested[unscored] = 0
        if tested.any():
            uses.append((fitted, tested))
    if not uses:
        raise InputError(
            f"{named('model', 'auto')} can test no row: each has a level or a class that its fold didn't fit. If the "
            f"rows are split by a category, leave it out of {named('features')}."
        )
    return uses, n_unscored


def _test(prepared: Prepared, uses: Uses, fit: Fitter) -> Array:
    """The tested rows' losses, weights and counts."""
    fold = prepared.for_fold(*uses)
    fold.options = quietly(fold.options)
    with shelf_for(prepared.table.source) as shelf:
        fold.encode(shelf)
        if fold.held_out is None or fold.n_unscored:
            raise InputError("It can't predict all the rows that the others do.")
        return np.hstack(list(fold.held_out.map(partial(_losses, fit(fold).predictor))))


def _losses(predictor: Predictor, block: Block) -> Array:
    with np.errstate(all="ignore"):
        values = predictor.loss.value(block.y, raw_predictions(predictor, block))
    return np.array([values, block.row_weights(), block.row_counts()])
