import numpy as np
import pytest

from downslope.costs import Squared
from downslope.models.additive import fit, grids, learning
from downslope.models.additive.working import Guide
from downslope.rows import Block, MemoryRows
from downslope.settings import Settings

CATEGORICAL = [False, False, True]


@pytest.fixture(scope="module")
def block():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(2500, 2)), rng.integers(-1, 5, 2500)])
    y = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2] * X[:, 0] + rng.normal(size=2500)
    X[::9, 1], X[7, 0] = np.nan, 1e6
    return Block(X, y)


@pytest.fixture(scope="module")
def estimate(block):
    extremes = np.array([np.nanmin(block.X, axis=0), np.nanmax(block.X, axis=0)])
    return learning.Learner(Guide(Squared(), block), CATEGORICAL, 1.0, extremes).learn(np.zeros(1), None)


@pytest.mark.parametrize("compiled_from", [0, np.inf])
def test_products_match_the_written_out_matrix(block, estimate, compiled_from, monkeypatch):
    monkeypatch.setattr(grids, "COMPILED_FROM", compiled_from)
    X, rng = estimate.basis.expand(block).X, np.random.default_rng(1)
    dense, vector, h = X.toarray(), rng.normal(size=X.shape[1]), rng.normal(size=len(X))
    with_one = np.column_stack([dense, np.ones(len(X))])
    reference = [axis.locate(block.X[:, axis.column]) for axis in X.layout.grids.axes]
    np.testing.assert_allclose(X.values, reference, atol=1e-5)
    np.testing.assert_allclose(X.times(vector), dense @ vector, atol=1e-10)
    np.testing.assert_allclose(X.summed(h), h @ dense, atol=1e-10)
    np.testing.assert_allclose(X.gram(h), with_one.T * h @ with_one, atol=1e-9)


def test_the_fit_is_the_ridge_solution_on_all_rows(block, monkeypatch):
    learned, learn = [], learning.Learner.learn
    monkeypatch.setattr(learning.Learner, "learn", lambda *given: learned.append(learn(*given)) or learned[0])
    monkeypatch.setattr(fit, "LEARNED_ROWS", 1000)
    found = fit.fit_additive(MemoryRows(block), Squared(), Settings(), "abc", CATEGORICAL)
    X = np.column_stack([learned[0].basis.expand(block).X.toarray(), np.ones(len(block.y))])
    ridge = np.diag(np.append(learned[0].dispersion / learned[0].variances, 0.0)) / 2  # the loss has no half
    assert found.descent.verdict == "converged"
    np.testing.assert_allclose(found.model.raw(block.X), X @ np.linalg.solve(X.T @ X + ridge, X.T @ block.y), atol=1e-3)


def test_it_stays_under_the_limit_on_parameters(block, monkeypatch):
    monkeypatch.setattr(learning, "MOST_PARAMETERS", 12)
    found = fit.fit_additive(MemoryRows(block), Squared(), Settings(), "abc", CATEGORICAL)
    assert 3 < found.descent.params.size <= 13
