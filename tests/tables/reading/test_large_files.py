"""With the sizes of pieces shrunk, small files take the path of large ones."""

import tempfile

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import downslope as ds
from downslope.rows import Block, MemoryRows, disk, stack
from downslope.rows.disk import DiskRows, Shelf
from downslope.tables.model import behind
from downslope.tables.opening import prepare
from downslope.tables.options import make_options

JOBS = {
    "clean numbers": {"target": "price", "features": "area,age"},
    "categories and weights": {"target": "price", "features": "area,town", "weights": "copies"},
    "gaps, filled": {"target": "sold", "features": "area,gappy,town", "missing": "fill"},
    "gaps, dropped, and held-out rows": {"target": "grade", "features": "gappy,town", "test_fraction": 0.3},
    "a formula": {"formula": "log(price) ~ spline(area, 20) + log(years)*town + C(copies)", "test_fraction": 0.2},
    "exposure": {"target": "claims", "features": "area,age", "exposure": "years"},
}


@pytest.fixture
def ordered(sales):
    """Sorted, so that no early piece has seen every class or level."""
    return sales.sort("grade", "town").with_columns(gappy=pl.when(pl.int_range(400) < 350).then("age"))


@pytest.mark.parametrize("job", JOBS)
def test_a_large_file_gives_the_small_files_answer(ordered, write, shrink, job):
    path = write("A title\n" + ordered.write_csv())
    small = ds.fit(path, **JOBS[job])
    shrink()
    with prepare(path, make_options(**JOBS[job])) as prepared:
        assert isinstance(prepared.rows, DiskRows)
        assert len(prepared.rows.blocks) > 4
    large = ds.fit(path, **JOBS[job])
    assert (large.rows, large.rows_dropped, large.notes) == (small.rows, small.rows_dropped, small.notes)
    assert large.descent.verdict == "converged"
    assert behind(large).estimates == pytest.approx(behind(small).estimates, rel=1e-7)
    assert large.errors_kind == small.errors_kind
    if large.errors_kind is not None:  # filled gaps leave none
        assert behind(large).errors == pytest.approx(behind(small).errors, rel=1e-6)
    assert large.scores == pytest.approx(small.scores)
    assert large.score(path if "gaps" not in job else ordered[:350])["loss"] == pytest.approx(
        small.score(ordered[: 350 if "gaps" in job else 400])["loss"]
    )


def test_globs_of_text_and_parquet_with_a_total_in_each(ordered, tmp_path, shrink):
    table = ordered.select("town", "area", "price")
    whole = ds.fit(table, target="price")
    for number, part in enumerate(table.iter_slices(150)):
        total = f"Total,{part['area'].sum():.1f},{part['price'].sum():.2f}\n"
        (tmp_path / f"{number}.csv").write_text(part.write_csv() + total)
        part.select(part.columns[:: -1 if number else 1]).write_parquet(tmp_path / f"{number}.parquet")
    shrink(1000)
    for pattern in ("*.csv", "*.parquet"):
        assert ds.fit(tmp_path / pattern, target="price").coefficients == pytest.approx(whole.coefficients)
    assert whole.predict(tmp_path / "*.parquet") == pytest.approx(whole.predict(table))
    (tmp_path / "3.csv").write_text("town,price\nAshby,3\n")
    with pytest.raises(ds.InputError, match=r"3\.csv lacks area"):
        ds.fit(tmp_path / "*.csv", target="price")


def test_a_file_that_changes_is_refused(sales, write, shrink):
    path = write(sales.write_csv())

    def append(*_):
        with open(path, "a") as file:
            file.write("1,2,Ashby,3,no,low,1,1,1\n")

    with pytest.raises(ds.InputError, match="changed while it was in use"):
        ds.fit(path, target="price", callback=append)
    shrink()
    with (
        pytest.raises(ds.InputError, match="changed while it was in use"),
        prepare(path, make_options(target="price"), append),
    ):
        pass


def test_a_full_disk_gets_one_message(sales, write, shrink, monkeypatch):
    class Full:
        tell = seek = close = lambda *_: 0

        def write(self, data):
            raise OSError(28, "No space left on device")

    shrink()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Full())
    with pytest.raises(ds.InputError, match=r"No space left on device.*TMPDIR"):
        ds.fit(write(sales.write_csv()), target="price")


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_rows_on_disk_are_the_rows_in_memory(kind, monkeypatch):
    monkeypatch.setattr(disk, "MIXED_VALUES", 500)
    y = np.arange(1000.0)
    block = Block(kind(np.column_stack([y, y % 3])), y, y + 1)
    with Shelf(memory=0) as shelf:
        rows = DiskRows([shelf.put_block(piece) for piece in block.split(130)])
        assert list(rows.reduce(lambda b: (b.weights @ b.X,))[0]) == list(block.weights @ block.X)
        assert (
            rows.sample(50, np.random.default_rng(1)).y == MemoryRows(block).sample(50, np.random.default_rng(1)).y
        ).all()
        batches = list(rows.batches(32, np.random.default_rng(1)))
    assert [len(batch.y) for batch in batches] == [32] * 31 + [8]
    assert sorted(stack(batches).y) == list(y)
    assert (stack(batches).X @ np.array([1, 0]) == stack(batches).y).all()
    assert all(np.ptp(batch.y) > 500 for batch in batches[:-1])  # sorted rows come out mixed


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"target": "price", "loss": "absolute"}, 1e-5),
        ({"target": "sold", "model": "svm"}, 1e-3),
        ({"target": "price", "model": "neural", "hidden": "4"}, 0.1),
        ({"model": "kmeans", "clusters": 3}, 1e-6),
    ],
)
def test_every_model_runs_on_rows_on_disk(ordered, write, shrink, options, tolerance):
    path = write(ordered.write_csv())
    small = ds.fit(path, features="area,age,town", **options)
    shrink(6000)
    large = ds.fit(path, features="area,age,town", **options)
    assert large.scores["loss"] == pytest.approx(small.scores["loss"], rel=tolerance)
