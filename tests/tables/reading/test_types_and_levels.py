"""A declared type is a fact, no level is merged or dropped on a guess, and `predict` reads as the fit did."""

import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

import downslope as ds

Y = [1.0, 5.0, 3.0, 1.5, 5.5, 3.5]  # 1.25, 5.25 and 3.25 for three levels in turn


def levels_of(labels, **options):
    model = ds.fit({"g": labels * 2, "y": np.arange(2.0 * len(labels)) ** 2}, "y", **options)
    return model.design.features[0].levels, " ".join(model.notes)


def workbook(path, columns, formats=None):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for position, (name, cells) in enumerate(columns.items(), 1):
            sheet.write(1, position, name)
            sheet.write_column(2, position, cells, book.add_format({"num_format": (formats or {}).get(name, "")}))
    return path


@pytest.mark.parametrize(
    "labels",
    [
        ["AA", "Aa", "aa"],
        ["kW", "MW", "mW"],
        ["AABB", "AABb", "AaBb", "aabb"],
        ["Ca", "K", "Na"],
        ["Found", "Missing", "Null"],
        ["1. Never Married", "2. Married", "2. Married"],
        ["1 Low", "2 High", "2 High"],
        ["02134", "10001", "94110"],
    ],
    ids=" ".join,
)
def test_levels_stay_as_they_are(write, labels):
    assert sorted(levels_of(labels)[0]) == sorted(set(labels))
    path = write(pl.DataFrame({"g": labels * 2, "y": np.arange(2.0 * len(labels)) ** 2}).write_csv())
    assert ds.fit(path, "y").predict({"g": labels}) == pytest.approx(
        ds.fit(path, "y", exact_levels="g").predict(path)[: len(labels)]
    )
    assert labels[0][0] == "0" or sorted(ds.fit(path, "g", l2=1).classes) == sorted(set(labels))


def test_spellings_of_a_word_merge_and_the_note_shows_them():
    levels, notes = levels_of(["Male", "Male", "male", "MALE", "Female"])
    assert levels == ["Female", "Male"] and "'Male', 'MALE', 'male'" in notes
    assert levels_of(["Low", "Low", "low", "Medium", "High"])[0] == ["High", "Low", "Medium"]
    assert levels_of(["Yes", "Yes", "YES", "No", "No", "no"])[0] == ["No", "Yes"]


def test_exact_levels():
    labels = ["Male", "male", "NA", "-", ""]
    assert levels_of(labels, exact_levels="g")[0] == ["-", "Male", "male", "NA"]
    assert "Taken as missing: g ('-', 'NA')" in levels_of([*labels, "other", "other"])[1]


def test_missing_is_a_level_even_beside_only_one_other():
    model = ds.fit({"pool": ["yes", "NA", "NA"] * 2, "y": Y}, "y", missing="fill")
    assert model.predict({"pool": [None, "yes"]}) == pytest.approx([4.25, 1.25])


def test_numeric_overrules_leading_zeros():
    assert list(ds.fit({"month": ["01", "02", "10"] * 2, "y": Y}, "y", numeric="month").coefficients) == ["month"]


def test_leading_zeros_far_down_a_file(write, shrink):
    shrink(500)
    model = ds.fit(write("g,y\n" + "94110,1\n10001,2\n" * 300 + "02134,4\n"), "y")
    assert model.design.features[0].levels == ["02134", "10001", "94110"]


def saved_ways(frame, folder):
    frame.to_parquet(folder / "table.parquet")
    return [frame, folder / "table.parquet"]


def test_a_declared_category_is_one_whatever_its_labels(tmp_path, write):
    frame = pd.DataFrame({"g": pd.Categorical([10, 20, 7] * 2), "y": Y})
    polars = [pl.DataFrame({"g": pl.Series(["10", "20", "7"] * 2, dtype=pl.Categorical), "y": Y})]
    for table in [*saved_ways(frame, tmp_path), pa.table(frame), dict(frame), *polars]:
        model = ds.fit(table, "y", save=tmp_path / "model.json")
        assert model.coefficients == pytest.approx({"g=10": -2, "g=20": 2})
        for new in (table, write("g\n10\n20\n7\n"), {"g": [10.0, 20.0, 7.0]}):
            assert ds.load(tmp_path / "model.json").predict(new)[:3] == pytest.approx([1.25, 5.25, 3.25])
        model = ds.fit(table, "g", l2=1e-3, save=tmp_path / "model.json")
        assert model.classes == [7, 10, 20]
        assert list(ds.load(tmp_path / "model.json").predict(table)) == [10, 20, 7] * 2


