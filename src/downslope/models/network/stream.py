"""Training on chunks of rows that are seen once and not kept.

The columns are scaled by the statistics of all rows so far. The weights stay in those moving coordinates, as they would
behind a running `StandardScaler`, so that they keep their size however little the first rows showed.
"""

import math
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from downslope import text
from downslope.arrays import Array
from downslope.costs import Loss
from downslope.descent import Rule, given_start, largest_curvature, make_rng, make_rule
from downslope.descent.rules import rule_name
from downslope.descent.stepping import Stepper, rate_in_batches
from downslope.errors import InputError
from downslope.jit.compiled import can_compile, worth_compiling
from downslope.models.columns import describe_columns
from downslope.models.linear.alternation import alternate, constant_pilot
from downslope.models.network.averaged_adam import AVERAGED, AveragedAdam, first_rate
from downslope.models.network.fit import Hidden, NetworkFit, checked_widths, defaults_used
from downslope.models.network.layers import ACTIVATIONS
from downslope.models.network.model import Network
from downslope.models.network.objective import Blueprint, NetworkCost
from downslope.models.network.scaling import Scaling, scale_columns, scale_output
from downslope.models.network.seen import Seen
from downslope.models.network.task import loss_to_train_on, penalty_of, random_start, some_targets, weak_penalty
from downslope.models.streams import Update, check_chunk_targets
from downslope.rows import Block, MemoryRows, single_threaded_blas
from downslope.settings import Settings

GROWTH = 1.25  # of the rows seen, after which the target's scale is measured again
FEWEST_IN_BATCH, MOST_IN_BATCH = 32, 256
LONG_STREAM = 1e7  # values; from here kernels repay their loading, however small the chunks


@dataclass(frozen=True, eq=False)
class Stream:
    """All that is kept between chunks. After a fit, that is only the network and what it has `seen`."""

    model: Network
    seen: Seen
    n_chunks: int = 0
    learner: "_Learner | None" = None


@dataclass(frozen=True, eq=False)
class _Output:
    """The target's scale, and the loss that goes with it."""

    n_rows: int  # seen when it was measured
    loss: Loss
    smoothed: Loss  # as it is trained on
    centre: Array
    spread: float
    unit: float

    @classmethod
    def of(cls, seen: Seen, loss: Loss, automatic: bool) -> "_Output":
        loss, _ = alternate(loss, lambda: seen.targets, constant_pilot)  # no rows are kept to fit a first network to
        centre, spread, unit = scale_output(loss, seen.targets)
        centre = centre if loss.classes is None else 0 * centre  # the first chunks may lack some classes
        scaled = Scaling((), np.zeros(0), np.zeros(0), centre, spread, unit)
        smoothed = loss_to_train_on(loss, seen.targets.y, scaled, automatic)
        return cls(seen.n_rows, loss, smoothed, centre, spread, unit)


@dataclass(frozen=True, eq=False)
class _Learner:
    kind: tuple[bool | str, ...]  # the settings that its coordinates and memory depend on
    output: _Output
    scaling: Scaling
    params: Array
    rng: np.random.Generator
    method: AveragedAdam | Rule | None = None
    rate: float | None = None  # a named rule's


