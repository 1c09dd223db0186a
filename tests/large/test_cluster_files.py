"""Files fitted with `--scheduler` are read by the same rules, and give the same model, as on one machine."""

import json
import pickle
import socket
import subprocess
import sys
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from distributed import Client

import downslope as ds
from downslope.errors import InputError


@pytest.fixture(scope="module")
def sales():
    rng, n_rows = np.random.default_rng(0), 3_000
    area, town = rng.uniform(30, 200, n_rows).round(1), np.sort(rng.integers(0, 4, n_rows))
    price = 3 * area + 40 * town + 20 * rng.standard_normal(n_rows)
    return pl.DataFrame(
        {
            "id": np.arange(n_rows),
            "area": pl.Series(area).scatter(rng.choice(n_rows, 50), None),
            "town": np.array(["Windsor", "monroe ", "Monroe", "Alton"])[town],  # no file has every level
            "age": np.where(rng.random(n_rows) < 0.01, -999, rng.integers(0, 90, n_rows)),
            "note": [f"sale {row}" for row in range(n_rows)],
            "weight": rng.integers(0, 4, n_rows),
            "price": price,
            "quick": np.where(price + 200 * rng.standard_normal(n_rows) < 400, "yes", "no"),
        }
    )


def write_parquet(folder, table):
    for number, (first, last) in enumerate([(0, 0), (0, 1), (1, 1_200), (1_200, len(table))]):
        table[first:last, :: -1 if number == 3 else 1].write_parquet(folder / f"{number}.parquet")
    return str(folder / "*.parquet")


def assert_same_as_on_one_machine(cluster, files, **options):
    fitted, expected = ds.fit(files, scheduler=cluster.scheduler_address, **options), ds.fit(files, **options)
    fills = [[column.fill for column in model.design.features] for model in (fitted, expected)]
    assert fills[0] == [fill and pytest.approx(fill, rel=1e-12) for fill in fills[1]]  # sums are cut elsewhere
    features = [replace(column, fill=fill) for column, fill in zip(fitted.design.features, fills[1], strict=True)]
    assert replace(fitted.design, features=features) == expected.design
    assert fitted.notes == expected.notes
    assert (fitted.rows, fitted.rows_dropped) == (expected.rows, expected.rows_dropped)
    assert fitted.descent.verdict == expected.descent.verdict == "converged"
    assert fitted.scores == pytest.approx(expected.scores, rel=1e-5)
    if "clusters" not in options:
        assert fitted.coefficients == pytest.approx(expected.coefficients, rel=1e-5)
        assert fitted.standard_errors == pytest.approx(expected.standard_errors, rel=1e-5, nan_ok=True)
    return fitted


@pytest.mark.parametrize(
    "options",
    [
        {"target": "price", "weights": "weight", "baseline": "town=windsor"},
        {"target": "quick", "missing": "fill", "test_fraction": 0.2},
        {"target": "weight", "exposure": "price", "features": "age,town", "categorical": "age", "na": -999},
        {"formula": "log(price + 99) ~ spline(area)*town + C(weight) + spline(id, 20)", "test_fraction": 0.2},
        {"clusters": 2, "features": "area,price"},
        {"target": "price", "missing": "fill", "cv": 2, "split_by": "age", "errors": "cluster:age", "interval": 0.8},
    ],
    ids=str,
)
def test_parquet_files(cluster, tmp_path, sales, options):
    assert_same_as_on_one_machine(cluster, write_parquet(tmp_path, sales), **options)


def test_a_category_of_many_levels(cluster, tmp_path, sales):
    table = sales.select("price", "age", shop=pl.format("shop {}", pl.col("id") % 1_000))
    assert (
        len(assert_same_as_on_one_machine(cluster, write_parquet(tmp_path, table), target="price").coefficients)
        == 1_000
    )


def test_one_file_settles_how_to_read_the_others(cluster, tmp_path):
    """Alone, the first file would have decimal points, ambiguous dates and a column of numbers for its grades."""
    rng = np.random.default_rng(0)
    for name, weight, day, grades in (("a", "{}.500", 3, "12"), ("b", "{},5", 25, "xyz")):
        lines = [
            f"{weight.format(rng.integers(1, 9))};{day}/{rng.integers(1, 12)}/2024;{rng.choice(list(grades))};{row % 7}"
            for row in range(40 if name == "a" else 60)
        ]
        (tmp_path / f"{name}.csv").write_text("\n".join(["weight;sold;grade;price", *lines, "Total;;;120"]))
    fitted = assert_same_as_on_one_machine(cluster, str(tmp_path / "*.csv"), target="price")
    weight, sold, grade = fitted.design.features
    assert (weight.decimal, sold.date_order, grade.levels, fitted.rows) == (",", "dmy", list("12xyz"), 100)


def test_folders_and_declared_categories(cluster, tmp_path, sales):
    table = sales.select("area", "quick", "price", "weight").to_pandas().astype({"weight": "category"})
    table.to_parquet(tmp_path / "sales", partition_cols=["quick"])
    fitted = assert_same_as_on_one_machine(cluster, str(tmp_path / "sales"), target="price")
    assert list(fitted.coefficients) == ["area", "weight=1", "weight=2", "weight=3", "quick=yes"]


