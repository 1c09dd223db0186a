import datetime
import json
import pickle

import numpy as np
import plotly.graph_objects as go
import polars as pl
import pytest
from scipy import sparse

import downslope as ds

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
FIGURES = ["cost", "fit", "contour", "surface", "slices", "compare"]
ROSENBROCK = "(1-x)**2 + 100*(y-x**2)**2"


def trace(figure, name):
    return next(each for each in figure.data if each.name == name)


def note(figure):
    return figure.layout.title.subtitle.text.replace("<br>", " ")


def labels(figure):
    return [each.name for each in figure.data if each.xaxis == "x" and each.name]


def mean_squared_error(X, y, slopes, intercepts):
    return ((X[:, 0] * slopes[..., None] + intercepts[..., None] - y) ** 2).mean(axis=-1)


def diverged(estimator, X, y):
    with pytest.raises(ds.DivergenceError) as caught:
        estimator.fit(X, y)
    return caught.value.descent


def test_the_gap_exposes_a_curve_that_only_looks_flat():
    rng = np.random.default_rng(0)
    size = rng.uniform(0, 2000, 100)
    price = 20_000 + 250 * size + rng.normal(0, 30_000, 100)
    model = ds.LinearRegression(learning_rate=1e-7, max_iter=300).fit(size[:, None], price)
    figure = ds.plot.cost(model)
    lowest = np.mean((np.polyval(np.polyfit(size, price, 1), size) - price) ** 2)
    assert np.array_equal(figure.data[0].y, model.descent_.costs)
    assert figure.data[1].y == pytest.approx(model.descent_.costs - lowest)
    assert figure.layout.yaxis2.type == "log"
    assert figure.layout.yaxis2.range[0] < np.log10(model.descent_.gap) - 3  # it is seen to hang above the floor


def test_a_network_has_a_held_out_curve():
    X = np.random.default_rng(0).normal(size=(300, 2))
    model = ds.NeuralRegressor(hidden=8, max_iter=10).fit(X, np.sin(X[:, 0]))
    assert np.array_equal(trace(ds.plot.cost(model), "held out").y, model.descent_.held_out_costs)


def test_the_map_and_the_bowl_hold_the_true_cost_and_path(line):
    model = ds.LinearRegression(learning_rate=0.05, max_iter=50).fit(*line)
    flat, bowl = ds.plot.contour(model, *line), ds.plot.surface(model, *line)
    for ground, costs in ((flat.data[0], flat.data[0].customdata), (bowl.data[0], bowl.data[0].z)):
        assert costs == pytest.approx(mean_squared_error(*line, *np.meshgrid(ground.x, ground.y)))
    for figure in (flat, bowl):
        assert np.array_equal(np.transpose([trace(figure, "path").x, trace(figure, "path").y]), model.descent_.path)
        assert (*trace(figure, "minimum").x, *trace(figure, "minimum").y) == pytest.approx((2, 3))
        assert (*trace(figure, "start").x, *trace(figure, "start").y) == (0, 0)


def test_the_map_includes_weights_and_the_penalty(line):
    X, y = line
    weights = np.array([1, 0, 3, 1, 2.0])
    model = ds.LinearRegression(l2=0.5, standardize=False).fit(X, y, weights)
    ground = ds.plot.contour(model, X, y, sample_weight=weights).data[0]
    slopes, intercepts = np.meshgrid(ground.x, ground.y)
    repeats = np.repeat(np.arange(5), weights.astype(int))
    assert ground.customdata == pytest.approx(
        mean_squared_error(X[repeats], y[repeats], slopes, intercepts) + slopes**2 / 4
    )
    assert "aren't the rows" in note(ds.plot.contour(model, X, y))


def test_a_map_from_a_sample_has_its_bottom_at_the_true_minimum():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 1))
    y = 0.01 * X[:, 0] + rng.normal(size=len(X))
    figure = ds.plot.contour(ds.LinearRegression().fit(X, y), X, y)
    ground, (slope, intercept) = figure.data[0], np.polyfit(X[:, 0], y, 1)
    row, column = np.unravel_index(np.argmin(ground.customdata), ground.customdata.shape)
    assert abs(ground.x[column] - slope) <= np.diff(ground.x)[0]
    assert abs(ground.y[row] - intercept) <= np.diff(ground.y)[0]
    assert "2,000 of the 50,000" in note(figure)