def test_a_declared_category_keeps_its_order_and_every_label(tmp_path):
    order = ["unused", "small", "Small", "NA"]
    frame = pd.DataFrame({"g": pd.Categorical(["NA", "small", "Small"] * 2, order, ordered=True), "y": Y})
    enum = pl.DataFrame({"g": pl.Series(list(frame.g), dtype=pl.Enum(order)), "y": Y})
    enum.write_parquet(tmp_path / "enum.parquet")
    for table in [*saved_ways(frame, tmp_path), pa.table(frame), enum, tmp_path / "enum.parquet"]:
        assert ds.fit(table, "y").coefficients == pytest.approx({"g=Small": -2, "g=NA": -4})


@pytest.mark.parametrize("pattern", ["", "*", "**/*.parquet"])
def test_folders_bring_their_columns(tmp_path, pattern):
    x = np.arange(8.0)
    frame = pd.DataFrame({"x": x, "region": ["a b"] * 4 + ["c/d"] * 4, "y": 2 * x - 30 * (x > 3)})
    frame.to_parquet(tmp_path / "sales", partition_cols=["region"])
    (tmp_path / "sales" / "_SUCCESS").touch() if not pattern else None
    model = ds.fit(tmp_path / "sales" / pattern, "y")
    assert model.coefficients == pytest.approx({"x": 2, "region=c/d": -30})
    assert model.predict(tmp_path / "sales") == pytest.approx(frame.y.to_numpy(), abs=1e-9)


def test_times_and_durations_count_days(tmp_path, write):
    hours, y = [2, 5, 11, 23], [2.0, 5, 11, 23]
    tables = [
        *saved_ways(pd.DataFrame({"t": [datetime.time(h) for h in hours], "y": y}), tmp_path),
        pd.DataFrame({"t": pd.to_timedelta(hours, "h"), "y": y}),
        workbook(tmp_path / "a.xlsx", {"t": [h / 24 for h in hours], "y": y}, {"t": "hh:mm"}),
        workbook(
            tmp_path / "b.xlsx", {"t": [30 * h / 24 for h in hours], "y": [30 * h for h in y]}, {"t": "[h]:mm:ss"}
        ),
        write("t,y\n2:00:00 AM,2\n05:00:00,5\n0 days 11:00:00,11\n11:00:00 pm,23\n"),
    ]
    for table in tables:
        model = ds.fit(table, "y")
        assert (model.coefficients["t"], model.intercept) == pytest.approx((24, 0), abs=1e-9)
        assert all(model.predict(other) == pytest.approx(y) for other in tables[:4])


def test_periods_are_dates(tmp_path):
    frame = pd.DataFrame({"month": pd.period_range("1970-01", periods=3, freq="M"), "y": [0, 31, 59]})
    for table in saved_ways(frame, tmp_path):
        assert ds.fit(table, "y").predict({"month": ["1970-04-01"]}) == pytest.approx([90])


def test_a_code_for_missing_in_single_precision():
    table = {"x": np.array([1, 2, 4, -999.9], np.float32), "y": [2, 4, 8, 1]}
    model = ds.fit(table, "y", na=-999.9)
    assert model.coefficients == pytest.approx({"x": 2}) and "'-999.9'" in model.notes[0]


def test_merged_cells_are_filled_down(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B1:C1", "A title")
        sheet.write_row("B2", ["group", "y"])
        sheet.merge_range("B3:B5", "north")
        sheet.merge_range("B6:B8", "south")
        sheet.write_column("C3", [1, 2, 6, 4, 5, 9])
    assert ds.fit(tmp_path / "book.xlsx", "y").coefficients == pytest.approx({"group=south": 3})


@pytest.mark.parametrize("stored", ["", 0])
def test_a_formula_with_no_result_asks_for_a_calculation(tmp_path, stored):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["x", "z", "y"])
        for row in range(1, 5):
            sheet.write_row(row, 0, [row, None, row**2])
            sheet.write_formula(row, 1, f"=A{row + 1}^3", None, stored)
    with pytest.raises(ds.InputError, match=r"z holds a formula.*row 2 of .*recalculate"):
        ds.fit(tmp_path / "book.xlsx", "y")
    assert ds.fit(tmp_path / "book.xlsx", "y", ignore="z").rows == 4


