import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import downslope as ds


def table(n_rows, seed=0, n_columns=30):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1)) / 2
    signal = X[:, :10] @ rng.normal(size=10) / 3
    return X * 10 ** rng.uniform(-1, 1, n_columns), signal + rng.logistic(size=n_rows)


@pytest.mark.parametrize("n_rows", [3000, 120_000])
@pytest.mark.parametrize("kind", [ds.LinearRegression, ds.LogisticRegression])
def test_a_path_takes_far_fewer_passes(kind, n_rows):
    X, y = table(n_rows)
    y = y > 0 if kind is ds.LogisticRegression else y
    cold, warm = (
        [model.set_params(l1=l1).fit(X, y).descent_ for l1 in np.geomspace(0.1, 1e-4, 20)]
        for model in (kind(), kind(warm_start=True))
    )
    assert {run.verdict for run in warm} == {"converged"}
    assert [run.cost for run in warm] == approx([run.cost for run in cold], rel=2e-9)
    assert sum(run.passes for run in warm) <= sum(run.passes for run in cold) * (0.6 if n_rows < 10_000 else 0.5)


@pytest.mark.parametrize("loss", ["squared", "huber", "quantile:0.8", "sqrt(1 + (y - p)^2)"])
def test_other_rows_and_settings_get_their_own_minimum(loss):
    warm = ds.LinearRegression(loss, l1=0.01, warm_start=True).fit(*table(300))
    X, y = table(200, seed=1)
    X[:, 3] = 7
    changes = [(X + 1e6, {}), (sparse.csr_array(X), {"bounds": (0, None)}), (X[:, :5], {"l1": 0}), (X, {"l2": 1})]
    for rows, settings in changes:
        warm = pickle.loads(pickle.dumps(warm)).set_params(**settings).fit(rows, y)
        cold = ds.LinearRegression(**{**warm.get_params(), "warm_start": False}).fit(rows, y)
        assert warm.descent_.verdict == "converged"
        assert warm.descent_.cost == approx(cold.descent_.cost, rel=1e-6)


def test_a_warm_fit_still_names_a_bad_value():
    X, y = table(300)
    model = ds.LinearRegression(l1=0.01, warm_start=True).fit(X, y)
    X[5, 2] = np.nan
    with pytest.raises(ds.InputError, match="NaN in column x2, row 5"):
        model.fit(X, y)
