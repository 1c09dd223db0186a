"""Each way of saving a table gives the values of the clean one, or a message that names the cause."""

import csv
import datetime
import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from downslope.errors import InputError
from downslope.options.reading import Reading
from downslope.rows.disk import Shelf
from downslope.tables.reading.request import Request
from downslope.tables.reading.sources import Source
from downslope.tables.reading.table import read_table


def read(source, wanted=(), categorical=(), **reading):
    """The rows of data by column: numbers, levels, and None for what is missing."""
    with Source(source, Reading(**reading), list(wanted)) as opened, Shelf() as shelf:
        table = read_table(opened, shelf, lambda names: Request(names.all, categorical=list(categorical)))
        table.refuse_strays(list(table.columns))
        result = {}
        for name, column in table.columns.items():
            if table.parts and name in table.parts[0].values and column.kind != "empty":
                values = np.concatenate([part.column(name)[part.is_data()] for part in table.parts]).tolist()
                result[name] = [None if v != v else column.levels[int(v)] if column.levels else v for v in values]
        return result


def column(write, cells, separator=",", name="x", **reading):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["n", name], *([i % 2, cell] for i, cell in enumerate(cells))])
    return read(write(text.getvalue()), **reading)[name]


def days(*date):
    return (datetime.datetime(*date) - datetime.datetime(1970, 1, 1)).total_seconds() / 86400


CLEAN = {
    "town": ["Köln", "Orléans", "Köln", "Orléans", "Köln", "Köln"],
    "area": [10.5, 22.25, 31.0, 47.5, 52.0, 68.75],
    "price": [120.0, 250.0, 310.0, 480.0, 505.0, 700.0],
}
ROWS = [f"{town},{area},{price:.0f}" for town, area, price in zip(*CLEAN.values(), strict=True)]
HEADER, BODY = "town,area,price\n", "\n".join(ROWS) + "\n"
TEXT = HEADER + BODY
SPELLINGS = {
    "semicolons and decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "tabs": TEXT.replace(",", "\t"),
    "doubled tabs": TEXT.replace(",", "\t").replace("31.0", "\t31.0"),
    "bars": TEXT.replace(",", " | "),
    "spaces": TEXT.replace(",", "   ").replace("\n", "\n  "),
    "spaces after commas": TEXT.replace(",", ", "),
    "quotes": '"' + TEXT.replace(",", '","').replace("\n", '"\n"')[:-1],
    "windows": TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "no last newline": TEXT.strip(),
    "byte order mark": "\ufeff" + TEXT,
    "trailing separators": TEXT.replace("\n", ",,\n"),
    "trailing separators below the header only": HEADER + BODY.replace("\n", ",\n"),
    "blank rows": "\n" + TEXT.replace("310\n", "310\n\n  \n,,\n") + ",,\n\n",
    "titles": "Sales, by town\nExported,2024-05-01\n\n" + TEXT,
    "details that name the target": "Target,price,\nRows,6,\n\n" + TEXT,
    "padded title": "Sales,,\n,,\n" + TEXT,
    "excel's hint": "sep=;\n" + TEXT.replace(",", ";"),
    "group names": "where,measures,\n" + TEXT,
    "units": HEADER + ",m²,EUR\n" + BODY,
    "few units": HEADER + "-,-,$\n" + BODY,
    "stacked tables": TEXT.replace("310\n", "310\n\nSecond quarter,,\n" + HEADER),
    "total": TEXT + "Total,232,2365\n",
    "total of another column": TEXT + "TOTAL:,,\n",
    "unlabelled total": TEXT + ",232,2365\n",
    "total in another language": TEXT + "Yhteensä,38.67,2365\n",
    "total, average and footnote": TEXT + "Total,232,2365\nAverage,38.67,394.2\n\nSource: made up\n",
    "subtotals": TEXT.replace("310\n", "310\nNorth total,63.75,680\n") + "South total,168.25,1685\nTotal,232,2365\n",
    "total on top": HEADER + "Total,232,2365\n" + BODY,
    "a long preamble": "# Checked, and fine\n" * 300 + TEXT,
    "thousands as a unit": HEADER + ",m²,$000\n" + BODY,
    "footnotes that hold the separator": TEXT + "\nSource: Census, 2024, 7\nNote: a, b, c, d, e",
    "case and spaces in levels": TEXT.replace("Köln,31", " KÖLN ,31").replace("Köln,52", "Ko\u0308ln,52"),
}


