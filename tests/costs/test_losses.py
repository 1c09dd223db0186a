"""One contract for every loss."""

import numpy as np
import pytest
from pytest import approx

import downslope as ds
from downslope.costs import CLASS_LOSSES, LOG, NUMBER_LOSSES, KinkedLoss, Logistic, Softmax, make_loss

NUMBERS = [*(name for name in NUMBER_LOSSES if name != "huber"), "huber:0.7", "quantile:0.9", "sqrt(1 + (y-p)^2)"]
EVERY = [(name, None) for name in NUMBERS] + [(name, k) for name in [*CLASS_LOSSES, "softplus(-y*p)"] for k in (2, 4)]


def rows(loss, seed=0, n_rows=200):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, loss.classes or 5, n_rows) + 0.5 * (loss.domain == "positive")
    y = y / 4 if loss.domain == "proportion" else y
    return y, 2 * rng.normal(size=(n_rows, loss.outputs) if loss.outputs > 1 else n_rows)


def differences(function, p, step=1e-6):
    """For each output k, the change of `function` as output k moves."""
    if p.ndim == 1:
        return (function(p + step) - function(p - step)) / (2 * step)
    return np.stack([(function(p + move) - function(p - move)) / (2 * step) for move in step * np.eye(p.shape[1])], -1)


@pytest.mark.parametrize(("spec", "classes"), EVERY)
def test_slope_and_curvature_match_differences(spec, classes):
    loss = make_loss(spec, classes)
    y, p = rows(loss)
    assert loss.slope(y, p) == approx(differences(lambda p: loss.value(y, p), p), abs=1e-6)
    assert np.allclose(np.c_[loss.value_and_slope(y, p)], np.c_[loss.value(y, p), loss.slope(y, p)])
    loss = loss.smoothed(0.3) if isinstance(loss, KinkedLoss) else loss
    bends = differences(lambda p: loss.slope(y, p), p)
    assert loss.curvature(y, p) == approx(bends if p.ndim == 1 else np.einsum("nkk->nk", bends), rel=2e-4, abs=1e-6)
    assert (loss.value(y, p) >= loss.perfect(y) - 1e-12).all()
    assert loss.curvature(y, p).max() <= (loss.largest_curvature or np.inf)


@pytest.mark.parametrize(("spec", "classes"), EVERY)
def test_what_a_loss_declares_of_its_curvature_holds(spec, classes):
    loss = make_loss(spec, classes)
    loss = loss.smoothed(0.3) if isinstance(loss, KinkedLoss) else loss
    y, p = rows(loss)
    assert loss.curvature_beside(y, p, loss.slope(y, p)) == approx(loss.curvature(y, p))
    if loss.canonical:
        assert np.array_equal(loss.curvature(y[::-1], p), loss.curvature(y, p))


@pytest.mark.parametrize(("spec", "classes"), [("absolute", None), ("quantile:0.2", None), ("hinge", 2)])
def test_smoothing_averages_the_loss_over_the_width(spec, classes):
    loss = make_loss(spec, classes)
    y, p = rows(loss)
    assert loss.smoothed(0.5).slope(y, p) == approx(differences(lambda p: loss.value(y, p), p, 0.5))


@pytest.mark.parametrize(("spec", "classes"), EVERY)
def test_extreme_predictions_stay_finite(spec, classes):
    loss = make_loss(spec, classes)
    y, p = rows(loss)
    p = np.clip(p * 1e8, -700, 700) if loss.link == LOG else p * 1e8
    assert all(np.isfinite(part(y, p)).all() for part in (loss.value, loss.slope, loss.curvature))


@pytest.mark.parametrize(("spec", "classes"), [*EVERY, ("huber", None)])
def test_weights_equal_repeats(spec, classes):
    rng = np.random.default_rng(3)
    X, weights = rng.normal(size=(60, 3)), rng.integers(0, 4, 60)
    y = rng.integers(0, classes, 60) if classes else np.exp(X[:, 0] + rng.normal(size=60))
    y = y / (1 + y) if spec == "binomial" else y
    X[weights == 0] *= 1e6

    def fit(*data):
        kind = ds.LinearSVM if classes else ds.LinearRegression
        return (ds.LogisticRegression(l2=0.1) if spec == "logistic" else kind(spec, l2=0.1)).fit(*data)

    weighted, repeated = fit(X, y, weights), fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert weighted.descent_.cost == approx(repeated.descent_.cost, rel=1e-9)
    assert weighted.coef_ == approx(repeated.coef_, abs=1e-6)


def test_softmax_of_two_classes_is_logistic():
    y, p = rows(Logistic())
    both = np.column_stack([0 * p, 30 * p])
    assert Softmax(classes=2).value(y, both) == approx(Logistic().value(y, 30 * p), rel=1e-12, abs=0)
    assert Softmax(classes=2).slope(y, both)[:, 1] == approx(Logistic().slope(y, 30 * p), rel=1e-12, abs=0)


@pytest.mark.parametrize(("spec", "classes"), EVERY)
def test_a_loss_can_be_rebuilt_from_its_text(spec, classes):
    loss = make_loss(spec, classes)
    assert list(make_loss(loss.spec, classes).value(*rows(loss))) == list(loss.value(*rows(loss)))


@pytest.mark.parametrize(
    ("spec", "classes", "words"),
    [
        ("sqaured", None, "no loss called 'sqaured'"),
        ("quantile:90", None, "between 0 and 1"),
        ("huber:-1", None, "above 0"),
        ("squared:2", None, "no setting"),
        ("hinge", None, "is for classes"),
        ("poisson", 2, "is for numbers"),
        (3, None, "must be a name"),
    ],
)
def test_bad_names(spec, classes, words):
    with pytest.raises(ValueError, match=words):
        make_loss(spec, classes)
