"""Estimators on a real local cluster give the in-memory answers."""

import pickle
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from scipy import sparse
from sklearn.base import clone

import downslope as ds
from downslope.errors import ConvergenceWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore:Sending large graph")


class CountingClient(Client):
    """Every result reaches this process through `gather`."""

    rounds = received = 0

    def gather(self, *args, **kwargs):
        results = super().gather(*args, **kwargs)
        self.rounds, self.received = self.rounds + 1, self.received + len(pickle.dumps(results))
        return results


@pytest.fixture
def client(cluster):
    with CountingClient(cluster) as client:
        yield client


def table(n_rows=30_000, n_columns=4):
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((n_rows, n_columns))
    signal = Z @ rng.standard_normal(n_columns) / np.sqrt(n_columns)
    Z, signal = Z[np.argsort(signal)], np.sort(signal)  # so that no partition is like another
    noisy = signal + rng.logistic(size=n_rows) / 2
    targets = {
        "number": noisy,
        "count": rng.poisson(np.exp(signal)),
        "two": noisy > 0,
        "three": np.array(["low", "middle", "top"])[np.digitize(noisy, [-0.5, 0.5])],
    }
    return Z * np.geomspace(0.01, 1000, n_columns) + 3, targets, rng.integers(0, 3, n_rows)


def uneven(X):
    """Empty, tiny and large partitions, with the columns cut too."""
    return da.from_array(X, ((0, 1, len(X) // 3, 0, len(X) - len(X) // 3 - 1), (1, X.shape[1] - 1)))


SMOOTH = [
    (ds.LinearRegression(), "number"),
    (ds.LinearRegression(l1=0.05), "number"),
    (ds.LinearRegression("huber"), "number"),
    (ds.LinearRegression("poisson"), "count"),
    (ds.LinearRegression("log(cosh(y - p))"), "number"),
    (ds.LinearRegression(lambda y, p: np.sqrt(1 + (y - p) ** 2)), "number"),
    (ds.LogisticRegression(), "two"),
    (ds.LogisticRegression(l2=0.01), "three"),
    (ds.LinearSVM("squared_hinge"), "two"),
]
KINKED = [(ds.LinearRegression("absolute"), "number"), (ds.LinearRegression("quantile:0.9"), "number")]


@pytest.mark.parametrize(
    ("estimator", "target"),
    [*SMOOTH, *KINKED, (ds.LinearSVM(), "two")],
    ids=lambda case: str(case).partition(" at 0x")[0],
)
def test_every_loss_gives_the_answer_in_memory(client, estimator, target):
    X, targets, weights = table()
    y = targets[target]
    expected = clone(estimator).fit(X, y, weights)
    fitted = clone(estimator).fit(uneven(X), da.from_array(y, 7_001), weights)
    smooth = (estimator, target) in SMOOTH
    assert fitted.descent_.verdict == expected.descent_.verdict == "converged"
    assert fitted.descent_.cost == pytest.approx(expected.descent_.cost, rel=1e-9 if smooth else 1e-6)
    np.testing.assert_allclose(fitted.coef_ * X.std(0), expected.coef_ * X.std(0), atol=1e-4 if smooth else 3e-3)
    assert client.rounds <= 12 or not smooth


@pytest.mark.parametrize(("estimator", "target"), [SMOOTH[2], SMOOTH[7]], ids=str)
def test_a_misleading_sample_costs_few_rounds(client, estimator, target):
    X, targets, _ = table(100_000)
    weights = np.exp(3 * np.random.default_rng(1).standard_normal(len(X)))
    fitted, expected = (clone(estimator).fit(rows, targets[target], weights).descent_ for rows in (uneven(X), X))
    assert fitted.verdict == "converged"
    assert fitted.cost == pytest.approx(expected.cost, rel=1e-9)
    assert client.rounds <= 12


def test_rows_stay_on_the_workers_and_run_through_the_kernels(client):
    rng = da.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 8), chunks=(50_000, 8))
    y = X.sum(axis=1) + rng.logistic(size=len(X), chunks=300_000) > 0
    fitted = ds.LogisticRegression().fit(X, y)
    assert client.rounds <= 12
    assert client.received < X.nbytes / 30
    assert all(client.run(lambda: "downslope.models.linear.kernels.passes" in sys.modules).values())
    np.testing.assert_allclose(fitted.coef_, 1, atol=0.02)
    with dask.config.set(scheduler="threads"):  # which needs no cluster, and changes no digit
        np.testing.assert_array_equal(ds.LogisticRegression().fit(X, y).coef_, fitted.coef_)


def test_frames_cut_differently_keep_their_names_and_labels(client):
    X, targets, weights = table()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=targets["three"], w=weights).astype({"a": "Float64"})
    frame.loc[frame.w == 0, "y"] = "weightless"
    kept = frame[(frame.index < 9_000) | (frame.index >= 21_000)]

    def filtered(n_partitions):
        whole = dd.from_pandas(frame.assign(row=frame.index), n_partitions)
        return whole[(whole.row < 9_000) | (whole.row >= 21_000)]

    expected = ds.LogisticRegression().fit(kept[list("abcd")], kept.y, kept.w)
    fitted = ds.LogisticRegression().fit(filtered(6)[list("abcd")], filtered(11).y, filtered(1).w)
    assert client.rounds <= 12
    assert list(fitted.feature_names_in_) == list("abcd")
    assert list(fitted.classes_) == ["low", "middle", "top"]
    np.testing.assert_allclose(fitted.coef_, expected.coef_, rtol=1e-4)
    predicted = fitted.predict(filtered(6)[list("abcd")]).compute()
    np.testing.assert_array_equal(predicted, fitted.predict(kept[list("abcd")]))
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(filtered(6)[list("bacd")])


