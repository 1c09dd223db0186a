"""What every `partial_fit` shares: a chunk of rows, checked against those before it."""

import numpy as np

from downslope.arrays import Array, is_dask, to_numpy
from downslope.costs import columns_of
from downslope.errors import InputError
from downslope.estimators import checks
from downslope.estimators.base import DescentEstimator
from downslope.estimators.class_weights import class_factors, listed_labels
from downslope.estimators.inputs import Unchecked
from downslope.estimators.loss_columns import loss_columns, side_by_side
from downslope.models.labels import check_classes, places_among
from downslope.rows import Block


def stream_classes(known: Array | None, classes: Unchecked) -> Array:
    """The sorted classes: those `known` from earlier calls, or else all that the caller says are to come."""
    if classes is None:
        if known is None:
            raise InputError(
                "classes must be passed on the first call to partial_fit, since a chunk may lack some of them. "
                "Give classes=[...] with every label that the stream can hold."
            )
        return known
    classes = np.asarray(checks.on_host("classes", list(classes) if isinstance(classes, set | frozenset) else classes))
    if classes.ndim != 1 or not len(classes):
        raise InputError(f"classes must be a list of labels, not {classes.tolist()!r:.80}.")
    classes = np.unique(checks.checked_labels(classes))
    check_classes(classes)
    if known is not None and classes.tolist() != known.tolist():
        raise InputError(
            f"classes has {listed_labels(classes)}, but the model has {listed_labels(known)}. Call fit to start anew."
        )
    return classes if known is None else known


def class_places(classes: Array, labels: Array) -> Array:
    """Each label's place among the classes, as a float."""
    try:
        places = places_among(classes, labels)
        unknown = classes[places.astype(int)] != labels
    except TypeError:  # such as numbers among names
        unknown = np.ones(len(labels), bool)
    if unknown.any():
        row = int(np.argmax(unknown))
        raise InputError(
            f"y has {labels[row : row + 1].tolist()[0]!r} in row {row}, but classes has {listed_labels(classes)}."
        )
    return places


def chunk_of(
    estimator: DescentEstimator,
    X: Unchecked,
    y: Unchecked,
    sample_weight: Unchecked,
    classes: Array | None = None,
    columns: Unchecked = None,
) -> Block:
    """On the host. The first chunk settles the estimator's columns. Whatever learns from it finds any NaN in X."""
    if is_dask(X):
        raise InputError("partial_fit takes one chunk of rows in memory. Give a Dask collection to fit, whole.")
    if classes is None:
        checks.refuse_category_target(y)
    X = to_numpy(estimator._matrix(X, reset=not estimator.__sklearn_is_fitted__()))
    y = checks.one_target_per_row(estimator._required(y), X.shape[0])
    y = checks.finite_numbers("y", y) if classes is None else class_places(classes, checks.checked_labels(y))
    weights = None if sample_weight is None else checks.checked_weights(sample_weight, X.shape[0])
    class_weight = getattr(estimator, "class_weight", None)
    if classes is not None and class_weight is not None:
        if isinstance(class_weight, str) and class_weight == "balanced":
            raise InputError(
                "class_weight='balanced' needs every row's class, and partial_fit sees only a chunk. Give a "
                "dictionary, such as from sklearn.utils.compute_class_weight on a sample."
            )
        factors = class_factors(class_weight, classes, np.ones(len(classes)))
        weights = factors[y.astype(int)] * (1.0 if weights is None else weights)
        checks.refuse_no_weight(bool(weights.any()))
    read = side_by_side(loss_columns(columns, columns_of(getattr(estimator, "loss", None))), X.shape[0])
    return Block(X, y, weights, None, read)