def test_two_of_many_parameters_can_be_picked():
    descent = ds.minimize("(a-1)**2 + 2*(b-2)**2 + 3*(c+1)**2", optimizer="gd")
    ground = ds.plot.contour(descent, params=("c", 0)).data[0]
    c, a = np.meshgrid(ground.x, ground.y)
    assert ground.customdata == pytest.approx((a - 1) ** 2 + 3 * (c + 1) ** 2, abs=1e-8)
    with pytest.raises(ValueError, match="no parameter 'd'"):
        ds.plot.contour(descent, params=("a", "d"))


def test_the_plane_of_most_movement_keeps_a_flat_path_whole():
    descent = ds.minimize("(a+b-2)**2 + 5*(c-1)**2 + (a-b)**2 + d**2", learning_rate=0.05)
    path = trace(ds.plot.contour(descent), "path")
    steps = np.linalg.norm(np.diff(descent.path, axis=0), axis=1)
    assert np.hypot(np.diff(path.x), np.diff(path.y)) == pytest.approx(steps, abs=1e-6)


def test_the_line_its_errors_and_its_frames(line):
    X, y = line
    model = ds.LinearRegression(learning_rate=0.01, max_iter=20).fit(X, y)
    figure = ds.plot.fit(model, X, y)
    assert trace(figure, "errors").y.reshape(-1, 3)[:, :2] == pytest.approx(np.column_stack([y, model.predict(X)]))
    assert figure.layout.updatemenus[0].buttons[0].label == "Play"
    for frame, (slope, intercept) in zip(figure.frames, model.descent_.path, strict=True):
        drawn = trace(frame, "fitted line")
        assert drawn.y == pytest.approx(slope * drawn.x + intercept)


def test_a_boundary_is_where_the_prediction_changes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 2))
    for y in (X.sum(axis=1) + rng.normal(size=90) > 0, np.digitize(X[:, 0] + rng.normal(size=90), [-0.5, 0.5])):
        model = ds.LogisticRegression().fit(X, y)
        ground = next(each for each in ds.plot.fit(model, X, y).data if each.type != "scatter")
        predicted = model.predict(np.stack(np.meshgrid(ground.x, ground.y), axis=-1).reshape(-1, 2))
        assert np.array_equal(ground.z.ravel() > 0 if y.dtype == bool else ground.z.ravel(), predicted)


def test_centres_end_where_the_fit_does():
    X = np.random.default_rng(0).normal(size=(120, 2))
    model = ds.KMeans(3).fit(X)
    centres = trace(ds.plot.fit(model, X), "centres")
    assert np.transpose([centres.x, centres.y]) == pytest.approx(model.cluster_centers_)


def test_a_slice_has_the_tangent_and_the_next_step(line):
    figure = ds.plot.slices(ds.LinearRegression(learning_rate=0.01, max_iter=5), *line, params="slope")
    tangent, step = trace(figure, "tangent"), trace(figure, "next step")
    assert np.diff(tangent.y) / np.diff(tangent.x) == pytest.approx(-62)
    assert step.x == pytest.approx([0, 0.62])
    assert step.y == pytest.approx(mean_squared_error(*line, step.x, np.zeros(2)))


def test_compare_shows_four_telling_rates_and_the_limit(line):
    estimator = ds.LinearRegression()
    figure = ds.plot.compare(estimator, *line)
    assert [label.split(": ")[1] for label in labels(figure)] == ["too small", "good", "bounces", "diverges"]
    assert trace(figure, "stable limit 0.0845").x[0] == pytest.approx(0.0845240526)
    assert not hasattr(estimator, "descent_")


def test_compare_runs_the_rates_and_rules_that_are_given(line):
    figure = ds.plot.compare(ds.LinearRegression().fit(*line), *line, learning_rates=[0.01, 0.09])
    assert labels(figure) == ["rate 0.01: unfinished", "rate 0.09: diverged"]
    own = ds.LinearRegression(learning_rate=0.01, max_iter=40).fit(*line).descent_
    assert figure.data[0].y == pytest.approx(own.costs)
    figure = ds.plot.compare("x**2 + 5*y**2", start={"x": 1, "y": 1}, optimizers=["auto", "adam", ds.Momentum(0.5)])
    assert [label.split(":")[0] for label in labels(figure)] == ["auto", "adam", "Momentum(beta=0.5)"]


@pytest.mark.parametrize("rate", [0.09, 50.0, 1e150])
def test_a_diverged_run_leaves_the_valley_in_view(line, rate):
    descent = diverged(ds.LinearRegression(learning_rate=rate), *line)
    figure = ds.plot.contour(descent, *line)
    (left, right), (low, high) = figure.layout.xaxis.range, figure.layout.yaxis.range
    assert -20 < left < 0 and 2 < right < 20 and -20 < low < 0 and 3 < high < 20
    assert np.array_equal(ds.plot.cost(descent).data[0].y, descent.costs)


