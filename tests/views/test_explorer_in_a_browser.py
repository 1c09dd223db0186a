"""The explorer as a user meets it: with a pointer, at real places on the screen."""

import json
import re
import shlex
import threading

import numpy as np
import polars as pl
import pytest

import downslope as ds
from downslope.cli import main
from downslope.views.explorer import session
from downslope.views.explorer.lessons import LESSONS

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")


@pytest.fixture(scope="module")
def explorer():
    with pytest.MonkeyPatch.context() as patch, ds.explore(port=0, browser=False, block=False) as running:
        for limit in ("MOST_SECONDS", "PREVIEW_SECONDS"):  # a loaded machine may need longer
            patch.setattr(session, limit, 600)
        yield running


class User:
    def __init__(self, page):
        self.page = page
        self.verdict, self.badges = page.locator("#verdict"), page.locator("#verdict .badge")
        expect(self.badges.first).to_be_visible()

    def __getitem__(self, name):
        return self.page.locator(f"#{name}")

    def type(self, name, text):
        self[name].click()
        self[name].fill(text)
        self[name].press("Enter")

    def tick(self, name, label):
        self[name].get_by_text(label, exact=True).click()

    def choose(self, name, label):
        self[name].click()
        self.page.locator(".dash-dropdown-content").get_by_text(label, exact=True).click()
        self.page.keyboard.press("Escape")
        expect(self[name]).to_contain_text(label)

    def upload(self, name, content):
        self.page.set_input_files("#upload input", {"name": name, "mimeType": "text/csv", "buffer": content})

    def follow(self, words):
        self.verdict.get_by_role("button", name=re.compile(words)).click()

    def ranges(self, panel="middle"):
        return self.page.evaluate(
            f"['xaxis', 'yaxis'].map(name => document.querySelector('#{panel} .js-plotly-plot').layout[name].range)"
        )

    def pixel(self, x, y, panel="middle"):
        self.page.wait_for_function(
            "() => !document.querySelector('[data-dash-is-loading=true], .dash-graph--pending')"
        )
        area = self[panel].locator(".nsewdrag")
        area.hover(trial=True)  # it waits until the plot has stopped moving
        box, ((left, right), (low, high)) = area.bounding_box(), self.ranges(panel)
        return (
            box["x"] + box["width"] * (x - left) / (right - left),
            box["y"] + box["height"] * (high - y) / (high - low),
        )

    def slide_to(self, pixels_from_the_mark):
        track = self["slider"].locator(".dash-slider-track").bounding_box()
        self.page.mouse.click(self["unstable"].bounding_box()["x"] + pixels_from_the_mark, track["y"] + 2)

    def hold(self, slider):
        self[slider].get_by_role("slider").hover()
        self.page.mouse.down()

    @property
    def start(self):
        return [float(part) for part in self["start"].input_value().split(",")]


@pytest.fixture
def opened(explorer, visit):
    return lambda query="", **how: User(visit(explorer.url, query, **how))


def test_the_advice_after_a_blow_up_works(opened):
    user = opened()
    user.type("rate", "0.1")
    expect(user.badges).to_have_text("diverged")
    last = re.search(r"of (\d+)", user["counter"].inner_text())[1]
    expect(user.verdict).to_contain_text(f"blew up by iteration {last}:")
    user.follow("Set the rate")
    expect(user.badges).to_have_text("converged")
    user.type("rate", "0.1")
    expect(user.badges).to_have_text("diverged")
    user.type("rate", "")
    expect(user.badges).to_have_text("converged")
    expect(user["rate"]).to_have_attribute("placeholder", "its own: 0.042")


def test_the_houses_get_the_true_cause_and_its_cure(opened):
    user = opened("?source=houses&batch_size=10")
    expect(user.verdict).to_contain_text("The cause is the columns' scale")
    user.type("batch_size", "")
    user.tick("rules", "adam")
    expect(user.badges).to_have_count(2)
    user.tick("rules", "gd")
    expect(user.badges).to_have_count(1)
    expect(user.verdict).to_contain_text("The rate is far too small")
    assert not re.search(r"max_iter|learning_rate|default optimizer", user.verdict.inner_text())
    user.follow("Set the rate")
    expect(user.verdict).to_contain_text("The cause is the columns' scale")
    user.follow("Tick Standardise")
    expect(user.badges).to_have_text("converged")


