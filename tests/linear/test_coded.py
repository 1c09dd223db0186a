"""A coded X gives what the same matrix written out gives, in every pass and on every route."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import downslope as ds
from downslope.costs import make_loss
from downslope.models.columns import describe_block
from downslope.models.linear import fit_linear
from downslope.models.linear.data.partition import Partition
from downslope.models.linear.hessian.passes import HessianWeights, hessians
from downslope.models.linear.passes import LinearPredictor, loss_and_gradient, predicted, summed_rows
from downslope.rows import Block, MemoryRows
from downslope.rows.coded import Coded, Layout
from downslope.settings import Settings

POLICY = "downslope.models.linear.policy."


def coded(rng, n_rows, n_numbers=2, valued=True, levels=(12, 3)):
    """Numbers on both sides of the categories. With `valued`, two lines share a span, as a spline's do."""
    widths = [5, 5] * valued + list(levels)
    firsts = ([1, 1] if valued else []) + list(1 + 5 * valued + np.cumsum([0, *levels[:-1]]))
    n_columns = n_numbers + 5 * valued + sum(levels)
    firsts = np.array(firsts) - (n_numbers == 0)
    places = np.array([0, *range(n_columns - n_numbers + 1, n_columns)])[:n_numbers]
    codes = np.array([rng.permutation(np.arange(n_rows) % (width + 1)) for width in widths], np.uint32)
    if valued:
        codes[1] = np.where(codes[0] < 5, codes[0] + 1, 0)
    numbers = rng.normal(size=(n_numbers, n_rows)) + 50 * (np.arange(n_numbers) == 0)[:, None]
    by_level = firsts[2 * valued] + np.arange(levels[0])[:, None]
    layout = Layout(n_columns, places, np.column_stack([firsts, widths]), by_level=by_level)
    return Coded(layout, numbers, codes, rng.random((2 * valued, n_rows)))


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("n_numbers", "valued"), [(2, True), (0, False), (9, False)])
@pytest.mark.parametrize(("spec", "classes"), [("poisson", None), ("gamma", None), ("logistic", 3), ("hinge", 3)])
def test_every_pass_agrees_with_the_written_out_matrix(spec, classes, n_numbers, valued, compiled):
    rng, loss = np.random.default_rng(0), make_loss(spec, classes).smoothed(0.3)
    X = coded(rng, 1400, n_numbers, valued)[100:1300]
    y = rng.integers(0, 3, 1200) + (0.0 if classes else 0.5)
    block = Block(X, y, rng.integers(0, 3, 1200).astype(float), rng.normal(size=1200))
    dense, shift = block._replace(X=X.toarray()), np.zeros(X.shape[1])
    shift[X.layout.numbers[:1]] = 50
    line = LinearPredictor(rng.normal(size=(loss.outputs, X.shape[1] + 1)) / 4, shift)
    assert X.as_sparse().toarray() == approx(dense.X)
    assert X[np.array([5, 3, 3])].toarray() == approx(dense.X[[5, 3, 3]])
    p = predicted(block, line, compiled)
    assert p == approx(predicted(dense, line, False))
    assert summed_rows(block, shift, p, compiled) == approx(summed_rows(dense, shift, p, False))
    ours, expected = loss_and_gradient(block, line, loss, compiled), loss_and_gradient(dense, line, loss)
    assert (ours[0], ours[1]) == (approx(expected[0]), approx(expected[1]))
    weighting = HessianWeights(line, loss, coupled=loss.coupled)
    assert hessians(block, weighting._replace(compiled=compiled))[0] == approx(hessians(dense, weighting)[0], abs=1e-9)
    ours, expected = describe_block(block, compiled), describe_block(dense)
    for name in ("mean", "variance", "lowest", "highest"):
        assert getattr(ours, name) == approx(getattr(expected, name))


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("most_dense", [0, 10**6])
def test_an_arrow_is_the_same_matrix(most_dense, compiled, monkeypatch):
    monkeypatch.setattr(POLICY + "MOST_IN_COUPLING", most_dense)
    X = coded(np.random.default_rng(1), 500)
    block, size = Block(X, np.zeros(500), np.random.default_rng(2).random(500)), X.shape[1] + 1
    weighting = HessianWeights(LinearPredictor(np.zeros((1, size)), None), None)
    arrow = hessians(block, weighting._replace(eliminated=Partition(X.layout.by_level, size), compiled=compiled))[0][0]
    assert arrow.blocks.shape == (12, 1, 1)
    assert (arrow + arrow) / 2 @ np.eye(size) == approx(hessians(block._replace(X=X.toarray()), weighting)[0][0])


