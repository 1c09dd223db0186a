"""The report on a screen, on a phone and on paper, for every kind of model."""

import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

import downslope as ds

MOODS = [f"Customer was somewhat {mood} with the service" for mood in ("satisfied", "dissatisfied", "neutral")]
FOUND, FIT = "What the model found", "How the fit went"
#: The options of each fit, and some of its report's headings in their order.
FITS = {
    "many levels": ({"formula": "y ~ x + shop"}, [FOUND, "Each column's effect", "Residuals", "Coefficients", FIT]),
    "two classes": ({"formula": "high ~ x*z"}, [FOUND, "Each column's effect", "Do the probabilities", FIT]),
    "long names": ({"formula": "mood ~ x + z + town"}, [FOUND, "Each column's effect", "Predicted against", FIT]),
    "curve": ({"target": "y", "curve": "a*exp(b*x)"}, [FOUND, "The curve", "Residuals", "Parameters", FIT]),
    "additive": ({"formula": "y ~ x + z + town", "model": "additive"}, [FOUND, "Each column", "What each pair", FIT]),
    "network": ({"formula": "y ~ x + z", "hidden": 8}, [FOUND, "Each column's effect", "Residuals", FIT]),
    "clusters": ({"features": "x,z,y", "clusters": 3}, [FOUND, "Centres", FIT]),
    "own loss": ({"formula": "y ~ x", "loss": "where(p > y, p - y, 4*(y - p))"}, [FOUND, "Residuals", FIT]),
    "lasso": ({"formula": "y ~ x + z + town", "l1": "auto"}, [FOUND, "Residuals", "The penalty's path", FIT]),
    "named rule": ({"formula": "y ~ x", "optimizer": "momentum"}, ["converged", "Cost at each", FOUND, "Residuals"]),
    "failed": ({"formula": "y ~ x", "learning_rate": 5}, ["diverged", "Cost at each", "Where the minimum is"]),
}
#: Whatever is cut off by its box or by the page, scrolls inside it, or is too small to read.
FAULTS = """() => {
  const faults = [], page = document.querySelector("main").getBoundingClientRect();
  if (document.documentElement.scrollWidth > document.documentElement.clientWidth) faults.push("the page is too wide");
  for (const box of document.querySelectorAll("main *:not(.figure *, .key *)"))
    if (box.scrollWidth > box.clientWidth + 1 && box.clientWidth || box.matches(".table") && box.scrollHeight > box.clientHeight + 1)
      faults.push(`${box.className} scrolls`);
  for (const place of document.querySelectorAll(".figure")) {
    const frame = place.getBoundingClientRect(), size = place._fullLayout._size;
    if (frame.right > page.right + 1) faults.push("a figure is too wide");
    if (size.w < 120 || size.h < 120) faults.push(`a plot is ${size.w} by ${size.h}`);
    for (const words of place.querySelectorAll(".xtitle, .ytitle, .legendtext, .xtick text, .ytick text")) {
      const own = words.getBoundingClientRect(), out = own.left < frame.left - 2 || own.right > frame.right + 2;
      if (own.width && (out || own.top < frame.top - 2 || own.bottom > frame.bottom + 2)) faults.push(words.textContent);
    }
    for (const kind of [".legendtext", ".xtick text", ".ytick text"]) {
      const names = [...place.querySelectorAll(kind)].map(each => each.textContent).filter(name => /[a-z]/.test(name));
      if (new Set(names).size < names.length) faults.push(`alike: ${names}`);
    }
  }
  return faults;
}"""  # noqa: E501


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    rng = np.random.default_rng(0)
    (x, z), shop, town = rng.normal(size=(2, 620)), np.arange(620) % 61, rng.choice(["Ashby", "Monroe"], 620)
    y = 10 + 2 * x + 3 * x * z + shop / 30 + rng.normal(size=620)
    columns = {"x": x, "z": z, "y": y, "town": town, "shop": [f"number {k:02}" for k in shop], "high": y > 10 + z}
    table = pl.DataFrame(columns | {"mood": np.array(MOODS)[np.digitize(x + rng.normal(size=620), [-0.5, 0.5])]})
    folder = tmp_path_factory.mktemp("reports")

    def write(name):
        if not (path := folder / f"{name}.html").exists():
            try:
                model = ds.fit(table, **FITS[name][0])
            except ds.DivergenceError as error:
                model = error
            ds.report(model, table, path)
        return path.as_uri()

    return write


