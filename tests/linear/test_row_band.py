"""The band of rows near a loss's corner."""

import numpy as np
import pytest

import downslope as ds
from downslope.models.linear.reduce import row_band


@pytest.mark.parametrize("seed", [8, 51])
def test_a_class_whose_band_has_no_minimum_stops_the_others(seed):
    """A class that was solved used to step on meanwhile, until its multipliers underflowed."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60_000, 20)) + seed % 2 * rng.normal(size=(60_000, 1))
    X[:, -1] = rng.random(len(X)) < 0.02
    signal = (0.25 if seed % 2 else 0.1) * X @ rng.normal(size=(20, 3))
    y = np.argmax(signal + rng.gumbel(size=signal.shape), axis=1)
    X[:, :-1] *= np.logspace(-2, 3, 19)
    model = ds.LinearSVM() if seed % 2 else ds.LinearSVM(l2=1e-3, standardize=False)
    assert model.fit(X, y, rng.integers(0, 3, len(X))).descent_.verdict == "converged"


def test_a_slope_just_out_of_range_costs_another_step_and_not_another_band(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 20))
    y = X[:, 0] + rng.normal(size=len(X))
    bands, find_band = [], row_band.find_band
    monkeypatch.setattr(row_band, "find_band", lambda *given: bands.append(given) or find_band(*given))
    verdicts = {ds.LinearRegression("absolute", random_state=seed).fit(X, y).descent_.verdict for seed in range(12)}
    assert verdicts == {"converged"} and 12 <= len(bands) <= 13
