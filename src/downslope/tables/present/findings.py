"""Findings, in sentences for someone who knows the data and not the method. They show estimates, and test nothing."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.caching import cached_property
from downslope.models.columns import describe_block
from downslope.rows import Block
from downslope.tables.design.encoding import Design
from downslope.tables.design.spelling import spelled
from downslope.tables.estimates import shapes
from downslope.tables.estimates.bins import Bins
from downslope.tables.estimates.claims import Claim, Finding, Stratum, followers_of
from downslope.tables.estimates.means import has_ranks
from downslope.tables.estimates.profiles import Profile
from downslope.tables.estimates.responses import Evidence, HeldResponse, PlainResponse, Response
from downslope.tables.estimates.study import Statement
from downslope.tables.present.headline import rare_class
from downslope.text import apart, interval, listing, number, percent, quoted

LONG_NAME = 30  # characters
MOST_TIES, MOST_LEGS, MOST_PROFILES = 3, 3, 12
MOST_CLUSTERS, MOST_MARKS = 12, 3
STANDS_OUT = 0.4  # standard deviations from the mean of all rows


def name_of(response: Response, stratum: Stratum | None = None) -> str:
    name = response.bins.column.name
    if followers := [other.column.name for other in followers_of(response)]:
        name += f", with {listing(followers, 3)} moving along"
    if stratum:
        rows = np.isin(stratum.by.codes, stratum.codes)
        name += f", where {stratum.by.column.name} is {_range_of(stratum.by, rows)}"
    return name


def profiles(responses: list[HeldResponse], findings: list[Finding]) -> list[Profile]:
    """Those of the findings, and then the largest others. A lasso leaves many flat, and those aren't drawn."""
    named = []
    for finding in findings:
        if finding.overall and isinstance(finding.overall.response, HeldResponse):
            named.append((name_of(finding.overall.response), finding.overall.response))
        named += [(name_of(own.claim.response, own), own.claim.response) for own in finding.strata]  # type: ignore[misc]
    drawn = {
        bins.column.name for _, own in named for bins in (own.bins, *(own.followers if own.bins.is_ordered else []))
    }
    others = [own for own in responses if own.bins.column.name not in drawn]
    if named or any(own.size for own in others):
        others = [own for own in others if own.size]
    named += [(name_of(own), own) for own in others]
    return [Profile.of(name, response) for name, response in named[:MOST_PROFILES]]


def _range_of(bins: Bins, rows: Array) -> str:
    """Of these rows' values. They share a level, if the column has levels."""
    if not bins.is_ordered:
        return quoted(bins.levels[bins.codes[rows][0]])
    ends = np.array([bins.values[rows].min(), bins.values[rows].max()])
    return " to ".join(dict.fromkeys(spelled(ends, bins.column.kind == "date", bins.at)))


