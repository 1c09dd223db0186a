"""What is kept of the search for a penalty, and what is said about it."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array


@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """Every array has an entry for each strength that was tried, from the strongest to the weakest."""

    chosen: tuple[str, ...]  # which of "l1" and "l2" were "auto"
    l1s: Array
    l2s: Array
    cv_losses: Array  # the mean loss of the tested rows of all folds, without the penalty
    cv_errors: Array  # its standard error, from how the folds differ
    coefficients: Array  # on all rows, in the data's units: (strengths, columns), or (strengths, classes, columns)
    n_folds: int

    @property
    def strengths(self) -> Array:
        """Of the penalty that was "auto". For an elastic net they are l1's, and l2 falls in proportion."""
        return self.l1s if "l1" in self.chosen else self.l2s

    @property
    def best(self) -> int:
        """The place of the lowest cross-validated loss."""
        return int(np.argmin(self.cv_losses))

    @property
    def l1(self) -> float:
        return float(self.l1s[self.best])

    @property
    def l2(self) -> float:
        return float(self.l2s[self.best])

    @property
    def note(self) -> str:
        values = " and ".join(f"{name}={getattr(self, name):g}" for name in self.chosen)
        how = f"by {self.n_folds}-fold cross-validation" if self.n_folds > 1 else "on held-out rows"
        note = (
            f"{values} {'were' if self.chosen[1:] else 'was'} chosen {how}, for the lowest loss of "
            f"{len(self.strengths)} strengths from {self.strengths[0]:g} to {self.strengths[-1]:g}."
        )
        if self.best == 0:
            return f"{note} It is the strongest: on unseen rows the columns did no better than a constant."
        if self.best == len(self.strengths) - 1:
            return f"{note} It is the weakest: these rows need hardly any penalty."
        return note
