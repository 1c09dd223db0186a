"""A set of steps that each change the cost about equally: a factor B of the inverse Hessian, B Bᵀ."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array

MOST_DENSE = 100  # with more parameters, nothing holds a number for each pair of them


@dataclass(frozen=True)
class Frame:
    """`steps` is a matrix with one step in each column, or a vector of lengths along the parameters' own axes."""

    steps: Array

    @property
    def is_dense(self) -> bool:
        return self.steps.ndim == 2

    @property
    def matrix(self) -> Array:
        return self.steps if self.is_dense else np.diag(self.steps)

    def step(self, index: int) -> Array:
        if self.is_dense:
            return self.steps[:, index]
        step = np.zeros(len(self.steps))
        step[index] = self.steps[index]
        return step

    def move(self, amounts: Array) -> Array:
        """The change of the parameters that so much of each step makes."""
        return self.steps.dot(amounts) if self.is_dense else self.steps * amounts

    def slopes(self, gradient: Array) -> Array:
        """The cost's slope along each step."""
        return gradient.dot(self.steps) if self.is_dense else gradient * self.steps

    def precondition(self, gradient: Array) -> Array:
        return self.move(self.slopes(gradient))

    def gradient(self, slopes: Array) -> Array:
        if not self.is_dense:
            return slopes / self.steps
        try:
            return np.linalg.solve(self.steps.T, slopes)
        except np.linalg.LinAlgError:
            return np.full(len(slopes), np.nan)

    def parted(self, alone: Array) -> "Frame":
        """Gives each of these parameters a step of its own. The others' steps suit the cost with these held still."""
        if not self.is_dense or not alone.any():
            return self
        order, count = np.argsort(~alone, kind="stable"), alone.sum()
        triangle = np.linalg.qr(self.steps[order].T)[1].T  # its last block factors the Schur complement
        steps = np.diag(np.linalg.norm(self.steps, axis=1))
        steps[np.ix_(~alone, ~alone)] = triangle[count:, count:]
        return Frame(steps)

    def stretched(self, factors: Array | float) -> "Frame":
        return Frame(self.steps * factors)
