"""A fitted model in words and small tables, for someone who has never seen one."""

import math
import textwrap
from typing import Any

import numpy as np

from downslope.tables.options import USUAL_LOSS
from downslope.tables.wording import count, listing, printable

WIDTH = 100
MOST_LINES = 60  # of a table
TITLES = {
    "linear": "Linear regression",
    "logistic": "Logistic regression",
    "svm": "Support vector machine",
    "neural": "Neural network",
}
SCORES = {
    "r2": ("R²", "the share of the variation explained; 1 is perfect"),
    "rmse": ("RMSE", "the typical error, with large ones counting more"),
    "mae": ("MAE", "the average error"),
    "coverage": ("coverage", "the share of rows at or below the prediction"),
    "accuracy": ("accuracy", "the share of rows classed correctly"),
    "auc": ("AUC", "how well rows are ranked; 0.5 is chance, 1 is perfect"),
    "explained": ("explained", "the share of the spread that lies between clusters"),
}
NO_ERRORS = "Standard errors need a converged fit of a smooth built-in loss, no penalty, and not too many coefficients."


def number(value: float, digits: int = 6) -> str:
    if not math.isfinite(value):
        return "-"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:,.{digits}g}"


def summary(model: Any) -> str:
    sections = [[_heading(model)]]
    if model.descent.verdict != "diverged":
        sections += [_centres(model)] if model.kind == "kmeans" else [_equation(model), *_coefficients(model)]
        held_out = {name[5:]: score for name, score in model.scores.items() if name.startswith("test_")}
        sections.append(
            _scores(model, {"fitted rows": model.scores} | ({"held-out rows": held_out} if held_out else {}))
        )
    descent = model.descent
    work = (
        f"{count(descent.iterations, 'iteration')}, {descent.passes:,} pass{'es' * (descent.passes != 1)} over the rows"
    )
    explanation = descent.explanation
    for note in model.notes:  # said once is enough
        explanation = explanation.replace(f" {note}", "")
    verdict = [_wrapped(f"Verdict: {descent.verdict}. {explanation}"), _wrapped(f"Method: {descent.method}; {work}.")]
    return _joined([*sections, _notes(model.notes), verdict])


def score_summary(model: Any, scores: dict[str, float], n_rows: int, notes: list[str]) -> str:
    columns = {"these rows": scores, "fitted rows": model.scores}
    return _joined([[f"{title(model)}, scored on {count(n_rows, 'row')}"], _scores(model, columns), _notes(notes)])


def _joined(sections: list[list[str]]) -> str:
    return printable("\n\n".join("\n".join(lines) for lines in sections if lines))


def _wrapped(text: str, first: str = "", others: str = "") -> str:
    return textwrap.fill(
        text, WIDTH, initial_indent=first, subsequent_indent=others, break_on_hyphens=False, break_long_words=False
    )


def _aligned(rows: list[list[str]], last_is_text: bool = False) -> list[str]:
    """The first column flush left, and numbers flush right."""
    shown = rows[: MOST_LINES + 1]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    left = {0, len(widths) - 1} if last_is_text else {0}
    lines = [
        "   ".join(c.ljust(widths[i]) if i in left else c.rjust(widths[i]) for i, c in enumerate(row)) for row in shown
    ]
    more = [f"and {len(rows) - len(shown):,} more; --json lists them all"] if len(rows) > len(shown) else []
    return ["  " + line.rstrip() for line in lines + more]


def title(model: Any) -> str:
    if model.kind == "kmeans":
        return f"K-means with {count(len(model.sizes), 'cluster')}"
    text = f"{TITLES[model.kind]} of {model.design.fitted_target}"
    if model.kind == "neural":
        text += f", with hidden layers of {listing(str(len(units)) for units in model.predictor.biases[:-1])} units"
    return text if model.loss in USUAL_LOSS.values() else f"{text}, with the loss {model.loss}"


def _heading(model: Any) -> str:
    others = [f"{n:,} {what}" for n, what in ((model.rows_held_out, "held out"), (model.rows_dropped, "dropped")) if n]
    return _wrapped(
        f"{title(model)}, fitted to {count(model.rows, 'row')}" + (f" ({', '.join(others)})" if others else "")
    )


