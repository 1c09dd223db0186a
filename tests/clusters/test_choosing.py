import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score

import downslope as ds
from downslope.errors import InputError
from downslope.models.clusters import choose_clusters, fit_clusters
from downslope.models.clusters.dips import columns_with_a_dip
from downslope.rows import Block, MemoryRows
from downslope.settings import Settings


def choice(X, weights=None):
    return choose_clusters(MemoryRows(Block(X, weights=weights)), Settings())


@pytest.mark.parametrize(("n_rows", "n_columns", "k"), [(40, 4, 3), (200, 100, 4), (300, 10, 12)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_blobs_are_counted(n_rows, n_columns, k, form):
    X = form(make_blobs(n_rows, n_columns, centers=k, random_state=0)[0])
    found = choice(X)
    assert found.k == k and found.note.startswith(f"{k} clusters were chosen")
    rows = MemoryRows(Block(X))
    left = fit_clusters(rows, k, Settings()).inertia / fit_clusters(rows, 1, Settings()).inertia
    assert np.isclose(found.explained[found.tried == k][0], 1 - left, atol=0.05)


@pytest.mark.parametrize("shape", [(150, 1), (150, 2), (100, 50)])
@pytest.mark.parametrize("kind", ["uniform", "normal", "lognormal", "poisson"])
def test_noise_has_no_clear_clusters(kind, shape):
    found = choice(getattr(np.random.default_rng(0), kind)(size=shape))
    assert found.k == 1 and not found.clear.any() and "no clear clusters" in found.note


def test_only_one_species_of_iris_stands_apart():
    assert choice(load_iris().data).k == 2


def test_rows_of_weight_0_make_no_cluster():
    X, labels = make_blobs(120, 4, centers=3, random_state=0)
    assert choice(X, 1.0 * (labels > 0)).k == 2


@pytest.mark.parametrize("X", [np.ones((50, 2)), np.eye(5)])
def test_too_few_different_rows(X):
    assert choice(X).k == 1


def test_missing_values_are_refused():
    with pytest.raises(InputError, match="NaN"):
        choice(np.full((30, 2), np.nan))


def beside_noise(centres, n_noise, n_rows=300):
    rng = np.random.default_rng(1)
    centres = np.reshape(centres, (len(centres), -1))
    groups = rng.integers(len(centres), size=n_rows)
    X = rng.normal(size=(n_rows, centres.shape[1] + n_noise))
    X[:, : centres.shape[1]] += centres[groups]
    return {f"x{j}": values for j, values in enumerate(X.T)}, groups


@pytest.mark.parametrize(
    ("centres", "n_noise", "n_rows"),
    [([0, 10], 5, 300), ([0, 10], 40, 120), ([0, 9, 18, 27], 3, 200), ([[0, 0], [7, 0], [3.5, 6]], 4, 400)],
)
def test_groups_are_found_beside_columns_of_noise(centres, n_noise, n_rows, tmp_path):
    table, groups = beside_noise(centres, n_noise, n_rows)
    ds.fit(table, clusters="auto", save=tmp_path / "model.json")
    model = ds.load(tmp_path / "model.json")
    assert len(model.sizes) == len(centres)
    assert adjusted_rand_score(groups, model.predict(table)) > 0.95


def test_columns_are_muted_only_if_they_hide_clusters_and_that_is_said():
    assert choice(load_iris().data).telling is None
    table, _ = beside_noise([0, 9, 18, 27], 3)
    model = ds.fit(table, clusters="auto")
    assert "x0 alone" in model.notes[-1]
    labels = model.predict(table)
    assert [centre["x1"] for centre in model.centers] == pytest.approx(
        [table["x1"][labels == k].mean() for k in range(4)]
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_only_a_real_gap_in_a_column_is_a_dip(form):
    rng = np.random.default_rng(0)
    gapless = [rng.random(500), rng.lognormal(size=500), rng.integers(0, 2, 500), 2 ** rng.integers(0, 6, 500)]
    split = rng.normal(size=500) + 8 * (np.arange(500) % 4 == 0)
    X = form(np.column_stack([*gapless, np.ones(500), split]))
    assert columns_with_a_dip(Block(X, weights=np.ones(500))).tolist() == [False] * 5 + [True]
    assert columns_with_a_dip(Block(X, weights=np.full(500, 1e4))).tolist() == [False] * 5 + [True]
