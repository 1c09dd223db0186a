"""A model's study: its findings, its profiles and a fair score, from the rows that were kept for it."""

import math
from contextlib import suppress

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.rows import MemoryRows, single_threaded_blas
from downslope.tables.estimates.claims import Inquiry
from downslope.tables.estimates.kept_rows import KeptRows
from downslope.tables.estimates.responses import Evidence
from downslope.tables.estimates.study import Study, Unseen
from downslope.tables.evaluate.folding import USUAL_FOLDS, Split, folds_by
from downslope.tables.evaluate.validation import pooled, quietly, tally_fold
from downslope.tables.fitted import FittedModel
from downslope.tables.kinds import Task
from downslope.tables.present import findings
from downslope.tables.present.description import fairest, may_flatter
from downslope.tables.present.headline import gain_of
from downslope.tables.scores.scoring import centre_of

ENOUGH_TESTED = 4_000  # rows, after which no more folds are fitted
PREDICTS_WELL = 0.1  # of a constant's loss, saved


def study(model: FittedModel, rows: KeptRows, labels: dict[str, Array] | None = None, seed: int = 0) -> Study:
    """`labels` has the kept rows' `split_by` and `split_time`, if they were given."""
    n_rows = len(rows.places)
    with single_threaded_blas(), np.errstate(all="ignore"):
        if not model.kind.has_target:
            return Study(n_rows, model.kind.findings(model, rows))
        unseen = None
        if may_flatter(model) and rows.is_whole and model.descent.succeeded:
            with suppress(InputError):  # a fold may lack a class, or any event
                unseen = _cross_validated(model, rows, labels or {}, seed)
        scores = unseen.scores if unseen else fairest(model).scores
        ties = model.extent.ties if model.extent else None
        evidence = Evidence(rows, model.mean_predictions, model.importance, ties, _inflation(model, scores))
        inquiry = Inquiry(evidence, model.kind.products(model.design, model.predictor), model.kind.is_linear)
        found = []
        if model.descent.succeeded and _can_be_believed(model, scores):
            found = inquiry.findings()
        if model.descent.succeeded and not model.parameters.few_units and _predicts_well(scores):
            found = inquiry.with_plain_findings(found)
        said = findings.Wording(evidence, in_units="rmse" in model.scores).statements(found)
        return Study(n_rows, said, findings.profiles(inquiry.responses, found), unseen)


def _can_be_believed(model: FittedModel, scores: dict[str, float]) -> bool:
    """Standard errors speak for themselves. A fit that has none must first predict better than a constant."""
    if model.errors is not None:
        return True
    if model.classes and not model.has_probabilities:  # even on noise, such scores jump to the margins
        return _predicts_well(scores)
    return not scores["loss"] >= scores["constant_loss"]


def _predicts_well(scores: dict[str, float]) -> bool:
    """Separated classes have probabilities of 0 and 1, so one unseen mistake can spoil their loss."""
    mistakes, usual = (1 - scores.get(name, math.nan) for name in ("accuracy", "majority_accuracy"))
    return gain_of(scores) > PREDICTS_WELL or mistakes < usual / 2


def _inflation(model: FittedModel, scores: dict[str, float]) -> float:
    """A posterior takes the noise from the fitted rows. Unseen ones show how much more there is."""
    left, left_when_fitted = 1 - gain_of(scores), 1 - gain_of(model.scores)
    if model.errors is not None or not left > left_when_fitted > 0:
        return 1.0
    return math.sqrt(left / left_when_fitted)


def _cross_validated(model: FittedModel, kept: KeptRows, labels: dict[str, Array], seed: int) -> Unseen | None:
    """The folds share the model's design."""
    if model.options is None:
        return None
    design, options = model.design, quietly(model.options)
    rows, counts = MemoryRows(kept.block, options.settings.n_jobs), kept.beside.counts
    folds = folds_by({**labels, "counts": counts}, rows, design, USUAL_FOLDS, seed)
    tallies, n_tested = [], 0
    for k in range(len(folds)):
        within, tested = folds.within(k), folds.test(k)
        fit = model.kind.fit(Task(options, design, within.rows, within))
        split = Split(design, within.rows, within, tested, share=1 / len(folds), n_unscored=0)
        tallies.append(tally_fold(model.kind, design.classes, options, split, fit.predictor, centre_of(rows)))
        n_tested += int(folds.uses(k)[1].sum())
        if n_tested >= ENOUGH_TESTED and counts is None:
            break
    scores, confusion = pooled(tallies)
    return Unseen(n_tested, scores, confusion) if math.isfinite(scores["loss"]) else None
