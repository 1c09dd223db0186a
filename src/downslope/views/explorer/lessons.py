"""What can be explored: the built-in lessons, a typed function, and the user's own tables."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_TABLES = Path(__file__).parent / "tables"


@dataclass(eq=False)
class Lesson:
    title: str
    text: str
    trial: str  # the one thing to try
    controls: dict[str, Any]  # those that it opens with, where they aren't the usual
    table: Any = None  # a path, a data frame, or an upload's bytes; None for a function
    options: dict[str, Any] = field(default_factory=dict)  # for `fit`, besides the target, the features and the loss
    window: Any = None  # of the map, where the lesson needs more in view than one valley
    size: str | None = None  # the option of `fit` that sizes a model that isn't linear: clusters, or hidden

    def opened(self) -> Any:
        return io.BytesIO(self.table) if isinstance(self.table, bytes) else self.table


def own_table(title: str, table: Any, options: dict[str, Any]) -> Lesson:
    options = {name: value for name, value in options.items() if value is not None}
    controls: dict[str, Any] = {name: options.pop(name) for name in ("target", "features", "loss") if name in options}
    text = "Choose what to predict, and from which columns. With one column you see the line itself."
    trial = "Tick both gd and auto, and race them."
    return Lesson(title, text, trial, {"standardize": ["on"], "iterations": "1000", **controls}, table, options)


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
        "Steps of a fixed length jump over the bottom for ever.",
        "Tick gd to race plain descent, whose steps shrink as the slope does.",
        {"formula": "(x - 3)**2", "rules": ["fixed-step"], "rate": "0.8", "start": "0", "iterations": "40"},
        window=[[-0.4, 5]],
    ),
    "valleys": Lesson(
        "Two valleys",
        "Descent finds the valley that it starts in, and here that isn't the deeper one.",
        "Tick momentum, which carries the run over the ridge. With Momentum at 0.5 it no longer does.",
        {"formula": "(x**2 - 1)**2 + 0.3*x + y**2", "rate": "0.03", "start": "1.7, 1.2", "iterations": "400"},
        window=[[-1.9, 1.9], [-1.6, 1.6]],
    ),
    "saddle": Lesson(
        "A saddle",
        "On the ridge there is no slope to either side, so the run stops at a saddle, which is no minimum.",
        "Click the map just off the ridge, to start there.",
        {"formula": "x**2 - y**2 + y**4/4", "rate": "0.1", "start": "1.6, 0", "iterations": "200"},
        window=[[-2, 2], [-2.3, 2.3]],
    ),
    "boundary": Lesson(
        "A logistic boundary",
        "The same descent turns a line until it parts those who passed an exam from those who failed.",
        "Tick auto, the library's default. It measures the bowl's shape, and needs only a few steps.",
        {"target": "result", "standardize": ["on"], "rate": "3", "start": "-0.2, 0.4, -1.6", "iterations": "1000"},
        str(_TABLES / "exam.csv"),
    ),
    "centres": Lesson(
        "Centres that move",
        "K-means places three shops. Each step moves a shop toward the homes that are nearest to it.",
        "Click the top village to start a shop there. It looks a better start, and ends in a worse minimum.",
        {"size": "3", "rate": "0.3", "start": "9, 1, 9, 9, 8, 9", "iterations": "200"},
        str(_TABLES / "homes.csv"),
        size="clusters",
    ),
    "network": Lesson(
        "A network that bends",
        "No straight line parts the inside from the outside. Each hidden unit adds a fold to the boundary.",
        "Set Hidden units to 1, then 2, then 3. How many does it take to close the ring?",
        {"target": "side", "size": "6", "rules": ["adam"], "rate": "0.05", "standardize": ["on"], "iterations": "1000"},
        str(_TABLES / "ring.csv"),
        size="hidden",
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
    return dict(zip(LESSONS, [*LESSONS][1:], strict=False)).get(source)