FITS = [
    ("squared", None, {}),
    ("squared", None, {"l1": 0.01}),
    ("squared", None, {"bounds": (-0.1, None), "fit_intercept": False}),
    ("poisson", None, {}),
    ("huber", None, {"l2": 0.01}),
    ("quantile:0.7", None, {"l1": 1e-3}),
    ("absolute", None, {}),
    ("max(abs(y - p) - 0.3, 0)", None, {}),
    ("logistic", 2, {"l1": 1e-3}),
    ("logistic", 3, {}),
    ("hinge", 3, {}),
    ("squared", None, {"optimizer": "momentum"}),
]


@pytest.mark.parametrize("most_dense", [None, 0, 10**6], ids=["whole", "sparse arrow", "dense arrow"])
@pytest.mark.parametrize(("spec", "classes", "settings"), FITS, ids=str)
def test_every_route_agrees_with_the_written_out_matrix(spec, classes, settings, most_dense, monkeypatch):
    monkeypatch.setattr(POLICY + "MOST_WRITTEN_OUT", 0)
    if most_dense is not None:
        monkeypatch.setattr(POLICY + "ELIMINATED_FROM", 2)
        monkeypatch.setattr(POLICY + "MOST_IN_COUPLING", most_dense)
        monkeypatch.setattr(POLICY + "MOST_COUPLED_IN_MATRIX", 30)
    rng = np.random.default_rng(3)
    X = coded(rng, 400, valued=False)
    X.codes[1] = X.codes[0] % 4  # nested in the larger category, and so redundant
    y = rng.integers(0, classes, 400) * 1.0 if classes else 1.0 * rng.poisson(np.exp(X.numbers[1] / 2 + X.codes[0] / 9))
    marks = ~np.isin(np.arange(X.shape[1]), X.layout.numbers)
    ours, expected = (
        fit_linear(MemoryRows(Block(form, y)), make_loss(spec, classes), Settings(**settings), categorical=marks)
        for form in (X, X.toarray())
    )
    assert ours.descent.verdict == expected.descent.verdict == "converged"
    assert ours.descent.cost == approx(expected.descent.cost, rel=2e-6 if ours.model.loss.kinked else 2e-9)
    if spec in ("squared", "poisson") and not settings:
        assert list(ours.redundant) == list(expected.redundant) and ours.redundant.any()
        assert ours.descent.params == approx(expected.descent.params, abs=1e-8)


def test_very_many_levels_cost_little_and_leave_the_other_columns_their_errors():
    rng = np.random.default_rng(0)
    shop, x = np.arange(60_000) % 20_000, rng.normal(size=60_000)
    frame = pd.DataFrame(
        {"shop": pd.Categorical(shop), "x": x, "size": shop % 7 * 1.5, "day": rng.choice(list("abc"), 60_000)}
    )
    frame["y"] = rng.normal(size=20_000)[shop] + 2 * x + rng.normal(size=60_000)
    tracemalloc.start()
    model = ds.fit(frame, "y")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # a matrix of the levels would take 3 GB
    within = pd.get_dummies(frame[["x", "day", "y"]], drop_first=True, dtype=float)
    within -= within.groupby(shop).transform("mean")
    Z, target = within.drop(columns="y").to_numpy(), within.y.to_numpy()
    slopes, (squares,) = np.linalg.lstsq(Z, target)[:2]
    errors = np.sqrt(np.diag(np.linalg.inv(Z.T @ Z)) * squares / (60_000 - 20_000 - 3))
    assert model.descent.verdict == "converged" and model.descent.cost == approx(squares / 60_000, rel=1e-9)
    assert [model.coefficients[name] for name in ("x", "day=b", "day=c")] == approx(slopes, abs=1e-6)
    assert [model.standard_errors[name] for name in ("x", "day=b", "day=c")] == approx(errors, rel=1e-6)
    assert any("Redundant" in note and "size" in note for note in model.notes)


@pytest.mark.parametrize("most_dense", [0, 10**6])
def test_robust_errors_beside_an_eliminated_category(most_dense, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": rng.integers(0, 200, 2000), "day": rng.integers(0, 3, 2000)}).astype("category")
    frame["x"] = rng.normal(size=2000)
    frame["y"] = frame.x * rng.normal(size=2000)
    whole = ds.fit(frame, "y", errors="robust").standard_errors
    monkeypatch.setattr(POLICY + "MOST_IN_MATRIX", 100)
    monkeypatch.setattr(POLICY + "MOST_IN_COUPLING", most_dense)
    errors = ds.fit(frame, "y", errors="robust").standard_errors
    assert np.isnan(errors["shop=5"])
    assert [errors[name] for name in ("x", "day=1")] == approx([whole[name] for name in ("x", "day=1")])
