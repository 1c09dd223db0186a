"""A user's loss that is undefined or raises is answered at once, with its true cause."""

import math

import numpy as np
import pytest

import downslope as ds

X = np.random.default_rng(0).normal(size=(120, 2))
IS_YES = X[:, 0] + np.random.default_rng(1).logistic(size=120) > 0
TABLE = {"a": X[:, 0], "b": X[:, 1], "answer": np.where(IS_YES, "yes", "no"), "kind": np.array(list("pqr") * 40)}
FOR_PROBABILITIES = ["-(3*y*log(p) + (1 - y)*log(1 - p))", lambda y, p: 1 - y * np.sqrt(p) - (1 - y) * np.sqrt(1 - p)]


@pytest.mark.parametrize("loss", FOR_PROBABILITIES)
def test_a_loss_for_probabilities_is_refused_without_its_link(loss):
    for fit in (
        lambda: ds.fit(TABLE, "answer", loss=loss),
        lambda: ds.fit(TABLE, "kind", loss=loss),
        lambda: ds.LinearSVM(loss).fit(X, IS_YES),
        lambda: ds.NeuralClassifier(loss=loss).fit(X, IS_YES),
    ):
        with pytest.raises(ds.InputError, match='link="logit"'):
            fit()


def test_the_link_that_is_offered_gives_the_weighted_logistic_fit():
    model = ds.fit(TABLE, "answer", features=["a", "b"], loss=FOR_PROBABILITIES[0], link="logit", l2=0)
    expected = ds.LogisticRegression(class_weight={True: 3}).fit(X, IS_YES)
    assert list(model.coefficients.values()) == pytest.approx(expected.coef_[0], abs=1e-3)


def refuses_negatives(y, p):
    if np.any(p < 0):
        raise ValueError("p is negative")
    return (y - p) ** 2


@pytest.mark.parametrize("estimator", [ds.LinearRegression, ds.NeuralRegressor])
@pytest.mark.parametrize(
    ("loss", "error"),
    [
        (lambda y, p: np.abs(y - p[:, 1]), IndexError),
        (lambda y, p: np.abs(y - p, X.shape, 1, 2), TypeError),
        (refuses_negatives, ValueError),
    ],
)
def test_a_loss_raises_its_own_error(estimator, loss, error):
    with pytest.raises(error) as caught:
        estimator(loss=loss).fit(X, X[:, 0])
    assert caught.type is error
    assert caught.traceback[-1].name == loss.__name__


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (lambda y, p: math.log(1 + (y - p) ** 2), "all rows at once"),
        (lambda y, p: y - p if y > p else p - y, "all rows at once"),
        (lambda y, p: np.abs(y - p)[IS_YES], "whole column"),
        (lambda y, p: np.abs(y - p) * IS_YES, "whole column"),
    ],
)
def test_the_usual_mistakes_are_named(loss, words):
    with pytest.raises(ds.InputError, match=words):
        ds.LinearRegression(loss).fit(X, X[:, 0])
