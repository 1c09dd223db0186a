"""Each level's columns are eliminated as a block: the answers are the whole matrix's, with far less to factor."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import downslope as ds
from downslope.costs import make_loss
from downslope.models.linear import policy
from downslope.models.linear.data.partition import Partition
from downslope.models.linear.hessian import MatrixHessian, elimination
from downslope.models.linear.hessian.factoring import invert, invert_blocks
from downslope.models.linear.hessian.passes import HessianWeights, hessians
from downslope.models.linear.passes import LinearPredictor
from downslope.rows import Block
from downslope.tables.design.encoding import Design
from downslope.tables.design.terms.category import Category
from downslope.tables.design.terms.number import Number
from downslope.tables.design.terms.product import Product
from downslope.tables.design.terms.spline import Spline
from downslope.tables.reading.columns import Column


def shops(n_shops, n_rows, seed=0):
    rng = np.random.default_rng(seed)
    shop, x, z = np.arange(n_rows) % n_shops, rng.uniform(-2, 2, n_rows), rng.normal(size=n_rows)
    mean = (rng.normal(size=n_shops)[shop] + np.sin(x) + z) / 3
    frame = pd.DataFrame({"x": x, "z": z, "shop": pd.Categorical(shop), "day": rng.choice(list("abcdef"), n_rows)})
    frame["y"] = mean + rng.normal(size=n_rows)
    frame["visits"] = rng.poisson(np.exp(mean + 2))
    frame["kind"] = np.array(list("pqr"))[(np.outer(mean, [1, 0, -1]) + rng.gumbel(size=(n_rows, 3))).argmax(axis=1)]
    frame["size"] = shop % 7 * 1.5
    return frame


def with_small_shops(frame):
    """Shops 1 to 4 keep as many rows as their number."""
    shop = frame.shop.astype(int)
    return frame[(shop == 0) | (shop > 4) | (frame.groupby(shop).cumcount() < shop)]


def both_ways(monkeypatch, frame, formula, **options):
    monkeypatch.setattr(policy, "MOST_WRITTEN_OUT", 0)
    for fewest in (2, 10**9):
        monkeypatch.setattr(policy, "ELIMINATED_FROM", fewest)
        yield ds.fit(frame, formula=formula, **options)


@pytest.fixture
def factored(monkeypatch):
    """The sizes of the Schur complements. A Hessian that is written out in full fails."""
    sizes = []
    monkeypatch.setattr(elimination, "invert", lambda matrix, *more: sizes.append(len(matrix)) or invert(matrix, *more))
    monkeypatch.setattr(MatrixHessian, "__init__", lambda *_: pytest.fail("nothing was eliminated"))
    return sizes


X, CURVE = Number("x", "x"), Spline("spline(x)", Number("x", "x"), (-2.0, -1.0, -0.5, 0.0, 1.0, 2.0))
SHOP, DAY = Category("shop", tuple(map(str, range(40))), True, "shop"), Category("day", tuple("abcdef"), True, "day")
EVERY_SHOP = replace(SHOP, baseline=False)
DESIGNS = {
    "one category": ([X, DAY, SHOP], (39, 1)),
    "a curve for each": ([CURVE, SHOP, DAY, Product("p", (CURVE, SHOP))], (39, 6)),
    "the category first, with no baseline": ([SHOP, Product("p", (EVERY_SHOP, CURVE))], (40, 6)),
    "a crossing": ([SHOP, DAY, Product("p", (DAY, SHOP)), Product("q", (X, SHOP))], (39, 7)),
    "cells alone": ([X, Product("p", (replace(DAY, baseline=False), EVERY_SHOP), baseline=True)], (239, 1)),
}


@pytest.mark.parametrize("most_dense", [0, 10**6])
@pytest.mark.parametrize(("spec", "classes"), [("poisson", None), ("logistic", 3)])
@pytest.mark.parametrize(("terms", "shape"), DESIGNS.values(), ids=DESIGNS)
def test_the_arrow_is_the_whole_hessian(terms, shape, spec, classes, most_dense, monkeypatch):
    monkeypatch.setattr(policy, "MOST_IN_COUPLING", most_dense)
    monkeypatch.setattr(policy, "ELIMINATED_FROM", 2)
    rng, loss = np.random.default_rng(0), make_loss(spec, classes)
    design = Design([Column(name, "number") for name in ("x", "shop", "day")], coded=True, chosen_terms=terms)
    coded = design.matrix([rng.normal(size=400), rng.integers(40, size=400), rng.integers(6, size=400)])
    assert design.layout.by_level.shape == shape
    block, size = Block(coded, rng.integers(3, size=400) * 1.0, rng.random(400)), coded.shape[1] + 1
    weighting = HessianWeights(
        LinearPredictor(rng.normal(size=(loss.outputs, size)) / 4, None), loss, coupled=loss.coupled
    )
    whole = hessians(block._replace(X=coded.toarray()), weighting)[0][0]
    arrow = hessians(block, weighting._replace(eliminated=Partition(design.layout.by_level, size)))[0][0]
    np.testing.assert_allclose(arrow @ np.eye(len(whole)), whole, atol=1e-11)
    np.testing.assert_allclose(arrow.as_sparse().toarray(), whole, atol=1e-11)


def test_a_stack_is_inverted_among_its_moving_places_and_curved_directions():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30, 8, 4)) * 10.0 ** rng.integers(-6, 6, size=(30, 1, 4))
    rows[:10, 2:] = 0.0
    moving = rng.random((30, 4)) < 0.8
    rows *= moving[:, None]

    def from_rows(directions):
        moves = rows @ directions
        return rows.mT @ moves, moves.mT @ moves

    inverse = invert_blocks(rows.mT @ rows, moving, from_rows)
    ranks = np.minimum(moving.sum(axis=1), [2] * 10 + [4] * 20)
    assert inverse.rank == ranks.sum()
    hats = rows @ inverse.roots @ (rows @ inverse.roots).mT
    assert np.trace(hats, axis1=1, axis2=2) == approx(ranks)
    np.testing.assert_allclose(hats @ hats, hats, atol=1e-7)


FITS = [
    ("y ~ z + spline(x)*shop", {}),
    ("y ~ z + size + day + shop*spline(x)", {"errors": "robust"}),
    ("y ~ z + shop*day", {}),
    ("y ~ z + x*shop", {"l1": 1e-3}),
    ("y ~ z + spline(x)*shop", {"l2": 1e-3, "loss": "huber"}),
    ("y ~ z + x*shop", {"loss": "quantile:0.7", "l2": 1e-4}),
    ("y ~ z + x*shop", {"loss": "log(1 + (y - p)^2/16)", "l2": 1e-3}),
    ("visits ~ z + size + x*shop", {"loss": "poisson"}),
    ("kind ~ z + size + x*shop", {}),
    ("kind ~ z + x*shop", {"l1": 1e-3}),
    ("kind ~ z + x*shop", {"loss": "hinge"}),
]


@pytest.mark.parametrize(("formula", "options"), FITS, ids=str)
def test_fits_are_those_of_the_whole_matrix(formula, options, monkeypatch):
    ours, expected = both_ways(monkeypatch, with_small_shops(shops(14, 700)), formula, **options)
    assert ours.descent.verdict == expected.descent.verdict == "converged"
    assert ours.descent.cost == approx(expected.descent.cost, rel=2e-6)
    if not options.keys() & {"l1", "l2"} and not formula.startswith("kind"):
        assert ours.coefficients == approx(expected.coefficients, rel=1e-5, abs=1e-6)
        assert ours.standard_errors == approx(expected.standard_errors, rel=1e-5, nan_ok=True)


@pytest.mark.parametrize("errors", ["classical", "robust", "cluster:day"])
@pytest.mark.parametrize("formula", ["y ~ z + spline(x)*shop", "kind ~ z + x*shop"])
def test_other_columns_keep_their_errors_where_the_levels_are_too_many_for_theirs(formula, errors, monkeypatch):
    frame = shops(12, 900) if formula.startswith("kind") else with_small_shops(shops(12, 900))
    monkeypatch.setattr(policy, "ELIMINATED_FROM", 2)
    monkeypatch.setattr(policy, "MOST_WRITTEN_OUT", 0)
    whole = ds.fit(frame, formula=formula, errors=errors).standard_errors
    monkeypatch.setattr(policy, "MOST_IN_MATRIX", 30)
    ours = ds.fit(frame, formula=formula, errors=errors).standard_errors
    if formula.startswith("kind"):
        ours, whole = ours["p"], whole["p"]
    assert np.isnan(ours["shop=7"])
    assert ours["z"] == approx(whole["z"], rel=1e-6)


def test_a_shop_with_too_few_rows_is_predicted_only_where_they_settle_it():
    frame = with_small_shops(shops(60, 3000))
    model = ds.fit(frame, formula="y ~ spline(x)*shop")
    small = frame[frame.shop.isin([1, 2, 3, 4])]
    assert model.predict(small) == approx(small.y.to_numpy())
    elsewhere = pd.DataFrame({"shop": pd.Categorical([2, 30]), "x": [0.1, 0.1]})
    with pytest.warns(UserWarning):
        assert np.isnan(model.predict(elsewhere)).tolist() == [True, False]


@pytest.mark.parametrize(
    ("formula", "options", "largest"),
    [
        ("y ~ spline(x)*shop", {}, 6),
        ("y ~ spline(x)*shop", {"loss": "huber"}, 6),
        ("visits ~ spline(x)*shop", {"loss": "poisson"}, 6),
        ("kind ~ x*shop", {}, 6),
    ],
    ids=str,
)
def test_nothing_larger_than_one_shop_is_factored(formula, options, largest, factored):
    model = ds.fit(shops(450, 18_000), formula=formula, **options)
    assert model.descent.verdict == "converged" and model.descent.passes <= 100
    assert max(factored) <= largest and "curvature of all rows" in model.descent.method


def test_shops_that_separate_their_own_classes_are_found():
    frame = shops(120, 4800)
    frame["sold"] = np.where(frame.shop.isin([7, 8]), abs(frame.x) > 1, frame.y > 0)
    model = ds.fit(frame, formula="sold ~ spline(x)*shop")
    assert model.descent.verdict == "converged"
    assert np.isnan(model.standard_errors["spline(x)[3]:shop=7"])


def test_memory_is_linear_in_the_shops():
    peaks = []
    for n_shops in (500, 500, 2000):  # the first also imports
        frame = with_small_shops(shops(n_shops, 20 * n_shops))
        tracemalloc.start()
        ds.fit(frame, formula="y ~ spline(x)*shop", l2=1e-6)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 5 * peaks[1] < 200e6
