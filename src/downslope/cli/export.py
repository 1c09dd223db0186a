"""downslope export"""

from dataclasses import dataclass
from pathlib import Path

from downslope.cli.options import Given, ModelFile, flags_of, with_options
from downslope.cli.output import tell, writing_to
from downslope.declaring import Heading, option
from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.files.writing import check_output


@dataclass(frozen=True)
class Export:
    sql: str | None = option(Heading.OUTPUT, "The database that will run the query.", "duckdb|postgres|sqlite")
    table: str | None = option(
        Heading.OUTPUT, "The table or view that it reads, such as shop.sales. Left out, t.", "NAME"
    )
    output: str | None = option(Heading.OUTPUT, "Write the query here, not to standard output.", "FILE")


@with_options(given=flags_of(Export))
def export(model_file: ModelFile, given: Given) -> None:
    """Write a saved model as one SQL query, which adds its predictions to a table."""
    from downslope.tables.sql.writing import to_sql
    from downslope.tables.storage.model_file import read

    if "sql" not in given:
        raise InputError(f"Say which database will run it, as in {named('sql', 'duckdb')}, postgres or sqlite.")
    model, path = read(model_file), given.get("output", "-")
    if path != "-":
        check_output(path, [Path(model_file).expanduser()])
    query = to_sql(model, given.get("table", "t"), given["sql"])
    with writing_to(path) as stream:
        stream.write(f"{query}\n".encode())
    if not model.descent.succeeded:
        tell(f"This model's fit is {model.descent}")
