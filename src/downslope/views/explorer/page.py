"""The page's layout. Its look is in assets/explorer.css."""

from typing import Any

from dash import dcc, html

from downslope.views.explorer.choices import MOST_ITERATIONS, RACERS
from downslope.views.explorer.controls import LOSSES, USUAL
from downslope.views.explorer.question import MOST_PARAMETERS, MOST_SECONDS
from downslope.views.explorer.rates import N_STOPS
from downslope.views.explorer.session import MOST_UPLOAD
from downslope.views.explorer.table_boxes import BOXES
from downslope.views.figures.drawing import CONFIG
from downslope.views.subjects.model import MOST_ROWS

_HIDDEN = {"display": "none"}


def _field(label: str, control: Any, **props: Any) -> Any:
    name = html.Label(label, id=f"{control.id}_label", htmlFor=control.id)
    return html.Div([name, control], **{"className": "field", **props})


def _typed(name: str, **props: Any) -> Any:
    return dcc.Input(id=name, type="text", value=USUAL[name], debounce=True, autoComplete="off", **props)


def _chosen(name: str, options: Any = (), **props: Any) -> Any:
    return dcc.Dropdown(id=name, **{"options": list(options), "value": USUAL[name], "clearable": False, **props})


def _pairs(*fields: Any, **props: Any) -> Any:
    return html.Div(list(fields), className="pairs", **props)


def _panel(name: str, *extra: Any) -> Any:
    config: Any = CONFIG | {"displayModeBar": False, "scrollZoom": False, "showTips": False, "doubleClick": "reset"}
    graph = html.Div(dcc.Graph(id=name, config=config, responsive=True, className="graph"), id=f"{name}_plot")
    head = html.Div([html.H2(id=f"{name}_title"), *extra], className="head")
    return html.Section([head, graph, html.P(id=f"{name}_note", className="quiet")], className="card")


def _card(title: str, *content: Any) -> Any:
    return html.Section([html.H2(title), *content], className="card")


def _code(title: str, name: str) -> Any:
    head = html.Div([html.H2(title), dcc.Clipboard(target_id=name, title="Copy")], className="head")
    return html.Section([head, html.Pre(id=name)], className="card")


def _problem() -> list[Any]:
    upload = html.Button(f"Upload a table (up to {MOST_UPLOAD // 10**6} MB)", id="choose", **{"data-most": MOST_UPLOAD})  # type: ignore[arg-type]
    boxes = [_field(box.label, _typed(name, placeholder=box.example, maxLength=2000)) for name, box in BOXES.items()]
    return [
        html.H1(["downslope ", html.Span("explorer")]),
        _field("Explore", _chosen("source", searchable=False, maxHeight=480)),
        dcc.Upload(upload, id="upload", className="upload"),
        _field("Function to minimise", _typed("formula", maxLength=2000), id="for_functions", style=_HIDDEN),
        _pairs(
            _field("Predict", _chosen("target")),
            _field("From", _chosen("features", multi=True, clearable=True, placeholder="all others")),
            _field("Loss", _chosen("loss", ["usual", *LOSSES], searchable=False)),
            _field("or type a loss", _typed("typed_loss", placeholder="abs(y - p)", maxLength=2000)),
            id="for_linear",
        ),
        _field("", _typed("size"), id="for_sizes", className="field inline", style=_HIDDEN),
        html.Details([html.Summary("How to read the table"), _pairs(*boxes)], id="for_tables", style=_HIDDEN),
    ]


def _descent() -> list[Any]:
    slider = dcc.Slider(0, N_STOPS - 1, 1, id="slider", marks={}, included=False, allow_direct_input=False)
    slider.tooltip = {"transform": "rate"}  # type: ignore[attr-defined]
    limit = html.Div([html.Span(id="limit"), html.Div(id="unstable")], className="limit")
    limits = (
        f"Limits: {MOST_ITERATIONS:,} iterations, {MOST_PARAMETERS} parameters and {MOST_SECONDS} s a run. "
        f"Past {MOST_ROWS:,} rows, a sample is used."
    )
    return [
        _field("Learning rate", _typed("rate"), className="field inline"),
        html.Div([limit, slider], className="rate"),
        _field("Rules (tick several to race)", dcc.Checklist(list(RACERS), USUAL["rules"], id="rules")),
        html.Div(
            [
                _field("Iterations", _typed("iterations")),
                _field("Momentum", _typed("momentum", placeholder=USUAL["momentum"])),
                _field("Batch size", _typed("batch_size", placeholder="all"), id="for_batches"),
            ],
            className="triple",
        ),
        dcc.Checklist([{"label": "Standardise the columns", "value": "on"}], [], id="standardize"),
        _field("Start", _typed("start")),
        _pairs(
            _field("Map across", _chosen("across", clearable=True, placeholder="any")),
            _field("Map up", _chosen("up", clearable=True, placeholder="any")),
            id="for_many",
            style=_HIDDEN,
        ),
        html.P(limits, className="quiet"),
    ]


def _results() -> list[Any]:
    player = [
        html.Button("Play", id="play", className="main"),
        html.Button("Start", id="rewind", title="Back to the start"),
        html.Button("Back", id="back", title="One iteration back"),
        html.Button("Step", id="forward", title="One iteration on"),
        dcc.Slider(id="step", min=0, max=1, step=1, value=0, marks=None, allow_direct_input=False, updatemode="drag"),
        html.Span(id="counter"),
        html.Span(id="badges"),
    ]
    view = dcc.RadioItems(["map", "bowl"], "map", id="view", inline=True)
    told = [
        _card("The verdict", html.Div(id="verdict", role="status"), html.Ul(id="notes", className="quiet")),
        _card("This step", html.Div(id="update")),
    ]
    code = html.Div([_code("Repeat it in Python", "python"), _code("or on the command line", "command")], id="code")
    return [
        html.Div(player, className="player"),
        html.Div([_panel("left"), _panel("middle", view), _panel("cost")], className="panels"),
        html.Div(told, className="readings"),
        html.Div([_card("Where it ends", html.Div(id="endings")), code], className="readings last"),
    ]


def layout() -> Any:
    lesson = html.Header([html.Div([html.P(id="lesson"), html.P(id="trial")]), html.Div(id="onward")])
    alerts = [html.Div(id="stopped", role="alert"), html.Div(id="message", role="alert"), html.Div(id="remark")]
    stage = [lesson, html.Div(alerts, className="alerts"), html.Div(_results(), id="results")]
    hidden = [dcc.Store(id="state"), dcc.Store(id="event"), dcc.Interval(id="clock", interval=60, disabled=True)]
    return html.Div([html.Aside([*_problem(), html.Hr(), *_descent()]), html.Main(stage), *hidden], className="page")
