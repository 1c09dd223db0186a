"""Softmax's symmetry and redundant columns are both pinned in its Hessian, and must not hold more between them."""

import numpy as np
from pytest import approx

import downslope as ds


def test_a_redundant_column_costs_softmax_no_steps():
    rng = np.random.default_rng(0)
    level, x = rng.integers(4, size=400), rng.normal(size=400)
    y = np.digitize(level + x + rng.logistic(size=400), [0, 3])
    every_level = np.column_stack([x, np.eye(4)[level]])
    redundant, plain = (ds.LogisticRegression().fit(X, y).descent_ for X in (every_level, every_level[:, :-1]))
    assert redundant.cost == approx(plain.cost, rel=1e-12)
    assert redundant.iterations <= plain.iterations + 1
