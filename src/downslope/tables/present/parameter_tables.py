"""A model's coefficients and the importance of its columns, as sections of its description."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from downslope.arrays import Array
from downslope.dialect import named
from downslope.models.linear import LinearModel
from downslope.tables.design.encoding import Design
from downslope.tables.design.terms import Spline
from downslope.tables.estimates.parameters import INTERCEPT
from downslope.tables.fitted import FittedModel
from downslope.tables.present.sections import MANY_LINES, MOST_CLASSES_SHOWN, MOST_LINES, Section, by_lines
from downslope.text import count, interval, listing, number, quoted

MOST_COLUMNS_SHOWN = 10
MOST_IN_EQUATION = 8
MOST_LOG_RATIO = 5.0
ERRORS_IN_WORDS = {
    "classical": "classical",
    "robust": "robust (a sandwich)",
    "cluster": "clustered",
    "serial": "serial",
}


def coefficients(model: FittedModel, estimates: Array) -> list[Section]:
    """A summary gives a term of many levels one line. A report has room for them, up to its own limit."""
    folded = _folded(model)
    sections = _coefficients(model, estimates, folded)
    too_long = [(label, span) for label, span in folded if span.stop - span.start > MOST_LINES]
    if too_long == folded:
        return sections
    longer = _coefficients(model, estimates, too_long)
    return [replace(section, unfolded=own) for section, own in zip(sections, longer, strict=True)]


def _coefficients(model: FittedModel, estimates: Array, folded: list[tuple[str, slice]]) -> list[Section]:
    """A table for each output."""
    order, n_tables = _order(model), min(len(estimates), MOST_CLASSES_SHOWN)
    for _, span in folded:
        order = order[(order < span.start) | (order >= span.stop)]
    intercept = [] if model.predictor.loss.has_thresholds else [-1]  # they stand in its place
    found = []
    for output in range(n_tables):
        kept = order[estimates[output, order] != 0] if model.l1 else order
        shown = [*intercept, *kept[: MOST_LINES // n_tables]]
        table = by_lines(_columns(model, estimates, output, shown))
        for label, span in folded:
            values = estimates[output, span]
            ends = f"{number(values.min(), 3)} to {number(values.max(), 3)}"
            line = [f"{label} ({len(values):,} coefficients)", ends] + [""] * (len(table[0]) - 2)
            table.insert(min(len(shown), MANY_LINES - len(folded)) + 1, line)
        found.append(Section(table=table, n_lines=len(intercept) + len(kept) + len(folded)))
    found[0].title = "Coefficients"
    found[0].equation = _equation(model, estimates)
    found[0].lead = _penalty(model, estimates)
    found[-1].remark = " ".join(_remarks(model, estimates))
    return found


def _columns(model: FittedModel, estimates: Array, output: int, shown: list[int]) -> dict[str, list[str]]:
    """`shown` are places in a line of the estimates, with -1 for the intercept."""
    names, best = [*model.design.names, INTERCEPT], model.descent.best
    heading = f"class {model.classes[output]}" if model.classes and len(estimates) > 1 else ""
    columns = {heading: [names[j] for j in shown], "coefficient": list(map(number, estimates[output, shown]))}
    if model.descent.verdict == "unfinished" and best is not None and best.size == estimates.size:
        lowest = LinearModel.from_params(best, len(model.design.names), model.predictor.loss)
        line = np.append(lowest.coefficients[output], lowest.intercept[output])
        columns["at the minimum"] = list(map(number, line[shown]))
    if model.errors is not None and model.confidence_intervals is not None and model.p_values is not None:
        columns["std. error"] = [number(error, 4) for error in model.errors[output, shown]]
        if not model.ratio_name:
            columns["95% interval"] = [interval(*ends) for ends in model.confidence_intervals[output, shown]]
        columns["p-value"] = list(map(_p_value, model.p_values[output, shown]))
    if model.ratio_name:
        with np.errstate(over="ignore"):
            columns |= _ratio_columns(model, model.ratio_name, estimates, shown)
    return columns


def _ratio_columns(model: FittedModel, ratio_name: str, estimates: Array, shown: list[int]) -> dict[str, list[str]]:
    """Of a model with one output."""
    steps, names = _steps(model, estimates), model.design.names
    have_none = {-1, *_of_splines(model.design)}

    def column(cell: Callable[[int], str]) -> list[str]:
        return ["" if j in have_none else cell(j) for j in shown]

    columns = {ratio_name: column(lambda j: _ratio(np.exp(estimates[0, j] * steps[j])))}
    if any(steps[j] != 1 for j in shown if j not in have_none):
        columns["per"] = column(lambda j: "" if "=" in names[j] else f"{steps[j]:,.10g}")
    if (bounds := model.confidence_intervals) is not None:
        columns["its 95% interval"] = column(lambda j: _ratio_range(*np.exp(bounds[0, j] * steps[j])))
    if (hazards := model.hazard_ratios) is not None:
        columns["hazard ratio"] = column(lambda j: _ratio(hazards[0, j] ** steps[j]))
    return columns


def _folded(model: FittedModel) -> list[tuple[str, slice]]:
    """The terms that get one line, as fixed effects do: those with very many levels, or several and no errors."""
    folded = []
    for term, span in zip(model.design.terms, model.design.spans, strict=True):
        n_lines = np.count_nonzero(model.parameters.table[:, span].any(axis=0)) if model.l1 else term.width
        lacks_errors = model.errors is not None and np.isnan(model.errors[:, span]).all()
        if n_lines >= MANY_LINES or (n_lines > MOST_IN_EQUATION and lacks_errors):
            folded.append((term.label, span))
    return folded


def _of_splines(design: Design) -> set[int]:
    """These columns of X never change alone, so a ratio for one would mean nothing."""
    bent = [any(isinstance(factor, Spline) for factor in term.factors) for term in design.terms]
    return set(np.flatnonzero(np.repeat(bent, [term.width for term in design.terms])).tolist())


def _order(model: FittedModel) -> Array:
    """Where not all can be shown, numbers come before levels, and the columns that matter before the others."""
    design = model.design
    if len(design.names) < MANY_LINES:
        return np.arange(len(design.names))
    sizes = [max(model.importance.get(name, 0.0) for name in term.inputs) for term in design.terms]
    return np.lexsort((-np.repeat(sizes, [term.width for term in design.terms]), design.categorical))


def _steps(model: FittedModel, estimates: Array) -> Array:
    """For each column of X, the change that its ratio is given for."""
    if model.extent is None:
        return np.ones(len(model.design.names))
    steps = np.repeat(model.extent.steps, [term.width for term in model.design.terms])
    readable = 10 ** np.floor(np.log10(MOST_LOG_RATIO / np.maximum(abs(estimates[0, :-1]), 1e-300)))
    return np.where(steps == 1, steps, np.minimum(steps, readable))


def _ratio(value: float) -> str:
    return number(value, 4) if 1e-4 <= value < 1e5 else f"{value:.1g}"


def _ratio_range(low: float, high: float) -> str:
    is_extreme = not math.isnan(low) and not 1e-4 <= low <= high < 1e5
    return f"{_ratio(low)} to {_ratio(high)}" if is_extreme and _ratio(low) != _ratio(high) else interval(low, high)


def _equation(model: FittedModel, estimates: Array) -> list[str]:
    """Only where it fits whole."""
    if len(estimates) > 1 or np.count_nonzero(estimates[0, :-1]) > MOST_IN_EQUATION:
        return []
    pieces = [number(estimates[0, -1])]
    for j in np.flatnonzero(estimates[0, :-1]):
        name, value = model.design.names[j], estimates[0, j]
        pieces.append(f"{'-' if value < 0 else '+'} {number(abs(value))} * {f'[{name}]' if '=' in name else name}")
    if model.predictor.loss.has_thresholds:
        return [f"log-odds of {model.target} being above its kth class =", "-threshold[k]", *pieces[1:]]
    if model.classes:
        scale = "log-odds of" if model.has_probabilities else "score for"
        return [f"{scale} {model.target} being {model.classes[1]}, not {model.classes[0]} =", *pieces]
    if link := model.predictor.loss.link.written:
        exposure = f"{model.design.exposure.name} * " if model.design.exposure else ""
        pieces[0] = f"{exposure}{link}({pieces[0]}"
        pieces[-1] += ")"
    if model.hazard_ratios is not None:
        median = model.predictor.loss.predict(np.zeros(1))[0]
        return [f"median {model.target} = {number(median)} *", *pieces]
    return [f"{model.design.fitted_target if 'rmse' in model.scores else 'p'} =", *pieces]


def _penalty(model: FittedModel, estimates: Array) -> str:
    if not model.l1:
        return ""
    kept, size = int((estimates[:, :-1] != 0).any(axis=0).sum()), len(model.design.names)
    said = f"The penalty l1={model.l1:.4g} kept {kept:,} of {count(size, 'column')}."
    return f"{said} The others are 0." if kept < size else said


def _remarks(model: FittedModel, estimates: Array) -> list[str]:
    features, said, thing = model.design.features, [], "term" if model.design.formula else "column"
    if (more := len(estimates) - MOST_CLASSES_SHOWN) > 0:
        said.append(f"{named('json')} lists {more:,} more classes.")
    if folded := _folded(model):
        said.append(f"{named('json')} lists each coefficient of {listing(label for label, _ in folded)}.")
    if model.classes and len(model.classes) == 2:
        said.append(f"A positive coefficient favours {quoted(model.classes[1])} over {quoted(model.classes[0])}.")
    if model.ratio_name:
        what = "odds of a success" if model.link == "logit" else "prediction"
        what = f"odds of {model.classes[1]}" if model.classes else what
        if model.predictor.loss.has_thresholds:
            what = f"odds of a higher {model.target}"
        change = f"One more unit of a {thing}"
        if (_steps(model, estimates) != 1).any():
            change = f"Raising a {thing} by its 'per'"
        said.append(f"{change}, with the others held, multiplies the {what} by its {model.ratio_name}.")
    else:
        what = "class's score" if model.classes else f"{model.link} of the prediction" if model.link else "prediction"
        what = f"predicted {model.design.fitted_target}" if model.design.transformed and not model.link else what
        said.append(f"One more unit of a {thing}, with the others held, adds its coefficient to the {what}.")
    if any(len(term.factors) > 1 for term in model.design.terms):
        said.append("Beside a product a:b, a's own coefficient is its effect where b is 0, or at b's baseline.")
    if any(isinstance(factor, Spline) for factor in model.design.factors):
        said.append(f"A spline's coefficients make one curve, which {named('report')} draws.")
    if baselines := model.design.baseline_names:
        said.append(f"Levels are measured against {listing(baselines, 20)}.")
    if dates := [column.name for column in features if column.kind == "date" and column.name in model.design.names]:
        said.append(f"Days are counted since 1970-01-01 in {listing(dates)}.")
    return said + of_errors(model)


def of_errors(model: FittedModel) -> list[str]:
    if not model.errors_reason:
        return []
    kind = "There are no standard errors"
    if model.errors is not None:
        kind = f"Errors are {ERRORS_IN_WORDS[str(model.errors_kind)]}"
    return [f"{kind}{',' if model.errors_reason == 'as asked' else ':'} {model.errors_reason}."]


def asked_estimates(model: FittedModel) -> list[Section]:
    if not model.expressions:
        return []
    table = [["", "estimate", "std. error", "95% interval", "p-value"]]
    for text, value, error, p, low, high in model.parameters.estimate(model.expressions).fill_null(math.nan).rows():
        table.append([text, number(value), number(error, 4), interval(low, high), _p_value(p)])
    return [Section("Estimates", table=table, remark="Errors are by the delta method. A p-value tests a value of 0.")]


def _p_value(p: float) -> str:
    return "<0.0001" if p < 1e-4 else number(p, 2)


def importance(model: FittedModel, how: str) -> list[Section]:
    """`how` says what is done to a column to measure it."""
    sizes = {name: size for name, size in model.importance.items() if size > 0}
    if len(model.importance) < 2 or not sizes:
        return []
    shown = dict(list(sizes.items())[:MOST_COLUMNS_SHOWN])
    table = [["", "loss grows by"], *([name, number(size, 3)] for name, size in shown.items())]
    bars = [float(np.nan_to_num(size / max(sizes.values()), nan=1.0)) for size in shown.values()]
    remark = f"How much the loss on the fitted rows grows when one column {how}."
    if model.has_twins:
        remark += " Near-twins are left out together."
    if (more := len(model.importance) - len(shown)) > 0:
        remark += f" {count(more, 'other column')} matter{'s' * (more == 1)} less."
    return [Section("Which columns matter", table=table, bars=bars, remark=remark)]