def test_the_page_changes_no_rate_but_the_lessons_own_and_says_so(opened):
    user = opened("?source=houses")
    user.tick("standardize", "Standardise the columns")
    expect(user.badges).to_have_text("converged")
    expect(user["remark"]).to_contain_text("The lesson's rate, 1e-7, was for another cost")
    user.type("typed_loss", "where(p > y, p - y, 5*(y - p))")
    expect(user["python"]).to_contain_text("where(p > y")
    slope, best = map(float, user["endings"].locator("tr", has_text="size").locator("td").all_inner_texts())
    assert slope == pytest.approx(best, rel=0.02)

    user.type("rate", "0.1")
    expect(user["python"]).to_contain_text("learning_rate=0.1,")
    user.tick("standardize", "Standardise the columns")
    expect(user["python"]).to_contain_text("standardize=False")
    expect(user["rate"]).to_have_value("0.1")


def test_the_slider_has_room_for_bouncing_and_its_mark_is_true(opened):
    user = opened()
    expect(user["limit"]).to_have_text("stable limit 0.0845")
    for pixels, words in [(20, "diverged"), (-22, "It is bouncing"), (-75, "converged"), (-4, "It is bouncing")]:
        user.slide_to(pixels)
        expect(user.verdict).to_contain_text(words)
    user.choose("source", "Two valleys")
    expect(user["limit"]).to_have_text("safe below 0.0652")


def test_a_click_starts_where_the_pointer_is_and_a_double_click_does_not(opened):
    user = opened("?source=saddle")
    expect(user.verdict).to_contain_text("saddle")
    x, y = user.pixel(1, 0)
    user.page.mouse.click(x, y - 4)  # right beside the path
    expect(user.badges).to_have_text("converged")
    first = user.start
    assert first[0] == pytest.approx(1, abs=0.02) and 0.03 < first[1] < 0.09

    whole = user.ranges()
    x, y = user.pixel(-1, 1)
    user.page.mouse.move(x, y)
    user.page.mouse.down()
    user.page.mouse.move(x + 120, y + 120, steps=3)
    user.page.mouse.up()
    plot = "document.querySelector('#middle .js-plotly-plot').layout.xaxis.range[0]"
    user.page.wait_for_function(f"() => {plot} > -1.5")
    user.page.mouse.dblclick(*user.pixel(-0.5, 0.5))
    user.page.wait_for_function(f"() => {plot} == {whole[0][0]}")
    user.page.wait_for_timeout(700)
    user.type("iterations", "150")
    expect(user["python"]).to_contain_text("max_iter=150")
    assert user.start == first


def test_the_path_and_the_verdict_follow_the_sliders_before_they_are_let_go(opened):
    user = opened()
    page, path = user.page, "document.querySelector('#middle .js-plotly-plot').data.find(trace => trace.name == 'path')"
    user.hold("slider")
    mark = user["unstable"].bounding_box()
    page.mouse.move(mark["x"] + 25, mark["y"] + 10)
    expect(user.badges).to_have_text("diverged")
    page.wait_for_function(f"() => Math.max(...{path}.x) > 5")
    expect(user["rate"]).to_have_value("0.07")
    rate = user["slider"].locator(".dash-slider-tooltip").inner_text()
    expect(user.verdict).to_contain_text(f"at rate {rate} ")
    page.mouse.up()
    expect(user["rate"]).to_have_value(rate)

    user["reset"].click()
    expect(user["counter"]).to_contain_text("iteration 0 of")
    user.hold("momentum_slider")
    track = user["momentum_slider"].bounding_box()
    page.mouse.move(track["x"] + track["width"] / 2, track["y"] + 10)
    expect(user.badges).to_have_count(2)
    page.mouse.up()
    expect(user["python"]).to_contain_text(re.compile(r"Momentum\(beta=0\.[45]"))


