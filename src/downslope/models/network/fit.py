"""Fitting a network: its defaults, and what is said about the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from numbers import Integral

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.descent import (
    DEFAULT_OPTIMIZER,
    Assessment,
    Descent,
    Ending,
    conclude,
    make_rng,
    make_rule,
    more_iterations,
)
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.footprint import Footprint
from downslope.models.linear.alternation import Pilot, alternate
from downslope.models.network.domain_guard import DomainGuard
from downslope.models.network.held_out import mean_loss_on
from downslope.models.network.layers import ACTIVATIONS
from downslope.models.network.model import Network
from downslope.models.network.seen import Seen
from downslope.models.network.task import NetworkTask
from downslope.models.network.training import Training, at_minimum, train
from downslope.rows import Block, MemoryRows, Rows, single_threaded_blas
from downslope.settings import Settings

Hidden = int | Sequence[int] | Array  # the width of each hidden layer

HIDDEN = (64, 64)
MOST_PARAMETERS = 50_000_000
MOST_LAYERS = 100
PILOT_ROWS = 5_000  # for the first network, whose residuals give a loss its parameters


@dataclass(frozen=True, eq=False)
class NetworkFit:
    model: Network
    descent: Descent
    notes: list[str]
    l2: float  # the penalty that was used
    penalty: Array  # each parameter's l2, in the data's units
    seen: Seen


def fit_network(
    rows: Rows,
    loss: Loss,
    settings: Settings,
    hidden: Hidden | None = None,
    activation: str = "relu",
    names: list[str] | None = None,
    categorical: Array | None = None,
) -> NetworkFit:
    """`hidden` gives each hidden layer's width. `categorical` marks the columns that keep their size."""
    hidden = checked_widths(rows, loss, settings, hidden, activation)
    passes_before = rows.passes
    rng = make_rng(settings.random_state)
    with single_threaded_blas(), np.errstate(all="ignore"):
        task_for = partial(NetworkTask, hidden=hidden, activation=activation, names=names, categorical=categorical)
        pilot = partial(_pilot, task_for, settings, activation)
        loss, _ = alternate(loss, partial(_pilot_sample, rows, settings), pilot)
        task = task_for(rows, loss, settings)
        training = train(task, task.start(rng), rng)
        found, notes = _assess(task, training)
    passes = rows.passes - passes_before + (0 if training.cost.rows is rows else training.cost.rows.passes)
    coordinates = "on standardised columns" if task.automatic or task.standardizes else "on the columns as they are"
    descent = conclude(training.outcome, found, passes, f"{training.method} {coordinates}".strip())
    if training.monitor is not None:
        held_out_costs = np.array(training.monitor.costs)[descent.steps] * task.blueprint.scaling.unit
        descent = replace(descent, held_out_costs=held_out_costs)
    scaling = task.blueprint.scaling
    model = Network.from_params(descent.params, scaling.sizes, activation, task.loss)
    notes += defaults_used(task.l2 if settings.l2 is None else None, task.blueprint.loss) + loss.notes()
    seen = Seen.of(task.columns, task.n_rows, task.targets, rng)
    return NetworkFit(model, descent, notes, task.l2, scaling.penalty_in_data_units(task.penalty), seen)


def _pilot_sample(rows: Rows, settings: Settings) -> Block:
    return rows.sample(PILOT_ROWS, make_rng(settings.random_state)).counted()


def _pilot(
    task_for: Callable[..., NetworkTask], settings: Settings, activation: str, loss: Loss, block: Block
) -> Pilot[Network]:
    """A network of the same shape, with the default training whatever rule was asked for."""
    rng = make_rng(settings.random_state)
    task = task_for(MemoryRows(block, settings.n_jobs), loss, Settings(n_jobs=settings.n_jobs))
    training, scaling = train(task, task.start(rng), rng), task.blueprint.scaling
    best = training.run.point if training.monitor is None else training.monitor.best
    network = Network.from_params(scaling.in_data_units(best.params), scaling.sizes, activation, loss)
    return Pilot(network, network.raw(block.X))


