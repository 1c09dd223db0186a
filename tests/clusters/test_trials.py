"""Sets of centres side by side, against plain subtraction and scikit-learn."""

import subprocess
import sys

import numpy as np
import pytest
import sklearn.cluster
from scipy import sparse

import downslope as ds
from downslope.models.clusters.array_trials import ArrayTrials
from downslope.rows import Block


def distances(X, centres):
    return ((X[:, None] - centres) ** 2).sum(axis=2)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_each_set_settles_where_lloyds_steps_stand_still(form):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(5000, 3)) + 4 * rng.integers(2, size=(5000, 3)), rng.random(5000)
    trials = ArrayTrials(Block(form(X), weights=weights))
    seeds, seed_costs = trials.seeds(6, 8, rng)
    for start, start_cost, centres, cost in zip(seeds, seed_costs, *trials.settle(seeds, 1e-10), strict=True):
        assert start_cost == pytest.approx(np.average(distances(X, start).min(axis=1), weights=weights), rel=1e-5)
        peer = sklearn.cluster.KMeans(8, init=centres, n_init=1, tol=0).fit(X, sample_weight=weights)
        assert cost == pytest.approx(peer.inertia_ / weights.sum(), rel=1e-5)


def test_first_seeds_are_drawn_in_proportion_to_their_weight():
    weights = np.random.default_rng(0).random(11)
    seeds, _ = ArrayTrials(Block(np.arange(11.0)[:, None], weights=weights)).seeds(20_000, 1, np.random.default_rng(1))
    np.testing.assert_allclose(np.bincount(seeds.ravel().astype(int)) / 20_000, weights / weights.sum(), atol=0.007)


def test_of_two_centres_that_share_a_cluster_only_one_is_dropped():
    X = np.array([[0.0], [1.0], [10.0], [13.0], [30.0], [50.0]])
    kept = ArrayTrials(Block(X, weights=np.ones(6))).shrink(X[None], 2)[0, :, 0]
    assert list(kept // 10) == [0, 1, 3, 5]


@pytest.mark.parametrize(("scale", "apart"), [(1e-100, 0), (1e-17, 0), (1e17, 0), (1e100, 0), (1, 1e4), (1, 1e10)])
def test_the_search_is_as_good_where_single_precision_is_not_enough(scale, apart):
    X = np.random.default_rng(0).random((200, 2))
    X[100:] += 10
    plain = ds.KMeans(6).fit(X).inertia_
    X[100:] += apart
    costs = [ds.KMeans(6, random_state=seed).fit(scale * X).inertia_ for seed in range(5)]  # one in twenty is unlucky
    assert np.median(costs) / scale**2 == pytest.approx(plain, rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_groups_are_found_among_many_columns_of_noise(seed):
    groups = np.random.default_rng(0).integers(10, size=2000)
    X = sparse.hstack([sparse.eye_array(10).tocsr()[groups], sparse.random_array((2000, 2000), density=0.01, rng=0)])
    assert len(set(zip(groups, ds.KMeans(10, random_state=seed).fit(X).labels_, strict=True))) == 10


def test_a_small_fit_loads_no_compiler():
    fit = "import sys, numpy, downslope; downslope.KMeans(12).fit(numpy.random.default_rng(0).random((1000, 50)))"
    subprocess.run([sys.executable, "-c", f"{fit}; assert 'numba' not in sys.modules"], check=True)
