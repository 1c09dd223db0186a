"""PyTorch tensors as an estimator's input. X stays on its device; y and the weights are checked on the host."""

from downslope.arrays import Array, Matrix, beside, is_tensor, namespace, to_numpy
from downslope.errors import InputError
from downslope.estimators.checks import refuse_other_shapes
from downslope.estimators.inputs import Unchecked


def usable_tensor(X: Matrix) -> Matrix:
    """The same memory, apart from any gradient that PyTorch is recording."""
    refuse_other_shapes(X)
    xp = namespace(X)
    if str(X.layout) != "torch.strided":
        raise InputError("X is a sparse tensor. Give a dense one, or a SciPy sparse matrix.")
    if X.is_complex():
        raise InputError(f"X must hold real numbers, not {X.dtype}.")
    if X.is_meta:
        raise InputError("X is on the meta device, which holds no values.")
    if X.device.type == "mps":
        raise InputError("downslope adds up in float64, which the mps device lacks. Give X.cpu() instead.")
    return X.detach().view(xp.uint8) if X.dtype == xp.bool else X.detach()


def without_tensors(setting: Unchecked) -> Unchecked:
    """A setting such as `start` or `bounds`, with each tensor in it as a NumPy array or a number."""
    if is_tensor(setting):
        return to_numpy(setting) if setting.ndim else setting.item()
    if type(setting) in (list, tuple):
        return type(setting)(map(without_tensors, setting))
    if type(setting) is dict:
        return {name: without_tensors(value) for name, value in setting.items()}
    return setting


def returned_like(X: Unchecked, result: Array) -> Array:
    """For a tensor, a tensor on its device. Labels that are text stay a NumPy array."""
    if is_tensor(X) and not is_tensor(result) and result.dtype.kind in "biuf":
        return beside(X, result)
    return result
