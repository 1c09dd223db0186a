"""downslope explore"""

from dataclasses import dataclass
from typing import Annotated

import typer

from downslope.cli.options import READING, Given, flags_of, with_options
from downslope.cli.output import table_of
from downslope.declaring import Heading, option
from downslope.options.table import PROBLEM, TableOptions

Files = Annotated[
    list[str] | None, typer.Argument(metavar="[FILE]", help="A table. Left out, the page opens on its lessons.")
]


@dataclass(frozen=True)
class Server:
    port: int | None = option(Heading.OUTPUT, "The port on 127.0.0.1. Left out, 8050 or any other that is free.", "N")
    no_browser: bool = option(Heading.OUTPUT, "Print the address, and don't open it.", default=False)


@with_options(problem=flags_of(TableOptions, PROBLEM), reading=READING, server=flags_of(Server))
def explore(problem: Given, reading: Given, server: Given, files: Files = None) -> None:
    """Watch gradient descent in the browser, on your table or on built-in lessons."""
    from downslope.views.explorer import explore as serve

    table = table_of(files) if files else None
    serve(table, port=server.get("port"), browser=not server.get("no_browser"), **problem, **reading)
