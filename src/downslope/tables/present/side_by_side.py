"""Several models' estimates and scores, lined up so that one name means one thing."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from downslope.tables.design.encoding import Design
from downslope.tables.design.terms.category import Indicators
from downslope.tables.estimates.parameters import INTERCEPT
from downslope.tables.estimates.quantities import COLUMNS, texts
from downslope.tables.fitted import FittedModel
from downslope.text import listing

MOST_LEVELS = 30  # coefficients of one term, past which a table only says that the term is there
SCORES = {
    "r2": "R²",
    "deviance_explained": "deviance explained",
    "rmse": "RMSE",
    "concordance": "concordance",
    "accuracy": "accuracy",
    "auc": "AUC",
    "explained": "explained",
    "aic": "AIC",
}
ROWS = {"": "", "cv_": ", cross-validated", "test_": ", held out"}


class Estimate(NamedTuple):
    """NaN stands for what can't be given."""

    value: float
    error: float
    p_value: float
    low: float
    high: float


def baselines_of(designs: Iterable[Design]) -> dict[str, str]:
    """The level that each factor's others are measured against, in the first design that has one."""
    found: dict[str, str] = {}
    for design in designs:
        for factor in (factor for term in design.terms for factor in term.factors):
            if isinstance(factor, Indicators) and factor.baseline:
                found.setdefault(factor.label, factor.levels[0])
    return found


def moved_baselines(design: Design, usual: Mapping[str, str]) -> dict[str, str]:
    if not usual:
        return {}
    return {label: level for label, level in baselines_of([design]).items() if usual.get(label, level) != level}


def _renamed(model: FittedModel, usual: Mapping[str, str]) -> dict[str, str]:
    """A name that says so, for each coefficient whose meaning depends on a baseline other than the usual one."""
    design = model.design
    moved = moved_baselines(design, usual)
    if not moved:
        return {}
    factors = [{factor.label for factor in term.factors} for term in design.terms]
    names = [term.names for term in design.terms]
    renamed: dict[str, str] = {}
    for own, own_names in zip([*factors, set()], [*names, [INTERCEPT]], strict=True):
        # A term is measured at the baselines of the factors that it is crossed with.
        crossed = set().union(*(others for others in factors if own <= others))
        if against := listing(f"{label}={level}" for label, level in moved.items() if label in crossed):
            renamed |= {name: f"{name} (baseline {against})" for name in own_names}
    return renamed


def all_estimates(fits: Mapping[str, FittedModel], baselines: Mapping[str, str]) -> pl.DataFrame:
    frames = []
    for model in fits.values():
        frame = model.parameters.to_frame()
        if renamed := _renamed(model, baselines):
            frame = frame.with_columns(frame["term"].replace(renamed))
        frames.append(frame)
    keys = texts([key for key, frame in zip(fits, frames, strict=True) for _ in range(len(frame))])
    every = pl.concat(frames, how="diagonal_relaxed", rechunk=True).with_columns(fit=keys)
    return every.select("fit", *(name for name in ("class", "term") if name in every.columns), *COLUMNS)


class Lines(NamedTuple):
    estimates: dict[str, dict[str, Estimate]]  # by a line's name, and then by each fit that has it
    absorbed: dict[str, list[str]]  # the terms with too many levels to list, each with the fits that have it


def lined_up(fits: Mapping[str, FittedModel], baselines: Mapping[str, str]) -> Lines:
    """Any expressions come last. They and a loss's parameters get no p-value, as 0 may be no value worth testing."""
    absorbed: dict[str, list[str]] = {}
    unlisted: set[tuple[str, str]] = set()
    for key, model in fits.items():
        renamed = _renamed(model, baselines)
        for label, span in model.parameters.terms:
            if span.stop - span.start > MOST_LEVELS:
                absorbed.setdefault(label, []).append(key)
                unlisted.update((key, renamed.get(name, name)) for name in model.parameters.names[span])
    estimates: dict[str, dict[str, Estimate]] = {}
    frame = all_estimates(fits, baselines).with_columns(pl.col(COLUMNS).fill_null(np.nan))
    for key, *of_class, term, value, error, p, low, high in frame.rows():
        if (key, term) not in unlisted:
            name = f"{term} [{of_class[0]}]" if of_class and of_class[0] is not None else term
            p_value = np.nan if term in fits[key].loss_parameters else p
            estimates.setdefault(name, {})[key] = Estimate(value, error, p_value, low, high)
    for key, model in fits.items():
        if model.expressions:
            for text, *numbers in model.parameters.estimate(model.expressions).fill_null(np.nan).rows():
                estimates.setdefault(text, {})[key] = Estimate(*numbers)._replace(p_value=np.nan)
    return Lines(estimates, absorbed)


def scores_of(fits: Mapping[str, FittedModel]) -> dict[str, dict[str, float]]:
    """By a line's name, and then by each fit that has it. The loss stands in where a fit has no usual score."""
    lines: dict[str, dict[str, float]] = {}
    for start, rows in ROWS.items():
        for key, model in fits.items():
            names = [name for name in SCORES if start + name in model.scores]
            if model.design.exposure and "r2" in names:  # it would credit the model with what the exposure explains
                names.remove("r2")
            if start and "aic" in names:
                names.remove("aic")
            if not names and f"{start}loss" in model.scores:
                names = ["loss"]
            for name in names:
                lines.setdefault(SCORES.get(name, name) + rows, {})[key] = model.scores[start + name]
    return lines
