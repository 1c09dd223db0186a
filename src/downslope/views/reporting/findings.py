"""What a model found, in a few sentences for someone who knows the data and not the method.

An effect is told by what the model predicts, on average over the rows, if one column takes other values. That reads the
same for every kind of model, and is in the target's own units whatever the link or the transform.
"""

import math
from itertools import islice
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.models.clusters import Clusters
from downslope.models.labels import choose_classes
from downslope.tables.design.terms import Number
from downslope.tables.fitted import FittedModel
from downslope.tables.predict.extent import TOLERANCES
from downslope.tables.reading.columns import Column
from downslope.text import apart, interval, listing, number, percent, quoted
from downslope.views.figures.drawing import sentences
from downslope.views.figures.effects import common_levels, group_means, half_widths, ranked, with_levels
from downslope.views.subjects import ModelSubject
from downslope.views.subjects.cases import Cases, Change

MOST_COLUMNS, MOST_CLUSTERS, MOST_MARKS = 5, 12, 3
MOST_WEIGHED, WEIGHING_ROWS = 100, 50  # columns, and the rows on which the largest effects are picked
WORTH_TELLING = 0.1  # of the largest effect
BY_CHANCE = "A difference of this size could be chance."
TURN = 0.15  # of an effect's range: a smaller one goes unmentioned
LONG_NAME = 30  # characters
TOGETHER = 0.9  # a correlation
STANDS_OUT = 0.4  # standard deviations from the mean of all rows


def of_scores(scores: dict[str, float], where: str, target: str, classes: list[Any] | None, loss: Any) -> str:
    """Without the loss itself, which is the fair measure for a number unless it is the squared error."""
    if scores.get("explained", 1.0) < 1e-9:
        return "All the rows are in one cluster."
    if "explained" in scores:
        return f"{where}, the clusters account for {percent(scores['explained'])} of how the rows differ."
    if classes and "majority_accuracy" in scores:
        right, usual = percent(scores["accuracy"]), percent(scores["majority_accuracy"])
        said = f"{where}, it gets the class right for {right} of rows. Always naming the commonest gets {usual}."
        if "mistake_cost" in scores:
            said += f" It aims at cheap mistakes, not few: they cost {number(scores['mistake_cost'], 3)} for each row."
        if len(classes) > 2:
            return said
        trust = f", and when it says so it is right {percent(scores['precision'])} of the time" * bool(scores["recall"])
        return f"{said} It finds {percent(scores['recall'])} of the rows where {target} is {quoted(classes[1])}{trust}."
    if "coverage" in scores:
        return f"{percent(scores['coverage'])} of the rows lie at or below their prediction."
    if "below" in scores:
        return f"It predicts too low for {percent(scores['below'])} of the rows."
    if not loss.quadratic or not math.isfinite(scores.get("r2", math.nan)):
        return ""
    off = f"Its predictions are off by {number(scores['mae'], 3)} on average."
    if scores["r2"] <= 0:
        return f"{where}, it predicts {target} no better than the average does. {off}"
    return f"{where}, it explains {percent(scores['r2'])} of the variation in {target}. {off}"


def of_columns(subject: ModelSubject, model: FittedModel | None) -> list[tuple[str, str]]:
    """For each column or cluster that is worth telling of, its name and a sentence or two."""
    if isinstance(subject.predictor, Clusters):
        return _of_clusters(subject, model)
    if (cases := subject.cases) is None:
        return []
    changes = islice(cases.leaders(ranked(cases, model, subject.predictor), TOGETHER), MOST_WEIGHED)
    few = cases.fewer(WEIGHING_ROWS)
    weighed = sorted(
        ((_response(subject, model, cases, few, change).size, change) for change in changes), key=lambda pair: -pair[0]
    )
    large = [change for size, change in weighed[: 2 * MOST_COLUMNS] if size > WORTH_TELLING * weighed[0][0]]
    told = [(cases.name_of(change), _of_change(subject, model, cases, change)) for change in large]
    clear = [(name, said) for name, said in told if said and BY_CHANCE not in said]
    return _of_parameters(model) + (clear or [(name, said) for name, said in told if said])[:MOST_COLUMNS]


def _of_parameters(model: FittedModel | None) -> list[tuple[str, str]]:
    """A curve's are what it was fitted for."""
    if model is None or model.design.curve is None:
        return []
    return [
        (name, f"{number(value, 4)}{_within(model, name)}.") for name, value in model.by_name(model.estimates).items()
    ]


