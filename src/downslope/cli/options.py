"""From declared options to a command's flags, and from what was typed to their values."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from downslope.declaring import Heading, Option, by_heading, option, options_of
from downslope.errors import InputError
from downslope.options.reading import Reading

Command = Callable[..., None]
Given = dict[str, Any]  # the options that were typed, by name. The defaults are the library's

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE",
        help="CSV or other delimited text, Excel, Parquet (or a folder of it) or JSON Lines; - for standard input.",
    ),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file that `downslope fit --save` wrote.")]


@dataclass(frozen=True)
class Output:
    report: str | None = option(
        Heading.OUTPUT, "Write one page to send on: findings, figures and verdict.", "report.html"
    )
    table: str | None = option(Heading.OUTPUT, "Write a regression table for a paper: .md, .tex or .csv.", "FILE")
    json: bool = option(Heading.OUTPUT, "Print one JSON object in place of the summary.", default=False)
    verbose: bool = option(Heading.OUTPUT, "Say how the descent went, too.", default=False)


def flags_of(record: type, only: Iterable[str] | None = None) -> dict[str, Option]:
    """Those of a record's options that a command line can give."""
    options = options_of(record)
    names = options if only is None else only
    return {name: options[name] for name in names if options[name].heading is not Heading.PYTHON}


READING = flags_of(Reading)
JSON = flags_of(Output, ["json"])


class StrictCommand(TyperCommand):
    """Refuses a second value where there is room for one. Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, in_order = self.make_parser(ctx).parse_args(list(args))
        for parameter, times in Counter(in_order).items():
            takes_a_value = not getattr(parameter, "is_flag", False) or parameter.secondary_opts
            if times > 1 and takes_a_value and not parameter.multiple:
                raise InputError(f"{parameter.opts[0]} is given {times} times, and takes one value. Give it once.")
        return super().parse_args(ctx, args)


def listed_by_heading(options: Mapping[str, Option]) -> type[TyperCommand]:
    """A command whose --help lists the options under their headings. Typer does that only in boxes."""
    sections = {"The table": ["files"]}
    for heading, group in by_heading(options).items():
        sections[heading] = [each.name for each in group]
    sections[Heading.OUTPUT].append("help")

    class Listed(StrictCommand):
        def format_options(self, ctx: Any, formatter: Any) -> None:
            records = {parameter.name: parameter.get_help_record(ctx) for parameter in self.get_params(ctx)}
            for heading, names in sections.items():
                with formatter.section(heading):
                    formatter.write_dl([records[name] for name in names], col_max=24)

    return Listed


def with_options(**groups: Mapping[str, Option]) -> Callable[[Command], Command]:
    """Adds each group's flags to a command, which gets those that were given as one dict under the group's name."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**typed: Any) -> None:
            given = {key: _values(group, typed) for key, group in groups.items()}
            command(**typed, **given)

        own = [each for each in inspect.signature(command).parameters.values() if each.name not in groups]
        parameters = own + [_parameter(each) for group in groups.values() for each in group.values()]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _parameter(declared: Option) -> inspect.Parameter:
    """An option with no help is left out of --help."""
    flag = declared.flag
    kind: Any = str
    if declared.is_switch:
        kind = bool
        if declared.default is not False:
            flag += f"/--no-{flag[2:]}"
    elif declared.is_repeatable:
        kind = list[str]
    details = typer.Option(
        flag, metavar=declared.metavar, help=declared.help, hidden=not declared.help, show_default=False
    )
    annotation: Any = Annotated[kind | None, details]
    return inspect.Parameter(declared.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _values(options: Mapping[str, Option], typed: dict[str, Any]) -> Given:
    """Takes these options out of `typed`."""
    given: Given = {}
    for name, declared in options.items():
        value = typed.pop(name)
        if isinstance(value, list) and not declared.takes_list_of_texts:
            value = ",".join(value)
        if isinstance(value, str):
            value = declared.from_text(value)
        if value is not None:
            given[name] = value
    return given
