"""From a stream so far and its next chunk, to a model and a true account of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from downslope import text
from downslope.costs import Loss, Penalty
from downslope.descent import given_start, make_rng, make_rule
from downslope.descent.rules import rule_name
from downslope.dialect import named
from downslope.errors import InputError
from downslope.jit.compiled import worth_compiling
from downslope.models.bounds import coefficient_bounds
from downslope.models.columns import Columns, checked_columns, describe_block
from downslope.models.linear.data import Subset
from downslope.models.linear.data.scaling import zero_sum
from downslope.models.linear.model import LinearFit, LinearModel
from downslope.models.linear.online.automatic import Automatic, Inherited
from downslope.models.linear.online.chunk import Chunk
from downslope.models.linear.online.named_rule import NamedRule
from downslope.models.linear.sgd.objective import RuleObjective
from downslope.models.streams import Update, check_chunk_targets
from downslope.rows import Block, MemoryRows, single_threaded_blas
from downslope.settings import Settings


@dataclass(frozen=True, eq=False)
class Stream:
    """All that is kept between chunks. It holds no rows, and its size doesn't grow with them."""

    learner: Automatic | NamedRule
    kind: tuple[bool | str | None, ...]  # the settings that the learner's memory depends on
    columns: Columns
    n_rows: int
    n_chunks: int
    inherited_rows: int  # behind the model that it began from
    usual_cost: float  # the largest in size that predicting 0 has had on a chunk


def learn_chunk(
    block: Block,
    loss: Loss,
    settings: Settings,
    names: Sequence[str] | None,
    stream: Stream | None,
    earlier: LinearFit | None,
    earlier_rows: int,
) -> tuple[LinearFit, Stream]:
    """`earlier` is the model so far, which came from so many rows. A new stream goes on from it."""
    if settings.chosen:
        raise InputError(
            f"{settings.chosen[0]}='auto' needs all rows at once, and partial_fit sees only a chunk. Give a number, "
            f"such as the {settings.chosen[0]}_ of a fit to a sample."
        )
    standardizes = None if settings.automatic else settings.standardizes()
    kind = standardizes, rule_name(make_rule(settings.optimizer)), loss.spec, bool(settings.fit_intercept)
    if stream is not None and stream.kind != kind:
        stream = None
    with single_threaded_blas(), np.errstate(all="ignore"):
        chunk = _chunk(block, loss, settings, names, stream)
        before = _first_learner(chunk, earlier, earlier_rows) if stream is None else stream.learner
        learner = before.after(chunk)
        loss = chunk.loss.with_noise(learner.noise or 1.0)
        passes = chunk.rows.rows.passes
        path = np.array([before.params, learner.params])
        objective = RuleObjective(chunk.rows, loss, chunk.penalty, chunk.coordinates(centred=False))
        costs = [objective.at(objective.coordinates.from_data_units(params)).cost for params in path]
        at_zero = 0.0 if settings.automatic else objective.at(np.zeros(len(chunk.box.low))).cost
    if loss.coupled:
        path = zero_sum(path, loss.outputs, chunk.penalty.free_for_all(loss.outputs)[:-1])
    inherited = earlier_rows if stream is None else stream.inherited_rows
    usual_cost = max(0.0 if stream is None else stream.usual_cost, abs(at_zero))
    stream = Stream(learner, kind, chunk.columns, chunk.n_rows, chunk.number, inherited, usual_cost)

    rate = learner.rate if isinstance(learner, NamedRule) else None
    update = Update(chunk.number, _method(learner, chunk), rate, path, np.array(costs), passes, usual_cost)
    is_exact = isinstance(learner, Automatic) and learner.exact
    descent = update.descent(_explanation(stream, settings), "settled" if is_exact else "unfinished")
    model = LinearModel.from_params(descent.params, block.X.shape[1], loss)
    none = np.zeros(block.X.shape[1], bool)
    columns = ~chunk.free[:-1], none, none
    notes = loss.notes()
    if chunk.strengths[1] and settings.l2 is None:
        notes.append(
            f"A weak penalty, l2={chunk.strengths[1]:.2g}, keeps the coefficients finite. Set {named('l2')} to change "
            "it."
        )
    descent = replace(descent, notes=notes)
    return LinearFit(model, descent, bool(chunk.free[-1]), chunk.penalty, *columns, notes, *chunk.strengths), stream


