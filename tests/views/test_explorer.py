"""The explorer's side of the conversation, with no browser."""

import itertools
import json
import re
import shlex
import threading
import time

import numpy as np
import polars as pl
import pytest
from dash import html

import downslope as ds
from downslope.cli import main
from downslope.views.explorer import session
from downslope.views.explorer.choices import RULE_NAMES, read
from downslope.views.explorer.controls import ON_PAGE, opening
from downslope.views.explorer.lessons import LESSONS, own_table
from downslope.views.explorer.question import run
from downslope.views.explorer.rates import rate_scale
from downslope.views.explorer.serving import _own_lesson
from downslope.views.explorer.session import Event, PageState, Session
from downslope.views.explorer.table_boxes import BOXES
from downslope.views.explorer.verdicts import cure_on_page

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")


def text_of(part):
    if isinstance(part, list):
        return "".join(map(text_of, part))
    return text_of(part.children) if hasattr(part, "children") else part or ""


def buttons_in(part):
    if isinstance(part, list):
        return [button for each in part for button in buttons_in(each)]
    return [part] if isinstance(part, html.Button) else buttons_in(getattr(part, "children", []))


class Page:
    def __init__(self, source, own=None, session=None):
        self.session, self.state, self.shown, self.events = session or Session(own), {}, {}, itertools.count()
        self.on_page = dict(ON_PAGE)
        self.change(event={"address": f"?source={source}"})

    def change(self, step=0, event=None, **controls):
        self.on_page |= controls
        sent = Event(id=f"event {next(self.events)}", **event) if event else Event()
        changes = self.session.respond(self.on_page, step, sent, PageState(**self.state))
        self.on_page |= {name: changes[f"{name}.value"] for name in ON_PAGE if f"{name}.value" in changes}
        self.shown, self.state = self.shown | changes, changes["state.data"]
        return self

    def click(self, *place, panel="middle"):
        return self.change(event={"panel": panel, "place": place})

    def press(self, label, within="verdict", line=None):
        part = self.shown[f"{within}.children"]
        (button,) = [each for each in buttons_in(part if line is None else part[line]) if label in each.children]
        return self.change(event=json.loads(getattr(button, "data-event")))

    def preview(self, **event):
        return self.session.preview(Event(**event), PageState(**self.state))

    def text(self, name):
        return text_of(self.shown[f"{name}.children"])

    @property
    def scene(self):
        return self.session.scenes[self.state["scene"]]

    @property
    def runs(self):
        return list(self.scene.runs.values())


def test_each_lesson_shows_what_its_text_says():
    assert Page("line").runs[0].params == pytest.approx([2, 3], abs=1e-3)
    houses = Page("houses")
    assert houses.runs[0].params == pytest.approx([246.77193864937783, 0.8041006824571423])
    assert houses.change(standardize=["on"]).runs[0].verdict == "converged"
    plain, fixed = Page("fixed").change(rules=["fixed-step", "gd"]).runs
    assert (plain.verdict, fixed.cause) == ("converged", "bouncing")
    valleys = Page("valleys").change(rules=["gd", "momentum"])
    plain, momentum = valleys.runs
    assert momentum.params[0] < 0 < plain.params[0] and momentum.cost < plain.cost
    assert valleys.change(momentum="0.5").runs[1].params[0] > 0
    saddle = Page("saddle")
    assert saddle.runs[0].cause == "saddle"
    assert saddle.click(1.6, 0.01).runs[0].cost == pytest.approx(-1)
    batches = Page("batches")
    whole, mini, stochastic = (descent.costs - batches.scene.subject.lowest for descent in batches.runs)
    assert stochastic[1] < mini[1] < whole[1] and stochastic[20:].mean() > 3 * mini[20:].mean()
    assert (np.diff(whole) < 0).all() and (np.diff(stochastic) > 0).mean() > 0.3
    slow_whole, _, calm = (descent.costs - batches.scene.subject.lowest for descent in batches.change(rate="0.01").runs)
    assert calm[20:].mean() < stochastic[20:].mean() / 3 and slow_whole[-1] > 20 * calm[20:].mean()
    plain, auto = Page("boundary").change(rules=["gd", "auto"]).runs
    assert plain.verdict == auto.verdict == "converged" and auto.iterations < 15 < 100 < plain.iterations
    for place in (3, 7.5), (2.3, 8), (3.7, 7):
        centres = Page("centres")
        good, bad = centres.runs[0], centres.click(*place, panel="left").runs[0]
        assert good.verdict == bad.verdict == "converged" and bad.cost > 4 * good.cost
    network = Page("network")
    assert network.runs[0].verdict == "converged"
    assert [network.change(size=size).runs[0].cost < 0.2 for size in "123"] == [False, False, True]
    assert Page("function").change(formula="sin(x) + x**2/10").runs[0].verdict == "converged"


