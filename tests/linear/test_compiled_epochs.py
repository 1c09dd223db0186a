"""The compiled epoch takes the steps that NumPy takes."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import sparse
from sklearn.base import clone

import downslope as ds
from downslope.descent import RULES
from downslope.models.linear.sgd import epochs

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
rng = np.random.default_rng(0)
X = rng.normal(size=(150, 11)) * rng.uniform(0.5, 1.5, 11) + 0.3
Y = X[:, :4] @ [1, -2, 0.5, 0.1] + 1 + rng.normal(size=150)
WEIGHTS = rng.integers(0, 4, 150) / 2
TEXT = sparse.random_array((150, 300), density=0.015, rng=rng, format="csr")


@pytest.fixture
def both_ways(monkeypatch):
    """Compare a fit's path in NumPy and in the kernel. Returns whether idle columns were left alone."""
    calls, idling = [], epochs.CompiledEpoch._idling
    monkeypatch.setattr(epochs.CompiledEpoch, "_idling", lambda *given: calls.append(idling(*given)) or calls[-1])
    monkeypatch.setattr(epochs, "STRETCH", 500)

    def compare(fit, compiles=True):
        calls.clear()
        monkeypatch.setattr(epochs, "COMPILED_FROM_STEPS", np.inf)
        reference = fit()
        assert not calls
        monkeypatch.setattr(epochs, "COMPILED_FROM_STEPS", 0)
        compiled = fit()
        assert bool(calls) == compiles
        assert abs(reference.path[-1] - reference.path[0]).max() > 1e-3
        assert compiled.path == approx(reference.path, rel=1e-8, abs=1e-10)
        assert ((compiled.params == 0) == (reference.params == 0)).all()
        assert (compiled.method, compiled.passes) == (reference.method, reference.passes)
        return compiles and len(calls[-1][0]) > 0

    return compare


def fitting(X=X, y=Y, model=None, weights=None, **settings):
    settings = {"batch_size": 7, "learning_rate": lambda epoch: 0.01 / epoch, "max_iter": 3} | settings
    return lambda: clone(model or ds.LinearRegression()).set_params(**settings).fit(X, y, weights).descent_


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_on_dense_rows(rule, both_ways):
    for size in 1, 7, 33, 150:
        both_ways(fitting(optimizer=rule, batch_size=size))
    both_ways(fitting(optimizer=rule, weights=WEIGHTS, l2=0.2, l1=0.3 * (rule != "fixed-step"), bounds=(-0.02, 0.1)))


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_on_sparse_rows(rule, both_ways):
    def lazy(**settings):
        return both_ways(fitting(TEXT, optimizer=rule, batch_size=2, start="random", **settings))

    assert lazy(weights=WEIGHTS) == (rule != "adam")
    assert lazy(l2=0.05) == (rule in ("gd", "momentum", "nesterov"))
    if rule != "fixed-step":
        assert lazy(l1=0.3, bounds=(0.0, 0.8)) == (rule in ("gd", "adagrad"))
        assert lazy(l1=0.2, l2=0.1, bounds=(-1, np.where(np.arange(300) == TEXT.indices[0], -0.5, np.inf))) == (
            rule == "gd"
        )
    assert not lazy(standardize=True, l2=0.01, learning_rate=1e-4)


@pytest.mark.parametrize("rows", [X, TEXT], ids=["dense", "sparse"])
def test_every_compiled_loss(rows, both_ways):
    for loss in "absolute", "quantile:0.8", "huber:0.7", "poisson":
        both_ways(fitting(rows, abs(Y).round() + 0.5, ds.LinearRegression(loss), WEIGHTS, batch_size=2))
    for model in ds.LogisticRegression(), ds.LinearSVM(), ds.LinearSVM("squared_hinge"):
        for classes in Y > 0, np.digitize(Y, [-1, 0, 2]):
            both_ways(fitting(rows, classes, model, WEIGHTS, batch_size=2, l2=0.01))


def test_every_form_of_rows(both_ways, monkeypatch):
    stamped = np.column_stack([X, 1.7e9 + np.arange(150), np.full(150, 2.0)])
    both_ways(fitting(stamped, standardize=True))
    both_ways(fitting(sparse.csr_array(stamped), standardize=True))
    both_ways(fitting(fit_intercept=False))
    both_ways(fitting(TEXT, fit_intercept=False, batch_size=1))
    both_ways(fitting(np.hstack([X] * 4).astype(np.float32), learning_rate=None, optimizer=ds.Adam(0.5, 0.8, 1e-3)))
    monkeypatch.setattr(epochs, "MOST_COPIED", 0)
    both_ways(fitting(np.asfortranarray(X)))
    both_ways(fitting(np.hstack([X] * 4).round().astype(int), learning_rate=1e-3))


@pytest.mark.parametrize("rate", [None, 0.01])
def test_a_table_with_codes_and_an_offset(rate, both_ways, monkeypatch):
    monkeypatch.setattr("downslope.models.linear.policy.MOST_WRITTEN_OUT", 0)
    table = pl.DataFrame({"x": X[:, 0], "g": [f"g{i % 9}" for i in range(150)], "t": 1 + WEIGHTS, "n": abs(Y).round()})
    options = {"loss": "poisson", "exposure": "t", "batch_size": 5, "max_iter": 3, "learning_rate": rate}
    both_ways(lambda: ds.fit(table, "n", **options).descent)


def test_what_has_no_kernel_stays_in_numpy(both_ways):
    class Halved(ds.Momentum):
        def step(self, params, gradient, rate):
            return super().step(params, gradient / 2, rate)

    both_ways(fitting(optimizer=Halved()), compiles=False)
    both_ways(fitting(model=ds.LinearRegression("log(cosh(y - p))")), compiles=False)
    with pytest.raises(ValueError, match="fixed-step can't be used with l1"):
        fitting(optimizer="fixed-step", l1=0.1)()


def test_a_kernel_can_diverge(monkeypatch):
    monkeypatch.setattr(epochs, "COMPILED_FROM_STEPS", 0)
    with pytest.raises(ds.DivergenceError, match="learning_rate=0"):
        fitting(learning_rate=3.0, batch_size=1)()


def test_a_rate_that_was_found_repeats_the_run_when_it_is_given():
    found = fitting(learning_rate=None, max_iter=4)()
    assert (fitting(learning_rate=found.rate, max_iter=4, standardize=True)().path == found.path).all()


def test_a_small_job_does_not_load_numba():
    code = (
        "import sys, numpy as np, downslope as ds; x = np.arange(100.0)[:, None];"
        "ds.LinearRegression(batch_size=1, max_iter=300).fit(x, np.sin(x[:, 0])); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-W", "ignore", "-c", code], check=True)


@pytest.mark.parametrize("epochs_given", [5, None])
def test_long_epochs_with_no_rate_end_near_the_minimum_despite_a_far_out_row(epochs_given):
    rows = np.random.default_rng(1).normal(size=(30_000, 8))
    y = rows.sum(axis=1) + np.random.default_rng(2).normal(size=30_000)
    rows[12_345, 0] = y[12_345] = 60
    descent = fitting(rows, y, batch_size=1, learning_rate=None, max_iter=epochs_given)()
    assert descent.gap < 3e-3 * descent.cost
    assert descent.iterations < 50
