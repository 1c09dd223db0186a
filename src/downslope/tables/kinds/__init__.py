"""The kinds of model that a table can be given. Each answers for itself, so the rest of `tables` names none."""

from downslope.tables.kinds.additive.kind import Additive
from downslope.tables.kinds.base import Fitted, Kind, Progress, Task
from downslope.tables.kinds.clusters import KMeans
from downslope.tables.kinds.curve import Curve
from downslope.tables.kinds.linear import Linear, Logistic, SupportVectors
from downslope.tables.kinds.network import Neural

__all__ = ["FAMILIES", "Fitted", "Kind", "Progress", "Task"]

#: By the name that --model and a model file give.
FAMILIES: dict[str, Kind] = {
    kind.name: kind for kind in (Linear(), Logistic(), SupportVectors(), Additive(), Neural(), KMeans(), Curve())
}
