"""What `partial_fit` does alike for every kind of model: checking a chunk's targets, and the verdict after it."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.descent import Descent
from downslope.descent.result import Verdict

BLOWN_UP = 1e6  # times the usual cost


def check_chunk_targets(loss: Loss, lowest: float, highest: float) -> None:
    """One chunk may well be all zeros or all ones, so its targets are checked beside one that every loss allows."""
    loss.check_targets(min(lowest, 0.5), max(highest, 0.5))


@dataclass(frozen=True, eq=False)
class Update:
    """What learning from one chunk did."""

    number: int  # of the chunk, from 1
    method: str
    rate: float | None  # a named rule's
    path: Array  # the parameters before it and after, in the data's units
    costs: Array  # the chunk's, at those two
    passes: int
    usual_cost: float  # about that of a constant prediction

    @property
    def has_diverged(self) -> bool:
        before, after = self.costs
        if not np.isfinite(self.path[-1].sum() + after):
            return True
        return self.rate is not None and after > max(before, BLOWN_UP * self.usual_cost)

    def descent(self, diagnosis: str, verdict: Verdict = "unfinished") -> Descent:
        """With this verdict and diagnosis, unless it has diverged."""
        is_rate_too_large = self.has_diverged and self.rate is not None
        if self.has_diverged:
            verdict = "diverged"
            diagnosis = f"The cost blew up on chunk {self.number:,}."
        if is_rate_too_large:
            diagnosis += (
                f" At rate {self.rate:g} each step overshoots the minimum by more than the last. Lower learning_rate, "
                "or leave out optimizer, learning_rate and batch_size."
            )
        return Descent(
            verdict=verdict,
            diagnosis=diagnosis,
            method=self.method,
            params=self.path[-1].copy(),
            cost=float(self.costs[-1]),
            gap=None,
            iterations=self.number,
            passes=self.passes,
            _stable_rate=None,
            steps=np.array([self.number - 1, self.number]),
            costs=self.costs,
            path=self.path,
            rate=self.rate,
            cause="large rate" if is_rate_too_large else None,
        )
