"""All that is known of a fitted model. The steps of a fit, the model file and the views work on this record.

Users get it behind a `Model`. A field that is added to `Measurements` or `Judgement` is saved, and then needs a line in
`storage/migration.py`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypedDict

import numpy as np
from typing_extensions import TypeVar

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.costs.links import link_name
from downslope.costs.weibull import Weibull
from downslope.deferred import Deferred
from downslope.descent import Descent
from downslope.models.linear import PenaltyPath
from downslope.models.linear.inference import Covariance
from downslope.options.reading import ColumnName, Reading
from downslope.options.table import TableLike
from downslope.rows import Rows
from downslope.tables.design.encoding import Design, Label
from downslope.tables.estimates.means import MeanPredictions
from downslope.tables.estimates.parameters import Parameters
from downslope.tables.estimates.posterior import Posterior
from downslope.tables.estimates.quantities import Estimates, HasErrors
from downslope.tables.estimates.study import Study
from downslope.tables.predict.applying import Applied, KeepText, apply
from downslope.tables.predict.extent import Extent
from downslope.tables.predict.intervals import Interval
from downslope.tables.predict.way_back import WayBack
from downslope.tables.predictor import Predictor
from downslope.tables.reading.sources import Progress
from downslope.tables.scores.least_squares import least_squares_sums
from downslope.tables.scores.likelihood import likelihood_scores
from downslope.tables.scores.scoring import Yardstick, deviances, scores_from

if TYPE_CHECKING:
    from downslope.tables.kinds.base import Kind
    from downslope.tables.options import Options

P_co = TypeVar("P_co", covariant=True, default=Predictor)
#: A value for each parameter's name. With three or more classes, such a dict for each class.
ByName = dict[Any, Any]
IN_TARGETS_UNITS = ("r2", "rmse", "mae")


class ClusterEvidence(TypedDict):
    """For each number of clusters that was tried: see `ClusterChoice`."""

    clusters: list[int]
    explained: list[float]
    depth: list[float]
    clear: list[bool]


@dataclass(frozen=True)
class Candidate:
    """A kind of model that was tested."""

    model: str
    cv_loss: float
    cv_loss_error: float


class Scored(NamedTuple):
    scores: dict[str, float]
    confusion: Array | None  # for classes: actual by predicted


@dataclass(frozen=True, eq=False, kw_only=True)
class Measurements:
    """A model file's `fit`."""

    rows: int
    rows_dropped: int
    rows_held_out: int = 0
    scores: dict[str, float] = field(default_factory=dict)  # those of unseen rows start with cv_ or test_
    notes: list[str] = field(default_factory=list)
    sizes: list[int | float] | None = None  # of the clusters
    errors: Array | None = None  # standard errors, laid out like `estimates`
    degrees_of_freedom: Array | None = None  # where intervals use Student's t: one number for all, or like `errors`
    constant: Array | None = None  # the raw prediction that scores are compared with


