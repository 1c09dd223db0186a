"""A user's loss that reads other columns, or has a link."""

import pickle

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import linprog, minimize

import downslope as ds
from downslope.costs import make_loss
from downslope.rows import Block, MemoryRows
from downslope.rows.disk import Shelf, gather

SHORTAGE = "where(p > y, p - y, margin*(y - p))"


def shop(n=300):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    return X, 20 + X @ [3, -2] + 2 * rng.normal(size=n), rng.uniform(0.5, 9, n)


def lowest_shortage_cost(X, y, margin):
    design = np.column_stack([X, np.ones(len(y))])
    bounds = np.column_stack([-np.ones(len(y)), margin])
    return -linprog(-y, A_eq=design.T, b_eq=np.zeros(3), bounds=bounds).fun / len(y)  # the dual


def shortage(y, p, margin, surplus=1.0):
    return np.where(p > y, surplus * (p - y), margin * (y - p))


@pytest.mark.parametrize(("loss", "n"), [(SHORTAGE, 300), (shortage, 300), (SHORTAGE, 30_000)])
def test_each_row_has_its_own_margin(loss, n):
    X, y, margin = shop(n)
    fitted = ds.LinearRegression(loss).fit(X, y, columns={"margin": margin})
    assert fitted.descent_.verdict == "converged"
    assert shortage(y, fitted.predict(X), margin).mean() == approx(lowest_shortage_cost(X, y, margin), rel=2e-6)


@pytest.mark.parametrize("settings", [{}, {"l1": 0.3}, {"learning_rate": 0.01, "batch_size": 50, "max_iter": 5}])
@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
def test_a_column_as_a_factor_is_a_weight(settings):
    X, y, margin = shop()
    margin /= margin.mean()
    own = ds.LinearRegression("m*(y - p)**2", standardize=False, **settings).fit(X, y, columns={"m": margin})
    weighted = ds.LinearRegression(standardize=False, **settings).fit(X, y, sample_weight=margin)
    assert own.coef_ == approx(weighted.coef_, rel=2e-3)


def test_a_penalty_is_chosen_with_columns():
    X, y, margin = shop(100)
    assert ds.LinearRegression(SHORTAGE, l2="auto").fit(X, y, columns={"margin": margin}).coef_ == approx(
        [3, -2], abs=1
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_with_a_stake_in_each_row(n_classes):
    X, y, stake = shop()
    labels, stake = np.digitize(y, [19, 23][: n_classes - 1]), stake / stake.mean()
    settings = {"l2": 0.01, "standardize": False}
    own = ds.LinearSVM("stake*max(0, 1 - y*p)**2", **settings).fit(X, labels, columns={"stake": stake})
    assert own.coef_ == approx(ds.LinearSVM("squared_hinge", **settings).fit(X, labels, stake).coef_, abs=3e-3)


def test_a_network_reads_columns():
    X, y, margin = shop()
    network = ds.NeuralRegressor((8,), loss=SHORTAGE).fit(X, y, columns={"margin": margin})
    assert shortage(y, network.predict(X), margin).mean() < 1.1 * lowest_shortage_cost(X, y, margin)


def test_columns_follow_their_rows():
    X, y, _ = shop()
    block, rng = Block(X, y, columns=np.column_stack([2 * y, 3 * y])), np.random.default_rng(0)
    with Shelf(0) as shelf:
        on_disk = gather([shelf.put_block(piece) for piece in block.split(70)])
        for rows in (MemoryRows(block), on_disk):
            for some in [rows.sample(20, rng), *rows.batches(64, rng), *rows.map(lambda block: block)]:
                for targets in (some.y, some.y[::-2], pickle.loads(pickle.dumps(some.y))):
                    assert np.array_equal(targets.columns[:, 1], 3 * targets)
                assert type(some.y * 2) is np.ndarray


def test_a_loss_that_holds_a_whole_column_is_shown_the_way():
    X, y, margin = shop()
    with pytest.raises(ValueError, match=r"loss\(y, p, margin\)"):
        ds.LinearRegression(lambda y, p: margin * abs(y - p)).fit(X, y)


@pytest.mark.parametrize(
    ("loss", "columns", "message"),
    [
        (SHORTAGE, None, "reads margin"),
        (SHORTAGE, {"margin": np.ones(3)}, "300 rows"),
        (SHORTAGE, {"margin": np.full(300, np.nan)}, "margin contains NaN"),
        ("squared", {"margin": np.ones(300)}, "reads none"),
    ],
)
def test_bad_columns(loss, columns, message):
    with pytest.raises(ValueError, match=message):
        ds.LinearRegression(loss).fit(*shop()[:2], columns=columns)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_a_log_link_gives_the_built_in_gamma(unit):
    X = shop()[0]
    y = unit * np.exp(X @ [0.5, -1]) * np.random.default_rng(1).gamma(5, 0.2, len(X))
    own = ds.LinearRegression("y/p + log(p)", link="log").fit(X, y)
    assert own.descent_.verdict == "converged"
    assert own.predict(X) == approx(ds.LinearRegression("gamma").fit(X, y).predict(X), rel=3e-3)


@pytest.mark.parametrize(("link", "inverse"), [("log", np.exp), ("logit", lambda p: 1 / (1 + np.exp(-p)))])
@pytest.mark.parametrize("loss", ["(y - p)**2", "abs(y - p)"])
def test_a_link_against_a_general_solver(link, inverse, loss):
    X = shop()[0]
    y = inverse(X @ [0.5, -1] + 0.3 * np.random.default_rng(1).normal(size=len(X)))
    own, plain = ds.LinearRegression(loss, link=link).fit(X, y), make_loss(loss)
    peer = minimize(lambda b: plain.value(y, inverse(X @ b[:2] + b[2])).mean(), [0.5, -1, 0], method="Nelder-Mead")
    assert own.descent_.verdict == "converged"
    assert plain.value(y, own.predict(X)).mean() <= peer.fun * (1 + 2e-6)


def test_a_built_in_loss_keeps_its_link():
    with pytest.raises(ValueError, match="loss of your own"):
        ds.LinearRegression("squared", link="log").fit(*shop()[:2])
