"""Fits of random rows, just large enough to call each kernel with the types of argument that fits give it."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

import downslope as ds
from downslope.arrays import Array, Matrix

N_ROWS = 120_000
PRECISIONS = np.float64, np.float32


def _normal(*shape: int) -> Array:
    return np.random.default_rng(shape).normal(size=shape)


def _scattered(n_rows: int, n_columns: int, in_a_row: int) -> Matrix:
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(n_rows), in_a_row), rng.integers(n_columns, size=n_rows * in_a_row)
    return sparse.csr_array((rng.random(n_rows * in_a_row), places), (n_rows, n_columns))


def _target(X: Matrix) -> Array:
    return X[:, :4] @ np.ones(4) + _normal(X.shape[0])


def _classes(y: Array, count: int) -> Array:
    return np.argsort(np.argsort(y)) * count // len(y)


def _tall() -> Iterator[Matrix]:
    for precision in PRECISIONS:
        yield _normal(N_ROWS, 4).astype(precision)
        yield _normal(N_ROWS, 4).astype(precision, order="F")
        yield _scattered(N_ROWS, 20, 2).astype(precision)


def _linear() -> None:
    for X in _tall():
        y = _target(X)
        ds.LogisticRegression().fit(X, y > 0)
        ds.LinearSVM().fit(X, y > 0)
        ds.LogisticRegression(l2=0.01).fit(X, _classes(y, 6))


def _tables() -> None:
    rng = np.random.default_rng(0)
    x = _normal(N_ROWS)
    levels = {f"of_{count}": rng.integers(count, size=N_ROWS).astype(str) for count in (5, 500, 5_000)}
    table = {"x": x, "z": rng.normal(size=N_ROWS), "y": x + rng.normal(size=N_ROWS)}
    named = {name: np.char.add("level ", values) for name, values in levels.items()}
    ds.fit(table | named, "y").summary()
    ds.fit(table | {"of_5": named["of_5"]}, "y", loss="absolute").summary()
    ds.fit(table, "y", model="additive")


def _wide() -> None:
    for X in (_normal(2_000, 3_000), _scattered(5_000, 10_000, 20)):
        y = _target(X)
        ds.LinearRegression(l1=0.05).fit(X, y)
        for precision in PRECISIONS:
            ds.LinearSVM(l2=1.0).fit(X.astype(precision), y > 0)
    X = _normal(N_ROWS, 4)
    ds.LinearRegression(l1="auto").fit(X, _target(X))


def _batches() -> None:
    for X in (_normal(20_000, 4), _scattered(20_000, 20, 2)):
        for optimizer in ("auto", "adam"):
            ds.LinearRegression(optimizer=optimizer, batch_size=1, max_iter=1).fit(X, _target(X))


def _clusters() -> None:
    for precision in PRECISIONS:
        ds.KMeans(32).fit(_normal(N_ROWS, 4).astype(precision))
    ds.KMeans(64).fit(_scattered(40_000, 1_000, 10))


def _networks() -> None:
    for precision in PRECISIONS:
        X = _normal(N_ROWS, 4).astype(precision)
        ds.NeuralRegressor(4, max_iter=1).fit(X, _target(X))


REHEARSALS: dict[str, Callable[[], None]] = {
    "linear models of arrays": _linear,
    "tables and additive models": _tables,
    "wide data and penalties": _wide,
    "batches": _batches,
    "clusters": _clusters,
    "networks": _networks,
}
