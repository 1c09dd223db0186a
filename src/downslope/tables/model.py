"""A model of a table: what was fitted, how its columns are read, and how well it does."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.costs.links import link_name
from downslope.descent import Descent
from downslope.descent.result import reported
from downslope.errors import InputError
from downslope.models.linear import PenaltyPath
from downslope.models.linear.inference import Covariance, student
from downslope.rows import Rows
from downslope.tables.design.encoding import Design
from downslope.tables.evaluate.extent import Extent
from downslope.tables.evaluate.least_squares import rival_sums
from downslope.tables.files.writing import check_output
from downslope.tables.kinds import FAMILIES, Kind
from downslope.tables.options import Options, make_reading
from downslope.tables.predict import columns as predicting
from downslope.tables.predict.applying import Applied, KeepText, apply
from downslope.tables.predict.intervals import Interval
from downslope.tables.predict.records import Records
from downslope.tables.predict.way_back import WayBack
from downslope.tables.present.summary import summary
from downslope.tables.reading.sources import Progress
from downslope.tables.scores.scoring import scores_from
from downslope.tables.storage import model_file


@dataclass(eq=False, repr=False)
class Model:
    """What `downslope.fit` and `downslope.load` return. It holds no rows."""

    kind: str  # a name in `FAMILIES`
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
    errors_kind: str | None = None  # classical, robust, cluster or serial
    errors_reason: str | None = None  # why they are of that kind, or why there are none
    degrees_of_freedom: Array | float | None = None  # where intervals use Student's t: for all, or like `errors`
    importance: dict[str, float] = field(default_factory=dict)  # how much the loss grows without each column
    cautions: list[str] = field(default_factory=list)  # those of the notes that bear on trusting the results
    split: str | None = None  # how rows were chosen for testing, in words
    folds: int | None = None  # behind the scores that start with cv_
    confusion: dict[str, Array] = field(default_factory=dict)  # actual by predicted class, for fitted, test and cv rows
    mistake_costs: Array | None = None  # for each class
    interval: Interval | None = None
    extent: Extent | None = None  # of the fitted rows
    by_auto: bool = False  # whether the descent was left to choose its own steps
    l1: float = 0.0
    l2: float = 0.0
    penalty_path: PenaltyPath | None = None  # if one of them chose itself
    cluster_evidence: dict[str, list] | None = None  # if their number did: see `ClusterChoice`
    constant: Array | None = None  # the raw prediction that scores are compared with
    least_squares: Any = None  # a plain model, which they are compared with too under a user's loss
    way_back: WayBack | None = None  # from a transformed target to the column's own units
    inputs: list[Path] = field(default_factory=list)  # which `save` won't overwrite
    # What figures and the report need, and a model file doesn't keep:
    options: Options | None = None
    fit: Any = None  # the engine's own result
    parameter_covariance: Covariance | None = None

    @property
    def target(self) -> str | None:
        return self.design.target.name if self.design.target else None

    @property
    def classes(self) -> list[Any] | None:
        return self.design.classes

    @property
    def family(self) -> Kind:
        """What answers for its `kind`."""
        return FAMILIES[self.kind]

    @property
    def loss(self) -> str | None:
        return self.predictor.loss.spec if self.family.has_target else None

    @property
    def table(self) -> Array | None:
        """A linear model's parameters, laid out like `errors`."""
        return self.estimates if self.family.is_linear else None

    @property
    def estimates(self) -> Array | None:
        """`table`, or a curve's parameters with NaN in the place of an intercept."""
        return self.family.estimates(self.predictor)

    @property
    def terms(self) -> list[dict[str, Any]] | None:
        """An additive model's, the largest first: each with its `term`, its `size`, and its `shape` in words."""
        return self.family.details(self).get("terms")

    @property
    def link(self) -> str | None:
        return link_name(self.predictor.loss.link) if self.family.has_target else None

    def _of_intercept(self, table: Array | None) -> Any:
        return None if self.family.intercept(self.predictor) is None else self._by_class(table, lambda line: line[-1])

    def _by_class(self, table: Array | None, each: Callable[[list], Any]) -> Any:
        if table is None:
            return None
        lines = [each(line) for line in table.tolist()]
        return lines[0] if len(lines) == 1 else dict(zip(self.classes or [], lines, strict=True))

    def _by_name(self, table: Array | None) -> dict[Any, Any]:
        names = self.family.parameter_names(self.design)
        return self._by_class(table, lambda line: dict(zip(names, line[:-1], strict=True))) or {}

    @property
    def coefficients(self) -> dict[Any, Any]:
        """By name. With three or more classes, by class and then by name."""
        return self._by_name(self.estimates)

    @property
    def intercept(self) -> Any:
        intercept = self.family.intercept(self.predictor)
        return None if intercept is None else self._of_intercept(intercept[:, None])

    @property
    def standard_errors(self) -> dict[Any, Any]:
        """Like `coefficients`; NaN for a coefficient that has none, and empty where the fit has none."""
        return self._by_name(self.errors)

    @property
    def intercept_standard_error(self) -> Any:
        return self._of_intercept(self.errors)

    @property
    def bounds(self) -> Array | None:
        """The 95% intervals, laid out like `errors` with a last axis for the two ends."""
        if self.errors is None or self.estimates is None:
            return None
        half = self._by_student(lambda _, freedom: student.half_width(freedom)) * self.errors
        return self.estimates[..., None] + half[..., None] * [-1, 1]

    def _by_student(self, each: Callable[[float, float], float]) -> Array:
        """`each(t, degrees of freedom)` for every parameter that has an error."""
        assert self.errors is not None and self.estimates is not None
        known, found = ~np.isnan(self.errors), np.full(self.errors.shape, np.nan)
        freedom = np.broadcast_to(np.inf if self.degrees_of_freedom is None else self.degrees_of_freedom, known.shape)
        with np.errstate(all="ignore"):
            found[known] = list(map(each, (self.estimates / self.errors)[known].tolist(), freedom[known].tolist()))
        return found

    @property
    def chances(self) -> Array | None:
        """The two-sided p-values, laid out like `errors`."""
        return None if self.errors is None else self._by_student(student.p_value)

    @property
    def p_values(self) -> dict[Any, Any]:
        return self._by_name(self.chances)

    @property
    def intercept_p_value(self) -> Any:
        return self._of_intercept(self.chances)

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
        return self.family.details(self).get("centers")

    @property
    def has_probabilities(self) -> bool:
        return self.classes is not None and self.predictor.loss.gives_probabilities

    @contextmanager
    def applied_to(
        self,
        table: Any,
        scoring: bool = False,
        keep_text: KeepText = False,
        progress: Progress | None = None,
        intervals: bool = True,
        **reading: Any,
    ) -> Iterator[Applied]:
        design = self.design if intervals or not self.design.context else replace(self.design, context={})
        with apply(design, table, make_reading(**reading), scoring, keep_text, progress) as applied:
            if self.extent:
                self.extent.check(applied)
            applied.reasons += self.family.leave_out(self.predictor, applied.selection, applied.encoder)
            if self.interval:
                self.interval.check(design, applied)
            yield applied

    def predict(self, table: Any, **reading: Any) -> Array:
        """One prediction for each row, in order. Where there can be none it is NaN or None, and a warning says why."""
        if answers := self._for_records(table, reading, predicting.best_guess):
            return answers["prediction"]
        predictions = self._gathered(table, reading, predicting.best_guess)["prediction"]
        if predictions.dtype == pl.Boolean and predictions.has_nulls():
            return np.array(predictions.to_list(), dtype=object)
        return predictions.to_numpy(writable=True)

    def predict_proba(self, table: Any, **reading: Any) -> Array:
        """A column for each of `classes`."""
        if not self.has_probabilities:
            raise InputError("Only a classifier with the logistic loss gives probabilities.")
        return self._as_matrix(table, reading, [f"probability_{label}" for label in self.classes or []])

    def predict_interval(self, table: Any, **reading: Any) -> Array:
        """The lower and the upper end for each row, of shape (rows, 2)."""
        if self.interval is None:
            raise InputError("This model has no prediction interval. Fit it with one, such as interval=0.9.")
        return self._as_matrix(table, reading, ["lower", "upper"])

    def explain(self, table: Any, **reading: Any) -> pl.DataFrame:
        """What each term adds to each row's raw prediction. With three or more classes, to the predicted one's."""
        predicting.check_explainable(self)
        return self._gathered(table, reading, predicting.explanations)

    def predict_table(self, table: Any, explain: bool = False, **reading: Any) -> pl.DataFrame:
        """What `downslope predict` writes: the table's cells as text, then the prediction and what goes with it."""
        return self._gathered(table, reading, *predicting.outputs(self, explain), keep_text=True)

    @cached_property
    def _records(self) -> Records:
        return Records(self.design, self.extent.limits if self.extent else None)

    @cached_property
    def _labels(self) -> Array:
        return pl.Series(self.classes, strict=False).to_numpy()

    def _for_records(self, table: Any, reading: dict[str, Any], output: predicting.Output) -> dict[str, Array] | None:
        """The answers for a few plain rows. None if the general reader must take them, as for any with a warning."""
        if reading or type(table) not in (dict, list) or (block := self._records.block(table)) is None:
            return None
        raw = self.family.raw(self.predictor, block)
        if not np.isfinite(raw).all() or (self.extent and not self.extent.keeps_ties(block.X)):
            return None
        with np.errstate(over="ignore"):
            answers = output(self, block, raw)
        return answers | {"prediction": self._labels[answers["prediction"]]} if self.classes else answers

    def _as_matrix(self, table: Any, reading: dict[str, Any], names: list[str]) -> Array:
        needs_context = self.interval and any(self.interval.needs[role] for role in self.design.context)
        if not needs_context and (answers := self._for_records(table, reading, predicting.predictions)):
            return np.column_stack([answers[name] for name in names])
        return self._gathered(table, reading, predicting.predictions, depth=1).select(names).to_numpy()

    def _gathered(
        self, table: Any, reading: dict[str, Any], *outputs: Any, keep_text: bool = False, depth: int = 0
    ) -> pl.DataFrame:
        intervals = predicting.predictions in outputs
        with self.applied_to(table, keep_text=keep_text, intervals=intervals, **reading) as applied:
            frames = list(predicting.frames(self, applied, outputs))
        _warn(applied, "predict", stacklevel=4 + depth)
        return pl.concat(frames or [predicting.frame_of(self, outputs, np.zeros(0, bool), [])])

    def score(self, table: Any, **reading: Any) -> dict[str, float]:
        """Like `scores`, on another table."""
        with self.applied_to(table, scoring=True, **reading) as applied:
            scores = self.scores_of(applied.rows())
        _warn(applied, "score", stacklevel=3)
        return scores

    def scores_of(self, rows: Rows) -> dict[str, float]:
        return self.judge(rows)[0]

    def judge(self, rows: Rows, unseen: bool = True) -> tuple[dict[str, float], Array | None]:
        """The scores, and for classes the confusion table."""
        n_classes = None if self.classes is None else len(self.classes)
        tally = self.family.tally(rows, self.predictor, self.constant, n_classes, self.mistake_costs, self.way_back)
        tally.update(rival_sums(self.least_squares, self.predictor, rows))
        scores = scores_from(tally)
        if self.scores and "r2" not in self.scores:  # as the fitted rows showed, p isn't in the target's units
            scores = {name: score for name, score in scores.items() if name not in ("r2", "rmse", "mae")}
        if self.interval and unseen:
            n_inside, n_rows = rows.reduce(partial(self.interval.covered, self.predictor, self.design))
            scores["interval_coverage"] = float(n_inside / n_rows)
        return scores, tally.get("confusion")

    def save(self, path: Any) -> None:
        check_output(path, self.inputs)
        model_file.write(vars(self), path)

    def as_dict(self) -> dict[str, Any]:
        """What `downslope fit --json` prints."""
        result: dict[str, Any] = {"model": self.kind, "target": self.target, "loss": self.loss}
        result |= {"formula": self.design.formula} if self.design.formula else {}
        result |= {"link": self.link} if self.link else {}
        names = [
            "rows",
            "rows_dropped",
            *["rows_held_out"] * bool(self.rows_held_out),
            *["classes"] * bool(self.classes),
        ]
        names += ["intercept", "coefficients", "standard_errors", "intercept_standard_error", "intervals"]
        names += ["p_values", "intercept_p_value", "errors_kind", "errors_reason", "importance", "l1", "l2"]
        names += [name for name in ("split", "folds", "cluster_evidence") if getattr(self, name)]
        result |= {name: getattr(self, name) for name in names} | self.family.details(self)
        ratios = {self.ratio_name.replace(" ", "_") + "s": self.ratios} if self.ratio_name else {}
        if self.mistake_costs is not None:
            result["mistake_costs"] = dict(zip(self.classes or [], self.mistake_costs.tolist(), strict=True))
        if self.interval:
            result["interval"] = self.interval.level
        if path := self.penalty_path:
            parts = ("strengths", "cv_losses", "cv_errors", "coefficients")
            result["penalty_path"] = {name: getattr(path, name).tolist() for name in parts}
        if self.confusion:
            result["confusion"] = {rows: table.tolist() for rows, table in self.confusion.items()}
        said = {"notes": self.notes, "cautions": self.cautions}
        return {**result, **ratios, "scores": self.scores, **said, "descent": reported(self.descent)}

    def summary(self, verbose: bool = False) -> str:
        """What `print` shows. `verbose` adds how the descent went."""
        return summary(self, verbose)

    def __str__(self) -> str:
        return summary(self)

    __repr__ = __str__


def _warn(applied: Applied, verb: str, stacklevel: int) -> None:
    if messages := [*filter(None, [applied.shortfall(verb)]), *applied.doubts]:
        warnings.warn(" ".join(messages), stacklevel=stacklevel)


def load(path: Any) -> Model:
    """Read a model that `Model.save` or `downslope fit --save` wrote."""
    return Model(**model_file.read(path))
