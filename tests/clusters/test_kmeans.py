import itertools
import pickle

import numpy as np
import pytest
import sklearn.cluster
from scipy import sparse
from sklearn.datasets import load_iris, load_wine
from sklearn.utils.estimator_checks import parametrize_with_checks

import downslope as ds
from downslope.descent import RULES
from downslope.models.clusters import fit_clusters
from downslope.rows import Block, MemoryRows
from downslope.settings import Settings


def blobs(n_rows, n_columns=2, n_clusters=4, spread=8.0, seed=0):
    rng = np.random.default_rng(seed)
    centres = spread * rng.normal(size=(n_clusters, n_columns))
    return centres[rng.integers(n_clusters, size=n_rows)] + rng.normal(size=(n_rows, n_columns)), centres


def distances(X, centres):
    return ((X[:, None] - centres) ** 2).sum(axis=2)


def inertia(X, centres):
    return distances(X, centres).min(axis=1).sum()


@parametrize_with_checks([ds.KMeans()])
def test_follows_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_results_agree_with_each_other():
    X, _ = blobs(300)
    weights = np.random.default_rng(0).random(300)
    model = ds.KMeans(4).fit(X, sample_weight=weights)
    table = distances(X, model.cluster_centers_)
    assert (model.labels_ == table.argmin(axis=1)).all() and (model.predict(X) == model.labels_).all()
    np.testing.assert_allclose(model.transform(X), np.sqrt(table))
    assert model.inertia_ == pytest.approx(weights @ table.min(axis=1))
    assert model.score(X, sample_weight=weights) == pytest.approx(-model.inertia_)
    assert model.descent_.cost == pytest.approx(model.inertia_ / weights.sum())
    for k, centre in enumerate(model.cluster_centers_):
        own = model.labels_ == k
        np.testing.assert_allclose(centre, np.average(X[own], axis=0, weights=weights[own]))
        assert model.sizes_[k] == pytest.approx(weights[own].sum())


def test_the_path_shows_centres_moving_down_to_a_local_minimum():
    model = ds.KMeans(4).fit(blobs(300)[0])
    descent = model.descent_
    assert descent.verdict == "converged" and "local" in descent.explanation
    assert descent.costs[-1] < 0.9 * descent.costs[0] and (np.diff(descent.costs) <= 1e-12).all()
    assert (descent.path[-1] == model.cluster_centers_.ravel()).all()


@pytest.mark.parametrize("seed", range(5))
def test_finds_the_best_of_all_partitions(seed):
    X = np.random.default_rng(seed).random((8, 2))
    partitions = (np.array(labels) for labels in itertools.product(range(3), repeat=7))
    best = min(
        sum(((X[own] - X[own].mean(axis=0)) ** 2).sum() for k in range(3) if (own := np.append(labels, 0) == k).any())
        for labels in partitions
    )
    assert ds.KMeans(3).fit(X).inertia_ == pytest.approx(best)


@pytest.mark.parametrize("n_clusters", [3, 5, 12])
@pytest.mark.parametrize(
    "X", [load_iris().data, load_wine().data, blobs(1500, 3, 20)[0]], ids=["iris", "wine", "blobs"]
)
def test_as_low_as_ten_restarts(X, n_clusters):
    """Which of two minima a few rows apart is reached is luck, for either. So several seeds are compared."""
    peers = [sklearn.cluster.KMeans(n_clusters, n_init=10, random_state=seed).fit(X).inertia_ for seed in range(5)]
    ours = [ds.KMeans(n_clusters, random_state=seed).fit(X).inertia_ for seed in range(5)]
    assert np.mean(ours) <= np.mean(peers) * (1 + 1e-9)
    assert max(ours) <= max(peers) * (1 + 1e-9)


def test_large_data_reaches_the_true_centres_in_few_passes_on_any_number_of_threads():
    X, centres = blobs(60_000, 20, 32, spread=1.5)
    one, several = (ds.KMeans(32, n_jobs=n_jobs).fit(X) for n_jobs in (1, 3))
    assert one.inertia_ <= sum(inertia(part, centres) for part in np.split(X, 20))
    assert one.descent_.passes <= 12
    assert (one.cluster_centers_ == several.cluster_centers_).all()


