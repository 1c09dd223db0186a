"""What a kind of model answers: how it is fitted, predicts, is explained, is described and is saved.

The defaults suit a model that predicts a target under a loss, and has no parameters worth reading. A kind holds no
state. `P` is the type of its predictor.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self

from typing_extensions import TypeVar

from downslope.arrays import Array, Matrix
from downslope.costs import Loss, Squared, make_loss
from downslope.costs.weibull import Weibull
from downslope.descent import Descent
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.linear import LinearModel, PenaltyPath, fit_linear, null_model
from downslope.models.linear.inference import Sampling, Uncertainty
from downslope.models.linear.solve import Solution
from downslope.rows import Block, Rows
from downslope.rows.folds import Folds
from downslope.settings import Settings
from downslope.tables.design.encoding import Design, Encoder
from downslope.tables.design.selection import Selection
from downslope.tables.design.terms import Term
from downslope.tables.design.terms.formula import ModelFormula
from downslope.tables.estimates.importance import Groups, when_shuffled
from downslope.tables.estimates.kept_rows import KeptRows
from downslope.tables.estimates.means import Features
from downslope.tables.estimates.posterior import Posterior
from downslope.tables.estimates.study import Statement
from downslope.tables.estimates.tangent import FittedRows
from downslope.tables.files.records import check_array, part_of
from downslope.tables.fitted import ClusterEvidence, FittedModel, P_co
from downslope.tables.predictor import Predictor
from downslope.tables.present.sections import Section
from downslope.tables.reading.columns import Column
from downslope.tables.scores.least_squares import is_comparable
from downslope.tables.scores.scoring import Tally, Yardstick, raw_predictions, tally_rows

if TYPE_CHECKING:
    from downslope.tables.options import Options

P = TypeVar("P", bound=Predictor, default=Predictor)
StageProgress = Callable[[str, int, int], None]  # what is being done, how much of it is done, and of how much
USUAL_LOSSES = ("squared", "logistic", "hinge", "binomial")  # which a title doesn't name


class Task(NamedTuple):
    options: "Options"
    design: Design
    rows: Rows
    folds: Folds  # by which a penalty may choose itself
    progress: StageProgress | None = None


@dataclass(frozen=True, eq=False)
class Fit(Generic[P_co]):
    """What a kind makes of a task."""

    predictor: P_co
    descent: Descent
    notes: list[str]
    engine_fit: Any = None  # the engine's own result, for errors and figures
    l1: float = 0.0
    l2: float = 0.0
    # Of a linear model:
    penalty_path: PenaltyPath | None = None
    solution: Solution | None = None
    baseline_separates: bool = False  # whether the intercept ran away with a category's baseline level
    # Of an additive model:
    loss_errors: Array | None = None  # and below them their degrees of freedom
    # Of clusters:
    sizes: list[int | float] | None = None
    cluster_evidence: ClusterEvidence | None = None


class Examination(NamedTuple):
    """What a kind is given, to measure what its columns do."""

    options: "Options"
    design: Design
    rows: FittedRows
    groups: Groups  # the terms that are lost with each column
    gain: float  # in the mean loss, over a constant's


class SavedParameters(ABC, Generic[P]):
    """A model file's `parameters`. A subclass is a dataclass, and so a record: see `files/records.py`."""

    @classmethod
    def of(cls, predictor: P) -> Self:
        return part_of(predictor, cls)

    @abstractmethod
    def predictor(self, design: Design, loss: Loss) -> P:
        """It checks their sizes and sense first."""


