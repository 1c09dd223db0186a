"""Options that several commands share, each declared once."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

Group = dict[str, Any]


def option(kind: Any, metavar: str | None, text: str, *flags: str) -> Any:
    """None unless given, so that the defaults live in one place: the library."""
    return Annotated[kind | None, typer.Option(*flags, metavar=metavar, help=text, show_default=False)]


Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE",
        help="CSV or other delimited text, Excel, Parquet (or a folder of it) or JSON Lines; - for standard input.",
    ),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file that `downslope fit --save` wrote.")]

READING: Group = {
    "na": option(list[str], "VALUE", "Another spelling of 'missing', such as --na=-200. May be repeated."),
    "decimal": option(str, "MARK", "The decimal mark, . or , where the file doesn't show it."),
    "date_order": option(str, "dmy|mdy|ymd", "Whether 01/02/24 has the day, the month or the year first."),
    "header_row": option(int, "N", "The line that names the columns, counted from 1; 0 if none does."),
    "skip_lines": option(list[str], "10-12,45-", "Leave out these lines, numbered as the messages number them."),
    "keep_lines": option(list[str], "60", "These lines are data, whatever they look like."),
    "encoding": option(str, "NAME", "The text's encoding, such as cp1251 or shift_jis."),
    "exact_levels": option(list[str], "A,B", "In these columns each spelling is a level of its own, even NA."),
    "first_year": option(int, "YEAR", "The earliest year that two digits can mean."),
    "percent": option(str, "points|fraction", "Whether 41.9% is written as 41.9 or as 0.419 where it has no sign."),
    "row_names": option(
        bool, None, "Under a header that is one name short, the first column has none.", "--row-names/--no-row-names"
    ),
    "sheet": option(str, "NAME", "The sheet of a workbook."),
}
DESCENT: Group = {
    "optimizer": option(
        str, "NAME", "auto (the default), gd, momentum, nesterov, adagrad, rmsprop, adam or fixed-step."
    ),
    "learning_rate": option(float, "R", "The rate of a named rule. Left out, it is worked out from the curvature."),
    "batch_size": option(int, "N", "Rows in each step; 1 is stochastic descent."),
    "max_iter": option(int, "N", "The most iterations to run."),
    "tol": option(float, "T", "The accepted gap above the minimum, relative to the cost."),
    "stop_change": option(float, "RELATIVE", "Stop when two successive costs agree this closely."),
    "stop_below": option(float, "COST", "Stop when the cost is below this."),
    "start": option(str, "random|A,B", "Random parameters, or these: coefficients, then intercept. A curve's by name."),
    "seed": option(int, "N", "The seed of everything random, such as the rows held out; 0 unless given."),
    "standardize": option(
        bool, None, "Take steps and penalties on standardised columns.", "--standardize/--no-standardize"
    ),
    "log_every": option(int, "N", "Print every Nth iteration on standard error."),
}
JSON: Group = {"json": option(bool, None, "Print one JSON object in place of the summary.", "--json")}
OUTPUT: Group = {
    **JSON,
    "report": option(str, "report.html", "Write one page to send on: findings, figures and verdict."),
}


def listed_under(headings: dict[str, list[str]]) -> type[TyperCommand]:
    """A command whose --help lists these parameters under each heading. Typer does that only in boxes."""

    class Listed(TyperCommand):
        def format_options(self, ctx: Any, formatter: Any) -> None:
            records = {parameter.name: parameter.get_help_record(ctx) for parameter in self.get_params(ctx)}
            for heading, names in headings.items():
                with formatter.section(heading):
                    formatter.write_dl([records[name] for name in names], col_max=24)

    return Listed


def with_options(**groups: Group) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds each group's options to a command, which gets those that were given as one dict under the group's name."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**given: Any) -> None:
            taken = {key: {name: given.pop(name) for name in group} for key, group in groups.items()}
            command(
                **given, **{key: {n: v for n, v in values.items() if v is not None} for key, values in taken.items()}
            )

        own = [each for each in inspect.signature(command).parameters.values() if each.name not in groups]
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=declared)
            for group in groups.values()
            for name, declared in group.items()
        ]
        run.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in own + shared}
        return run

    return decorate
