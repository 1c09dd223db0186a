"""Names for arrays that every floor uses, and the step between NumPy and another array library."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Matrix = Any  # a NumPy array, a SciPy sparse matrix, or a PyTorch tensor
EPSILON = float(np.finfo(np.float64).eps)


def is_tensor(array: Any) -> bool:
    return type(array) is not np.ndarray and hasattr(type(array), "detach")  # asking a type in vain is slow


def is_dask(array: Any) -> bool:
    return type(array) is not np.ndarray and hasattr(type(array), "to_delayed")


def is_sparse(array: Any) -> bool:
    return hasattr(array, "tocsr")


def namespace(array: Any) -> Any:
    """The array API functions for this array, so that one piece of code runs on NumPy and on a GPU."""
    if not is_tensor(array):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def beside(array: Any, values: Array) -> Any:
    """NumPy values on the same device as `array`."""
    if not is_tensor(array):
        return values
    if isinstance(values, np.ndarray):  # PyTorch shares an array's memory, but not if it is read-only or reversed
        values = np.require(values, requirements=["C", "W"])
    return namespace(array).asarray(values, device=array.device)


def to_numpy(array: Any) -> Any:
    if not is_tensor(array):
        return array
    if hasattr(array, "columns"):  # see `Targets`
        return with_columns(to_numpy(array.detach()), to_numpy(array.columns))
    array = array.detach().cpu()
    return (array.float() if str(array.dtype) == "torch.bfloat16" else array).numpy()  # a type that NumPy lacks


def appended(values: Array, last: float) -> Array:
    """As `np.append` for a line, in a third of its time. The type stays that of `values`."""
    longer = np.empty(len(values) + 1, values.dtype)
    longer[:-1] = values
    longer[-1] = last
    return longer


def is_all(mask: Array) -> bool:
    """As `mask.all()`, in a quarter of its time on a line of parameters."""
    return np.count_nonzero(mask) == mask.size


def clipped(values: Array, low: Array | float, high: Array | float) -> Array:
    """As `np.clip`, whose checks take longer than its work on a line of parameters."""
    return np.minimum(np.maximum(values, low), high)


class Targets(np.ndarray):
    """Rows' targets, with the other columns that a loss reads. Picking rows keeps those, and arithmetic drops them."""

    columns: Any = None  # (rows, columns)

    def __getitem__(self, which: Any) -> Any:
        picked = self.view(np.ndarray)[which]
        return with_columns(picked, self.columns[which]) if picked.ndim == 1 and self.columns is not None else picked

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return with_columns, (self.view(np.ndarray), self.columns)


def with_columns(y: Any, columns: Any) -> Any:
    if not (is_tensor(y) or isinstance(y, np.ndarray)):  # it is still on a worker
        return y
    carrier = y.view(y.shape) if is_tensor(y) else y.view(Targets)
    carrier.columns = columns  # type: ignore[union-attr]
    return carrier
