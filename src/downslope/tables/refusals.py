"""Options of a fit that make no sense, alone or together. They are refused before any file is read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from downslope.costs import LOG, LOGIT, declared, link_of
from downslope.costs.names import PARAMETRIC_LOSSES, columns_of
from downslope.costs.weibull import Weibull
from downslope.declaring import check_choices
from downslope.dialect import named
from downslope.errors import InputError
from downslope.rows.folds import MOST_FOLDS
from downslope.settings import check_count, check_number
from downslope.tables.design.encoding import ROLES
from downslope.tables.design.terms.tokens import tokens_of
from downslope.tables.kinds import MODEL_KINDS
from downslope.tables.scores.decisions import read_costs
from downslope.text import listing, quoted

if TYPE_CHECKING:
    from downslope.tables.options import Options

#: Models that other packages name, and that are an option here.
KNOWN_AS = {
    "ridge": ("l2", "auto"),
    "lasso": ("l1", "auto"),
    "poisson": ("loss", "poisson"),
    "gam": ("model", "additive"),
}
RICHER_KINDS = ("additive", "neural")  # that auto tests against the linear model, the simpler first


def check_options(options: "Options") -> None:
    _check_values(options)
    if options.formula is not None:
        if tokens_of(options.formula)[0].text != "~" and options.target is not None:
            raise InputError(f"The formula names its target, before the ~. Leave out {named('target')}.")
        if options.features is not None:
            raise InputError(f"The formula names its columns. Leave out {named('features')}.")
    _check_own_options(options)
    _check_loss_parameters(options)
    options.kind.check_options(options)
    _check_loss(options)
    read_costs(options.mistake_costs)
    _check_judging(options)
    if options.chooses_kind:
        _check_richer_kinds(options)


def _check_values(options: "Options") -> None:
    check_choices(options)
    if options.model not in (None, *MODEL_KINDS):
        hint = f" For that, give {named(*KNOWN_AS[str(options.model)])}." if str(options.model) in KNOWN_AS else ""
        raise InputError(
            f"{named('model')} must be one of {', '.join(MODEL_KINDS)} or auto, not {options.model!r}.{hint}"
        )
    check_number(named("test_fraction"), options.test_fraction)
    if (options.test_fraction or 0) >= 1:
        raise InputError(
            f"{named('test_fraction')} is a share of the rows, such as 0.2, not {options.test_fraction!r}."
        )
    if not (isinstance(options.clusters, str) and options.clusters == "auto"):
        check_count(f"{named('clusters')}, unless it is auto,", options.clusters)
    if not isinstance(options.scheduler, str | None) or options.scheduler == "":
        raise InputError(f"{named('scheduler')} is an address such as tcp://10.0.0.5:8786, not {options.scheduler!r}.")
    for name in (*ROLES, "event", "split_by", "split_time"):
        if not isinstance(getattr(options, name), str | int | None):
            raise InputError(f"{name} must be the name of one column, not a {type(getattr(options, name)).__name__}.")


def _check_own_options(options: "Options") -> None:
    for kind in MODEL_KINDS.values():
        for name in kind.own_options:
            if getattr(options, name) is not None and name not in options.kind.own_options:
                raise InputError(f"{named(name)} is for {named('model', kind.name)}.")
    if options.curve is None and isinstance(options.model_settings.start, Mapping):
        raise InputError(
            f"A start by name is for {named('curve')}, or a parameter in a loss of your own. For this model, give "
            "a number for each parameter."
        )


def _check_loss_parameters(options: "Options") -> None:
    loss = declared(options.loss)
    if options.event is not None and loss is not Weibull:
        raise InputError(
            f"{named('event')} goes with {named('loss', 'weibull')}. A loss of your own reads the column by name."
        )
    start = options.settings.start
    is_started_with_a_curve = isinstance(start, Mapping) and options.curve and start.keys() & columns_of(options.loss)
    if not (options.loss_parameters or loss in PARAMETRIC_LOSSES.values() or is_started_with_a_curve):
        return
    if not options.kind.fits_loss_parameters:
        raise InputError(
            f"This loss has parameters of its own, which linear and additive models fit, and "
            f"{named('model', options.model)} doesn't."
        )
    if not options.settings.automatic:
        raise InputError(
            "This loss has parameters of its own, and a named rule moves only the coefficients. Leave out "
            f"{named('optimizer')}, {named('learning_rate')} and {named('batch_size')}."
        )
    if loss is Weibull and options.exposure is not None:
        raise InputError(f"{named('exposure')} multiplies a count or an amount, and the weibull loss is for times.")
    if loss.has_thresholds and (options.trials is not None or not options.settings.fit_intercept):
        raise InputError(
            "The ordinal loss is for one class in each row, and its thresholds stand in the intercept's place. "
            f"Leave out {named('trials')} and {named('fit_intercept')}."
        )


def _check_richer_kinds(options: "Options") -> None:
    if options.scheduler is not None:
        raise InputError(f"{named('model', 'auto')} runs on one machine. Leave out {named('scheduler')}.")
    if not options.kind.is_linear:
        own = listing(map(named, options.kind.own_options))
        raise InputError(f"{own} asks for {named('model', options.model)}. Leave it out, or {named('model', 'auto')}.")
    refusals = []
    for name in RICHER_KINDS:
        try:
            replace(options, model=name, chooses_kind=False)
        except InputError as error:
            refusals.append(error)
    if len(refusals) == len(RICHER_KINDS):
        raise InputError(f"With these options, {named('model', 'auto')} has only one kind to test. {refusals[0]}")


def _check_loss(options: "Options") -> None:
    link = link_of(options.loss, options.link)
    if options.trials is not None and link != LOGIT:
        raise InputError(
            f"{named('trials')} fits a probability: leave out {named('loss')}, or give your own with "
            f"{named('link', 'logit')}."
        )
    if options.exposure is not None and link != LOG:
        raise InputError(
            f"{named('exposure')} is for counts and amounts: it goes with {named('loss', 'poisson')}, "
            f"negative_binomial, gamma or tweedie, or your own with {named('link', 'log')}."
        )


def _check_judging(options: "Options") -> None:
    if options.errors not in ("auto", "classical", "robust", "serial") and not options.cluster:
        raise InputError(
            f"{named('errors')} must be auto, classical, robust or cluster:COLUMN, or serial for rows in time, "
            f"not {quoted(options.errors)}."
        )
    if options.sigma is not None and options.weights is not None:
        raise InputError(f"{named('sigma')} weights each row by 1 / sigma². Leave out {named('weights')}.")
    if options.sigma is not None and not options.kind.has_errors:
        raise InputError(
            f"{named('sigma')} is for linear models and curves. With {named('model', options.model)}, use "
            f"{named('weights')}."
        )
    if options.errors != "auto" and not options.kind.has_errors:
        raise InputError(
            f"{named('errors')} is for a linear model's coefficients, and {named('model', options.model)} has none."
        )
    if options.estimate is not None and not options.kind.has_errors:
        raise InputError(
            f"{named('estimate')} is an expression of coefficients, and {named('model', options.model)} has none."
        )
    check_count(named("cv"), options.cv, least=2)
    if (options.cv or 0) > MOST_FOLDS:
        raise InputError(f"{named('cv')} is limited to {MOST_FOLDS:,} folds, not {options.cv:,}.")
    check_number(named("interval"), options.interval, positive=True)
    if (options.interval or 0) >= 1:
        raise InputError(f"{named('interval')} is the share of rows to cover, such as 0.9, not {options.interval!r}.")
    if options.split_by is not None and options.split_time is not None:
        raise InputError(
            f"Give {named('split_by')} or {named('split_time')}, not both: a group with rows on both sides of a "
            "date can't stay whole."
        )
