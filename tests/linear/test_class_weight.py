import dask.array as da
import numpy as np
import pytest
from sklearn import linear_model

import downslope as ds

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
y = np.array(["a", "b", "c"])[np.digitize(X[:, 0] + rng.normal(size=300), [0.5, 1.5])]
weights = rng.uniform(0.5, 2, 300)


@pytest.mark.parametrize("class_weight", ["balanced", {"c": 5}, {"a": 1, "b": 2, "c": 3, "absent": 4}])
@pytest.mark.parametrize("form", [np.asarray, lambda X: da.from_array(X, chunks=(110, 3))])
def test_it_agrees_with_scikit_learn(class_weight, form):
    ours = ds.LogisticRegression(class_weight=class_weight).fit(form(X), y, weights)
    theirs = linear_model.LogisticRegression(C=np.inf, class_weight=class_weight, tol=1e-10).fit(X, y, weights)
    assert np.allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("kind", [ds.LinearSVM, lambda **options: ds.NeuralClassifier((4,), **options)])
def test_it_is_a_weight_for_each_row(kind):
    by_class, by_row = kind(class_weight={"c": 5}).fit(X, y), kind().fit(X, y, np.where(y == "c", 5.0, 1.0))
    assert np.array_equal(by_class.decision_function(X), by_row.decision_function(X))


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [("even", "'balanced'"), ({"C": 2}, "no class"), ({"a": -1}, "0 or more"), (dict.fromkeys("abc", 0), "zero")],
)
def test_bad_weights_are_refused(class_weight, message):
    with pytest.raises(ds.InputError, match=message):
        ds.LogisticRegression(class_weight=class_weight).fit(X, y)