@pytest.mark.parametrize("phone", [False, True])
def test_the_verdict_follows_a_dragged_start(opened, phone):
    user = opened("?source=saddle", phone=phone)
    screen = user.page.context.new_cdp_session(user.page)

    def point(touch, mouse, *place):
        spot = dict(zip("xy", place, strict=True))
        if phone:
            screen.send(
                "Input.dispatchTouchEvent", {"type": touch, "touchPoints": [] if touch == "touchEnd" else [spot]}
            )
        else:
            screen.send("Input.dispatchMouseEvent", {"type": mouse, "button": "left", "clickCount": 1, **spot})

    start, off_ridge, beyond = user.pixel(1.6, 0), user.pixel(1.6, 1), user.pixel(-1, -1.5)
    point("touchStart", "mousePressed", *start)
    point("touchMove", "mouseMoved", *off_ridge)
    expect(user.badges).to_have_text("converged")
    expect(user["start"]).to_have_value("1.6, 0")
    point("touchMove", "mouseMoved", *beyond)
    point("touchEnd", "mouseReleased", *beyond)
    expect(user["start"]).to_have_value(re.compile("^-"))
    assert user.start == pytest.approx([-1, -1.5], abs=0.05)
    assert user.ranges() == LESSONS["saddle"].window and user.page.evaluate("scrollY") == 0


def test_slow_work_hides_the_old_verdict(opened, monkeypatch):
    user = opened()
    may_go_on, scene_of = threading.Event(), session.scene_of
    monkeypatch.setattr(session, "scene_of", lambda choices: may_go_on.wait(600) and scene_of(choices))
    try:
        user.type("rate", "0.1")
        expect(user["busy"]).to_be_visible()
        expect(user["badges"]).to_be_hidden()
    finally:
        may_go_on.set()
    expect(user.badges).to_have_text("diverged")
    expect(user["busy"]).to_be_hidden()


def test_on_a_phone_each_control_has_the_picture_and_the_verdict_in_view(opened):
    user = opened("?source=network", phone=True)
    for control in ("size", "slider", "momentum_slider", "rules", "standardize", "start", "play"):
        user[control].evaluate("control => control.scrollIntoView()")
        picture, box = user["left"].bounding_box(), user[control].bounding_box()
        assert picture["y"] + picture["height"] <= box["y"]
        for part in (control, "left", "badges"):
            expect(user[part]).to_be_in_viewport(ratio=0.99)
    expect(user["middle"]).to_be_hidden()
    user.tick("picture", "path")
    expect(user["middle"]).to_be_visible()


def assert_snippets_repeat_the_page(user, capsys):
    rows = (
        user["endings"]
        .locator("tbody tr")
        .evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")
    )
    numbers = [cells for name, *cells in rows if not name.startswith(("of which", "and the penalty"))]
    capsys.readouterr()
    exec(user["python"].text_content(), {})
    printed = capsys.readouterr().out.splitlines()
    commands = user["command"].text_content().splitlines()
    for index, (verdict, command) in enumerate(zip(user.badges.all_text_contents(), commands, strict=True)):
        iterations, cost, *params = (cells[index] for cells in numbers)
        assert printed[2 * index].split()[-3:] == [verdict, iterations, cost]
        assert printed[2 * index + 1].split() == params
        with pytest.raises(SystemExit):
            main([*shlex.split(command)[1:], "--json"])
        result = json.loads(capsys.readouterr().out)
        descent = result.get("descent", result)
        assert [descent["verdict"], str(descent["iterations"]), f"{descent['cost']:.6g}"] == [verdict, iterations, cost]


def test_both_snippets_give_the_pages_numbers_in_every_lesson(opened, capsys):
    user = opened()
    for source, lesson in LESSONS.items():
        scenes = [""]
        if lesson.table is not None:
            scenes += [f"&standardize={on}&batch_size={size}" for on in ("", "on") for size in ("", "4")]
        for scene in scenes:
            # Opened in place, as by Back: loading the page again would take far longer.
            query = f"?source={source}{scene}" + "&iterations=60" * bool(scene)
            event = user.page.evaluate("query => { send({id: query, address: query}); return query; }", query)
            user.page.wait_for_function("event => pageState.event === event", arg=event)
            expect(user["results"]).not_to_have_attribute("data-dash-is-loading", "true")
            expect(user["message"]).to_be_empty()
            assert ("batch_size=4" in user["python"].text_content()) == scene.endswith("4")
            assert_snippets_repeat_the_page(user, capsys)


def test_a_start_is_taken_after_a_formula_that_failed(opened):
    user = opened("?source=function")
    user.type("formula", "x/log(x)")
    expect(user["message"]).to_contain_text("start")
    user.type("start", "3")
    expect(user["message"]).to_be_empty()
    expect(user["endings"]).to_contain_text("2.71828")
    expect(user["python"]).to_contain_text("{'x': 3.0}")


