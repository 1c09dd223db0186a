"""Cross-validation: each row is predicted by a model that has learned nothing from it."""

from dataclasses import dataclass, replace

import numpy as np

from downslope.arrays import Array
from downslope.dialect import named
from downslope.errors import InputError
from downslope.rows.folds import Folds
from downslope.tables.design.encoding import Label
from downslope.tables.estimates.spread import MOST_ROWS
from downslope.tables.evaluate.folding import Split, folds_of, splits
from downslope.tables.evaluate.prediction_intervals import Misses, last_time_of, misses_of
from downslope.tables.fitted import Scored
from downslope.tables.kinds import Kind, StageProgress, Task
from downslope.tables.options import Options
from downslope.tables.predict.way_back import way_back_of
from downslope.tables.predictor import Predictor
from downslope.tables.prepare.prepared import Prepared
from downslope.tables.scores.decisions import costs_by_class
from downslope.tables.scores.least_squares import least_squares_sums
from downslope.tables.scores.scoring import Tally, Yardstick, centre_of, scores_from
from downslope.text import count


@dataclass(frozen=True, eq=False)
class Validation:
    n_folds: int
    scored: Scored | None  # if scores are wanted
    misses: list[Misses]  # of each fold, if a prediction interval is wanted
    notes: list[str]


def cross_validate(prepared: Prepared, options: Options, progress: StageProgress | None = None) -> Validation:
    options = quietly(options)
    folds, centre = folds_of(prepared), centre_of(prepared.rows)
    n_folds = len(folds)
    is_penalised_unasked = bool(options.settings.chosen) and not prepared.options.settings.chosen
    tallies, misses = [], []
    n_unscored = n_short = 0
    try:
        for k, split in enumerate(splits(prepared, folds)):
            if progress:
                progress("Cross-validating", k, n_folds)
            n_unscored += split.n_unscored
            if split.tested is None:
                continue
            within = split.folds.one_if_enough() if is_penalised_unasked else split.folds
            fit = prepared.kind.fit(Task(options, split.design, split.rows, within))
            n_short += not fit.descent.succeeded
            if options.cv:
                tallies.append(
                    tally_fold(prepared.kind, prepared.design.classes, options, split, fit.predictor, centre)
                )
            if options.interval:
                size, last_time = int(MOST_ROWS * split.share) + 1, _last_fitted_time(prepared, folds, k)
                misses.append(misses_of(split.tested, size, fit.predictor, split.design, prepared.design, last_time))
    except InputError as error:
        raise InputError(f"One of the {n_folds} folds of cross-validation can't be fitted. {error}") from None
    if not tallies and not misses:
        raise InputError(
            "Cross-validation can score no row: each has a level or a class that its fold didn't fit. If the rows are "
            f"split by a category, leave it out of {named('features')}."
        )
    notes = []
    if n_unscored:
        notes.append(f"Not cross-validated: {count(n_unscored, 'row')} with a level or class that its fold didn't fit.")
    if n_short:
        notes.append(f"The fit fell short of a minimum in {n_short} of the {n_folds} folds.")
    if options.cv and n_folds < options.cv:
        notes.append(f"There are too few rows, groups or times for {options.cv} folds, so there are {n_folds}.")
    return Validation(n_folds, pooled(tallies) if tallies else None, misses, notes)


def quietly(options: Options) -> Options:
    return replace(options, settings=replace(options.settings, callback=None, log_every=None, progress=None))


def tally_fold(
    kind: Kind, classes: list[Label] | None, options: Options, split: Split, predictor: Predictor, centre: float
) -> Tally:
    """All that the tested rows are scored by is learned from the fold's fitted ones."""
    design, tested = split.design, split.tested
    assert tested is not None
    yardstick = Yardstick(
        constant=kind.constant(split.rows, predictor),
        classes=design.classes,
        mistake_costs=costs_by_class(options.costs_of_classes, classes, design.classes),
        way_back=way_back_of(design, split.rows, predictor),
        centre=centre,
    )
    tally = kind.tally(tested, predictor, yardstick)
    least_squares = kind.least_squares(predictor, design, split.rows, options.settings)
    tally.update(least_squares_sums(least_squares, predictor, tested))
    return tally.among(design.classes, classes)


def _last_fitted_time(prepared: Prepared, folds: Folds, k: int) -> float:
    if folds.times is None:
        return last_time_of(prepared)
    fitted, _ = folds.uses(k)
    return folds.times[fitted > 0].max()


def pooled(tallies: list[Tally]) -> Scored:
    total = sum(tallies[1:], tallies[0])
    weights, losses = (np.array([tally[name] for tally in tallies]) for name in ("weight", "loss"))
    with np.errstate(all="ignore"):
        mean = losses.sum() / weights.sum()
        row_variance = total["loss_spread"] @ np.array([1, -2 * mean, mean**2]) / weights.sum() ** 2
    error = error_of_mean(weights, losses, row_variance) if len(tallies) > 1 else np.nan
    return Scored(scores_from(total) | {"loss_error": error}, total.get("confusion"))


def error_of_mean(weights: Array, losses: Array, row_variance: float) -> float:
    """The standard error of a mean loss, from how folds differ or how rows do, whichever gives more.

    Each fold has its total weight and loss, and `row_variance` is the mean's if the rows are independent. A few folds
    may agree by chance, and rows alone would miss what groups or times share.
    """
    with np.errstate(all="ignore"):
        spread = np.average((losses / weights - losses.sum() / weights.sum()) ** 2, weights=weights)
        return float(np.sqrt(max(spread / max(len(weights) - 1, 1), row_variance)))
