"""Whether one model is really better than another: a paired t test on their losses, row by row."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.linear.inference import student
from downslope.options.reading import Reading
from downslope.options.table import TableLike
from downslope.rows import Block, single_threaded_blas
from downslope.tables.design.encoding import Label
from downslope.tables.design.selection import FITTED, UNUSED
from downslope.tables.fitted import FittedModel
from downslope.tables.predict.applying import Applied
from downslope.tables.present import description
from downslope.tables.present.sections import Section, listed
from downslope.tables.present.summary import as_text
from downslope.tables.reading.names import name_key
from downslope.tables.reading.sources import Progress
from downslope.tables.scores.decisions import decide
from downslope.tables.scores.scoring import plain_weights, raw_predictions
from downslope.tables.storage.schema import FUNCTION
from downslope.text import apart, count, interval, listing, number

SQUARED, MISTAKES, COST = "the mean squared error", "the share of rows classed wrongly", "the mean cost of mistakes"


@dataclass(frozen=True, eq=False)
class Comparison:
    names: list[str]
    target: str
    classes: list[Label] | None
    rows: int
    scores: list[dict[str, float]]
    measure: str
    means: list[float]  # of that measure
    interval: list[float]  # 95%, of the first model's mean less the second's
    p_value: float
    notes: list[str]

    @property
    def better(self) -> str | None:
        """None where chance could explain the difference."""
        return self.names[int(self.means[1] < self.means[0])] if self.p_value < 0.05 else None

    def as_dict(self) -> dict[str, Any]:
        each = zip(self.names, self.means, self.scores, strict=True)
        models = [{"file": name, "measure": mean, "scores": scores} for name, mean, scores in each]
        found = {name: getattr(self, name) for name in ("interval", "p_value", "better", "notes")}
        about = {"target": self.target, "rows": self.rows, "measure": self.measure}
        return {**about, "models": models, "difference": self.means[0] - self.means[1], **found}

    def __str__(self) -> str:
        columns = dict(zip(self.names, self.scores, strict=True))
        table = description.score_table(columns, self.classes, "each model's own", "a constant prediction")
        p = "p < 0.0001" if self.p_value < 1e-4 else f"p = {number(self.p_value, 2)}"
        found = f"{self.better} is better, beyond chance" if self.better else "Neither is shown to be better"
        (first, second), (low, high) = apart(self.means, 4), self.interval
        details = (
            f"{self.measure.capitalize()} is {first} for {self.names[0]} and {second} for {self.names[1]}. The "
            f"difference is {number(self.means[0] - self.means[1], 3)}, with a 95% interval of "
            f"{interval(low, high, 3)}. This holds only if neither model was fitted to these rows."
        )
        sections = [Section(table=table, ends_in_text=True), *listed("Notes", self.notes)]
        chance = "" if self.better else ": the difference is within chance"
        heading = f"Two models of {self.target}, scored on the same {count(self.rows, 'row')}"
        return as_text(heading, sections, [f"{found}{chance} ({p}).", details])


def compare(
    models: list[FittedModel], names: list[str], table: TableLike, reading: Reading, progress: Progress | None = None
) -> Comparison:
    measure = _shared_measure(models, names)
    names = names if names[0] != names[1] else [f"{names[0]} ({n})" for n in (1, 2)]
    with (
        models[0].applied_to(table, reading, scoring=True, progress=progress) as first,
        models[1].applied_to(table, reading, scoring=True, progress=progress) as second,
    ):
        both = first, second
        notes = list(dict.fromkeys(note for applied in both for note in applied.notes))
        notes += [f"{name}: {said}" for name, one in zip(names, both, strict=True) if (said := one.shortfall("score"))]
        _keep_shared_rows(both)
        rows = [applied.rows() for applied in both]
        scores = [model.score(own).scores for model, own in zip(models, rows, strict=True)]
        if seen := [names[k] for k in (0, 1) if _was_fitted_to(models[k], scores[k])]:
            notes.append(
                f"These are the rows that {listing(seen)} {'was' if len(seen) == 1 else 'were'} fitted to, which "
                "favours a model that bends to their noise. Compare on other rows, or by the scores of fit "
                f"{named('cv', 5)}."
            )
        if len(models[0].classes or []) == 2 and models[0].classes != models[1].classes:
            notes.append("Precision and recall are left out, since the models have different positive classes.")
            scores = [{name: own[name] for name in own if name not in ("precision", "recall")} for own in scores]
        with single_threaded_blas(), np.errstate(all="ignore"):
            works = [partial(_losses, model, measure) for model in models]
            losses = np.array([np.concatenate(list(own.map(work))) for own, work in zip(rows, works, strict=True)])
            counts, weights = np.concatenate(list(rows[0].map(partial(_weighing, models[0], measure))), axis=1)
    n, weights = counts.sum(), weights / np.average(weights, weights=counts)
    means = losses @ (counts * weights) / n
    difference = float(means[0] - means[1])
    error = math.sqrt(counts @ (weights * (losses[0] - losses[1] - difference)) ** 2 / (n * (n - 1)))
    same = abs(difference) <= 1e-12 * abs(means).max()
    p_value = 1.0 if same else student.p_value(difference / error if error else math.inf, n - 1)
    interval = [difference + side * student.half_width(n - 1) * error for side in (-1, 1)]
    words = measure if isinstance(measure, str) else measure.description.replace("the model's own", "their")
    target, classes = str(models[0].target), models[0].classes
    return Comparison(names, target, classes, len(counts), scores, words, means.tolist(), interval, p_value, notes)


def _was_fitted_to(model: FittedModel, scores: dict[str, float]) -> bool:
    return all(math.isclose(scores[name], model.scores[name], rel_tol=1e-9) for name in ("loss", "constant_loss"))


def _shared_measure(models: list[FittedModel], names: list[str]) -> Loss | str:
    """Their loss if they share one, and else a measure that suits both."""
    first, second = models
    if not (first.kind.has_target and second.kind.has_target):
        raise InputError("K-means predicts no target, so there is nothing to compare its predictions with.")
    if name_key(str(first.target)) != name_key(str(second.target)):
        raise InputError(f"{names[0]} predicts {first.target}, but {names[1]} predicts {second.target}.")
    if set(first.classes or []) != set(second.classes or []):
        what = [listing(map(str, model.classes)) if model.classes else "a number" for model in models]
        raise InputError(f"{names[0]} predicts {what[0]}, but {names[1]} predicts {what[1]}.")
    roles = ("weights", "sigma", "counts", "trials")
    weighing = [[(c := getattr(model.design, role)) and name_key(c.name) for role in roles] for model in models]
    if weighing[0] != weighing[1]:
        raise InputError(
            f"The models weigh their rows differently. Fit both with the same {named('weights')}, {named('sigma')}, "
            f"{named('counts')} and {named('trials')}."
        )
    costs = [dict(zip(m.classes or [], m.mistake_costs, strict=True)) for m in models if m.mistake_costs is not None]
    if len(costs) == 2 and costs[0] == costs[1]:
        return COST
    same_target = name_key(first.design.fitted_target) == name_key(second.design.fitted_target)
    same_inputs = first.link == second.link and first.predictor.loss.columns == second.predictor.loss.columns
    if first.loss == second.loss and first.loss != FUNCTION and same_target and same_inputs:
        return first.predictor.loss  # each model is charged under its own parameters of it
    if first.classes is None and not all("rmse" in model.scores for model in models):
        raise InputError("The models have different losses, and don't both predict in the target's units.")
    return MISTAKES if first.classes else SQUARED


def _keep_shared_rows(both: tuple[Applied, Applied]) -> None:
    used = [np.concatenate([mask for _, mask, _ in applied.blocks()]) for applied in both]
    if len(used[0]) != len(used[1]):
        raise InputError(
            f"The two models find different rows in this table. Say which with {named('header_row')}, "
            f"{named('skip_lines')}."
        )
    if (shared := used[0] & used[1]).sum() < 2:
        reasons = filter(None, (applied.shortfall("score") for applied in both))
        raise InputError(" ".join(["A comparison needs at least two rows that both models can score.", *reasons]))
    for applied, own in zip(both, used, strict=True):
        applied.selection.assign(np.where(shared[own], FITTED, UNUSED))
        applied.n_used = int(shared.sum())


def _weighing(model: FittedModel, measure: Loss | str, block: Block) -> Array:
    """Each row's count, and the weight of one of its repeats, as in the model's scores."""
    weights = plain_weights(model.predictor.loss, block) if isinstance(measure, str) else block.row_weights()
    return np.array([block.row_counts(), weights / block.row_counts()])


def _losses(model: FittedModel, measure: Loss | str, block: Block) -> Array:
    raw, loss = raw_predictions(model.predictor, block), model.predictor.loss
    if measure == SQUARED:
        p = loss.predict(raw)
        actual, predicted = model.way_back.in_own_units(block, p) if model.way_back else (block.y, p)
        return (actual - predicted) ** 2
    if not isinstance(measure, str):
        return loss.value(block.y, raw)
    wrong = 1.0 * (decide(loss.class_scores(raw), model.mistake_costs) != block.y)
    return wrong if measure == MISTAKES else wrong * np.take(model.mistake_costs, block.y.astype(int))  # type: ignore[arg-type]