@pytest.mark.parametrize("wanted", [[], ["price"]])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_layouts(write, spelling, wanted):
    assert read(write(SPELLINGS[spelling]), wanted) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_encodings_and_gzip(write, encoding):
    assert read(write(TEXT, encoding=encoding)) == CLEAN
    assert read(write(gzip.compress(TEXT.encode(encoding)))) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_piece_may_end_inside_a_character(write, shrink, encoding):
    for piece in range(200, 204):
        shrink(piece)
        assert read(write("n,x\r\n" + "1,𠮷é\r\n" * 60, encoding=encoding))["x"] == ["𠮷é"] * 60


def test_other_kinds_of_table(write, tmp_path):
    frame = pl.DataFrame(CLEAN)
    frame.write_parquet(tmp_path / "table.parquet")
    lines = write("\n".join(map(json.dumps, frame.to_dicts())), "table.jsonl")
    streams = [io.StringIO(TEXT), io.BytesIO(TEXT.encode())]
    for table in [
        tmp_path / "table.parquet",
        lines,
        frame,
        frame.lazy(),
        frame.to_arrow(),
        pd.DataFrame(CLEAN),
        *streams,
    ]:
        assert read(table) == CLEAN


def test_typed_columns_of_a_data_frame():
    frame = pd.DataFrame(
        {
            0: pd.array([1, None, 3], dtype="Int64"),
            "when": pd.to_datetime(["1970-01-02 12:00", None, "1970-01-05 00:00"]),
            "zoned": pd.to_datetime(["1970-01-02 12:00"] * 3).tz_localize("Etc/GMT-6"),
            "flag": [True, False, True],
            "mixed": [1, "2.5", None],
            "kind": pd.Categorical(["a", "b", "a"]),
        }
    )
    expected = [[1, None, 3], [1.5, None, 4], [1.25] * 3, [1, 0, 1], [1, 2.5, None], ["a", "b", "a"]]
    assert list(read(frame).values()) == expected
    assert list(read(pl.from_pandas(frame.drop(columns=[0, "mixed"]))).values()) == expected[1:4] + expected[5:]


def test_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Cover").write("A1", "Annual report")
        sheet, date = book.add_worksheet("Data"), book.add_format({"num_format": "dd/mm/yyyy"})
        sheet.write("B1", "A title")
        sheet.write_row("B3", ["tiny", "day", "ok"])
        for row, value in enumerate([1.2345678901234e-12, 1.234, 2.345], 3):
            sheet.write_row(row, 1, [value, datetime.date(2024, 2, row), row > 3])
            sheet.write_datetime(row, 2, datetime.datetime(2024, 2, row), date)
        other = book.add_worksheet("Other")
        for row, cells in enumerate([["a", "b"], [1, 2], [3, "many"], [5, 6]]):
            other.write_row(row, 0, cells)
    expected = {
        "tiny": [1.2345678901234e-12, 1.234, 2.345],
        "day": [days(2024, 2, d) for d in (3, 4, 5)],
        "ok": [0, 1, 1],
    }
    assert read(tmp_path / "book.xlsx") == expected
    with pytest.raises(InputError, match="b holds 'many' on row 3"):
        read(tmp_path / "book.xlsx", sheet="other")
    with pytest.raises(InputError, match=r"no sheet 'Sales'.*'Data'"):
        read(tmp_path / "book.xlsx", sheet="Sales")


def test_text_in_a_sheet_may_have_points_between_thousands(tmp_path):
    pl.DataFrame({"n": [1.234, 2.345], "x": ["1.234", "2.500"]}).write_excel(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match=r"x holds '1.234'.*decimal="):
        read(tmp_path / "book.xlsx")
    assert read(tmp_path / "book.xlsx", decimal=",") == {"n": [1.234, 2.345], "x": [1234, 2500]}


def test_a_workbook_with_a_cell_in_the_far_corner_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "x")
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="row 1,048,576 and column 16,384"):
        read(tmp_path / "book.xlsx")


def test_the_sheet_that_holds_the_names_asked_for_is_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        pl.DataFrame({"field": list(CLEAN), "meaning": ["where", "how big", "how dear"]}).write_excel(book, "Key")
        pl.DataFrame(CLEAN).write_excel(book, "Data")
    assert read(tmp_path / "book.xlsx", ["price"]) == CLEAN


