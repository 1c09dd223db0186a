"""What a search begins with: its baseline, and quick fits of a built-in loss from which another takes its start."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.costs import Absolute, Loss, Penalty, Squared
from downslope.costs.probing import LossProfile
from downslope.models.linear import policy
from downslope.models.linear.data import Data
from downslope.models.linear.data.null_model import Baseline
from downslope.models.linear.data.regularisation import Regularisation, unused
from downslope.models.linear.passes import predicted, reshifted
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.solve import solve
from downslope.rows import Block, MemoryRows
from downslope.settings import Settings


def rough_line(data: Data, block: Block, loss: Loss) -> Array | None:
    """Parameters for `data`'s shifted columns; None with so few rows that the line would pass through most of them."""
    n_columns = data.rows.n_columns
    if n_columns > policy.MOST_IN_MATRIX or max(block.X.shape[0], block.row_weights().sum()) <= 2 * n_columns:
        return None
    few = Data(MemoryRows(block), loss, data.has_intercept, data.names)
    rough = solve(LinearProblem(Baseline.of(few, loss), unused(few, 1)), loop=Settings(max_iter=100))
    return reshifted(rough.point.params, few.shift, data.shift)


def _probed(data: Data, loss: Loss, penalty: Penalty, offering: bool = True) -> tuple[LossProfile, Array | None]:
    """A user's loss's profile, and its start if one is better than any constant.

    It is offered the least-squares line and, if it has several valleys, the median's too.
    """
    rows, offers = data.probe_with_extremes, []
    block = data.same_sample_anywhere() if offering and loss.classes is None else None
    for built_in in (Squared(), Absolute()):
        if block is not None and (params := rough_line(data, block, built_in)) is not None:
            offers.append(penalty.clip(params))
        priced = [(predicted(rows, data.line(offer), compiled=False), penalty.value(offer)) for offer in offers]
        profile = LossProfile(loss, rows.y, rows.row_weights(), priced, constants=data.has_intercept)
        if profile.convex:
            break
    return profile, None if profile.offer is None else offers[profile.offer]


def baseline_and_start(
    data: Data, loss: Loss, regularisation: Regularisation, own: Array | None
) -> tuple[Baseline, Array | None]:
    """With the model's own start, if it has a better one than the constant."""
    baseline, probed = probed_baseline(data, loss, regularisation.settings.tol, regularisation.penalty)
    return baseline, probed if loss.opaque else own


def probed_baseline(data: Data, loss: Loss, tol: float | None, penalty: Penalty) -> tuple[Baseline, Array | None]:
    """With any start that probing a user's loss has found."""
    if not loss.opaque:
        return Baseline.of(data, loss, tol), None
    profile, own = _probed(data, loss, penalty)
    if own is not None and not _is_defined(data, loss, own):  # at a row that wasn't probed
        data.refuse_bad_values()
        profile, own = _probed(data, loss, penalty, offering=False)
    return _profiled(data, loss, tol, profile), own


def baseline_near(data: Data, loss: Loss, tol: float | None, penalty: Penalty, start: Array) -> Baseline:
    """For a caller that has a good start of its own."""
    if not loss.opaque:
        return Baseline.of(data, loss, tol)
    rows = data.probe_with_extremes
    offer = predicted(rows, data.line(start), compiled=False), penalty.value(start)
    return _profiled(data, loss, tol, LossProfile(loss, rows.y, rows.row_weights(), [offer], data.has_intercept))


def _profiled(data: Data, loss: Loss, tol: float | None, profile: LossProfile) -> Baseline:
    from downslope.costs.user_losses import TwoSidedLoss

    two_sided = TwoSidedLoss.matching(loss, data.probe_with_extremes.y, profile.size)
    if two_sided and loss.columns and not all(data.rows.map(two_sided.holds_in)):
        two_sided = None
    return Baseline.of(data, two_sided or loss, tol, profile)


def _is_defined(data: Data, loss: Loss, params: Array) -> bool:
    """A loss that is defined far to either side of the probed rows' predictions is taken to be so everywhere."""
    rows, line = data.probe_with_extremes, data.line(params)
    far = 100 * (1 + np.ptp(rows.y))
    if all(np.isfinite(loss.value(rows.y, rows.y + way * far)).all() for way in (-1, 1)):
        return True
    return math.isfinite(data.all.sums(line, loss).loss)
