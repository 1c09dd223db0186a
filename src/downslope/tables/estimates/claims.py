"""What may be said of a model's columns: each change that is beyond chance, and that more than a few rows bear out.

The chance of any false claim is held to `LEVEL` by Bonferroni's correction, over columns, classes and pairs of bins.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.models.linear.inference import student
from downslope.tables.design.terms import Term
from downslope.tables.estimates import shapes
from downslope.tables.estimates.bins import Bins, sources
from downslope.tables.estimates.quantities import Estimates
from downslope.tables.estimates.responses import Evidence, HeldResponse, PlainResponse, Response, held_response

LEVEL = 0.05
PLAIN_LEVEL = 0.01  # for the second try, on the target's own averages
BORNE_OUT = 2.0  # a self-normalised sum of n rows is at most the root of n, so this takes more than four
MOST_TOLD, MOST_TESTED = 5, 12  # columns
MOST_VARIED, VARIED_IF_WIDE, WIDE = 40, 12, 300  # columns
INSEPARABLE, CLOSE = 0.95, 0.7  # of a column's variation, that another tells
MOST_PAIRS, PAIRED_COLUMNS = 8, 4
MOST_STRATA, MOST_STRATA_TOLD = 12, 4
WORTH_TELLING = 0.4  # of the larger of two strata's effects: by how much they differ, if no formula asked


@dataclass(frozen=True, eq=False)
class Claim:
    response: Response
    output: int
    legs: list[shapes.Pair]  # a number's rises and falls, or a low and a high level. Empty if nothing is clear

    def change(self, leg: shapes.Pair) -> Estimates:
        return self.response.estimates(self.response.change(*leg, self.output))

    @cached_property
    def directions(self) -> list[float]:
        heights = self.response.heights(self.output)
        return [np.sign(heights[max(leg)] - heights[min(leg)]) for leg in self.legs]

    @cached_property
    def main_leg(self) -> shapes.Pair:
        heights = self.response.heights(self.output)
        return max(self.legs, key=lambda leg: abs(heights[leg[1]] - heights[leg[0]]))

    def ties_with(self, place: int) -> list[int]:
        """The levels that can't be told from this one, the commonest first."""
        response, others = self.response, np.argsort(-self.response.sizes, kind="stable").tolist()
        level = LEVEL / (len(others) - 1)
        p_values = response.estimates(response.change(place, others, self.output, raw=True)).p_values
        return [other for other, p in zip(others, p_values, strict=True) if other not in self.legs[0] and p >= level]


@dataclass(frozen=True, eq=False)
class Stratum:
    """The rows in some bins of the column on which another's effect depends."""

    by: Bins
    codes: Array
    claim: Claim


