"""The page's layout. Its look is in assets/explorer.css."""

from collections.abc import Sequence

from dash import dcc, html
from dash.development.base_component import Component

from downslope.descent import Momentum
from downslope.views.explorer.choices import LOOKS, RULE_NAMES
from downslope.views.explorer.controls import LOSSES, USUAL
from downslope.views.explorer.limits import MOST_ITERATIONS, MOST_PARAMETERS, MOST_SECONDS, MOST_UPLOAD
from downslope.views.explorer.rates import N_STOPS
from downslope.views.explorer.table_boxes import BOXES
from downslope.views.explorer.words import dot
from downslope.views.figures.drawing import CONFIG
from downslope.views.subjects.data import MOST_ROWS

_HIDDEN = {"display": "none"}
_GRAPH_CONFIG = CONFIG | {"displayModeBar": False, "scrollZoom": False, "showTips": False, "doubleClick": "reset"}


def _field(label: str, control: Component, inline: bool = False) -> html.Div:
    name = control.id  # type: ignore[attr-defined]
    return html.Div(
        [html.Label(label, id=f"{name}_label", htmlFor=name), control], className="field inline" if inline else "field"
    )


def _typed(name: str, placeholder: str | None = None) -> dcc.Input:
    value = str(USUAL[name])
    return dcc.Input(value, "text", id=name, placeholder=placeholder, debounce=True, autoComplete="off", maxLength=5000)


def _pairs(*fields: Component) -> html.Div:
    return html.Div(list(fields), className="pairs")


def _for(name: str, part: Component) -> html.Div:
    """A part that only some lessons show."""
    return html.Div(part, id=f"for_{name}", style=_HIDDEN)


def _panel(name: str, extra: Sequence[Component] = ()) -> html.Section:
    graph = dcc.Graph(id=name, config=_GRAPH_CONFIG, responsive=True, className="graph")  # type: ignore[arg-type]
    head = html.Div([html.H2(id=f"{name}_title"), *extra], className="head")
    note = html.P(id=f"{name}_note", className="quiet")
    return html.Section([head, html.Div(graph, id=f"{name}_plot"), note], id=f"{name}_panel", className="card")


def _card(title: str, *content: Component) -> html.Section:
    return html.Section([html.H2(title), *content], className="card")


def _code(title: str, name: str) -> html.Section:
    head = html.Div([html.H2(title), dcc.Clipboard(target_id=name, title="Copy")], className="head")
    return html.Section([head, html.Pre(id=name)], className="card")


def _sources() -> list[Component]:
    label = f"Upload a table (up to {MOST_UPLOAD // 10**6} MB)"
    upload = html.Button(label, id="choose", **{"data-most": MOST_UPLOAD})  # type: ignore[arg-type]
    return [
        html.H1(["downslope ", html.Span("explorer")]),
        _field("Explore", dcc.Dropdown([], id="source", clearable=False, searchable=False, maxHeight=480)),
        dcc.Upload(upload, id="upload", className="upload"),
    ]


def _problem() -> list[Component]:
    linear = _pairs(
        _field("Predict", dcc.Dropdown([], id="target", clearable=False)),
        _field("From", dcc.Dropdown([], [], id="features", multi=True, placeholder="all others")),
        _field("Loss", dcc.Dropdown(list(LOSSES), LOSSES[0], id="loss", clearable=False, searchable=False)),
        _field("or type a loss", _typed("typed_loss", "abs(y - p)")),
    )
    boxes = [_field(box.label, _typed(name, box.example)) for name, box in BOXES.items()]
    return [
        _for("functions", _field("Function to minimise", _typed("formula"))),
        _for("linear", linear),
        _for("sizes", _field("", _typed("size"), inline=True)),
        html.Details([html.Summary("How to read the table"), _pairs(*boxes)], id="for_tables", style=_HIDDEN),
    ]


def _slider(name: str, most: float, step: float, value: float | None, tooltip: dict[str, str]) -> dcc.Slider:
    slider = dcc.Slider(0, most, step, id=name, value=value, marks=None, included=False, allow_direct_input=False)
    slider.tooltip = tooltip  # type: ignore[attr-defined]
    return slider


