"""downslope compare"""

from typing import Annotated

import typer

from downslope.cli.options import JSON, READING, Files, Given, with_options
from downslope.cli.output import show, show_json, table_of
from downslope.errors import InputError
from downslope.progress import Progress

First = Annotated[str, typer.Argument(metavar="A", help="A file that `downslope fit --save` wrote.")]
Second = Annotated[str, typer.Argument(metavar="B", help="Another, of the same target.")]


@with_options(reading=READING, output=JSON)
def compare(first: First, second: Second, files: Files, reading: Given, output: Given) -> None:
    """Score two saved models on the same rows, and say whether the difference is beyond chance."""
    from downslope.tables import comparing
    from downslope.tables.options import make_reading
    from downslope.tables.storage import model_file

    if "-" in files:
        raise InputError("Each model reads the table by its own rules, so compare needs a file, not standard input.")
    with Progress() as progress:
        models, table = [model_file.read(first), model_file.read(second)], table_of(files)
        found = comparing.compare(models, [first, second], table, make_reading(**reading), progress.reading)
    show_json(found.as_dict()) if output.get("json") else show(str(found))