class Kind(ABC, Generic[P]):
    name: ClassVar[str]
    noun: ClassVar[str]  # for a title
    Saved: ClassVar[type[SavedParameters[Any]]]
    #: The options that only this kind takes. Giving one of them asks for it.
    own_options: ClassVar[tuple[str, ...]] = ()
    usual_loss: ClassVar[str | None] = None  # None leaves it to the target
    has_target: ClassVar[bool] = True
    takes_classes: ClassVar[bool] = True
    needs_classes: ClassVar[bool] = False
    #: Whether a target of just two numbers is taken for classes.
    two_numbers_are_classes: ClassVar[bool] = True
    needs_batches: ClassVar[bool] = False
    #: Whether the linear solver fits it to X as it is: categories come as codes, and a penalty can choose itself.
    is_linear: ClassVar[bool] = False
    #: Whether its scores and diagnosis may wait until they are asked for. Working them out must never refuse or warn.
    is_judged_later: ClassVar[bool] = False
    #: Whether it can fit a loss's own parameters beside its own.
    fits_loss_parameters: ClassVar[bool] = False
    #: Whether it takes missing numbers and unseen levels as they are.
    keeps_gaps: ClassVar[bool] = False
    #: Whether a column that gives the target away is worth a caution.
    doubts_columns: ClassVar[bool] = True
    #: Whether it has parameters to give standard errors for.
    has_errors: ClassVar[bool] = False
    #: Why its prediction has no `contributions`, if it hasn't.
    indivisible: ClassVar[str | None] = "This model is no sum of one term for each column, so it can't be explained."
    #: What it is scored against.
    simplest: ClassVar[str] = "a constant prediction"

    # Fitting

    def check_options(self, options: "Options") -> None:
        """Refuses those that have no meaning for it, before any file is read."""
        if options.settings.bounds is not None:
            raise InputError(
                f"{named('bounds')} limits a linear model's coefficients, and {named('model', self.name)} has none."
            )

    def check_formula(self, formula: ModelFormula) -> None:
        if not formula.intercept:
            raise InputError(f"The formula leaves out the intercept, which {named('model', self.name)} can't do.")

    def own_terms(self, columns: list[Column]) -> list[Term] | None:
        """None leaves them to the formula, or makes one of each column."""
        return None

    def loss_for(self, options: "Options", design: Design) -> Loss:
        n_classes = None if design.classes is None else len(design.classes)
        usual = self.usual_loss or ("logistic" if n_classes else "squared")
        loss = make_loss(
            usual if options.loss is None else options.loss, n_classes, options.link, options.loss_parameters
        )
        if options.event is not None:
            return Weibull(censored=True)
        if design.transformed and design.transformed.falls:
            loss = loss.mirrored()
        return loss.of_totals() if design.exposure else loss

    @abstractmethod
    def fit(self, task: Task) -> Fit[P]: ...

    def uncertainty(
        self, fit: Fit[P], rows: Rows, design: Design, sampling: Sampling, seek_influence: bool
    ) -> Uncertainty:
        """If it `has_errors`."""
        raise NotImplementedError

    def examine(self, fit: Fit[P], given: Examination) -> tuple[Array, Posterior | None]:
        """How much the loss rises without each group of terms, and a covariance that serves where there is no other."""
        features = self.features(fit.predictor)
        return when_shuffled(given.rows, given.design, given.groups), features and Posterior.flat(given.rows, features)

    def features(self, predictor: P) -> Features | None:
        """Those in which its raw prediction is linear, near the fit."""
        return None

    def n_parameters(self, fit: Fit[P]) -> int | None:
        """How many the rows determined, where no penalty had a part."""
        return None

    def cautions(self, model: FittedModel[P]) -> list[str]:
        """Its own, once the errors are known."""
        return []

    # Scoring

    def loss_of(self, predictor: P) -> Loss | None:
        return predictor.loss if self.has_target else None

    def constant(self, rows: Rows, predictor: P) -> Array | None:
        """The `simplest` model's raw prediction, and then any parameters of its loss."""
        return null_model(rows, predictor.loss)

    def least_squares(self, predictor: P, design: Design, rows: Rows, settings: Settings) -> Predictor | None:
        """What a user's own loss is compared with, if anything."""
        if not self.has_target or self.keeps_gaps or rows.n_rows <= rows.n_columns + 1:
            return None
        if not is_comparable(predictor.loss, design, rows):
            return None
        plain = Settings(fit_intercept=settings.fit_intercept, n_jobs=settings.n_jobs)
        return fit_linear(rows, Squared(), plain, design.names, design.categorical).model

    def tally(self, rows: Rows, predictor: P, yardstick: Yardstick) -> Tally:
        """The sums behind its scores."""
        return tally_rows(rows, predictor, yardstick)

    # Predicting and explaining

    def leave_out(self, predictor: P, selection: Selection, encoder: Encoder) -> list[str]:
        """Takes the rows that it can't predict out of the selection, and gives the reasons."""
        return []

    def raw(self, predictor: P, block: Block) -> Array:
        return raw_predictions(predictor, block)

    def predicted(self, predictor: P, raw: Array) -> Array:
        return predictor.loss.predict(raw)

    def contributions(self, design: Design, predictor: P, X: Matrix) -> tuple[list[str], Array]:
        """The terms' labels, and what each adds to the raw prediction, of shape (outputs, rows, terms)."""
        raise InputError(self.indivisible)

    def mean_contributions(self, design: Design, predictor: P, rows: Rows) -> Array:
        """Over the fitted rows, of shape (outputs, terms)."""
        raise InputError(self.indivisible)

    # Describing

    def products(self, design: Design, predictor: P) -> list[tuple[Term, ...]] | None:
        """The factors that each of its terms joins. None if any columns may act together."""
        return None

    def findings(self, model: FittedModel[P], rows: KeptRows) -> list[Statement]:
        """If it has no target. Those of any other model come from its predictions."""
        return []

    def estimates(self, predictor: P) -> Array | None:
        """The parameters worth reading: a row for each output, with the intercept or NaN last."""
        return None

    def parameter_names(self, design: Design) -> list[str]:
        return design.names

    def parameter_terms(self, design: Design) -> list[tuple[str, slice]]:
        """The parameters that are tested together, by their places in a row of `estimates`."""
        return [(term.label, span) for term, span in zip(design.terms, design.spans, strict=True)]

    def intercept(self, predictor: P) -> Array | None:
        return None

    def ratio_name(self, predictor: P) -> str | None:
        """What the exp of an estimate is, where it means something."""
        return None

    def details(self, model: FittedModel[P]) -> dict[str, Any]:
        """What only this kind adds to `--json`."""
        return {}

    def subject(self, model: FittedModel[P]) -> str:
        return f"{self.noun} of {model.design.fitted_target}"

    def title(self, model: FittedModel[P]) -> str:
        if model.loss in USUAL_LOSSES:
            return self.subject(model)
        title = f"{self.subject(model)}, with the loss {model.loss}"
        if model.link and model.predictor.loss.opaque:
            title += f" and a {model.link} link"
        return title

    def loss_in_words(self, predictor: P) -> str:
        return predictor.loss.description

    @abstractmethod
    def sections(self, model: FittedModel[P]) -> list[Section]:
        """What its summary says after the scores."""

    def arrival(self, model: FittedModel[P]) -> str:
        """What `converged` means, in a sentence."""
        if model.descent.is_global:
            return "The fit reached the minimum of its cost."
        return "The fit reached a local minimum, and another start may find a lower one."

    # Loading, beyond what `Saved` holds

    def completed(self, design: Design, predictor: P) -> Design:
        """With the fields that a model file leaves out."""
        loss = self.loss_of(predictor)
        exposure_power = loss.exposure_power if loss else 0.0
        return replace(design, coded=self.is_linear, keeps_gaps=self.keeps_gaps, exposure_power=exposure_power)

    def least_squares_at(self, params: Array, design: Design) -> Predictor:
        check_array(params, "least_squares", (len(design.names) + 1,))
        return LinearModel.from_params(params, len(design.names), Squared())

    def check_results(self, model: FittedModel[P]) -> None:
        """Those whose sizes depend on the kind."""
        if model.constant is not None:
            loss = model.predictor.loss
            check_array(model.constant, "constant", (loss.outputs + len(loss.parameter_names),))
