"""From what a user gives as `loss` to a Loss."""

import math
import re
from typing import Any

from downslope.costs.base import Loss
from downslope.costs.class_losses import ClassLoss, Hinge, Logistic, SquaredHinge
from downslope.costs.losses import Absolute, Gamma, Huber, Poisson, Quantile, Squared, Tweedie
from downslope.errors import InputError

NUMBER_LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "absolute": Absolute,
    "quantile": Quantile,
    "huber": Huber,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
}
CLASS_LOSSES: dict[str, type[ClassLoss]] = {"logistic": Logistic, "hinge": Hinge, "squared_hinge": SquaredHinge}


def make_loss(spec: Any, n_classes: int | None = None) -> Loss:
    """`spec` is a name, a formula in y and p, or a function of both. `n_classes` is None for a numeric target."""
    if isinstance(spec, Loss):
        return spec
    if not isinstance(spec, str) and not callable(spec):
        raise InputError(f"loss must be a name, a formula in y and p, or a function of both, not {spec!r}.")
    name, setting = _name_and_setting(spec)
    if name is None:
        from downslope.costs.user_losses import user_loss

        return user_loss(spec, n_classes)
    every = NUMBER_LOSSES | CLASS_LOSSES
    if name not in every:
        raise InputError(f"There is no loss called {name!r}. Use one of {', '.join(every)}, or a formula in y and p.")
    if n_classes is None and name in CLASS_LOSSES:
        raise InputError(f"The {name} loss is for classes. For numbers, use one of {', '.join(NUMBER_LOSSES)}.")
    if n_classes is not None and name in NUMBER_LOSSES:
        raise InputError(f"The {name} loss is for numbers. For classes, use one of {', '.join(CLASS_LOSSES)}.")
    if setting is not None:
        return every[name].with_setting(_number(setting), setting)
    return NUMBER_LOSSES[name]() if n_classes is None else CLASS_LOSSES[name].for_classes(n_classes)


def declared(spec: Any) -> Loss | type[Loss]:
    """What `spec` declares of itself, such as its link, before any data is seen. A user's own loss declares nothing."""
    return (
        spec if isinstance(spec, Loss) else (NUMBER_LOSSES | CLASS_LOSSES).get(_name_and_setting(spec)[0] or "", Loss)
    )


def _name_and_setting(spec: Any) -> tuple[str | None, str | None]:
    named = re.fullmatch(r"\s*([a-z]{2}[a-z_-]*)\s*(?::(.*))?", spec[:200].lower()) if isinstance(spec, str) else None
    return (None, None) if named is None else (named[1].replace("-", "_"), named[2])


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