def checked_widths(
    rows: Rows, loss: Loss, settings: Settings, hidden: Hidden | None, activation: str
) -> tuple[int, ...]:
    make_rule(settings.optimizer)
    hidden = HIDDEN if hidden is None else hidden
    given: list[object] = list(hidden) if isinstance(hidden, list | tuple | np.ndarray) else [hidden]
    widths = tuple(int(width) for width in given if isinstance(width, Integral))
    if not given or len(widths) < len(given) or min(widths) <= 0:
        raise InputError(f"{named('hidden')} must give the number of units in each layer, above 0, not {hidden!r}.")
    size = sum((inputs + 1) * units for inputs, units in pairwise((rows.n_columns, *widths, loss.outputs)))
    if size > MOST_PARAMETERS or len(widths) > MOST_LAYERS:
        raise InputError(
            f"This network has {size:,} parameters and {len(widths):,} hidden layers; the limits are "
            f"{MOST_PARAMETERS:,} and {MOST_LAYERS}. Make {named('hidden')} smaller."
        )
    Footprint("network", size).require(f"Make {named('hidden')} smaller, or use fewer columns.")
    if not isinstance(activation, str) or activation not in ACTIVATIONS:
        raise InputError(f"activation must be {' or '.join(ACTIVATIONS)}, not {activation!r}.")
    if settings.l1:
        raise InputError(
            f"A network takes no {named('l1')}: zeros among its weights select no columns. Use {named('l2')}."
        )
    if settings.chosen:
        raise InputError(
            f"{named('l2', 'auto')} is for linear models. A network stops training when held-out rows stop gaining."
        )
    if not settings.fit_intercept:
        raise InputError("A network's units need their biases, so fit_intercept can't be False.")
    return widths


def _assess(task: NetworkTask, training: Training) -> tuple[Assessment, list[str]]:
    """Goes back to the best weights, where the run was watched, and judges the point that is kept."""
    run, monitor = training.run, training.monitor
    notes: list[str] = []
    found = Assessment(at_minimum=False, local=True)
    if monitor is not None and len(monitor.costs) <= run.iterations:
        monitor.see(run.point)
    if task.unbounded:
        found.unbounded = (
            "There is no minimum: the loss keeps falling as all predictions move the same way. Check its signs: "
            "it should be lowest where p suits y."
        )
    if run.ending is Ending.DIVERGED or task.unbounded:
        return found, notes
    if monitor is None:
        found.at_minimum = run.ending is Ending.ARRIVED or at_minimum(task, training.cost, run.point)
        if task.has_few_points:
            notes.append("There are too few distinct rows to hold any out, so the network may fit their noise too.")
    elif run.ending is Ending.ARRIVED or (task.automatic and run.ending is Ending.LIMIT):
        run.point = monitor.best
        if monitor.best_iteration < run.iterations:
            found.correction = f"The weights went back to iteration {monitor.best_iteration:,}, the best when held out."
        monitor.costs[-1] = monitor.costs[monitor.best_iteration]
        if run.ending is Ending.ARRIVED:
            found.settled = _explain_settling(training)
        else:
            found.obstacle = "The held-out cost may still improve."
            found.cause = "iterations"
            found.cures = [more_iterations(run)]

    if training.sampled:
        run.point = training.cost.without_gradient(run.point.params)

    if _is_no_better_than_constant(task, training):
        notes.append("The network predicts no better than a constant.")
        if task.settings.learning_rate is not None:  # a long step can switch every unit off, and then all is flat
            found.at_minimum, found.settled = False, None
            found.obstacle = f"{notes[-1]} Its rate is too small, or so large that it switched the units off."
            found.cures = [{"standardize": True, "learning_rate": None}, DEFAULT_OPTIMIZER]
        else:
            found.remark = notes[-1]
            found.settled = found.settled and f"{found.settled} {notes[-1]}"
    return found, notes


def _explain_settling(training: Training) -> str:
    assert training.monitor is not None
    monitor, run = training.monitor, training.run
    rows = f"{monitor.n_rows:,} rows held out" + (" from twins of this network" if training.with_folds else "")
    return (
        f"The cost on {rows} stopped improving after {run.iterations:,} iterations. The weights of iteration "
        f"{monitor.best_iteration:,} are kept, where it was lowest: {monitor.costs[-1] * run.cost_unit:.4g}."
    )


def _is_no_better_than_constant(task: NetworkTask, training: Training) -> bool:
    if task.constant_target:
        return False
    monitor = training.monitor
    costs = [training.cost] if monitor is None else monitor.held
    constant = mean_loss_on(costs, [task.constant] * len(costs))
    reached = training.cost.mean_loss(training.run.point.params) if monitor is None else monitor.costs[-1]
    return reached > constant - 1e-3 * min(task.height, abs(constant))


def defaults_used(weak_l2: float | None, trained: Loss) -> list[str]:
    notes = []
    if weak_l2 is not None:
        notes.append(
            f"A weak penalty, l2={weak_l2:g}, keeps the network's weights small. Set {named('l2')} to change it."
        )
    if isinstance(trained, DomainGuard):
        notes.append(
            "The loss is undefined for some values of p. Training steers away from them, and charges a row that "
            "strays there by how far it is from a constant prediction; a few predictions may still stray."
        )
    return notes