def test_a_zip_archive_is_no_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "sales.zip", "w") as archive:
        archive.writestr("sales.csv", TEXT)
    with pytest.raises(InputError, match=r"zip archive of sales\.csv"):
        read(tmp_path / "sales.zip")


def test_a_pandas_index_in_parquet_is_no_column(tmp_path):
    pd.DataFrame(CLEAN, index=[5, 3, 9, 1, 0, 7]).to_parquet(tmp_path / "table.parquet")
    assert read(tmp_path / "table.parquet") == CLEAN


def test_a_date_as_a_whole_number_reads_the_same_from_a_data_frame():
    assert read(pl.DataFrame({"date": [20240131, 20240201]})) == {"date": [days(2024, 1, 31), days(2024, 2, 1)]}


@pytest.mark.parametrize("wanted", [[], ["price"]])
def test_a_header_that_leaves_out_the_rows_names(write, wanted):
    frame = pd.DataFrame(CLEAN, index=list("123456"))
    quoted = [frame.to_csv(sep=sep, index_label=False, quoting=csv.QUOTE_NONNUMERIC) for sep in " ,"]
    for text in [*quoted, frame.to_string()]:
        assert read(write(text), wanted) == {"column_1": [1, 2, 3, 4, 5, 6], **CLEAN}
    for separator in "\t;,":
        path = write(frame.to_csv(sep=separator, index_label=False))
        with pytest.raises(InputError, match=r"4 cells on line 2 of .*table\.csv.*row_names=True"):
            read(path, wanted)
        assert read(path, wanted, row_names=True)["price"] == read(path, row_names=False)["column_4"] == CLEAN["price"]


def test_a_header_far_down(write):
    assert read(write("Sensor: fine\n" * 300 + TEXT), ["price"]) == CLEAN
    assert read(write('"Sales\n' + TEXT), header_row=2) == CLEAN


@pytest.mark.parametrize("wanted", [[], ["x"]])
def test_a_decimal_comma_is_no_separator_even_among_words(write, wanted):
    assert read(write("x;a;b;c\n" + "1,5;p;q;r\n2,25;s;t;u\n" * 20), wanted)["x"] == [1.5, 2.25] * 20


def test_rows_that_start_like_a_footnote_are_kept(write):
    assert read(write("text,y\nfine,1\nNote: late,2\nfine,3\nNote: late,4\n"))["y"] == [1, 2, 3, 4]


def test_a_name_asked_for_makes_no_header_of_a_row_of_data(write):
    rows = "4.1,0,7\n2.2,3,5\n6.5,2,8\n"
    assert read(write("5.3,1,4\n" + rows), ["1"])["column_2"] == [1, 0, 3, 2]
    assert list(read(write("5,10,20\n" + rows), ["20"])) == ["5", "10", "20"]


def test_headers_that_are_absent_or_numbers(write):
    assert read(write(BODY)) == dict(zip(["column_1", "column_2", "column_3"], CLEAN.values(), strict=True))
    assert list(read(write("town,2019,2020\n" + BODY))) == ["town", "2019", "2020"]
    assert list(read(write("town,5,10\n" + BODY), header_row=1)) == ["town", "5", "10"]
    assert read(write("1,2,3\n4,5,6\n7,8,10\n"))["column_1"] == [1, 4, 7]
    assert read(write("living area\n1,5\n\n2,25\n")) == {"living area": [1.5, None, 2.25]}
    assert read(write("x,y\n1,2\n3,4\n")) == {"x": [1, 3], "y": [2, 4]}


@pytest.mark.parametrize(
    "text",
    [
        "brand,litres\nShell,40\nTotal,35\nEsso,52\nShell,47\nTotal,61\nEsso,30\nTotal,44\n",
        "film,gross\nA,40\nA,35\nA,52\nA,47\nTotal Recall,61\n",
        "rating,score\npoor,1\ngood,5\naverage,3\ngood,4\npoor,2\naverage,3\n",
        "n,seconds\n" + "".join(f"{2**k},{3 * 2**k}\n" for k in range(25)),
        "x,y\n1,2\n2,4\n3,6\n6,12\n",
        "x,y\n1,7\n0,3\n2,9\n1,4\n1,5\n5,6\n",
        "x,y,z\n3,1.5,4\n2,0.2,1\n9,3.1,4\n4,2.2,2\n7,0.4,5\n25,1.9,3\n",
        "x,y\n1,2.1\n2,4.2\n3,5.9\n6,12.2\n",
        "x,y\n1,0\n0,1\n0,0\n1,1\n2,2\n",
        "rating,x,y\naverage,2,5\ngood,4,1\npoor,3,3\naverage,3,3\n",
        "x,weight\n" + "2,1\n3,1\n" * 50 + "4,100\n",
    ],
)
def test_data_that_only_looks_like_a_total_is_kept(write, text):
    assert len(list(read(write(text)).values())[-1]) == text.count("\n") - 1


