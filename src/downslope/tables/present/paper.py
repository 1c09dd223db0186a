"""A regression table for a paper, as Markdown, LaTeX or CSV. In each, users' names stay text."""

import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from downslope.errors import InputError
from downslope.options.table import FilePath
from downslope.tables.files.csv_output import write_csv
from downslope.tables.fitted import FittedModel
from downslope.tables.present.parameter_tables import of_errors
from downslope.tables.present.side_by_side import Estimate, baselines_of, lined_up, scores_of
from downslope.text import listing, printable, quoted

ENDINGS = {".md": "markdown", ".markdown": "markdown", ".tex": "latex", ".csv": "csv"}
STARS = (0.05, 0.01, 0.001)  # a p-value gets one for each of these that it is below
LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "²": "$^2$",
    "-": "-{}",  # two would make a dash
    "[": "{[}",  # at the start of a line, these two would belong to the \\ before it
    "*": "{*}",
}

Fact = int | float | str | None


@dataclass(frozen=True)
class PaperTable:
    """Each line has a cell for each model."""

    headings: list[str]
    estimates: dict[str, list[Estimate | None]]
    facts: dict[str, list[Fact]]
    notes: list[str]


def format_of(path: FilePath) -> str:
    ending = Path(path).suffix.lower()
    if ending not in ENDINGS:
        raise InputError(f"A table's format follows from its file's ending, so end {path} with .md, .tex or .csv.")
    return ENDINGS[ending]


def paper_table(
    fits: Mapping[str, FittedModel], format: str, baselines: Mapping[str, str] | None = None, notes: Sequence[str] = ()
) -> str:
    """`fits` are by their headings."""
    if format not in ("markdown", "latex", "csv"):
        raise InputError(f"A table's format is markdown, latex or csv, not {quoted(format)}.")
    if baselines is None:
        baselines = baselines_of(model.design for model in fits.values())
    table = _contents(fits, baselines, notes)
    return {"markdown": _as_markdown, "latex": _as_latex, "csv": _as_csv}[format](table)


def _contents(fits: Mapping[str, FittedModel], baselines: Mapping[str, str], more_notes: Sequence[str]) -> PaperTable:
    lines, models = lined_up(fits, baselines), list(fits.values())
    facts: dict[str, list[Fact]] = {}
    targets = [model.design.fitted_target for model in models]
    if any(targets) and targets != list(fits):
        facts["target"] = [*targets]
    for label, keys in lines.absorbed.items():
        facts[f"{label} effects"] = ["yes" if key in keys else "no" for key in fits]
    facts["rows"] = [int(model.rows) for model in models]
    for name, scores in scores_of(fits).items():
        facts[name] = [scores.get(key) for key in fits]
    for penalty in ("l1", "l2"):
        if any(getattr(model, penalty) for model in models):
            facts[f"{penalty} penalty"] = [getattr(model, penalty) for model in models]
    if lines.estimates:
        facts["standard errors"] = [model.errors_kind or "none" for model in models]
    if not all(model.descent.succeeded for model in models):
        facts["verdict"] = [model.descent.verdict for model in models]

    notes = []
    if any(model.errors is not None for model in models):
        stars = ", ".join(f"{'*' * n} p < {level}" for n, level in enumerate(STARS, 1))
        notes.append(f"Standard errors are in parentheses. {stars}.")
    notes += dict.fromkeys(said for model in models if model.errors_kind == "cluster" for said in of_errors(model))
    if listed := [f"{label}={level}" for label, level in baselines.items() if label not in lines.absorbed]:
        notes += [f"Levels are measured against {listing(listed, 20)}."] if lines.estimates else []
    estimates = {name: [own.get(key) for key in fits] for name, own in lines.estimates.items()}
    return PaperTable(list(fits), estimates, facts, [*notes, *more_notes])


class Markup(NamedTuple):
    text: Callable[[str], str]
    number: Callable[[str, int], str]  # from its digits, and how many stars it has


