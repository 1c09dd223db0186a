"""From what a user gives as `loss` to a Loss."""

import math
import re
from collections.abc import Mapping

from downslope.costs.base import Loss
from downslope.costs.class_losses import ClassLoss, Hinge, Logistic, SquaredHinge
from downslope.costs.links import IDENTITY, LINKS, Link
from downslope.costs.losses import Absolute, Binomial, Gamma, Huber, Poisson, Quantile, Squared, Tweedie
from downslope.costs.negative_binomial import NegativeBinomial
from downslope.costs.ordinal import Ordinal
from downslope.costs.parametric import Parameter
from downslope.costs.weibull import Weibull
from downslope.errors import InputError

NUMBER_LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "absolute": Absolute,
    "quantile": Quantile,
    "huber": Huber,
    "poisson": Poisson,
    "binomial": Binomial,
    "gamma": Gamma,
    "tweedie": Tweedie,
}
CLASS_LOSSES: dict[str, type[ClassLoss]] = {"logistic": Logistic, "hinge": Hinge, "squared_hinge": SquaredHinge}
PARAMETRIC_LOSSES: dict[str, type[Loss]] = {loss.name: loss for loss in (NegativeBinomial, Ordinal, Weibull)}
_EVERY_LOSS = NUMBER_LOSSES | CLASS_LOSSES | PARAMETRIC_LOSSES


def make_loss(
    spec: object,
    n_classes: int | None = None,
    link: str | None = None,
    parameters: Mapping[str, Parameter] | None = None,
) -> Loss:
    """`spec` is a name, a formula in y and p, or a function of both. `n_classes` is None for a numeric target.

    `parameters` are those of a user's loss. It is None where the caller can't fit those of any loss.
    """
    chosen = link_of(spec, link)
    if isinstance(spec, Loss):
        return spec
    if not isinstance(spec, str) and not callable(spec):
        raise InputError(f"loss must be a name, a formula in y and p, or a function of both, not {spec!r}.")
    name, setting = _name_and_setting(spec)
    if name is None:
        from downslope.costs.user_specs import user_loss

        return user_loss(spec, n_classes, chosen, parameters)
    every = _EVERY_LOSS
    if name not in every:
        raise InputError(f"There is no loss called {name!r}. Use one of {', '.join(every)}, or a formula in y and p.")
    if parameters is None and name in PARAMETRIC_LOSSES:
        raise InputError(
            f"The {name} loss has parameters of its own, which only a table's linear and additive models fit. Use "
            "downslope.fit, TableRegressor or TableClassifier."
        )
    if n_classes is None and every[name].for_classes_only:
        raise InputError(f"The {name} loss is for classes. For numbers, use one of {', '.join(NUMBER_LOSSES)}.")
    if n_classes is not None and not every[name].for_classes_only:
        raise InputError(f"The {name} loss is for numbers. For classes, use one of {', '.join(CLASS_LOSSES)}.")
    if setting is not None:
        return every[name].with_setting(_number(setting), setting)
    if n_classes is None:
        return every[name]()
    return Ordinal(n_classes) if name == Ordinal.name else CLASS_LOSSES[name].for_classes(n_classes)


def declared(spec: object) -> Loss | type[Loss]:
    """What `spec` declares of itself, such as its link, before any data is seen. A user's own loss declares nothing."""
    if isinstance(spec, Loss):
        return spec
    name, _ = _name_and_setting(spec)
    return _EVERY_LOSS.get(name or "", Loss)


def is_users(spec: object) -> bool:
    return callable(spec) or (isinstance(spec, str) and _name_and_setting(spec)[0] is None)


def link_of(spec: object, link: str | None) -> Link:
    """A user's loss has the link that is asked for, and any other has its own."""
    if link is not None and (not isinstance(link, str) or link not in LINKS):
        raise InputError(f"link must be log or logit, not {link!r}.")
    if is_users(spec):
        return IDENTITY if link is None else LINKS[link]
    if link is not None and LINKS[link] != declared(spec).link:
        raise InputError(
            "link is for a loss of your own, such as '(y - p)**2'. Of the built-in ones, poisson, gamma and tweedie "
            "have a log link, and logistic and binomial a logit."
        )
    return declared(spec).link


def columns_of(spec: object, parameters: Mapping[str, Parameter] | None = None) -> tuple[str, ...]:
    """The names that a user's loss reads, besides y, p and its parameters."""
    return make_loss(spec, parameters=parameters).columns if is_users(spec) or isinstance(spec, Loss) else ()


def _name_and_setting(spec: object) -> tuple[str | None, str | None]:
    if not isinstance(spec, str):
        return None, None
    if spec in _EVERY_LOSS:
        return spec, None
    named = re.fullmatch(r"\s*([a-z]{2}[a-z_-]*)\s*(?::(.*))?", spec[:200].lower())
    return (None, None) if named is None else (named[1].replace("-", "_"), named[2])


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
