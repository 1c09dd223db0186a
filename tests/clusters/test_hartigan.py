"""The compiled search and the leap, against plain subtraction and scikit-learn."""

import numpy as np
import pytest
import sklearn.cluster
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_sample_image

import downslope as ds
from downslope.models.clusters import leap, starting
from downslope.models.clusters.array_trials import ArrayTrials
from downslope.models.clusters.compiled_trials import CompiledTrials
from downslope.models.clusters.hartigan import Hartigan
from downslope.models.clusters.kernels.copying import merge_in_place
from downslope.models.clusters.search import ROUGH
from downslope.rows import Block


@pytest.fixture(autouse=True)
def _for_small_jobs_too(monkeypatch):
    monkeypatch.setattr(starting, "HARTIGAN_FROM_WORK", 0)


def cloud(n_rows, n_columns):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, n_columns)).clip(0), rng.uniform(0.5, 2, n_rows)


def share_that_a_step_gains(X, centres, weights):
    table = cdist(X, centres, "sqeuclidean")
    members = (table.argmin(axis=1) == np.arange(len(centres))[:, None]) * weights
    sizes = members.sum(axis=1)
    return sizes @ ((members @ X / sizes[:, None] - centres) ** 2).sum(axis=1) / (weights @ table.min(axis=1))


@pytest.mark.parametrize(("n_columns", "n_centres"), [(2, 4), (17, 7), (40, 70)])
def test_a_shortlist_has_the_nearest_centres_in_order(n_columns, n_centres):
    X, weights = cloud(1001, n_columns)
    centres = np.random.default_rng(1).random((n_centres, n_columns))
    rows = Hartigan(X.astype(np.float32), weights)
    listed, distances, _, sums = rows.shortlist(centres)
    table = cdist(X, centres, "sqeuclidean")
    np.testing.assert_allclose(np.take_along_axis(table, listed, 1), np.sort(table)[:, :4], rtol=1e-4)
    np.testing.assert_allclose(distances, np.sort(table)[:, :2], rtol=1e-4)
    members = (listed[:, 0] == np.arange(n_centres)[:, None]) * weights
    np.testing.assert_allclose(sums[:n_centres, :n_columns], members @ X, rtol=1e-6)
    assert rows.spread == pytest.approx(weights @ (X**2).sum(axis=1))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("n_centres", [1, 3, 10])
def test_costs_and_minima_are_good_enough_to_rank_sets_by(form, n_centres):
    X, weights = cloud(1500, 5)
    trials = CompiledTrials(Block(form(X), weights=weights), 2)
    seeds, seed_costs = trials.seeds(3, n_centres, np.random.default_rng(1))
    sets, costs = trials.settle(seeds, 1e-9)
    for centres, cost in zip([*seeds, *sets], [*seed_costs, *costs], strict=True):
        assert cost == pytest.approx(np.average(cdist(X, centres).min(axis=1) ** 2, weights=weights), rel=ROUGH)
    assert all(share_that_a_step_gains(X, centres, weights) < ROUGH for centres in sets)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_drops_the_same_centres_as_numpy(form):
    X, weights = cloud(800, 6)
    sample, sets = Block(form(X), weights=weights), X[:40].reshape(2, 20, 6)
    assert (CompiledTrials(sample, 1).shrink(sets, 4) == ArrayTrials(sample).shrink(sets, 4)).all()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_seeds_are_as_good_as_numpys(form):
    X, weights = cloud(300, 3)
    sample, rng = Block(form(X), weights=weights**4), np.random.default_rng(0)
    ours, reference = (trials.seeds(300, 8, rng)[1] for trials in (CompiledTrials(sample, 1), ArrayTrials(sample)))
    assert ours.mean() == pytest.approx(reference.mean(), rel=0.02)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_row_joins_a_farther_centre_where_that_lowers_the_cost(form):
    sample = Block(form([[0.0], [2.0], [3.2]]), weights=np.ones(3))
    sets, _ = CompiledTrials(sample, 1).settle(np.array([[[1.0], [3.2]]]), 1e-9)
    np.testing.assert_allclose(sets.ravel(), [0, 2.6], atol=1e-6)


def test_equal_rows_are_merged():
    X = np.random.default_rng(0).integers(12, size=(5000, 3)).astype(np.float32)
    distinct, counts = np.unique(X, axis=0, return_counts=True)
    n_rows = merge_in_place(X, weights := np.ones(len(X)))
    order = np.lexsort(X[:n_rows].T[::-1])
    assert (X[order] == distinct).all() and (weights[order] == counts).all()


def test_a_shapeless_cloud_reaches_a_true_minimum_in_few_passes_on_any_number_of_threads(monkeypatch):
    X, weights = cloud(40_000, 12)
    X, weights[:3000] = X * np.arange(1, 13) + 1e6, 0.0
    one, several = (ds.KMeans(30, standardize=True, n_jobs=n).fit(X, sample_weight=weights) for n in (1, 3))
    assert one.descent_.verdict == "converged" and one.descent_.passes <= 25
    assert share_that_a_step_gains(X / one.scale_, one.cluster_centers_ / one.scale_, weights) <= 1e-6
    assert (one.cluster_centers_ == several.cluster_centers_).all()
    monkeypatch.setattr(leap, "MOST_BYTES", 1_500_000)  # room for two rows in five
    banded = ds.KMeans(30, standardize=True).fit(X, sample_weight=weights)
    assert share_that_a_step_gains(X / banded.scale_, banded.cluster_centers_ / banded.scale_, weights) <= 1e-6
    monkeypatch.setattr(leap, "leap", lambda cost, tol, n_threads, point: point)
    plain = ds.KMeans(30, standardize=True).fit(X, sample_weight=weights).descent_
    assert plain.verdict == "converged" and plain.passes > 1.5 * max(one.descent_.passes, banded.descent_.passes)


@pytest.mark.parametrize("n_rows", [3_000, 30_000])
def test_single_precision_leaves_no_trace_in_the_centres(n_rows):
    X = cloud(n_rows, 8)[0]
    X = np.column_stack([X, 3.0 * (X[:, 0] > 1)])
    model = ds.KMeans(20).fit(X)
    without = np.bincount(model.labels_, X[:, -1]) == 0
    assert without.any() and abs(model.cluster_centers_[without, -1]).max() < 1e-12


def test_sparse_noise_reaches_a_true_minimum():
    X = sparse.random_array((15_000, 300), density=0.03, format="csr", rng=0)
    model = ds.KMeans(6).fit(X)
    assert model.inertia_ < sklearn.cluster.KMeans(6, random_state=0).fit(X).inertia_
    assert share_that_a_step_gains(X.toarray(), model.cluster_centers_, np.ones(15_000)) <= 1e-6


def test_a_photographs_colours_end_below_a_single_start():
    pytest.importorskip("PIL")
    X = load_sample_image("flower.jpg").reshape(-1, 3)[::5]
    assert ds.KMeans(48).fit(X).inertia_ < sklearn.cluster.KMeans(48, random_state=0).fit(X.astype(float)).inertia_


def test_many_clusters_each_get_a_centre():
    rng = np.random.default_rng(0)
    centres, groups = 3 * rng.normal(size=(300, 16)), rng.integers(300, size=12_000)
    X = centres[groups] + rng.normal(size=(12_000, 16))
    assert ds.KMeans(300).fit(X).inertia_ <= sklearn.cluster.KMeans(300, init=centres).fit(X).inertia_ * (1 + 1e-5)
