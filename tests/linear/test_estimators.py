"""The estimators among scikit-learn's tools, and what they say about bad input."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import downslope as ds


@parametrize_with_checks(
    [
        ds.LinearRegression(),
        ds.LogisticRegression(),
        ds.LogisticRegression(l1=0.01),
        ds.LinearSVM(),
        ds.LinearSVM("squared_hinge"),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_a_search_and_a_pickle():
    X, y = load_iris(return_X_y=True, as_frame=True)
    y = y.map({0: "setosa", 1: "versicolor", 2: "virginica"})
    pipeline = make_pipeline(PolynomialFeatures(2), ds.LogisticRegression())
    search = GridSearchCV(pipeline, {"logisticregression__l2": [100, 0.01]}, scoring="neg_log_loss").fit(X, y)
    assert search.best_params_ == {"logisticregression__l2": 0.01}
    assert (pickle.loads(pickle.dumps(search)).predict(X) == y).mean() > 0.95


def test_softmax_matches_scikit_learn_and_sums_to_zero():
    X, y = load_iris(return_X_y=True)
    ours = ds.LogisticRegression(l2=1 / len(y), standardize=False).fit(X, y)
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert ours.coef_ == approx(theirs.coef_, abs=1e-8)
    assert ours.predict_log_proba(X) == approx(theirs.predict_log_proba(X), abs=1e-7)
    assert ours.intercept_.sum() == approx(0, abs=1e-12)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_penalised_fit_ignores_units(frame):
    X, y = load_diabetes(return_X_y=True)
    rescaled = frame({f"c{j}": X[:, j] * 10.0 ** (j - 5) + j for j in range(10)})
    model = ds.LinearRegression(l2=0.1, l1=1).fit(rescaled, y)
    assert model.predict(rescaled) == approx(ds.LinearRegression(l2=0.1, l1=1).fit(X, y).predict(X))
    assert list(model.feature_names_in_) == list(rescaled.columns)


def spoiled(values, place, value):
    values = np.array(values, dtype=float)
    values[place] = value
    return values


X = np.random.default_rng(0).normal(size=(20, 2))
Y = np.arange(20) % 2


@pytest.mark.parametrize("kind", [ds.LinearRegression, ds.LogisticRegression])
@pytest.mark.parametrize(
    ("data", "words"),
    [
        ((pd.DataFrame(spoiled(X, (7, 1), np.nan), columns=["age", "pay"]), Y), "NaN in column pay, row 7"),
        ((sparse.csr_array(spoiled(X, (3, 0), -np.inf)), Y), "infinity in column x0, row 3"),
        ((spoiled(X, (3, 1), 1e200), Y), "Column x1 has values of size 1e"),
        ((pd.DataFrame({"age": X[:, 0], "town": ["a", "b"] * 10}), Y), "Column town"),
        ((X, spoiled(Y, 4, np.nan)), "y contains NaN in row 4"),
        ((X, Y[:-1]), "20 rows.*19"),
        ((X[:0], Y[:0]), "no rows"),
        ((X, Y, spoiled(np.ones(20), 5, -1)), "negative in row 5"),
        ((X, Y, np.zeros(20)), "zero in every row"),
    ],
)
def test_bad_data(kind, data, words):
    with pytest.raises(ValueError, match=words):
        kind().fit(*data)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("kind", [ds.LinearRegression, ds.LogisticRegression, ds.LinearSVM])
def test_one_bad_value_among_many_rows_is_found(kind, value):
    many = np.random.default_rng(0).normal(size=(120_000, 15))
    many[99_999, 4] = value
    with pytest.raises(ValueError, match="column x4, row 99999"):
        kind(l2=0).fit(many, np.arange(len(many)) % 2)


def test_one_class():
    with pytest.raises(ValueError, match="only one class, '1'"):
        ds.LogisticRegression().fit(X, np.ones(len(X), int))


@pytest.mark.parametrize(
    "setting",
    [{"optimizer": "sgd"}, {"learning_rate": -1}, {"l2": -1}, {"batch_size": 0}, {"max_iter": 1.5}, {"start": [1]}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        ds.LinearRegression(**setting).fit(X, Y)


def test_a_diverged_fit_leaves_no_model():
    model = ds.LinearRegression().fit(X, Y)
    with pytest.raises(ds.DivergenceError):
        model.set_params(learning_rate=100).fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def run_script(text):
    return subprocess.run([sys.executable, "-c", text], capture_output=True, text=True, timeout=300, check=True).stdout


def test_a_small_fit_never_loads_the_compiler():
    script = """import sys, numpy as np, downslope as ds
ds.LogisticRegression().fit(np.random.rand(1000, 5), np.arange(1000) % 2)
print([name for name in ("numba", "sympy", "plotly") if name in sys.modules])"""
    assert run_script(script) == "[]\n"


def test_the_answer_is_the_same_on_any_threads_and_in_a_forked_worker():
    script = """import multiprocessing, sys, numpy as np, downslope as ds
from concurrent.futures import ThreadPoolExecutor
rng = np.random.default_rng(0)
X = rng.normal(size=(150_000, 12))
y = X[:, 0] + rng.normal(size=len(X)) > 0
def fit(n_jobs):
    descent = ds.LogisticRegression(n_jobs=n_jobs).fit(X, y).descent_
    assert sys.modules["downslope.models.linear.kernels.passes"]._dense_pass.signatures
    return descent.params.tobytes()
with ThreadPoolExecutor(3) as threads:
    answers = list(threads.map(fit, [1, 2, 5]))
with multiprocessing.get_context("fork").Pool(2) as workers:
    answers += workers.map(fit, [2, 5])
print(len(answers), len(set(answers)))"""
    assert run_script(script) == "5 1\n"


@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
def test_predictions_on_several_threads_match_the_formula_and_find_a_bad_value(form):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300_000, 8))
    model = ds.LogisticRegression(l1=0.05).fit(X[:500], np.where(X[:500, 0] > X[:500, 1], "yes", "no"))
    raw = X @ model.coef_[0] + model.intercept_
    assert np.allclose(model.predict_proba(form(X))[:, 1], 1 / (1 + np.exp(-raw)))
    assert np.array_equal(model.predict(form(X)), np.where(raw > 0, "yes", "no"))
    X[80_000, 7] = np.inf
    assert model.coef_[0, 7] == 0
    with pytest.raises(ValueError, match="infinity in column x7, row 80000"):
        model.predict(form(X))