@pytest.mark.parametrize("source", LESSONS)
def test_a_lesson_opens_at_its_start_and_can_be_reset(source):
    page = Page(source)
    opened = dict(page.on_page)
    assert page.state["step"] == 0 and page.text("update").count("The start") == len(page.runs)
    assert page.change(iterations="7").state["step"] == 7
    assert page.change(step=3).change(step=3, iterations="9").state["step"] == 3
    assert page.press("Reset", "onward").on_page == opened and page.state["step"] == 0


@pytest.mark.parametrize(
    ("source", "move"),
    [
        ("line", {"set": {"slider": 150}}),
        ("valleys", {"set": {"momentum_slider": 0.5}}),
        ("saddle", {"panel": "middle", "place": [1, 0.2]}),
        ("centres", {"panel": "left", "place": [3, 7.5], "handle": 0}),
    ],
)
def test_a_preview_shows_what_the_release_will(source, move):
    page = Page(source)
    before = page.text("verdict")
    preview = page.preview(**move)
    page.change(event=move)
    assert text_of(preview["verdict.children"]) == page.text("verdict") != before
    for early, final in zip(preview["cost.figure"]["data"], page.shown["cost.figure"]["data"], strict=True):
        np.testing.assert_array_equal(early["y"], final["y"])


def test_work_that_never_ends_is_stopped_and_holds_up_no_other_page(monkeypatch):
    page = Page("line")
    other = Page("saddle", session=page.session)
    has_begun = threading.Event()
    real = session.scene_of

    def endless_for_the_line(choices):
        while choices.question.lesson is LESSONS["line"]:
            has_begun.set()
            time.sleep(0.01)
        return real(choices)

    monkeypatch.setattr(session, "scene_of", endless_for_the_line)
    monkeypatch.setattr(session, "MOST_SECONDS", 1)
    slow = threading.Thread(target=page.change, kwargs={"rate": "0.05"}, daemon=True)
    slow.start()
    has_begun.wait()
    monkeypatch.setattr(session, "MOST_SECONDS", 600)
    assert other.click(1.6, 0.1).runs[0].verdict == "converged"
    slow.join()
    assert session.TOO_SLOW in page.text("message") and page.shown["results.className"] == "stale"


def test_a_cure_in_a_race_changes_the_rate_of_its_own_run_alone():
    page = Page("houses").change(rules=["gd", "momentum", "adam"])
    before = [descent.cost for descent in page.runs]
    after = [descent.cost for descent in page.press("Set its rate", line=2).runs]
    assert after[:2] == before[:2] and after[2] < before[2] / 2
    assert [descent.cost for descent in page.press("adam", "own_rates").runs] == before
    page.press("Set its rate", line=2).press("Tick Standardise", line=2)
    assert [descent.verdict for descent in page.runs] == ["converged"] * 3


def test_fixed_steps_still_miss_after_their_cures():
    page = Page("fixed")
    for _ in range(2):
        assert page.press("Set the rate").runs[0].cause == "bouncing"


def test_the_shallower_of_two_minima_is_marked():
    page = Page("valleys")
    assert [line.className for line in page.shown["verdict.children"]] == ["shallow"]
    page.change(rules=["gd", "momentum"])
    assert [line.className for line in page.shown["verdict.children"]] == ["shallow", "converged"]
    assert [line.className for line in Page("line").shown["verdict.children"]] == ["converged"]


