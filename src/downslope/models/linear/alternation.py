"""A loss's own parameters and a model of any kind depend on each other, so each is found in turn.

A first model is fitted under a stand-in for the loss, and its predictions give the parameters: by the loss's own rule,
or as the likeliest. The caller then fits the model proper.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.costs.parametric import ParametricLoss
from downslope.models.linear.data import Data
from downslope.models.linear.data.regularisation import unused
from downslope.models.linear.joint import solve_jointly
from downslope.models.linear.passes import predicted
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.starts import probed_baseline, rough_line
from downslope.rows import Block, MemoryRows

F = TypeVar("F")


class Pilot(NamedTuple, Generic[F]):
    """A first fit to some rows."""

    fit: F  # what the model proper may go on from
    raw: Array  # its predictions, less any offset
    n_fitted: int = 0  # how many rows it can pass through


def alternate(loss: Loss, sample: Callable[[], Block], fit: Callable[[Loss, Block], Pilot[F]]) -> tuple[Loss, F | None]:
    """The loss with its parameters settled, and any first fit. Nothing is sampled or fitted if they already are."""
    if loss.is_settled:
        return loss, None
    block = sample()
    if isinstance(loss, ParametricLoss):
        stand_in = _likeliest(loss, block, np.zeros(len(block.y)))
        pilot = fit(stand_in, block)
        return _likeliest(stand_in.released(), block, pilot.raw), pilot.fit
    pilot = fit(loss.stand_in, block)
    p = pilot.raw if block.offset is None else pilot.raw + block.offset
    return loss.reestimated(block.y, p, block.row_weights(), pilot.n_fitted), pilot.fit


def _likeliest(loss: ParametricLoss, block: Block, raw: Array) -> ParametricLoss:
    """The predictions get a slope and an intercept, since under the stand-in they may have had another scale."""
    data = Data(MemoryRows(block._replace(X=raw[:, None])), loss)
    loss.check_targets(*data.target_range)
    loss, penalty = loss.started(block.y, block.row_weights()), unused(data, 1)
    baseline, start = probed_baseline(data, loss, None, penalty)
    solution = solve_jointly(LinearProblem(baseline, penalty, may_polish=False), own=start)
    assert isinstance(solution.problem.loss, ParametricLoss)
    if solution.best is None:  # as where the predictions separate the classes, and the thresholds would run away
        return replace(loss, held=True)
    return solution.problem.loss


def constant_pilot(loss: Loss, block: Block) -> Pilot[Array | None]:
    return Pilot(None, np.full(len(block.y), loss.best_constant(block.y, block.row_weights())), 1)


def linear_pilot(data: Data, loss: Loss, block: Block) -> Pilot[Array | None]:
    """With too few rows for a line, a constant."""
    if (params := rough_line(data, block, loss)) is None:
        return constant_pilot(loss, block) if data.has_intercept else Pilot(None, np.zeros(len(block.y)), 1)
    return Pilot(params, predicted(block._replace(offset=None), data.line(params), compiled=False), len(params))
