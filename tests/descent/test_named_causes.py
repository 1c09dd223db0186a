"""A run that falls short is told its true cause."""

import numpy as np
import pytest

import downslope as ds
from downslope.descent import RULES

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")

FIVE = np.arange(1.0, 6.0)[:, None]
SADDLES = {  # each with a start on its ridge
    "x**2 - y**2 + y**4/4": {"x": 1.6, "y": 0},
    "(x + y)**2 - (x - y)**2 + (x - y)**4": {"x": 0.7, "y": 0.7},
}


@pytest.mark.parametrize("rate", [0.005, 0.01, 0.02])
def test_a_rate_that_a_larger_one_would_mend_is_too_small(rate):
    def run(**settings):
        return ds.LinearRegression(max_iter=2000, **settings).fit(FIVE, 2 * FIVE[:, 0] + 3).descent_

    slow = run(learning_rate=rate)
    assert slow.cause == "small rate"
    assert run(**slow.cures[0]).verdict == "converged"


@pytest.mark.parametrize("formula", SADDLES)
@pytest.mark.parametrize("rule", RULES)
def test_a_saddle_is_named_before_the_run_has_reached_it(formula, rule):
    for rate in (0.003, 0.1):
        on_ridge = ds.minimize(formula, SADDLES[formula], optimizer=rule, learning_rate=rate, max_iter=40)
        assert on_ridge.cause == "saddle"
    beside = SADDLES[formula] | {"y": 0.3}
    assert ds.minimize(formula, beside, optimizer=rule, learning_rate=0.003, max_iter=40).cause != "saddle"


def grid_with_ties():
    """Rows with x = 5 are as near to one of the starts as to the other."""
    return np.array([[x, y] for x in range(11) for y in range(4)], dtype=float), [4, 1, 6, 1]


def test_rows_that_tie_between_centres_leave_the_rate_sensible():
    X, start = grid_with_ties()
    descent = ds.KMeans(2, start=start, optimizer="gd", batch_size=10, standardize=False).fit(X).descent_
    assert 0.1 < descent.first_rate <= 1
    assert descent.succeeded


def test_a_centre_that_was_moved_after_the_last_step_is_on_record():
    X, _ = grid_with_ties()

    def run(rate):  # the first centre has most rows, so it comes in faster and takes the rest
        return ds.KMeans(2, start=[-9, 1, 26, 1], learning_rate=rate, max_iter=1).fit(X).descent_

    assert run(0.1).correction is None
    moved = run(0.3)
    assert moved.correction
    assert any((centre == X).all(axis=1).any() for centre in moved.params.reshape(2, 2))