@dataclass(frozen=True, eq=False)
class Finding:
    bins: Bins
    size: float
    overall: Claim | None  # None where the strata disagree, so that it would be false of some
    strata: list[Stratum] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Inquiry:
    evidence: Evidence
    #: The factors of each term of the model. None if any columns may act together.
    products: Sequence[Sequence[Term]] | None
    is_linear: bool

    @cached_property
    def responses(self) -> list[HeldResponse]:
        """The largest first. Columns that only occur together have one, led by the first of them in the table."""
        evidence, found = self.evidence, list[HeldResponse]()
        names = [column.name for column in evidence.design.features]
        for bins in evidence.columns[: MOST_VARIED if len(evidence.values) < WIDE else VARIED_IF_WIDE]:
            followers = evidence.followers(bins, INSEPARABLE)
            alike = [bins, *(other for other in followers if other.tells(bins) > INSEPARABLE)]
            if any(earlier.bins in alike for earlier in found):
                continue
            if (first := min(alike, key=lambda own: names.index(own.column.name))) is not bins:
                bins, followers = first, evidence.followers(first, INSEPARABLE)
            if response := held_response(evidence, bins, followers):
                found.append(response)
        return sorted(found, key=lambda response: -response.size)

    def findings(self) -> list[Finding]:
        tested = self.responses[:MOST_TESTED]
        claims = {response.bins: self._claim(response) for response in tested}
        found = {bins: Finding(bins, claim.response.size, claim) for bins, claim in claims.items() if claim.legs}
        for response, by in self._pairs:
            if response.bins not in found or not found[response.bins].strata:
                strata = self._strata(response, by)
                if strata:
                    found[response.bins] = _with_strata(response, claims.get(response.bins), strata)
        for bins in self.evidence.columns[:MOST_TESTED]:
            if claim := self._claim_together(bins, list(found.values())):
                found[bins] = Finding(bins, claim.response.size, claim)
        return sorted(found.values(), key=lambda finding: -finding.size)[:MOST_TOLD]

    def with_plain_findings(self, found: list[Finding]) -> list[Finding]:
        """For columns on which the model leans more than on any of these, though their own effects are unclear.

        That happens where columns nearly determine each other, or separate the classes.
        """
        largest, told = max((finding.size for finding in found), default=0.0), _columns_of(found)
        leaned_on = [own.bins for own in self.responses[:MOST_TESTED] if own.size > largest and own.bins not in told]
        claims = [self._claim(PlainResponse.of(self.evidence, bins), PLAIN_LEVEL) for bins in leaned_on]
        plain = [Finding(claim.response.bins, claim.response.size, claim) for claim in claims if claim.legs]
        return [*found, *sorted(plain, key=lambda finding: -finding.size)][:MOST_TOLD]

    def _claim_together(self, bins: Bins, found: list[Finding]) -> Claim | None:
        """Columns that are much alike may have a clear effect together, and none alone."""
        followers = self.evidence.followers(bins, CLOSE)
        told = _columns_of(found)
        if not followers or any(own in told for own in (bins, *followers)):
            return None
        response = held_response(self.evidence, bins, followers)
        claim = response and self._claim(response)
        return claim if claim and claim.legs else None

    # One column

    @property
    def _n_subjects(self) -> int:
        return len(self.evidence.values) + len(self._pairs)

    def _level(self, response: Response, level: float) -> float:
        """For one difference of two bins."""
        n_bins, name = len(response.present), response.bins.column.name
        n_looks = math.comb(n_bins, 2)
        if response.bins.is_ordered and isinstance(response, HeldResponse):  # a fitted curve ties neighbours together
            n_looks = n_bins - 1
            if self.is_linear:
                n_looks = min(n_looks, sum(term.width for term in self.evidence.design.terms if name in term.inputs))
        return level / (n_looks * self._n_subjects * len(self.evidence.outputs))

    def _claim(self, response: Response, level: float = LEVEL, output: int | None = None) -> Claim:
        """Of several classes, about the one that moves most."""
        outputs = sorted(self.evidence.outputs, key=lambda own: -response.spread(own)) if output is None else [output]
        for own in outputs:
            is_clear = partial(_is_clear, response, own, self._level(response, level))
            heights = response.heights(own)
            if response.bins.is_ordered:
                legs = shapes.legs(heights, response.sizes, is_clear)
            else:
                legs = list(filter(None, [shapes.widest_gap(heights, response.sizes, is_clear)]))
            if legs:
                return Claim(response, own, legs)
        return Claim(response, outputs[0], [])

    # Two columns

    @cached_property
    def _pairs(self) -> list[tuple[HeldResponse, Bins]]:
        """Each a response, and a column on which it may depend: if one is a category, that with the fewest levels."""
        by_name = {response.bins.column.name: response for response in self.responses}
        if self.products is None:
            names = list(combinations(list(by_name)[:PAIRED_COLUMNS], 2))
        else:
            read = ([name for factor in factors for name in sources(factor)] for factors in self.products)
            names = [pair for own in read for pair in combinations(sorted(by_name.keys() & own), 2)]
        pairs = []
        for pair in dict.fromkeys(names):
            own = [by_name[name] for name in pair]
            by, varied = sorted(own, key=lambda response: (_n_strata(response.bins), response.size))
            if by.bins not in varied.followers:
                pairs.append((varied, by.bins))
        return pairs[:MOST_PAIRS]

    def _strata(self, response: HeldResponse, by: Bins) -> list[Stratum]:
        """Empty unless the response clearly differs between two of them."""
        evidence, bins, groups = self.evidence, response.bins, _stratum_codes(by, self.evidence.rows.counts)
        if bins.is_ordered:
            bins = Bins.of_numbers(bins.column, bins.values, evidence.rows.counts, 2 * len(groups))
        each = (
            (codes, held_response(evidence, bins, response.followers, np.isin(by.codes, codes))) for codes in groups
        )
        found = [(codes, own) for codes, own in each if own]
        if len(found) < 2:
            return []
        output = max(evidence.outputs, key=lambda output: sum(own.spread(output) for _, own in found))
        pairs = sorted(combinations(found, 2), key=lambda pair: -_difference(pair[0][1], pair[1][1], output))
        least = 0.0 if self.is_linear else WORTH_TELLING
        for pair in pairs[:MOST_STRATA_TOLD]:
            first, second = pair[0][1], pair[1][1]
            if _differ(first, second, output, self._level(first, LEVEL) / len(pairs), least):
                told = found if len(found) <= MOST_STRATA_TOLD else pair
                largest = max(own.spread(output) for _, own in told)
                strata = [Stratum(by, codes, self._claim_within(own, output, largest)) for codes, own in told]
                return strata if any(stratum.claim.legs for stratum in strata) else []
        return []

    def _claim_within(self, response: Response, output: int, largest: float) -> Claim:
        """That the column matters is settled. So a stratum's sizeable effect needs no allowance for other columns."""
        is_sizeable = response.spread(output) > WORTH_TELLING * largest
        return self._claim(response, LEVEL * self._n_subjects if is_sizeable else LEVEL, output)