@dataclass(frozen=True, eq=False)
class Wording:
    evidence: Evidence
    in_units: bool = True  # whether the prediction is in the target's units

    def statements(self, findings: list[Finding]) -> list[Statement]:
        said = []
        for finding in findings:
            if claim := finding.overall:
                is_plain = isinstance(claim.response, PlainResponse)
                effect = "with the other columns held, its effect isn't clear." if is_plain else self._told(claim)
                text = f"{effect}{self._averages(claim)}{self._ties(claim)}"
                if others := [
                    own.bins.column.name for own in findings if own.strata and own.strata[0].by is finding.bins
                ]:
                    text += f" This varies with {listing(others)}."
                said.append(Statement(name_of(claim.response), text))
            for stratum in finding.strata:
                own = stratum.claim
                text = self._told(own) if own.legs else "no effect is clear."
                if own.legs and not finding.overall:
                    text += f"{self._averages(own)}{self._ties(own)}"
                said.append(Statement(name_of(own.response, stratum), text))
        return said

    @property
    def _design(self) -> Design:
        return self.evidence.rows.design

    @property
    def _is_share(self) -> bool:
        loss = self.evidence.means.predictor.loss
        return bool(self._design.trials) or (loss.gives_probabilities and not has_ranks(loss))

    @cached_property
    def _sign(self) -> int:
        """-1 to speak of the first of two classes, where that is the rare one."""
        rows = self.evidence.rows
        if len(self._design.classes or []) != 2:
            return 1
        return -1 if rare_class(np.bincount(rows.beside.y.astype(int), rows.weights, 2)) == 0 else 1

    def _label(self, output: int) -> str:
        classes = self._design.classes or []
        return quoted(classes[max(self._sign, 0) if len(classes) == 2 else output])

    def _outcome(self, output: int) -> str:
        design = self._design
        assert design.target is not None
        target = design.target.name
        if has_ranks(self.evidence.means.predictor.loss):
            return f"the mean rank of {target} among its {len(design.classes or [])} classes"
        if self.evidence.means.predictor.loss.name == "weibull":
            return f"the median {target}"
        if design.classes and self._is_share:
            return f"the chance {'of' if len(target) > LONG_NAME else f'that {target} is'} {self._label(output)}"
        if design.classes:
            return f"the score for {self._label(output)}"
        if not self.in_units:
            return "the prediction"
        if design.exposure:
            return f"the predicted {target} per {design.exposure.name}"
        return f"the predicted {design.fitted_target if design.trials else target}"

    def _amount(self, claim: Claim, leg: shapes.Pair, per: float = 1.0, unit: str = "") -> str:
        change, scale = claim.change(leg), (100 if self._is_share else 1) / per
        size, margin = abs(change.values[0]) * scale, change.margins[0] * scale
        most = min(size + margin, max(size, 100)) if self._is_share else size + margin
        points = " points" if self._is_share else ""
        within = f" (95% interval {interval(size - margin, most, 3)})" if margin > 1e-9 * size else ""
        return f"{number(size, 3)}{points}{unit}{within}"

    def _told(self, claim: Claim) -> str:
        return self._of_number(claim) if claim.response.bins.is_ordered else self._of_levels(claim)

    def _of_levels(self, claim: Claim) -> str:
        (leg,), what = claim.legs, self._outcome(claim.output)
        low, high = (_level(claim.response, place) for place in leg[:: self._sign])
        return f"{what} is higher for {high} than for {low}, by {self._amount(claim, leg)}."

    def _ties(self, claim: Claim) -> str:
        response = claim.response
        if response.bins.is_ordered or len(response.bins.levels) + response.bins.leaves_out_levels == 2:
            return ""
        ends = claim.legs[0][:: -self._sign]
        ties, said = [claim.ties_with(end) for end in ends], []
        for end, own, others in zip(ends, ties, ties[::-1], strict=True):
            if tied := [_level(response, place) for place in own if place not in others]:
                said.append(f"{listing(tied, MOST_TIES)} tie{'s' * (len(tied) == 1)} with {_level(response, end)}")
        if either := [_level(response, place) for place in ties[0] if place in ties[1]]:
            said.append(f"{listing(either, MOST_TIES)} may tie with either")
        if said:
            return f" Within chance, {'; '.join(said)}."
        heights = response.heights(claim.output)
        is_whole = len(heights) == len(response.bins.levels) and not response.bins.leaves_out_levels
        if np.ptp(heights[list(claim.legs[0])]) < np.ptp(heights) or len(heights) == 2:
            return ""
        return f" They are the highest and the lowest{'' if is_whole else f' of {len(heights)} levels compared'}."

    def _of_number(self, claim: Claim) -> str:
        response, what = claim.response, self._outcome(claim.output)
        is_date, at = response.bins.column.kind == "date", response.at
        places, said = dict(enumerate(spelled(at, is_date))), list[str]()
        for leg, direction in zip(claim.legs, claim.directions, strict=True):
            (first, last), way = leg, "rises" if self._sign * direction > 0 else "falls"
            if len(claim.legs) > MOST_LEGS and leg != claim.main_leg:
                continue
            if len(at) > 2 and len(claim.legs) == 1 and shapes.is_straight(at, response.heights(claim.output)):
                unit = f" for each {'day' if is_date else 'unit'}"
                return f"{what} {way} by {self._amount(claim, leg, at[last] - at[first], unit)}."
            start = f"From there to {places[last]}, it" if said else f"from {places[first]} to {places[last]}, {what}"
            part = _steepest(claim) if leg == claim.main_leg else None
            mostly = f", mostly between {places[part[0]]} and {places[part[1]]}" if part else ""
            said.append(f"{start} {way} by {self._amount(claim, leg)}{mostly}.")
        if len(claim.legs) > MOST_LEGS:
            said.append(f"In all it turns {len(claim.legs) - 1} times.")
        return " ".join(said)

    def _averages(self, claim: Claim) -> str:
        """Of the target itself, so that a reader can check them."""
        response, output, design = claim.response, claim.output, self._design
        loss = self.evidence.means.predictor.loss
        if loss.censored:  # an average would take the times that were cut short for whole ones
            return ""
        if response.bins.is_ordered:
            pair, where = list(_steepest(claim) or claim.main_leg), "at"
        else:
            pair, where = list(claim.legs[0][:: -self._sign]), "for"
        averages = response.averages(output)[pair]
        one, other = (_range_of(response.bins, response.places == place) for place in pair)
        if has_ranks(loss):
            what = "mean rank"
            first, second = apart(averages.tolist(), 3)
        elif design.classes or design.trials:
            what = f"share of {self._label(output)}" if design.classes else "share"
            first, second = map(percent, averages if self._sign > 0 else 1 - averages)
        else:
            what = "rate" if design.exposure else "average"
            first, second = apart(averages.tolist(), 3)
        about = "" if self.evidence.rows.is_whole else "about "
        text = f" In the data, the {what} is {about}{first} {where} {one}, and {second} {where} {other}"
        is_reversed = np.diff(averages)[0] * np.diff(response.heights(output)[pair])[0] < 0
        return text + (": those rows differ in other ways too." if is_reversed else ".")


