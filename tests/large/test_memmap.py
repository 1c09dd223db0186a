"""A memory-mapped X is read where it lies, and never loaded."""

import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone

import downslope as ds


def mapped(path, X, order="C"):
    np.memmap(path, X.dtype, "w+", shape=X.shape, order=order)[:] = X
    return np.memmap(path, X.dtype, "r", shape=X.shape, order=order)


def peak_while(job):
    """The most bytes that NumPy held at once. Pages of a mapped file don't count: the system can drop them."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def tall():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400_000, 40), np.float32)
    X[::2, 0] += 20
    return X, X[:, 1:4].sum(axis=1) + rng.logistic(size=len(X))


@pytest.mark.parametrize(
    ("estimator", "dtype", "order"),
    [
        (ds.LinearRegression(n_jobs=2), "float64", "C"),
        (ds.LinearRegression("absolute", n_jobs=2), "float64", "F"),
        (ds.LogisticRegression(l1=0.01, n_jobs=2), "float32", "F"),
        (ds.LinearRegression(n_jobs=2), "int64", "C"),
        (ds.KMeans(2, n_jobs=2), "float64", "C"),
        (ds.NeuralRegressor(2, max_iter=1, n_jobs=2), "float64", "C"),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")  # one epoch of a network is enough here
def test_tall_data(tmp_path, tall, estimator, dtype, order):
    X, y = np.asarray(tall[0], dtype, order), tall[1] > 0 if isinstance(estimator, ds.LogisticRegression) else tall[1]
    expected, fitted, on_disk = clone(estimator).fit(X, y), clone(estimator), mapped(tmp_path / "X", X, order)
    assert peak_while(lambda: fitted.fit(on_disk, y).predict(on_disk)) < X.nbytes / 3
    np.testing.assert_array_equal(fitted.descent_.params, expected.descent_.params)
    assert type(fitted.predict(on_disk)) is np.ndarray


def test_wide_data(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4_000, 3_000))
    y = X[:, 0] + rng.standard_normal(len(X)) > 0
    estimator = ds.LinearSVM("squared_hinge", l2=10, n_jobs=2)
    expected, on_disk = clone(estimator).fit(X, y), mapped(tmp_path / "X", X)
    assert peak_while(lambda: estimator.fit(on_disk, y)) < X.nbytes * 2 / 3
    assert estimator.descent_.cost == pytest.approx(expected.descent_.cost, rel=1e-8)
