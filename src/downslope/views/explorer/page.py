"""The page's layout. Its look is in assets/explorer.css."""

from typing import Any

from dash import dcc, html

from downslope.descent import RULES
from downslope.views.explorer.controls import LOSSES, USUAL
from downslope.views.explorer.scene import MOST_ITERATIONS, MOST_PARAMETERS, MOST_SECONDS
from downslope.views.figures.drawing import CONFIG
from downslope.views.subjects.model import MOST_ROWS

MOST_UPLOAD = 20_000_000  # bytes
PANELS = ("left", "middle", "cost")


def _field(label: str, control: Any, **props: Any) -> Any:
    return html.Div([html.Label(label, htmlFor=control.id), control], **{"className": "field", **props})


def _typed(name: str, **props: Any) -> Any:
    return dcc.Input(id=name, type="text", value=USUAL[name], debounce=True, autoComplete="off", **props)


def _chosen(name: str, options: Any = (), **props: Any) -> Any:
    return dcc.Dropdown(id=name, **{"options": list(options), "value": USUAL[name], "clearable": False, **props})


def _panel(name: str, *extra: Any) -> Any:
    graph = dcc.Graph(id=name, config=CONFIG | {"displayModeBar": False}, responsive=True, className="graph")  # type: ignore[arg-type]
    head = html.Div([html.H2(id=f"{name}_title"), *extra], className="head")
    return html.Section([head, graph, html.P(id=f"{name}_note", className="quiet")], className="card")


def _code(title: str, name: str) -> list[Any]:
    copy = dcc.Clipboard(target_id=name, title="Copy")
    return [html.Div([html.H3(title), copy], className="head"), html.Pre(id=name)]


def layout(sources: list[Any], source: str) -> Any:
    losses = [{"label": "usual", "value": "usual"}, *({"label": name, "value": name} for name in LOSSES)]
    upload = html.Button(f"Upload a table (up to {MOST_UPLOAD // 10**6} MB)", id="choose", **{"data-most": MOST_UPLOAD})  # type: ignore[arg-type]
    problem = [
        _field("Explore", _chosen("source", sources, value=source, searchable=False, maxHeight=400)),
        dcc.Upload(upload, id="upload", className="upload"),
        _field("Function to minimise", _typed("formula", maxLength=2000), id="for_functions"),
        html.Div(
            [
                _field("Predict", _chosen("target")),
                _field("From", _chosen("features", multi=True, clearable=True, placeholder="all others")),
                _field("Loss", _chosen("loss", losses, searchable=False)),
                _field("or type a loss", _typed("typed_loss", placeholder="abs(y - p)", maxLength=2000)),
            ],
            id="for_tables",
            className="pairs",
        ),
    ]
    slider = dcc.Slider(
        id="slider", min=-4, max=1, step=0.01, included=False, allow_direct_input=False, tooltip={"transform": "rate"}
    )
    descent = [
        _field("Learning rate", _typed("rate"), className="field inline"),
        html.Div([html.Div(html.Div(id="unstable"), className="limit"), slider], className="rate"),
        _field("Rules (tick several to race)", dcc.Checklist(list(RULES), USUAL["rules"], id="rules")),
        html.Div(
            [
                _field("Iterations", _typed("iterations")),
                _field("Batch size", _typed("batch_size", placeholder="all rows"), id="for_batches"),
            ],
            className="pairs",
        ),
        dcc.Checklist([{"label": "Standardise the columns", "value": "on"}], [], id="standardize"),
        html.Div([html.Label(id="start_label", htmlFor="start"), _typed("start")], className="field"),
        html.Div(
            [
                _field("Map across", _chosen("across", clearable=True, placeholder="auto")),
                _field("Map up", _chosen("up", clearable=True, placeholder="auto")),
            ],
            id="for_many",
            className="pairs",
        ),
    ]
    limits = (
        f"Limits: {MOST_ITERATIONS:,} iterations, {MOST_PARAMETERS} parameters and {MOST_SECONDS} s a run. "
        f"Past {MOST_ROWS:,} rows, a sample is used."
    )
    descent.append(html.P(limits, className="quiet"))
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
    stage = [
        html.P(id="lesson"),
        html.Div(id="message", role="alert"),
        html.Div(player, className="player"),
        html.Div([_panel("left"), _panel("middle", view), _panel("cost")], className="panels"),
        html.Div(
            [
                html.Section([html.H2("This step"), html.Div(id="update")], className="card"),
                html.Section([html.H2("The verdict"), html.Div(id="verdict", role="status")], className="card"),
            ],
            className="readings",
        ),
        html.Div(
            [
                html.Section(_code("Repeat it in Python", "python"), className="card"),
                html.Section([*_code("or on the command line", "command"), html.Ul(id="notes")], className="card"),
            ],
            className="readings",
        ),
    ]
    hidden = [dcc.Store(id="state"), dcc.Interval(id="clock", interval=60, disabled=True)]
    title = html.H1(["downslope ", html.Span("explorer")])
    return html.Div([html.Aside([title, *problem, html.Hr(), *descent]), html.Main(stage), *hidden], className="page")
