"""The three ways to train: until held-out rows stop gaining, down to a minimum, or by a named rule."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np

from downslope.arrays import Array
from downslope.descent import KINK_TOLERANCE, Point, RuleRun, Run, descend, follow_rule, largest_curvature
from downslope.models.network.averaged_adam import AnnealedAdam, AveragedAdam
from downslope.models.network.flatness import is_flat
from downslope.models.network.fold_networks import FoldNetworks
from downslope.models.network.held_out import EarlyStopping
from downslope.models.network.objective import NetworkCost
from downslope.models.network.task import NetworkTask

ENOUGH_ITERATIONS = 1_000
LEAST_GAIN = 1e-3  # of the held-out cost, to count as an improvement
PATIENCE = 300  # steps without one
FEWEST_IN_BATCH, MOST_IN_BATCH = 32, 1024
NARROW = 16  # units in a layer, below which a start may well lead to a poor minimum
TRIED_STARTS, TRIAL_EPOCHS = 8, 300
MOST_IN_FOLD_NETWORKS = 200_000  # parameters
ROWS_TO_SPARE = 3_000  # with fewer, fold networks find when to stop
ROWS_TO_SPARE_FOR_RULE = 100
ROWS_TO_SPARE_AT_GIVEN_RATE = 500  # a lesson's few rows all count, so that it gives the textbook's numbers


@dataclass
class Training:
    outcome: Run | RuleRun
    cost: NetworkCost  # on the rows that were trained on
    method: str
    monitor: EarlyStopping | None = None
    with_folds: bool = False
    sampled: bool = False  # whether the run's costs are those of a sample of the rows

    @property
    def run(self) -> Run:
        return self.outcome.run if isinstance(self.outcome, RuleRun) else self.outcome


def train(task: NetworkTask, start: Array, rng: np.random.Generator) -> Training:
    settings = task.settings
    may_stop_early = settings.stop is None and settings.tol != 0
    if not task.automatic:
        enough = ROWS_TO_SPARE_FOR_RULE if settings.learning_rate is None else ROWS_TO_SPARE_AT_GIVEN_RATE
        return _follow_rule(task, start, may_stop_early and task.n_rows >= enough, rng)
    if may_stop_early and not task.has_few_points:
        return _stop_early(task, start, rng)
    cost = task.whole()
    if task.has_few_points and settings.start is None and min(task.blueprint.scaling.sizes[1:-1]) < NARROW:
        start = _most_promising([start, *(task.start(rng) for _ in range(TRIED_STARTS - 1))], task.rate, cost, rng)
    adam = AnnealedAdam(start, task.rate, *_batches(task, cost, least_steps=50), rng)
    run = Run(cost, cost.at(start), settings, ENOUGH_ITERATIONS // 2)
    descend(cost, adam, run, lambda point: at_minimum(task, cost, point))
    return Training(run, cost, str(adam))


def at_minimum(task: NetworkTask, cost: NetworkCost, point: Point) -> bool:
    return is_flat(cost, point.params, task.settings.tol or KINK_TOLERANCE, task.height)


def _most_promising(starts: list[Array], rate: float, cost: NetworkCost, rng: np.random.Generator) -> Array:
    """A narrow network often ends in a poor minimum, and on a few points a trial from each start costs little."""

    def cost_after_trial(start: Array) -> float:
        adam = AveragedAdam(start, rate, cost.rows.n_rows, TRIAL_EPOCHS, rng)
        adam.train(cost)
        return adam.point(cost).cost

    return min(starts, key=cost_after_trial)


def _stop_early(task: NetworkTask, start: Array, rng: np.random.Generator) -> Training:
    with_folds = task.n_rows < ROWS_TO_SPARE and task.copy is not None and len(start) < MOST_IN_FOLD_NETWORKS
    cost, held = (task.whole(), None) if with_folds else task.split(rng)
    batch_size, epochs = _batches(task, cost, least_steps=24)
    enough = math.ceil(PATIENCE / (epochs * math.ceil(cost.n_rows / batch_size)))
    patience = max(6, enough)
    least = task.settings.tol or LEAST_GAIN
    adam: AveragedAdam
    if held is None:
        adam = FoldNetworks(task, start, batch_size, epochs, rng)
        monitor = EarlyStopping(adam.held_out_cost, adam.held, task.height, least, patience)
    else:
        adam = AveragedAdam(start, task.rate, batch_size, epochs, rng)
        monitor = EarlyStopping(held.mean_loss, [held], task.height, least, patience)
        if task.copy is None:  # the training cost decides nothing here, and on all rows would be a third of the work
            adam.sample = task.sample_of(cost, held.n_rows, rng)

    def arrived(point: Point) -> bool:
        if monitor.waited == patience // 2:  # see whether shorter steps gain anything, before giving up
            adam.rate *= 0.3
        return monitor.has_settled(point) or monitor.overfits(max(4, enough))

    run = Run(cost, adam.point(cost), task.settings, ENOUGH_ITERATIONS)
    return Training(descend(cost, adam, run, arrived), cost, str(adam), monitor, with_folds, adam.sample is not None)


def _batches(task: NetworkTask, cost: NetworkCost, least_steps: int) -> tuple[int, int]:
    """The rows in a batch and the epochs in an iteration. Costs are measured only between iterations."""
    n_rows = cost.n_rows
    if task.settings.batch_size is not None:
        return task.settings.batch_size, 1
    size = n_rows if task.has_few_points else min(max(2 * math.sqrt(n_rows), FEWEST_IN_BATCH), MOST_IN_BATCH)
    if cost.rows.sparse:  # a step updates every column's weights, however few of them the batch touches
        size = max(size, min(cost.rows.n_columns / 4, n_rows / 8))
    steps = math.ceil(n_rows / size)
    return math.ceil(n_rows / steps), math.ceil(least_steps / steps)


def _follow_rule(task: NetworkTask, start: Array, holds_out: bool, rng: np.random.Generator) -> Training:
    settings = task.settings
    monitor = None
    arrived: Callable[[Point], bool]
    if holds_out:
        cost, held = task.split(rng)
        patience = 100 if settings.batch_size is None else max(12, PATIENCE * settings.batch_size // task.n_rows)
        # At a rate that the user chose, slow gains may only mean that the rate is small, so every gain counts.
        least = settings.tol or (LEAST_GAIN if settings.learning_rate is None else 0.0)
        monitor = EarlyStopping(held.mean_loss, [held], task.height, least, patience)
        arrived = monitor.has_settled
    else:
        cost = task.whole()
        calls = count(1)

        def arrived(point: Point) -> bool:
            return next(calls) % 20 == 0 and at_minimum(task, cost, point)

    curvature = max(largest_curvature(lambda params: cost.at(params).gradient, start, 10), 2 * task.height)
    return Training(follow_rule(cost, cost.at(start), settings, arrived, curvature), cost, "", monitor)
