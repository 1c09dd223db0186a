"""Many fits from the command line."""

import html
import io
import json
import re
import shlex
from pathlib import Path

import polars as pl
import pytest

import downslope as ds
from downslope.cli import main

HOUSES = str(Path(__file__).parents[2] / "examples" / "houses.csv")


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(list(arguments))
        return stopped.value.code, *capfd.readouterr()

    return run


def test_groups_are_saved_and_predicted_in_the_order_of_the_rows(run):
    assert run("fit", HOUSES, "--target", "price", "--by", "town", "--interval", "0.8", "--save", "towns.json")[0] == 0
    code, out, _ = run("predict", "towns.json", HOUSES)
    written, houses = pl.read_csv(io.StringIO(out)), pl.read_csv(HOUSES)
    assert code == 0
    assert written.columns == [*houses.columns, "prediction", "lower", "upper"]
    assert written.select(houses.columns).equals(houses)
    monroe = houses.filter(town="Monroe")
    assert written.filter(town="Monroe")["prediction"].to_numpy() == pytest.approx(
        ds.fit(monroe, "price").predict(monroe)
    )
    code, _, err = run("score", "towns.json", HOUSES)
    assert code == 2
    assert "many models" in err


def test_each_target_gets_its_columns(run):
    code, out, _ = run("fit", HOUSES, "--target", "price", "--target", "age", "--save", "both.json", "--json")
    assert code == 0
    assert list(json.loads(out)["models"]) == ["price", "age"]
    assert run("predict", "both.json", HOUSES)[1].splitlines()[0].endswith(",price,prediction_price,prediction_age")


def test_the_report_draws_the_intervals_and_its_command_repeats_the_fits(run):
    formulas = ["price ~ area", "price ~ area + age"]
    given = [word for formula in formulas for word in ("--formula", formula)]
    _, summary, _ = run("fit", HOUSES, *given, "--report", "page.html", "--table", "table.md")
    page, models = Path("page.html").read_text("utf-8"), ds.fit_each(HOUSES, formula=formulas)
    assert Path("table.md").read_text("utf-8") == models.to_table("markdown")
    assert re.findall("<figcaption>(.*?)</figcaption>", page) == ["(intercept)", "area", "age"]
    low, high = models[formulas[1]].intervals["age"]
    assert f"({low:,.0f} to {high:.4g})" in page
    command = html.unescape(re.search('<pre id="command">(.*?)</pre>', page)[1])
    assert run(*shlex.split(command)[1:])[1] == summary


def test_a_failed_group_sets_the_exit_status(run):
    Path("few.csv").write_text("g,x,y\na,1,2\na,2,4.1\na,3,5.8\na,4,8.3\nb,1,1\n")
    code, out, _ = run("fit", "few.csv", "--target", "y", "--by", "g", "--json")
    assert code == 3
    assert [list(json.loads(out)[part]) for part in ("models", "failures")] == [["a"], ["b"]]


@pytest.mark.parametrize("outputs", [["--table", "table.docx"], ["--table", "one.md", "--save", "one.md"]])
def test_a_bad_output_is_refused_before_the_fit(run, outputs):
    assert run("fit", HOUSES, "--target", "price", *outputs)[:2] == (2, "")
    assert list(Path().iterdir()) == []