def test_a_bare_descent_is_never_drawn_on_the_wrong_cost(line):
    descent = diverged(ds.LinearRegression(learning_rate=0.09, l2=1.0), *line)
    with pytest.raises(ValueError, match="l2="):
        ds.plot.contour(descent, *line)
    assert trace(ds.plot.contour(descent, *line, l2=1.0), "minimum").x == pytest.approx([1.6])


def test_a_bare_descent_on_many_rows_finds_its_own_loss():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 1))
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    model = ds.LogisticRegression(learning_rate=1.0, max_iter=5).fit(X, y)
    own, found = (ds.plot.contour(fitted, X, y).data[0].customdata for fitted in (model, model.descent_))
    assert found == pytest.approx(own)


def test_an_error_stands_for_its_run(line):
    X, y = line
    with pytest.raises(ds.DivergenceError) as caught:
        ds.LinearRegression(learning_rate=1).fit(X, y)
    assert "stable below 0.0845" in note(ds.plot.cost(caught.value))
    assert trace(ds.plot.contour(caught.value, X, y), "minimum").x == pytest.approx([2])
    table = pl.DataFrame({"x": X[:, 0], "y": y})
    with pytest.raises(ds.DivergenceError) as caught:
        ds.fit(table, "y", learning_rate=1)
    assert "stable limit 1" in [each.name for each in ds.plot.compare(caught.value, table, standardize=True).data]


def test_a_bare_descent_knows_its_loss():
    X = np.arange(200.0)[:, None]
    model = ds.LinearRegression("quantile:0.9").fit(X, X[:, 0] ** 2)
    own, found = (ds.plot.contour(fitted, X, X[:, 0] ** 2).data[0].customdata for fitted in (model, model.descent_))
    assert found == pytest.approx(own)


def test_a_blow_up_stays_where_a_browser_can_draw_it():
    descent = ds.minimize("x**4 + y**2", start={"x": 2, "y": 1}, learning_rate=0.3)
    figure = ds.plot.cost(descent)
    assert np.array_equal(figure.data[0].y, descent.costs)
    assert figure.layout.yaxis.range[1] > descent.costs.max() > 1e50


def test_a_run_with_no_minimum_does_not_seem_to_arrive():
    gaps = ds.plot.cost(ds.minimize("-x", learning_rate=0.1, max_iter=50)).data[1].y
    assert gaps.min() > 1e-4 * gaps.max()


def test_the_rows_of_a_failed_run_are_in_view():
    X = np.random.default_rng(0).normal(size=(20, 2))
    figure = ds.plot.fit(ds.LinearRegression(learning_rate=100), X, 1000 + X[:, 0])
    low, high = figure.layout.yaxis.range
    assert low < trace(figure, "rows").y.min() < high


def test_the_map_of_a_diverged_network_is_framed_by_its_first_step():
    X = np.random.default_rng(0).normal(size=(50, 1))
    figure = ds.plot.contour(ds.NeuralRegressor(4, learning_rate=1), X, 200 + X[:, 0])
    assert 1 < np.ptp(figure.layout.xaxis.range) < 100


def test_a_rate_that_swings_wildly_and_ends_low_is_far_too_large():
    X, y = np.arange(1.0, 11.0)[:, None], np.arange(101.0, 111.0)
    figure = ds.plot.compare(ds.LinearRegression("quantile:0.9"), X, y)
    assert labels(figure)[-1].endswith("far too large")


def test_compare_keeps_the_distances_of_a_tables_clusters():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"small": np.repeat([0, 9], 30) + rng.normal(size=60), "large": 1e4 * rng.normal(size=60)})
    for options in ({}, {"optimizers": ["gd", "adam"]}):
        ground = trace(ds.plot.compare(ds.fit(table, clusters=2), table, **options), "cost")
        assert np.nanmin(ground.customdata) < 2  # which is the cost of one cluster, on standardised columns


@pytest.mark.parametrize("options", [{"target": "size", "ignore": "kind"}, {"target": "kind"}, {"clusters": 2}])
def test_dates_are_drawn_as_dates(options):
    rng, days = np.random.default_rng(0), [datetime.date(2024, 1, day) for day in range(1, 31)]
    table = pl.DataFrame({"day": days, "size": rng.normal(size=30), "kind": rng.choice(["a", "b"], 30)})
    table = table.drop("kind") if "clusters" in options else table
    figure = ds.plot.fit(ds.fit(table, **options), table)
    assert figure.layout.xaxis.type == "date"
    for values in (figure.layout.xaxis.range, *(each.x for each in (*figure.data, *figure.frames[-1].data))):
        assert str(np.datetime64(int(np.nanmax(values)), "ms")).startswith("2024-0")


