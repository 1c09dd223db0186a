"""What can be explored: the built-in lessons, a typed function, and the user's own tables."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Literal, cast

from downslope.options.table import TableLike

Value = str | float | list[str] | None  # what a control holds
Values = dict[str, Value]  # by the controls' ids
Panel = Literal["left", "middle", "cost"]

_TABLES = Path(__file__).parent / "tables"


@dataclass(eq=False)
class Lesson:
    title: str
    text: str
    trial: str  # the one thing to try
    controls: Values  # those that it opens with, where they aren't the usual
    table: TableLike | None = None  # a path, a data frame, or an upload's bytes; None for a function
    options: dict[str, object] = field(default_factory=dict)  # for `fit`, besides the target, features and loss
    window: list[list[float]] | None = None  # of the map, where the lesson needs more in view than one valley
    size: Literal["clusters", "hidden"] | None = None  # the option of `fit` that sizes a model that isn't linear
    picture: Panel = "middle"  # the one that a phone shows first

    @property
    def has_target(self) -> bool:
        return self.table is not None and self.size != "clusters"

    def opened(self) -> TableLike:
        return io.BytesIO(self.table) if isinstance(self.table, bytes) else self.table


def own_table(title: str, table: TableLike, options: Mapping[str, object]) -> Lesson:
    given = {name: value for name, value in options.items() if value is not None}
    controls: Values = {"standardize": ["on"], "iterations": "1000"}
    for name in ("target", "features", "loss"):
        if name in given:
            controls[name] = cast(Value, given.pop(name))
    text = "Choose what to predict, and from which columns. With one column you see the line itself."
    return Lesson(title, text, "Tick both gd and auto, and race them.", controls, table, given)


LESSONS = {
    "line": Lesson(
        "The five-point line",
        "Five points lie on y = 2x + 3. Press Play to watch the line settle on them.",
        "Slide the rate up to the stable limit, where it bounces, and past it, where it diverges.",
        {"target": "y", "rate": "0.07", "iterations": "2000"},
        str(_TABLES / "line.csv"),
    ),
    "houses": Lesson(
        "The houses",
        "The cost curve looks finished, but the map shows how far off the intercept is. No rate helps.",
        "Tick Standardise, and the same rule arrives.",
        {"target": "price", "rate": "1e-7", "iterations": "1000"},
        str(_TABLES / "houses.csv"),
    ),
    "fixed": Lesson(
        "Steps that miss the bottom",
        "Steps of a fixed length jump over the bottom for ever. Shorter ones only miss it by less.",
        "Tick gd to race plain descent, whose steps shrink as the slope does.",
        {"formula": "(x - pi)**2", "rules": ["fixed-step"], "rate": "0.8", "start": "0", "iterations": "40"},
        window=[[-0.4, 5]],
    ),
    "valleys": Lesson(
        "Two valleys",
        "Descent finds the valley that it starts in, and here that isn't the deeper one.",
        "Tick momentum, which carries the run over the ridge. Slide Momentum down, and it no longer does.",
        {"formula": "(x**2 - 1)**2 + 0.3*x + y**2", "rate": "0.03", "start": "1.7, 1.2", "iterations": "400"},
        window=[[-1.9, 1.9], [-1.6, 1.6]],
    ),
    "saddle": Lesson(
        "A saddle",
        "On the ridge there is no slope to either side, so the run stops at a saddle, which is no minimum.",
        "Drag the start just off the ridge.",
        {"formula": "x**2 - y**2 + y**4/4", "rate": "0.1", "start": "1.6, 0", "iterations": "200"},
        window=[[-2, 2], [-2.3, 2.3]],
    ),
    "batches": Lesson(
        "Batch, mini-batch and stochastic",
        "Each dot is one pass over the 40 rows: one step of batch descent, five of mini-batches, or 40 stochastic "
        "ones. Small batches get near the bottom first, and then jitter.",
        "Slide the rate down. The jitter shrinks, and batch descent is left far behind.",
        {"target": "crop", "rate": "0.08", "batch_size": "all, 8, 1", "start": "0, 2", "iterations": "40"},
        str(_TABLES / "crops.csv"),
    ),
    "boundary": Lesson(
        "A logistic boundary",
        "The same descent turns a line until it parts those who passed an exam from those who failed.",
        "Tick auto, the library's default. It measures the bowl's shape, and needs only a few steps.",
        {"target": "result", "standardize": ["on"], "rate": "3", "start": "-0.2, 0.4, -1.6", "iterations": "1000"},
        str(_TABLES / "exam.csv"),
        picture="left",
    ),
    "centres": Lesson(
        "Centres that move",
        "K-means places three shops. Each step moves a shop toward the homes that are nearest to it.",
        "Click the top village to start a shop there. It looks a better start, and ends in a worse minimum.",
        {"size": "3", "rate": "0.3", "start": "9, 1, 9, 9, 8, 9", "iterations": "200"},
        str(_TABLES / "homes.csv"),
        size="clusters",
        picture="left",
    ),
    "network": Lesson(
        "A network that bends",
        "No straight line parts the inside from the outside. Each hidden unit adds a fold to the boundary.",
        "Set Hidden units to 1, then 2, then 3. How many does it take to close the ring?",
        {"target": "side", "size": "6", "rules": ["adam"], "rate": "0.05", "standardize": ["on"], "iterations": "1000"},
        str(_TABLES / "ring.csv"),
        size="hidden",
        picture="left",
    ),
    "function": Lesson(
        "Your own function",
        "Every name in a formula is a parameter. This one is a curved valley, along which plain descent crawls.",
        "Type another, such as sin(x) + x**2/10, and press Enter.",
        {"formula": "(1 - x)**2 + 10*(y - x**2)**2", "rate": "0.01", "start": "-1.2, 1", "iterations": "1000"},
    ),
}


def after(source: str) -> str | None:
    """The next lesson."""
    return dict(pairwise(LESSONS)).get(source)
