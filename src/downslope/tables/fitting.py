"""`fit`: prepare the table, hand its rows to a model, and score the result."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss, make_loss
from downslope.errors import ConvergenceWarning, DivergenceError, InputError
from downslope.models.columns import describe_columns
from downslope.models.linear import fit_linear, standard_errors
from downslope.rows import Block, MemoryRows, Rows
from downslope.settings import Settings
from downslope.tables.model import Model
from downslope.tables.options import make_options
from downslope.tables.prepared import Prepared
from downslope.tables.preparing import prepare
from downslope.tables.reading.sources import files_of
from downslope.tables.writing import check_output

T = TypeVar("T")

USUAL_LOSS = {"linear": "squared", "logistic": "logistic", "svm": "hinge"}


def fit(table: Any, target: Any = None, *, save: Any = None, **options: Any) -> Model:
    """Fit a model to a file, a glob of files, or a pandas, Polars or Arrow table.

    The options are the command line's, such as `model="logistic"`, `features=["area", "town"]` or
    `test_fraction=0.2`, and the estimators' settings, such as `optimizer` and `callback`.
    """
    checked = make_options(target=target, **options)
    if save is not None:
        check_output(save, files_of(table))
    with prepare(table, checked) as prepared:
        model = fit_prepared(prepared)
    if model.descent.verdict == "diverged":
        error = DivergenceError(model.descent)
        error.model = model  # so that the error alone is enough for a figure or a report
        raise error
    if save is not None:
        model.save(save)
    if not model.descent.succeeded:
        warnings.warn(model.descent.explanation, ConvergenceWarning, stacklevel=2)
    return model


def fit_prepared(prepared: Prepared) -> Model:
    """Returns a model whatever the verdict."""
    options, design, rows = prepared.options, prepared.design, prepared.rows
    settings = options.settings
    fitted: Any
    if prepared.model == "kmeans":
        from downslope.models.clusters import fit_clusters

        fitted = fit_clusters(rows, options.clusters or 0, settings, design.names, design.categorical)
    else:
        n_classes = None if design.classes is None else len(design.classes)
        usual = USUAL_LOSS.get(prepared.model, "logistic" if n_classes else "squared")
        loss = make_loss(usual if options.loss is None else options.loss, n_classes)
        if prepared.model == "neural":
            from downslope.models.network import fit_network

            settings = replace(settings, standardize=settings.standardizes())  # even if categories made X sparse
            fitted = fit_network(rows, loss, settings, options.hidden, "relu", design.names, design.categorical)
        else:
            fitted = fit_linear(rows, loss, settings, design.names, design.categorical, design.classes)

    model = Model(prepared.model, design, fitted.model, fitted.descent, rows.n_rows, prepared.rows_dropped)
    model.notes, model.inputs = prepared.notes + fitted.notes, [path.resolve() for path in prepared.table.source.files]
    model.options, model.fit = replace(options, settings=replace(options.settings, callback=None)), fitted
    if prepared.model == "kmeans":
        model.sizes = [int(size) if size == round(size) else size for size in fitted.sizes.tolist()]
    if fitted.descent.verdict == "diverged":
        return model
    if prepared.model in USUAL_LOSS:
        errors, model.degrees_of_freedom = standard_errors(fitted, rows)
        model.errors = errors if np.isfinite(errors).any() else None
    model.constant = describe_columns(rows).mean if prepared.model == "kmeans" else _constant(rows, model)
    model.scores = model.scores_of(rows)
    if prepared.held_out:
        model.rows_held_out = prepared.held_out.n_rows
        model.scores |= {f"test_{name}": score for name, score in model.scores_of(prepared.held_out).items()}
    return model


def _constant(rows: Rows, model: Model) -> Array | None:
    """The best raw prediction that ignores the columns: a linear model with only an intercept."""
    loss: Loss = model.predictor.loss
    targets: Rows = _TargetsOnly(rows)
    if model.classes:  # one row for each class, as heavy as the class
        n_classes = len(model.classes)
        (weights,) = rows.reduce(partial(_class_weights, n_classes))
        targets = MemoryRows(Block(np.zeros((n_classes, 1)), np.arange(n_classes, dtype=float), weights))
    try:
        fitted = fit_linear(targets, loss, Settings(l2=0))
    except InputError:  # a user's loss may have no meaning for a constant
        return None
    return fitted.model.intercept if fitted.descent.succeeded else None


def _class_weights(n_classes: int, block: Block) -> tuple[Array]:
    return (np.bincount(block.y.astype(int), block.weights, n_classes).astype(float),)


def _blank(block: Block) -> Block:
    return block._replace(X=np.zeros((len(block.y), 1)))


def _on_blank(work: Callable[[Block], T], block: Block) -> T:
    return work(_blank(block))


class _TargetsOnly(Rows):
    """The same rows, with one column of zeros for X."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.n_rows, self.n_columns, self.n_values, self.sparse = rows.n_rows, 1, rows.n_rows, False

    def map(self, work: Callable[[Block], T]) -> Iterator[T]:
        self.passes += 1
        return self.rows.map(partial(_on_blank, work))

    def take(self, places: slice | Array) -> Block:
        return _blank(self.rows.take(places))

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        return map(_blank, self.rows.batches(size, rng))
