import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, make_blobs

from downslope.errors import InputError
from downslope.models.clusters import choose_clusters, fit_clusters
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
