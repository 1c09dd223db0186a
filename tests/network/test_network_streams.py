"""`partial_fit` on the network estimators."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_friedman1, make_moons

import downslope as ds
from downslope.errors import DivergenceError, InputError

X, y = make_friedman1(7000, 6, noise=0.5, random_state=0)
X, y = X * 10.0 ** np.arange(-3, 3) + 1e3, 1e4 * y + 1e8
TEST = X[6000:], y[6000:]


def streamed(model, X, y, ends, **arguments):
    for first, last in zip([0, *ends], ends, strict=False):
        model.partial_fit(X[first:last], y[first:last], **arguments)
    return model


@pytest.mark.parametrize("ends", [[6000], range(500, 6001, 500), [*range(1, 40), *range(100, 6001, 100)]])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_one_pass_over_unscaled_columns_learns_what_no_line_can(ends, form):
    model = streamed(ds.NeuralRegressor(), form(X), y, ends)
    assert model.score(*TEST) > 0.85 > ds.LinearRegression().fit(X, y).score(*TEST)
    assert model.n_samples_seen_ == 6000 and model.n_iter_ == len(ends)


def test_the_account_is_true():
    model = streamed(ds.NeuralRegressor(8, l2=0), X, y, [3000])
    before = np.mean((model.predict(X[3000:3010]) - y[3000:3010]) ** 2)
    descent = model.partial_fit(X[3000:3010], y[3000:3010]).descent_
    assert descent.verdict == "unfinished" and "3,010 rows" in descent.explanation and descent.gap is None
    assert descent.cost == pytest.approx(np.mean((model.predict(X[3000:3010]) - y[3000:3010]) ** 2), rel=1e-4)
    assert descent.costs[0] == pytest.approx(before, rel=0.02)


@pytest.mark.parametrize("loss", ["absolute", "huber", "quantile:0.5", "poisson", "log(cosh((y - p) / 10))"])
def test_other_losses_from_a_first_chunk_of_zeros(loss):
    rng = np.random.default_rng(0)
    x = np.append(np.zeros(3), rng.uniform(-2, 2, 5000))[:, None]
    counts = rng.poisson(100 * x[:, 0] ** 2) * 1.0
    model = streamed(ds.NeuralRegressor(32, loss=loss), x, counts, [3, *range(200, 5001, 200)])
    assert model.score(x, 100 * x[:, 0] ** 2) > 0.9


def test_classes_come_with_the_first_call_and_a_chunk_may_lack_some():
    points, side = make_moons(4000, noise=0.1, random_state=0)
    labels = np.where(points[:, 0] > 1.5, "far", np.array(["upper", "lower"])[side])
    model = ds.NeuralClassifier()
    with pytest.raises(InputError, match="classes must be passed"):
        model.partial_fit(points, labels)
    assert not hasattr(model, "classes_")
    model.partial_fit(points[labels == "far"][:20], ["far"] * 20, classes=["upper", "lower", "far"])
    streamed(model, points, labels, range(200, 4001, 200))
    assert model.score(points, labels) > 0.95 and model.predict_proba(points).shape == (4000, 3)
    with pytest.raises(InputError, match="'near' in row 0"):
        model.partial_fit(points[:1], ["near"])


def test_it_goes_on_from_a_fit_and_a_fit_starts_anew():
    model = ds.NeuralRegressor(32).fit(X[:4000], y[:4000])
    fitted, score = model.coefs_[0], model.score(*TEST)
    for first in range(4000, 4200, 10):
        assert model.partial_fit(X[first : first + 10], y[first : first + 10]).score(*TEST) > score - 0.01
    assert not np.array_equal(model.coefs_[0], fitted) and model.n_samples_seen_ == 4200
    assert np.array_equal(model.fit(X[:4000], y[:4000]).coefs_[0], fitted)


def test_weights_count_across_chunks():
    model, x = ds.NeuralRegressor(4), np.linspace(0, 1, 16)[:, None]
    for _ in range(150):
        model.partial_fit(x, np.zeros(16), np.full(16, 1.0)).partial_fit(x, np.ones(16), np.full(16, 4.0))
    assert model.predict(x) == pytest.approx(0.8, abs=0.05)


def test_a_refused_chunk_or_a_pickle_changes_nothing_that_follows():
    model = streamed(ds.NeuralRegressor(8), X, y, [300, 600])
    twin, bad = pickle.loads(pickle.dumps(model)), X[:50].copy()
    bad[7, 2] = np.nan
    with pytest.raises(InputError, match="NaN in column x2, row 7"):
        model.partial_fit(bad, y[:50])
    with pytest.raises(InputError, match="hidden or activation has changed"):
        model.set_params(hidden=9).partial_fit(X[:50], y[:50])
    model.set_params(hidden=8)
    assert np.array_equal(*(one.partial_fit(X[600:900], y[600:900]).descent_.params for one in (model, twin)))


@pytest.mark.parametrize("optimizer", ["gd", "momentum", "adam"])
@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
def test_a_named_rule_takes_a_fits_steps(optimizer):
    x = np.random.default_rng(0).normal(size=(60, 2))
    settings = {"optimizer": optimizer, "learning_rate": 0.01, "l2": 0.01, "start": np.linspace(-1, 1, 17)}
    model = ds.NeuralRegressor(4, **settings)
    for _ in range(5):
        model.partial_fit(x, x[:, 0] ** 2)
    expected = ds.NeuralRegressor(4, max_iter=5, **settings).fit(x, x[:, 0] ** 2)
    assert model.descent_.params == pytest.approx(expected.descent_.params, rel=1e-12)


@pytest.mark.parametrize("optimizer", ["gd", "momentum", "adam"])
def test_a_named_rule_finds_its_own_rate(optimizer):
    model = streamed(ds.NeuralRegressor(16, optimizer=optimizer, batch_size=10), X, y, range(500, 6001, 500))
    assert model.score(*TEST) > 0.6


def test_a_rate_that_is_too_large_is_reported():
    with pytest.raises(DivergenceError, match="At rate 1 each step overshoots"):
        streamed(ds.NeuralRegressor(8, learning_rate=1.0), X, y, range(100, 1000, 100))
