"""Tables as other programs save them: each is read rightly, or refused with the cause and a way in."""

import datetime
import decimal
import gzip
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import downslope as ds

X = np.arange(24.0) * 7 % 11
FRAME = pd.DataFrame({"x": X, "y": 10 + 2 * X})
SLOPE = pytest.approx({"x": 2})


def days(*date):
    return (datetime.datetime(*date) - datetime.datetime(1970, 1, 1)).total_seconds() / 86400


# A saved index


@pytest.mark.parametrize("name", [None, "__null_dask_index__", "visit"])
def test_an_index_in_the_metadata_is_no_feature(tmp_path, name):
    frame = FRAME.set_axis(pd.Index(np.arange(24) ** 2 % 9, name=name))
    frame.to_parquet(tmp_path / "table.parquet")
    arrow = pa.table(frame)
    for table in (tmp_path / "table.parquet", arrow, arrow.to_reader(), arrow.to_batches()[0]):
        assert ds.fit(table, "y").coefficients == SLOPE
    assert name == "visit" or ds.fit(pl.from_arrow(arrow), "y").coefficients == SLOPE


@pytest.mark.parametrize("name", ["__index_level_0__", "visit"])
def test_an_index_is_read_for_whoever_names_it(name):
    table = pa.table(FRAME.set_index("x").rename_axis(name if name == "visit" else None))
    model = ds.fit(table, "y", features=name)
    assert model.predict(table) == pytest.approx(FRAME.y.to_numpy())


def test_an_index_that_starts_again_in_text_is_no_feature(write):
    path = write(pd.concat([FRAME, FRAME[3:]]).to_csv())
    assert ds.fit(path, "y").coefficients == SLOPE
    assert ds.fit(pd.read_csv(path), "y").coefficients == SLOPE
    years = FRAME.set_axis(1990 + np.arange(24) % 8).to_csv()
    assert list(ds.fit(write(years), "y").coefficients) == ["column_1", "x"]


def test_an_arrow_stream_can_be_read_twice():
    table = pa.table({"share": ["0.5", "0.25", "75%", "0.1"], "y": [1, 2, 3, 5]})
    assert ds.fit(table.to_reader(), "y", percent="fraction").rows == 4


# A second header

ANSWERS = [f"{700 + i},{'Yes' if i % 3 else 'No'},{'Cat' if i % 5 < 2 else 'Dog'}" for i in range(30)]


@pytest.mark.parametrize("second", [",Response,Response", "Respondent,Agree?,Pick one"])
def test_a_second_header_is_skipped(write, tmp_path, second):
    path = write("\n".join(["id,likes,pet", second, *ANSWERS]))
    pl.read_csv(path).write_excel(tmp_path / "book.xlsx")
    for table in (path, pd.read_csv(path), tmp_path / "book.xlsx"):
        model = ds.fit(table, "likes", features="pet")
        assert (model.classes, list(model.coefficients), model.rows) == (["No", "Yes"], ["pet=Dog"], 30)
        assert model.score(table)["loss"] == pytest.approx(model.scores["loss"])


def test_a_second_header_among_words_alone_is_asked_about(write):
    path = write("\n".join(["likes,pet", "Response,Response", *(row[4:] for row in ANSWERS)]))
    with pytest.raises(ds.InputError, match=r'skip_lines="2" .*keep_lines="2"'):
        ds.fit(path, "likes")
    assert ds.fit(path, "likes", skip_lines=2).classes == ["No", "Yes"]
    model = ds.fit(path, "likes", keep_lines=2, l2=1)
    assert model.rows == len(model.predict(path)) == 31
    assert model.score(path)["loss"] == pytest.approx(model.scores["loss"])


@pytest.mark.parametrize("first", ["699,Maybe,Fish", ",Yes,Cat", ",Yes,Fish"])
def test_an_unusual_first_respondent_is_data(write, first):
    assert ds.fit(write("\n".join(["id,likes,pet", first, *ANSWERS])), "likes", features="pet", l2=1).rows == 31


# Quotes, hashes and carriage returns


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize("closing", [5, 20])
def test_stray_quotes_swallow_no_rows(write, shrink, separator, position, closing):
    remarks = {4: '"so it begins', closing: 'and so it ends"'}
    rows = [["x", "y"], *([f"{x:g}", f"{y:g}"] for x, y in FRAME.to_numpy())]
    for line, row in enumerate(rows):
        row.insert(position, remarks.get(line, "fine") if line else "remark")
    path = write("".join(separator.join(row) + "\n" for row in rows))
    model = ds.fit(path, "y", features="x")
    assert (model.rows, model.coefficients, len(model.notes)) == (24, SLOPE, 1)
    assert ds.fit(path, "y", features="x", skip_lines=5).rows == 23
    shrink(100)
    assert model.predict(path) == pytest.approx(FRAME.y.to_numpy())