def test_a_moved_centre_is_not_shown_as_a_step():
    page = Page("centres").change(rules=["momentum"])
    assert page.runs[0].correction in page.text("update")
    assert page.runs[0].correction not in page.change(step=page.state["step"] - 1).text("update")


def test_the_networks_cost_is_split_into_the_commands_loss_and_a_penalty(capsys):
    page = Page("network").change(iterations="30")
    cost, loss, penalty = (
        float(line.children[1].children) for line in page.shown["endings.children"].children[1].children[1:4]
    )
    with pytest.raises(SystemExit):
        main([*shlex.split(page.text("command"))[1:], "--json"])
    assert json.loads(capsys.readouterr().out)["scores"]["loss"] == pytest.approx(loss, rel=1e-5)
    assert penalty > 0 and loss + penalty == pytest.approx(cost, rel=1e-5)


def test_a_product_written_as_on_paper_gets_a_hint_that_mends_it():
    page = Page("function").change(formula="x^2 + xy + y^2 + sinx")
    assert page.press("Write", "remark").on_page["formula"] == "x^2 + x*y + y^2 + sin(x)"
    assert page.runs[0].names == ["x", "y"] and not buttons_in(page.shown["remark.children"])


def test_each_rule_keeps_its_colour():
    def colours(*rules):
        traces = Page("valleys").change(rules=list(rules)).shown["middle.figure"]["data"]
        return {trace["name"]: trace["line"]["color"] for trace in traces if trace.get("name") in (*rules, "path")}

    every = colours(*RULE_NAMES)
    assert len(set(every.values())) == len(RULE_NAMES)
    assert colours("nesterov", "auto").items() <= every.items() and colours("adam") == {"path": every["adam"]}


def test_a_sample_is_called_one(monkeypatch):
    monkeypatch.setattr("downslope.views.subjects.data.MOST_ROWS", 300)
    monkeypatch.setattr("downslope.views.subjects.data.MOST_DRAWN", 100)
    x = np.random.default_rng(0).normal(size=500)
    page = Page("own", own_table("Your table", pl.DataFrame({"x": x, "y": 2 * x + np.sin(9 * x)}), {}))
    for part in ("sample", "left_note", "middle_note", "python", "command"):
        assert "a sample of 300 of the 500 rows" in page.text(part)


def height(descent):
    return descent.costs[-10:].mean() if descent.cause in ("bouncing", "batches") else descent.cost


@pytest.mark.parametrize("source", LESSONS)
def test_every_cure_on_the_page_helps(source):
    lesson, useless = LESSONS[source], []

    def descend(controls):
        choices = read(controls, lesson)
        return choices, run(choices.question, choices.start, choices.settings(choices.racers[-1])).descent

    usual = opening(source, lesson).changed({"iterations": "80"})
    rates = [f"{float(usual.rate) * factor:.2g}" for factor in (1e-3, 1, 30)]
    for rule, rate, batch in itertools.product(["gd", "momentum", "adam"], rates, ["", "30"][: 1 + bool(lesson.table)]):
        controls = usual.changed({"rules": [rule], "rate": rate, "batch_size": batch})
        choices, before = descend(controls)
        offered = list(
            filter(None, (cure_on_page(cure, choices.racers[0], choices, controls) for cure in before.cures))
        )
        assert before.succeeded or offered
        assert not re.search(r"max_iter|learning_rate|standardize|batch_size|optimizer|--", before.explained(None))
        for words, changes in offered:
            after = descend(controls.changed(changes))[1]
            if not (after.succeeded or height(after) < height(before)):
                useless.append((rule, rate, batch, before.cause, words, height(before), height(after)))
    assert not useless


@pytest.mark.parametrize("source", [source for source in LESSONS if source != "network"])
def test_the_mark_on_the_slider_is_true(source):
    page = Page(source).change(rules=["gd"], batch_size="")
    scale = rate_scale(page.scene)
    assert scale.sharp == (source in ("line", "houses", "fixed", "batches")) == ("stable limit" in page.text("limit"))
    assert all(after > before for before, after in itertools.pairwise(scale.rates))
    below = page.change(rate=str(0.9 * scale.limit)).runs[0]
    assert below.verdict != "diverged"
    assert not scale.sharp or page.change(rate=str(1.02 * scale.limit)).runs[0].verdict == "diverged"