def test_a_last_row_that_may_add_up_by_chance_is_asked_about(write):
    rows = "1,2\n2,1\n1,1\n2,3\n"
    with pytest.raises(InputError, match=r'In x and y, line 6 of .* holds the sum.*skip_lines="6".*keep_lines="6"'):
        read(write(f"x,y\n{rows}6,7\n"))
    assert read(write(f"x,y\n{rows}Total,7\n"))["y"] == [2, 1, 1, 3]
    assert read(write(f"x,y\n{rows}6,7\n"), skip_lines=6)["y"] == [2, 1, 1, 3]
    assert read(write(f"x,y\n{rows}6,7\n"), keep_lines=6)["y"] == [2, 1, 1, 3, 7]


def test_sums_that_chance_cannot_give_need_no_label(write):
    rows = "12.31,-4.17\n7.52,9.05\n9.99,-1.44\n"
    assert read(write(f"x,y\n{rows}29.82,3.44\n")) == read(write(f"x,y\n{rows}"))


def test_a_label_in_a_column_of_numbers_marks_a_total(write):
    assert read(write("year,sales\n2020,5\n2021,7\n2022,4\nTotal,16\n")) == {
        "year": [2020, 2021, 2022],
        "sales": [5, 7, 4],
    }


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "12", "1.000"], [1234.5, 12, 1000]),
        (["1\u00a0234,5", "1 000", "0,5"], [1234.5, 1000, 0.5]),
        (["1'234.50", "12,34,567"], [1234.5, 1234567]),
        (["$1,200 ", "-$5", "$-6", "($300.50)", "$ (7)", "$ -", "0"], [1200, -5, -6, -300.5, -7, 0, 0]),
        (["12,5 €", "7 €", "3-"], [12.5, 7, -3]),
        (["12,-", "1.200,-- €", "7,50"], [12, 1200, 7.5]),
        (["CHF 1'200.-", "CHF 7.50"], [1200, 7.5]),
        (["$900/mo", "$1,100/mo"], [900, 1100]),
        (["\u200e12", "13\u200b"], [12, 13]),
        (["1", "#VALEUR!", "#¡DIV/0!", "Err:502", "2"], [1, None, None, None, 2]),
        (["F", "N", "T", "F"], ["F", "N", "T", "F"]),
        (["41.9%", "7 %", "\u22122%"], [41.9, 7, -2]),
        (['="0012"', "'7"], [12, 7]),
        (["\uff11\uff12\uff0e\uff15", "3"], [12.5, 3]),
        (["70 kg", "81.5kg"], [70, 81.5]),
        (["1e3", "+2.5E-1", ".5", "5."], [1000, 0.25, 0.5, 5]),
        (["1", "NA", "n/a", "#DIV/0!", " ", "?", "NaN", "null", "-", "None", "2"], [1, *[None] * 9, 2]),
        (["TRUE", "false", "True", "", "yes"], [1, 0, 1, None, 1]),
        (["None", "Gas", "None", "N/A", "gas", "Gas"], ["None", "Gas", "None", None, "Gas", "Gas"]),
        (["+", "-", "+", "-"], ["+", "-", "+", "-"]),
    ],
)
def test_values(write, cells, values):
    assert column(write, cells) == values


def test_a_missing_code_is_matched_as_a_number(write):
    assert column(write, ["1,5", "-200", "-200,0", "tbd"], ";", na=[-200, "TBD"]) == [1.5, None, None, None]
    assert column(write, ["1.5", "-200", "-200.0"], na="-200") == [1.5, None, None]


