"""The options that say which model of a table is wanted, and the whole signature of `fit`."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.declaring import Box, Heading, option
from downslope.options.descent import DescentOptions
from downslope.options.reading import ColumnName, ColumnNames, Reading

FilePath = str | os.PathLike[str]
#: A path, a glob or a list of them; a pandas, Polars or Arrow table; a dict of columns, or a list of records.
TableLike = object
_OF_FORMULA = "In place of the target and the features, as in R: 'log(price) ~ log(area)*town + spline(age)'."


@dataclass(frozen=True)
class TableOptions:
    target: ColumnName | None = option(Heading.TARGET, "The column to predict.", "COLUMN")
    _: KW_ONLY
    features: ColumnNames | None = option(Heading.TARGET, "Use only these columns.", "A,B")
    ignore: ColumnNames | None = option(
        Heading.TARGET, "Use all columns but these.", "A,B", box=Box("Ignore", "columns")
    )
    formula: str | None = option(Heading.TARGET, _OF_FORMULA, "FORMULA")
    curve: str | None = option(
        Heading.TARGET,
        "Any formula for the target, such as 'top*dose/(half + dose)'. Names that aren't columns are its parameters.",
        "FORMULA",
    )

    cv: int | None = option(Heading.TESTING, "Add scores from cross-validation with this many folds.", "N")
    test_fraction: float | None = option(Heading.TESTING, "Hold out this share of the rows, and score them apart.", "F")
    split_by: ColumnName | None = option(Heading.TESTING, "Every split keeps this column's groups whole.", "COLUMN")
    split_time: ColumnName | None = option(
        Heading.TESTING, "Every split fits the past and tests what follows.", "COLUMN"
    )
    interval: float | None = option(
        Heading.TESTING, "Fit a prediction interval too, which holds this share of unseen rows.", "0.9"
    )
    errors: str = option(
        Heading.TESTING,
        "The standard errors: auto (the default), classical, robust, serial for rows in time order, or "
        "cluster:COLUMN for rows in groups (cluster:A,B in two ways).",
        "KIND",
        default="auto",
    )
    estimate: str | Sequence[str] | None = option(
        Heading.TESTING,
        "Estimate an expression of the coefficients, with its interval, such as '`cut=Good` - `cut=Ideal`'.",
        "EXPRESSION",
    )

    model: str | None = option(
        Heading.MODEL,
        "linear, logistic, svm, additive (it finds curves by itself), neural or kmeans; or auto, which tests linear, "
        "additive and neural, and keeps the simplest that does as well as the best. Left out, the target decides.",
        "NAME",
    )
    clusters: int | Literal["auto"] | None = option(
        Heading.MODEL, "Find so many groups of rows by k-means, with no target.", "K|auto"
    )
    pairs: int | None = option(
        Heading.MODEL, "The most pairs of columns that an additive model may join. Left out, it is chosen.", "N"
    )
    monotone: str | Mapping[str, str] | None = option(
        Heading.MODEL, "The only way that an additive model's prediction may move with a column.", "age=up,price=down"
    )
    hidden: int | str | Sequence[int] | None = option(Heading.MODEL, "The sizes of a network's hidden layers.", "64,64")

    loss: str | Loss | Callable[..., Array] | None = option(
        Heading.LOSS,
        "squared, absolute, quantile:0.9, huber, poisson, gamma, tweedie:1.5, negative_binomial, weibull, logistic, "
        "ordinal, hinge or squared_hinge. Or a formula in the target y and the prediction p: "
        "'where(p > y, p - y, 5*(y - p))' makes a shortage cost five times a surplus. Any other name in it is a "
        "column, or if it has a start, a parameter to fit.",
        "LOSS",
    )
    link: str | None = option(
        Heading.LOSS, "For a loss of your own: keep predictions above 0, or between 0 and 1.", "log|logit"
    )
    mistake_costs: str | Mapping[str, float] | Mapping[int, float] | Mapping[bool, float] | None = option(
        Heading.LOSS, "What it costs to get a row of each class wrong.", "yes=10,no=1"
    )

    categorical: ColumnNames | None = option(
        Heading.COLUMNS,
        "Treat these columns as categories, whatever they hold.",
        "A,B",
        box=Box("Categories", "columns"),
    )
    numeric: ColumnNames | None = option(
        Heading.COLUMNS,
        "Treat these columns as numbers, though they look like codes.",
        "A,B",
        box=Box("Numbers", "columns"),
    )
    baseline: str | Sequence[str] | Mapping[str, object] | None = option(
        Heading.COLUMNS,
        "The level that a category's others are measured against, or each one's commonest.",
        "COLUMN=LEVEL|commonest",
    )
    positive: str | float | None = option(
        Heading.COLUMNS, "Of two classes, the one that odds, precision and recall are about.", "CLASS"
    )
    weights: ColumnName | None = option(
        Heading.COLUMNS, "How much each row counts in the cost, such as a survey's weights.", "COLUMN"
    )
    sigma: ColumnName | None = option(
        Heading.COLUMNS, "Each row's known measurement error, which weights the fit and sets the errors.", "COLUMN"
    )
    counts: ColumnName | None = option(Heading.COLUMNS, "How many identical rows each row stands for.", "COLUMN")
    exposure: ColumnName | None = option(
        Heading.COLUMNS, "The time or size behind each count or amount: it multiplies the prediction.", "COLUMN"
    )
    event: ColumnName | None = option(
        Heading.COLUMNS, "For a target that is a time: false or 0 where its event hadn't happened yet.", "COLUMN"
    )
    trials: ColumnName | None = option(Heading.COLUMNS, "The target counts successes out of so many trials.", "COLUMN")
    missing: Literal["drop", "fill"] | None = option(
        Heading.COLUMNS,
        "Drop the rows with a missing value (the default), or fill the gaps.",
        "drop|fill",
        box=Box("Missing values", "drop or fill"),
    )

    scheduler: str | None = option(
        Heading.READING, "Read and fit the files on the workers of this Dask scheduler.", "ADDRESS"
    )


#: Those that state a linear problem, and so suit the explorer.
PROBLEM = (
    "target",
    "features",
    "ignore",
    "loss",
    "categorical",
    "numeric",
    "baseline",
    "weights",
    "exposure",
    "missing",
)


@dataclass(frozen=True)
class _Table:
    table: TableLike


@dataclass(frozen=True, kw_only=True)
class FitArguments(TableOptions, Reading, DescentOptions, _Table):
    """All that `fit` takes. It serves as a signature: `make_options` deals the values out to the parts."""

    save: FilePath | None = option(Heading.OUTPUT, "Save the model, for predict and score.", "model.json")


@dataclass(frozen=True)
class EachArguments(FitArguments):
    """All that `fit_each` takes, and so the command line's `fit`."""

    target: ColumnName | Sequence[ColumnName] | None = option(  # type: ignore[assignment]
        Heading.TARGET, "The column to predict. Several get a model each.", "COLUMN"
    )
    _: KW_ONLY
    formula: str | Sequence[str] | None = option(  # type: ignore[assignment]
        Heading.TARGET, f"{_OF_FORMULA} Several get a model each.", "FORMULA"
    )
    by: ColumnName | None = option(Heading.TARGET, "Fit a model to each level of this column.", "COLUMN")


@dataclass(frozen=True)
class TableArguments(Reading, _Table):
    """The signature of a `Model`'s methods that read a table."""


@dataclass(frozen=True)
class EffectsArguments(TableArguments):
    by: ColumnName | None = None


@dataclass(frozen=True)
class PredictTableArguments(TableArguments):
    explain: bool = False