def test_prose_of_several_lines_stays_one_cell(write):
    frame = FRAME.assign(letter=["Dear Ann,\nwell, yes, thanks\nall the best, and more, Bo", "one\ntwo"] * 12)
    assert ds.fit(write(frame.to_csv(index=False)), "y", features="x").rows == 24


@pytest.mark.parametrize("text", ["#tbt", "#1 fan", "# of the day", "one\rtwo", "#tag\rmore"])
@pytest.mark.parametrize("order", [["text", "x", "y", "more"], ["x", "y", "more", "text"]])
def test_what_pandas_writes_unquoted_is_data(write, text, order):
    frame = FRAME.assign(text=["plain", "plain", text] * 8, more=["one line"] * 5 + ["two\nlines"] * 19)
    model = ds.fit(write(frame[order].to_csv(index=False, lineterminator="\n")), "y", features="x")
    assert (model.rows, model.coefficients) == (24, SLOPE)


def test_a_row_of_numbers_behind_a_hash_is_asked_about(write):
    with pytest.raises(ds.InputError, match='skip_lines="3" '):
        ds.fit(write("n,x,y\n1,1,12\n#2,2,99\n3,4,18\n4,7,24\n"), "y", features="x")


def test_mixed_line_endings_still_end_lines(write):
    lines = FRAME.to_csv(index=False).splitlines()
    text = "".join(line + ("\r" if i % 5 == 2 else "\n") for i, line in enumerate(lines))
    assert ds.fit(write(text), "y").rows == 24


# Padding


@pytest.mark.parametrize("header_row", [None, 14])
@pytest.mark.parametrize("padding", ["0:00:00", "0:00:00\t\t", "{}:00:00", "-"])
def test_padding_below_a_table_does_not_hide_it(write, padding, header_row):
    preamble = ["Software Version\t3.11", "", "Date\t5/14/2024", "Time\t10:32:11 AM", "Reader Type:\tModel 7", ""]
    preamble += ["Procedure Details", "Plate Type\t96 WELL PLATE", "Start Kinetic\tRuntime 52:00:00, Interval 0:10:00"]
    preamble += ["End Kinetic", "", "600", ""]
    rows = [f"{i // 6}:{i % 6}0:00\t{x:g}\t{y:g}" for i, (x, y) in enumerate(FRAME.to_numpy())]
    lines = [*preamble, "Time\tx\ty", *rows, *(padding.format(hour) for hour in range(4, 300))]
    model = ds.fit(write("\n".join(lines)), "y", features="x", header_row=header_row)
    assert (model.rows, model.coefficients) == (24, SLOPE)


# Dates


