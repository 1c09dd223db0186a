"""The Dash app. One callback turns the controls into a scene, and one address previews it while a control moves."""

import base64
import secrets
from pathlib import Path
from typing import Any

import numpy as np
from dash import ClientsideFunction, Dash, Input, Output, State, no_update
from flask import Response, request
from plotly.io.json import to_json_plotly

from downslope.errors import InputError
from downslope.views.explorer.controls import ON_PAGE, SLIDERS
from downslope.views.explorer.lessons import Values
from downslope.views.explorer.page import layout
from downslope.views.explorer.session import Event, PageState, Session
from downslope.views.explorer.showing import OUTPUTS, Changes
from downslope.views.explorer.words import for_the_page

Json = dict[str, Any]  # as the browser sent it


def make_app(session: Session) -> Dash:
    assets = str(Path(__file__).parent / "assets")
    app = Dash(__name__, assets_folder=assets, title="downslope explorer", update_title=None, enable_mcp=False)
    app.layout = layout()
    app.server.add_url_rule("/alive", "alive", lambda: "yes")

    @app.callback(
        output={name: Output(name.split(".")[0], name.split(".")[1]) for name in OUTPUTS},
        inputs={
            "on_page": {name: Input(name, "value") for name in ON_PAGE},
            "step": Input("step", "value"),
            "event": Input("event", "data"),
            "state": State("state", "data"),
        },
    )
    def respond(on_page: Values, step: int | None, event: Json | None, state: Json | None) -> Changes:
        with np.errstate(all="ignore"):
            changes = session.respond(dict(on_page), int(step or 0), Event(**event or {}), PageState(**state or {}))
        return dict.fromkeys(OUTPUTS, no_update) | changes

    # Dash drops an answer once a newer request is on its way, so a callback would show nothing until the move ended.
    def preview() -> Response:
        asked = request.get_json()
        with np.errstate(all="ignore"):
            changes = session.preview(Event(**asked["event"]), PageState(**asked["state"]))
        return Response(to_json_plotly(changes), mimetype="application/json")

    app.server.add_url_rule("/preview", "preview", preview, methods=["POST"])

    @app.callback(
        Output("event", "data", allow_duplicate=True),
        Output("message", "children", allow_duplicate=True),
        Output("upload", "contents"),
        Input("upload", "contents"),
        State("upload", "filename"),
        prevent_initial_call=True,
    )
    def upload(contents: str | None, name: str) -> tuple[object, object, object]:
        if contents is None:
            return no_update, no_update, no_update
        try:
            key = session.upload(name, base64.b64decode(contents.partition(",")[2]))
        except InputError as error:
            return no_update, for_the_page(f"{name} wasn't opened. {error}"), None
        return {"id": secrets.token_hex(8), "set": {"source": key}}, no_update, None

    _add_browser_callbacks(app)
    return app


def _add_browser_callbacks(app: Dash) -> None:
    """Their code is in assets/."""
    app.clientside_callback(ClientsideFunction("address", "read"), Output("event", "data"), Input("event", "id"))
    app.clientside_callback(ClientsideFunction("address", "write"), Input("state", "data"), prevent_initial_call=True)
    app.clientside_callback(
        ClientsideFunction("follow", "slide"),
        [Input(name, "drag_value") for name in SLIDERS],
        prevent_initial_call=True,
    )
    app.clientside_callback(
        ClientsideFunction("player", "play"),
        [Output("step", "value", allow_duplicate=True), Output("clock", "disabled"), Output("play", "children")],
        [*(Input(name, "n_clicks") for name in ("play", "rewind", "back", "forward")), Input("clock", "n_intervals")],
        [State("step", "value"), State("step", "max"), State("clock", "disabled"), State("state", "data")],
        prevent_initial_call=True,
    )
