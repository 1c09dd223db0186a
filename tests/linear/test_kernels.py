"""The compiled passes against their NumPy references."""

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

from downslope.costs import KinkedLoss, make_loss
from downslope.models.columns import describe_block
from downslope.models.linear.hessian.passes import HessianWeights, hessians
from downslope.models.linear.kernels import losses as kernel_losses
from downslope.models.linear.kernels import passes as kernels
from downslope.models.linear.passes import LinearPredictor, loss_and_gradient, raw_predictions, summed_rows
from downslope.rows import Block

FORMS = {
    "c": np.ascontiguousarray,
    "fortran": lambda X: np.asfortranarray(np.vstack([X, X]))[: len(X)],
    "float32": lambda X: X.astype(np.float32),
    "fortran32": lambda X: np.asfortranarray(X, np.float32),
    "integers": lambda X: X.astype(int),
    "some_columns": lambda X: np.hstack([X, np.full_like(X, np.nan)])[:, : X.shape[1]],
    "strided": lambda X: np.repeat(X, 2, axis=1)[::-1, ::2],
    "sparse": sparse.csr_array,
}
LOSSES = [(name, None) for name in ["squared", "absolute", "quantile:0.8", "huber:0.5", "poisson"]]
LOSSES += [(name, classes) for name in ["logistic", "hinge", "squared_hinge"] for classes in (2, 4)]
LOSSES += [("logistic", 9), ("hinge", 9), ("exp(-y * p / 9)", 9)]  # enough outputs for matrix products
LOSSES += [("sqrt(1 + (y - p)^2)", None), ("exp(-y * p / 9)", 4)]
SHAPES = [(1, 1), (3, 9), (1031, 1), (1031, 13), (70, 150)]


def block_of(form, shape, rng, classes=None, plain=False):
    X = rng.normal(size=shape) * (rng.random(shape) < 0.7)
    X[:, 0] = 1e9 + rng.normal(size=shape[0]) * 100
    y = rng.integers(0, classes or 4, shape[0]).astype(float)
    weights = np.append(1.0, rng.integers(0, 3, shape[0] - 1))
    return Block(FORMS[form](X), y, *([] if plain else [weights, rng.normal(size=shape[0])]))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("spec", "classes"), LOSSES)
def test_the_pass(spec, classes, form, monkeypatch):
    monkeypatch.setattr("downslope.models.linear.passes.rows_at_once", lambda *_: 301)
    rng = np.random.default_rng(0)
    for case, shape in enumerate(SHAPES):
        loss = make_loss(spec, classes)
        loss = loss.smoothed(0.4 if case % 2 or not loss.convex else 0.0) if isinstance(loss, KinkedLoss) else loss
        block, table = (
            block_of(form, shape, rng, classes, plain=case == 2),
            rng.normal(size=(loss.outputs, shape[1] + 1)),
        )
        table[:, 0] /= 100
        line = LinearPredictor(table, np.append(1e9, np.zeros(shape[1] - 1)))
        (cost, gradient, _), (expected, slopes, _) = (
            loss_and_gradient(block, line, loss, compiled) for compiled in (True, False)
        )
        assert cost == approx(expected, rel=1e-12)
        assert gradient == approx(slopes, abs=1e-12 * abs(slopes).max())


@pytest.mark.parametrize("form", [form for form in FORMS if form != "sparse"])
def test_each_half_alone(form):
    rng = np.random.default_rng(2)
    for shape in SHAPES:
        block, line = (
            block_of(form, shape, rng),
            LinearPredictor(rng.normal(size=(3, shape[1] + 1)), rng.normal(size=shape[1])),
        )
        assert kernels.raw_predictions(block.X, *line) == approx(raw_predictions(block.X, line))
        values = rng.normal(size=(shape[0], 3))
        assert summed_rows(block, line.shift, values, True) == approx(summed_rows(block, line.shift, values, False))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("spec", "classes"), [(None, None), ("logistic", 2), ("absolute", None), ("hinge", 4), ("cos(y - p)", None)]
)
def test_the_hessians(spec, classes, form):
    rng = np.random.default_rng(3)
    loss = spec and make_loss(spec, classes)
    loss = loss.smoothed(0.4) if isinstance(loss, KinkedLoss) else loss
    for case, shape in enumerate([*SHAPES, (500, 7), (500, 8)]):
        block = block_of(form, shape, rng, classes, plain=case == 2)
        table = rng.normal(size=(loss.outputs if loss else 1, shape[1] + 1)) / np.append(100, np.full(shape[1], 4))
        fading = None if loss or case % 2 or form == "sparse" else rng.random(shape[1])
        weighting = HessianWeights(
            LinearPredictor(table, np.append(1e9, np.zeros(shape[1] - 1))), loss, downweighting=fading
        )
        (grams, tally), (expected, counts) = (hessians(block, weighting._replace(compiled=c)) for c in (True, False))
        # A formula's curvature is a difference of slopes, which magnifies the last digit of p ten thousand times.
        rounding = 1e-11 if spec == "cos(y - p)" else 1e-13
        np.testing.assert_allclose(grams, expected, 1e-10, rounding * abs(expected).max(), equal_nan=False, strict=True)
        assert tally == approx(counts, abs=1e-9)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_column_statistics(form, compiled):
    for shape in SHAPES:
        block = block_of(form, shape, np.random.default_rng(1))
        X = block.X.toarray() if form == "sparse" else block.X.astype(float)
        repeated, columns = X.repeat(block.weights.astype(int), axis=0), describe_block(block, compiled)
        assert columns.mean == approx(repeated.mean(axis=0), rel=1e-12)
        assert columns.spread == approx(repeated.std(axis=0), rel=1e-10)
        assert np.array_equal([columns.lowest, columns.highest], [repeated.min(axis=0), repeated.max(axis=0)])


def test_the_series_are_exact_to_rounding():
    x = np.random.default_rng(0).uniform(-700, 700, 2000)
    assert [kernel_losses.exp(value) for value in x] == approx(np.exp(x), rel=5e-16, abs=0)
    small = np.exp(-abs(x) / 100)
    assert [kernel_losses.log1p(value) for value in small] == approx(np.log1p(small), rel=7e-16, abs=0)
    assert (kernel_losses.exp(-1e4), kernel_losses.exp(1e4)) == (0, np.inf)
