"""What is said of a fitted model, as sections of sentences and tables. The terminal and the report both show these."""

import math

from downslope.arrays import Array
from downslope.descent import Descent
from downslope.tables.design.encoding import Label
from downslope.tables.fitted import FittedModel
from downslope.tables.present.headline import Judged, headline, of_loss
from downslope.tables.present.loss_parameters import loss_parameters
from downslope.tables.present.parameter_tables import asked_estimates
from downslope.tables.present.sections import MOST_CLASSES_SHOWN, Section, listed
from downslope.text import count, listing, number, percent, shortened

SCORES = {
    "least_squares_loss": ("least squares' loss", "the same for an ordinary least-squares fit"),
    "deviance_explained": ("deviance explained", "0 is a constant rate, 1 is perfect"),
    "deviance": ("deviance", "twice the loss's sum, less a perfect fit's"),
    "null_deviance": ("null deviance", "the same for a model with no column"),
    "actual_over_expected": ("actual / expected", "the target's total over that of the predictions"),
    "likelihood_gain": ("likelihood gain", "the constant's loss less the model's"),
    "concordance": ("concordance", "the share of pairs put in the right order; 0.5 is chance"),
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
    "log_likelihood": ("log-likelihood", "higher is better"),
    "aic": ("AIC", "the misfit, plus 2 for each parameter"),
    "explained": ("explained", "the share of the spread that lies between clusters"),
}
AMONG_CLASSES = {
    "precision": ("precision", "of the rows given a class, the share in it; the mean over classes"),
    "recall": ("recall", "of the rows in a class, the share found; the mean over classes"),
}
ROWS = {"fitted": "fitted rows", "cv": "cross-validated", "test": "held-out rows"}  # the most honest last
FEWEST_TESTED = 20  # rows
ROWS_FOR_A_PARAMETER = 50  # with fewer, unseen rows have a loss some 4% above that of the fitted ones, or more


def rows_of(model: FittedModel) -> str:
    others = [f"{n:,} {what}" for n, what in ((model.rows_held_out, "held out"), (model.rows_dropped, "dropped")) if n]
    return count(model.rows, "row") + f" ({', '.join(others)})" * bool(others)


def heading(model: FittedModel) -> str:
    return f"{model.kind.title(model)}, fitted to {rows_of(model)}"


def sections(model: FittedModel) -> list[Section]:
    found = []
    if model.descent.succeeded:
        found.append(opening(model))
    if model.descent.verdict != "diverged":
        found += results(model)
    return found + listed("Beware", model.cautions) + notes_of(model)


def results(model: FittedModel) -> list[Section]:
    """Its scores and its parameters."""
    return [*judgement(model), *model.kind.sections(model), *loss_parameters(model), *asked_estimates(model)]


def opening(model: FittedModel) -> Section:
    study = model.study
    section = Section("What the model found", headline_of(model), items=model.findings)
    if not model.kind.has_target:
        return section
    if study is None:
        section.remark = "This model's file is older than version 3, and has no findings. Fit the model again for them."
    else:
        section.remark = about_findings(bool(study.findings), study.n_rows, model.rows)
    return section


def about_findings(has_any: bool, n_used: int, n_rows: int) -> str:
    if not has_any:
        return "No column's effect is both beyond chance and borne out by more than a few rows."
    sample = f" They rest on a sample of {n_used:,} rows." if n_used < n_rows else ""
    return (
        "These are the largest clear effects, with the other columns held. Figures 'in the data' are plain averages. "
        f"Neither proves a cause.{sample}"
    )


def headline_of(model: FittedModel) -> str:
    if model.descent.verdict == "diverged":
        return ""
    loss = model.kind.loss_of(model.predictor)
    return headline(fairest(model), model.target or "", model.classes, loss, _rival(model))


def _rival(model: FittedModel) -> str:
    return "a constant rate" if model.design.exposure else model.kind.simplest


def notes_of(model: FittedModel) -> list[Section]:
    return listed("Notes", [note for note in model.notes if note not in model.cautions])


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


def may_flatter(model: FittedModel) -> bool:
    """Whether only the fitted rows were scored, though they are few for so many parameters."""
    is_tested = any(_scores_of(model, rows) for rows in ROWS if rows != "fitted")
    is_few = FEWEST_TESTED <= model.rows < ROWS_FOR_A_PARAMETER * model.predictor.params.size
    return model.kind.has_target and is_few and not is_tested


def _judged(model: FittedModel) -> dict[str, Judged]:
    """By their headings. The rows that say most about new ones come last."""
    openings = {
        "fitted": "On the fitted rows",
        "cv": f"In {model.folds}-fold cross-validation",
        "test": "On held-out rows",
    }
    unseen = model.study.unseen if model.study else None
    if may_flatter(model) and not unseen:
        openings["fitted"] += ", which may flatter it"
    found = {
        heading: Judged(openings[rows], scores, model.confusion.get(rows))
        for rows, heading in ROWS.items()
        if (scores := _scores_of(model, rows))
    }
    if unseen:
        found["unseen rows"] = Judged(f"On {unseen.n_rows:,} unseen rows", unseen.scores, unseen.confusion)
    return found


def fairest(model: FittedModel) -> Judged:
    return list(_judged(model).values())[-1]


def judgement(model: FittedModel) -> list[Section]:
    judged = _judged(model)
    rows, last = list(judged.items())[-1]
    section = performance(model, {heading: own.scores for heading, own in judged.items()}, last)
    if model.descent.succeeded:
        section.lead = ""  # the headline stands in its place
    remarks = [f"Rows were split {model.split}."] if model.split else []
    if model.study and model.study.unseen:
        remarks.append("The fitted rows would flatter it, so it was also cross-validated.")
    if 0 < (error := model.scores.get("cv_loss_error", 0.0)) < math.inf:
        remarks.append(f"The cross-validated loss has a standard error of {number(error, 3)}.")
    if model.interval:
        how = "Their width follows the size of the errors" if model.interval.varies else "All are equally wide"
        if model.classes:
            how = "Their ends are classes, so they often hold more"
        elif model.design.transformed and not model.interval.varies:
            how += f" in {model.design.fitted_target}"
        hold = "are meant to hold" if model.interval.trusted_horizon == 0 else "hold"
        remarks.append(f"predict gives intervals that {hold} {percent(model.interval.level)} of unseen rows. {how}.")
    section.remark = " ".join(remarks)
    return [section, *confusion(model, last.confusion, rows)]


def performance(model: FittedModel, columns: dict[str, dict[str, float]], judged: Judged) -> Section:
    """The lead is about the `judged` rows."""
    rival = _rival(model)
    table = score_table(columns, model.classes, model.kind.loss_in_words(model.predictor), rival)
    if model.design.exposure:  # it would credit the model with what the exposure explains
        table = [line for line in table if line[0] != SCORES["r2"][0]]
    return Section("How well it does", of_loss(judged, rival), table=table, ends_in_text=True)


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
