"""Leaving out what the rows give too little evidence for, so that a curve can come out straight, or flat."""

from dataclasses import replace

import numpy as np

from downslope.arrays import Array
from downslope.models.additive.shapes import Term
from downslope.models.additive.strengths import Estimate, inverse_root

#: What each must add to the log of the marginal likelihood: a line or levels, a curve's bends, and a pair.
LEAST_GAINS = 0.05, 0.7, 1.4
LARGEST_TESTED = 200  # shapes in a group. So many levels are only ever shrunk


def simplified(estimate: Estimate, curvature: float, freedom: int) -> Estimate:
    """The weakest go first, and the others make up for each. `curvature` is that of all the rows learned from."""
    assert estimate.gram is not None
    table, variances = estimate.table, estimate.variances
    root = inverse_root(estimate.gram * (curvature / estimate.dispersion), np.append(1 / variances, 0.0))
    covariance, stays = root.T @ root, np.ones(len(root), bool)

    def margin(group: tuple[Array, float]) -> float:
        """From the log of the Bayes factor, which is the prior's density at 0 over the posterior's."""
        places, least = group
        unit = 1 / np.sqrt(variances[places])
        own, values = covariance[np.ix_(places, places)] * unit * unit[:, None], table[:, places] * unit
        return (np.vdot(values.T, np.linalg.solve(own, values.T)) + freedom * np.linalg.slogdet(own)[1]) / 2 - least

    each = zip(estimate.terms, estimate.basis.columns, strict=True)
    for group in sorted((group for term, columns in each for group in _groups(term, columns.start)), key=margin):
        if len(places := group[0]) < stays[:-1].sum() and margin(group) < 0:
            following = np.linalg.solve(covariance[np.ix_(places, places)], covariance[places])
            table = table - table[:, places] @ following
            covariance -= covariance[:, places] @ following
            stays[places] = False

    terms = []
    for term, columns in zip(estimate.terms, estimate.basis.columns, strict=True):
        coefficients = np.zeros_like(term.coefficients)
        coefficients[:, term.kept] = table[:, columns]
        if stays[columns].any():
            terms.append(replace(term, kept=term.kept[stays[columns]], coefficients=coefficients))
    return replace(estimate, terms=terms, intercept=table[:, -1], gram=estimate.gram[np.ix_(stays, stays)])


def _groups(term: Term, first: int) -> list[tuple[Array, float]]:
    """The columns that stay or go together, with what they must gain."""
    plain, bends, pair = LEAST_GAINS
    places = first + np.arange(len(term.kept))
    if term.sides[1:]:
        groups = [(places, pair)]
    elif term.has_levels:
        groups = [(places, plain)]
    else:
        is_bend = term.spectra[term.bends][:, term.kept].any(axis=0)
        groups = [(places[is_bend], bends), *((place[None], plain) for place in places[~is_bend])]
    return [group for group in groups if 0 < len(group[0]) <= LARGEST_TESTED]