def _within(model: FittedModel, name: str) -> str:
    low, high = model.by_name(model.confidence_intervals).get(name, [math.nan] * 2)
    return f" (95% interval {interval(low, high, 3)})" * math.isfinite(low + high)


class Response(NamedTuple):
    at: Array  # a column's usual values
    heights: Array  # the mean prediction at each
    output: int  # the class that they are for
    size: float  # their standard deviation over the rows; 0 if there is nothing to tell


def _response(subject: ModelSubject, model: FittedModel | None, cases: Cases, over: Cases, change: Change) -> Response:
    column, values = with_levels(cases.design.features[change.column]), cases.known(change.column)
    usual, shares = _usual_values(column, values) if len(values) else (values, values)
    at, X = over.varied(change, usual) if len(usual) > 1 else (usual, None)
    if len(at) < 2:
        return Response(at, at, 0, 0.0)
    means = _predicted(subject, model, X).reshape(len(at), len(over.values), -1).mean(axis=1)
    shares = shares[np.isin(usual, at)]
    known = _comparable(model, X, len(at), int(shares.argmax()))
    at, means, shares = at[known], means[known], shares[known] / shares[known].sum()
    with np.errstate(all="ignore"):
        sizes = np.nan_to_num(np.sqrt(shares @ (means - shares @ means) ** 2), posinf=0) * (np.ptp(means, axis=0) > 0)
    output = int(sizes.argmax()) if len(sizes) > 2 else len(sizes) - 1
    return Response(at, means[:, output], output, float(sizes[output]))


def _comparable(model: FittedModel | None, X: Any, n_groups: int, usual: int) -> Array:
    """Which groups of rows the fit can compare with the usual one. Redundant columns leave some differences open."""
    if model is None or model.extent is None or (ties := model.extent.ties) is None:
        return np.ones(n_groups, bool)
    means = group_means(X, n_groups)
    return (abs((means - means[usual]) @ ties[:, :-1].T) <= TOLERANCES).all(axis=1)


def _of_change(subject: ModelSubject, model: FittedModel | None, cases: Cases, change: Change) -> str:
    column = with_levels(cases.design.features[change.column])
    at, heights, output, size = _response(subject, model, cases, cases, change)
    if not size:
        return ""
    is_share, top, bottom = bool(subject.data.classes), int(heights.argmax()), int(heights.argmin())
    turns = np.ptp(heights) - abs(heights[-1] - heights[0]) > TURN * np.ptp(heights)
    pair = [top, bottom] if column.levels or turns else [0, len(at) - 1]
    first, second = map(percent, heights[pair]) if is_share else apart(heights[pair].tolist(), 3)
    (one, other), what = _spelled(column, at[pair]), _outcome(subject, model, output)
    if column.levels:
        said = f"{what} is highest for {one} ({first}) and lowest for {other} ({second})."
        said = f"{what} is {first} for {one} and {second} for {other}." if len(column.levels) == 2 else said
        said = f"among the commoner levels, {said}" if len(at) < len(column.levels) else said
    elif turns:
        said = f"over its usual range, {what} is highest near {one} ({first}) and lowest near {other} ({second})."
    else:
        way = "rises" if heights[-1] > heights[0] else "falls"
        said = f"as it goes from {one} to {other}, {what} {way} from {first} to {second}."
    n_pairs = math.comb(len(at), 2) if column.levels or turns else 1
    slope = "" if change.followers else _slope(model, column)
    return sentences(said, slope, _by_chance(subject.predictor, model, cases, change, at[pair], n_pairs))


def _usual_values(column: Column, values: Array) -> tuple[Array, Array]:
    """Levels that aren't rare, or numbers from the first tenth of the rows to the last; and how common each is."""
    if column.levels:
        return common_levels(values)
    usual, counts = np.unique(np.quantile(values, np.linspace(0.1, 0.9, 9), method="nearest"), return_counts=True)
    if len(usual) > 1:
        return usual, counts
    others = values[values != usual[0]]  # nearly all rows are alike
    other = np.quantile(others, [0.5], method="nearest") if len(others) else others
    return np.unique(
        np.append(np.repeat(usual, len(values) - len(others)), other.repeat(len(others))), return_counts=True
    )


def _predicted(subject: ModelSubject, model: FittedModel | None, X: Any) -> Array:
    predictor, classes = subject.predictor, subject.data.classes
    with np.errstate(all="ignore"):
        raw = predictor.raw(X)
        if classes and not predictor.loss.gives_probabilities:
            return choose_classes(raw)[:, None] == np.arange(len(classes))
        values = predictor.loss.predict(raw)
        return model.way_back.predict(values, X) if model and model.way_back else values