def test_x_and_y_of_a_shuffled_frame_stay_together(client):
    x = np.random.default_rng(0).standard_normal(4_000)
    frame = dd.from_pandas(pd.DataFrame({"x": x, "y": 2 * x + 1, "key": np.arange(len(x)) % 50}), 8).shuffle("key")
    fitted = ds.LinearRegression().fit(frame[["x"]], frame.y)
    assert (fitted.coef_[0], fitted.intercept_) == pytest.approx((2, 1))


SHUFFLES = {
    "sort": lambda frame: frame.sort_values("key"),
    "index": lambda frame: frame.set_index("key"),
    "merge": lambda frame: frame.merge(dd.from_pandas(pd.DataFrame({"key": range(50), "z": 1}), 4), broadcast=False),
}


@pytest.mark.parametrize("method", ["p2p", "disk", "tasks"])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_rows_whose_order_is_not_settled_are_refused_until_persisted(client, tmp_path, shuffle, method):
    x = np.random.default_rng(0).standard_normal(2_000)
    dd.from_pandas(pd.DataFrame({"x": x, "y": 2 * x + 1, "key": np.arange(len(x)) % 50}), 4).to_parquet(tmp_path)
    fitted = ds.LinearRegression().fit(x[:, None], x)
    with dask.config.set({"dataframe.shuffle.method": method}):
        frame = SHUFFLES[shuffle](dd.read_parquet(tmp_path))
        for call in (
            lambda: fitted.fit(frame[["x"]].values, frame.y.values),
            lambda: fitted.fit(frame[["x"]], 2 * x + 1),
            lambda: fitted.score(frame[["x"]].values, frame.y.values),
            lambda: fitted.predict(frame[["x"]].values + 1),
            lambda: ds.KMeans().fit(frame[["x"]]),
        ):
            with pytest.raises(InputError, match="persist"):
                call()
        frame = frame.persist()
        predicted = fitted.fit(frame[["x"]].values, frame.y.values).predict(frame[["x"]].values)
        np.testing.assert_allclose(predicted.compute(), frame.y.compute(), atol=1e-6)


