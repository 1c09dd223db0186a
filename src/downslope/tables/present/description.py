"""What is said of a fitted model, as sections of sentences and tables. The terminal and the report both show these."""

import math

from downslope.arrays import Array
from downslope.descent import Descent
from downslope.tables.design.encoding import Label
from downslope.tables.fitted import FittedModel
from downslope.tables.present.parameter_tables import asked_estimates
from downslope.tables.present.sections import MOST_CLASSES_SHOWN, Section
from downslope.text import count, listing, number, percent, shortened

SCORES = {
    "least_squares_loss": ("least squares' loss", "the same for an ordinary least-squares fit"),
    "deviance_explained": ("deviance explained", "0 is a constant rate, 1 is perfect"),
    "actual_over_expected": ("actual / expected", "the target's total over that of the predictions"),
    "r2": ("R²", "the share of the variation explained"),
    "rmse": ("RMSE", "the typical error; large ones count more"),
    "mae": ("MAE", "the average error"),
    "coverage": ("coverage", "the share of rows at or below the prediction"),
    "below": ("below", "the share of rows predicted too low"),
    "interval_coverage": ("interval coverage", "the share of rows within their interval"),
    "accuracy": ("accuracy", "the share of rows classed correctly"),
    "majority_accuracy": ("majority accuracy", "the same for always naming the commonest class"),
    "precision": ("precision", "of the rows classed as {}, the share that are"),
    "recall": ("recall", "of the rows that are {}, the share found"),
    "auc": ("AUC", "how well rows are ranked; 0.5 is chance, 1 is perfect"),
    "mistake_cost": ("mistake cost", "what mistakes cost, for each row"),
    "explained": ("explained", "the share of the spread that lies between clusters"),
}
AMONG_CLASSES = {
    "precision": ("precision", "of the rows given a class, the share in it; the mean over classes"),
    "recall": ("recall", "of the rows in a class, the share found; the mean over classes"),
}
ROWS = {"fitted": "fitted rows", "cv": "cross-validated", "test": "held-out rows"}  # the most honest last


def rows_of(model: FittedModel) -> str:
    others = [f"{n:,} {what}" for n, what in ((model.rows_held_out, "held out"), (model.rows_dropped, "dropped")) if n]
    return count(model.rows, "row") + f" ({', '.join(others)})" * bool(others)


def sections(model: FittedModel) -> list[Section]:
    found = (
        []
        if model.descent.verdict == "diverged"
        else [*judgement(model), *model.kind.sections(model), *asked_estimates(model)]
    )
    return found + [Section("Beware", items=model.cautions)] * bool(model.cautions) + notes_of(model)


def notes_of(model: FittedModel) -> list[Section]:
    notes = [note for note in model.notes if note not in model.cautions]
    return [Section("Notes", items=notes)] * bool(notes)


def explanation(descent: Descent, notes: list[str]) -> str:
    """Without the notes, which are said elsewhere."""
    text = descent.explanation
    for note in notes:
        text = text.replace(f" {note}", "")
    return text


def success(model: FittedModel) -> str:
    return "More training no longer helps." if model.descent.verdict == "settled" else model.kind.arrival(model)


def verdict(model: FittedModel, verbose: bool) -> list[str]:
    """Where `auto` has succeeded there is nothing to act on, so one line says so."""
    descent = model.descent
    text = explanation(descent, model.notes)
    if model.by_auto and descent.succeeded and not verbose:
        return [f"Verdict: {descent.verdict}. {success(model)}"]
    passes = f"{descent.passes:,} pass{'es' * (descent.passes != 1)} over the rows"
    work = f"Method: {descent.method}; {count(descent.iterations, 'iteration')}, {passes}."
    return [f"Verdict: {descent.verdict}. {text}", work]


def _scores_of(model: FittedModel, rows: str) -> dict[str, float]:
    start = "" if rows == "fitted" else f"{rows}_"
    return {name.removeprefix(start): score for name, score in model.scores.items() if name.startswith(start)}


def fairest_scores(model: FittedModel) -> tuple[str, dict[str, float]]:
    """Those of the rows that say most about new ones, after the words that open a sentence about them."""
    rows = [rows for rows in ROWS if _scores_of(model, rows)][-1]
    where = {
        "fitted": "On the fitted rows",
        "cv": f"In {model.folds}-fold cross-validation",
        "test": "On held-out rows",
    }
    return where[rows], _scores_of(model, rows)


