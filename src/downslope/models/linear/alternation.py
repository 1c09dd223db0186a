"""A loss's own parameters and a model of any kind depend on each other, so each is found in turn.

A first model is fitted under a stand-in for the loss, and its predictions give the parameters: by the loss's own rule,
or as the likeliest. The caller then fits the model proper.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array, to_numpy
from downslope.costs import Loss
from downslope.costs.parametric import ParametricLoss
from downslope.descent import make_rng
from downslope.models.linear.data import Data
from downslope.models.linear.data.regularisation import unused
from downslope.models.linear.joint import solve_jointly
from downslope.models.linear.passes import predicted
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.starts import probed_baseline, rough_line
from downslope.rows import Block, MemoryRows, Rows
from downslope.settings import Settings

PILOT_ROWS = 5_000


class Pilot(NamedTuple):
    """A first fit to some rows."""

    raw: Array  # its predictions, less any offset
    n_fitted: int = 0  # how many rows it can pass through
    params: Array | None = None  # for the model proper to start from


def alternate(
    loss: Loss, sample: Callable[[], Block], fit: Callable[[Loss, Block], Pilot]
) -> tuple[Loss, Array | None]:
    """The loss with its parameters settled, and any start. Nothing is sampled or fitted if they already are."""
    if loss.is_settled:
        return loss, None
    block = sample()
    if isinstance(loss, ParametricLoss):
        stand_in = _likeliest(loss, block, np.zeros(len(block.y)))
        pilot = fit(stand_in, block)
        return _likeliest(stand_in.released(), block, pilot.raw), pilot.params
    pilot = fit(loss.stand_in, block)
    p = pilot.raw if block.offset is None else pilot.raw + block.offset
    return loss.reestimated(block.y, p, block.row_weights(), pilot.n_fitted), pilot.params


def _likeliest(loss: ParametricLoss, block: Block, raw: Array) -> ParametricLoss:
    """The predictions get a slope and an intercept, since under the stand-in they may have had another scale."""
    data = Data(MemoryRows(block._replace(X=raw[:, None])), loss)
    loss.check_targets(*data.target_range)
    penalty = unused(data, 1)
    baseline, start = probed_baseline(data, loss.started(block.y, block.row_weights()), None, penalty)
    fitted = solve_jointly(LinearProblem(baseline, penalty, may_polish=False), own=start).problem.loss
    assert isinstance(fitted, ParametricLoss)
    return fitted


def pilot_sample(rows: Rows, settings: Settings) -> Block:
    """For a model that is slow to fit."""
    block = Block(*map(to_numpy, rows.sample(PILOT_ROWS, make_rng(settings.random_state))))
    return block if block.weights is None else block.take(np.flatnonzero(block.weights))


def constant_pilot(loss: Loss, block: Block) -> Pilot:
    return Pilot(np.full(len(block.y), loss.best_constant(block.y, block.row_weights())), 1)


def linear_pilot(data: Data, loss: Loss, block: Block) -> Pilot:
    """With too few rows for a line, a constant."""
    if (params := rough_line(data, block, loss)) is None:
        return constant_pilot(loss, block) if data.has_intercept else Pilot(np.zeros(len(block.y)), 1)
    return Pilot(predicted(block._replace(offset=None), data.line(params), compiled=False), len(params), params)
