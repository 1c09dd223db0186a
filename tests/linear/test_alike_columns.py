"""Under l1, columns that are much alike are settled by solves among those in use."""

import numpy as np
import pytest
from scipy.signal import lfilter

import downslope as ds
from downslope.jit.compiled import can_compile


@pytest.mark.skipif(not can_compile(), reason="coordinate descent is compiled")
def test_a_weak_lasso_on_alike_columns_ends_on_its_working_set():
    rng = np.random.default_rng(0)
    X = lfilter([1.0], [1.0, -0.99], rng.normal(size=(300, 3000)))
    X /= X.std(axis=0)
    y = X[:, ::150] @ rng.normal(size=20) / 4 + rng.normal(size=300) / 2
    model = ds.LinearRegression(l1=0.003).fit(X, y)
    assert "working sets" in model.descent_.method and model.descent_.passes < 20
    slopes = 2 * X.T @ (y - model.predict(X)) / len(X)
    in_use = model.coef_ != 0
    assert abs(slopes).max() < 0.003001
    np.testing.assert_allclose(slopes[in_use], 0.003 * np.sign(model.coef_[in_use]), rtol=1e-4)
