"""Names for arrays that every floor uses, and the step between NumPy and another array library."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Matrix = Any  # a NumPy array, a SciPy sparse matrix, or a PyTorch tensor
EPSILON = float(np.finfo(np.float64).eps)


def is_tensor(array: Any) -> bool:
    return hasattr(array, "detach")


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
    return namespace(array).asarray(values, device=array.device) if is_tensor(array) else values


def to_numpy(array: Any) -> Any:
    return array.detach().cpu().numpy() if is_tensor(array) else array
