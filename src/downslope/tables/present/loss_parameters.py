"""A loss's own parameters, as a section of a model's description."""

import math

from downslope.tables.fitted import FittedModel
from downslope.tables.present.sections import Section, by_lines
from downslope.text import interval, number

MEANINGS = {
    "negative_binomial": "A count's variance is mean + mean² / theta, so a small theta is much overdispersion.",
    "ordinal": "The log-odds of the kth class or a lower one are threshold[k] less the sum of the columns' terms.",
    "weibull": "The hazard rises with time if the shape is above 1, and falls if it is below.",
}


def loss_parameters(model: FittedModel) -> list[Section]:
    loss = model.kind.loss_of(model.predictor)
    if loss is None or not loss.parameters:
        return []
    own = model.parameters.of_loss
    columns = {
        "": list(loss.parameters),
        "estimate": [number(x) if math.isfinite(x) else "infinite" for x in own.values],
    }
    if loss.has_thresholds and model.classes:
        columns["between"] = [f"{low} and {high}" for low, high in zip(model.classes, model.classes[1:], strict=False)]
    if model.loss_errors is not None:
        columns["std. error"] = [number(error, 4) for error in own.errors]
        columns["95% interval"] = list(map(interval, *own.ends))
    return [Section("The loss's parameters", table=by_lines(columns), remark=MEANINGS.get(loss.name, ""))]
