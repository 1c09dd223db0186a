"""What can be explored: the built-in lessons, a typed function, and the user's own tables."""

import io
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from downslope.tables.options import make_options
from downslope.tables.reading.sources import Source

_TABLES = Path(__file__).parent / "tables"


@dataclass(eq=False)
class Lesson:
    title: str
    text: str
    controls: dict[str, Any]  # those that it opens with, where they aren't the usual
    table: Any = None  # a path, a data frame, or an upload's bytes; None for a function
    options: dict[str, Any] = field(default_factory=dict)  # for `fit`, besides those that have a control
    window: Any = None  # of the map, where the lesson needs more in view than one valley

    def opened(self) -> Any:
        return io.BytesIO(self.table) if isinstance(self.table, bytes) else self.table

    @cached_property
    def columns(self) -> list[str]:
        if self.table is None:
            return []
        options = make_options(**self.options)
        wanted = [*options.wanted, *filter(None, [self.controls.get("target")])]
        with Source(self.opened(), options.reading, wanted) as source:
            pieces = source.pieces()
            piece = next(pieces)
            pieces.close()  # type: ignore[attr-defined]
        return [name for name in piece.frame.columns if name not in piece.origin.unnamed] or piece.frame.columns


def own_table(title: str, table: Any, options: dict[str, Any]) -> Lesson:
    options = {name: value for name, value in options.items() if value is not None}
    controls: dict[str, Any] = {name: options.pop(name) for name in ("target", "features", "loss") if name in options}
    text = "Choose what to predict, and from which columns. With one column you see the line itself."
    return Lesson(title, text, {"standardize": True, **controls}, table, options)


LESSONS = {
    "line": Lesson(
        "The five-point line",
        "Five points on y = 2x + 3. Press Play to watch the line settle. Then slide the rate up to the stable limit, "
        "where it bounces, and past it, where it diverges.",
        {"target": "y", "rate": 0.07, "iterations": 2000},
        str(_TABLES / "line.csv"),
    ),
    "houses": Lesson(
        "The houses",
        "The cost curve goes flat and looks finished, but the map shows how far off the intercept is. No rate helps. "
        "Switch on Standardise, and the same rule arrives.",
        {"target": "price", "rate": 1e-7, "iterations": 1000},
        str(_TABLES / "houses.csv"),
    ),
    "fixed": Lesson(
        "Steps that miss the bottom",
        "Steps of a fixed length jump over the bottom for ever. Race them against plain descent, whose steps shrink "
        "as the slope does.",
        {"formula": "(x - 3)**2", "rules": ["fixed-step"], "rate": 0.8, "start": "0", "iterations": 40},
        window=[[-0.4, 5]],
    ),
    "valleys": Lesson(
        "Two valleys",
        "Descent finds the valley that it starts in, and here that isn't the deeper one. Click the map to start "
        "elsewhere, or let momentum carry the run over the ridge.",
        {"formula": "(x**2 - 1)**2 + 0.3*x + y**2", "rate": 0.03, "start": "1.7, 1.2", "iterations": 200},
        window=[[-1.9, 1.9], [-1.6, 1.6]],
    ),
    "saddle": Lesson(
        "A saddle",
        "On the ridge there is no slope to either side, so the run stops at a saddle, which is no minimum. "
        "Click just off the ridge to escape.",
        {"formula": "x**2 - y**2 + y**4/4", "rate": 0.1, "start": "1.6, 0", "iterations": 100},
        window=[[-2, 2], [-2.3, 2.3]],
    ),
    "function": Lesson(
        "Your own function",
        "Type any formula, such as sin(x) + x**2/10, and press Enter. Every name in it is a parameter.",
        {"formula": "(1 - x)**2 + 10*(y - x**2)**2", "rate": 0.01, "start": "-1.2, 1", "iterations": 1000},
    ),
}
