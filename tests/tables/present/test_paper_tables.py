"""A regression table for a paper."""

import csv
import io
import re
import shutil
import subprocess

import polars as pl
import pytest
import statsmodels.formula.api as smf

import downslope as ds

AWKWARD = ["a|b & c_d", "[50%] #1 {x} ~^\\ $", "=SUM(A1)", '*<b>"x"--y']


@pytest.fixture
def awkward(sales):
    table = sales.select("area", "age", "years", "copies", "price")
    return ds.fit(table.rename(dict(zip(table.columns, AWKWARD, strict=False))), "price")


def test_csv_has_the_numbers_of_statsmodels(sales):
    formulas = ["price ~ area", "price ~ area + age"]
    text = ds.fit_each(sales, formula=formulas, errors="classical").to_table("csv")
    cells = {(term, statistic): rest for term, statistic, *rest in csv.reader(io.StringIO(text))}
    peers = [smf.ols(formula, sales.to_pandas()).fit() for formula in formulas]
    assert list(map(float, cells["area", "estimate"])) == pytest.approx([peer.params["area"] for peer in peers])
    assert list(map(float, cells["area", "std_error"])) == pytest.approx([peer.bse["area"] for peer in peers])
    assert list(map(float, cells["R²", ""])) == pytest.approx([peer.rsquared for peer in peers])
    assert cells["age", "estimate"][0] == ""
    assert cells["rows", ""] == ["400", "400"]


def test_a_name_is_no_formula_in_a_spreadsheet(awkward):
    terms = {line[0] for line in csv.reader(io.StringIO(awkward.to_table("csv")))}
    assert {AWKWARD[0], AWKWARD[1], "'=SUM(A1)", AWKWARD[3]} <= terms


def test_markdown_shows_the_names_as_they_are(awkward):
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().enable("table").parse(awkward.to_table("markdown"))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {piece.type for cell in cells for piece in cell} == {"text"}
    shown = ["".join(piece.content for piece in cell) for cell in cells]
    assert set(AWKWARD) <= set(shown)
    assert shown[shown.index(AWKWARD[0]) + 1] == f"{awkward.coefficients[AWKWARD[0]]:#.4g}***"


def test_each_line_of_latex_has_its_cells(awkward):
    lines = [line for line in awkward.to_table("latex").splitlines() if line.endswith(r"\\")]
    assert {len(re.findall(r"(?<!\\)&", line)) for line in lines} == {1}
    assert not any(re.search(r"(?<!\\)[%#_]|^[\[*]", line) for line in lines)


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs TeX")
def test_latex_compiles_with_no_package(awkward, tmp_path):
    document = "\n".join([r"\documentclass{article}\begin{document}", awkward.to_table("latex"), r"\end{document}"])
    (tmp_path / "paper.tex").write_text(document, "utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def test_fixed_effects_take_one_line(sales):
    table = sales.with_columns(firm=pl.int_range(400) % 40)
    text = ds.fit_each(table, formula=["price ~ area", "price ~ area + C(firm)"]).to_table()
    assert re.search(r"C\(firm\) effects +\| +no \| +yes", text)
    assert "firm)=" not in text


def test_only_coefficients_get_stars(sales):
    text = ds.fit(sales, formula="price ~ area", estimate="exp(area)").to_table()
    starred = [line.split("|")[1].strip() for line in text.splitlines() if line.startswith("|") and "*" in line]
    assert "exp(area)" in text
    assert starred == ["(intercept)", "area"]


def test_an_unknown_format_is_refused(awkward):
    with pytest.raises(ds.InputError, match="markdown, latex or csv"):
        awkward.to_table("docx")