def followers_of(response: Response) -> list[Bins]:
    return response.followers if isinstance(response, HeldResponse) else []


def _columns_of(findings: list[Finding]) -> list[Bins]:
    """With those that move along."""
    claims = [finding.overall or finding.strata[0].claim for finding in findings]
    return [finding.bins for finding in findings] + [bins for claim in claims for bins in followers_of(claim.response)]


def _is_clear(response: Response, output: int, level: float, first: int, second: int) -> bool:
    """The test is before any link, where a normal error is more to be trusted."""
    if not response.estimates(response.change(first, second, output, raw=True)).p_values[0] < level:
        return False
    if response.estimates(response.change(first, second, output)).p_values[0] >= LEVEL:
        return False
    support, loss = _support(response, output, first, second), response.evidence.means.predictor.loss
    if loss.dispersion is None and not student.p_value(support, math.inf) < level:  # its curvature was only a guess
        return False
    return support >= BORNE_OUT


def _support(response: Response, output: int, first: int, second: int) -> float:
    """A score test that takes each row's own size as its error, so that no outlier can pass it."""
    places, (low, high) = response.places, sorted((first, second))
    inside = (places >= low) & (places <= high) if response.bins.is_ordered else (places == low) | (places == high)
    weights, counts = response.evidence.rows.weights[inside], response.evidence.rows.counts[inside]
    heights, residuals = response.heights(output, raw=True)[places[inside]], response.partial_residuals(output)[inside]
    heights, residuals = (own - np.average(own, weights=weights) for own in (heights, residuals))
    pulls = weights * heights * residuals
    return float(pulls.sum() / np.sqrt(pulls**2 @ (1 / counts)))


def _n_strata(bins: Bins) -> float:
    return math.inf if bins.is_ordered and len(bins.at) > MOST_STRATA_TOLD else len(bins.at)


def _stratum_codes(by: Bins, counts: Array) -> list[Array]:
    """The commonest levels, or a number's lowest and highest third."""
    sizes = by.totals(counts)
    if _n_strata(by) < math.inf:
        return list(np.sort(np.argsort(-sizes, kind="stable")[:MOST_STRATA])[:, None])
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return [np.flatnonzero(middles <= max(1 / 3, middles[0])), np.flatnonzero(middles >= min(2 / 3, middles[-1]))]


def _shared(first: Response, second: Response, output: int) -> Iterator[tuple[Array, Array]]:
    """For each of the two, its places and raw heights in the bins that both have."""
    _, *places = np.intersect1d(first.present, second.present, return_indices=True)
    return ((own, each.heights(output, raw=True)[own]) for each, own in zip((first, second), places, strict=True))


def _difference(first: Response, second: Response, output: int) -> float:
    (_, one), (_, other) = _shared(first, second, output)
    return float(np.ptp(one - other)) if len(one) else 0.0


def _differ(first: Response, second: Response, output: int, level: float, least: float) -> bool:
    (own, one), (others, other) = _shared(first, second, output)

    def is_clear(low: int, high: int) -> bool:
        change = first.change(own[low], own[high], output, raw=True)
        change -= second.change(others[low], others[high], output, raw=True)
        is_large = abs(change.values[0]) > least * max(np.ptp(one), np.ptp(other))
        return bool(is_large and first.estimates(change).p_values[0] < level)

    return shapes.widest_gap(one - other, np.minimum(first.sizes[own], second.sizes[others]), is_clear) is not None


def _with_strata(response: HeldResponse, overall: Claim | None, strata: list[Stratum]) -> Finding:
    size = max(response.size, float(np.mean([stratum.claim.response.size for stratum in strata])))
    finding = Finding(response.bins, size, None, strata)
    if overall and overall.legs and all(_agrees(overall, stratum.claim) for stratum in strata):
        return replace(finding, overall=overall)
    return finding


def _agrees(overall: Claim, own: Claim) -> bool:
    if not own.legs or own.output != overall.output:
        return False
    if overall.response.bins.is_ordered:
        own_way, usual_way = (claim.directions[claim.legs.index(claim.main_leg)] for claim in (own, overall))
        return own_way == usual_way
    return bool((own.response.present[list(own.legs[0])] == overall.response.present[list(overall.legs[0])]).all())