def test_the_scene_lives_in_the_address(opened):
    user = opened()
    user["next"].click()
    expect(user["lesson"]).to_contain_text("The houses")
    user.page.mouse.click(*user.pixel(400, 30_000))
    expect(user["python"]).to_contain_text("start=")
    user["rewind"].click()
    expect(user["update"]).to_contain_text("The start")
    user["forward"].click()
    expect(user.page).to_have_url(re.compile("step=1$"))
    python, frame = user["python"].inner_text(), user.ranges()

    user.page.reload()
    expect(user["update"]).to_contain_text("Iteration 1:")
    user.pixel(0, 0)
    assert (user["python"].inner_text(), user.ranges()) == (python, frame)
    user.page.go_back()
    expect(user["start"]).to_have_value("")
    user.page.go_back()
    expect(user["lesson"]).to_contain_text("The five-point line")
    user.page.go_forward()
    expect(user["rate"]).to_have_value("1e-7")


def test_the_player_moves_the_map_and_the_bowl(opened):
    user = opened("?step=0")
    expect(user["update"]).to_contain_text("The start")
    user["forward"].click()
    lengths = "document.querySelector('#middle .js-plotly-plot')?.data?.find(trace => trace.name == 'path').x.length"
    user.page.wait_for_function(f"() => {lengths} == 2")
    user.tick("view", "bowl")
    expect(user["middle_title"]).to_have_text("The cost as a surface")
    user["play"].click()
    user.page.wait_for_function(f"() => {lengths} > 3")
    user["play"].click()
    expect(user["play"]).to_have_text("Play")


def test_a_race_with_auto_and_momentum_is_repeated_by_the_copied_python(opened, capsys):
    user = opened("?rate=0.1&iterations=50")
    user.follow("Tick auto")
    expect(user.badges).to_have_text(["diverged", "converged"])
    user.type("momentum", "0.5")
    expect(user.badges).to_have_count(3)
    expect(user["update"]).to_contain_text("plus 0.5 of the last direction")
    user.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    user["code"].get_by_title("Copy").first.click()
    user.page.wait_for_function("async () => (await navigator.clipboard.readText()).includes('runs')")
    exec(user.page.evaluate("navigator.clipboard.readText()"), {})
    printed = capsys.readouterr().out.split()
    table = np.reshape(user["endings"].locator("td").all_inner_texts(), (4, 4)).T
    assert np.reshape(printed, (3, 6))[:, 2:].tolist() == table[:3].tolist()


def test_next_leads_through_every_lesson(opened):
    user = opened()
    for index, lesson in enumerate(LESSONS.values()):
        if index:
            user["next"].click()
        expect(user["trial"]).to_have_text(f"Try: {lesson.trial}")
        expect(user["message"]).to_be_empty()
        if lesson.size == "clusters":
            expect(user["left"].locator(".xtitle")).to_have_text("east")
            user.page.mouse.click(*user.pixel(3, 7.5, "left"))
            expect(user["endings"].locator("tr", has_text="cost").locator("td").first).to_have_text(re.compile(r"^5\."))
        if lesson.size == "hidden":
            user.type("size", "2")
            expect(user["start_label"]).to_have_text("Start (9 numbers)")
    expect(user["next"]).to_have_count(0)


def test_an_upload_opens_finished_and_keeps_its_choices(opened, tmp_path):
    user = opened()
    user.upload("empty.csv", b"")
    expect(user["message"]).to_contain_text("empty.csv wasn't opened")
    (tmp_path / "large.csv").write_bytes(b"1" * 20_000_001)
    user.page.set_input_files("#upload input", tmp_path / "large.csv")
    expect(user["message"]).to_contain_text("The limit for an upload is 20 MB")

    rng, tag = np.random.default_rng(0), "<img src=x onerror=alert(1)>"
    rows = [f"{x:.2f};{x + rng.normal(0, 0.3):.2f};{3 * x + rng.normal():.2f}" for x in rng.uniform(1, 9, 40)]
    user.upload("rain.csv", "\n".join([f"{tag};sun;Ernte ü", *rows]).replace(".", ",").encode())
    expect(user["lesson"]).to_contain_text("rain.csv")
    expect(user.badges).to_have_text("converged")
    user.choose("features", tag)
    expect(user["left"].locator(".xtitle")).to_have_text(tag)
    user.choose("target", tag)
    expect(user["remark"]).to_contain_text("changed places")
    expect(user["left"].locator(".xtitle")).to_have_text("Ernte ü")

    user.choose("source", "A saddle")
    expect(user.verdict).to_contain_text("saddle")
    user.choose("source", "rain.csv")
    expect(user["left"].locator(".ytitle")).to_have_text(tag)
    expect(user["features"]).to_contain_text("Ernte ü")