def test_a_mark_that_reads_both_ways(write):
    assert column(write, ["1.234", "2.500"]) == [1.234, 2.5]
    assert column(write, ["1,234", "2,500"]) == [1234, 2500]
    assert read(write("a;b\n1,5;1.234\n2,25;2.500\n"))["b"] == [1234, 2500]
    assert read(write("a;b\n1.5;1.234\n2.25;2.500\n"))["b"] == [1.234, 2.5]
    assert column(write, ["1.234", "2.500"], ";", decimal=",") == [1234, 2500]
    assert read(write("a;b\n1,5;1.234\n"), decimal=".") == {"a": [1.5], "b": [1.234]}
    with pytest.raises(InputError, match=r"x holds '1.234' on line 2.*decimal="):
        column(write, ["1.234", "2.500"], ";")


@pytest.mark.parametrize(
    "cell",
    [
        *[
            "2024-01-31",
            "2024/1/31",
            "31/01/2024",
            "1/31/2024",
            "31.01.2024",
            "31.01.24",
            "31-Jan-24",
            "31 January 2024",
        ],
        *["Wed Jan 31 00:00:00 2024", "31JAN2024:00:00:00", "2024. 01. 31.", "31.01.2024.", "31st of January 2024"],
        *["Jan 31, 2024", "Wed, January 31st 2024", "20240131", "2024-01-31T02:00:00+02:00", "1/31/2024 12:00 AM"],
    ],
)
def test_spellings_of_a_date(write, cell):
    assert column(write, [cell, cell], name="date") == [days(2024, 1, 31)] * 2


def test_day_and_month_are_settled_by_the_whole_column(write):
    assert column(write, ["01/02/2024", "13/02/2024 18:00"]) == [days(2024, 2, 1), days(2024, 2, 13, 18)]
    assert column(write, ["01/02/2024", "02/13/2024"])[0] == days(2024, 1, 2)
    assert column(write, ["01/02/2024", "03/02/2024"], date_order="mdy")[1] == days(2024, 3, 2)
    with pytest.raises(InputError, match=r"'01/02/2024' on line 2.*date_order="):
        column(write, ["01/02/2024", "03/02/2024"])


@pytest.mark.parametrize(
    ("cells", "stray"),
    [
        (["1", "2", "about 3", "4"], "'about 3' on line 4"),
        (["oops", "2", "3", "4"], "'oops' on line 2"),
        (["1.5", "2.5", "3,5"], "'3,5' on line 4"),
        (["1", "2", "14.6 9"], "'14.6 9' on line 4"),
        (["1", "inf", "3"], "'inf' on line 3"),
        (["1", "2", "3 kg"], "'3 kg' on line 4"),
        (["1.5K", "900", "2.25M", "3.5K"], "'1.5K' on line 2"),
        (["1.5 million", "900000", "2 million"], "'1.5 million' on line 2"),
        (["$1", "$2", "€3"], "'€3' on line 4"),
        (["1 kg", "2 kg", "3 lb"], "'3 lb' on line 4"),
        (["1", "2", "3", "4", "5", *["pending"] * 9], "'pending' on line 7"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "'01/15/2024' on line 4"),
        (["2024-01-13", "2024-01-14", "2024-02-30"], "'2024-02-30' on line 4"),
    ],
)
def test_a_stray_cell_is_named_with_its_line(write, cells, stray):
    with pytest.raises(InputError) as caught:
        column(write, cells)
    assert f"x holds {stray}" in str(caught.value)


def test_a_stray_word_in_the_first_row_is_no_unit(write):
    with pytest.raises(InputError, match="'tbd' on line 2"):
        read(write("g,y\na,tbd\nb,1\na,2\nb,3\n"))


def test_a_two_digit_year_that_may_come_first_is_asked_about(write):
    with pytest.raises(InputError, match='date_order="ymd"'):
        column(write, ["24-01-21", "24-01-29"])
    assert column(write, ["24-01-21", "24-01-29"], date_order="ymd") == [days(2024, 1, 21), days(2024, 1, 29)]
    assert column(write, ["21-01-24", "29-01-24"]) == [days(2024, 1, 21), days(2024, 1, 29)]


def test_na_among_codes_is_a_level_if_asked(write):
    assert column(write, ["EU", "NA", "APAC", "EU"]) == ["EU", None, "APAC", "EU"]
    assert column(write, ["EU", "NA", "APAC", "EU"], categorical=["x"]) == ["EU", "NA", "APAC", "EU"]


