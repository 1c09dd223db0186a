"""Names for arrays that every floor uses, and the step between NumPy and another array library."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Matrix = Any  # a NumPy array, a SciPy sparse matrix, or a PyTorch tensor
EPSILON = float(np.finfo(np.float64).eps)


def is_tensor(array: Any) -> bool:
    return hasattr(type(array), "detach")


def is_dask(array: Any) -> bool:
    return hasattr(type(array), "to_delayed")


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
    array = array.detach().cpu()
    return (array.float() if str(array.dtype) == "torch.bfloat16" else array).numpy()  # a type that NumPy lacks
