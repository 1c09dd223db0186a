"""From what a user gives as `loss` to a Loss."""

import math
import re
from typing import Any

from downslope.costs.class_losses import Hinge, Logistic, Softmax, SquaredHinge
from downslope.costs.losses import Absolute, Huber, Loss, Poisson, Quantile, Squared
from downslope.errors import InputError

NUMBER_LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "absolute": Absolute,
    "quantile": Quantile,
    "huber": Huber,
    "poisson": Poisson,
}
CLASS_LOSSES = ("logistic", "hinge", "squared_hinge")


def make_loss(spec: Any, n_classes: int | None = None) -> Loss:
    """`spec` is a name, a formula in y and p, or a function of both. `n_classes` is None for a numeric target."""
    if isinstance(spec, Loss):
        return spec
    if not isinstance(spec, str) and not callable(spec):
        raise InputError(f"loss must be a name, a formula in y and p, or a function of both, not {spec!r}.")
    named = re.fullmatch(r"\s*([a-z]{2}[a-z_-]*)\s*(?::(.*))?", spec[:200].lower()) if isinstance(spec, str) else None
    if named is None:
        from downslope.costs.user_losses import user_loss

        return user_loss(spec, n_classes)
    name, setting = named[1].replace("-", "_"), named[2]
    if name not in NUMBER_LOSSES and name not in CLASS_LOSSES:
        known = ", ".join([*NUMBER_LOSSES, *CLASS_LOSSES])
        raise InputError(f"There is no loss called {name!r}. Use one of {known}, or a formula in y and p.")
    if n_classes is None and name in CLASS_LOSSES:
        raise InputError(f"The {name} loss is for classes. For numbers, use one of {', '.join(NUMBER_LOSSES)}.")
    if n_classes is not None and name in NUMBER_LOSSES:
        raise InputError(f"The {name} loss is for numbers. For classes, use one of {', '.join(CLASS_LOSSES)}.")
    if setting is not None:
        return _with_setting(name, setting)
    if n_classes is None:
        return NUMBER_LOSSES[name]()
    if name == "logistic":
        return Logistic() if n_classes == 2 else Softmax(classes=n_classes)
    return Hinge(classes=n_classes) if name == "hinge" else SquaredHinge(classes=n_classes)


def _with_setting(name: str, setting: str) -> Loss:
    try:
        number = float(setting)
    except ValueError:
        number = math.nan
    if name == "quantile":
        if not 0 < number < 1:
            raise InputError(f"A quantile lies between 0 and 1, as in quantile:0.9, not {setting!r}.")
        return Quantile(level=number)
    if name == "huber":
        if not 0 < number < math.inf:
            raise InputError(f"Huber's delta is a number above 0, as in huber:1.5, not {setting!r}.")
        return Huber(delta=number)
    raise InputError(f"The {name} loss takes no setting after a colon.")
