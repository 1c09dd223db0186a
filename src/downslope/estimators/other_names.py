"""scikit-learn's arguments that the estimators lack, and what to use in their place."""

from collections.abc import Callable, Collection, Iterable
from functools import wraps
from inspect import signature

from downslope.errors import InputError
from downslope.text import did_you_mean

_NO_NEED = "Leave it out: it isn't needed."

#: For some arguments, the advice of the first entry whose setting the estimator has. None suits any estimator.
_INSTEAD: dict[str, dict[str | None, str]] = {
    "C": {"l2": "Use l2. With standardize=False, l2 = 1 / (C * rows) is the same penalty."},
    "alpha": {
        "l1": "Use l1 or l2. With standardize=False, Lasso's is l1 = 2 * alpha, and Ridge's l2 = 2 * alpha / rows.",
        "l2": "Use l2, the strength of the penalty on the weights.",
    },
    "alphas Cs": {"l1": 'Use l1="auto" or l2="auto", which choose the strength.'},
    "penalty l1_ratio": {"l1": "Give the strength of each penalty, as l1 and l2.", "l2": "Use l2."},
    "solver algorithm": {"optimizer": 'Leave it out, or name a rule such as optimizer="adam".'},
    "eta0 learning_rate_init": {"learning_rate": "Use learning_rate, or leave it out."},
    "momentum nesterovs_momentum": {"optimizer": 'Use optimizer="momentum" or "nesterov".'},
    "positive": {"bounds": "Use bounds=(0, None)."},
    "quantile": {"loss": 'Use loss="quantile:0.9".'},
    "power": {"loss": 'Use loss="tweedie:1.5".'},
    "epsilon": {"loss": 'For Huber\'s loss, use loss="huber" or loss="huber:1.5".'},
    "hidden_layer_sizes": {"hidden": "Use hidden, as in hidden=(64, 64)."},
    "normalize": {"standardize": "Use standardize."},
    "verbose": {"log_every": "Use log_every."},
    "n_clusters": {"clusters": "Use clusters."},
    "init": {"start": "Use start, or leave it out."},
    "class_weight": {"mistake_costs": "Use mistake_costs, or sample_weight in fit."},
    "n_init": {"n_clusters": "Leave it out: several starts are tried without being asked."},
    "multi_class": {None: "Leave it out: any number of classes is handled."},
    "early_stopping validation_fraction n_iter_no_change": {None: _NO_NEED},
    "dual copy_X copy_x precompute intercept_scaling shuffle": {None: _NO_NEED},
}


class UnknownSetting(InputError, TypeError):
    """It is what Python raises for an unknown argument, and what scikit-learn's `set_params` raises."""


def refuse_unknown(owner: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name.partition("__")[0] not in known:
            ways = next((ways for names, ways in _INSTEAD.items() if name in names.split()), {})
            advice = [text for needed, text in ways.items() if needed is None or needed in known]
            advice.append(did_you_mean(name, known) or f"It has {', '.join(known)}.")
            raise UnknownSetting(f"{owner} has no setting {name}. {advice[0]}")


def naming_ours(init: Callable[..., None]) -> Callable[..., None]:
    """An `__init__` with the same signature, which answers an unknown argument with advice."""
    parameters = list(signature(init).parameters.values())[1:]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return init
    known = dict.fromkeys(parameter.name for parameter in parameters)

    @wraps(init)
    def checked(self: object, *arguments: object, **settings: object) -> None:
        refuse_unknown(type(self).__name__, settings, known)
        init(self, *arguments, **settings)

    return checked