@dataclass(frozen=True, eq=False, kw_only=True)
class Judgement:
    """A model file's `judgement`: how far to trust the model, and how it decides."""

    errors_kind: str | None = None  # classical, robust, cluster or serial
    errors_reason: str | None = None  # why they are of that kind, or why there are none
    split: str | None = None  # how rows were chosen for testing, in words
    folds: int | None = None  # behind the scores that start with cv_
    cautions: list[str] = field(default_factory=list)  # those of the notes that bear on trusting the results
    l1: float = 0.0
    l2: float = 0.0
    by_auto: bool = False  # whether the descent was left to choose its own steps
    mistake_costs: Array | None = None  # for each class
    interval: Interval | None = None
    extent: Extent | None = None  # of the fitted rows
    penalty_path: PenaltyPath | None = None  # if l1 or l2 chose itself
    cluster_evidence: ClusterEvidence | None = None  # if their number did
    leaderboard: list[Candidate] | None = None  # if its kind did
    importance: dict[str, float] = field(default_factory=dict)  # how much the loss grows without each column
    has_twins: bool = False  # whether some columns are so alike that they were left out together for that
    confusion: dict[str, Array] = field(default_factory=dict)  # for the fitted, cv and test rows
    loss_errors: Array | None = None  # of the loss's own parameters, and below them their degrees of freedom
    n_parameters: int | None = None  # that the rows determined, where no penalty had a part
    expressions: list[str] = field(default_factory=list)  # of parameters, whose estimates were asked for
    #: What each term, and last any exposure, adds to each output in the average fitted row. `explain` starts there.
    average_row: Array | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedModel(Measurements, Judgement, Generic[P_co]):
    """It holds no rows, but for the few that its study waits with."""

    kind: "Kind[Any]"
    design: Design
    predictor: P_co
    descent: Descent
    way_back: WayBack | None = None  # from a transformed target to the column's own units
    least_squares: Predictor | None = None  # which the scores are compared with too, under a user's loss
    parameter_covariance: Covariance | None = None  # a model file keeps it unless it is large
    deferred_study: Deferred[Study] | None = None  # None if the fit diverged, and for a file before version 3

    # A model file keeps none of these.
    inputs: list[Path] = field(default_factory=list)  # which saving won't overwrite
    options: "Options | None" = None
    engine_fit: Any = None  # the engine's own result, for figures
    posterior: Posterior | None = None

    @property
    def study(self) -> Study | None:
        return None if self.deferred_study is None else self.deferred_study.result()

    @property
    def findings(self) -> list[str]:
        return list(map(str, self.study.findings)) if self.study else []

    @property
    def target(self) -> str | None:
        return self.design.target.name if self.design.target else None

    @property
    def classes(self) -> list[Label] | None:
        return self.design.classes

    @property
    def loss(self) -> str | None:
        """As `--loss` spells it."""
        loss = self.kind.loss_of(self.predictor)
        return None if loss is None else loss.spec

    @property
    def link(self) -> str | None:
        loss = self.kind.loss_of(self.predictor)
        return None if loss is None else link_name(loss.link)

    @property
    def has_probabilities(self) -> bool:
        loss = self.kind.loss_of(self.predictor)
        return self.classes is not None and loss is not None and loss.gives_probabilities

    @property
    def ratio_name(self) -> str | None:
        """What exp(coefficient) is, where it means something."""
        return self.kind.ratio_name(self.predictor)

    @property
    def ratios(self) -> ByName:
        """Empty unless there is a `ratio_name`."""
        if self.estimates is None or self.ratio_name is None:
            return {}
        with np.errstate(over="ignore"):
            return self.by_name(np.exp(self.estimates))

    @property
    def hazard_ratios(self) -> Array | None:
        """Laid out like `estimates`. A Weibull model's hazards are proportional too."""
        loss = self.kind.loss_of(self.predictor)
        if self.estimates is None or not isinstance(loss, Weibull):
            return None
        with np.errstate(over="ignore"):
            return np.exp(-loss.shape * self.estimates)

    @property
    def details(self) -> dict[str, Any]:
        """What only its kind has to say, as JSON holds it."""
        return self.kind.details(self)

    # The parameters

    @property
    def estimates(self) -> Array | None:
        """The parameters worth reading: a row for each output, with the intercept or NaN last."""
        return self.kind.estimates(self.predictor)

    @property
    def intercept(self) -> Any:
        intercept = self.kind.intercept(self.predictor)
        return None if intercept is None else self.by_class(intercept.tolist())

    @property
    def loss_parameters(self) -> dict[str, float]:
        loss = self.kind.loss_of(self.predictor)
        return {} if loss is None else loss.parameters

    @cached_property
    def parameters(self) -> Parameters:
        """With none, if there are none worth reading."""
        table, is_read = self.estimates, self.estimates is not None
        if table is None:
            table = np.full((1, 1), np.nan)
        of_loss = self.loss_parameters
        errors, degrees = np.full((2, len(of_loss)), np.nan) if self.loss_errors is None else self.loss_errors
        loss = self.kind.loss_of(self.predictor)
        is_positive = loss is not None and loss.has_positive_parameters
        return Parameters(
            names=self.kind.parameter_names(self.design) if is_read else [],
            terms=self.kind.parameter_terms(self.design) if is_read else [],
            classes=self.classes if len(table) > 1 else None,
            loss_names=list(of_loss),
            of_loss=Estimates(np.array(list(of_loss.values())), errors, degrees, is_positive),
            table=table,
            errors=np.full(table.shape, np.nan) if self.errors is None else self.errors,
            degrees=np.broadcast_to(
                np.inf if self.degrees_of_freedom is None else self.degrees_of_freedom, table.shape
            ),
            covariance=self.parameter_covariance,
            few_units=self.errors_kind in ("cluster", "serial"),
        )

    @cached_property
    def mean_predictions(self: "FittedModel") -> MeanPredictions:
        """With the best errors that there are. The posterior takes rows as independent, so it serves only then."""
        sources: list[HasErrors] = [self.parameters] if self.parameter_covariance else []
        if self.posterior is None:
            return MeanPredictions(self.predictor, self.way_back, self.kind.features(self.predictor), tuple(sources))
        if not self.parameters.few_units:
            sources.append(self.posterior)
        return MeanPredictions(self.predictor, self.way_back, self.posterior.features, tuple(sources))

    @cached_property
    def confidence_intervals(self) -> Array | None:
        """At 95%, laid out like `estimates` with a last axis for the two ends."""
        if self.errors is None or self.estimates is None:
            return None
        margins = self.parameters.estimates.margins.reshape(self.errors.shape)
        return self.estimates[..., None] + margins[..., None] * [-1, 1]

    @cached_property
    def p_values(self) -> Array | None:
        """Two-sided, laid out like `estimates`."""
        return None if self.errors is None else self.parameters.estimates.p_values.reshape(self.errors.shape)

    def by_name(self, values: Array | None) -> ByName:
        """From values that are laid out like `estimates`, without the intercept's."""
        if values is None:
            return {}
        names = self.kind.parameter_names(self.design)
        return self.by_class([dict(zip(names, row[:-1], strict=True)) for row in values.tolist()])

    def of_intercept(self, values: Array | None) -> Any:
        """From values that are laid out like `estimates`. None if it has no intercept."""
        if values is None or self.intercept is None:
            return None
        return self.by_class(values[:, -1].tolist())

    def by_class(self, outputs: list[Any]) -> Any:
        """The only output's value, or with three or more classes a dict of each one's."""
        if len(outputs) == 1:
            return outputs[0]
        return dict(zip(self.classes or [], outputs, strict=True))

    # Other rows

    @contextmanager
    def applied_to(
        self,
        table: TableLike,
        reading: Reading,
        *,
        scoring: bool = False,
        intervals: bool = True,
        keep_text: KeepText = False,
        progress: Progress | None = None,
        grouping: ColumnName | None = None,
    ) -> Iterator[Applied]:
        """The table as this model reads it, without the rows that it can say nothing of."""
        design = self.design
        if design.context and not intervals:
            design = replace(design, context={})
        with apply(design, table, reading, scoring, keep_text, progress, grouping) as applied:
            self.check(applied)
            yield applied

    def check(self, applied: Applied) -> None:
        """Leaves out the rows that it can say nothing of, and notes those that it isn't to be trusted on."""
        if self.extent:
            self.extent.check(applied)
        applied.reasons += self.kind.leave_out(self.predictor, applied.selection, applied.encoder)
        if self.interval:
            self.interval.check(applied.given_design, applied)

    def score(self: "FittedModel", rows: Rows) -> Scored:
        yardstick = Yardstick(self.constant, self.classes, self.mistake_costs, self.way_back)
        tally = self.kind.tally(rows, self.predictor, yardstick)
        tally.update(least_squares_sums(self.least_squares, self.predictor, rows))
        scores = scores_from(tally)
        if self.scores and "r2" not in self.scores:  # as the fitted rows showed, p isn't in the target's units
            scores = {name: score for name, score in scores.items() if name not in IN_TARGETS_UNITS}
        if self.kind.has_target and (not self.scores or "log_likelihood" in self.scores):
            scores |= likelihood_scores(rows, self.design, self.predictor, scores["loss"], self.n_parameters)
        if not (self.design.weights or self.design.exposure_power):  # their scale is arbitrary
            scores |= deviances(tally)
        if self.interval and not self.predictor.loss.censored:  # a censored time may yet fall on either side
            n_inside, n_rows = rows.reduce(partial(self.interval.covered, self.predictor, self.design))
            scores["interval_coverage"] = float(n_inside / n_rows)
        return Scored(scores, tally.get("confusion"))
