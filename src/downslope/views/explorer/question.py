"""The cost that the controls describe, and runs of the engine on it."""

from copy import deepcopy
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from downslope.costs.parsing import names_in
from downslope.descent import Descent
from downslope.errors import InputError
from downslope.functions import minimize
from downslope.rows import Block, MemoryRows
from downslope.settings import Settings
from downslope.tables.fitting import fit_prepared
from downslope.tables.opening import prepare
from downslope.tables.options import make_options
from downslope.tables.reading.sources import Source
from downslope.views.explorer.lessons import Lesson
from downslope.views.explorer.limits import MOST_PARAMETERS, MOST_VARIABLES, RUN_SECONDS, Timer
from downslope.views.explorer.table_boxes import BOXES, as_option, as_text
from downslope.views.subjects import FunctionSubject, ModelSubject, Subject, TableSubject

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

    def options(self) -> dict[str, object]:
        chosen: dict[str, object] = {"target": self.target, "features": list(self.features), "loss": self.loss}
        if self.lesson.size is not None:
            chosen[self.lesson.size] = self.size
        return {name: value for name, value in chosen.items() if value} | _options(self.lesson, self.boxes)


class ReadTable(NamedTuple):
    """The rows and the kind of model, to run again and again."""

    subject: TableSubject
    block: Block  # the rows that runs step on
    notes: list[str]  # from reading it


class Outcome(NamedTuple):
    """One run."""

    subject: Subject
    was_cut_short: bool
    notes: list[str]  # from the fit
    l2: float  # the penalty that the fit chose for itself

    @property
    def descent(self) -> Descent:
        return self.subject.descent


def _options(lesson: Lesson, boxes: Boxes) -> dict[str, object]:
    """An option that the table came with keeps its value, and not only its text, until its box is changed."""
    given = lesson.options
    options = {name: value for name, value in given.items() if name not in BOXES}
    for name, text in boxes:
        is_unchanged = name in given and text == as_text(given[name])
        options[name] = given[name] if is_unchanged else as_option(name, text)
    return options


@lru_cache(maxsize=16)
def column_names(lesson: Lesson, boxes: Boxes) -> list[str]:
    options = make_options(**_options(lesson, boxes))
    wanted = list(options.wanted)
    if target := lesson.controls.get("target"):
        wanted.append(str(target))
    with Source(lesson.opened(), options.reading, wanted) as source:
        chunks = source.chunks()
        chunk = next(chunks)
        chunks.close()  # type: ignore[attr-defined]
    return [name for name in chunk.columns if name not in chunk.origin.unnamed] or list(chunk.columns)


@lru_cache(maxsize=8)
def read_table(question: Question) -> ReadTable:
    with prepare(question.lesson.opened(), make_options(**question.options(), max_iter=1)) as prepared:
        n_classes = len(prepared.design.classes or [])
        size = (len(prepared.design.names) + 1) * (n_classes if n_classes > 2 else 1)
        if size > MOST_PARAMETERS:
            raise InputError(
                f"This model has {size:,} parameters, and the explorer's limit is {MOST_PARAMETERS}. "
                "Choose fewer columns, or another target."
            )
        subject = TableSubject(fit_prepared(prepared), prepared.rows)
        block = subject.data.block
        if subject.data.is_whole and isinstance(prepared.rows, MemoryRows):
            # Laid out as `fit` has them. Other rounding would give a tied row to another centre than the snippets do.
            block = deepcopy(prepared.rows.block)
    return ReadTable(subject, block, prepared.notes)


def parameter_names(question: Question) -> list[str]:
    if question.lesson.table is not None:
        subject = read_table(question).subject
        return [subject.label(index) for index in range(len(subject.names))]
    names = names_in(question.formula)
    if len(names) > MOST_VARIABLES:
        raise InputError(f"This formula has {len(names):,} variables, and the explorer's limit is {MOST_VARIABLES}.")
    return names


@lru_cache(maxsize=16)
def usual_start(question: Question) -> Numbers:
    """Zeros would leave a network's units all alike, and put every centre in one place."""
    if question.lesson.size is None:
        return (1.0 if question.lesson.table is None else 0.0,) * len(parameter_names(question))
    subject = read_table(question).subject
    if question.lesson.size == "clusters":
        params = subject.data.block.X[: question.size].ravel()
    else:
        params = subject.rerun(optimizer="gd", max_iter=1).descent.path[0]
    return tuple(float(f"{value:.3g}") for value in params)


def run(question: Question, start: Numbers, settings: Settings, seconds: float = RUN_SECONDS) -> Outcome:
    timer = Timer(seconds)
    if question.lesson.table is None:
        descent = minimize(
            question.formula,
            dict(zip(parameter_names(question), start, strict=True)),
            optimizer=settings.optimizer,
            learning_rate=settings.learning_rate,
            max_iter=settings.max_iter,
            callback=timer,
        )
        return Outcome(FunctionSubject(descent, question.formula), timer.ran_out, [], 0.0)
    table = read_table(question)
    data = table.subject.data.on_its_own()
    recipe = replace(table.subject.recipe, settings=replace(settings, start=start, callback=timer))
    fit = recipe.fit(MemoryRows(table.block), data)
    subject = ModelSubject(fit.descent, fit.model, data, recipe, fit)
    return Outcome(subject, timer.ran_out, fit.notes, getattr(fit, "l2", 0.0))


@lru_cache(maxsize=16)
def ground(question: Question, standardize: bool, home: Numbers) -> Subject:
    """One step of plain descent, which tells where the minimum is, the stable limit and a rate that works."""
    return run(question, home, Settings(optimizer="gd", max_iter=1, standardize=standardize)).subject
