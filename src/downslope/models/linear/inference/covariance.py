"""The parameters' covariance and degrees of freedom, and from them the error of any function of the parameters."""

from dataclasses import dataclass, replace

import numpy as np

from downslope.arrays import Array


@dataclass(frozen=True, eq=False)
class Covariance:
    """Among the parameters that have an error it is `sandwich + rootᵀ root`.

    The root is the part that rests on the model's own noise. It stays a root, since few fits need the product.
    """

    shape: tuple[int, int]  # of the table of parameters: a line for each output, with the intercept last
    places: Array  # of those parameters, in the flat table
    root: Array
    sandwich: Array | None
    degrees: Array  # of freedom, for each of `places`; infinite for the normal distribution
    n_of_loss: int = 0  # the loss's own parameters, whose places follow the table's

    @property
    def variances(self) -> Array:
        """For each of `places`."""
        modelled = np.einsum("ij,ij->j", self.root, self.root)
        return modelled if self.sandwich is None else modelled + self.sandwich.diagonal()

    @property
    def errors(self) -> Array:
        """As a table, with NaN where there is none."""
        return self._as_table(np.sqrt(self.variances))

    @property
    def of_loss(self) -> Array:
        """The errors of the loss's own parameters, and below them their degrees of freedom."""
        size = self.shape[0] * self.shape[1]
        return np.array([self._flat(values)[size:] for values in (np.sqrt(self.variances), self.degrees)])

    @property
    def degrees_of_freedom(self) -> Array:
        """Laid out like `errors`."""
        return self._as_table(self.degrees)

    def matrix(self, places: Array | None = None) -> Array:
        """Among these places of the flat table, or all. A parameter with no error has a line and a column of NaN."""
        positions = np.full(self.shape[0] * self.shape[1] + self.n_of_loss, -1)
        positions[self.places] = np.arange(len(self.places))
        positions = positions if places is None else positions[places]
        known = positions >= 0
        own = self.among(positions[known])
        block = own.root.T @ own.root
        matrix = np.full((len(known), len(known)), np.nan)
        matrix[np.ix_(known, known)] = block if own.sandwich is None else block + own.sandwich
        return matrix

    def delta_method(self, gradients: Array) -> tuple[Array, Array]:
        """The standard error and the degrees of freedom of each quantity, from its gradient in the flat table.

        Both are NaN for a quantity that depends on a parameter with no error. Its degrees of freedom are the harmonic
        mean of the parameters', weighted by the variance that each brings.
        """
        own = gradients[:, self.places]
        variances = ((own @ self.root.T) ** 2).sum(axis=1)
        if self.sandwich is not None:
            variances += np.maximum((own @ self.sandwich * own).sum(axis=1), 0.0)
        shares = own**2 * self.variances
        shares[~shares.any(axis=1)] = 1.0  # a constant, whose error is 0
        with np.errstate(divide="ignore"):
            degrees = shares.sum(axis=1) / (shares @ (1 / self.degrees))
        unknown = np.delete(gradients, self.places, axis=1).any(axis=1)
        return np.where(unknown, np.nan, np.sqrt(variances)), np.where(unknown, np.nan, degrees)

    def among(self, kept: Array) -> "Covariance":
        """With errors only for some of `places`, picked by a mask or by position."""
        sandwich = None if self.sandwich is None else self.sandwich[np.ix_(kept, kept)]
        return Covariance(
            self.shape, self.places[kept], self.root[:, kept], sandwich, self.degrees[kept], self.n_of_loss
        )

    def scaled(self, factors: Array) -> "Covariance":
        """Of the parameters times these factors, one for each of `places`."""
        sandwich = None if self.sandwich is None else self.sandwich * np.outer(factors, factors)
        return replace(self, root=self.root * factors, sandwich=sandwich)

    def with_variances(self, variances: Array) -> "Covariance":
        """The correlations stay."""
        own = self.variances
        return self.scaled(np.sqrt(variances / np.where(own > 0, own, np.inf)))

    def _as_table(self, values: Array) -> Array:
        return self._flat(values)[: self.shape[0] * self.shape[1]].reshape(self.shape)

    def _flat(self, values: Array) -> Array:
        flat = np.full(self.shape[0] * self.shape[1] + self.n_of_loss, np.nan)
        flat[self.places] = values
        return flat