@pytest.mark.parametrize(
    ("second", "options"),
    [
        ("x,y\n5,5\noops,6\n7,8\n", {}),
        ("x,z\n5,5\n6,7\n", {}),
        ("x,y\n5,5\n-6,7\n", {"weights": "x"}),
        ("x,y\n5,5\n6,7\n", {"features": "w"}),
    ],
)
def test_bad_files_get_the_same_message(cluster, tmp_path, monkeypatch, second, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("x,y\n1,2\n2,1\n3,9\n4,4\n")
    (tmp_path / "b.csv").write_text(second)
    (tmp_path / "c.csv").write_text(second)
    messages = []
    for scheduler in (None, cluster.scheduler_address):
        with pytest.raises(InputError) as raised:
            ds.fit(["a.csv", "b.csv", "c.csv"][: 3 if "oops" in second else 2], "y", scheduler=scheduler, **options)
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


def test_what_a_cluster_cannot_do_is_refused(cluster, tmp_path, sales):
    files = write_parquet(tmp_path, sales)
    for message, table, options in [
        ("network", files, {"hidden": 4}),
        ("is for files", sales, {}),
        ("not a scheduler's address", files, {"scheduler": "127.0.0.1"}),
        ("use an estimator", dd.from_pandas(sales.to_pandas()), {"scheduler": None}),
    ]:
        with pytest.raises(InputError, match=message):
            ds.fit(table, "price", **{"scheduler": cluster.scheduler_address} | options)


def test_rows_stay_on_the_workers_even_if_one_is_killed(cluster, tmp_path, monkeypatch, kill_a_worker):
    X = np.random.default_rng(0).standard_normal((600_000, 4))
    files = write_parquet(tmp_path, pl.DataFrame(X, list("abcy")))
    received, gather, killed = [], Client.gather, []

    def counting(*args, **kwargs):
        results = gather(*args, **kwargs)
        received.append(len(pickle.dumps(results)))
        return results

    def kill(step):
        if not killed:
            killed.append(kill_a_worker())

    monkeypatch.setattr(Client, "gather", counting)
    fitted = ds.fit(files, "y", scheduler=cluster.scheduler_address, callback=kill)
    assert killed and 0 < sum(received) < X.nbytes / 8
    solution = np.linalg.lstsq(np.column_stack([X[:, :3], np.ones(len(X))]), X[:, 3])[0]
    np.testing.assert_allclose([*fitted.coefficients.values(), fitted.intercept], solution, atol=1e-9)


def downslope(*arguments):
    return subprocess.run([sys.executable, "-m", "downslope", *arguments], capture_output=True, text=True, timeout=60)


def test_the_command_line(cluster, tmp_path, sales):
    files, saved = write_parquet(tmp_path, sales), tmp_path / "model.json"
    done = downslope(
        "fit", files, "--target=price", "--scheduler", cluster.scheduler_address, "--json", "--save", saved
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["coefficients"] == pytest.approx(ds.fit(files, "price").coefficients)
    assert ds.load(saved).coefficients["area"] == pytest.approx(3, abs=0.1)


def test_a_scheduler_that_is_not_there(tmp_path, sales):
    with socket.socket() as closed:  # bound, so that nothing else can take the port, but not listening
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        done = downslope("fit", write_parquet(tmp_path, sales), "--target=price", "--scheduler", address)
    assert done.returncode == 2
    assert done.stderr.startswith(f"Error: No Dask scheduler answers at {address}.") and done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "options",
    [
        {"target": "price", "curve": "a*area^b + c*age", "weights": "weight"},
        {"target": "won", "trials": "weight", "features": "area,town"},
        {"target": "price", "loss": "(1 + weight)*(y - p)**2", "features": "area,town"},
    ],
)
def test_curves_trials_and_columns_in_a_loss(cluster, sales, tmp_path, options):
    files = write_parquet(tmp_path, sales.with_columns(won=pl.col("weight") * pl.col("id") % 7 * pl.col("weight") // 6))
    assert_same_as_on_one_machine(cluster, files, **options)


def test_an_additive_model_is_the_same_on_a_cluster(cluster, tmp_path, sales):
    files, options = write_parquet(tmp_path, sales), {"model": "additive", "features": ["area", "age", "town"]}
    fitted, expected = (ds.fit(files, "price", scheduler=at, **options) for at in (cluster.scheduler_address, None))
    assert fitted.descent.verdict == "converged"
    np.testing.assert_allclose(fitted.predict(files), expected.predict(files), rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "errors", "kind"), [("y ~ x", "auto", "serial"), ("y ~ x + C(shop)", "cluster:shop,day", "cluster")]
)
def test_errors_of_dependent_rows(cluster, tmp_path, formula, errors, kind):
    rng, row = np.random.default_rng(0), np.arange(1_500)
    x, noise = rng.normal(size=(2, len(row)))
    days = np.datetime64("2022-01-01") + row // 20
    table = pl.DataFrame({"day": days, "shop": row % 20, "x": x, "y": np.sin(row / 50) + noise})
    files = write_parquet(tmp_path, table)
    assert assert_same_as_on_one_machine(cluster, files, formula=formula, errors=errors).errors_kind == kind
