"""A fit that memory can't hold is refused before it starts, or takes a route that needs less."""

import subprocess
import sys
import tracemalloc

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import sparse

import downslope as ds
from downslope.errors import InputError
from downslope.models import footprint
from downslope.models.footprint import Footprint

N_COLUMNS, WIDTH = 20_000, 30
X = sparse.random_array((200, N_COLUMNS), density=0.01, format="csr", rng=0)
Y = np.arange(200) % WIDTH
FITS = {
    "softmax": ("linear", lambda: ds.LogisticRegression(l2=0.01, n_jobs=1).fit(X, Y)),
    "stream": ("linear", lambda: ds.LogisticRegression(l2=0.01, n_jobs=1).partial_fit(X, Y, classes=np.arange(WIDTH))),
    "network": ("network", lambda: ds.NeuralRegressor(hidden=(WIDTH,), max_iter=3, n_jobs=1).fit(X, Y)),
    "k-means": ("clusters", lambda: ds.KMeans(WIDTH, n_jobs=1).fit(X)),
}


def limit_room(monkeypatch, n_bytes):
    monkeypatch.setattr(footprint, "ALWAYS_THERE", 0)
    monkeypatch.setattr(footprint, "room", lambda: n_bytes)


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
@pytest.mark.parametrize(("model", "fit"), FITS.values(), ids=FITS)
def test_the_estimate_is_near_the_peak_and_less_room_is_refused(model, fit, monkeypatch):
    estimate = Footprint(model, N_COLUMNS * WIDTH).n_bytes
    fit()  # imports and compiles
    assert estimate / 3 < peak_of(fit) < 1.5 * estimate
    limit_room(monkeypatch, estimate / 2)

    def refused():
        with pytest.raises(InputError, match="memory"):
            fit()

    assert peak_of(refused) < estimate / 20


def columns(n_rows, n_columns):
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    return {f"x{j}": column for j, column in enumerate(X.T)}, X.mean(axis=1)


def fit_function():
    ds.minimize(lambda x: x @ x, np.ones(1_000), gradient=lambda x: 2 * x, max_iter=1)


def fit_curve():
    table, signal = columns(4_000, 12)
    curve, start = "exp(" + "+".join(f"b{name}*{name}" for name in table) + ")", {f"b{name}": 0 for name in table}
    ds.fit(pl.DataFrame(table | {"y": np.exp(signal)}), "y", curve=curve, start=start)


def fit_additive():
    table, signal = columns(4_000, 2)
    ds.fit(
        pl.DataFrame(table | {"y": np.digitize(signal + table["x0"][::-1], [-1, 0, 1]).astype(str)}),
        "y",
        model="additive",
        loss="logistic",
    )


@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
@pytest.mark.parametrize("fit", [fit_function, fit_curve, fit_additive])
def test_other_models_are_refused_only_with_less_room_than_about_their_peak(fit, monkeypatch):
    fit()  # imports and compiles
    peak = peak_of(fit)
    limit_room(monkeypatch, 3 * peak)
    fit()
    limit_room(monkeypatch, peak / 4)
    with pytest.raises(InputError, match="memory"):
        fit()


@pytest.mark.parametrize("classes", [2, 4])
def test_with_no_room_for_a_matrix_the_same_minimum_is_found_without(classes, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((2000, 200), density=0.05, format="csr", rng=0), rng.integers(classes, size=2000)
    roomy = ds.LogisticRegression(l2=0.01).fit(X, y).descent_
    limit_room(monkeypatch, 1e6)
    cramped = ds.LogisticRegression(l2=0.01).fit(X, y).descent_
    assert cramped.verdict == "converged" and cramped.cost == approx(roomy.cost, rel=1e-6)
    assert cramped.method != roomy.method


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_limit_on_the_process_counts():
    code = (
        "import resource; from downslope.models.footprint import room\n"
        "resource.setrlimit(resource.RLIMIT_AS, (2**36, 2**36)); before = room()\n"
        "import psutil; limit = psutil.Process().memory_info().vms + 10**8\n"
        "resource.setrlimit(resource.RLIMIT_AS, (limit, limit)); assert 0 < room() <= 1.1e8 < before"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
def test_a_containers_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(footprint, "CONTAINER_LIMIT", limit := tmp_path / "memory.max")
    limit.write_text("max\n")
    assert footprint.room() > 1000
    limit.write_text("1000\n")
    assert footprint.room() == 0