def test_a_masked_value_in_a_partition_is_refused():
    X, y = np.arange(10.0)[:, None], np.ma.masked_equal(np.arange(10.0), 7)
    for rows, target in (X, y), (X, da.from_array(y, 5)), (y[:, None], X[:, 0]):
        with pytest.raises(InputError, match="masked"):
            ds.LinearRegression().fit(da.from_array(rows, 5), target)


def test_sparse_chunks(client):
    X = sparse.random_array((3_000, 30), density=0.1, format="csr", rng=0)
    y = X @ np.arange(30) + np.random.default_rng(0).standard_normal(3_000) > 20
    fitted = ds.LogisticRegression().fit(da.from_array(X, (700, 30), asarray=False), y, 2.0)
    np.testing.assert_allclose(fitted.coef_, ds.LogisticRegression().fit(X, y, 2.0).coef_, atol=1e-3)


def test_a_named_rule_takes_the_same_steps_and_gets_the_same_verdict(client):
    X, targets, _ = table(500)
    estimator = ds.LinearRegression(optimizer="momentum", max_iter=3)
    with pytest.warns(ConvergenceWarning):
        fitted, expected = (clone(estimator).fit(rows, targets["number"]) for rows in (uneven(X), X))
    assert fitted.descent_.verdict == "unfinished"
    np.testing.assert_allclose(fitted.descent_.path, expected.descent_.path)


def test_separable_classes_have_no_minimum(client):
    X, _, _ = table(500)
    with pytest.warns(ConvergenceWarning, match="x1"):
        assert ds.LogisticRegression(l2=0).fit(uneven(X), X[:, 1] > 3).descent_.verdict == "unbounded"


def test_k_means(client):
    rng = np.random.default_rng(0)
    X = np.repeat(10 * rng.standard_normal((5, 3)), 8_000, axis=0) + rng.standard_normal((40_000, 3))
    expected, fitted = ds.KMeans(5).fit(X), ds.KMeans(5).fit(uneven(X))
    assert fitted.descent_.verdict == "converged"
    assert fitted.inertia_ == pytest.approx(expected.inertia_, rel=1e-6)
    assert isinstance(fitted.labels_, da.Array)
    np.testing.assert_array_equal(fitted.labels_.compute(), fitted.predict(X))
    np.testing.assert_allclose(fitted.transform(uneven(X)).compute(), fitted.transform(X))
    assert fitted.score(uneven(X)) == pytest.approx(-fitted.inertia_)


@pytest.mark.parametrize(
    ("estimator", "target"),
    [(ds.LinearRegression("poisson"), "count"), (ds.LogisticRegression(), "three"), (ds.NeuralClassifier(4), "two")],
)
def test_predictions_are_lazy_and_scores_are_sums(client, estimator, target):
    X, targets, weights = table(3_000)
    fitted, y = clone(estimator).fit(X, targets[target]), targets[target]
    methods = [name for name in ("predict", "decision_function", "predict_proba") if hasattr(fitted, name)]
    results, expected = ([getattr(fitted, name)(rows) for name in methods] for rows in (uneven(X), X))
    assert client.rounds == 0
    assert fitted.score(uneven(X), da.from_array(y, 999), weights) == pytest.approx(fitted.score(X, y, weights))
    assert client.received < 3_000
    fitted.fit(X[:500], y[::6])  # what was asked for before is still the old model's
    for result, values in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (values.shape, values.dtype)
        assert list(result.compute().ravel()) == pytest.approx(list(values.ravel()))


