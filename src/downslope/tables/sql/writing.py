"""The query that gives what `predict` gives."""

from itertools import pairwise

import numpy as np
from sqlglot import ErrorLevel

from downslope.costs import class_losses, losses
from downslope.costs.negative_binomial import NegativeBinomial
from downslope.costs.ordinal import Ordinal
from downslope.costs.user_losses import UserLoss
from downslope.costs.weibull import Weibull
from downslope.errors import InputError
from downslope.tables.design.encoding import Label
from downslope.tables.fitted import FittedModel
from downslope.tables.predicting import probability_names
from downslope.tables.scores.decisions import DECIMALS
from downslope.tables.sql.amounts import Amounts
from downslope.tables.sql.arithmetic import Arithmetic
from downslope.tables.sql.dialects import dialect_called
from downslope.tables.sql.inputs import Inputs
from downslope.tables.sql.predictors import INVERSE, WRITERS
from downslope.tables.sql.query import Query
from downslope.tables.sql.terms import Terms
from downslope.tables.sql.values import Value, all_of, call, case, joined, total, value_of, whole
from downslope.text import quoted

#: Those whose predictions are written here. Any other is refused, since it may predict in a way of its own.
KNOWN_LOSSES = {
    *(losses.Squared, losses.Absolute, losses.Quantile, losses.Huber),
    *(losses.Poisson, losses.Binomial, losses.Gamma, losses.Tweedie),
    *(class_losses.Logistic, class_losses.Softmax, class_losses.Hinge, class_losses.SquaredHinge),
    *(NegativeBinomial, Ordinal, Weibull),
}
TIE = 0.5 * 10**-DECIMALS  # between two classes' scores
MOST_PARTS = 3  # of a table's name: its database, its schema, and its own


def to_sql(model: FittedModel, table: str, dialect: str) -> str:
    query, parts = Query(dialect_called(dialect)), _parts_of(table)
    _check_writable(model)
    inputs = Inputs(query, model.design)
    terms = Terms(inputs, Arithmetic(query))
    raw = WRITERS[type(model.predictor)](model.predictor, terms)
    outputs = [query.named(output, "raw") for output in raw.outputs]
    answers = _of_classes(model, terms, outputs) if model.classes else _of_amounts(model, inputs, terms, outputs[0])
    conditions = [*inputs.conditions, *map(terms.is_usable, model.design.fallible), raw.is_defined]
    is_usable = query.step(all_of(conditions), "is usable")
    select = query.select(parts, {name: case((is_usable, answer)) for name, answer in answers.items()})
    header = ["A downslope model. It gives NULL where it has no prediction. It reads:", *inputs.expectations()]
    text = select.sql(query.dialect.name, pretty=True, unsupported_level=ErrorLevel.RAISE, max_text_width=120)
    return "".join(f"-- {line}\n" for line in header) + text


def _parts_of(table: object) -> list[str]:
    parts = table.split(".") if isinstance(table, str) else []
    if not 1 <= len(parts) <= MOST_PARTS or not all(parts):
        raise InputError(f"The table is named as in sales or shop.sales, not as {quoted(table)}.")
    return parts


def _check_writable(model: FittedModel) -> None:
    if type(model.predictor) not in WRITERS:
        raise InputError(
            f"SQL is written for linear models, additive models and curves, which are short sums and formulas. This "
            f"is a {model.kind.name} model: add its predictions to a table with `downslope predict`."
        )
    loss = model.predictor.loss
    if not (type(loss) in KNOWN_LOSSES or isinstance(loss, UserLoss)) or loss.link not in INVERSE:
        raise InputError(
            f"The predictions of the loss {loss.spec} can't be written as SQL. Add them to a table with "
            "`downslope predict`."
        )


def _of_amounts(model: FittedModel, inputs: Inputs, terms: Terms, raw: Value) -> dict[str, Value]:
    amounts, arithmetic, loss, exposure = Amounts(inputs, terms), terms.arithmetic, model.predictor.loss, None
    if isinstance(loss, Weibull):  # its median
        raw += np.log(loss.predict(np.zeros(1)))[0]
    prediction = mean = terms.query.named(arithmetic(INVERSE[loss.link], p=raw), "mean")
    if model.design.exposure:
        exposure = inputs.required(model.design.exposure)
        inputs.conditions.append(exposure >= 0)
        prediction = arithmetic("exp(raw + log(exposure))", raw=raw, exposure=exposure)
    if model.way_back:
        prediction = amounts.smeared(model.way_back, terms.query.named(prediction))
    answers = {"prediction": prediction}
    if model.interval:
        ends = amounts.ends(model.interval, loss, mean, exposure)
        if model.way_back:
            ends = amounts.in_own_units(model.interval, model.way_back, ends)
        answers |= {"lower": ends[0], "upper": ends[1]}
    return {name: terms.query.named(answer, name) for name, answer in answers.items()}


def _of_classes(model: FittedModel, terms: Terms, raw: list[Value]) -> dict[str, Value]:
    """As `decide`, and the losses' `predict`."""
    query, arithmetic, labels = terms.query, terms.arithmetic, list(map(_label, model.classes or []))
    costs = np.ones(len(labels)) if model.mistake_costs is None else model.mistake_costs

    def greatest(values: list[Value]) -> Value:
        return query.named(joined(lambda some: call(query.dialect.greatest, *some), values), "greatest")

    ends = {}
    if isinstance(loss := model.predictor.loss, Ordinal):
        if model.interval:
            reaches = {"lower": model.interval.lows[0], "upper": model.interval.highs[0]}
            ends = {name: _class_at(raw[0] + reach, loss, labels) for name, reach in reaches.items()}
        raw = _scores_of_ordered(loss, arithmetic, raw[0])
    if len(raw) == 1:
        prediction = case((raw[0] + np.log(costs[1] / costs[0]) > TIE, labels[1]), otherwise=labels[0])
        probabilities = [arithmetic("sigmoid(-p)", p=raw[0]), arithmetic("sigmoid(p)", p=raw[0])]
    else:
        scores = [query.named(own + np.log(cost), "score") for own, cost in zip(raw, costs, strict=True)]
        best, top = greatest(scores), greatest(raw)
        prediction = case(*((score >= best - TIE, label) for score, label in zip(scores, labels, strict=True)))
        odds = [query.named(arithmetic("exp(p - top)", p=own, top=top), "odds") for own in raw]
        all_odds = query.named(total(odds), "all odds")
        probabilities = [own / all_odds for own in odds]
    if not model.has_probabilities:
        return {"prediction": prediction}
    named = zip(probability_names(model), probabilities, strict=True)
    return {"prediction": prediction} | {name: query.named(own, "probability") for name, own in named} | ends


def _class_at(p: Value, loss: Ordinal, labels: list[Value]) -> Value:
    below = ((p <= threshold, label) for threshold, label in zip(loss.point, labels, strict=False))
    return case(*below, otherwise=labels[-1])


def _scores_of_ordered(loss: Ordinal, arithmetic: Arithmetic, p: Value) -> list[Value]:
    """As its `class_scores`: the log of each class's probability, or of two classes the log-odds."""
    if loss.n_classes == 2:
        return [p - loss.point[0]]
    log_probability = "log(-expm1(low - high)) - softplus(low - p) - softplus(p - high)"
    edges = pairwise([-np.inf, *loss.point, np.inf])
    return [arithmetic.query.named(arithmetic(log_probability, p=p, low=low, high=high)) for low, high in edges]


def _label(label: Label) -> Value:
    if isinstance(label, float):
        return value_of(label).cast("double")
    return whole(label) if type(label) is int else value_of(label)