def test_lines_are_counted_past_titles_blanks_and_breaks_in_cells(write):
    for inch in ("", '5" '):  # a bare quote takes the careful parser
        with pytest.raises(InputError, match="'x' on line 9"):
            read(write(f'Title\n\na,b\n"one\ntwo",1\n\n{inch}pipe,2\nrod,3\nrod,x\nrod,5\n'))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (b"\x00\x01\x02" * 500, "binary"),
        (TEXT.encode("utf-16-le"), "UTF-16 with a byte order mark"),
        (b"a,b\n1,2\n3,4,5\n6,7\n", "3 cells on line 3"),
        (b"a,b,\n1,2,\n3,4,5,\n6,7,\n", "4 cells on line 3"),
        (b'a,b\n1,2\n"3,4\n5,6\n', "quote opens on line 3"),
        (b'a,b\nx,1\n"x,2\nx\n"y,4\nx,5\n', "quote opens on line 3"),
        (b"a,b\n1,2\n3," + b"x" * 110_000 + b"\n", "limit of 100,000 characters"),
        (b"a,b\n1,2\n3," + b"x" * 200_000 + b"\n", "limit of 100,000 characters"),
        (b"a," * 30_000 + b"\n" + b"1," * 30_000, "limit is 20,000"),
        (gzip.compress(TEXT.encode())[:-9], "can't be read"),
        (b"PK\x03\x04 not a workbook", "Excel workbook"),
        (b'"Sales\na,b\n1,2\n', "quote opens on line 1.*`header_row`"),
        (b"a  b  c\n1  2  3\n4     6\n7  8  9\n", "line 3 has 2 for 3 columns"),
        (b"a,b,c\nx,1,2,500\ny,2,3,100\nz,3,1,700\n", "4 cells on line 2"),
        (b"PAR1 not parquet", "can't be read"),
        (b'[{"a": 1}, {"a": 2}]', "a JSON array"),
        (b'{"a": 1}\n{"a": \n', "line 2 is not a whole JSON object"),
        (b'{"a": ' + b"[" * 100_000, "line 1 is not a whole JSON object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(write, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content))


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        ("1.234", "5,5", [1234, 5.5]),
        ("01/02/2024", "13/02/2024", [days(2024, 2, 1), days(2024, 2, 13)]),
        ("", "7", [None, 7]),
        ("Koln", "Köln", ["Koln", "Köln"]),
        ("1", "1 234.5", [1, 1234.5]),
    ],
)
def test_the_end_of_a_file_can_overrule_its_start(write, shrink, early, late, expected):
    shrink(500)
    values = read(write("n;x\n" + f"1;{early}\n" * 400 + f"2;{late}\n", encoding="cp1252"))["x"]
    assert values == expected[:1] * 400 + expected[1:]


def test_codes_that_turn_out_to_be_a_category_keep_their_spelling(write, shrink):
    shrink(500)
    assert read(write("n,x\n" + "1,007\n" * 300 + "2,B\n" * 400))["x"] == ["007"] * 300 + ["B"] * 400


def test_a_stray_word_far_down_is_named(write, shrink):
    shrink(500)
    with pytest.raises(InputError, match="x holds 'oops' on line 902"):
        read(write("n,x\r\n" + "1,2.5\r\n" * 900 + "2,oops\r\n1,3\r\n"))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    levels=st.lists(st.text('ab,;"\né', max_size=5).map(lambda text: f"k{text}k"), min_size=1, max_size=4),
    numbers=st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-16", "cp1252"]),
    piece=st.integers(100, 400),
)
def test_what_a_csv_writer_writes_is_read_back_wherever_pieces_end(levels, numbers, separator, ending, encoding, piece):
    rows = [[0.25, "k", 0.5]] * 3 + [[i / 4, levels[i % len(levels)], numbers[i % len(numbers)]] for i in range(40)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows([["a", "b", "c"], *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("downslope.tables.reading.chunks.FIRST_CHUNK_BYTES", 2 * piece)
        patch.setattr("downslope.tables.reading.chunks.CHUNK_BYTES", piece)
        result = read(io.BytesIO(text.getvalue().encode(encoding)), categorical=["b"])
    assert [result["a"], result["c"]] == [[row[0] for row in rows], [row[2] for row in rows]]
    assert ["".join(level.split()) for level in result["b"]] == ["".join(row[1].split()) for row in rows]