@pytest.mark.parametrize("loss", ["where(p > y, p - y, 5*(y - p))", "abs(y - p)"])
def test_a_new_loss_gets_a_rate_of_its_own(loss):
    assert Page("line").change(typed_loss=loss).runs[0].params == pytest.approx([2, 3], abs=0.01)
    houses = Page("houses").change(typed_loss=loss)
    assert houses.runs[0].params[0] > 200 and houses.runs[0].cause == "scale"


def test_a_step_shows_its_own_arithmetic():
    text = Page("line").change(rate="0.01").change(step=1).text("update")
    text = text.replace("\N{MINUS SIGN}", "-").replace("\N{MULTIPLICATION SIGN}", "*")
    assert "= 0 - 0.01 * (-62) = 0.62" in text and "= 0 - 0.01 * (-18) = 0.18" in text


def test_a_rate_that_eases_is_not_shown_as_one_number():
    page = Page("fixed").change(rate="", iterations="400").change(step=1)
    assert f"eases from {page.runs[0].first_rate:.3g}" in page.text("update")


FLATS = own_table("flats.csv", "examples/flats.csv", {"target": "price"})


@pytest.mark.parametrize(
    ("source", "controls"),
    [
        ("line", {"rules": ["adam"], "batch_size": "2", "iterations": "30", "start": "-1, 4"}),
        ("line", {"rules": list(RULE_NAMES), "rate": "0.1", "iterations": "40"}),
        ("line", {"typed_loss": "abs(y - p)**3", "rate": "0.001", "iterations": "20"}),
        ("houses", {"standardize": ["on"], "loss": "huber", "iterations": "20"}),
        ("houses", {"rate": "", "iterations": "20"}),
        ("valleys", {"rules": ["gd", "nesterov", "auto"], "start": "-0.5, 1", "momentum": "0.5", "rate": "0.4"}),
        ("boundary", {"rules": ["gd", "auto"], "iterations": "3"}),
        ("centres", {"rules": ["gd", "auto"]}),
        ("centres", {"standardize": ["on"], "rate": "0.30", "batch_size": "10"}),  # two homes tie between centres
        ("batches", {"rules": ["gd", "adam"], "iterations": "5"}),
        ("network", {"rules": ["adam", "auto"], "iterations": "20"}),
        ("own", {"rules": ["gd", "adam", "auto"], "iterations": "20", "missing": "fill"}),
    ],
)
def test_the_python_and_the_commands_repeat_the_screen(capsys, source, controls):
    page = Page(source, FLATS if source == "own" else None).change(**controls)
    assert not page.text("message")
    exec(page.text("python"), {})
    printed = capsys.readouterr().out.splitlines()
    commands = page.text("command").splitlines()
    for index, (racer, descent) in enumerate(page.scene.runs.items()):
        assert printed[2 * index] == f"{racer.name} {descent.verdict} {descent.iterations} {descent.cost:.6g}"
        assert printed[2 * index + 1].split() == [f"{value:.6g}" for value in descent.params]
        if not commands[index].startswith("# Only Python"):
            with pytest.raises(SystemExit):
                main([*shlex.split(commands[index])[1:], "--json"])
            assert json.loads(capsys.readouterr().out)["descent"]["cost"] == pytest.approx(descent.cost, rel=1e-9)


@pytest.mark.parametrize(
    ("source", "controls", "message"),
    [
        ("function", {"formula": "open('made', 'w')", "rate": "0.02"}, "can't be used"),
        ("line", {"typed_loss": "y.__class__", "rate": "0.01"}, "can't be used"),
        ("line", {"rate": "fast"}, "must be a number"),
        ("line", {"iterations": "5001"}, "5,000"),
        ("line", {"start": "1"}, "slope and intercept"),
        ("line", {"rules": []}, "at least one"),
        ("line", {"rules": ["momentum"], "momentum": "1"}, "below 1"),
        ("network", {"size": "0"}, "Hidden units must be"),
        ("batches", {"batch_size": "all, half"}, "Each batch size"),
        ("batches", {"rules": ["gd", "momentum", "adam"]}, "Up to 8 runs"),
        ("houses", {"batch_size": "1", "iterations": "5000"}, "limit is 100,000"),
    ],
)
def test_bad_input_gets_a_message_and_keeps_the_settings(source, controls, message):
    page = Page(source)
    before, run = dict(page.on_page), page.runs[0]
    assert message in page.change(**controls).text("message")
    assert page.on_page == before | controls and page.runs[0] is run
    assert not page.change(**before).text("message")


