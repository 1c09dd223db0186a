"""`downslope predict` keeps a large table's rows as lines, and must write what it would write from their cells."""

import csv
import io
import warnings

import polars as pl
import pytest

import downslope as ds
from downslope.cli import main
from downslope.tables.files.csv_output import write_csv


def late(line):
    """Puts a line among the last rows, where the reader has long settled on plain numbers."""
    return lambda lines: [*lines[:350], line, *lines[350:]]


FILES = {
    "plain": lambda lines: lines,
    "numbers as typed": late("+1.50e2,007,Ashby,x"),
    "a formula": late("120,3,Ashby,=1+2"),
    "a formula among numbers": late("-inf,3,Ashby,x"),
    "a tab": late("\t120,3,Ashby,x"),
    "a missing word": late("NaN,NA,Ashby,"),
    "spaces": late(" 120, ,Ashby , "),
    "quotes": late('"120",3,"Ashby","a, ""b"""'),
    "needless quotes": late('"120",3,"Ashby"," a b"'),
    "quotes round nothing": late('120,3,"Ashby",""'),
    "a quoted comma in a short row": late('120,3,"Ashby,x"'),
    "two lines": late('120,3,Ashby,"a\nb"'),
    "short": late("120,3,Ashby"),
    "blank": late(""),
    "empty cells": late(",,,"),
    "a comment": late("# checked"),
    "a total": lambda lines: [*lines, "50000,12000,Total,"],
    "the header again": late("area,age,town,note"),
    "an unseen level": late("120,3,Zürich,x"),
    "like compressed data": lambda lines: [f"x^,{line}" for line in lines],
    "semicolons": lambda lines: [line.replace(",", ";").replace("x", "x,y") for line in lines],
    "an index": lambda lines: [f"{number or ''},{line}" for number, line in enumerate(lines)],
    "trailing commas": lambda lines: [f"{line}," for line in lines],
    "old predictions": lambda lines: [lines[0].replace("note", "prediction"), *lines[1:]],
}


@pytest.mark.parametrize("change", FILES.values(), ids=FILES)
def test_lines_are_written_as_their_cells_would_be(sales, write, shrink, tmp_path, change):
    labels = sales.with_columns(pl.col("sold").replace({"yes": '=a, "b"'}))
    model = ds.fit(labels, "sold", features="area,age,town", save=tmp_path / "model.json")
    lines = sales.select("area", "age", "town", note=pl.lit("x")).write_csv().splitlines()
    path, output, expected = write("\n".join(change(lines)) + "\n"), tmp_path / "output.csv", io.BytesIO()
    shrink(1000)
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(tmp_path / "model.json"), str(path), "--output", str(output)])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        write_csv(model.predict_table(path), expected, header=True)
    assert output.read_bytes() == expected.getvalue()
    rows = list(csv.reader(io.StringIO(output.read_text("utf-8"))))
    assert len(rows) > 400 and {row[-3] for row in rows[1:]} - {""} == {"no", '\'=a, "b"'}
    assert not [cell for row in rows for cell in row if cell.startswith(("=", "\t", "-inf"))]
