import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_diabetes, make_friedman1, make_moons
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import downslope as ds
from downslope.costs import make_loss
from downslope.descent import RULES
from downslope.models.network import fit_network, task
from downslope.rows import Block, MemoryRows
from downslope.settings import Settings

XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


def parabola(n_rows, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, 1))
    return X, X[:, 0] ** 2 + noise * rng.normal(size=n_rows)


@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
@parametrize_with_checks([ds.NeuralRegressor(16, max_iter=10), ds.NeuralClassifier(16, max_iter=10)])
def test_follows_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("seed", range(3))
def test_learns_xor(seed, activation):
    model = ds.NeuralClassifier(activation=activation, random_state=seed).fit(*XOR)
    assert model.score(*XOR) == 1 and model.descent_.verdict == "converged" and "local" in model.descent_.explanation
    assert ds.NeuralRegressor(activation=activation, random_state=seed).fit(*XOR).score(*XOR) > 0.999


@pytest.mark.parametrize("scale", [1e-3, 1, 1e5])
def test_learns_a_parabola_of_any_size(scale):
    (X, y), (new_X, new_y) = parabola(36, 0), parabola(200, 0, seed=1)
    assert ds.NeuralRegressor().fit(X, scale * y).score(new_X, scale * new_y) > 0.99


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_narrow_network_learns_xor_too(activation):
    assert ds.NeuralClassifier(3, activation=activation).fit(*XOR).score(*XOR) == 1


@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_wild_targets_dont_set_the_scale_of_a_robust_loss(loss):
    X, y = parabola(200)
    assert ds.NeuralRegressor(16, loss=loss).fit(X, np.where(np.arange(200) < 4, 1e6, y)).score(X, y) > 0.97


def test_a_constant_target():
    X, _ = parabola(50)
    assert (ds.NeuralRegressor(16).fit(X, np.full(50, 7.0)).predict(X) == 7).all()


def test_timestamps_and_constant_columns():
    X, y = parabola(200)
    X = np.column_stack([1.7e9 + 100 * X, np.full(200, 0.1)])
    model = ds.NeuralRegressor().fit(X, y)
    assert model.score(X, y) > 0.98 and not model.coefs_[0][1].any()


def test_a_small_noisy_table_is_not_overfitted():
    X, y = load_diabetes(return_X_y=True)
    line = LinearRegression().fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    assert ds.NeuralRegressor().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > line - 0.05


@pytest.mark.parametrize("n_rows", [300, 4000])
def test_settles_on_held_out_cost_and_keeps_the_best(n_rows):
    X, y = make_friedman1(n_rows, noise=1, random_state=0)
    seen = []
    model = ds.NeuralRegressor(callback=seen.append).fit(X, y)
    descent = model.descent_
    assert descent.verdict == "settled" and descent.held_out_costs.shape == descent.costs.shape
    assert descent.held_out_costs[-1] == descent.held_out_costs.min() < 0.25 * y.var()
    assert descent.held_out_costs[0] == pytest.approx(y.var(), rel=0.2)
    best = seen[descent.steps[descent.held_out_costs.argmin()] - 1]
    assert (best.params == descent.params).all() and best.cost == descent.cost
    assert (descent.params[: model.coefs_[0].size] == model.coefs_[0].ravel()).all()
    assert any("l2=" in note for note in model.notes_)


def test_pure_noise_is_said_to_be_no_better_than_a_constant():
    rng = np.random.default_rng(0)
    model = ds.NeuralRegressor().fit(rng.normal(size=(4000, 5)), rng.normal(size=4000))
    assert "no better than a constant" in model.descent_.explanation


@pytest.mark.parametrize("loss", ["absolute", "huber", "huber:0.3", "log(cosh(y - p))", lambda y, p: (y - p) ** 4])
def test_losses_for_numbers(loss):
    X, y = parabola(300)
    assert ds.NeuralRegressor(16, loss=loss).fit(X, y).score(X, y) > 0.97


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize("loss", ["quantile:0.9", lambda y, p: np.where(p > y, p - y, 9 * (y - p))])
def test_a_lopsided_loss_finds_its_quantile(loss, scale):
    X, y = parabola(3000, noise=1)
    assert np.mean(scale * y < ds.NeuralRegressor(16, loss=loss).fit(X, scale * y).predict(X)) == pytest.approx(
        0.9, abs=0.02
    )


