"""A description, laid out for a notebook. Every piece of text is escaped."""

from html import escape

from downslope.tables.fitted import FittedModel
from downslope.tables.present import description
from downslope.tables.present.sections import MANY_LINES, Section
from downslope.text import printable

LEFT, RIGHT = (f'style="text-align: {side}; padding: 0.2em 0.6em"' for side in ("left", "right"))
#: These classes keep Jupyter from reading the text between two dollar signs as mathematics.
OPENING = '<div class="downslope tex2jax_ignore mathjax_ignore" style="max-width: 56em">'


def as_html(model: FittedModel) -> str:
    parts = [_tag("h3", description.heading(model)), *map(_section, description.sections(model))]
    parts += [_tag("p", line) for line in description.verdict(model, verbose=False)]
    return "\n".join([OPENING, *parts, "</div>"])


def _tag(name: str, text: str, style: str = "") -> str:
    """Nothing, for no text."""
    return f"<{name} {style}".rstrip() + f">{escape(printable(text))}</{name}>" if text or name in ("td", "th") else ""


def _section(section: Section) -> str:
    items = "".join(_tag("li", item) for item in section.items)
    parts = [
        _tag("h4", section.title),
        _tag("p", section.lead),
        _tag("pre", " ".join(section.equation), 'style="white-space: pre-wrap"'),
        _table(section),
        f"<ul>{items}</ul>" if items else "",
        _tag("p", section.remark, 'style="opacity: 0.75"'),
    ]
    return "\n".join(filter(None, parts))


def _table(section: Section) -> str:
    if not section.table:
        return ""
    head, *lines = section.table[: MANY_LINES + 1]
    left = {0, len(head) - 1} if section.ends_in_text else {0}

    def row(name: str, cells: list[str]) -> str:
        return "".join(_tag(name, cell, LEFT if place in left else RIGHT) for place, cell in enumerate(cells))

    body = [row("td", line) for line in lines]
    for place, share in enumerate(section.bars):
        body[place] += f'<td><div style="width: {8 * share:.2f}em; height: 0.8em; background: #4c78a8"></div></td>'
    n_more = max(section.n_lines, len(section.table) - 1) - len(lines)
    more = _tag("p", f"And {n_more:,} more, which as_dict() lists." if n_more else "")
    rows = "".join(f"<tr>{cells}</tr>" for cells in body)
    return f"<table><thead><tr>{row('th', head)}</tr></thead><tbody>{rows}</tbody></table>{more}"