def test_bad_input_gets_the_usual_messages(client):
    X, targets, weights = table(3_000)
    y, gaps, rows = targets["number"], X.copy(), uneven(X)
    gaps[2_900, 2] = np.nan
    frame = dd.from_pandas(pd.DataFrame({"x": y, "town": "Monroe"}), 3)
    line, classifier = ds.LinearRegression(), ds.LogisticRegression()
    for message, call in {
        "NaN in column x2, row 2900": lambda: line.fit(uneven(gaps), y),
        "y contains NaN in row 2900": lambda: line.fit(rows, da.from_array(gaps[:, 2], 500)),
        "X has 3,000 rows, but y has shape \\(2999,\\)": lambda: line.fit(rows, da.from_array(y[1:])),
        "X has 3,000 rows, but sample_weight": lambda: line.fit(frame[["x"]], frame.x, weights[:5]),
        "y must be 1D": lambda: line.fit(rows, rows),
        "requires y": lambda: line.fit(rows, None),
        "only one class, 'True'": lambda: classifier.fit(rows, y > 0, y > 0),
        "Unknown label type": lambda: classifier.fit(rows, y),
        "over 1,000 classes": lambda: classifier.fit(rows, np.arange(3_000)),
        "negative in row 2000": lambda: line.fit(rows, y, 1_999 - da.arange(3_000, chunks=700)),
        "zero in every row": lambda: line.fit(rows, y, 0 * weights),
        "must be 2D": lambda: line.fit(rows[:, 0], y),
        "no rows": lambda: line.fit(frame[frame.x > 99][["x"]], frame[frame.x > 99].x),
        "Column town holds": lambda: line.fit(frame, y),
        "network can't be trained on a Dask cluster": lambda: ds.NeuralRegressor().fit(rows, y),
        "batch_size. can't be used": lambda: ds.KMeans(batch_size=10).fit(rows),
        "partition 4 .* NaN in column x2": lambda: line.fit(X, y).predict(uneven(gaps)).compute(),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_a_worker_killed_mid_fit_changes_no_digit(client, kill_a_worker):
    X, targets, _ = table()
    X, y, killed_at = da.from_array(X, (3_000, 4)), da.from_array(targets["two"], 4_000), []

    def kill(step):
        if not killed_at:
            kill_a_worker()
            killed_at.append(client.rounds)

    expected, fitted = ds.LogisticRegression().fit(X, y), ds.LogisticRegression(callback=kill).fit(X, y)
    assert client.rounds > killed_at[0]
    np.testing.assert_array_equal(fitted.descent_.path, expected.descent_.path)


def test_scattered_rows_that_die_with_their_worker_give_a_clear_error(client, kill_a_worker):
    X, targets, _ = table()
    scattered, killed = da.from_delayed(client.scatter(X), X.shape, X.dtype), []

    def kill(step):
        if not killed:
            killed.append(kill_a_worker())

    with pytest.raises(InputError, match="lost rows"):
        ds.LogisticRegression(callback=kill).fit(scattered, targets["two"])


def test_a_scheduler_that_stops_mid_fit_gives_a_clear_error(start_cluster):
    X, targets, _ = table()
    with start_cluster(1) as cluster, Client(cluster, timeout=2), pytest.raises(InputError, match="stopped answering"):
        ds.LogisticRegression(callback=lambda step: cluster.close()).fit(uneven(X), targets["two"])


def test_where_a_partition_lies_in_memory_changes_no_digit():
    def at_odd_address(part):
        return np.frombuffer(b"." + part.tobytes(), offset=1).reshape(part.shape)

    rng = da.random.default_rng(0)
    X = rng.standard_normal((200_000, 8), chunks=(100_000, 8))
    y = X.sum(axis=1) + rng.logistic(size=len(X), chunks=100_000) > 0
    with dask.config.set(scheduler="threads"):
        expected = ds.LogisticRegression().fit(X, y).descent_
        found = ds.LogisticRegression().fit(X.map_blocks(at_odd_address, dtype=float), y).descent_
    np.testing.assert_array_equal(found.path, expected.path)


def test_a_loss_reads_columns_on_the_workers(client):
    rng = np.random.default_rng(0)
    X, y, margin = rng.normal(size=(900, 2)), rng.normal(size=900), rng.uniform(1, 5, 900)
    model = ds.LinearRegression("where(p > y, p - y, margin*(y - p))")
    here = clone(model).fit(X, y, columns={"margin": margin})
    model.fit(da.from_array(X, (400, 2)), da.from_array(y, 400), columns={"margin": da.from_array(margin, 250)})
    assert model.descent_.cost == pytest.approx(here.descent_.cost, rel=2e-6)