@pytest.mark.parametrize(("loss", "link"), [("poisson", np.array), ("exp(p) - y*p", np.exp)])
def test_counts(loss, link):
    X, y = parabola(3000, noise=0)
    counts = np.random.default_rng(0).poisson(100 + 100 * y)
    predictions = link(ds.NeuralRegressor(16, loss=loss).fit(X, counts).predict(X))
    assert np.mean(abs(predictions / (100 + 100 * y) - 1)) < 0.03


def test_an_offset_is_added_to_the_raw_prediction():
    X, y = parabola(3000, noise=0)
    rng = np.random.default_rng(0)
    exposure = rng.uniform(1, 100, 3000)
    rows = MemoryRows(Block(X, rng.poisson(exposure * (1 + y)).astype(float), offset=np.log(exposure)))
    model = fit_network(rows, make_loss("poisson"), Settings(), 16).model
    assert np.mean(abs(model.predict(X, np.log(exposure)) / (exposure * (1 + y)) - 1)) < 0.03


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge", "log(1 + exp(-y*p))"])
def test_losses_for_classes(loss):
    X, y = make_moons(200, noise=0.1, random_state=0)
    labels = np.where(X[:, 0] > 1.5, "far", np.array(["upper", "lower"])[y])
    model = ds.NeuralClassifier(16, loss=loss).fit(X, labels)
    assert model.score(X, labels) > 0.95 and hasattr(model, "predict_proba") == (loss == "logistic")


@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
@pytest.mark.parametrize(("batch_size", "max_iter"), [(None, 1500), (32, 60)])
@pytest.mark.parametrize("optimizer", RULES)
def test_every_rule_learns_with_no_rate_given(optimizer, batch_size, max_iter):
    X, y = parabola(600)
    model = ds.NeuralRegressor(16, optimizer=optimizer, batch_size=batch_size, max_iter=max_iter).fit(X, 1e4 * y)
    assert model.score(X, 1e4 * y) > 0.95 and optimizer in model.descent_.method


def test_a_given_rate_takes_the_textbooks_steps_on_the_data_as_it_is():
    X, y = parabola(20)
    start = np.random.default_rng(0).normal(size=10)
    W, b, v, c = start[:3], start[3:6], start[6:9], start[9]
    for _ in range(5):
        h = np.tanh(X * W + b)
        error = 2 * (h @ v + c - y) / 20
        back = np.outer(error, v) * (1 - h**2)
        W, b = W - 0.1 * (X[:, 0] @ back + 0.01 * W), b - 0.1 * back.sum(axis=0)
        v, c = v - 0.1 * (error @ h + 0.01 * v), c - 0.1 * error.sum()
    with pytest.warns(ds.ConvergenceWarning, match="limit"):
        model = ds.NeuralRegressor(3, activation="tanh", learning_rate=0.1, l2=0.01, start=start, max_iter=5).fit(X, y)
    np.testing.assert_allclose(model.descent_.params, [*W, *b, *v, c])
    assert model.descent_.cost == pytest.approx(np.mean((model.predict(X) - y) ** 2) + 0.005 * (W @ W + v @ v))


def test_bad_rates_never_pass_for_success():
    X, y = parabola(600)
    with pytest.raises(ds.DivergenceError, match="learning_rate="):
        ds.NeuralRegressor(16, learning_rate=100).fit(X, y)
    with pytest.warns(ds.ConvergenceWarning):
        ds.NeuralRegressor(16, learning_rate=1e-7, max_iter=300).fit(X, y)
    with pytest.warns(ds.ConvergenceWarning, match="no better than a constant"):
        ds.NeuralRegressor((4, 4), optimizer="adam", learning_rate=30).fit(X, y)


def test_stop_rules_see_the_cost_in_the_datas_units():
    X, y = parabola(100)
    with pytest.warns(ds.ConvergenceWarning, match="stop rule"):
        costs = ds.NeuralRegressor(16, stop=ds.CostBelow(1e5)).fit(X, 1e3 * y).descent_.costs
    assert costs[-1] < 1e5 <= costs[-2]


