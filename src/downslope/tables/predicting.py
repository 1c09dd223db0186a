"""What a fitted model says of another table: predictions and what goes with them, and scores."""

import warnings
from collections.abc import Callable, Generator, Iterable, Sequence

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.options.reading import Reading
from downslope.options.table import TableLike
from downslope.rows import Block, single_threaded_blas
from downslope.tables.fitted import FittedModel
from downslope.tables.predict.applying import Applied
from downslope.tables.predict.plain_rows import PlainRowReader
from downslope.tables.scores.decisions import decide

Columns = dict[str, Array]
Output = Callable[[FittedModel, Block, Array], Columns]  # from some rows and their raw predictions

OF_THE_TARGET = ("prediction", "lower", "upper")  # the columns that may hold classes


def best_guess(model: FittedModel, block: Block, raw: Array) -> Columns:
    """A class is given by its position."""
    if model.classes is not None:
        return {"prediction": decide(model.predictor.loss.class_scores(raw), model.mistake_costs)}
    values = model.kind.predicted(model.predictor, raw)
    if model.way_back:
        values = model.way_back.predict(values, block.X)
    return {"prediction": values}


def predictions(model: FittedModel, block: Block, raw: Array) -> Columns:
    """With any probabilities or interval."""
    columns = best_guess(model, block, raw)
    if model.has_probabilities:
        probabilities = model.predictor.loss.predict(raw)
        columns |= zip(probability_names(model), probabilities.T, strict=True)
    if model.interval:
        ends = model.interval.around(model.predictor, model.design, block, raw)
        if model.way_back:
            ends = model.interval.in_own_units(ends, model.way_back)
        columns |= {"lower": ends[:, 0], "upper": ends[:, 1]}
    return columns


def probability_names(model: FittedModel) -> list[str]:
    return [f"probability_{label}" for label in model.classes or []]


def explanations(model: FittedModel, block: Block, raw: Array) -> Columns:
    labels, contributions = model.kind.contributions(model.design, model.predictor, block.X)
    intercept = model.kind.intercept(model.predictor)
    assert intercept is not None
    output = decide(raw, model.mistake_costs) if raw.ndim > 1 else np.zeros(len(raw), int)
    parts = contributions[output, np.arange(len(raw))]
    if model.design.exposure:
        labels, parts = [*labels, model.design.exposure.name], np.column_stack([parts, block.offset])
    if model.average_row is not None:
        intercept, parts = intercept + model.average_row.sum(axis=1), parts - model.average_row[output]
    terms = [("intercept", intercept[output]), *zip(labels, parts.T + 0.0, strict=True)]  # the sum turns -0 into 0
    columns: Columns = {}
    for name, values in terms:
        while f"from_{name}" in columns:  # a column called intercept, or an exposure that is a feature too
            name += "_"
        columns[f"from_{name}"] = values
    return columns


def check_explainable(model: FittedModel) -> None:
    if model.kind.indivisible:
        raise InputError(model.kind.indivisible)


def outputs(model: FittedModel, explain: bool) -> list[Output]:
    """Those of `downslope predict`."""
    if not explain:
        return [predictions]
    check_explainable(model)
    return [predictions, explanations]


def answers(
    model: FittedModel, table: TableLike, reading: Reading, wanted: Sequence[Output], keep_text: bool = False
) -> pl.DataFrame:
    """A row for each of the table's. Its warning points at the caller's caller."""
    with model.applied_to(table, reading, intervals=predictions in wanted, keep_text=keep_text) as applied:
        found = list(frames(model, applied, wanted))
    warn_of(applied, "predict")
    if not found:
        return no_answers(model, wanted)
    return pl.concat(found)


def no_answers(model: FittedModel, wanted: Sequence[Output]) -> pl.DataFrame:
    """The columns, with no row."""
    return frame_of(model, wanted, np.zeros(0, bool), [])


def as_array(column: pl.Series) -> Array:
    """With NaN or None where it has no value."""
    if column.dtype == pl.Boolean and column.has_nulls():
        return np.array(column.to_list(), dtype=object)
    return column.to_numpy(writable=True)


def scores(model: FittedModel, table: TableLike, reading: Reading) -> dict[str, float]:
    with model.applied_to(table, reading, scoring=True) as applied:
        scored = model.score(applied.rows())
    warn_of(applied, "score")
    return scored.scores


def warn_of(applied: Applied, verb: str) -> None:
    if messages := [*filter(None, [applied.shortfall(verb)]), *applied.doubts]:
        warnings.warn(" ".join(messages), stacklevel=4)


def frames(model: FittedModel, applied: Applied, wanted: Sequence[Output]) -> Generator[pl.DataFrame, None, None]:
    """One for each part of the table."""
    for part, used, blocks in applied.blocks():
        yield applied.beside_input(part, frame_of(model, wanted, used, blocks))


def frame_of(model: FittedModel, wanted: Sequence[Output], used: Array, blocks: Iterable[Block]) -> pl.DataFrame:
    """With an empty row for each that isn't `used`."""
    pieces = [_piece(model, wanted, block) for block in blocks]
    if not pieces:  # any row gives the columns and their types
        offset = np.zeros(1) if model.design.exposure else None
        any_row = Block(np.zeros((1, len(model.design.names))), offset=offset)
        pieces = [_piece(model, wanted, any_row).clear()]
    frame = pieces[0] if len(pieces) == 1 else pl.concat(pieces)
    if len(frame) == len(used):
        return frame
    places = pl.Series(np.cumsum(used) - 1).set(pl.Series(~used), None)
    return frame.select(pl.all().gather(places))


def _piece(model: FittedModel, wanted: Sequence[Output], block: Block) -> pl.DataFrame:
    columns: dict[str, Array | pl.Series] = {}
    with single_threaded_blas(), np.errstate(over="ignore", invalid="ignore"):
        raw = model.kind.raw(model.predictor, block)
        for output in wanted:
            columns.update(output(model, block, raw))
    if model.classes:
        labels = pl.Series(model.classes, strict=False)
        columns |= {name: labels.gather(columns[name]) for name in OF_THE_TARGET if name in columns}
    return pl.DataFrame(columns)


class QuickAnswers:
    """For a few plain rows, such as a web service's request."""

    def __init__(self, model: FittedModel) -> None:
        self.model = model
        self.reader = PlainRowReader(model.design, model.extent.limits if model.extent else None)
        self.labels = pl.Series(model.classes, strict=False).to_numpy() if model.classes else None
        self.needs_context = model.interval and any(model.interval.needs[role] for role in model.design.context)

    def answers(self, table: TableLike, output: Output) -> Columns | None:
        """None if the general reader must take the table, as it must any that deserves a warning."""
        model = self.model
        if type(table) not in (dict, list) or (output is predictions and self.needs_context):
            return None
        if (block := self.reader.block(table)) is None:
            return None
        raw = model.kind.raw(model.predictor, block)
        if not np.isfinite(raw).all() or (model.extent and not model.extent.keeps_ties(block.X)):
            return None
        with np.errstate(over="ignore"):
            columns = output(model, block, raw)
        if self.labels is not None:
            columns |= {name: self.labels[columns[name]] for name in OF_THE_TARGET if name in columns}
        return columns
