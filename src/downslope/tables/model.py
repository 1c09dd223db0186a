"""A model of a table: what was fitted, how its columns are read, and how well it does."""

import warnings
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.descent import Descent
from downslope.errors import InputError
from downslope.models.labels import choose_classes
from downslope.rows import Rows
from downslope.tables import model_file
from downslope.tables.applying import Applied, KeepText, apply, raw_of
from downslope.tables.descent_options import REPORTED
from downslope.tables.design import Design
from downslope.tables.intervals import half_width
from downslope.tables.options import Options, make_reading
from downslope.tables.reading.sources import Progress
from downslope.tables.records import Records
from downslope.tables.scoring import score_rows
from downslope.tables.summary import summary
from downslope.tables.terms.target import WayBack
from downslope.tables.writing import check_output


@dataclass(eq=False, repr=False)
class Model:
    """What `downslope.fit` and `downslope.load` return. It holds no rows."""

    kind: str  # linear, logistic, svm, neural or kmeans
    design: Design
    predictor: Any  # the plain model, which sees X
    descent: Descent
    rows: int
    rows_dropped: int
    rows_held_out: int = 0
    scores: dict[str, float] = field(default_factory=dict)  # those of held-out rows start with test_
    notes: list[str] = field(default_factory=list)
    sizes: list[float] | None = None  # of the clusters
    errors: Array | None = None  # standard errors: a line for each output, the intercept's last
    degrees_of_freedom: float | None = None  # where intervals use Student's t
    constant: Array | None = None  # the raw prediction that scores are compared with
    way_back: WayBack | None = None  # from a transformed target to the column's own units
    inputs: list[Path] = field(default_factory=list)  # which `save` won't overwrite
    # What figures and the report need, and a model file doesn't keep:
    options: Options | None = None
    fit: Any = None  # the engine's own result

    @property
    def target(self) -> str | None:
        return self.design.target.name if self.design.target else None

    @property
    def classes(self) -> list[Any] | None:
        return self.design.classes

    @property
    def loss(self) -> str | None:
        return None if self.kind == "kmeans" else self.predictor.loss.spec

    @property
    def table(self) -> Array | None:
        """A linear model's parameters, laid out like `errors`."""
        if self.kind in ("neural", "kmeans"):
            return None
        return np.column_stack([self.predictor.coefficients, self.predictor.intercept])

    def _by_class(self, table: Array | None, each: Callable[[list], Any]) -> Any:
        if table is None:
            return None
        lines = [each(line) for line in table.tolist()]
        return lines[0] if len(lines) == 1 else dict(zip(self.classes or [], lines, strict=True))

    def _by_name(self, table: Array | None) -> dict[Any, Any]:
        return self._by_class(table, lambda line: dict(zip(self.design.names, line[:-1], strict=True))) or {}

    @property
    def coefficients(self) -> dict[Any, Any]:
        """By name. With three or more classes, by class and then by name."""
        return self._by_name(self.table)

    @property
    def intercept(self) -> Any:
        return self._by_class(self.table, lambda line: line[-1])

    @property
    def standard_errors(self) -> dict[Any, Any]:
        """Like `coefficients`; NaN for a coefficient that has none, and empty where the fit has none."""
        return self._by_name(self.errors)

    @property
    def intercept_standard_error(self) -> Any:
        return self._by_class(self.errors, lambda line: line[-1])

    @property
    def bounds(self) -> Array | None:
        """The 95% intervals, laid out like `errors` with a last axis for the two ends."""
        if self.errors is None or self.table is None:
            return None
        return self.table[..., None] + half_width(self.degrees_of_freedom) * self.errors[..., None] * [-1, 1]

    @property
    def intervals(self) -> dict[Any, Any]:
        return self._by_name(self.bounds)

    @property
    def ratio_name(self) -> str | None:
        """What exp(coefficient) is, where it means something."""
        if self.table is None or len(self.table) > 1:
            return None
        return self.predictor.loss.ratio_name

    @property
    def ratios(self) -> dict[str, float]:
        with np.errstate(over="ignore"):
            return self._by_name(np.exp(self.table)) if self.ratio_name and self.table is not None else {}

    @property
    def centers(self) -> list[dict[str, float]] | None:
        if self.kind != "kmeans":
            return None
        return [dict(zip(self.design.names, centre, strict=True)) for centre in self.predictor.centers.tolist()]

    @property
    def has_probabilities(self) -> bool:
        return self.classes is not None and self.predictor.loss.gives_probabilities

    def applied_to(
        self,
        table: Any,
        scoring: bool = False,
        keep_text: KeepText = False,
        progress: Progress | None = None,
        **reading: Any,
    ) -> AbstractContextManager[Applied]:
        return apply(self.design, table, make_reading(**reading), scoring, keep_text, progress)

    def predict(self, table: Any, **reading: Any) -> Array:
        """One prediction for each row, in order. Where there can be none it is NaN or None, and a warning says why."""
        if answers := self._for_records(table, reading):
            return answers["prediction"]
        predictions = self._gathered(table, False, reading)["prediction"]
        if predictions.dtype == pl.Boolean and predictions.has_nulls():
            return np.array(predictions.to_list(), dtype=object)
        return predictions.to_numpy(writable=True)

    def predict_proba(self, table: Any, **reading: Any) -> Array:
        """A column for each of `classes`."""
        if not self.has_probabilities:
            raise InputError("Only a classifier with the logistic loss gives probabilities.")
        if answers := self._for_records(table, reading):
            return np.column_stack([answers[f"probability_{label}"] for label in self.classes or []])
        return self._gathered(table, False, reading).drop("prediction").to_numpy()

    def predict_table(self, table: Any, **reading: Any) -> pl.DataFrame:
        """What `downslope predict` writes: the table's cells as text, then the prediction and any probabilities."""
        return self._gathered(table, True, reading)

    @cached_property
    def _records(self) -> Records:
        return Records(self.design)

    def _for_records(self, table: Any, reading: dict[str, Any]) -> dict[str, Array] | None:
        """The answers for a few plain rows. None if the general reader must take them, as for any with a warning."""
        if reading or type(table) not in (dict, list) or (block := self._records.block(table)) is None:
            return None
        raw = raw_of(self.predictor, block)
        return self._answers(raw, self._labels) if np.isfinite(raw).all() else None

    @cached_property
    def _labels(self) -> Array:
        return pl.Series(self.classes, strict=False).to_numpy()

    def _gathered(self, table: Any, keep_text: bool, reading: dict[str, Any]) -> pl.DataFrame:
        with self.applied_to(table, keep_text=keep_text, **reading) as applied:
            frames = list(self.predicted_frames(applied))
        _warn(applied, "predict", stacklevel=4)
        return pl.concat(frames or [self._predictions(np.zeros(0, bool), None)])

    def predicted_frames(self, applied: Applied) -> Generator[pl.DataFrame, None, None]:
        for part, predicted, raw in applied.raw_predictions(self.predictor):
            yield applied.beside_input(part, self._predictions(predicted, raw))

    def _predictions(self, predicted: Array, raw: Array | None) -> pl.DataFrame:
        if raw is None:
            raw = np.zeros(0, int) if self.kind == "kmeans" else np.zeros((0, self.predictor.loss.outputs))
            raw = raw[:, 0] if raw.shape[1:] == (1,) else raw
        frame = pl.DataFrame(self._answers(raw, pl.Series(self.classes, strict=False)))
        if predicted.all():
            return frame
        places = pl.Series(np.cumsum(predicted) - 1).set(pl.Series(~predicted), None)
        return frame.select(pl.all().gather(places))

    def _answers(self, raw: Array, labels: Any) -> dict[str, Any]:
        with np.errstate(over="ignore"):
            values = raw if self.kind == "kmeans" else self.predictor.loss.predict(raw)
            values = self.way_back.predict(values) if self.way_back else values
        columns = {"prediction": values if self.classes is None else labels[choose_classes(raw)]}
        if self.has_probabilities:
            columns |= {f"probability_{label}": values[:, i] for i, label in enumerate(self.classes or [])}
        return columns

    def score(self, table: Any, **reading: Any) -> dict[str, float]:
        """Like `scores`, on another table."""
        with self.applied_to(table, scoring=True, **reading) as applied:
            scores = self.scores_of(applied.rows())
        _warn(applied, "score", stacklevel=3)
        return scores

    def scores_of(self, rows: Rows) -> dict[str, float]:
        return score_rows(rows, self.predictor, self.constant, self.classes and len(self.classes), self.way_back)  # type: ignore[arg-type]

    def save(self, path: Any) -> None:
        check_output(path, self.inputs)
        model_file.write(vars(self), path)

    def as_dict(self) -> dict[str, Any]:
        """What `downslope fit --json` prints."""
        result = {"model": self.kind, "target": self.target, "loss": self.loss}
        result |= {"formula": self.design.formula} if self.design.formula else {}
        names = [
            "rows",
            "rows_dropped",
            *["rows_held_out"] * bool(self.rows_held_out),
            *["classes"] * bool(self.classes),
        ]
        names += ["intercept", "coefficients", "standard_errors", "intercept_standard_error", "intervals"]
        result |= {name: getattr(self, name) for name in names + ["centers", "sizes"] * (self.kind == "kmeans")}
        ratios = {self.ratio_name.replace(" ", "_") + "s": self.ratios} if self.ratio_name else {}
        descent = {name: getattr(self.descent, name) for name in REPORTED}
        return {**result, **ratios, "scores": self.scores, "notes": self.notes, "descent": descent}

    def __str__(self) -> str:
        return summary(self)

    __repr__ = __str__


def _warn(applied: Applied, verb: str, stacklevel: int) -> None:
    if messages := [*filter(None, [applied.shortfall(verb)]), *applied.doubts]:
        warnings.warn(" ".join(messages), stacklevel=stacklevel)


def load(path: Any) -> Model:
    """Read a model that `Model.save` or `downslope fit --save` wrote."""
    return Model(**model_file.read(path))
