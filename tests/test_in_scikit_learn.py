"""The table estimators in scikit-learn's tools, and scikit-learn's habits on every estimator."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import downslope as ds


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 200
    frame = pd.DataFrame({"x": rng.lognormal(size=n), "z": rng.normal(size=n), "g": rng.choice(list("pqr"), n)})
    frame["price"] = 2 * np.log(frame.x) + (frame.g == "q") + rng.normal(size=n)
    return frame.set_axis(rng.permutation(n))


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.table, lambda frame: frame.to_dict("list")])
def test_a_regressor_is_fit(table, form):
    X, weights = form(table.drop(columns="price").reset_index(drop=True)), np.arange(200) % 3 + 1
    fitted = ds.TableRegressor(formula="~ log(x)*g", l2=0.1).fit(X, table.price, weights)
    model = ds.fit(table.assign(w=weights), formula="price ~ log(x)*g", l2=0.1, weights="w")
    assert fitted.model_.coefficients == pytest.approx(model.coefficients)
    assert pickle.loads(pickle.dumps(fitted)).predict(X) == pytest.approx(model.predict(table))


def test_searches_and_cross_validation(table):
    X, y = table.drop(columns="price"), table.price
    search = GridSearchCV(ds.TableRegressor(), {"formula": ["~ x + g", "~ log(x) + g", "~ z"]}).fit(X, y)
    assert repr(search.best_estimator_) == "TableRegressor(formula='~ log(x) + g')"
    by_hand = [ds.fit(table.iloc[a], "price").score(table.iloc[b])["r2"] for a, b in KFold(3).split(X)]
    assert cross_val_score(ds.TableRegressor(), X, y, cv=3) == pytest.approx(by_hand)
    assert cross_val_score(ds.TableClassifier(), X, y > 0, scoring="roc_auc", cv=3).min() > 0.8
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).predict(X)


def test_arrays_in_a_pipeline(table):
    X, y = table[["x", "z"]], 1.0 * (table.price > 0)
    for ours, plain in (ds.TableRegressor(), ds.LinearRegression()), (ds.TableClassifier(), ds.LogisticRegression()):
        predictions = make_pipeline(StandardScaler(), ours).fit(X, y).predict(X)
        assert predictions == pytest.approx(plain.fit(X, y).predict(X))
    with pytest.raises(ds.InputError, match="expecting 2 features"):
        ours.predict(np.ones((3, 5)))


@pytest.mark.parametrize("labels", [[True, False], [10, 9, -1], ["yes", "no", "NA"], [2.0, 1.0], ["b", "B"]], ids=str)
def test_classes_come_back_as_they_were_given(table, labels):
    X, y = table[["x", "z"]], np.array(labels)[pd.qcut(table.price, len(labels), labels=False)]
    ours, plain = ds.TableClassifier().fit(X, y), ds.LogisticRegression().fit(X, y)
    assert ours.classes_.tolist() == plain.classes_.tolist()
    assert ours.predict(X).dtype == y.dtype
    assert ours.predict(X).tolist() == plain.predict(X).tolist()
    assert ours.predict_proba(X) == pytest.approx(plain.predict_proba(X), abs=1e-6)
    with pytest.warns(UserWarning, match="missing value in z"):
        missing = ours.predict(pd.DataFrame({"x": [1, 1], "z": [np.nan, 0]}))[0]
    assert np.isnan(missing) if y.dtype.kind in "if" else missing is None


def test_what_does_not_suit_is_refused(table):
    X = table[["x", "g"]]
    assert not hasattr(ds.TableClassifier(model="svm"), "predict_proba")
    with pytest.raises(ds.InputError, match="only its right side"):
        ds.TableRegressor(formula="price ~ x").fit(X, table.price)
    with pytest.raises(ds.InputError, match="TableClassifier"):
        ds.TableRegressor(loss="logistic").fit(X, table.price > 0)


@pytest.mark.parametrize(
    ("kind", "theirs", "ours"),
    [
        (ds.LogisticRegression, "C", "l2 = "),
        (ds.LinearSVM, "penalty", "l1 and l2"),
        (ds.LinearRegression, "alpha", r"l1 = 2 \* alpha"),
        (ds.LinearRegression, "positive", "bounds"),
        (ds.LinearRegression, "max_iters", "Did you mean max_iter"),
        (ds.NeuralRegressor, "hidden_layer_sizes", "Use hidden"),
        (ds.NeuralClassifier, "alpha", "Use l2"),
        (ds.KMeans, "n_init", "Leave it out"),
        (ds.TableRegressor, "alpha", r"l1 = 2 \* alpha"),
        (ds.TableClassifier, "C", "l2 = "),
    ],
)
def test_an_argument_of_scikit_learn_gets_our_name_for_it(kind, theirs, ours):
    with pytest.raises(TypeError, match=ours):
        kind(**{theirs: 1})
    with pytest.raises(ds.InputError, match=ours):
        kind().set_params(**{theirs: 1})


@pytest.mark.parametrize("kind", [ds.LinearRegression, ds.LogisticRegression])
def test_select_from_model_keeps_the_columns_that_the_lasso_keeps(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 12))
    y = X[:, :4] @ [9, 1, 1, 1] + rng.normal(size=300) > 0
    selector = SelectFromModel(kind(l1=0.02)).fit(X, y)
    kept = np.ravel(selector.estimator_.coef_) != 0
    assert 1 < kept.sum() < 12
    assert np.array_equal(selector.get_support(), kept)
    with pytest.warns(UserWarning, match="threshold=1e-300"):
        selector.fit(X * 1e9, y).get_support()
    assert np.array_equal(selector.set_params(threshold=1e-300).get_support(), kept)
