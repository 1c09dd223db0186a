"""Class labels as the numbers 0, 1, 2, ..., and back."""

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.errors import InputError
from downslope.rows import Block

MOST_CLASSES = 1_000
SMOOTHING = 1e-6  # the probability left to a class whose rows all have weight 0
FEW_ROWS = 200


def classes_and_rows(
    X: Matrix, labels: Array, weights: Array | None, columns: Array | None = None
) -> tuple[Array, Block]:
    """The classes, and the rows to fit them on.

    Where the weights leave only one of several classes, as a bootstrap of a rare class can, the model is to choose it
    everywhere. Certainty would take an infinite intercept, so a few rows are each given every label (label smoothing).
    """
    if weights is not None and len(counted := np.flatnonzero(weights)) < len(labels):
        only = labels[counted[0]]
        if (labels[counted] == only).all():
            classes, _ = encode_labels(labels)
            rows, places = (grid.ravel() for grid in np.meshgrid(counted[:FEW_ROWS], np.arange(len(classes))))
            shares = np.where(classes[places] == only, 1.0, SMOOTHING)
            return classes, Block(X, columns=columns).take(rows)._replace(y=places.astype(float), weights=shares)
    classes, places = encode_labels(labels, weights)
    return classes, Block(X, places, weights, None, columns)


def encode_labels(labels: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """The sorted classes, and each row's place among them. A row of weight 0 is no row, and brings no class."""
    counted = labels if weights is None else labels[weights > 0]
    if labels.dtype.kind in "biuf":
        ends = np.array([counted.min(), counted.max()])
        if ends[0] < ends[1] and ((counted == ends[0]) | (counted == ends[1])).all():  # the usual case needs no sort
            return ends, (labels == ends[1]).astype(float)
    classes = np.unique(counted)
    check_classes(classes)
    return classes, places_among(classes, labels)


def places_among(classes: Array, labels: Array) -> Array:
    return np.minimum(np.searchsorted(classes, labels), len(classes) - 1).astype(float)


def check_classes(classes: Array | list[str]) -> None:
    if len(classes) < 2:
        raise InputError(f"The target has only one class, {str(classes[0])!r}. A classifier needs at least two.")
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"The target has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}. "
            "If it is a quantity, fit a regression."
        )


def choose_classes(raw: Array) -> Array:
    """The place of the likeliest class, from raw predictions. One output stands for the second class."""
    return (raw > 0).astype(int) if raw.ndim == 1 else raw.argmax(axis=1)
