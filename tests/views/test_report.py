import html
import json
import re
import shlex

import numpy as np
import polars as pl
import pytest

import downslope as ds
from downslope.cli import main

NAME = "</script><img src=x onerror=alert(1)>"
LABEL = '<a href="/x">$a$ %{y}</a>'


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    area, age = rng.normal(100, 20, 80), rng.uniform(0, 50, 80)
    price = 3 * area - age + rng.normal(0, 10, 80)
    town = rng.choice(["Ashby", "Monroe", "Windsor"], 80)
    pl.DataFrame({"area": area, "age": age, "town": town, "price": price}).write_csv("my flats.csv")
    return "my flats.csv"


def run(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(arguments))
    return stopped.value.code


def body(path):
    return re.sub(r"<script.*?</script>", "", path.read_text("utf-8"), flags=re.DOTALL).split("<body>")[1]


def shown(path, name):
    return html.unescape(re.search(f'<pre id="{name}">(.*?)</pre>', body(path), re.DOTALL)[1])


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--target price --baseline town=Monroe --test-fraction 0.25 --seed 3 --na=-1", 0),
        ("--target town --features area,age --l2 0.1", 0),
        ("--target price --hidden 4 --max-iter 3", 3),
        ("--clusters 2 --no-standardize", 0),
        ("--target price --features area --learning-rate 1e-5 --start=-1,2 --stop-change 1e-3", 3),
        ("--target price --learning-rate 1", 3),
    ],
)
def test_findings_or_a_failure_come_first_and_the_command_repeats_the_fit(table, tmp_path, capsys, options, status):
    assert run("fit", table, *options.split(), "--json", "--report", "fit.html") == status
    result = json.loads(capsys.readouterr().out)
    page = body(tmp_path / "fit.html")
    assert re.search("<h2>(.*?)</h2>", page)[1] == (result["descent"]["verdict"] if status else "What the model found")
    assert page.count('class="figure"') >= 2
    assert run(*shlex.split(shown(tmp_path / "fit.html", "command"))[1:], "--json") == status
    assert json.loads(capsys.readouterr().out) == result


def test_minimize_writes_one_too(table, tmp_path, capsys):
    assert run("minimize", "-x*exp(-x)", "--start", "x=0.5", "--optimizer", "gd", "--report", "m.html", "--json") == 0
    result = json.loads(capsys.readouterr().out)
    run(*shlex.split(shown(tmp_path / "m.html", "command"))[1:], "--json")
    assert json.loads(capsys.readouterr().out)["params"] == result["params"]


def test_from_python(table, tmp_path, line):
    model = ds.fit(table, target="price", features=["area"])
    assert f"{model.coefficients['area']:.6g}" in body(ds.report(model, table, tmp_path / "a.html"))
    path = ds.report(ds.LinearRegression(l2=0.5).fit(*line), *line, path=tmp_path / "b")
    assert shown(path, "python").endswith("ds.LinearRegression(l2=0.5).fit(X, y)")
    with pytest.raises(ds.DivergenceError) as caught:
        ds.fit(table, target="price", learning_rate=1)
    assert "--learning-rate 1" in shown(ds.report(caught.value, "c.html"), "command")
    assert "other figures need the data" in body(ds.report(caught.value.descent, "d.html"))


def test_it_says_which_class_the_coefficients_are_for(line, tmp_path):
    X, y = line[0], ["late", "on time", "late", "on time", "on time"]
    frame = pl.DataFrame({"x": X[:, 0], "y": y})
    for given in [(ds.LogisticRegression(), X, y), (ds.fit(frame, "y"), frame)]:
        assert "favours 'on time' over 'late'" in html.unescape(body(ds.report(*given, tmp_path / "r.html")))


def test_a_report_never_replaces_an_input_or_the_model(table, tmp_path):
    before = (tmp_path / table).read_bytes()
    assert run("fit", table, "--target", "price", "--report", table) == 2
    assert run("fit", table, "--target", "price", "--report", "out", "--save", "out") == 2
    model = ds.fit(table, target="price")
    with pytest.raises(ValueError, match="is an input"):
        ds.report(model, path=table)
    with pytest.raises(ValueError, match="Name the file"):
        ds.report(model, table)
    assert (tmp_path / table).read_bytes() == before


def test_its_size_does_not_grow_with_the_rows(tmp_path):
    rng, sizes = np.random.default_rng(0), []
    for n_rows in (30_000, 600_000):
        X = rng.normal(size=(n_rows, 1))
        estimator = ds.LinearRegression(learning_rate=0.1, max_iter=100)
        sizes.append(ds.report(estimator, X, X[:, 0] + rng.normal(size=n_rows), tmp_path / "r.html").stat().st_size)
    assert sizes[1] < 1.02 * sizes[0] < 10_000_000


def test_in_a_browser_it_works_offline_and_names_stay_text(tmp_path, visit):
    from playwright.sync_api import expect

    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    labels = np.where(X.sum(axis=1) + rng.normal(size=60) > 0, LABEL, "<b>no</b>")
    frame = pl.DataFrame({NAME: X[:, 0], "{{ 7*7 }}": X[:, 1], "<i>kind</i>": labels})
    page = visit(ds.report(ds.fit(frame, target="<i>kind</i>"), frame, tmp_path / "r.html").as_uri())
    expect(page.locator(".js-plotly-plot")).to_have_count(7)
    assert NAME in page.locator("figcaption").all_inner_texts()
    assert NAME in page.locator("#found b").all_inner_texts()
    first = page.locator("section", has_text="The decision boundary").locator(".js-plotly-plot")
    expect(first.locator(".xtitle")).to_have_text(NAME)
    expect(first.locator(".legendtext")).to_have_text([LABEL, "<b>no</b>"])
    expect(page.locator("section", has_text="Coefficients").locator("tbody th").last).to_have_text("{{ 7*7 }}")
    assert page.locator("main img, main a[href], main i").count() == 0
    last = page.locator(".js-plotly-plot").last
    last.get_by_text("Play").click(force=True)
    page.wait_for_function("place => place._fullLayout.sliders[0].active < 2", arg=last.element_handle())
