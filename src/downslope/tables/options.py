"""The options of one fit: what they imply, and their checks before any file is read."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from downslope.costs import LOG, LOGIT, columns_of, declared, link_of
from downslope.costs.formula import Formula
from downslope.costs.names import PARAMETRIC_LOSSES, is_users
from downslope.costs.parametric import Parameter
from downslope.costs.weibull import Weibull
from downslope.declaring import check_choices, options_of, take
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.bounds import coefficient_bounds
from downslope.options.descent import make_settings
from downslope.options.reading import ColumnName, Reading
from downslope.options.table import FitArguments, TableOptions
from downslope.rows.folds import MOST_FOLDS
from downslope.settings import Settings, check_count, check_number
from downslope.tables.design.encoding import ROLES
from downslope.tables.design.terms.tokens import tokens_of
from downslope.tables.estimates.expressions import listed
from downslope.tables.kinds import MODEL_KINDS, Kind, usual_kind
from downslope.tables.scores.decisions import read_costs
from downslope.text import did_you_mean, listing, quoted

#: Models that other packages name, and that are an option here.
KNOWN_AS = {
    "ridge": ("l2", "auto"),
    "lasso": ("l1", "auto"),
    "poisson": ("loss", "poisson"),
    "gam": ("model", "additive"),
}
COMMONEST = "commonest"
RICHER_KINDS = ("additive", "neural")  # that auto tests against the linear model, the simpler first


@dataclass(frozen=True, kw_only=True)
class Options(TableOptions):
    reading: Reading = field(default_factory=Reading)
    settings: Settings = field(default_factory=Settings)
    chooses_kind: bool = False  # then `model` is only the simplest of those that are tested

    def __post_init__(self) -> None:
        check_choices(self)
        if self.model not in (None, *MODEL_KINDS):
            hint = f" For that, give {named(*KNOWN_AS[str(self.model)])}." if str(self.model) in KNOWN_AS else ""
            raise InputError(
                f"{named('model')} must be one of {', '.join(MODEL_KINDS)} or auto, not {self.model!r}.{hint}"
            )
        check_number(named("test_fraction"), self.test_fraction)
        if (self.test_fraction or 0) >= 1:
            raise InputError(
                f"{named('test_fraction')} is a share of the rows, such as 0.2, not {self.test_fraction!r}."
            )
        if not (isinstance(self.clusters, str) and self.clusters == "auto"):
            check_count(f"{named('clusters')}, unless it is auto,", self.clusters)
        if not isinstance(self.scheduler, str | None) or self.scheduler == "":
            raise InputError(f"{named('scheduler')} is an address such as tcp://10.0.0.5:8786, not {self.scheduler!r}.")
        for name in (*ROLES, "event", "split_by", "split_time"):
            if not isinstance(getattr(self, name), str | int | None):
                raise InputError(f"{name} must be the name of one column, not a {type(getattr(self, name)).__name__}.")
        if self.formula is not None:
            if tokens_of(self.formula)[0].text != "~" and self.target is not None:
                raise InputError(f"The formula names its target, before the ~. Leave out {named('target')}.")
            if self.features is not None:
                raise InputError(f"The formula names its columns. Leave out {named('features')}.")
        self._check_own_options()
        self._check_loss_parameters()
        self.kind.check_options(self)
        self._check_loss()
        _layers(self.hidden)
        _baselines(self.baseline)
        read_costs(self.mistake_costs)
        self._check_judging()
        if self.chooses_kind:
            self._check_richer_kinds()

    @property
    def kind(self) -> Kind[Any]:
        """Where the target is left to decide, it chooses among linear models, which take the same options."""
        return MODEL_KINDS[self.model] if self.model else usual_kind(for_classes=False)

    @property
    def loss_parameters(self) -> dict[str, Parameter]:
        """Of a user's loss: the names that have a start. With a curve, those are the curve's."""
        start, bounds = self.settings.start, self.settings.bounds
        if not isinstance(start, Mapping) or self.curve is not None or not is_users(self.loss):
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

    def _check_own_options(self) -> None:
        for kind in MODEL_KINDS.values():
            for name in kind.own_options:
                if getattr(self, name) is not None and name not in self.kind.own_options:
                    raise InputError(f"{named(name)} is for {named('model', kind.name)}.")
        if self.curve is None and isinstance(self.model_settings.start, Mapping):
            raise InputError(
                f"A start by name is for {named('curve')}, or a parameter in a loss of your own. For this model, give "
                "a number for each parameter."
            )

    def _check_loss_parameters(self) -> None:
        loss = declared(self.loss)
        if self.event is not None and loss is not Weibull:
            raise InputError(
                f"{named('event')} goes with {named('loss', 'weibull')}. A loss of your own reads the column by name."
            )
        if not (self.loss_parameters or loss in PARAMETRIC_LOSSES.values()):
            return
        if not self.kind.fits_loss_parameters:
            raise InputError(
                f"This loss has parameters of its own, which linear and additive models fit, and "
                f"{named('model', self.model)} doesn't."
            )
        if not self.settings.automatic:
            raise InputError(
                "This loss has parameters of its own, and a named rule moves only the coefficients. Leave out "
                f"{named('optimizer')}, {named('learning_rate')} and {named('batch_size')}."
            )
        if loss is Weibull and self.exposure is not None:
            raise InputError(f"{named('exposure')} multiplies a count or an amount, and the weibull loss is for times.")
        if loss.has_thresholds and (self.trials is not None or not self.settings.fit_intercept):
            raise InputError(
                "The ordinal loss is for one class in each row, and its thresholds stand in the intercept's place. "
                f"Leave out {named('trials')} and {named('fit_intercept')}."
            )

    def _check_richer_kinds(self) -> None:
        if self.scheduler is not None:
            raise InputError(f"{named('model', 'auto')} runs on one machine. Leave out {named('scheduler')}.")
        if not self.kind.is_linear:
            own = listing(map(named, self.kind.own_options))
            raise InputError(f"{own} asks for {named('model', self.model)}. Leave it out, or {named('model', 'auto')}.")
        refusals = []
        for name in RICHER_KINDS:
            try:
                replace(self, model=name, chooses_kind=False)
            except InputError as error:
                refusals.append(error)
        if len(refusals) == len(RICHER_KINDS):
            raise InputError(f"With these options, {named('model', 'auto')} has only one kind to test. {refusals[0]}")

    def _check_loss(self) -> None:
        link = link_of(self.loss, self.link)
        if self.trials is not None and link != LOGIT:
            raise InputError(
                f"{named('trials')} fits a probability: leave out {named('loss')}, or give your own with "
                f"{named('link', 'logit')}."
            )
        if self.exposure is not None and link != LOG:
            raise InputError(
                f"{named('exposure')} is for counts and amounts: it goes with {named('loss', 'poisson')}, "
                f"negative_binomial, gamma or tweedie, or your own with {named('link', 'log')}."
            )

    def _check_judging(self) -> None:
        if self.errors not in ("auto", "classical", "robust", "serial") and not self.cluster:
            raise InputError(
                f"{named('errors')} must be auto, classical, robust or cluster:COLUMN, or serial for rows in time, "
                f"not {quoted(self.errors)}."
            )
        if self.sigma is not None and self.weights is not None:
            raise InputError(f"{named('sigma')} weights each row by 1 / sigma². Leave out {named('weights')}.")
        if self.sigma is not None and not self.kind.has_errors:
            raise InputError(
                f"{named('sigma')} is for linear models and curves. With {named('model', self.model)}, use "
                f"{named('weights')}."
            )
        if self.errors != "auto" and not self.kind.has_errors:
            raise InputError(
                f"{named('errors')} is for a linear model's coefficients, and {named('model', self.model)} has none."
            )
        if self.estimate is not None and not self.kind.has_errors:
            raise InputError(
                f"{named('estimate')} is an expression of coefficients, and {named('model', self.model)} has none."
            )
        check_count(named("cv"), self.cv, least=2)
        if (self.cv or 0) > MOST_FOLDS:
            raise InputError(f"{named('cv')} is limited to {MOST_FOLDS:,} folds, not {self.cv:,}.")
        check_number(named("interval"), self.interval, positive=True)
        if (self.interval or 0) >= 1:
            raise InputError(f"{named('interval')} is the share of rows to cover, such as 0.9, not {self.interval!r}.")
        if self.split_by is not None and self.split_time is not None:
            raise InputError(
                f"Give {named('split_by')} or {named('split_time')}, not both: a group with rows on both sides of a "
                "date can't stay whole."
            )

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
            texts = [names] if isinstance(names, str) else names if isinstance(names, list | tuple) else []
            given += [name for text in texts for name in dict.fromkeys([text, *str(text).split(",")])]
        given += [token.column for token in tokens_of(self.formula)] if self.formula else []
        return [str(name) for name in given if name is not None]


def _implied_loss(given: TableOptions) -> object:
    if given.trials is not None and given.loss in (None, "logistic"):
        return "binomial"
    if given.exposure is not None and given.loss is None:
        return "poisson"
    if given.event is not None and given.loss is None:
        return "weibull"
    if given.sigma is not None and given.loss is None:
        return "squared"
    return given.loss


def _implied_model(given: TableOptions) -> str | None:
    if given.model:
        return given.model
    for kind in MODEL_KINDS.values():
        if any(getattr(given, name) is not None for name in kind.own_options):
            return kind.name
    loss = declared(given.loss)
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
    if given is None or isinstance(given, Mapping):
        return {str(name): str(level) for name, level in (given or {}).items()}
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


def make_reading(**given: object) -> Reading:
    reading = Reading(**take(Reading, given))
    _refuse_unknown(given, options_of(Reading))
    return reading


def make_options(**given: object) -> Options:
    own = take(TableOptions, given)
    reading = Reading(**take(Reading, given))
    settings = make_settings(given)
    _refuse_unknown(given, options_of(FitArguments))
    chooses_kind = isinstance(own.get("model"), str) and own["model"] == "auto"
    if chooses_kind:  # all kinds must have the same rows, and an additive model keeps those with gaps
        own = {"missing": "fill", **own, "model": None}
    asked = TableOptions(**own)
    own["model"] = _implied_model(asked)
    own["loss"] = _implied_loss(asked)
    return Options(**own, reading=reading, settings=settings, chooses_kind=chooses_kind)