def _equation(model: Any) -> list[str]:
    if model.table is None or len(model.table) > 1:
        return [_wrapped(f"Classes: {listing(map(str, model.classes), 20)}")] if model.classes else []
    right = number(model.intercept)
    for name, value in list(model.coefficients.items())[:8]:
        shown = f"[{name}]" if "=" in name else name
        right += f" {'-' if value < 0 else '+'}\0{number(abs(value))}\0*\0{shown}" if value else ""
    right += " + ..." * (len(model.design.names) > 8)
    if model.classes:
        scale = "log-odds of" if model.has_probabilities else "score for"
        text = f"{scale} {model.target} being {model.classes[1]}, not {model.classes[0]} = {right}"
    elif link := model.predictor.loss.link.written:
        exposure = f"{model.design.exposure.name} * " if model.design.exposure else ""
        text = f"{model.design.fitted_target} = {exposure}{link}({right})"
    else:
        text = f"{model.design.fitted_target} = {right}"
    return [_wrapped(text, "  ", "      ").replace("\0", " ")]


def _coefficients(model: Any) -> list[list[str]]:
    if model.table is None:
        return []
    sections, bounds, names = [], model.bounds, [*model.design.names, "(intercept)"]
    # With many levels, the numeric columns still come into view.
    order = np.argsort(model.design.categorical, kind="stable") if len(names) > MOST_LINES else range(len(names) - 1)
    for output, line in enumerate(model.table[:12]):
        rows = [[f"class {model.classes[output]}" if len(model.table) > 1 else "", "coefficient"]]
        rows[0] += ["std. error", "95% interval"] * (bounds is not None) + [model.ratio_name] * bool(model.ratio_name)
        for j in [-1, *order]:
            rows.append([names[j], number(line[j])])
            if bounds is not None:
                low, high = bounds[output, j]
                digits = next((n for n in range(4, 8) if number(low, n - 1) != number(high, n - 1)), 8)
                interval = f"{number(low, digits)} to {number(high, digits)}" if np.isfinite(low) else "-"
                rows[-1] += [number(model.errors[output, j], 4), interval]
            if model.ratio_name:
                rows[-1].append("" if j < 0 else number(math.exp(line[j]) if line[j] < 700 else math.inf))
        sections.append(_aligned(rows))
    if len(model.table) > 12:
        sections.append([f"  and {len(model.table) - 12:,} more classes; --json lists them all"])
    baselines = model.design.baseline_names
    dates = [column.name for column in model.design.features if column.kind == "date" and column.name in names]
    remarks = [_meaning(model)]
    remarks += [f"Levels are measured against {listing(baselines, 20)}."] * bool(baselines)
    remarks += [f"Days are counted since 1970-01-01 in {listing(dates)}."] * bool(dates)
    remarks += [NO_ERRORS] * (bounds is None)
    sections[-1] += [_wrapped(" ".join(remarks), "  ", "  ")]
    return sections


def _meaning(model: Any) -> str:
    if model.ratio_name:
        what = f"odds of {model.classes[1]}" if model.classes else "prediction"
        return f"One more unit of a column, with the others held, multiplies the {what} by its {model.ratio_name}."
    what = "class's score" if model.classes else "prediction"
    return f"One more unit of a column, with the others held, adds its coefficient to the {what}."


def _centres(model: Any) -> list[str]:
    names, centres = model.design.names, model.predictor.centers
    rows = [["cluster", "size", *names[:MOST_LINES]]]
    rows += [[str(k), number(model.sizes[k]), *map(number, centre[:MOST_LINES])] for k, centre in enumerate(centres)]
    if len(names) > len(centres) and len(_aligned(rows)[0]) > WIDTH:
        rows = [["cluster", *map(str, range(len(centres)))], ["size", *map(number, model.sizes)]]
        rows += [[name, *map(number, column)] for name, column in zip(names, centres.T, strict=True)]
    return ["The centres, in the columns' own units:", *_aligned(rows)]


def _scores(model: Any, columns: dict[str, dict[str, float]]) -> list[str]:
    own = "the mean squared distance to the nearest centre" if model.loss is None else model.predictor.loss.description
    constant = "the same with one cluster" if model.kind == "kmeans" else "the same for a constant prediction"
    labels = SCORES | {"loss": ("loss", own), "constant_loss": ("constant loss", constant)}
    rows = [["", *columns, ""]]
    for name, (label, meaning) in labels.items():
        if name in model.scores:
            rows.append([label, *(number(scores.get(name, math.nan), 4) for scores in columns.values()), meaning])
    return _aligned(rows, last_is_text=True)


def _notes(notes: list[str]) -> list[str]:
    return ["Notes:", *(_wrapped(note, "  - ", "    ") for note in notes)] if notes else []
