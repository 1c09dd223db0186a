import http.client
import json
import shlex
import socket
import sys
import types

import numpy as np
import polars as pl
import pytest

import downslope as ds
from downslope.cli import main
from downslope.views.explorer.app import Session
from downslope.views.explorer.controls import USUAL
from downslope.views.explorer.lessons import own_table

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")


class Page:
    """The explorer's side of a conversation, with no browser."""

    def __init__(self, source, own=None):
        self.session, self.state, self.controls, self.shown = Session(own), None, dict(USUAL), {}
        self.change(source=source)

    def change(self, step=0, click=None, **controls):
        click = click and {"points": [dict(zip("xy", click, strict=True))]}
        self.shown |= self.session.respond(self.controls | controls, step, click, self.state)
        self.state = self.shown["state.data"]
        self.controls = self.state["seen"]
        return self

    @property
    def runs(self):
        return [track.descent for track in self.session.scenes[self.state["scene"]].subject.tracks]


@pytest.fixture(scope="module")
def explorer():
    with ds.explore(port=0, browser=False, block=False) as running:
        yield running


def test_each_lesson_shows_what_its_text_says():
    assert Page("line").runs[0].params == pytest.approx([2, 3], abs=1e-3)
    houses = Page("houses")
    assert houses.runs[0].params == pytest.approx([246.77193864937783, 0.8041006824571423])
    assert houses.change(standardize=["on"]).runs[0].verdict == "converged"
    plain, fixed = Page("fixed").change(rules=["fixed-step", "gd"]).runs
    assert plain.verdict == "converged" and "bouncing" in fixed.explanation
    plain, momentum = Page("valleys").change(rules=["gd", "momentum"]).runs
    assert momentum.params[0] < 0 < plain.params[0] and momentum.cost < plain.cost
    saddle = Page("saddle")
    assert "saddle" in saddle.runs[0].explanation
    assert saddle.change(click=(1.6, 0.1)).runs[0].cost == pytest.approx(-1)


def test_a_step_shows_its_own_arithmetic():
    text = str(Page("line").change(rate="0.01").change(step=1).shown["update.children"])
    text = text.replace("\N{MINUS SIGN}", "-").replace("\N{MULTIPLICATION SIGN}", "*")
    assert "= 0 - 0.01 * (-62) = 0.62" in text and "= 0 - 0.01 * (-18) = 0.18" in text


@pytest.mark.parametrize(
    ("source", "controls"),
    [
        ("line", {"rules": ["adam"], "batch_size": "2", "iterations": "30", "start": "-1, 4"}),
        ("houses", {"standardize": ["on"], "loss": "huber", "iterations": "20"}),
        ("line", {"typed_loss": "abs(y - p)**3", "rate": "0.001", "iterations": "20"}),
        ("valleys", {"rules": ["nesterov"], "start": "-0.5, 1"}),
    ],
)
def test_the_python_and_the_command_repeat_the_screen(capsys, source, controls):
    page = Page(source).change(**controls)
    assert not page.shown["message.children"]
    names = {}
    exec(page.shown["python.children"], names)
    assert (names.get("descent") or names["model"].descent).params == pytest.approx(page.runs[0].params, rel=1e-9)
    with pytest.raises(SystemExit):
        main([*shlex.split(page.shown["command.children"])[1:], "--json"])
    assert json.loads(capsys.readouterr().out)["descent"]["cost"] == pytest.approx(page.runs[0].cost, rel=1e-9)


@pytest.mark.parametrize(
    ("source", "controls", "message"),
    [
        ("function", {"formula": "open('made', 'w')"}, "can't be used"),
        ("line", {"typed_loss": "y.__class__"}, "can't be used"),
        ("line", {"rate": "fast"}, "must be a number"),
        ("line", {"iterations": "5001"}, "5,000"),
        ("line", {"start": "1"}, "slope and intercept"),
        ("line", {"rules": []}, "at least one"),
        ("houses", {"batch_size": "1", "iterations": "5000"}, "limit is 100,000"),
    ],
)
def test_bad_input_gets_a_message_and_keeps_the_settings(source, controls, message):
    page = Page(source)
    before, run = page.controls, page.runs[0]
    assert message in page.change(**controls).shown["message.children"]
    assert page.controls == before | controls and page.runs[0] is run
    assert not page.change(**before).shown["message.children"]