def test_a_few_rows_that_a_sample_would_miss_get_their_centre():
    X, _ = blobs(200_000, n_clusters=3)
    X[:2] += 1e5
    weights = np.ones(len(X))
    X[5], weights[5] = (60, 60), 1e5
    model = ds.KMeans(5).fit(X, sample_weight=weights)
    assert 2 in model.sizes_ and 1e5 in model.sizes_


def test_a_few_huge_weights_leave_room_in_the_sample_for_other_rows():
    X, _ = blobs(40_000, 17, 12, spread=3)
    weights = np.exp(12 * np.random.default_rng(1).normal(size=len(X)))
    peer = sklearn.cluster.KMeans(33, random_state=0).fit(X, sample_weight=weights)
    assert ds.KMeans(33).fit(X, sample_weight=weights).inertia_ <= peer.inertia_


def test_from_a_given_start_it_takes_lloyds_steps():
    X = np.random.default_rng(0).random((400, 3))
    peer = sklearn.cluster.KMeans(6, init=X[:6], n_init=1, tol=0).fit(X)
    np.testing.assert_allclose(ds.KMeans(6, start=X[:6]).fit(X).cluster_centers_, peer.cluster_centers_)


def test_a_given_rate_takes_the_textbooks_step():
    X, start = np.array([[0.0], [2.0], [10.0], [14.0]]), [0.0, 10.0]
    with pytest.warns(ds.ConvergenceWarning, match="limit"):
        model = ds.KMeans(2, learning_rate=0.1, start=start, max_iter=1).fit(X)
    np.testing.assert_allclose(model.cluster_centers_.ravel(), [0.1, 10.2])
    assert model.descent_.stable_rate == pytest.approx(2)


@pytest.mark.parametrize("batch_size", [None, 32])
@pytest.mark.parametrize("optimizer", ["auto", *RULES])
def test_every_rule_finds_the_blobs(optimizer, batch_size):
    X, centres = blobs(300)
    model = ds.KMeans(4, optimizer=optimizer, batch_size=batch_size).fit(X)
    assert model.inertia_ <= inertia(X, centres) and "local" in model.descent_.explanation


def test_too_high_a_rate_diverges():
    with pytest.raises(ds.DivergenceError, match="learning_rate="):
        ds.KMeans(2, learning_rate=50).fit(blobs(100)[0])


@pytest.mark.parametrize("settings", [{}, {"optimizer": "gd"}, {"batch_size": 16}])
@pytest.mark.parametrize("start", ["random", np.zeros((5, 2)), np.arange(10) * 1e4])
def test_no_cluster_ends_empty(start, settings):
    model = ds.KMeans(5, start=start, **settings).fit(blobs(200)[0] + 100)
    assert len(set(model.labels_)) == 5


@pytest.mark.parametrize("repeats", [3, 20_000])
@pytest.mark.parametrize("start", [None, [0, 3, 9]])
def test_more_clusters_than_distinct_points(repeats, start):
    X = np.repeat([[1.1], [5.3]], repeats, axis=0)
    with pytest.raises(ValueError, match="only 2 distinct points"):
        ds.KMeans(3, start=start).fit(X)
    assert ds.KMeans(2).fit(X).inertia_ == pytest.approx(0, abs=1e-20)


@pytest.mark.parametrize("seed", range(20))
def test_nearly_as_many_clusters_as_distinct_points(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rng.integers(3, 9), 2)) + rng.choice([0, 1e9])
    X = np.concatenate([points, rng.choice(points, rng.choice([30, 12_000]))])
    n_clusters = len(points) - seed % 3
    model = ds.KMeans(n_clusters).fit(X, sample_weight=rng.random(len(X)))
    assert len(set(model.labels_)) == n_clusters


