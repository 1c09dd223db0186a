"""A model's parameters by name, and what follows from them and their covariance alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.models.linear.inference import Covariance
from downslope.tables.estimates.expressions import Expression
from downslope.tables.estimates.quantities import Estimates, Quantities, texts, with_nulls
from downslope.tables.estimates.wald import JointTest, joint_test

INTERCEPT = "(intercept)"


def labels_of(names: Sequence[str], classes: Sequence[object] | None, has_intercept: bool) -> list[str]:
    """What an expression calls the parameters, in the order of their frame."""
    own = [INTERCEPT, *names] if has_intercept else list(names)
    if classes is None or len(classes) == 2:
        return own
    return [f"{name}[{label}]" for label in classes for name in own]


@dataclass(frozen=True, eq=False)
class Parameters:
    """The three tables have a line for each output, with the intercept last. `errors` has NaN where there is none."""

    names: Sequence[str]
    terms: Sequence[tuple[str, slice]]  # each with its places in a line
    classes: Sequence[object] | None
    loss_names: Sequence[str]  # of the loss's own parameters, whose places follow the flat table's
    of_loss: Estimates
    table: Array
    errors: Array
    degrees: Array
    covariance: Covariance | None
    few_units: bool  # whether the degrees of freedom count clusters or stretches of time

    @cached_property
    def has_intercept(self) -> bool:
        """A model that was fitted without one holds it at 0, or as NaN."""
        return bool(np.nan_to_num(self.table[:, -1]).any() or np.isfinite(self.errors[:, -1]).any())

    @cached_property
    def places(self) -> Array:
        """In the flat table, of each row of the frame."""
        places = np.arange(self.table.size).reshape(self.table.shape)
        places = np.roll(places, 1, axis=1) if self.has_intercept else places[:, :-1]
        return np.append(places, self.table.size + np.arange(len(self.loss_names)))

    @property
    def estimates(self) -> Estimates:
        """Of the flat table."""
        return Estimates(self.table.ravel(), self.errors.ravel(), self.degrees.ravel())

    @cached_property
    def _listed(self) -> Estimates:
        """For each row of the frame."""
        every = Estimates.joined([self.estimates, self.of_loss])
        is_positive = (self.places >= self.table.size) & self.of_loss.is_positive
        return Estimates(every.values[self.places], every.errors[self.places], every.degrees[self.places], is_positive)

    def to_frame(self) -> pl.DataFrame:
        outputs, columns = np.divmod(self.places, self.table.shape[1] + len(self.loss_names))
        labels = {"term": texts([*self.names, INTERCEPT, *self.loss_names]).gather(columns)}
        if len(self.table) > 1:
            labels = {"class": pl.Series(self.classes, strict=False).gather(outputs), **labels}
        return self._listed.to_frame(labels)

    def covariance_matrix(self) -> Array | None:
        return None if self.covariance is None else self.covariance.matrix(self.places)

    def delta_method(self, gradients: Array, of_loss: Array | float = 0.0) -> tuple[Array, Array]:
        if self.covariance is None:
            return np.full(len(gradients), np.nan), np.full(len(gradients), np.nan)
        gradients = np.hstack([gradients, np.broadcast_to(of_loss, (len(gradients), len(self.loss_names)))])
        estimated = np.zeros_like(gradients)
        estimated[:, self.places] = gradients[:, self.places]
        return self.covariance.delta_method(estimated)

    def estimate(self, expressions: Sequence[str]) -> pl.DataFrame:
        labels = [*labels_of(self.names, self.classes, self.has_intercept), *self.loss_names]
        values = np.empty(len(expressions))
        gradients = np.zeros((len(expressions), self.table.size + len(self.loss_names)))
        for row, text in enumerate(expressions):
            expression = Expression(text, labels)
            values[row], gradient = expression.at(self._listed.values)
            gradients[row, self.places[expression.positions]] = gradient
        quantities = Quantities(values, gradients[:, : self.table.size], gradients[:, self.table.size :])
        return quantities.estimated(self).to_frame({"expression": texts(expressions)})

    def tests(self) -> pl.DataFrame:
        tested = [self._tested(span) for _, span in self.terms]
        tests = list(map(self._test, tested))
        return pl.DataFrame(
            {
                "term": texts([label for label, _ in self.terms]),
                "df": pl.Series(list(map(len, tested)), dtype=pl.Int64),
                "statistic": with_nulls([test.statistic for test in tests]),
                "p_value": with_nulls([test.p_value for test in tests]),
            }
        )

    def _tested(self, span: slice) -> Array:
        """A term's places. The classes' coefficients sum to 0, so the last class's follow from the others'."""
        outputs = np.arange(max(len(self.table) - 1, 1))
        places = (outputs[:, None] * self.table.shape[1] + np.arange(span.start, span.stop)).ravel()
        has_error = ~np.isnan(self.errors.ravel()[places])
        if not has_error.any():
            return places
        return places[has_error | (self.table.ravel()[places] != 0)]  # a cell that no row fills is held at 0

    def _test(self, places: Array) -> JointTest:
        if self.covariance is None or np.isnan(self.errors.ravel()[places]).any():
            return JointTest()
        own = self.covariance.among(np.searchsorted(self.covariance.places, places))
        return joint_test(own, self.table.ravel()[places], self.few_units)