def test_a_percentage_is_the_same_in_text_and_in_a_sheet(tmp_path, write):
    y, shares = [52.3, 7, 0.5, 140], [0.523, 0.07, 0.005, 1.4]
    text = write("share,y\n" + "".join(f"{value}%,{value}\n" for value in y))
    sheet = workbook(tmp_path / "book.xlsx", {"share": shares, "y": y}, {"share": "0.0%"})
    for fitted in (text, sheet):
        model = ds.fit(fitted, "y")
        assert model.predict(text) == pytest.approx(y) == model.predict(sheet)
        with pytest.raises(ds.InputError, match='percent="fraction"'):
            model.predict({"share": shares})
        assert model.predict({"share": shares}, percent="fraction") == pytest.approx(y)
    model = ds.fit({"share": shares[:3], "y": y[:3]}, "y")
    with pytest.raises(ds.InputError, match='percent="fraction"'):
        model.predict(text)
    assert model.predict(sheet, percent="fraction") == pytest.approx(y)


def test_another_file_never_changes_a_numbers_scale(write):
    model = ds.fit(write("x;z;y\n12.000;0,5;12\n7.500;1,5;7,5\n900;2,5;0,9\n"), "y", features="x")
    with pytest.warns(UserWarning, match="as 3000"):
        assert model.predict(write("x;z\n3.000;1\n")) == pytest.approx([3])
    for text in ("x\tz\n3.000\t1\n", "x;z\n3.000;1.5\n", "x\n3.000\n"):
        with pytest.raises(ds.InputError, match="decimal="):
            model.predict(write(text))
        assert model.predict(write(text), decimal=",") == pytest.approx([3])


def test_two_digit_years_that_may_lie_in_either_century():
    table = {"born": ["1/15/40", "1/15/60", "1/15/99"], "y": [1940, 1960, 1999]}
    with pytest.raises(ds.InputError, match=r"'1/15/40' on row 1.*first_year="):
        ds.fit(table, "y")
    assert ds.fit(table, "y", first_year=1930).predict({"born": ["1/15/35"]}) == pytest.approx([1935], abs=0.01)


@pytest.mark.parametrize(("encoding", "labels"), [("cp1251", ["Омск", "Томск"]), ("cp932", ["オオサカ", "キョウト"])])
def test_another_encoding(write, encoding, labels):
    path = write("g,y\n" + "{0},1\n{1},3\n{0},2\n{1},4\n".format(*labels), encoding=encoding)
    assert "as cp1252" in ds.fit(path, "y").notes[0]
    model = ds.fit(path, "y", encoding=encoding)
    assert (model.design.features[0].levels, model.notes) == (labels, [])
    assert model.predict(path) == pytest.approx([1.5, 3.5] * 2)
    for wrong in ("utf-8", "klingon", "zip"):
        with pytest.raises(ds.InputError, match="`encoding`"):
            ds.fit(path, "y", encoding=wrong)


def test_a_first_cell_that_looks_like_another_kind_of_file(write):
    assert ds.fit(write("PAR1,y\nx^2,1\nx^3,2\nx^2,1.5\nx^3,4\n"), "y").coefficients == pytest.approx(
        {"PAR1=x^3": 1.75}
    )


def test_notes_are_few(write):
    rows = [f"{x} kg,{x * x} cm,{g},{g},1,2,{x % 3}" for x, g in enumerate(["Male", "male", "Female"] * 2)]
    path = write("\n".join(["a,b,c,d,e,e,y", *rows]))
    assert ds.fit(path, "y", features="a,b").notes == ["Read as numbers, without the unit: a (kg) and b (cm)."]


def test_a_model_of_version_1_reads_as_it_did(tmp_path):
    saved = json.loads((Path(__file__).parents[1] / "storage" / "saved" / "linear.json").read_text()) | {
        "checksum": None
    }
    saved["design"]["features"][2]["levels"] = ["AA", "BB", "CC"]
    (tmp_path / "model.json").write_text(json.dumps(saved))
    old = ds.load(tmp_path / "model.json")
    old.save(tmp_path / "model.json")
    expected = old.predict({"area": [0.5] * 2, "age": [1] * 2, "town": ["BB", "CC"]})
    cells = {"area": [0.5] * 2, "age": [1] * 2, "town": ["bb", "Missing"]}
    for model in (old, ds.load(tmp_path / "model.json")):
        assert model.predict(workbook(tmp_path / "book.xlsx", cells, {"area": "0%"})) == pytest.approx(expected)


def test_a_declared_category_can_be_read_as_numbers():
    frame = pd.DataFrame({"dose": pd.Categorical([10, 20, 7]), "y": [20, 40, 14]})
    model = ds.fit(frame, "y", numeric="dose")
    assert model.coefficients == pytest.approx({"dose": 2})
    assert model.predict(frame) == pytest.approx([20, 40, 14])