def _descent() -> list[Component]:
    limit = html.Div([html.Span(id="limit"), html.Div(id="unstable")], className="limit")
    rules = [{"label": html.Span([dot(LOOKS[name]), html.Span(name)]), "value": name} for name in RULE_NAMES]
    axes = [_field(f"Map {way}", dcc.Dropdown([], id=way, placeholder="any")) for way in ("across", "up")]
    momentum = [
        _field("Momentum", _typed("momentum", str(Momentum.beta)), inline=True),
        _slider("momentum_slider", 0.99, 0.01, Momentum.beta, {"placement": "top"}),
    ]
    limits = (
        f"Limits: {MOST_ITERATIONS:,} iterations, {MOST_PARAMETERS} parameters and {MOST_SECONDS} s a change. "
        f"Past {MOST_ROWS:,} rows, a sample is used."
    )
    return [
        _field("Learning rate", _typed("rate"), inline=True),
        html.Div([limit, _slider("slider", N_STOPS - 1, 1, None, {"transform": "rate"})], className="rate"),
        html.Div(id="own_rates"),
        html.Div(momentum, className="momentum"),
        _field("Rules (tick several to race)", dcc.Checklist(rules, ["gd"], id="rules")),  # type: ignore[arg-type]
        dcc.Checklist([{"label": "Standardise the columns", "value": "on"}], [], id="standardize"),
        _pairs(
            _field("Iterations", _typed("iterations")),
            _for("batches", _field("Batch sizes", _typed("batch_size", "all"))),
        ),
        _field("Start", _typed("start")),
        _for("many", _pairs(*axes)),
        html.P(limits, className="quiet"),
    ]


def _results() -> list[Component]:
    player = [
        html.Button("Play", id="play", className="main"),
        html.Button("Start", id="rewind", title="Back to the start"),
        html.Button("Back", id="back", title="One iteration back"),
        html.Button("Step", id="forward", title="One iteration on"),
        dcc.Slider(id="step", min=0, max=1, step=1, value=0, marks=None, allow_direct_input=False, updatemode="drag"),
        html.Span(id="counter"),
    ]
    pictures = [
        html.Div([html.Span(id="badges"), html.Span("working…", id="busy", role="status")], className="outcome"),
        dcc.RadioItems({"left": "model", "middle": "path", "cost": "cost"}, "middle", id="picture", inline=True),
        _panel("left"),
        _panel("middle", [dcc.RadioItems(["map", "bowl"], "map", id="view", inline=True)]),
        _panel("cost"),
    ]
    notes = html.Div([html.Ul(id="notes"), html.Ul(id="fit_notes")], className="quiet")
    told = [
        _card("The verdict", html.Div(id="verdict", role="status"), notes),
        _card("This step", html.Div(id="update")),
    ]
    code = html.Div([_code("Repeat it in Python", "python"), _code("or on the command line", "command")], id="code")
    return [
        html.P(id="sample"),
        html.Div([html.Div(player, className="player"), html.Div(pictures, className="pictures")], className="stage"),
        html.Div(told, className="readings"),
        html.Div([_card("Where it ends", html.Div(id="endings")), code], className="readings last"),
    ]


def layout() -> html.Div:
    controls = [
        html.Div(_sources(), className="sources"),
        html.Div([html.Div(_problem(), className="problem"), html.Div(_descent())], className="controls"),
    ]
    lesson = html.Header([html.Div([html.P(id="lesson"), html.P(id="trial")]), html.Div(id="onward")])
    alerts = [html.Div(id="stopped", role="alert"), html.Div(id="message", role="alert"), html.Div(id="remark")]
    stage = [lesson, html.Div(alerts, className="alerts"), html.Div(_results(), id="results")]
    hidden = [dcc.Store(id="state"), dcc.Store(id="event"), dcc.Interval(id="clock", interval=60, disabled=True)]
    return html.Div([html.Aside(controls), html.Main(stage), *hidden], className="page")
