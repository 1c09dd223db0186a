"""What a kind of model answers: how it is fitted, predicts, is explained, is described and is saved.

The defaults suit a model that predicts a target under a loss, and has no parameters worth reading. A `model` is a
`tables.Model`, and a `predictor` is the engine's plain model, which sees X.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from downslope.arrays import Array, Matrix
from downslope.costs import Loss, make_loss
from downslope.errors import InputError
from downslope.models.linear import best_constant
from downslope.models.linear.solve import Solution
from downslope.rows import Block, Rows
from downslope.rows.folds import Folds
from downslope.tables.design.encoding import Design, Encoder
from downslope.tables.design.selection import Selection
from downslope.tables.design.terms import Term
from downslope.tables.design.terms.formula import ModelFormula
from downslope.tables.estimates.importance import Importance
from downslope.tables.files.saved_values import array
from downslope.tables.present.sections import Section
from downslope.tables.reading.columns import Column
from downslope.tables.scores.scoring import Tally, raw_predictions, tally_rows

Progress = Callable[[str, int, int], None]  # what is being done, how much of it is done, and of how much
USUAL_LOSSES = ("squared", "logistic", "hinge", "binomial")  # which a title doesn't name


class Task(NamedTuple):
    options: Any  # `Options`
    design: Design
    rows: Rows
    folds: Folds  # by which a penalty may choose itself
    progress: Progress | None = None


class Fitted(NamedTuple):
    fit: Any  # the engine's own result
    results: dict[str, Any]  # the fields of a Model that only this kind has
    solution: Solution | None = None  # of a linear model


class Kind(ABC):
    name: ClassVar[str]
    noun: ClassVar[str]  # for a title
    usual_loss: ClassVar[str | None] = None  # None leaves it to the target
    has_target: ClassVar[bool] = True
    needs_classes: ClassVar[bool] = False
    needs_batches: ClassVar[bool] = False
    #: Whether X holds categories as codes, and a penalty can choose itself.
    is_linear: ClassVar[bool] = False
    #: Whether it takes missing numbers and unseen levels as they are.
    keeps_gaps: ClassVar[bool] = False
    #: Whether a column that gives the target away, or repeats another, is worth a caution.
    doubts_columns: ClassVar[bool] = True
    #: Whether it has parameters to give standard errors for.
    has_errors: ClassVar[bool] = False
    #: Why its prediction has no `parts`, if it hasn't.
    indivisible: ClassVar[str | None] = None
    #: What it is scored against.
    simplest: ClassVar[str] = "a constant prediction"

    # Fitting

    def check_options(self, options: Any) -> None:
        """Refuses those that have no meaning for it, before any file is read."""
        if options.settings.bounds is not None:
            raise InputError(f"--bounds limits a linear model's coefficients, and --model {self.name} has none.")

    def check_formula(self, formula: ModelFormula) -> None:
        if not formula.intercept:
            raise InputError(f"The formula leaves out the intercept, which --model {self.name} can't do.")

    def own_terms(self, columns: list[Column]) -> list[Term] | None:
        """None leaves them to the formula, or makes one of each column."""
        return None

    def loss_for(self, options: Any, design: Design) -> Loss:
        n_classes = None if design.classes is None else len(design.classes)
        usual = self.usual_loss or ("logistic" if n_classes else "squared")
        loss = make_loss(usual if options.loss is None else options.loss, n_classes, options.link)
        if design.transformed and design.transformed.falls:
            loss = loss.mirrored()
        return loss.of_totals() if design.exposure else loss

    @abstractmethod
    def fit(self, task: Task) -> Fitted: ...

    def constant(self, rows: Rows, predictor: Any) -> Any:
        """The `simplest` model's raw prediction."""
        return best_constant(rows, predictor.loss)

    def tally(self, rows: Rows, predictor: Any, constant: Any, *judged_by: Any) -> Tally:
        """The sums behind its scores. The arguments are those of `tally_rows`."""
        return tally_rows(rows, predictor, constant, *judged_by)

    def uncertainty(self, fitted: Fitted, rows: Rows, design: Design, sampling: Any, seek_influence: bool) -> Any:
        """An `Uncertainty`, if it `has_errors`."""
        raise NotImplementedError

    def cautions(self, model: Any) -> list[str]:
        """Its own, once the errors are known."""
        return []

    # Predicting and explaining

    def leave_out(self, predictor: Any, selection: Selection, encoder: Encoder) -> list[str]:
        """Takes the rows that it can't predict out of the selection, and gives the reasons."""
        return []

    def raw(self, predictor: Any, block: Block) -> Array:
        return raw_predictions(predictor, block)

    def predicted(self, predictor: Any, raw: Array) -> Array:
        return predictor.loss.predict(raw)

    def growth_without(self, importance: Importance, groups: list[list[int]]) -> Array:
        """How much the loss grows without each group of terms."""
        return importance.shuffled(groups)

    def parts(self, design: Design, predictor: Any, X: Matrix) -> tuple[list[str], Array]:
        """The terms' labels, and what each adds to the raw prediction, of shape (outputs, rows, terms)."""
        raise InputError(self.indivisible)

    # Describing

    def estimates(self, predictor: Any) -> Array | None:
        """The parameters worth reading: a line for each output, with the intercept or NaN last."""
        return None

    def parameter_names(self, design: Design) -> list[str]:
        return design.names

    def intercept(self, predictor: Any) -> Array | None:
        return None

    def details(self, model: Any) -> dict[str, Any]:
        """What only this kind adds to `--json`."""
        return {}

    def subject(self, model: Any) -> str:
        return f"{self.noun} of {model.design.fitted_target}"

    def title(self, model: Any) -> str:
        link = f" and a {model.link} link" * bool(model.link and model.predictor.loss.opaque)
        return self.subject(model) + f", with the loss {model.loss}{link}" * (model.loss not in USUAL_LOSSES)

    def loss_in_words(self, predictor: Any) -> str:
        return predictor.loss.description

    @abstractmethod
    def sections(self, model: Any) -> list[Section]:
        """What its summary says after the scores."""

    def arrival(self, model: Any) -> str:
        """What `converged` means, in a sentence."""
        if model.descent.explanation.startswith("Reached the minimum"):
            return "The fit reached the minimum of its cost."
        return "The fit reached a local minimum, and another start may find a lower one."

    # Saving

    @abstractmethod
    def saved(self, predictor: Any) -> dict[str, Any]:
        """A model file's `parameters`."""

    @abstractmethod
    def restored(self, saved: dict[str, Any], design: Design, loss: Any) -> tuple[Any, Array]:
        """From those, the predictor, and its parameters as a Descent lists them."""

    def restored_results(self, saved: dict[str, Any], predictor: Any) -> dict[str, Any]:
        """Those of a model file's `fit` whose shape depends on the kind."""
        known = saved["constant"] is not None
        return {"constant": array(saved["constant"], "constant", (predictor.loss.outputs,)) if known else None}
