"""The cost that the controls describe, and runs of the engine on it."""

import time
from functools import lru_cache
from typing import Any, NamedTuple

from downslope.costs.parsing import names_in
from downslope.errors import InputError
from downslope.functions import minimize
from downslope.tables.fitting import fit_prepared
from downslope.tables.opening import prepare
from downslope.tables.options import make_options
from downslope.tables.reading.sources import Source
from downslope.views.explorer.lessons import Lesson
from downslope.views.explorer.table_boxes import BOXES, as_option, as_text
from downslope.views.subjects import FunctionSubject, Subject, TableSubject

MOST_PARAMETERS = 200
MOST_VARIABLES = 20
MOST_SECONDS = 10
Numbers = tuple[float, ...]
Boxes = tuple[tuple[str, str], ...]  # the name and text of each table box that isn't empty


class Question(NamedTuple):
    """What decides the cost."""

    lesson: Lesson
    formula: str = ""
    target: str | None = None
    features: tuple[str, ...] = ()
    loss: str | None = None
    size: int | None = None
    boxes: Boxes = ()

    def options(self) -> dict[str, Any]:
        chosen = {"target": self.target, "features": list(self.features), "loss": self.loss}
        sized = {self.lesson.size: self.size} if self.lesson.size else {}
        return {name: value for name, value in chosen.items() if value} | sized | _options(self.lesson, self.boxes)


def _options(lesson: Lesson, boxes: Boxes) -> dict[str, Any]:
    """An option that the table came with keeps its value, and not only its text, until its box is changed."""
    given = lesson.options
    return {name: value for name, value in given.items() if name not in BOXES} | {
        name: given[name] if name in given and text == as_text(given[name]) else as_option(name, text)
        for name, text in boxes
    }


class Timer:
    """A callback that stops a run when its time is up."""

    def __init__(self, seconds: float) -> None:
        self.end, self.ran_out = time.monotonic() + seconds, False

    def __call__(self, step: Any) -> bool:
        self.ran_out = time.monotonic() > self.end
        return self.ran_out


@lru_cache(maxsize=16)
def column_names(lesson: Lesson, boxes: Boxes) -> list[str]:
    options = make_options(**_options(lesson, boxes))
    wanted = [*options.wanted, *filter(None, [lesson.controls.get("target")])]
    with Source(lesson.opened(), options.reading, wanted) as source:
        chunks = source.chunks()
        chunk = next(chunks)
        chunks.close()  # type: ignore[attr-defined]
    return [name for name in chunk.frame.columns if name not in chunk.origin.unnamed] or chunk.frame.columns


@lru_cache(maxsize=8)
def table_subject(question: Question) -> TableSubject:
    """The rows and the kind of model, to run again and again."""
    with prepare(question.lesson.opened(), make_options(**question.options(), max_iter=1)) as prepared:
        n_classes = len(prepared.design.classes or [])
        size = (len(prepared.design.names) + 1) * (n_classes if n_classes > 2 else 1)
        if size > MOST_PARAMETERS:
            raise InputError(
                f"This model has {size:,} parameters, and the explorer's limit is {MOST_PARAMETERS}. "
                "Choose fewer columns, or another target."
            )
        subject = TableSubject(fit_prepared(prepared), prepared.rows)
    subject.model.notes = prepared.notes  # those about the fit come with each verdict
    if subject.is_linear:  # each run begins with a search for the minimum, which it can't cut short
        timer = Timer(MOST_SECONDS / 4)
        subject.rerun(max_iter=None, callback=timer)
        if timer.ran_out:
            raise InputError("Finding this minimum takes too long to explore. Try another loss, or fewer columns.")
    return subject


def parameter_names(question: Question) -> list[str]:
    if question.lesson.table is not None:
        subject = table_subject(question)
        return [subject.label(index) for index in range(len(subject.names))]
    if len(names := names_in(question.formula)) > MOST_VARIABLES:
        raise InputError(f"This formula has {len(names):,} variables, and the explorer's limit is {MOST_VARIABLES}.")
    return list(names)


@lru_cache(maxsize=16)
def usual_start(question: Question) -> Numbers:
    """Zeros would leave a network's units all alike, and put every centre in one place."""
    if question.lesson.size is None:
        return (1.0 if question.lesson.table is None else 0.0,) * len(parameter_names(question))
    subject = table_subject(question)
    if question.lesson.size == "clusters":
        params = subject.data.block.X[: question.size].ravel()
    else:
        params = subject.rerun(optimizer="gd", max_iter=1).descent.path[0]
    return tuple(float(f"{value:.3g}") for value in params)


def run(question: Question, start: Numbers, **settings: Any) -> Subject:
    if question.lesson.table is not None:
        return table_subject(question).rerun(start=start, **settings)
    settings.pop("standardize", None)
    named = dict(zip(parameter_names(question), start, strict=True))
    return FunctionSubject(minimize(question.formula, named, **settings), question.formula)


@lru_cache(maxsize=16)
def ground(question: Question, standardize: bool, home: Numbers) -> Subject:
    """One step of plain descent, which tells where the minimum is, the stable limit and a rate that works."""
    return run(question, home, optimizer="gd", max_iter=1, standardize=standardize)
