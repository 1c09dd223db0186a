"""Each loss with parameters: its derivatives against differences, and its value against exact arithmetic."""

import mpmath
import numpy as np
import pytest

from downslope.arrays import with_columns
from downslope.costs.negative_binomial import NegativeBinomial
from downslope.costs.ordinal import Ordinal
from downslope.costs.weibull import Weibull

rng = np.random.default_rng(0)
COUNTS, P, WEIGHTS = rng.poisson(3, 50).astype(float), rng.normal(1, 1, 50), rng.uniform(0.5, 2, 50)
TIMES = with_columns(rng.exponential(3, 50), 1.0 * (rng.random((50, 1)) < 0.7))
STEP = 1e-6


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        (NegativeBinomial(point=(0.7,)), COUNTS),
        (NegativeBinomial(point=(1e-4,)), COUNTS + 0.5),
        (Ordinal(4, point=(-1.0, 0.2, 2.0)), COUNTS % 4),
        (Weibull(censored=True, point=(1.6,)), TIMES),
    ],
)
def test_derivatives_match_differences(loss, y):
    def close(found, above, below):
        np.testing.assert_allclose(found, (above - below) / (2 * STEP), rtol=1e-5, atol=1e-6)

    close(loss.slope(y, P), loss.value(y, P + STEP), loss.value(y, P - STEP))
    close(loss.curvature(y, P), loss.slope(y, P + STEP), loss.slope(y, P - STEP))
    assert (loss.perfect(y) <= loss.value(y, P)).all()
    scores, crossed, curvature = loss.derivatives(y, P, WEIGHTS)
    for j, move in enumerate(STEP * np.eye(len(loss.point))):
        sides = loss.at(loss.point + move), loss.at(loss.point - move)
        close(scores[:, j], *(side.value(y, P) for side in sides))
        close(crossed[:, j], *(side.slope(y, P) for side in sides))
        close(curvature[j], *(WEIGHTS @ side.derivatives(y, P, WEIGHTS).scores for side in sides))


@pytest.mark.parametrize("theta", [0.01, 3, 1e5, 1e13])
@pytest.mark.parametrize("y", [0, 7, 2.5, 1e5])
def test_the_negative_binomial_keeps_its_digits(theta, y):
    mean = 1.01 * y + 1
    with mpmath.workdps(50):
        t, m = mpmath.mpf(theta), mpmath.mpf(mean)
        ways = mpmath.loggamma(y + t) - mpmath.loggamma(t) - mpmath.loggamma(y + 1)
        exact = float(-ways - t * mpmath.log(t / (t + m)) - y * mpmath.log(m / (t + m)))
    assert NegativeBinomial(point=(1 / theta,)).value(np.array([1.0 * y]), np.log([mean])) == pytest.approx(exact, 1e-8)
