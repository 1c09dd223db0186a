"""Cross-validation: each row is predicted by a model that has learned nothing from it."""

from dataclasses import dataclass, replace

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.tables.estimates.spread import MOST_ROWS
from downslope.tables.evaluate.folding import folds_of, splits
from downslope.tables.evaluate.least_squares import rival_of, rival_sums
from downslope.tables.evaluate.prediction_intervals import Misses, last_time_of, misses_of
from downslope.tables.kinds import FAMILIES, Progress, Task
from downslope.tables.options import Options
from downslope.tables.predict.way_back import way_back_of
from downslope.tables.prepare.prepared import Prepared
from downslope.tables.scores.decisions import costs_by_class
from downslope.tables.scores.scoring import Tally, centre_of, scores_from
from downslope.text import count


@dataclass(frozen=True, eq=False)
class Validation:
    n_folds: int
    scores: dict[str, float]
    confusion: Array | None
    misses: list[Misses]  # of each fold, if a prediction interval is wanted
    notes: list[str]


def cross_validate(prepared: Prepared, options: Options, progress: Progress | None = None) -> Validation:
    family, classes, folds = FAMILIES[prepared.model], prepared.design.classes, folds_of(prepared)
    options = replace(options, settings=replace(options.settings, callback=None, log_every=None, progress=None))
    centre, tallies, misses, n_unscored, n_short = centre_of(prepared.rows), [], [], 0, 0
    n_folds = len(folds)
    try:
        for k, split in enumerate(splits(prepared, folds)):
            if progress:
                progress("Cross-validating", k, n_folds)
            n_unscored += split.n_unscored
            if split.tested is None:
                continue
            fitted = family.fit(Task(options, split.design, split.rows, split.folds)).fit
            own = split.design.classes
            n_short += not fitted.descent.succeeded
            if options.cv:
                constant = family.constant(split.rows, fitted.model)
                costs = costs_by_class(options.costs_of_classes, classes, own)
                way_back = way_back_of(split.design, split.rows, fitted.model)
                tally = family.tally(
                    split.tested, fitted.model, constant, len(own) if own else None, costs, way_back, centre
                )
                rival = rival_of(fitted.model, split.design, split.rows, options.settings)
                tally.update(rival_sums(rival, fitted.model, split.tested))
                tallies.append(tally.among(own, classes))
            if options.interval:
                size = int(MOST_ROWS * split.share) + 1
                last_time = last_time_of(prepared) if folds.times is None else folds.times[folds.uses(k)[0] > 0].max()
                misses.append(misses_of(split.tested, size, fitted.model, split.design, prepared.design, last_time))
    except InputError as error:
        raise InputError(f"One of the {n_folds} folds of cross-validation can't be fitted. {error}") from None
    if not tallies and not misses:
        raise InputError(
            "Cross-validation can score no row: each has a level or a class that its fold didn't fit. If the rows are "
            "split by a category, leave it out of --features."
        )
    notes = [f"Not cross-validated: {count(n_unscored, 'row')} with a level or class that its fold didn't fit."]
    notes = notes * bool(n_unscored)
    notes += [f"The fit fell short of a minimum in {n_short} of the {n_folds} folds."] * bool(n_short)
    if options.cv and n_folds < options.cv:
        notes.append(f"There are too few rows, groups or times for {options.cv} folds, so there are {n_folds}.")
    if not tallies:
        return Validation(n_folds, {}, None, misses, notes)
    total = sum(tallies[1:], tallies[0])
    scores = scores_from(total) | {"loss_error": _error(tallies)}
    return Validation(n_folds, scores, total.get("confusion"), misses, notes)


def _error(tallies: list[Tally]) -> float:
    """The standard error of the mean loss, from how folds differ or how rows do, whichever gives more.

    A few folds may agree by chance, and rows alone would miss what groups or times share.
    """
    weights, totals = (np.array([tally[name] for tally in tallies]) for name in ("weight", "loss"))
    if len(tallies) < 2:
        return np.nan
    with np.errstate(all="ignore"):
        mean = totals.sum() / weights.sum()
        of_folds = np.average((totals / weights - mean) ** 2, weights=weights) / (len(tallies) - 1)
        of_rows = (
            sum(tally["loss_spread"] for tally in tallies) @ np.array([1, -2 * mean, mean**2]) / weights.sum() ** 2
        )
        return float(np.sqrt(max(of_folds, of_rows)))