def test_what_the_reader_asks_for_can_be_given_on_the_page(opened, tmp_path):
    from xlsxwriter import Workbook

    user = opened()
    user.upload("gaps.csv", "\n".join(["x,y", *(f"{x},{2 * x + x % 3}" for x in range(30)), "lost,4"]).encode())
    expect(user["message"].locator(".control").first).to_have_text("Missing marks")
    assert "--" not in user["message"].inner_text()
    user.type("na", "lost")
    expect(user["message"]).to_be_empty()
    expect(user["command"]).to_contain_text("--na lost")

    with Workbook(tmp_path / "two.xlsx") as book:
        pl.DataFrame({"a": [1, 2, 4, 5], "b": [2, 5, 7, 9]}).write_excel(book, "First")
        pl.DataFrame({"rain": [1, 2, 4, 7], "crop": [3, 4, 9, 11]}).write_excel(book, "Second")
    user.upload("two.xlsx", (tmp_path / "two.xlsx").read_bytes())
    expect(user["notes"]).to_contain_text("Sheet picks another")
    user.type("sheet", "Second")
    expect(user["left"].locator(".xtitle")).to_have_text("rain")


def test_every_parameter_can_be_read_and_classes_go_by_name(opened):
    rng = np.random.default_rng(0)
    columns = [f"How would you rate the service that you received at the {place}" for place in ("bar", "desk", "door")]
    classes = [f"Customer was somewhat {mood}" for mood in ("annoyed", "content", "delighted")]
    table = pl.DataFrame({name: rng.normal(size=90) for name in columns} | {"mood": rng.choice(classes, 90)})
    user = opened()
    user.upload("survey.csv", table.write_csv().encode())
    expect(user["lesson"]).to_contain_text("survey.csv")
    user.type("iterations", "1")
    expect(user.verdict).to_contain_text("(class Customer was somewhat")
    names = user["endings"].locator("tbody th").all_inner_texts()[2:]
    assert sorted(names) == sorted(f"{column} ({name})" for column in [*columns, "intercept"] for name in classes)
    steps = [line.split(" = ")[0].strip() for line in user["update"].locator("pre").inner_text().splitlines()[1:]]
    assert len(set(steps)) == 12 and max(map(len, steps)) < 50
    expect(user["left"].locator(".ytick")).to_contain_text(["annoyed", "content", "delighted"])
    user.page.goto(f"{user.page.url}&across=0&up=1")
    expect(user["middle"].locator(".xtitle")).to_contain_text("bar")
    expect(user["middle"].locator(".ytitle")).to_contain_text("desk")


@pytest.mark.parametrize("view", ["map", "bowl"])
def test_on_a_phone_a_swipe_over_a_chart_scrolls_the_page(opened, view):
    user = opened(f"?source=saddle&view={view}", phone=True)
    page = user.page
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    expect(user["middle"].locator(".main-svg").first).to_be_visible()
    user["middle"].scroll_into_view_if_needed()
    box, before = user["middle"].bounding_box(), page.evaluate("scrollY")
    x, y, screen = box["x"] + box["width"] / 2, box["y"] + box["height"] * 0.7, page.context.new_cdp_session(page)
    for kind, rise in [("touchStart", 0), *(("touchMove", rise) for rise in range(20, 161, 20)), ("touchMove", 160)]:
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - rise}]})
    screen.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})
    page.wait_for_function(f"() => scrollY > {before + 80}")
    expect(user["start"]).to_have_value("1.6, 0")
    if view == "map":
        page.touchscreen.tap(*user.pixel(1, 1))
        expect(user.badges).to_have_text("converged")
        assert user.start == pytest.approx([1, 1], abs=0.05)


def test_a_stopped_server_is_noticed_and_so_is_its_return(visit):
    with ds.explore(port=0, browser=False, block=False) as first:
        user = User(visit(first.url, expected="ERR_CONNECTION|ERR_FAILED|ERR_EMPTY"))
    expect(user["stopped"]).to_contain_text("The explorer has stopped")
    with ds.explore(port=first.port, browser=False, block=False):
        expect(user["stopped"]).to_be_empty()
        user.type("rate", "0.1")
        expect(user.badges).to_have_text("diverged")
        user.page.close()
