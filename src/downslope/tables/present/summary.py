"""A description, laid out for a terminal."""

import textwrap

from downslope.arrays import Array
from downslope.dialect import named
from downslope.tables.fitted import FittedModel
from downslope.tables.present import description
from downslope.tables.present.headline import Judged
from downslope.tables.present.sections import MANY_LINES, Section, listed
from downslope.text import count, printable

WIDTH = 100


def summary(model: FittedModel, verbose: bool = False) -> str:
    return as_text(description.heading(model), description.sections(model), description.verdict(model, verbose))


def score_summary(
    model: FittedModel, scores: dict[str, float], confusion: Array | None, n_rows: int, notes: list[str]
) -> str:
    columns = {"these rows": scores, "fitted rows": model.scores}
    sections = [description.performance(model, columns, Judged("On these rows", scores))]
    sections += [*description.confusion(model, confusion, "these rows"), *listed("Notes", notes)]
    return as_text(f"{model.kind.title(model)}, scored on {count(n_rows, 'row')}", sections, [])


def as_text(heading: str, sections: list[Section], closing: list[str]) -> str:
    parts = [[_wrapped(heading)], *map(_lines, sections), list(map(_wrapped, closing))]
    return printable("\n\n".join("\n".join(lines) for lines in parts if lines))


def _lines(section: Section) -> list[str]:
    lines = [f"{section.title}:"] if section.title else []
    if section.lead:
        lines.append(_wrapped(section.lead, "  ", "  "))
    if section.equation:
        whole = " ".join(piece.replace(" ", "\0") for piece in section.equation)
        lines += [_wrapped(whole, "  ", "      ").replace("\0", " "), ""]
    lines += _aligned(section) + [_wrapped(item, "  - ", "    ") for item in section.items]
    if section.remark:
        lines.append(_wrapped(section.remark, "  ", "  "))
    return lines


def _wrapped(text: str, first: str = "", others: str = "") -> str:
    return textwrap.fill(
        text, WIDTH, initial_indent=first, subsequent_indent=others, break_on_hyphens=False, break_long_words=False
    )


def _aligned(section: Section) -> list[str]:
    """The first column flush left, and numbers flush right."""
    shown = section.table[: MANY_LINES + 1]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    left = {0, len(widths) - 1} if section.ends_in_text else {0}
    lines = [
        "   ".join(c.ljust(widths[i]) if i in left else c.rjust(widths[i]) for i, c in enumerate(row)) for row in shown
    ]
    for place, share in enumerate(section.bars, 1):
        lines[place] += "   " + "#" * round(20 * share)
    if shown and (more := max(section.n_lines + 1, len(section.table)) - len(shown)):
        lines.append(f"and {more:,} more; {named('json')} lists them all")
    return ["  " + line.rstrip() for line in lines]
