"""What every estimator does with masked arrays, a fit that fails, and classes of weight 0."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import NotFittedError

import downslope as ds

CLASSIFIERS = [ds.LogisticRegression(), ds.LinearSVM(), ds.NeuralClassifier((4,))]
EACH = pytest.mark.parametrize(
    "estimator", [ds.LinearRegression(), ds.NeuralRegressor((4,)), ds.KMeans(), *CLASSIFIERS], ids=str
)


def table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 2))
    return X, (X[:, 0] + rng.normal(size=120) > 0).astype(int)


def hiding(values, place):
    masked = np.ma.array(values, copy=True)
    masked[place] = np.ma.masked
    return masked


@EACH
def test_a_masked_value_is_refused_as_missing(estimator):
    X, y = table()
    model = clone(estimator).fit(np.ma.array(X), np.ma.array(y, mask=False), np.ma.ones(120))
    np.testing.assert_array_equal(model.predict(np.ma.array(X)), clone(estimator).fit(X, y, np.ones(120)).predict(X))
    faults = {"X": (hiding(X, (7, 1)), y), "sample_weight": (X, y, hiding(np.ones(120), 7))}
    if not isinstance(model, ds.KMeans):
        faults["y"] = X, hiding(y, 7)
    for name, arguments in faults.items():
        for method in model.fit, model.score:
            with pytest.raises(ds.InputError, match=f"{name} has a masked, so missing, value in row 7"):
                method(*arguments)
    with pytest.raises(ds.InputError, match="masked"):
        model.predict(hiding(X, (7, 1)))


@EACH
def test_a_refit_that_fails_leaves_the_old_model_whole(estimator):
    def interrupt(step):
        raise KeyboardInterrupt

    X, y = table()
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = clone(estimator).fit(frame, np.array(["no", "yes"])[y] if is_classifier(estimator) else y)
    before, wider = model.predict(frame), np.column_stack([X, X[:, 0] ** 2])
    with pytest.raises(ds.InputError, match="NaN"):
        model.fit(np.where(wider > 2, np.nan, wider), y + 5)
    np.testing.assert_array_equal(model.predict(frame), before)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callback=interrupt).fit(wider, y + 5)
    np.testing.assert_array_equal(model.predict(frame), before)
    assert list(model.feature_names_in_) == ["a", "b"]


def test_a_refit_that_diverges_leaves_no_model():
    X, y = table()
    model = ds.LinearRegression().fit(X, y)
    with pytest.raises(ds.DivergenceError):
        model.set_params(learning_rate=100.0).fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("labels", ["ab", "abc"])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=str)
def test_the_only_class_with_weight_is_chosen_everywhere(estimator, labels, form):
    X, y = form(table()[0]), np.resize(list(labels), 120)
    model = clone(estimator).fit(X, y, y == "b")
    assert list(model.classes_) == list(labels)
    assert set(model.predict(X)) == {"b"}
    if hasattr(model, "predict_proba"):
        assert model.predict_proba(X)[:, 1].min() > 0.999
    with pytest.raises(ds.InputError, match="only one class"):
        model.fit(X, np.full(120, "b"), y == "b")


@pytest.mark.parametrize("estimator", CLASSIFIERS[:2], ids=str)
def test_bagging_a_rare_class(estimator):
    X, y = table()[0], np.arange(120) < 2
    bag = BaggingClassifier(estimator, 20, random_state=0).fit(X, y)
    assert any(not y[rows].any() for rows in bag.estimators_samples_)
    assert bag.predict_proba(X)[:, 1].mean() < 0.05
    assert bag.decision_function(X).shape == (120,)
