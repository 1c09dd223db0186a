"""A network's cost, gradient and coordinates, against finite differences and plain NumPy."""

import numpy as np
import pytest
from scipy import sparse

import downslope as ds
from downslope.costs import make_loss
from downslope.descent import Objective, Point
from downslope.models.network import task as tasks
from downslope.models.network.flatness import is_flat
from downslope.models.network.fold_networks import FoldNetworks
from downslope.models.network.task import NetworkTask
from downslope.rows import Block, MemoryRows
from downslope.settings import Settings

LOSSES = [
    *((name, None) for name in ("squared", "absolute", "quantile:0.8", "huber:0.5", "poisson", "log(cosh(y - p))")),
    *((name, classes) for name in ("logistic", "hinge", "squared_hinge", "exp(-y*p)") for classes in (2, 3)),
]


def make_task(block, loss, activation="relu", **settings):
    settings = Settings(**{"optimizer": "gd", "standardize": True, "l2": 0.1, **settings})
    return NetworkTask(MemoryRows(block), loss, settings, (4, 3), activation, None, None)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize(("loss", "classes"), LOSSES)
def test_gradient_matches_finite_differences(loss, classes, activation, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3)) * [1, 100, 0.01] + [0, 1e4, 0]
    block = Block(form(X), rng.integers(classes or 5, size=30).astype(float), rng.random(30))
    task = make_task(block, make_loss(loss, classes), activation)
    cost, params = task.whole(), 0.5 * rng.normal(size=len(task.penalty))
    steps = 1e-6 * np.eye(len(params))
    differences = [(cost.at(params + step).cost - cost.at(params - step).cost) / 2e-6 for step in steps]
    np.testing.assert_allclose(cost.at(params).gradient, differences, rtol=1e-5, atol=1e-6)


def test_an_epochs_batches_average_to_the_gradient():
    rng = np.random.default_rng(0)
    task = make_task(Block(rng.normal(size=(40, 2)), rng.normal(size=40), rng.random(40)), make_loss("squared"))
    cost, params = task.whole(), task.start(rng)
    batches = [gradient_at(params) for gradient_at in cost.batch_gradients(8, rng)]
    np.testing.assert_allclose(np.mean(batches, axis=0), cost.at(params).gradient)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("loss", "classes"), [("poisson", None), ("logistic", 3)])
@pytest.mark.parametrize("size", [1, 100, 1000])
def test_each_twin_has_the_gradient_of_the_rows_outside_its_fold(monkeypatch, size, loss, classes, form):
    monkeypatch.setattr("downslope.models.network.fold_networks.MOST_STACKED", size)
    rng = np.random.default_rng(0)
    offset = None if classes else rng.random(40)
    block = Block(form(rng.normal(size=(40, 2))), rng.integers(3, size=40).astype(float), rng.random(40), offset)
    task = make_task(block, make_loss(loss, classes), l2=0.0)
    whole, twins = task.whole(), FoldNetworks(task, task.start(rng), 8, 1, rng)
    params, gradients = [], []
    for stack in (twins, *twins.others):
        own = 0.5 * rng.normal(size=stack.params.shape)
        params.extend(own)
        gradients.extend(np.mean([gradient_at(own) for gradient_at in stack.epoch(whole)], axis=0))
    np.testing.assert_allclose(gradients[0], whole.at(params[0]).gradient)
    assert sum(fold.rows.n_rows for fold in twins.held) == 40
    for own, gradient, fold in zip(params[1:], gradients[1:], twins.held, strict=True):
        rest = whole.at(own).gradient * whole.weight - fold.at(own).gradient * fold.weight
        np.testing.assert_allclose(gradient, rest / (whole.weight - fold.weight), atol=1e-12)


def test_data_units_there_and_back():
    rng = np.random.default_rng(0)
    task = make_task(Block(rng.normal(5, 30, size=(40, 2)), rng.normal(100, 7, size=40)), make_loss("squared"))
    scaling, params = task.blueprint.scaling, task.start(rng)
    np.testing.assert_allclose(scaling.from_data_units(scaling.in_data_units(params)), params, atol=1e-12)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("distinct", [True, False])
def test_held_out_rows_of_large_data_are_not_trained_on(monkeypatch, distinct, form):
    monkeypatch.setattr(tasks, "SMALL", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3)) if distinct else rng.integers(3, size=(3000, 3)).astype(float)
    task = make_task(Block(form(X), X.sum(axis=1), rng.integers(3, size=3000) * 1.0), make_loss("squared"))
    (training, held), whole, params = task.split(rng), task.whole(), task.start(rng)
    assert 0.05 < held.weight / whole.weight < 0.15
    parts = sum(cost.mean_loss(params) * cost.weight for cost in (training, held))
    assert parts == pytest.approx(whole.mean_loss(params) * whole.weight)


class Valley(Objective):
    """|a| + |b| + tilt * c"""

    def __init__(self, tilt):
        self.tilt = tilt

    def at(self, params):
        a, b, c = params
        return Point(params, abs(a) + abs(b) + self.tilt * c, np.array([np.sign(a), np.sign(b), self.tilt]))


@pytest.mark.parametrize(("a", "tilt", "flat"), [(1e-5, 0, True), (1e-5, 0.01, False), (0.1, 0, False)])
def test_the_optimality_test_sees_through_kinks(a, tilt, flat):
    assert is_flat(Valley(tilt), np.array([a, -2e-5, 0]), 1e-6, 1.0) == flat


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [400, 4000])  # with twins, and with rows held out
@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
def test_kernels_and_threads_take_numpys_steps(monkeypatch, n_rows, dtype):
    monkeypatch.setattr(tasks, "SMALL", 10_000)
    rng = np.random.default_rng(0)
    X = rng.normal(1e4, 3, size=(n_rows, 6)).astype(dtype)
    given = X, np.sin(X[:, 0] / 3), rng.integers(3, size=n_rows)

    def fitted(n_jobs):
        return ds.NeuralRegressor(8, activation="tanh", batch_size=300, max_iter=4, n_jobs=n_jobs).fit(*given).descent_

    expected = fitted(1)
    monkeypatch.setattr("downslope.jit.compiled.COMPILED_FROM", 0)
    monkeypatch.setattr("downslope.models.network.products.LEAST_FOR_A_THREAD", 1)
    one, several = fitted(1), fitted(3)
    np.testing.assert_allclose(one.costs, expected.costs, rtol=1e-4)
    assert np.array_equal(one.params, several.params)


def test_the_last_cost_of_large_data_is_that_of_all_rows_trained_on(monkeypatch):
    monkeypatch.setattr(tasks, "SMALL", 0)
    X = np.random.default_rng(0).normal(size=(4000, 2))
    y = X[:, 0] ** 2 + np.sin(40 * X[:, 1])
    model = ds.NeuralRegressor(8, l2=0).fit(X, y)
    of_all = 0.9 * model.descent_.cost + 0.1 * model.descent_.held_out_costs[-1]
    assert of_all == pytest.approx(np.mean((model.predict(X) - y) ** 2), rel=1e-5)