def test_files_open_with_no_target_and_any_can_be_chosen(tmp_path):
    files = [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    for file in files:
        pl.DataFrame({"size": [1, 2, 4], "price": [3, 5, 9]}).write_csv(file)
    page = Page("own", own_table("a.csv", files, {"target": None}))
    assert page.runs[0].params == pytest.approx([2, 1], abs=1e-3)
    assert page.change(target="size").runs[0].params == pytest.approx([0.5, -0.5], abs=1e-3)
    assert shlex.split(page.shown["command.children"])[2:6] == [*files, "--target", "size"]


def test_a_race_with_a_blow_up_stays_where_a_browser_can_draw_it():
    page = Page("function").change(formula="x**4").change(start="3", rate="1", rules=["gd", "adam"])
    assert page.runs[0].cost > 1e50
    assert max(page.shown["cost.figure"]["data"][0]["y"]) < 1e10


def ask(explorer, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", explorer.port)
    connection.request("GET", "/_dash-layout", headers=headers)
    status = connection.getresponse().status
    connection.close()
    return status


def test_it_answers_only_under_its_own_name(explorer):
    assert explorer._server.socket.getsockname()[0] == "127.0.0.1"
    assert ask(explorer) == ask(explorer, Host=f"localhost:{explorer.port}") == 200
    assert ask(explorer, Host="elsewhere.invalid") == ask(explorer, Host="127.0.0.1.invalid") == 403
    assert ask(explorer, Origin="http://elsewhere.invalid") == 403


def test_a_bad_table_or_port_is_refused_in_the_terminal(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("size,price\n1,3\n2,5\n4,6\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            ([str(tmp_path / "t.csv"), "--target", "prize"], "Did you mean 'price'"),
            (["--target", "price"], "need a table"),
            (["--port", str(taken.getsockname()[1])], "can't be used"),
        ]:
            with pytest.raises(SystemExit) as stopped:
                main(["explore", "--no-browser", *arguments])
            assert stopped.value.code == 2 and message in capsys.readouterr().err


def test_in_a_notebook_it_shows_itself_and_does_not_block(monkeypatch, capsys):
    shell = types.SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    with ds.explore(pl.DataFrame({"a": [1, 2, 4], "b": [2.0, 5, 7]}), target="b", port=0) as running:
        assert f'<iframe src="{running.url}"' in running._repr_html_() and ask(running) == 200
        assert running.url in capsys.readouterr().out  # for a cell that doesn't end with it


def test_in_a_browser_the_slider_the_map_and_the_player_work(explorer, visit):
    from playwright.sync_api import expect

    page = visit(explorer.url)
    expect(page.locator("#verdict .badge")).to_have_text("converged")
    expect(page.locator("#unstable")).to_have_text("stable limit 0.0845")

    zone = page.locator("#unstable").bounding_box()
    track = page.locator("#slider .dash-slider-track").bounding_box()
    page.mouse.click(zone["x"] + zone["width"] / 3, track["y"] + track["height"] / 2)
    expect(page.locator("#verdict .badge")).to_have_text("diverged")
    assert float(page.input_value("#rate")) > 0.0845

    page.fill("#rate", "0.05")
    page.press("#rate", "Enter")
    expect(page.locator("#verdict .badge")).to_have_text("converged")
    area = page.locator("#middle .nsewdrag").bounding_box()
    page.mouse.click(area["x"] + 0.8 * area["width"], area["y"] + 0.15 * area["height"], delay=100)
    expect(page.locator("#python")).to_contain_text("start=")
    (left, right), (low, high) = page.evaluate(
        "['xaxis', 'yaxis'].map(name => document.querySelector('#middle .js-plotly-plot').layout[name].range)"
    )
    start = [float(part) for part in page.input_value("#start").split(",")]
    assert start == pytest.approx([left + 0.8 * (right - left), high - 0.15 * (high - low)], abs=0.3)

    page.click("#rewind")
    expect(page.locator("#update")).to_contain_text("The start")
    page.click("#forward")
    expect(page.locator("#update")).to_contain_text("Iteration 1:")
    lengths = "document.querySelector('#middle .js-plotly-plot').data.find(trace => trace.name == 'path').x.length"
    page.wait_for_function(f"() => {lengths} == 2")
    page.locator("#view").get_by_text("bowl").click()
    expect(page.locator("#middle_title")).to_have_text("The cost as a surface")
    page.click("#play")
    page.wait_for_function(f"() => {lengths} > 3")
    page.click("#play")
    expect(page.locator("#play")).to_have_text("Play")


def test_in_a_browser_a_table_can_be_uploaded(explorer, visit):
    from playwright.sync_api import expect

    def upload(name, content):
        page.set_input_files("#upload input", {"name": name, "mimeType": "text/csv", "buffer": content})

    page = visit(explorer.url)
    expect(page.locator("#verdict .badge")).to_have_text("converged")
    upload("empty.csv", b"")
    expect(page.locator("#message")).to_contain_text("empty.csv wasn't opened")
    upload("large.csv", b"1" * 20_000_001)
    expect(page.locator("#message")).to_contain_text("The limit for an upload is 20 MB")
    assert page.input_value("#rate") == "0.07"

    rng = np.random.default_rng(0)
    rows = "".join(f"{x:.2f};{3 * x + rng.normal():.2f}\n".replace(".", ",") for x in rng.uniform(1, 9, 40))
    upload("rain.csv", f"<img src=x onerror=alert(1)>;Ernte ü\n{rows}".encode())
    expect(page.locator("#left .xtitle")).to_have_text("<img src=x onerror=alert(1)>")
    expect(page.locator("#left .ytitle")).to_have_text("Ernte ü")
    expect(page.locator("#verdict .badge")).to_have_text("converged")
    expect(page.locator("#message")).to_be_empty()