def _digits(value: float, n_digits: int) -> str:
    if isinstance(value, int) or 10 ** (n_digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:#.{n_digits}g}".rstrip(".") if value else "0"


def _blocks(table: PaperTable, markup: Markup) -> tuple[list[str], list[list[str]], list[list[str]]]:
    """The cells of the heading, of the estimates with their errors below them, and of the facts."""

    def estimate(own: Estimate | None) -> str:
        if own is None or not math.isfinite(own.value):
            return ""
        return markup.number(_digits(own.value, 4), sum(own.p_value < level for level in STARS))

    def error(own: Estimate | None) -> str:
        return "" if own is None or not math.isfinite(own.error) else f"({markup.number(_digits(own.error, 4), 0)})"

    def fact(own: Fact) -> str:
        if isinstance(own, str):
            return markup.text(own)
        return "" if own is None or not math.isfinite(own) else markup.number(_digits(own, 4), 0)

    body = []
    for name, line in table.estimates.items():
        body.append([markup.text(name), *map(estimate, line)])
        if any(errors := list(map(error, line))):
            body.append(["", *errors])
    foot = [[markup.text(name), *map(fact, line)] for name, line in table.facts.items()]
    return ["", *map(markup.text, table.headings)], body, foot


def _on_one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~$^]", r"\\\g<0>", _on_one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _as_markdown(table: PaperTable) -> str:
    head, body, foot = _blocks(table, Markup(_markdown_text, lambda digits, stars: digits + r"\*" * stars))
    widths = [max(3, *map(len, column)) for column in zip(head, *body, *foot, strict=True)]
    rule = [":" + "-" * (widths[0] - 1), *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = []
    for name, *cells in [head, rule, *body, *foot]:
        lines.append(f"| {' | '.join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])} |")
    if table.notes:
        lines += ["", _markdown_text(" ".join(table.notes))]
    return "\n".join(lines) + "\n"


def _latex_text(text: str) -> str:
    return "".join(LATEX.get(mark, mark) for mark in _on_one_line(text))


def _latex_number(digits: str, stars: int) -> str:
    mantissa, _, exponent = digits.replace(",", "{,}").partition("e")
    power = rf" \times 10^{{{int(exponent)}}}" if exponent else ""
    marks = rf"\rlap{{$^{{{'*' * stars}}}$}}" if stars else ""  # they take no room, so that the digits line up
    return f"${mantissa}{power}${marks}"


def _as_latex(table: PaperTable) -> str:
    """It needs no package."""
    head, body, foot = _blocks(table, Markup(_latex_text, _latex_number))
    columns = "l" + r"c@{\hspace{2em}}" * len(table.headings)
    lines = [r"\begin{table}[htbp]", r"\centering", rf"\begin{{tabular}}{{{columns}}}", r"\hline"]
    for block in filter(None, [[head], body, foot]):
        lines += [" & ".join(cells) + r" \\" for cells in block]
        lines.append(r"\hline")
    lines.append(r"\end{tabular}")
    if table.notes:
        lines.append(rf"\par\smallskip{{\footnotesize {_latex_text(' '.join(table.notes))}\par}}")
    return "\n".join([*lines, r"\end{table}"]) + "\n"


def _as_csv(table: PaperTable) -> str:
    """Plain numbers with all their digits: a spreadsheet would take one in parentheses for a negative."""

    def cell(value: Fact) -> str | None:
        return None if value is None or (isinstance(value, float) and math.isnan(value)) else str(value)

    lines: list[list[str | None]] = [["term", "statistic", *table.headings]]
    for name, line in table.estimates.items():
        for statistic, place in (("estimate", 0), ("std_error", 1), ("p_value", 2)):
            lines.append([name, statistic, *(cell(own[place]) if own else None for own in line)])
    lines += [[name, None, *map(cell, line)] for name, line in table.facts.items()]
    frame = pl.DataFrame(lines, {str(place): pl.String for place in range(len(lines[0]))}, orient="row")
    write_csv(frame, buffer := io.BytesIO(), header=False)
    return buffer.getvalue().decode()
