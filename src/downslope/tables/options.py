"""The options of one fit: what was given, and what that implies."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from downslope.costs import columns_of, declared
from downslope.costs.formula import Formula
from downslope.costs.names import is_users
from downslope.costs.parametric import Parameter
from downslope.declaring import options_of, take
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.bounds import coefficient_bounds
from downslope.options.descent import make_settings
from downslope.options.reading import ColumnName, Reading
from downslope.options.table import FitArguments, TableOptions
from downslope.settings import Settings
from downslope.tables.design.terms.tokens import tokens_of
from downslope.tables.estimates.expressions import listed
from downslope.tables.kinds import MODEL_KINDS, Kind, usual_kind
from downslope.tables.refusals import check_options
from downslope.tables.scores.decisions import read_costs
from downslope.text import did_you_mean, listing, quoted

USUAL_READING = Reading()
COMMONEST = "commonest"


@dataclass(frozen=True, kw_only=True)
class Options(TableOptions):
    reading: Reading = field(default_factory=Reading)
    settings: Settings = field(default_factory=Settings)
    chooses_kind: bool = False  # then `model` is only the simplest of those that are tested

    def __post_init__(self) -> None:
        check_options(self)
        _layers(self.hidden)
        _baselines(self.baseline)

    @property
    def kind(self) -> Kind[Any]:
        """Where the target is left to decide, it chooses among linear models, which take the same options."""
        return MODEL_KINDS[self.model] if self.model else usual_kind(for_classes=False)

    @property
    def loss_parameters(self) -> dict[str, Parameter]:
        """Of a user's loss: the names that have a start. With a curve, those are the curve's."""
        start, bounds = self.settings.start, self.settings.bounds
        if start is None or self.curve is not None or not (isinstance(start, Mapping) and is_users(self.loss)):
            return {}
        own = {name: ends for name, ends in bounds.items() if name in start} if isinstance(bounds, Mapping) else None
        lows, highs = coefficient_bounds(own, (1, len(start)), list(start))
        for (name, value), low, high in zip(start.items(), lows[0], highs[0], strict=True):
            if not (isinstance(value, Real) and math.isfinite(value) and low <= value <= high):
                raise InputError(f"The start of {name} must be a number within its bounds, not {value!r}.")
        each = zip(start.items(), lows[0].tolist(), highs[0].tolist(), strict=True)
        return {name: Parameter(float(value), low, high) for (name, value), low, high in each}

    @property
    def model_settings(self) -> Settings:
        """Without the starts and bounds that are the loss's."""
        if not (own := self.loss_parameters):
            return self.settings
        bounds = self.settings.bounds
        if isinstance(bounds, Mapping):
            bounds = {name: ends for name, ends in bounds.items() if name not in own} or None
        return replace(self.settings, start=None, bounds=bounds)

    @property
    def layers(self) -> Sequence[int] | None:
        return _layers(self.hidden)

    @property
    def baselines(self) -> dict[str, str]:
        """Each level by its column."""
        return _baselines(self.baseline)

    @property
    def commonest_baselines(self) -> bool:
        """Whether a category that `baselines` doesn't name has its commonest level first."""
        return COMMONEST in _baseline_words(self.baseline)

    @property
    def expressions(self) -> list[str]:
        """Of the parameters, to estimate."""
        return [] if self.estimate is None else listed(self.estimate)

    @property
    def costs_of_classes(self) -> dict[str, float] | None:
        return read_costs(self.mistake_costs)

    @property
    def fills(self) -> bool:
        """Whether rows with a missing value are kept."""
        return self.missing == "fill" or (self.missing is None and self.kind.keeps_gaps)

    @property
    def cluster(self) -> str | None:
        """The column whose groups the errors are clustered by, or two with a comma between them."""
        kind, _, name = str(self.errors).partition(":")
        return name if kind == "cluster" and name.strip(", ") else None

    @property
    def needs_time(self) -> bool:
        """Whether the errors depend on the order of the rows in time."""
        is_penalised = bool(self.settings.l1 or self.settings.l2)
        return self.errors in ("auto", "serial") and self.kind.has_errors and not is_penalised

    @property
    def labels(self) -> dict[str, ColumnName]:
        """The columns that say which rows a split keeps together, by their purpose."""
        given = {"split_by": self.split_by, "split_time": self.split_time}
        return {purpose: name for purpose, name in given.items() if name is not None}

    @property
    def has_class_loss(self) -> bool:
        return declared(self.loss).for_classes_only

    @property
    def wanted(self) -> list[str]:
        """Names that the header is expected to hold."""
        given = [self.target, self.weights, self.sigma, self.counts, self.exposure, self.trials, *self.labels.values()]
        given += [self.event, *columns_of(self.loss, self.loss_parameters)]
        given += Formula.of_its_names(self.curve).variables if self.curve else ()
        lists = self.features, self.ignore, self.categorical, self.numeric, self.cluster
        for names in (*lists, self.reading.exact_levels):
            if names is None:
                continue
            texts = [names] if isinstance(names, str) else names if isinstance(names, list | tuple) else []
            given += [name for text in texts for name in dict.fromkeys([text, *str(text).split(",")])]
        given += [token.column for token in tokens_of(self.formula)] if self.formula else []
        return [str(name) for name in given if name is not None]