def _outcome(subject: ModelSubject, model: FittedModel | None, output: int) -> str:
    data = subject.data
    if data.classes and subject.predictor.loss.gives_probabilities:
        which = "of" if len(data.target) > LONG_NAME else f"that {data.target} is"
        return f"the chance {which} {quoted(data.classes[output])}"
    if data.classes:
        return f"the share classed as {quoted(data.classes[output])}"
    if model is None:
        return f"the predicted {data.target}"
    if "rmse" not in model.scores:  # it isn't in the target's units
        return "the prediction"
    exposure = f" for each unit of {model.design.exposure.name}" if model.design.exposure else ""
    return f"the predicted {model.target if model.way_back else data.target}{exposure}"


def _spelled(column: Column, values: Array) -> list[str]:
    if column.levels:
        return [quoted(column.levels[int(value)]) for value in values]
    if column.kind == "date":
        return [str(np.datetime64(int(value), "D")) for value in values]
    return [f"{value:.0f}" for value in values] if _are_years(values) else apart(values.tolist(), 3)


def _are_years(values: Array) -> bool:
    return bool(((values % 1 == 0) & (values > 1000) & (values < 2200)).all())


def _slope(model: FittedModel | None, column: Column) -> str:
    """Where one coefficient says it all, in the target's units."""
    if model is None or not model.kind.is_linear or model.classes or model.link or model.way_back or column.levels:
        return ""
    terms = [term for term in model.design.terms if column.name in term.inputs]
    if len(terms) > 1 or type(terms[0]) is not Number:
        return ""
    name, unit = terms[0].label, "day" if column.kind == "date" else "unit"
    return f"That is {number(model.by_name(model.estimates)[name], 3)} for each {unit}{_within(model, name)}."


def _by_chance(
    predictor: Any, model: FittedModel | None, cases: Cases, change: Change, pair: Array, n_pairs: int
) -> str:
    """The pair was picked as the furthest apart of so many, and Bonferroni's correction allows for that."""
    some = cases.fewer(100)
    X = some.varied(change, pair)[1]
    if (half := half_widths(X, 2, model)) is None:
        return ""
    first, second = predictor.raw(X).reshape(2, len(some.values), -1).mean(axis=1)
    widening = NormalDist().inv_cdf(1 - 0.025 / (n_pairs * len(half))) / NormalDist().inv_cdf(0.975)
    return BY_CHANCE * bool((abs(second - first) < widening * half[:, 0]).all())


def _of_clusters(subject: ModelSubject, model: FittedModel | None) -> list[tuple[str, str]]:
    """The largest first, each by the columns in which its centre is furthest from the mean of all rows."""
    data, centres = subject.data, subject.predictor.centers
    X, weights = data.block.X, data.block.row_weights()
    sizes = np.array(model.sizes) if model else np.bincount(subject.predictor.predict(X), weights, len(centres))
    mean = sizes @ centres / sizes.sum()
    squares = X.multiply(X).T @ weights / weights.sum() - mean**2 if is_sparse(X) else weights @ (X - mean) ** 2
    spread = np.sqrt(np.maximum(squares / (1 if is_sparse(X) else weights.sum()), 1e-300))
    told = []
    for k in np.argsort(-sizes, kind="stable")[:MOST_CLUSTERS] if len(centres) > 1 else []:
        away = (centres[k] - mean) / spread
        if data.categorical is not None:  # a level is told of where it is common
            away = np.where(data.categorical, np.maximum(away, 0), away)
        marks = [
            _mark(subject, j, centres[k, j], mean[j])
            for j in np.argsort(-abs(away))[:MOST_MARKS]
            if abs(away[j]) > STANDS_OUT
        ]
        said = listing(marks, longest=300) or "near the average in every column"
        told.append((f"Cluster {k}", f"{percent(sizes[k] / sizes.sum())} of the rows, {'with ' * bool(marks)}{said}."))
    return told


def _mark(subject: ModelSubject, j: int, own: float, mean: float) -> str:
    data = subject.data
    name = data.columns[j]
    if (data.categorical is not None and data.categorical[j]) or np.isin(data.column(j), (0, 1)).all():
        return f"{name} for {percent(own)} (all rows: {percent(mean)})"
    is_date = name in data.dates
    own_text, mean_text = _spelled(Column(name, "date" if is_date else "number"), np.array([own, mean]))
    way = ("late" if own > mean else "early") if is_date else "high" if own > mean else "low"
    return f"{way} {name} ({own_text}; all rows: {mean_text})"
