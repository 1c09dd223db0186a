"""The Dash app: one callback turns the controls into a scene, and small ones in the browser play it and note it."""

import base64
import secrets
import threading
from pathlib import Path
from typing import Any

import numpy as np
from dash import ClientsideFunction, Dash, Input, Output, State, no_update

from downslope.errors import InputError
from downslope.views.explorer.choices import Controls
from downslope.views.explorer.controls import ON_PAGE
from downslope.views.explorer.page import layout
from downslope.views.explorer.session import Session
from downslope.views.explorer.showing import OUTPUTS, Changes
from downslope.views.explorer.words import for_the_page


def make_app(session: Session) -> Dash:
    assets, lock = str(Path(__file__).parent / "assets"), threading.Lock()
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
    def respond(on_page: Controls, step: int, event: Any, state: Any) -> Changes:
        with lock, np.errstate(all="ignore"):
            return dict.fromkeys(OUTPUTS, no_update) | session.respond(dict(on_page), step, event, state)

    @app.callback(
        Output("event", "data", allow_duplicate=True),
        Output("message", "children", allow_duplicate=True),
        Output("upload", "contents"),
        Input("upload", "contents"),
        State("upload", "filename"),
        prevent_initial_call=True,
    )
    def upload(contents: str | None, name: str) -> tuple[Any, ...]:
        if contents is None:
            return (no_update,) * 3
        try:
            with lock:
                key = session.upload(name, base64.b64decode(contents.partition(",")[2]))
        except InputError as error:
            return no_update, for_the_page(f"{name} wasn't opened. {error}"), None
        return {"id": secrets.token_hex(8), "set": {"source": key}}, no_update, None

    app.clientside_callback(ClientsideFunction("address", "read"), Output("event", "data"), Input("event", "id"))
    app.clientside_callback(ClientsideFunction("address", "write"), Input("state", "data"), prevent_initial_call=True)
    app.clientside_callback(
        ClientsideFunction("player", "play"),
        [Output("step", "value", allow_duplicate=True), Output("clock", "disabled"), Output("play", "children")],
        [*(Input(name, "n_clicks") for name in ("play", "rewind", "back", "forward")), Input("clock", "n_intervals")],
        [State("step", "value"), State("step", "max"), State("clock", "disabled"), State("state", "data")],
        prevent_initial_call=True,
    )
    return app
