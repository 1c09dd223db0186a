"""`Model`: the face that users see of a `FittedModel`. Each public name here is in the manual."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.declaring import method_takes_fields_of
from downslope.deferred import Deferred
from downslope.descent import Descent
from downslope.errors import InputError
from downslope.models.linear import PenaltyPath
from downslope.options.reading import ColumnName
from downslope.options.table import EffectsArguments, FilePath, PredictTableArguments, TableArguments, TableLike
from downslope.tables import estimating, predicting
from downslope.tables.design.encoding import Design, Label
from downslope.tables.estimates.expressions import listed
from downslope.tables.files.writing import check_output
from downslope.tables.fitted import ByName, ClusterEvidence, FittedModel
from downslope.tables.options import make_reading
from downslope.tables.present.notebook import as_html
from downslope.tables.present.paper import paper_table
from downslope.tables.present.record import as_dict
from downslope.tables.present.summary import summary
from downslope.tables.storage import model_file


class Later(NamedTuple):
    """The stages of judging a fit. The last knows all that the others do."""

    predicting: Deferred[FittedModel]
    with_errors: Deferred[FittedModel]
    whole: Deferred[FittedModel]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `downslope.fit` and `downslope.load` return. It can't be changed, and a pickle of it holds no rows."""

    _first: FittedModel  # all that the descent itself gives
    _later: Later | None = None

    @property
    def _predicting(self) -> FittedModel:
        return self._first if self._later is None else self._later.predicting.result()

    @property
    def _with_errors(self) -> FittedModel:
        return self._first if self._later is None else self._later.with_errors.result()

    @property
    def _fitted(self) -> FittedModel:
        return self._first if self._later is None else self._later.whole.result()

    def __reduce__(self) -> tuple[type["Model"], tuple[FittedModel]]:
        return Model, (self._fitted,)

    # What was fitted

    @property
    def kind(self) -> str:
        """As the option `model` names it."""
        return self._first.kind.name

    @property
    def target(self) -> str | None:
        return self._first.target

    @property
    def loss(self) -> str | None:
        """As the option `loss` spells it."""
        return self._first.loss

    @property
    def classes(self) -> list[Label] | None:
        """A classifier's, with the positive one last."""
        return None if self._first.classes is None else list(self._first.classes)

    @property
    def design(self) -> Design:
        """How a table's columns become the model's inputs, whose names are `design.names`."""
        return self._first.design

    @property
    def rows(self) -> int:
        """How many were fitted."""
        return self._first.rows

    @property
    def rows_dropped(self) -> int:
        return self._first.rows_dropped

    @property
    def rows_held_out(self) -> int:
        return self._fitted.rows_held_out

    @property
    def descent(self) -> Descent:
        """How the fit went."""
        return self._first.descent

    @property
    def notes(self) -> list[str]:
        """Each decision that was taken about the table, and the `cautions`."""
        return list(self._fitted.notes)

    # The parameters

    @property
    def coefficients(self) -> ByName:
        """By name. With three or more classes, by class and then by name."""
        return self._first.by_name(self._first.estimates)

    @property
    def loss_parameters(self) -> dict[str, float]:
        """Those that were fitted with the coefficients, such as theta, shape or threshold[1]. `to_frame` has errors."""
        return self._first.loss_parameters

    @property
    def standard_errors(self) -> ByName:
        """Like `coefficients`; NaN for a coefficient that has none, and empty where the fit has none."""
        return self._with_errors.by_name(self._with_errors.errors)

    @property
    def intervals(self) -> ByName:
        """Like `standard_errors`: the two ends of each 95% confidence interval."""
        return self._with_errors.by_name(self._with_errors.confidence_intervals)

    @property
    def p_values(self) -> ByName:
        """Like `standard_errors`, and two-sided."""
        return self._with_errors.by_name(self._with_errors.p_values)

    @property
    def ratios(self) -> dict[str, float]:
        """exp(coefficient), where that is an odds ratio, a rate ratio or a time ratio."""
        return self._first.ratios

    @property
    def intercept(self) -> Any:
        """A number, or with three or more classes a dict of each one's. None if the model has none."""
        return self._first.intercept

    @property
    def intercept_standard_error(self) -> Any:
        return self._with_errors.of_intercept(self._with_errors.errors)

    @property
    def intercept_p_value(self) -> Any:
        return self._with_errors.of_intercept(self._with_errors.p_values)

    def to_frame(self) -> pl.DataFrame:
        """The coefficients by `term`, and with three or more classes by `class`, and then the `loss_parameters`."""
        return self._with_errors.parameters.to_frame()

    @property
    def covariance(self) -> Array | None:
        """Of the rows of `to_frame`, with NaN for one that has no error. None if none has."""
        estimating.warn_if_lacking(self._with_errors)
        return self._with_errors.parameters.covariance_matrix()

    def estimate(self, *expressions: str | Sequence[str]) -> pl.DataFrame:
        """A row for each expression of coefficients, such as "`cut=Good` - `cut=Ideal`", by the delta method."""
        if self._with_errors.estimates is None:
            raise InputError(f"A model of the kind {self.kind} has no coefficients. Ask for its effects(table).")
        estimating.warn_if_lacking(self._with_errors)
        return self._with_errors.parameters.estimate(listed(expressions))

    @property
    def tests(self) -> pl.DataFrame:
        """For each term, a Wald test that all its coefficients are 0: an F, or a chi-square if intervals are normal."""
        estimating.warn_if_lacking(self._with_errors)
        return self._with_errors.parameters.tests()

    @property
    def errors_kind(self) -> str | None:
        """Of the standard errors: classical, robust, cluster or serial."""
        return self._with_errors.errors_kind

    @property
    def errors_reason(self) -> str | None:
        """Why the standard errors are of that kind, or why there are none."""
        return self._with_errors.errors_reason

    @property
    def l1(self) -> float:
        """The strength that was used, whether given or chosen."""
        return self._first.l1

    @property
    def l2(self) -> float:
        """The strength that was used, whether given or chosen."""
        return self._first.l2

    @property
    def penalty_path(self) -> PenaltyPath | None:
        """The strengths that were tried, where `l1` or `l2` chose itself."""
        return self._first.penalty_path

    @property
    def leaderboard(self) -> pl.DataFrame | None:
        """Each `model` that was tested, with its `cv_loss` and `cv_loss_error`, where the kind chose itself."""
        tested = self._first.leaderboard
        return None if tested is None else pl.DataFrame(list(map(vars, tested)))

    @property
    def terms(self) -> list[dict[str, Any]] | None:
        """An additive model's, the largest first: each with its `term`, its `size`, and its `shape` in words."""
        return self._fitted.details.get("terms")

    @property
    def centers(self) -> list[dict[str, float]] | None:
        """Of the clusters, each by the inputs' names."""
        return self._fitted.details.get("centers")

    @property
    def sizes(self) -> list[float] | None:
        """Of the clusters."""
        return None if self._fitted.sizes is None else list(self._fitted.sizes)

    @property
    def cluster_evidence(self) -> ClusterEvidence | None:
        """For each number of clusters that was tried, where that chose itself."""
        return self._fitted.cluster_evidence

    # What it found, and how well it does

    @property
    def findings(self) -> list[str]:
        """What drives the target, in sentences, the largest effect first. Empty if nothing is beyond chance."""
        return self._fitted.findings

    @property
    def scores(self) -> dict[str, float]:
        """Those of cross-validation start with cv_, and those of held-out rows with test_."""
        return dict(self._fitted.scores)

    @property
    def confusion(self) -> dict[str, Array]:
        """For the fitted, cv and test rows: a row for each actual class, and a column for each predicted one."""
        return dict(self._fitted.confusion)

    @property
    def importance(self) -> dict[str, float]:
        """How much the loss grows without each column, the largest first."""
        return dict(self._fitted.importance)

    @property
    def cautions(self) -> list[str]:
        """Those of the `notes` that bear on trusting the results."""
        return list(self._fitted.cautions)

    # Another table

    @method_takes_fields_of(TableArguments)
    def predict(self, table: TableLike, **reading: object) -> Array:
        """One prediction for each row, in order. Where there can be none it is NaN or None, and a warning says why."""
        if not reading and (quick := self._quick.answers(table, predicting.best_guess)):
            return quick["prediction"]
        found = predicting.answers(self._predicting, table, make_reading(**reading), [predicting.best_guess])
        return predicting.as_array(found["prediction"])

    @method_takes_fields_of(TableArguments)
    def predict_proba(self, table: TableLike, **reading: object) -> Array:
        """A column for each of `classes`."""
        if not self._predicting.has_probabilities:
            raise InputError("Only a classifier with the logistic or the ordinal loss gives probabilities.")
        names = predicting.probability_names(self._predicting)
        if not reading and (quick := self._quick.answers(table, predicting.predictions)):
            return np.column_stack([quick[name] for name in names])
        found = predicting.answers(self._predicting, table, make_reading(**reading), [predicting.predictions])
        return found.select(names).to_numpy()

    @method_takes_fields_of(TableArguments)
    def predict_interval(self, table: TableLike, **reading: object) -> Array:
        """The lower and the upper end for each row, of shape (rows, 2). Under the ordinal loss they are classes."""
        if self._fitted.interval is None:
            raise InputError("This model has no prediction interval. Fit it with one, such as interval=0.9.")
        if not reading and (quick := self._quick.answers(table, predicting.predictions)):
            return np.column_stack([quick["lower"], quick["upper"]])
        found = predicting.answers(self._fitted, table, make_reading(**reading), [predicting.predictions])
        return found.select("lower", "upper").to_numpy()

    @method_takes_fields_of(TableArguments)
    def explain(self, table: TableLike, **reading: object) -> pl.DataFrame:
        """What each term adds to each row's raw prediction, measured from the average fitted row's, `from_intercept`.

        With three or more classes, it is the predicted one's.
        """
        predicting.check_explainable(self._fitted)
        return predicting.answers(self._fitted, table, make_reading(**reading), [predicting.explanations])

    @method_takes_fields_of(EffectsArguments)
    def effects(self, table: TableLike, by: ColumnName | None = None, **reading: object) -> pl.DataFrame:
        """Average marginal effects in the table: a number's mean slope, a level's difference from the baseline.

        They are on the prediction's own scale. `by` gives them within each level of that column.
        """
        estimating.warn_if_lacking(self._fitted)
        return estimating.effects(self._fitted, table, make_reading(**reading), by)

    @method_takes_fields_of(PredictTableArguments)
    def predict_table(self, table: TableLike, explain: bool = False, **reading: object) -> pl.DataFrame:
        """What `downslope predict` writes: the table's cells as text, then the prediction and what goes with it."""
        outputs = predicting.outputs(self._fitted, explain)
        return predicting.answers(self._fitted, table, make_reading(**reading), outputs, keep_text=True)

    @method_takes_fields_of(TableArguments)
    def score(self, table: TableLike, **reading: object) -> dict[str, float]:
        """Like `scores`, on another table."""
        return predicting.scores(self._fitted, table, make_reading(**reading))

    @cached_property
    def _quick(self) -> predicting.QuickAnswers:
        return predicting.QuickAnswers(self._predicting)

    # Keeping and showing it

    def save(self, path: FilePath) -> None:
        """Write a model file, which `downslope.load` reads."""
        check_output(path, self._fitted.inputs)
        model_file.write(self._fitted, path)

    def to_sql(self, table: str = "t", dialect: str = "duckdb") -> str:
        """One SELECT of the table's columns and those that `predict_table` adds, for duckdb, postgres or sqlite."""
        from downslope.tables.sql.writing import to_sql

        return to_sql(self._fitted, table, dialect)

    def to_table(self, format: str = "markdown") -> str:
        """A regression table for a paper: markdown, latex or csv."""
        return paper_table({self.design.fitted_target: self._fitted}, format)

    def as_dict(self) -> dict[str, Any]:
        """What `downslope fit --json` prints."""
        return as_dict(self._fitted)

    def summary(self, verbose: bool = False) -> str:
        """What `print` shows. `verbose` adds how the descent went."""
        return summary(self._fitted, verbose)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return as_html(self._fitted)


def behind(model: Model) -> FittedModel:
    """For the package's own floors above `tables`."""
    return model._fitted
