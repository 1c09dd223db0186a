"""How well a model does, in a sentence or two."""

import math
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.tables.design.encoding import Label
from downslope.text import number, percent, quoted

RARE = 2 / 3  # of an even share of the rows
NO_DIFFERENCE = 5e-4  # of a loss: it would be written as 0%


class Judged(NamedTuple):
    """Some rows' scores."""

    where: str  # the words that open a sentence about them
    scores: dict[str, float]
    confusion: Array | None = None


def gain_of(scores: dict[str, float]) -> float:
    """The share of a constant's deviance or loss that is saved. NaN unless a perfect fit has a loss of 0."""
    if "deviance_explained" in scores:
        return scores["deviance_explained"]
    if "likelihood_gain" in scores:
        return math.nan
    loss, constant = scores["loss"], scores["constant_loss"]
    has_zero = not {"rmse", "accuracy", "explained"}.isdisjoint(scores) and loss >= 0 and constant > 0
    return 1 - loss / constant if has_zero else math.nan


def of_loss(judged: Judged, rival: str) -> str:
    where, scores, _ = judged
    loss, constant = scores["loss"], scores.get("constant_loss", math.nan)
    if not math.isfinite(loss + constant):
        return ""
    measure, gain = "deviance" if "deviance_explained" in scores else "loss", gain_of(scores)
    if not math.isfinite(gain):
        said = f"the loss is {number(loss, 4)}, against {number(constant, 4)} for {rival}"
    elif abs(gain) < NO_DIFFERENCE:
        said = f"it does no better than {rival}"
    elif gain < 0:
        said = f"it does no better than {rival}: the {measure} is {percent(-gain)} higher"
    else:
        said = f"the {measure} is {percent(gain)} lower than that of {rival}"
    return f"{where}, {said}.{_saving(scores)}"


def _saving(scores: dict[str, float]) -> str:
    loss, rival = scores["loss"], scores.get("least_squares_loss", math.nan)
    if not math.isfinite(loss + rival):
        return ""
    share = f" ({percent(abs(1 - loss / rival))})" if rival > 0 and loss >= 0 else ""
    verb, more = ("saves", "") if loss <= rival else ("costs", " more")
    return f" Against ordinary least squares, it {verb} {number(abs(rival - loss), 4)}{share}{more} for each row."


def headline(judged: Judged, target: str, classes: list[Label] | None, loss: Loss | None, rival: str) -> str:
    """In the plainest measure that is fair to the loss. Clusters have none."""
    where, scores, confusion = judged
    if loss is None:
        if not scores["explained"] >= NO_DIFFERENCE:
            return "All the rows are in one cluster."
        return f"{where}, the clusters account for {percent(scores['explained'])} of how the rows differ."
    if math.isfinite(scores.get("concordance", math.nan)) and "mistake_cost" not in scores:
        right = percent(scores["concordance"])
        return f"{where}, it puts {right} of pairs of rows in the right order of {target} (concordance)."
    if classes and confusion is not None:
        said = _of_classes(judged, confusion, target, classes)
        return f"{of_loss(judged, rival)} {said}".strip() if loss.opaque else said
    if loss.quadratic and math.isfinite(scores.get("r2", math.nan)):
        off = f"Its predictions are off by {number(scores['mae'], 3)} on average."
        if scores["r2"] < NO_DIFFERENCE:
            return f"{where}, it predicts {target} no better than the average does. {off}"
        return f"{where}, it explains {percent(scores['r2'])} of the variation in {target} (R²). {off}"
    said = of_loss(judged, rival)
    if "coverage" in scores:
        said += f" {percent(scores['coverage'])} of the rows lie at or below their prediction."
    elif "below" in scores:
        said += f" It predicts too low for {percent(scores['below'])} of the rows."
    return said.strip()


def rare_class(sizes: Array) -> int | None:
    rarest = int(np.where(sizes > 0, sizes, np.inf).argmin())
    return rarest if sizes[rarest] < RARE * sizes.sum() / len(sizes) else None


def _of_classes(judged: Judged, confusion: Array, target: str, classes: list[Label]) -> str:
    """With a rare class, naming the commonest is nearly always right. So accuracy says little, and isn't given."""
    where, scores, _ = judged
    rare = rare_class(confusion.sum(axis=1))
    if rare is not None and len(classes) == 2:
        said = f"{where}, it {_finds(confusion, rare, target, classes)}."
        if math.isfinite(scores.get("auc", math.nan)):
            said += f" It ranks such a row above another {percent(scores['auc'])} of the time (AUC)."
    else:
        right, usual = percent(scores["accuracy"]), percent(scores["majority_accuracy"])
        said = f"{where}, it gets the class right for {right} of rows. Always naming the commonest gets {usual}."
        if rare is not None or len(classes) == 2:
            said += f" It {_finds(confusion, 1 if rare is None else rare, target, classes)}."
    if "mistake_cost" in scores:
        said += f" It aims at cheap mistakes, not few: they cost {number(scores['mistake_cost'], 3)} for each row."
    return said


def _finds(confusion: Array, k: int, target: str, classes: list[Label]) -> str:
    found, actual, named = confusion[k, k], confusion[k].sum(), confusion[:, k].sum()
    which = f"rows where {target} is {quoted(classes[k])}"
    if not (confusion % 1).any():
        return f"finds {found:,.0f} of the {actual:,.0f} {which}, and wrongly names {named - found:,.0f} more"
    trust = f", and when it says so it is right {percent(found / named)} of the time" if named else ""
    return f"finds {percent(found / (actual or 1))} of the {which}{trust}"
