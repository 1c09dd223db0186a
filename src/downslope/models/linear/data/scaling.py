"""Between the parameters that a descent moves and those in the data's own units."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, appended, is_all
from downslope.caching import cached_property


@dataclass(frozen=True)
class Coordinates:
    """The descent moves as if each column were (x - shift - centre) / scale. X itself is never changed."""

    free: Array  # which columns take part, then whether the intercept does
    shift: Array | None = None  # subtracted from each value, inside the pass
    centre: Array | None = None  # folded into the intercept instead, which keeps sparse rows sparse
    scale: Array | None = None

    @cached_property
    def unit(self) -> Array:
        if self.scale is None:
            return self.free.astype(float)
        return self.free / appended(np.where(self.free[:-1], self.scale, 1.0), 1.0)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the parameters are the table itself."""
        return self.scale is None and self.centre is None and is_all(self.free)

    def table(self, params: Array) -> Array:
        """Coefficients and intercept for the shifted columns. Leading axes, such as a path's, are kept."""
        table = params.reshape((*params.shape[:-1], -1, len(self.free)))
        if self.is_plain:
            return table
        table = table * self.unit
        if self.centre is not None:
            table[..., -1] -= table[..., :-1] @ self.centre
        return table

    def pull_back(self, gradient: Array) -> Array:
        """The chain rule through `table`."""
        if self.is_plain:
            return gradient.flatten()
        if self.centre is not None:
            gradient = gradient - gradient[:, -1:] * np.append(self.centre, 0.0)
        return (gradient * self.unit).ravel()

    def in_data_units(self, params: Array) -> Array:
        """All coefficients, output by output, then the intercepts."""
        table = self.table(params)
        coefficients = table[..., :-1].reshape(*params.shape[:-1], -1) + 0.0  # adding 0 turns -0 into 0
        if not self.free[-1]:
            return coefficients
        intercepts = table[..., -1] if self.shift is None else table[..., -1] - table[..., :-1] @ self.shift
        return np.concatenate([coefficients, intercepts], axis=-1)

    def from_data_units(self, params: Array) -> Array:
        n_columns = len(self.free) - 1
        outputs = len(params) // (n_columns + bool(self.free[-1]))
        coefficients = params[: outputs * n_columns].reshape(outputs, n_columns) * self.free[:-1]
        intercepts = params[outputs * n_columns :] if self.free[-1] else np.zeros(outputs)
        for moved in (self.shift, self.centre):
            intercepts = intercepts if moved is None else intercepts + coefficients @ moved
        scaled = coefficients if self.scale is None else coefficients * self.scale
        return np.concatenate([scaled, intercepts[:, None]], axis=1).ravel()


def zero_sum(params: Array, outputs: int, columns: Array) -> Array:
    """Softmax's same probabilities, with the intercepts and these columns' coefficients summing to zero."""
    coefficients, intercepts = np.split(params, [outputs * len(columns)], axis=-1)
    table = coefficients.reshape(*params.shape[:-1], outputs, -1)
    table = table - table.mean(axis=-2, keepdims=True) * columns
    intercepts = intercepts - intercepts.sum(axis=-1, keepdims=True) / outputs
    return np.concatenate([table.reshape(coefficients.shape), intercepts], axis=-1)
