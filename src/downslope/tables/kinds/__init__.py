"""The kinds of model that a table can be given. Each answers for itself, so the rest of `tables` names none."""

from typing import Any

from downslope.tables.kinds.additive.kind import Additive
from downslope.tables.kinds.base import Fit, Kind, SavedParameters, StageProgress, Task
from downslope.tables.kinds.clusters import KMeans
from downslope.tables.kinds.curve import UserCurve
from downslope.tables.kinds.linear import Linear, Logistic, SupportVectors
from downslope.tables.kinds.network import Neural

__all__ = ["MODEL_KINDS", "Fit", "Kind", "SavedParameters", "StageProgress", "Task", "usual_kind"]

#: By the name that --model and a model file give.
MODEL_KINDS: dict[str, Kind[Any]] = {
    kind.name: kind for kind in (Linear(), Logistic(), SupportVectors(), Additive(), Neural(), KMeans(), UserCurve())
}


def usual_kind(for_classes: bool, probabilities: bool = True) -> Kind[Any]:
    """Where none is named."""
    if not for_classes:
        return MODEL_KINDS[Linear.name]
    return MODEL_KINDS[Logistic.name if probabilities else SupportVectors.name]
