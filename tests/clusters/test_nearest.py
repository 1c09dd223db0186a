"""The pass over rows: NumPy's and the compiled one, against plain subtraction."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from downslope.models.clusters.nearest import find_labels, find_nearest
from downslope.models.clusters.objective import ClusterCost
from downslope.rows import Block, MemoryRows


def check_against_subtraction(X, given, compiled):
    rng = np.random.default_rng(1)
    weights, stretch = rng.random(len(X)), 2.0 ** rng.integers(-1, 2, X.shape[1])
    centres = X[:7] * stretch + rng.normal(size=(7, X.shape[1]))
    apart = X[:, None] * stretch - centres
    table = (apart**2).sum(axis=2)
    members = (table.argmin(axis=1)[:, None] == np.arange(7)) * weights[:, None]

    found = find_nearest(Block(given, weights=weights), stretch, centres, compiled)
    assert (found.labels == table.argmin(axis=1)).all()
    np.testing.assert_allclose(found.distances, table.min(axis=1), rtol=1e-10)
    np.testing.assert_allclose(found.sizes, members.sum(axis=0))
    np.testing.assert_allclose(found.pulls, np.einsum("ik,ikj->kj", members, apart), atol=1e-8)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("shape", [(7, 1), (129, 4), (300, 7), (12_000, 21)])
def test_matches_plain_subtraction(shape, compiled):
    X = np.random.default_rng(0).normal(size=shape)
    check_against_subtraction(X, X, compiled)


@pytest.mark.parametrize("compiled", [False, True])
def test_groups_far_apart_keep_their_digits(compiled):
    X = np.random.default_rng(0).normal(size=(200, 3))
    X[::2] += 1e10
    check_against_subtraction(X, X, compiled)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("n_columns", [10, 400])
def test_sparse_rows(n_columns, compiled):
    X = sparse.random_array((300, n_columns), density=0.05, format="csr", rng=0)
    check_against_subtraction(X.toarray(), X, compiled)


def test_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    cost = ClusterCost(MemoryRows(Block(rng.normal(size=(50, 2)), weights=rng.random(50))), np.array([1, 3.0]), False)
    params = rng.normal(size=6)
    differences = [(cost.at(params + step).cost - cost.at(params - step).cost) / 2e-6 for step in 1e-6 * np.eye(6)]
    np.testing.assert_allclose(cost.at(params).gradient, differences, atol=1e-7)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_cell_may_be_stored_in_pieces(compiled):
    X = sparse.random_array((300, 400), density=0.05, format="csr", rng=0)
    halves = sparse.csr_array((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), shape=X.shape)
    check_against_subtraction(X.toarray(), halves, compiled)


@pytest.mark.parametrize("scale", [1e-30, 1e-20, 1, 1e19, 1e30])
@pytest.mark.parametrize(("n_columns", "n_centres"), [(1, 2), (3, 5), (40, 300), (2, 5000)])
def test_labels_are_right_where_single_precision_cannot_tell(n_columns, n_centres, scale):
    rng = np.random.default_rng(0)
    centres = scale * (100 + rng.normal(size=(n_centres, n_columns)))
    first = rng.integers(n_centres, size=200)
    second = np.argsort(cdist(centres[first], centres), axis=1)[:, 1]
    X = centres[first] + (0.5 + rng.choice([-1e-7, 1e-7], (200, 1))) * (centres[second] - centres[first])
    expected, stretch = cdist(X, centres).argmin(axis=1), np.ones(n_columns)
    assert (find_nearest(Block(X), stretch, centres, True).labels == expected).all()
    assert (find_labels(Block(X), stretch, centres, True) == expected).all()


def test_single_precision_rows_are_measured_in_double():
    X = np.random.default_rng(0).normal(1000, 1, (500, 9)).astype(np.float32)
    check_against_subtraction(X.astype(float), X, True)
