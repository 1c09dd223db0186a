"""The columns that `predict` gives."""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.rows import Block, single_threaded_blas
from downslope.tables.predict.applying import Applied
from downslope.tables.scores.decisions import decide

Output = Callable[[Any, Block, Array], dict[str, Any]]  # from a model, rows and their raw predictions, to columns


def best_guess(model: Any, block: Block, raw: Array) -> dict[str, Any]:
    """A class is given by its position."""
    if model.classes is not None:
        return {"prediction": decide(raw, model.mistake_costs)}
    values = model.family.predicted(model.predictor, raw)
    return {"prediction": model.way_back.predict(values, block.X) if model.way_back else values}


def predictions(model: Any, block: Block, raw: Array) -> dict[str, Any]:
    """With any probabilities or interval."""
    columns = best_guess(model, block, raw)
    if model.has_probabilities:
        chances = model.predictor.loss.predict(raw)
        columns |= {f"probability_{label}": chances[:, i] for i, label in enumerate(model.classes)}
    if model.interval:
        ends = model.interval.around(model.predictor, model.design, block, raw)
        ends = model.interval.in_own_units(ends, model.way_back) if model.way_back else ends
        columns |= {"lower": ends[:, 0], "upper": ends[:, 1]}
    return columns


def explanations(model: Any, block: Block, raw: Array) -> dict[str, Any]:
    design, predictor = model.design, model.predictor
    labels, each = model.family.parts(design, predictor, block.X)
    output = decide(raw, model.mistake_costs) if raw.ndim > 1 else np.zeros(len(raw), int)
    terms = [("intercept", model.predictor.intercept[output])]
    terms += zip(labels, each[output, np.arange(len(raw))].T + 0.0, strict=True)
    terms += [(design.exposure.name, block.offset)] if design.exposure else []
    columns: dict[str, Any] = {}
    for name, values in terms:
        while f"from_{name}" in columns:  # a column called intercept, or an exposure that is a feature too
            name += "_"
        columns[f"from_{name}"] = values
    return columns


def check_explainable(model: Any) -> None:
    if model.family.indivisible:
        raise InputError(model.family.indivisible)


def outputs(model: Any, explain: bool) -> list[Output]:
    if explain:
        check_explainable(model)
    return [predictions, explanations] if explain else [predictions]


def frames(model: Any, applied: Applied, wanted: Sequence[Output]) -> Generator[pl.DataFrame, None, None]:
    """One for each part of the table."""
    for part, used, blocks in applied.blocks():
        yield applied.beside_input(part, frame_of(model, wanted, used, blocks))


def frame_of(model: Any, wanted: Sequence[Output], used: Array, blocks: Iterable[Block]) -> pl.DataFrame:
    """With an empty row for each that isn't `used`."""
    pieces = [_piece(model, wanted, block) for block in blocks]
    if not pieces:  # any row gives the columns and their types
        X = np.zeros((1, len(model.design.names)))
        pieces = [_piece(model, wanted, Block(X, offset=np.zeros(1) if model.design.exposure else None)).clear()]
    frame = pieces[0] if len(pieces) == 1 else pl.concat(pieces)
    if len(frame) == len(used):
        return frame
    return frame.select(pl.all().gather(pl.Series(np.cumsum(used) - 1).set(pl.Series(~used), None)))


def _piece(model: Any, wanted: Sequence[Output], block: Block) -> pl.DataFrame:
    with single_threaded_blas(), np.errstate(over="ignore", invalid="ignore"):
        raw = model.family.raw(model.predictor, block)
        columns = {name: cells for output in wanted for name, cells in output(model, block, raw).items()}
    if model.classes and "prediction" in columns:
        columns["prediction"] = pl.Series(model.classes, strict=False).gather(columns["prediction"])
    return pl.DataFrame(columns)
