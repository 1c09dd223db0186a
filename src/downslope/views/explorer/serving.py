"""Serving the explorer, to this computer alone."""

import os
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from numbers import Integral
from typing import TYPE_CHECKING

from downslope.declaring import options_of
from downslope.dialect import speaking
from downslope.errors import InputError
from downslope.options.reading import ColumnName, Reading
from downslope.options.table import PROBLEM, TableLike
from downslope.tables.options import make_options
from downslope.tables.reading.sources import files_of
from downslope.views.explorer.choices import question_of
from downslope.views.explorer.controls import opening
from downslope.views.explorer.lessons import Lesson, own_table
from downslope.views.explorer.limits import MOST_UPLOAD
from downslope.views.explorer.question import column_names, read_table
from downslope.views.explorer.words import as_control
from downslope.views.repeating import changed

if TYPE_CHECKING:
    from flask import Flask, Response

HOST = "127.0.0.1"
USUAL_PORT = 8050
# The page may load from, and send to, its own server and nothing else. Plotly's 3D code needs eval.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"


class Explorer:
    """A running explorer. In a notebook it shows itself."""

    def __init__(self, own: Lesson | None, port: int | None) -> None:
        from werkzeug.serving import WSGIRequestHandler, make_server

        from downslope.views.explorer.app import make_app
        from downslope.views.explorer.session import Session

        class Quiet(WSGIRequestHandler):
            def log_request(self, *_: object) -> None:
                pass

        with _listen(port) as listener:
            self.port = listener.getsockname()[1]
            flask_app = make_app(Session(own)).server
            _guard(flask_app, self.port)
            self._server = make_server(HOST, self.port, flask_app, True, request_handler=Quiet, fd=listener.fileno())
        self.url = f"http://{HOST}:{self.port}/"
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Until it is stopped."""
        while self._thread.is_alive():
            self._thread.join(0.5)

    def stop(self) -> None:
        self._server.shutdown()
        self._thread.join()

    def __enter__(self) -> "Explorer":
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<downslope explorer at {self.url}>"

    def _repr_html_(self) -> str:
        return (
            f'<iframe src="{self.url}" title="downslope explorer" width="100%" height="900" style="border: 0"></iframe>'
        )


def _listen(port: int | None) -> socket.socket:
    if port is not None and (not isinstance(port, Integral) or not 0 <= port <= 65535):
        raise InputError(f"The port must be a whole number up to 65535, not {port!r}.")
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return socket.create_server((HOST, 0))
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Port {port} can't be used: {reason}. Choose another, or leave the port out.") from None


def _guard(flask_app: "Flask", port: int) -> None:
    """A page on another site can point its own name at 127.0.0.1, but the browser then sends that name as the Host."""
    from flask import request

    flask_app.config["MAX_CONTENT_LENGTH"] = MOST_UPLOAD * 3 // 2  # an upload arrives in base 64

    def refuse_others() -> tuple[str, int, dict[str, str]] | None:
        host = request.headers.get("Host", "").lower()
        ours = host.rsplit(":", 1)[0] in (HOST, "localhost")  # on any port, for a tunnel
        if not ours or request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return f"The explorer answers only at http://{HOST}:{port}/", 403, {"Content-Type": "text/plain"}
        return None

    def restrict(response: "Response") -> "Response":
        response.headers["Content-Security-Policy"] = _POLICY
        return response

    flask_app.before_request_funcs.setdefault(None, []).insert(0, refuse_others)
    flask_app.after_request(restrict)


def explore(
    table: TableLike | None = None,
    target: ColumnName | None = None,
    *,
    port: int | None = None,
    browser: bool = True,
    block: bool | None = None,
    **options: object,
) -> Explorer:
    """Serve the explorer on 127.0.0.1, for a table or with none for the lessons.

    In a notebook it appears in the cell. Elsewhere it opens in the browser and runs until Ctrl-C, unless `block=False`.
    The options are those of `fit` that choose and read columns, and `loss`.
    """
    explorer = Explorer(_own_lesson(table, target, options), port)
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    in_notebook = hasattr(shell, "kernel")
    block = not in_notebook if block is None else block
    how_to_stop = " (Ctrl-C stops it)" if block else ""
    print(f"The explorer is at {explorer.url}{how_to_stop}", flush=True)
    if browser and not in_notebook:
        threading.Thread(target=webbrowser.open, args=(explorer.url,), daemon=True).start()
    if block:
        with explorer, suppress(KeyboardInterrupt):
            explorer.wait()
    return explorer


def _own_lesson(table: TableLike | None, target: ColumnName | None, options: dict[str, object]) -> Lesson | None:
    if table is None:
        if target is not None or options:
            raise InputError("A target and its options need a table: downslope explore FILE --target COLUMN.")
        return None
    checked = make_options(**options)
    for name in changed(checked):
        if name not in (*PROBLEM, *options_of(Reading), "model"):
            raise InputError(f"explore takes no {name}: the page has the controls of the descent, for a linear model.")
    if not isinstance(options.get("loss", ""), str) or checked.chooses_kind or not checked.kind.is_linear:
        raise InputError("The explorer shows a linear model, with a loss given by name or as a formula.")
    files = files_of(table)
    if isinstance(table, str) and table == "-":
        table = sys.stdin.buffer.read()
        title = "-"
    else:
        table = os.fspath(table) if isinstance(table, os.PathLike) else table
        title = files[0].name if files else "Your table"
    lesson = own_table(title, table, {"target": target, **options})
    with suppress(InputError), speaking(as_control):  # the table is kept for the page, with its notes
        _read(lesson)
        return lesson
    _read(lesson)  # one that can't be used is refused now, in the caller's own words
    return lesson


def _read(lesson: Lesson) -> None:
    controls = opening("own", lesson)
    column_names(lesson, controls.filled_boxes)
    if "target" in lesson.controls:
        read_table(question_of(controls, lesson))
