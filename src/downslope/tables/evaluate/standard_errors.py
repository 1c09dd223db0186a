"""What a table says about how its rows came to be, and what the summary says about the errors that follow."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.linear.inference import Covariance, Influence, Sampling, Uncertainty, nested_levels, student
from downslope.tables.kinds import Fit
from downslope.tables.prepare.prepared import Prepared
from downslope.text import listing

SURPRISING = 0.001  # the chance of a chi-square so large


@dataclass(frozen=True, eq=False)
class StandardErrors:
    reason: str  # why they are of their kind, or why there are none
    kind: str | None = None
    covariance: Covariance | None = None
    cautions: list[str] = field(default_factory=list)
    influential: list[Influence] = field(default_factory=list)

    @property
    def values(self) -> Array | None:
        return None if self.covariance is None else self.covariance.errors

    @property
    def of_loss(self) -> Array | None:
        return self.covariance.of_loss if self.covariance and self.covariance.n_of_loss else None

    @property
    def degrees_of_freedom(self) -> Array | None:
        """None for the normal distribution, one number if all parameters share it, and else one for each."""
        if self.covariance is None or np.isinf(self.covariance.degrees).all():
            return None
        if not np.ptp(self.covariance.degrees):
            return np.array(self.covariance.degrees[0])
        return self.covariance.degrees_of_freedom


class _Grouping(NamedTuple):
    column: str
    groups: Array  # each row's, numbered from 0


def standard_errors(prepared: Prepared, fit: Fit, seek_influence: bool) -> StandardErrors:
    design, options = prepared.design, prepared.options
    filled = list(prepared.selection.count_missing([column.name for column in design.features]))
    groupings = _groupings(prepared)
    sampling = _sampling(prepared, groupings)
    if filled:  # only the influential rows will be kept
        sampling = replace(sampling, kind="classical")
    found = prepared.kind.uncertainty(fit, prepared.rows, design, sampling, seek_influence)
    if filled and found.covariance:
        reason = (
            f"filling the gaps of {listing(filled)} biases the coefficients of related columns, so intervals round "
            f"them wouldn't cover. {named('missing', 'drop')} gives errors"
        )
        return StandardErrors(reason, influential=found.influential)
    if (covariance := found.covariance) is None:
        if options.errors != "auto" and fit.descent.succeeded:
            raise InputError(f"{named('errors', options.errors)} can't be given for this fit: {found.reason}.")
        return StandardErrors(found.reason)
    if fit.baseline_separates:  # the intercept ran away with that level
        size, places = covariance.shape[0] * covariance.shape[1], covariance.places
        is_coefficient = places % covariance.shape[1] < covariance.shape[1] - 1
        covariance = covariance.among(np.where(places < size, is_coefficient, not fit.predictor.loss.has_thresholds))
    cautions = _unsupported(found, prepared, groupings) + _misfits(found, prepared)
    return StandardErrors(_reason(found, prepared, groupings), found.kind, covariance, cautions, found.influential)


def _groupings(prepared: Prepared) -> list[_Grouping]:
    """Groups that a split keeps whole are rows that may go together."""
    purposes = ["split_by"] if prepared.options.errors == "auto" else ["cluster", "second_cluster"]
    found = [
        _Grouping(prepared.labelled[purpose], np.unique(prepared.labels[purpose], return_inverse=True)[1])
        for purpose in purposes
        if purpose in prepared.labels
    ]
    return [grouping for grouping in found if grouping.groups.any()]


def _sampling(prepared: Prepared, groupings: list[_Grouping]) -> Sampling:
    design, kind = prepared.design, prepared.options.errors.partition(":")[0]
    times = prepared.labels.get("time")
    if kind == "serial" and times is None:
        times = np.arange(prepared.rows.n_rows)
    if kind == "serial" and times is not None and not np.ptp(times):
        raise InputError(
            f"{named('errors', 'serial')} needs rows from at least two times, and all fitted rows are from one."
        )
    weighing = filter(None, [design.weights, design.exposure if design.exposure_power else None])
    clusterings = tuple(grouping.groups for grouping in groupings)
    return Sampling(
        kind,
        counts=prepared.labels.get("counts"),
        uneven_weights=any(np.ptp(prepared.selection.extent(column.name)) for column in weighing),
        clusterings=clusterings,
        nested=nested_levels(prepared.rows, clusterings),
        times=times,
        known_noise=design.sigma is not None,
    )


def _reason(found: Uncertainty, prepared: Prepared, groupings: list[_Grouping]) -> str:
    if found.kind == "cluster":
        ways = [f"{groups.max() + 1:,} groups by {column}" for column, groups in groupings]
        known = f"the rows fall into {' and '.join(ways)}"
    elif found.kind == "serial":
        known = f"the rows are in the order of {prepared.time or 'the table'}"
    else:
        return found.reason
    return f"{known}, and {found.reason}" if prepared.options.errors == "auto" else known


def _unsupported(found: Uncertainty, prepared: Prepared, groupings: list[_Grouping]) -> list[str]:
    if not len(found.unsupported):
        return []
    design = prepared.design
    names = [*prepared.kind.parameter_names(design), "the intercept"]
    lacking = np.zeros(len(names), bool)
    lacking[found.unsupported % len(names)] = True
    for term, span in zip(design.terms, design.spans, strict=True):
        if term.indicates and term.width > 1 and lacking[span].all():
            names[span] = [f"the levels of {term.label}"] * term.width
    which = listing(dict.fromkeys(names[j] for j in np.flatnonzero(lacking)))
    unit = "stretch of time" if found.kind == "serial" else " or ".join(column for column, _ in groupings)
    return [f"No standard error for {which}: it would rest on a single {unit}, whose own noise the fit absorbs."]


def _misfits(found: Uncertainty, prepared: Prepared) -> list[str]:
    said = []
    if found.wanders:
        said.append(
            "The residuals drift for much of the series, as a random walk does, so even these errors may be too "
            "small. Fit the changes from one time to the next, in place of the levels."
        )
    if found.chi_square and found.kind == "classical" and prepared.design.sigma:
        statistic, degrees = found.chi_square
        if degrees > 0 and student.chi_square_tail(statistic, degrees) < SURPRISING:
            said.append(
                f"The residuals are {np.sqrt(statistic / degrees):.3g} times as large as {prepared.design.sigma.name} "
                f"says (chi-square {statistic:.4g} on {degrees:,.0f} degrees of freedom). Either the model is wrong, "
                f"or that column and the standard errors are too small. {named('errors', 'robust')} goes by the "
                "residuals."
            )
    return said
