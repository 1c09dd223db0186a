"""The `class_weight` setting, as a factor on each row's weight."""

from collections.abc import Mapping

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.estimators.checks import refuse_no_weight
from downslope.estimators.inputs import ClassWeight
from downslope.models.labels import places_among
from downslope.settings import check_number
from downslope.text import listing


def with_class_weight(class_weight: ClassWeight, labels: Array, weights: Array | None) -> Array:
    classes = np.unique(labels)
    factors = class_factors(class_weight, classes, class_totals(classes, labels, weights))
    weights = weighed(classes, factors, labels, weights)
    refuse_no_weight(bool(weights.any()))
    return weights


def class_totals(classes: Array, labels: Array, weights: Array | None) -> Array:
    return np.bincount(places_among(classes, labels).astype(int), weights, len(classes))


def class_factors(class_weight: ClassWeight, classes: Array, totals: Array) -> Array:
    """Balanced classes all have the same total weight. A class that a dictionary leaves out gets 1."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be 'balanced' or a dictionary of classes, not {class_weight!r}.")
    labels = classes.tolist()
    # A fold may lack a class that is named. But if one is also left out, the name is more likely misspelt.
    unknown = [label for label in class_weight if label not in labels]
    if unknown and any(label not in class_weight for label in labels):
        raise InputError(f"class_weight names {unknown[0]!r}, which is no class. They are {listed_labels(classes)}.")
    for label, factor in class_weight.items():
        check_number(f"The class_weight of {label!r}", "None" if factor is None else factor)
    return np.array([class_weight.get(label, 1.0) for label in labels], dtype=float)


def listed_labels(classes: Array) -> str:
    return listing(map(repr, classes.tolist()), 20)


def weighed(classes: Array, factors: Array, labels: Array, weights: Array | None) -> Array:
    return factors[places_among(classes, labels).astype(int)] * (1.0 if weights is None else weights)