@pytest.mark.parametrize(
    "query", ["source=gone", "view=x&loss=y&rules=z&step=-1", "across=9&up=x&step=99999", "target=nope&home=1&slider=3"]
)
def test_any_address_opens_a_page(query):
    page = Page("line").change(event={"address": query})
    assert page.text("message") or page.state["step"] in (0, page.runs[0].iterations)


def test_files_open_with_no_target_and_any_can_be_chosen(tmp_path):
    files = [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    for file in files:
        pl.DataFrame({"size": [1, 2, 4], "price": [3, 5, 9]}).write_csv(file)
    page = Page("own", own_table("a.csv", files, {"target": None}))
    assert page.runs[0].params == pytest.approx([2, 1], abs=1e-3)
    assert page.change(target="size").runs[0].params == pytest.approx([0.5, -0.5], abs=1e-3)
    assert shlex.split(page.text("command"))[2:6] == [*files, "--target", "size"]


def test_a_table_that_plain_descent_cannot_finish_opens_on_auto():
    rng = np.random.default_rng(0)
    a = rng.normal(size=50)
    table = pl.DataFrame({"a": a, "b": a + 1e-3 * rng.normal(size=50), "y": a + rng.normal(size=50)})
    page = Page("own", own_table("Your table", table, {}))
    assert (page.on_page["rules"], page.runs[0].verdict) == (["auto"], "converged")
    assert page.change(rate="0.1").on_page["rules"] == ["gd", "auto"] and "gd is ticked" in page.text("remark")


def test_messages_and_notes_name_the_pages_controls(tmp_path):
    def controls_in(part):
        return [each.children for each in part if getattr(each, "className", None) == "control"]

    rows = "".join(f"{x},{2 * x + x % 3},{x % 2:02}\n" for x in range(30))
    (tmp_path / "t.csv").write_text(f"x,y,code\n{rows}lost,4,00\n")
    page = Page("own", own_table("t.csv", str(tmp_path / "t.csv"), {"target": "y"}))
    assert controls_in(page.shown["message.children"])[0] == BOXES["na"].label
    assert "Missing marks lost" in page.text("message") and page.shown["for_tables.open"]

    with pytest.raises(ds.InputError, match='na="lost"'):
        ds.explore(tmp_path / "t.csv", "y", port=0, browser=False, block=False)
    page = Page("own", _own_lesson(tmp_path / "t.csv", "y", {"na": "lost"}))
    assert [BOXES["numeric"].label] in [controls_in(note.children) for note in page.shown["notes.children"]]


def test_a_race_with_a_blow_up_stays_where_a_browser_can_draw_it():
    page = Page("function").change(formula="x**4").change(start="3", rate="1", rules=["gd", "adam"])
    assert page.runs[0].cost > 1e50
    assert max(page.shown["cost.figure"]["data"][0]["y"]) < 1e10


def test_a_comparison_marks_a_limit_only_where_larger_rates_all_fail():
    def marks(formula):
        return [trace.name.split()[0] for trace in ds.plot.compare(formula, start={"x": 1.7}).data if trace.name]

    assert "stable" in marks("(x - 3)**2") and "stable" not in marks("(x**2 - 1)**2") and "safe" in marks("x**4 + x**2")


def test_a_run_that_begins_at_the_minimum_is_drawn_at_a_readable_scale():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4))
    y = 500 + X @ [30, 0, 20, 0] + 10 * rng.normal(size=60)
    model = ds.LinearRegression(l1="auto").fit(X, y)
    assert np.ptp(ds.plot.cost(model).layout.yaxis.range) > 1e-7 * model.descent_.cost
    assert np.ptp(ds.plot.contour(model, X, y).layout.xaxis.range) > 0.1
