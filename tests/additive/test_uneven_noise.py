"""Bends and pairs don't follow the noise of a few rows, where all the others have none."""

import numpy as np
import pytest

import downslope as ds


def table(seed, n_rows=2000):
    """Few rows have an amount. The target is that, or now and then half of it. The counts mean nothing."""
    rng = np.random.default_rng(seed)
    amount = rng.exponential(10, n_rows) * (rng.random(n_rows) < 0.06)
    counts = {f"count{k}": rng.poisson(1 + k, n_rows) for k in range(10)}
    return {"amount": amount, **counts, "y": amount * np.where(rng.random(n_rows) < 0.3, 0.5, 1.0)}


@pytest.mark.filterwarnings("ignore:Far outside")
def test_new_rows_are_predicted_nearly_as_well_as_by_the_true_line():
    new = table(100, 10_000)
    guesses = [ds.fit(table(seed), "y", model="additive").predict(new) for seed in range(4)]
    assert np.mean((new["y"] - guesses) ** 2) < 2 * np.mean((new["y"] - 0.85 * new["amount"]) ** 2)