def test_rows_of_no_weight_are_no_points():
    with pytest.raises(ValueError, match="only 2 distinct points"):
        ds.KMeans(3).fit([[1], [2], [3]], sample_weight=[1, 0, 1])
    weights = np.zeros(100_000)
    weights[[5, 70_000, 90_000]] = 1
    model = ds.KMeans(3).fit(np.arange(100_000)[:, None], sample_weight=weights)
    assert sorted(model.cluster_centers_.ravel()) == [5, 70_000, 90_000]


@pytest.mark.parametrize("n_rows", [300, 100_000])
def test_far_from_the_origin(n_rows):
    X = blobs(n_rows, 4, 20)[0] + 1e12
    near, far = ds.KMeans(20).fit(X - 1e12), ds.KMeans(20).fit(X)
    assert far.inertia_ == pytest.approx(near.inertia_, rel=1e-2 if n_rows == 300 else 1e-5)
    assert far.inertia_ == pytest.approx(inertia(X - 1e12, far.cluster_centers_ - 1e12), rel=1e-9)


def test_standardising_makes_units_irrelevant():
    X, units = blobs(300)[0], np.array([1e-3, 1e4])
    plain, scaled = (ds.KMeans(4, standardize=True).fit(data) for data in (X, X * units))
    np.testing.assert_allclose(
        np.sort(scaled.cluster_centers_ / units, axis=0), np.sort(plain.cluster_centers_, axis=0)
    )
    assert (scaled.predict(X * units) == scaled.labels_).all()


@pytest.mark.parametrize("form", [np.asfortranarray, np.float32, np.int16, sparse.csr_array])
def test_every_kind_of_matrix(form):
    X = np.round(10 * blobs(30_000, 3)[0])
    assert (ds.KMeans(4).fit(form(X)).cluster_centers_ == ds.KMeans(4).fit(X).cluster_centers_).all()


def test_wide_sparse_rows():
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=12_000)
    X = sparse.hstack([sparse.eye_array(3).tocsr()[groups], sparse.random_array((12_000, 2_000), density=5e-4, rng=0)])
    assert len(set(zip(groups, ds.KMeans(3).fit(X).labels_, strict=True))) == 3


def test_the_work_of_a_pass_can_travel():
    class Travelling(MemoryRows):
        def map(self, work):
            return super().map(pickle.loads(pickle.dumps(work)))

    X, centres = blobs(30_000)
    assert fit_clusters(Travelling(Block(X)), 4, Settings(standardize=False)).inertia <= inertia(X, centres)


@pytest.mark.parametrize("n_rows", [50, 50_000])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN in column x1, row 7"), (1e200, "Column x1 has values")])
def test_unusable_values_are_named(n_rows, value, message):
    X, _ = blobs(n_rows)
    X[7, 1] = value
    with pytest.raises(ValueError, match=message):
        ds.KMeans(3).fit(X)


@pytest.mark.parametrize("n_clusters", [0, 2.5, "3", None, 10**9])
def test_bad_numbers_of_clusters(n_clusters):
    with pytest.raises(ValueError, match="clusters"):
        ds.KMeans(n_clusters).fit(blobs(50)[0])


def test_a_run_cut_short_says_how_far_it_is_from_its_minimum():
    X = load_iris().data
    with pytest.warns(ds.ConvergenceWarning):
        short = ds.KMeans(3, start=X[:3], max_iter=2).fit(X).descent_
    lowest = sklearn.cluster.KMeans(3, init=X[:3], n_init=1, tol=0).fit(X).inertia_ / len(X)
    assert short.gap == pytest.approx(short.cost - lowest, rel=1e-2)


def test_the_rate_advised_after_a_blow_up_is_below_the_stable_one():
    with pytest.raises(ds.DivergenceError) as blown:
        ds.KMeans(3, learning_rate=10).fit(load_iris().data)
    advised = float(str(blown.value).split("learning_rate=")[1].split(",")[0])
    assert advised < blown.value.descent.stable_rate
    assert ds.KMeans(3, learning_rate=advised).fit(load_iris().data).descent_.succeeded


def test_a_stop_rule_that_is_never_met_ends_when_the_centres_stand_still():
    descent = ds.KMeans(3, stop=ds.CostBelow(0.01)).fit(load_iris().data).descent_
    assert descent.verdict == "converged" and descent.iterations < 100