def test_a_stronger_penalty_gives_smaller_weights():
    X, y = parabola(200)
    weak, strong = (ds.NeuralRegressor(16, l2=l2).fit(X, y).coefs_ for l2 in (0, 0.03))
    assert sum((w**2).sum() for w in strong) < 0.7 * sum((w**2).sum() for w in weak)


def test_weights_decide_between_rows_that_disagree():
    X, y = parabola(400)
    X, y, weights = np.vstack([X, X, X]), np.concatenate([y, y + 4, y + 1e9]), np.repeat([3, 1, 0], 400)
    errors = ds.NeuralRegressor(16).fit(X, y, weights).predict(X[:400]) - y[:400]
    assert errors.mean() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("form", [np.asfortranarray, np.float32, np.int32, sparse.csr_array])
def test_large_data_of_every_kind_is_read_in_place(monkeypatch, form):
    class Travelling(MemoryRows):
        def map(self, work):
            return super().map(pickle.loads(pickle.dumps(work)))

    monkeypatch.setattr(task, "SMALL", 0)
    X, y = parabola(3000)
    X = form(np.round(np.hstack([100 * X + 1e6, X > 1])))
    fit = fit_network(Travelling(Block(X, y)), make_loss("squared"), Settings(), 16)
    assert fit.descent.verdict == "settled" and np.mean((fit.model.predict(X) - y) ** 2) < 0.02


def test_the_number_of_threads_changes_no_digit():
    X, y = make_friedman1(40_000, 20, random_state=0)
    with pytest.warns(ds.ConvergenceWarning, match="(?i)raise `max_iter`"):
        one, several = (ds.NeuralRegressor(8, max_iter=2, n_jobs=n_jobs).fit(X, y).descent_ for n_jobs in (1, 3))
    assert (one.params == several.params).all() and (one.costs == several.costs).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden": (8, 0)}, "`hidden` must"),
        ({"hidden": "64"}, "`hidden` must"),
        ({"hidden": (10**5, 10**5)}, "limits"),
        ({"activation": "sigmoid"}, "relu or tanh"),
        ({"optimizer": "newton"}, "`optimizer` must"),
        ({"loss": "logistic"}, "for classes"),
        ({"loss": "poisson"}, "for counts"),
        ({"loss": "log(-1 - p**2)"}, "NaN or infinite"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        ds.NeuralRegressor(**settings).fit(*parabola(50, noise=1))


@pytest.mark.parametrize("loss", ["y/p + log(p)", lambda y, p: (np.log(p) - np.log(y)) ** 2])
def test_a_loss_that_is_undefined_in_places_is_learnt(loss):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (400, 1))
    mean = np.exp(1.5 * X[:, 0])
    model = ds.NeuralRegressor(16, loss=loss).fit(X, mean * rng.gamma(50, 1 / 50, 400))
    assert model.descent_.verdict == "settled" and any("undefined" in note for note in model.notes_)
    assert np.median(abs(model.predict(X) / mean - 1)) < 0.15


@pytest.mark.parametrize("loss", ["y - p", "-(y - p)**2", "log(p - y)"])
def test_a_loss_with_no_minimum_is_unbounded(loss):
    with pytest.warns(ds.ConvergenceWarning, match="no minimum"):
        assert ds.NeuralRegressor(8, loss=loss).fit(*parabola(100)).descent_.verdict == "unbounded"


@pytest.mark.parametrize("estimator", [ds.NeuralRegressor, ds.NeuralClassifier])
def test_a_loss_that_ignores_the_prediction_is_refused(estimator):
    with pytest.raises(ValueError, match="ignores"):
        estimator(loss=lambda y, p: y).fit(*XOR)


def test_a_named_rule_with_no_rate_settles_on_a_small_table():
    model = ds.NeuralRegressor(16, optimizer="momentum").fit(*parabola(150))
    assert model.descent_.verdict == "settled" and model.score(*parabola(150, seed=1)) > 0.95