@pytest.mark.parametrize(
    "form", ["{y} Q{q}", "{y}Q{q}", "{y}-q{q}", "Q{q} {y}", "Q{q}/{y}", "{q}Q{y}", "{y}M{m:02}", "{y} {date:%b}"]
)
def test_quarters_and_months_count_from_their_first_day(form):
    starts = [datetime.date(year, month, 1) for year in (1999, 2000) for month in (1, 4, 7, 10)]
    cells = [form.format(y=date.year, q=date.month // 3 + 1, m=date.month, date=date) for date in starts]
    model = ds.fit({"period": cells, "y": [days(date.year, date.month, 1) for date in starts]}, "y")
    assert model.predict({"period": ["2001-02-03"]}) == pytest.approx([days(2001, 2, 3)])


@pytest.mark.parametrize(
    "zone", ["(-07:00)", " (UTC-07:00)", " UTC-7", " GMT-0700 (Pacific Daylight Time)", "-07:00[America/Phoenix]"]
)
def test_spellings_of_a_zone(zone):
    hours = np.array([1, 2, 4, 9])
    table = {"sent": [f"06/16/2022 0{hour}:00:00 PM{zone}" for hour in hours], "y": hours}
    assert ds.fit(table, "y").predict({"sent": ["2022-06-16 22:00"]}) == pytest.approx([3])
    model = ds.fit(table, formula="y ~ 0 + I(hour(sent))")
    assert model.coefficients == pytest.approx({"I(hour(sent))": hours @ (hours + 12) / ((hours + 12) ** 2).sum()})


# Numbers


def test_flagged_numbers_are_kept_by_the_option_that_the_message_gives(write, tmp_path):
    path = write("x,y\n1,12\n2 b,14\n4,18 p\n7*,24\n9 (b),28\n: c,5\n3 bp,16\n5,20\n6,22\n")
    with pytest.raises(ds.InputError, match=r'flags="\*,b,bp,c,p" ') as caught:
        ds.fit(path, "y")
    assert "na=" not in str(caught.value)
    model = ds.fit(path, "y", flags="b,c,p,*", save=tmp_path / "model.json")
    assert (model.rows, model.coefficients) == (8, SLOPE)
    assert ds.load(tmp_path / "model.json").predict({"x": ["8 p", "0"]}) == pytest.approx([26, 10])


def test_a_unit_is_not_offered_as_a_flag(write):
    with pytest.raises(ds.InputError) as caught:
        ds.fit(write("x,y\n1,12\n2 kg,14\n4,18\n"), "y")
    assert "flags=" not in str(caught.value)
    with pytest.raises(ds.InputError, match="`flags`"):
        ds.fit(FRAME, "y", flags="0")


def test_points_that_must_group_thousands_are_asked_about(write):
    path = write("x\ty\n900\t9\n1.200\t12\n2.500\t25\n")
    with pytest.raises(ds.InputError, match="decimal="):
        ds.fit(path, "y")
    assert ds.fit(path, "y", decimal=",").coefficients == pytest.approx({"x": 0.01})
    assert ds.fit(write("x\ty\n9.000\t90\n1.200\t12\n2.500\t25\n"), "y").coefficients == pytest.approx({"x": 10})


# Other formats


def stata(version):
    FRAME.to_stata(file := io.BytesIO(), version=version)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "reader"),
    [
        (stata(114), "read_stata"),
        (stata(118), "read_stata"),
        (b"$FL2@(#) IBM SPSS STATISTICS" + bytes(200), "read_spss"),
        (bytes(12) + b"\xc2\xea\x81\x60\xb3\x14\x11\xcf" + bytes(200), "read_sas"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!" + b"0" * 32, "read_sas"),
        (gzip.compress(b"X\n\x00\x00\x00\x03" + bytes(50)), "read_r"),
        (pl.DataFrame({"y": [1]}).write_ipc(None).getvalue(), "read_ipc"),
        (FRAME.to_html().encode(), "read_html"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_named_with_its_way_in(write, content, reader):
    with pytest.raises(ds.InputError, match=reader):
        ds.fit(write(content), "y")


def arrow_and_parquet(column, folder):
    table = pa.table(FRAME.assign(kind=pd.Categorical([3, 5] * 12))).append_column("other", column)
    pq.write_table(table, folder / "table.parquet")
    return [table, folder / "table.parquet"]


def test_an_offset_that_is_no_whole_hour(tmp_path, capfd):
    instants = pa.array((X * 3600).astype(int)).cast(pa.timestamp("s", "+05:30"))
    for table in arrow_and_parquet(instants, tmp_path):
        model = ds.fit(table, "y", features="other,kind")
        assert model.coefficients == pytest.approx({"other": 48, "kind=5": 0}, abs=1e-9)
        assert model.intercept == pytest.approx(10)
        assert ds.fit(table, formula="y ~ I(hour(other))").intercept == pytest.approx(0, abs=1.01)  # 5:30 at x = 0
    assert not capfd.readouterr().err


def test_wide_decimals(tmp_path, capfd):
    wide = pa.decimal256(60, 2)
    for table in arrow_and_parquet(pa.array([decimal.Decimal(x) / 4 for x in X], wide), tmp_path):
        assert ds.fit(table, "y", features="other").coefficients == pytest.approx({"other": 8})
    for table in arrow_and_parquet(pa.array([[decimal.Decimal(1)]] * 24, pa.list_(wide)), tmp_path):
        assert ds.fit(table, "y", ignore="kind").coefficients == SLOPE
    assert not capfd.readouterr().err


def test_other_arrow_types_are_read_or_left_out():
    encoded = pa.RunEndEncodedArray.from_arrays(range(1, 25), X)
    intervals = pa.array([(1, 2, 3)] * 24, pa.month_day_nano_interval())
    assert ds.fit(pa.table({"x": encoded, "wait": intervals, "y": FRAME.y}), "y").coefficients == SLOPE


# A fork

FORKING = """
import multiprocessing, sys
import downslope as ds
from downslope.tables.reading import forking

def rows(table):
    try:
        return ds.fit(table, "y").rows
    except ds.InputError as error:
        return "spawn" if "spawn" in str(error) else str(error)

forking.PATIENCE = 0.5
tables = [{"x": [1.0, 2, 4], "y": [1.0, 3, 4]}, {"x": ["1,5", "2,5", "4"], "y": [1.0, 3, 4]}, sys.argv[1]]
for _ in ("before Polars has started its threads", "and after"):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(*pool.map(rows, tables))
    rows(sys.argv[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks workers")
def test_a_forked_worker_reads_or_says_to_use_spawn(write):
    command = [sys.executable, "-c", FORKING, write(FRAME.to_csv(index=False))]
    before, after = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout.splitlines()
    assert before == "3 3 24"
    numbers, texts, file = after.split()
    assert numbers == "3" and texts in ("3", "spawn") and file in ("24", "spawn")