def learn_chunk(
    block: Block,
    loss: Loss,
    settings: Settings,
    hidden: Hidden | None,
    activation: str,
    names: list[str] | None,
    stream: Stream | None,
) -> tuple[NetworkFit, Stream]:
    """One pass over the chunk. `stream` is left as it was."""
    rows = MemoryRows(block, settings.n_jobs)
    sizes = (rows.n_columns, *checked_widths(rows, loss, settings, hidden, activation), loss.outputs)
    if stream is not None and (stream.model.sizes, stream.model.activation) != (sizes, activation):
        raise InputError("hidden or activation has changed, so this isn't the network so far. Call fit to start anew.")
    earlier = None if stream is None else stream.learner
    rng = make_rng(settings.random_state) if earlier is None else deepcopy(earlier.rng)
    automatic = not settings.names_a_rule
    n_chunks = 1
    with single_threaded_blas(), np.errstate(all="ignore"):
        count, (lowest, highest), targets = some_targets(1.0, block)
        check_chunk_targets(loss, lowest, highest)
        seen = own = Seen.of(describe_columns(rows, names, may_compile=False), count, targets, rng)
        if stream is not None:
            seen = stream.seen + own
            n_chunks = stream.n_chunks + 1
        learner = _prepared(stream, seen, sizes, loss, settings, automatic, rows.sparse, rng)

        scaling = learner.scaling
        standardizes = settings.standardizes(by_default=not rows.sparse)
        l2 = weak_penalty(seen.n_rows, rows.n_columns) if settings.fixed_l2 is None else settings.fixed_l2
        penalty = penalty_of(l2, scaling, in_data_units=bool(settings.l2) and not standardizes)
        is_long = seen.n_rows * rows.n_values / count >= LONG_STREAM
        compiled = automatic and (worth_compiling(rows) or (is_long and can_compile()))
        blueprint = Blueprint(ACTIVATIONS[activation], learner.output.smoothed, scaling, learner.params.dtype, compiled)
        cost = NetworkCost(blueprint, rows, blueprint.read, own.columns.weight, penalty)
        # Dividing by the chunk's own weight would make heavy rows count for too little.
        training = NetworkCost(blueprint, rows, blueprint.read, count * seen.columns.weight / seen.n_rows, penalty)
        before = learner.params
        if automatic:
            learner, method = _by_adam(learner, training, seen, settings, 0 if stream is None else stream.seen.n_rows)
        else:
            learner, method = _by_rule(learner, training, settings, n_chunks)
        costs = np.array([cost.without_gradient(params).cost for params in (before, learner.params)]) * scaling.unit
        path = scaling.in_data_units(np.array([before, learner.params]))
        usual = abs(float(np.mean(learner.output.loss.value(targets.y, _constant(learner.output, count)))))

    method += " on standardised columns" if automatic or standardizes else " on the columns as they are"
    update = Update(n_chunks, method, learner.rate, path, costs, rows.passes, usual + learner.output.unit)
    descent = update.descent(_explanation(seen, update))
    model = Network.from_params(descent.params, sizes, activation, learner.output.loss)
    notes = defaults_used(None if settings.l2 is not None else l2, blueprint.loss)
    if not loss.is_settled:
        notes.append(f"The loss is {model.loss.spec}, from the spread of the target: a stream has no first fit.")
    fit = NetworkFit(model, descent, notes, l2, scaling.penalty_in_data_units(penalty), seen)
    return fit, Stream(model, seen, n_chunks, learner)


def _prepared(
    stream: Stream | None,
    seen: Seen,
    sizes: tuple[int, ...],
    loss: Loss,
    settings: Settings,
    automatic: bool,
    sparse: bool,
    rng: np.random.Generator,
) -> _Learner:
    """The learner so far in today's coordinates; or a new one, from the network so far or from a start."""
    scales = automatic or settings.standardizes(by_default=not sparse)
    kind = automatic, scales, sparse, rule_name(make_rule(settings.optimizer)), loss.spec
    earlier = stream.learner if stream is not None and stream.learner and stream.learner.kind == kind else None
    fresh = earlier is None or seen.n_rows >= GROWTH * earlier.output.n_rows
    output = _Output.of(seen, loss, automatic) if fresh or earlier is None else earlier.output
    scaling = Scaling.plain(sizes)
    if scales:
        scaling = Scaling(sizes, *scale_columns(seen.columns, sparse, None), output.centre, output.spread, output.unit)
    if earlier is not None:
        return _rescaled(replace(earlier, output=output, rng=rng), scaling, fresh and settings.learning_rate is None)

    given = stream.model.params if stream else given_start(settings.start, len(penalty_of(0.0, scaling, False)), rng)
    if given is None:  # a column that hasn't varied yet still needs its random weights
        waiting = (scaling.stretch == 0) & ((seen.columns.mean != 0) | (not sparse))
        size = scaling.input_size(seen.columns) + int(waiting.sum())
        params = random_start(replace(scaling, stretch=np.ones(sizes[0])), size, rng)
    else:
        params = scaling.from_data_units(given)
    return _Learner(kind, output, scaling, params.astype(np.float32 if automatic else float), rng)