def _level(response: Response, place: int) -> str:
    return quoted(response.bins.levels[response.present[place]])


def _steepest(claim: Claim) -> shapes.Pair | None:
    if isinstance(claim.response, PlainResponse):  # its heights are too noisy to say where
        return None
    return shapes.steepest(claim.response.at, claim.response.heights(claim.output), claim.main_leg)


def of_clusters(centres: Array, sizes: Array, block: Block, design: Design) -> list[Statement]:
    """The largest first, each by the inputs in which its centre is furthest from the mean of all rows."""
    if len(centres) == 1:
        return []
    X, mean, is_level = block.X, sizes @ centres / sizes.sum(), design.categorical
    spreads = describe_block(block).spread
    spreads[spreads == 0] = np.inf  # a constant marks no cluster
    dates = {column.name for column in design.features if column.kind == "date"}

    def mark(j: int, own: float) -> str:
        name, column = design.names[j], X[:, [j]]
        if is_level[j] or np.isin(column.data if is_sparse(X) else column, (0, 1)).all():
            return f"{name} for {percent(own)} (all rows: {percent(mean[j])})"
        own_text, mean_text = spelled(np.array([own, mean[j]]), name in dates)
        low, high = ("early", "late") if name in dates else ("low", "high")
        return f"{high if own > mean[j] else low} {name} ({own_text}; all rows: {mean_text})"

    told = []
    for k in np.argsort(-sizes, kind="stable")[:MOST_CLUSTERS]:
        away = (centres[k] - mean) / spreads
        away = np.where(is_level, away, abs(away))  # a level is told of where it is common
        marks = [mark(j, centres[k, j]) for j in np.argsort(-away)[:MOST_MARKS] if away[j] > STANDS_OUT]
        said = f"with {listing(marks, longest=300)}" if marks else "near the average in every column"
        told.append(Statement(f"Cluster {k}", f"{percent(sizes[k] / sizes.sum())} of the rows, {said}."))
    return told