@pytest.fixture
def phone(browser):
    context, errors = browser.new_context(viewport={"width": 360, "height": 700}, is_mobile=True, has_touch=True), []
    page = context.new_page()
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    yield page
    context.close()
    assert not errors


def drawn(page):
    page.wait_for_selector("main[aria-busy=false]")
    return page


def letters(text):
    return re.sub(
        r"[^a-z0-9]", "", text.lower().replace("ﬁ", "fi").replace("ﬂ", "fl").replace("ﬀ", "ff").replace("ﬃ", "ffi")
    )


@pytest.mark.parametrize("name", FITS)
def test_it_is_in_order_reads_on_a_phone_and_prints_whole(name, write, phone, tmp_path):
    phone.goto(write(name))
    headings = iter(phone.locator("h2").all_text_contents())
    assert phone.locator("h2").first.text_content() == FITS[name][1][0]
    assert all(any(heading.startswith(wanted) for heading in headings) for wanted in FITS[name][1])
    assert drawn(phone).evaluate(FAULTS) == []

    phone.evaluate(f"addEventListener('beforeprint', () => window.faults = ({FAULTS})().filter(f => !/page/.test(f)))")
    phone.pdf(path=tmp_path / "r.pdf", format="A4")
    assert phone.evaluate("faults") == []
    if shutil.which("pdftotext"):
        printed = subprocess.run(["pdftotext", "-raw", tmp_path / "r.pdf", "-"], capture_output=True, encoding="utf-8")
        said = phone.locator("main :is(h1, h2, h3, p, li, td, tbody th, figcaption, pre, .xtitle)").all_text_contents()
        assert [words for words in said if letters(words) not in letters(printed.stdout)] == []
        assert "Pause" not in printed.stdout


def test_every_coefficient_is_in_sight(write, visit):
    page = drawn(visit(write("many levels")))
    assert page.evaluate(FAULTS) == []
    assert page.locator("section", has_text="Coefficients").locator("tbody tr").count() == 62
    assert page.locator("table.stacked").count() == 0
    page.pdf()
    assert page.locator(".printing").count() == 0
    page.set_viewport_size({"width": 400, "height": 700})
    page.wait_for_selector("table.stacked")
    assert drawn(page).evaluate(FAULTS) == []


def test_a_networks_three_costs_are_told_apart(write, visit):
    lines = visit(write("network")).locator("#descent tbody tr").all_inner_texts()
    costs = {name: (value, meaning) for name, value, meaning in (line.split("\t") for line in lines)}
    assert len({costs[name][0] for name in ("cost", "held-out cost", "loss")}) == 3
    assert ("penalty" in costs["cost"][1], "when to stop" in costs["held-out cost"][1]) == (True, True)


@pytest.mark.parametrize("title", ["A map of the cost", "The cost as a surface"])
def test_a_finger_on_a_figure_scrolls_the_page(write, phone, title):
    phone.goto(write("named rule"))
    figure = drawn(phone).locator("section", has_text=title).locator(".figure")
    figure.evaluate("place => place.scrollIntoView()")
    box, before = figure.bounding_box(), phone.evaluate("scrollY")
    finger = phone.context.new_cdp_session(phone)
    for kind, up in [("touchStart", 0), *(("touchMove", 20 * k) for k in range(1, 8))]:
        points = [{"x": box["x"] + 200, "y": box["y"] + 240 - up}]
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    finger.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    phone.wait_for_function(f"() => scrollY > {before} + 80")