def _implied_loss(given: Mapping[str, object]) -> object:
    loss = given.get("loss")
    if "trials" in given and loss in (None, "logistic"):
        return "binomial"
    if loss is not None:
        return loss
    if "exposure" in given:
        return "poisson"
    if "event" in given:
        return "weibull"
    return "squared" if "sigma" in given else None


def _implied_model(given: Mapping[str, object]) -> object:
    if given.get("model"):
        return given["model"]
    for kind in MODEL_KINDS.values():
        if not given.keys().isdisjoint(kind.own_options):
            return kind.name
    loss = declared(given.get("loss"))
    if loss.for_classes_only:
        return usual_kind(for_classes=True, probabilities=loss.gives_probabilities).name
    return None


def _layers(hidden: int | str | Sequence[int] | None) -> Sequence[int] | None:
    if isinstance(hidden, str):
        if not all(size.strip().isdecimal() and len(size) < 20 for size in hidden.split(",")):
            raise InputError(f"{named('hidden')} gives the size of each layer, such as 64,64, not {quoted(hidden)}.")
        return tuple(map(int, hidden.split(",")))
    return (hidden,) if isinstance(hidden, int) else hidden


def _baselines(given: str | Sequence[str] | Mapping[str, object] | None) -> dict[str, str]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return {str(name): str(level) for name, level in given.items()}
    return dict(word.split("=", 1) for word in _baseline_words(given) if word != COMMONEST)


def _baseline_words(given: str | Sequence[str] | Mapping[str, object] | None) -> list[str]:
    """Each is COLUMN=LEVEL, or commonest."""
    if given is None or isinstance(given, Mapping):
        return []
    words: list[str] = []
    for text in [given] if isinstance(given, str) else given:
        first, _, rest = text.partition(",")
        if first.strip() == COMMONEST:
            words += [COMMONEST, *_baseline_words(rest or None)]
            continue
        if "=" not in text:
            raise InputError(
                f"{named('baseline')} names a column and its level, such as town=Monroe, or is commonest, not "
                f"{quoted(text)}."
            )
        for position, word in enumerate(text.split(",")):  # a comma starts a new pair only if an equals sign follows
            if position and ("=" not in word or "=" not in words[-1]):
                words[-1] += "," + word
            else:
                words.append(word)
    return words


def _refuse_unknown(given: dict[str, Any], known: Iterable[str]) -> None:
    for name in given:
        hint = did_you_mean(name, known) or f"There are {listing(known, most=50)}."
        hint = "Fit first, then call downslope.report(model, table, path)." if name == "report" else hint
        hint = "For a model of each group, call downslope.fit_each." if name == "by" else hint
        raise InputError(f"There is no option {name}. {hint}")


def _take_reading(given: dict[str, Any]) -> Reading:
    own = take(Reading, given)
    return Reading(**own) if own else USUAL_READING


def make_reading(**given: object) -> Reading:
    reading = _take_reading(given)
    _refuse_unknown(given, options_of(Reading))
    return reading


def make_options(**given: object) -> Options:
    own = take(TableOptions, given)
    reading = _take_reading(given)
    settings = make_settings(given)
    _refuse_unknown(given, options_of(FitArguments))
    chooses_kind = isinstance(own.get("model"), str) and own["model"] == "auto"
    if chooses_kind:  # all kinds must have the same rows, and an additive model keeps those with gaps
        own = {"missing": "fill", **own, "model": None}
    own["model"] = _implied_model(own)
    own["loss"] = _implied_loss(own)
    return Options(**own, reading=reading, settings=settings, chooses_kind=chooses_kind)