def _subjects():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 4)) * [1, 100, 0.01, 5] + [0, 2000, 0, 1]
    y = X[:, 0] + rng.normal(size=60)
    three = np.array(["a", "b", "c"])[np.digitize(y, [-0.5, 0.5])]
    table = pl.DataFrame({"size": X[:, 0], "town": three[::-1], "price": y, "years": rng.uniform(1, 3, 60)})
    counts = table.with_columns(price=rng.poisson(3, 60))

    def bowl(v):
        return float(((v - 1) ** 2).sum())

    return {
        "quantile": lambda: (ds.LinearRegression("quantile:0.9").fit(X[:, :1], y), X[:, :1], y),
        "one parameter": lambda: (ds.LinearRegression(fit_intercept=False), X[:, :1], y),
        "lasso": lambda: (ds.LinearRegression(l1=0.1).fit(X, y), X, y),
        "separable": lambda: (ds.LogisticRegression(l2=0), X[:, :1], X[:, 0] > 0),
        "softmax": lambda: (ds.LogisticRegression().fit(X, three), X, three),
        "sparse svm": lambda: (ds.LinearSVM().fit(sparse.csr_array(X), y > 0), sparse.csr_array(X), y > 0),
        "network": lambda: (ds.NeuralClassifier(hidden=4, max_iter=5).fit(X[:, :2], three), X[:, :2], three),
        "k-means": lambda: (ds.KMeans(3).fit(X), X),
        "one row": lambda: (ds.KMeans(1).fit(X[:1]), X[:1]),
        "categories": lambda: (ds.fit(table, target="price", test_fraction=0.2), table),
        "exposure": lambda: (ds.fit(counts, target="price", exposure="years", features="size"), counts),
        "formula": lambda: (ds.minimize(ROSENBROCK, start={"x": -1.2, "y": 1}),),
        "half undefined": lambda: (ds.minimize("x*log(x)", start={"x": 2}),),
        "no minimum": lambda: (ds.minimize("x**2 - y**2", start={"x": 1, "y": 0.1}),),
        "started at the minimum": lambda: (ds.minimize("x**2 + y**2"),),
        "function": lambda: (ds.minimize(bowl, start=np.zeros(5)), bowl),
    }


@pytest.mark.parametrize("name", _subjects())
def test_every_figure_of_every_kind_of_fit_has_finite_axes_and_a_title(name):
    given = _subjects()[name]()
    for kind in FIGURES:
        figure = getattr(ds.plot, kind)(*given)
        layout = json.loads(figure.to_json())["layout"]
        assert isinstance(figure, go.Figure) and figure.data and layout["title"]["text"]
        for key, axis in (layout | layout.get("scene", {})).items():
            if "axis" in key:
                assert None not in axis["range"] and axis["range"][0] != axis["range"][1], (kind, key)


def test_a_model_finds_its_own_file_and_a_loaded_one_takes_a_table(tmp_path):
    path = tmp_path / "flats.csv"
    path.write_text("area;price\n1,5;10\n2,5;14\n3,5;17\n4,5;23\n")
    ds.fit(path, target="price").save(tmp_path / "model.json")
    for given in [(ds.fit(path, target="price"),), (ds.load(tmp_path / "model.json"), path)]:
        assert list(trace(ds.plot.fit(*given), "data").x) == [1.5, 2.5, 3.5, 4.5]
        assert trace(ds.plot.contour(*given), "minimum").x == pytest.approx([4.2])


def test_what_figures_need_leaves_results_picklable():
    descent = ds.minimize(lambda v: v @ v, start=[1.0], learning_rate=lambda _: 0.1, callback=lambda _: None)
    assert pickle.loads(pickle.dumps(descent)).cost == descent.cost


def test_what_is_missing_is_named(line):
    model = ds.LinearRegression().fit(*line)
    for call, message in [
        (lambda: ds.plot.contour(model), r"\(estimator, X, y\)"),
        (lambda: ds.plot.fit(model, line[0]), "targets"),
        (lambda: ds.plot.fit(model, np.ones((5, 2)), line[1]), "2 columns"),
        (lambda: ds.plot.cost(ds.LinearRegression()), "isn't fitted"),
        (lambda: ds.plot.surface(ds.minimize(lambda v: v @ v, start=[1, 1])), r"\(descent, function\)"),
        (lambda: ds.plot.compare(model, *line, rates=[-1]), "above 0"),
        (lambda: ds.plot.cost([1, 2]), "can't be drawn"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