def judgement(model: FittedModel) -> list[Section]:
    columns = {rows: scores for rows in ROWS if (scores := _scores_of(model, rows))}
    rows = list(columns)[-1]
    section = performance(model, {ROWS[rows]: scores for rows, scores in columns.items()}, *fairest_scores(model))
    remarks = [f"Rows were split {model.split}."] * bool(model.split)
    if error := model.scores.get("cv_loss_error"):
        remarks += [f"The cross-validated loss has a standard error of {number(error, 3)}."] * math.isfinite(error)
    if model.interval:
        how = "Their width follows the size of the errors" if model.interval.varies else "All are equally wide"
        hold = "are meant to hold" if model.interval.trusted_horizon == 0 else "hold"
        remarks.append(f"predict gives intervals that {hold} {percent(model.interval.level)} of unseen rows. {how}.")
    section.remark = " ".join(remarks)
    return [section, *confusion(model, model.confusion.get(rows), ROWS[rows])]


def performance(
    model: FittedModel, columns: dict[str, dict[str, float]], where: str, scores: dict[str, float]
) -> Section:
    """The lead is about `scores`."""
    rival = "a constant rate" if model.design.exposure else model.kind.simplest
    table = score_table(columns, model.classes, model.kind.loss_in_words(model.predictor), rival)
    if model.design.exposure:  # it would credit the model with what the exposure explains
        table = [line for line in table if line[0] != SCORES["r2"][0]]
    return Section("How well it does", _lead(scores, where, rival) + _saving(scores), table=table, ends_in_text=True)


def score_table(
    columns: dict[str, dict[str, float]], classes: list[Label] | None, own: str, rival: str
) -> list[list[str]]:
    labels = {"loss": ("loss", own), "constant_loss": ("constant loss", f"the same for {rival}")} | SCORES
    labels |= AMONG_CLASSES if classes and len(classes) > 2 else {}
    which = str(classes[1]) if classes else ""
    table = [["", *columns, ""]]
    for name, (label, meaning) in labels.items():
        if any(name in scores for scores in columns.values()):
            cells = [number(scores.get(name, math.nan), 4) for scores in columns.values()]
            table.append([label, *cells, meaning.replace("{}", which)])
    return table


def _lead(scores: dict[str, float], where: str, rival: str) -> str:
    loss, constant = scores["loss"], scores["constant_loss"]
    if not math.isfinite(loss + constant):
        return ""
    measure, gain = "deviance", scores.get("deviance_explained")
    if gain is None:  # a share means something only where a perfect fit has a loss of 0
        has_zero = not {"rmse", "accuracy", "explained"}.isdisjoint(scores) and loss >= 0 and constant > 0
        measure, gain = "loss", 1 - loss / constant if has_zero else math.nan
    if not math.isfinite(gain):
        return f"{where}, the loss is {number(loss, 4)}, against {number(constant, 4)} for {rival}."
    if gain <= 0:
        return f"{where}, it does no better than {rival}: the {measure} is {percent(-gain)} higher."
    return f"{where}, the {measure} is {percent(gain)} lower than that of {rival}."


def _saving(scores: dict[str, float]) -> str:
    loss, rival = scores["loss"], scores.get("least_squares_loss", math.nan)
    if not math.isfinite(loss + rival):
        return ""
    share = f" ({percent(abs(1 - loss / rival))})" if rival > 0 and loss >= 0 else ""
    verb, more = ("saves", "") if loss <= rival else ("costs", " more")
    return f" Against ordinary least squares, it {verb} {number(abs(rival - loss), 4)}{share}{more} for each row."


def confusion(model: FittedModel, counts: Array | None, rows: str) -> list[Section]:
    if counts is None or model.classes is None or len(counts) > MOST_CLASSES_SHOWN:
        return []
    lines = [[rows, *("predicted " * (len(counts) < 5) + label for label in shortened(model.classes, 16))]]
    lines += [
        [f"actual {label}", *map(number, line)] for label, line in zip(model.classes, counts.round(1), strict=True)
    ]
    remark = "Each column is a predicted class. " * (len(counts) >= 5)
    if model.mistake_costs is not None:
        costs = listing(f"{number(c)} for {label}" for label, c in zip(model.classes, model.mistake_costs, strict=True))
        remark += f"Each row gets the class with the lowest expected cost. Getting a row wrong costs {costs}."
    return [Section(table=lines, remark=remark.strip())]