def _chunk(block: Block, loss: Loss, settings: Settings, names: Sequence[str] | None, stream: Stream | None) -> Chunk:
    rows, n_columns = MemoryRows(block, settings.n_jobs), block.X.shape[1]
    subset = Subset.of(block, settings.n_jobs, worth_compiling(rows))
    columns = checked_columns(describe_block(block, subset.compiled), rows, names)
    targets = block.y[block.row_weights() > 0]
    check_chunk_targets(loss, float(targets.min()), float(targets.max()))
    low, high = coefficient_bounds(settings.bounds, (loss.outputs, n_columns), names)
    box = Penalty.box(np.insert(low, n_columns, -np.inf, 1).ravel(), np.insert(high, n_columns, np.inf, 1).ravel())
    if stream is None:
        return Chunk(subset, loss, settings, box, columns, len(targets), 1)
    return Chunk(
        subset, loss, settings, box, stream.columns + columns, stream.n_rows + len(targets), stream.n_chunks + 1
    )


def _first_learner(chunk: Chunk, earlier: LinearFit | None, earlier_rows: int) -> Automatic | NamedRule:
    settings, loss, coordinates = chunk.settings, chunk.loss, chunk.coordinates(centred=False)
    table = np.zeros((loss.outputs, len(chunk.free)))
    if earlier is not None:
        table = np.column_stack([earlier.model.coefficients, earlier.model.intercept])
    elif (
        given := given_start(settings.start, loss.outputs * coordinates.free.sum(), make_rng(settings.random_state))
    ) is not None:
        table = coordinates.from_data_units(given)
    elif settings.automatic:
        table[:, -1] = loss.best_constant(chunk.block.y, chunk.block.row_weights())
    params = coordinates.in_data_units(chunk.box.clip(np.where(np.isfinite(table), table, 0.0).ravel()))
    if not settings.automatic:
        return NamedRule(params)
    return Automatic(params, None if earlier is None else Inherited(params, earlier_rows, earlier.penalty.l2))


def _method(learner: Automatic | NamedRule, chunk: Chunk) -> str:
    if isinstance(learner, Automatic):
        return f"auto: each chunk with a {_form(learner)} summary of those before"
    settings = chunk.settings
    units = "on the columns as they are" if chunk.scale is None else "on standardised columns"
    return f"{rule_name(make_rule(settings.optimizer), settings.batch_size)} at rate {learner.rate:.3g} {units}"


def _form(learner: Automatic) -> str:
    assert learner.summary is not None
    return "diagonal" if learner.summary.is_diagonal else "quadratic"


def _explanation(stream: Stream, settings: Settings) -> str:
    learner = stream.learner
    seen = f"partial_fit has learnt from {text.count(stream.n_rows, 'row')} in {text.count(stream.n_chunks, 'chunk')}"
    if stream.inherited_rows:
        seen += f", after a fit to {stream.inherited_rows:,}"
    unproven = "The rows aren't kept, so nothing proves how near this is to the minimum over all of them; fit does."
    if isinstance(learner, NamedRule):
        words = f"{seen}, by one {'step' if settings.batch_size is None else 'epoch'} on each. {unproven}"
    elif learner.blurred:
        words = (
            f"{seen}. Some columns so nearly repeat others that their sums of squares can't tell them apart, so "
            "this isn't quite the least-squares fit. Give their differences instead, centre a column before taking "
            "its powers, or use fit."
        )
    elif learner.exact:
        words = (
            f"{seen}. Their sums of squares are exact, so this is the least-squares fit to all of them. The rows "
            "aren't kept, so it hasn't been checked against them, as fit's answer is."
        )
    else:
        words = (
            f"{seen}, and knows the earlier ones by a {_form(learner)} approximation, which suits rows in no special "
            f"order. {unproven}"
        )
    return f"{words} The cost is that of the last chunk."
