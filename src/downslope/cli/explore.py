"""downslope explore"""

from typing import Annotated

import typer

from downslope.cli.fit import COLUMNS, MODEL
from downslope.cli.options import READING, Group, option, with_options
from downslope.cli.output import table_of

Files = Annotated[
    list[str] | None, typer.Argument(metavar="[FILE]", help="A table. Left out, the page opens on its lessons.")
]
PROBLEM: Group = {"target": MODEL["target"], "loss": MODEL["loss"], **COLUMNS}
SERVER: Group = {
    "port": option(int, "N", "The port on 127.0.0.1. Left out, 8050 or any other that is free."),
    "no_browser": option(bool, None, "Print the address, and don't open it.", "--no-browser"),
}


@with_options(problem=PROBLEM, reading=READING, server=SERVER)
def explore(problem: dict, reading: dict, server: dict, files: Files = None) -> None:
    """Watch gradient descent in the browser, on your table or on built-in lessons."""
    from downslope.views.explorer import explore as serve

    table = table_of(files) if files else None
    serve(table, port=server.get("port"), browser=not server.get("no_browser"), **problem, **reading)
