"""The types of what the estimators are given. Most come from libraries that needn't be installed."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Protocol

from numpy.typing import ArrayLike

from downslope.costs import Loss


class Shaped(Protocol):
    """A sparse matrix, a data frame or one of its columns, a PyTorch tensor, or a Dask collection."""

    @property
    def shape(self) -> object: ...


class Splitter(Protocol):
    """One of scikit-learn's, such as `KFold`."""

    def split(self, X: Any, y: Any, groups: Any, /) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


Features = ArrayLike | Shaped
Column = ArrayLike | Shaped
Columns = Mapping[str, Column] | Shaped
LossSpec = str | Loss | Callable[..., ArrayLike]
CrossValidation = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]
ClassWeight = Literal["balanced"] | Mapping[Any, float]
Standardize = bool | Literal["auto"]

#: What y holds. K-means has no y.
TargetKind = Literal["numbers", "classes"] | None
#: Any of the above before it is checked. The checks ask it what it can do, which no type could say.
Unchecked = Any