def _rescaled(learner: _Learner, scaling: Scaling, new_rate: bool) -> _Learner:
    """A new scale of the target changes no prediction, unless the old one was too far off to have learnt much in."""
    old = learner.scaling
    method = deepcopy(learner.method)
    params = learner.params
    moved = abs(scaling.centre - old.centre).max()
    if (moved or scaling.spread != old.spread) and max(moved, old.spread) < 2 * scaling.spread:
        params = scaling.outputs_from(old, params)
        if isinstance(method, AveragedAdam):
            method.params = scaling.outputs_from(old, method.params)
            method.mean = params
        else:
            method = None  # a rule's memory is in the old coordinates
    return replace(learner, scaling=scaling, params=params, method=method, rate=None if new_rate else learner.rate)


def _by_adam(
    learner: _Learner, cost: NetworkCost, seen: Seen, settings: Settings, earlier_rows: int
) -> tuple[_Learner, str]:
    """Rows are seen only once, so batches are smaller than a fit's, and steps more."""
    size = settings.batch_size or min(max(math.sqrt(seen.n_rows) / 2, FEWEST_IN_BATCH), MOST_IN_BATCH)
    size = math.ceil(cost.n_rows / math.ceil(cost.n_rows / size))
    rate = first_rate(learner.scaling.input_size(seen.columns)) * math.sqrt(min(size / FEWEST_IN_BATCH, 1.0))
    adam = learner.method
    if not isinstance(adam, AveragedAdam):
        adam = AveragedAdam(learner.params, rate, size, 1, learner.rng)
        # So that a few rows don't outweigh a network that has learnt from many:
        adam.steps = AVERAGED * earlier_rows // size
    adam.first_rate = float(f"{rate:.2g}")
    adam.rate = rate
    adam.batch_size = size
    adam.rng = learner.rng
    adam.train(cost)
    return replace(learner, params=adam.mean, method=adam), str(adam)


def _by_rule(learner: _Learner, cost: NetworkCost, settings: Settings, n_chunks: int) -> tuple[_Learner, str]:
    """The textbook's steps: one on the whole chunk, or one on each batch. A schedule counts chunks."""
    rule = learner.method
    point = cost.at(learner.params)
    rate = settings.learning_rate or learner.rate
    if not isinstance(rule, Rule):
        rule = make_rule(settings.optimizer)
        rule.begin(learner.params)
    if rate is None:
        curvature = largest_curvature(lambda params: cost.at(params).gradient, point.params, 10)
        curvature = max(curvature, 2 * learner.output.unit / learner.scaling.unit)
        distance = float(np.linalg.norm(point.gradient)) / curvature
        if settings.batch_size is not None:
            curvature = cost.batch_curvature(point.params, settings.batch_size, learner.rng, curvature)
        rate = rate_in_batches(rule, curvature, distance or 1.0)
    stepper = Stepper(rule, rate, settings.batch_size, learner.rng)
    following = stepper.advance(cost, point, n_chunks)
    assert following is not None
    method = f"{rule_name(rule, settings.batch_size)} at rate {stepper.rate:.3g}"
    return replace(learner, params=following.params, method=stepper.rule, rate=stepper.rate), method


def _constant(output: _Output, n_rows: int) -> Array:
    return np.tile(output.centre, n_rows if len(output.centre) == 1 else (n_rows, 1))


def _explanation(seen: Seen, update: Update) -> str:
    before, after = update.costs
    return (
        f"The network has learnt from {text.count(seen.n_rows, 'row')}, and partial_fit has made one pass "
        f"over each of {text.count(update.number, 'chunk')}. No rows are held out, so nothing says when to stop; "
        f"fit does. The last chunk's cost was {before:.4g} before it was learnt from, and is {after:.4g} now."
    )
