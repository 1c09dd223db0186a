"""Large effects that nearly cancel, as those of two almost collinear columns can.

The marginal likelihood then has two peaks. Updates that start from variances of the target's size climb the lower one,
where neither column shows anything. The linear model, which has no penalty, says where the higher one is.
"""

from dataclasses import replace

import numpy as np

from downslope.arrays import Array
from downslope.models.additive.strengths import ROUNDING, Estimate, inverse_root, solved
from downslope.models.additive.working import Working
from downslope.models.linear.passes import apply_transposed

CLEAR = 4.0  # times a variance: twice its standard deviation


def with_room_to_cancel(estimate: Estimate, working: Working, positions: Array) -> Estimate:
    """A line or levels that the linear model finds clearly larger than the term's prior allows get that variance.

    The estimate has no pairs, and `working` is where its Gram matrix was measured.
    """
    assert estimate.gram is not None and estimate.ridge is not None
    is_linear = np.concatenate([*(term.spectra[-1, term.kept] > 0 for term in estimate.terms), [True]])
    total = working.curvatures.sum()
    gram = estimate.gram[np.ix_(is_linear, is_linear)]
    root = inverse_root(gram * total, ROUNDING * estimate.ridge[is_linear])
    gradient = apply_transposed(estimate.basis.matrix(positions), working.slopes.T)
    coefficients = solved(root, -gradient[:, is_linear])

    terms, first = [], 0
    for term, columns in zip(estimate.terms, estimate.basis.columns, strict=True):
        own = slice(first, first + int(is_linear[columns].sum()))
        first = own.stop
        # The effect's variance over the rows, and what noise alone would make it.
        size = np.vdot(coefficients[:, own] @ gram[own, own], coefficients[:, own]) / len(coefficients)
        chance = estimate.dispersion * np.vdot(root[:, own].T @ root[:, own], gram[own, own])
        is_cramped = size > CLEAR * (chance + term.variances @ term.squares)
        terms.append(term.with_room(float(size)) if is_cramped else term)
    return estimate if terms == estimate.terms else replace(estimate, terms=terms)
