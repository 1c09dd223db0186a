"""Fitting an additive model: learn its terms and penalties on a sample, and then minimise that cost on all rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss, Penalty, make_loss
from downslope.costs.parametric import ParametricLoss
from downslope.descent import Descent, conclude, make_rng
from downslope.errors import InputError
from downslope.models.additive.basis import Basis
from downslope.models.additive.grids import Grids
from downslope.models.additive.learning import KNOTS, MOST_LEVELS, MOST_PARAMETERS, MOST_SMOOTH, Learner
from downslope.models.additive.loss_errors import loss_errors
from downslope.models.additive.model import AdditiveModel
from downslope.models.additive.monotone import Directions
from downslope.models.additive.strengths import Estimate, inverse_root, solved
from downslope.models.additive.working import Guide
from downslope.models.footprint import Footprint
from downslope.models.linear import best_constant
from downslope.models.linear.alternation import Pilot, alternate
from downslope.models.linear.data import Data
from downslope.models.linear.data.regularisation import unused
from downslope.models.linear.fit import assessment_of, fit_and_solution
from downslope.models.linear.joint import solve_jointly
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.starts import baseline_near
from downslope.rows import Block, MemoryRows, Rows, single_threaded_blas
from downslope.rows.mapped import MappedRows
from downslope.settings import Settings

LEARNED_ROWS, LEARNED_VALUES = 50_000, 4_000_000
REMEASURED_BELOW = (
    0.25  # of the rows in the sample. The curvature of all of it then costs less than the passes it saves
)


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    model: AdditiveModel
    descent: Descent
    notes: list[str]
    basis: Basis | None = None  # None if there is no term
    root: Array | None = None  # rootᵀ root is the posterior covariance of its coefficients and the intercept
    loss_errors: Array | None = None  # of the loss's own parameters


def fit_additive(
    rows: Rows,
    loss: Loss,
    settings: Settings,
    names: Sequence[str],
    categorical: Sequence[bool],
    most_pairs: int | None = None,
    ignored: Collection[int] = (),
    directions: Directions | None = None,
) -> AdditiveFit:
    """The `ignored` columns get no term."""
    with single_threaded_blas(), np.errstate(all="ignore"):
        size = min(LEARNED_ROWS, max(LEARNED_VALUES // rows.n_columns, 5_000))
        _require_room(min(size, rows.n_rows), rows.n_columns, loss.outputs)
        sample = rows.sample(size, make_rng(settings.random_state))
        share = len(sample.y) / rows.n_rows
        everything = rows if share < 1 else MemoryRows(sample)
        extremes = _extremes(everything)

        def learn(loss: Loss, block: Block) -> Pilot[tuple[Learner, Estimate]]:
            learner = Learner(_guide(loss, block), categorical, share, extremes, ignored)
            estimate = learner.learn(_constant(everything, learner.guide), most_pairs)
            return Pilot((learner, estimate), estimate.raw[0])

        settled, first = alternate(loss, lambda: sample, learn)
        learner, estimate = first or learn(loss, sample).fit
        if first:
            estimate = learner.relearn(estimate, _guide(settled, sample), most_pairs)
        estimate = learner.made_monotone(estimate, directions or {})
        # A likelihood's parameters move once more, with the coefficients.
        loss = settled.released() if isinstance(settled, ParametricLoss) and not loss.is_settled else settled
        notes = [
            f"Only the {MOST_LEVELS:,} commonest levels of {names[side.axis.column]} can have effects of their own."
            for side in learner.alone
            if side.axis.is_category and side.shares[-1] and len(side.axis.knots) == MOST_LEVELS
        ]
        if share < 1:
            notes.append(f"Terms and their smoothness were chosen on {size:,} of the rows, and then fitted to all.")
        if not estimate.terms:
            fit = _fit_constant(rows, loss, settings)
        else:
            fit = _fit_terms(rows, loss, settings, estimate, learner)
        model = replace(fit.model, monotone=tuple(directions or ()))
        return replace(fit, model=model, notes=notes + model.loss.notes())


def _require_room(n_sampled: int, n_columns: int, outputs: int) -> None:
    """The terms aren't known yet, so this counts what learning them takes."""
    n_shapes = min(n_columns * KNOTS[0], MOST_SMOOTH + n_columns, MOST_PARAMETERS)
    cure = "Use fewer columns or rows." if outputs == 1 else "Use fewer classes, columns or rows."
    Footprint(matrix_values=n_shapes**2, row_outputs=n_sampled * outputs).require(cure)


def _fit_constant(rows: Rows, loss: Loss, settings: Settings) -> AdditiveFit:
    fit, solution = fit_and_solution(MappedRows(rows, _blank, 1), loss, settings)
    none = np.zeros((loss.outputs, 0))
    model = AdditiveModel(Grids([], []), none, fit.model.intercept, fit.model.loss, none[0], none[0], none)
    return AdditiveFit(model, fit.descent, [], loss_errors=loss_errors(solution))


def _blank(block: Block) -> Block:
    return block._replace(X=np.zeros((len(block.y), 1)))


def _fit_terms(rows: Rows, loss: Loss, settings: Settings, estimate: Estimate, learner: Learner) -> AdditiveFit:
    basis, outputs = estimate.basis, loss.outputs
    data = Data(_expanded(rows, basis), loss, random_state=settings.random_state, exact=True)
    loss.check_targets(*data.target_range)
    l2 = np.append(estimate.dispersion / estimate.variances, 0.0) / data.weight
    lows = np.tile(np.concatenate([*(term.lows for term in estimate.terms), [-np.inf]]), outputs)
    box = Penalty.box(lows, np.full(len(lows), np.inf))
    penalty = Penalty.quadratic(np.tile(l2, outputs)) + box + unused(data, outputs)
    start = box.clip(estimate.table.ravel())
    curvatures = learner.guide.near(estimate.raw).at(estimate.raw).curvatures
    positions, gram = learner.placed(estimate), estimate.gram
    if learner.share < REMEASURED_BELOW:
        gram = basis.matrix(positions).gram(curvatures / curvatures.sum(), np.float32)
    root = inverse_root(gram * (curvatures.sum() / learner.weights.sum()), l2)
    baseline = baseline_near(data, loss, settings.tol, penalty, start)
    precondition = partial(solved, root) if box.is_smooth else None  # its steps know no bounds
    problem = LinearProblem(baseline, penalty, may_polish=False, precondition=precondition)
    solution = solve_jointly(problem, own=start, loop=settings)
    loss = solution.problem.loss if solution.of_loss else loss
    passes = data.rows.passes - data.passes_before
    descent = conclude(solution.run, assessment_of(solution, settings), passes, f"auto: {solution.method}")

    table = solution.point.params.reshape(outputs, -1)
    heights = np.array([basis.heights(line[:-1]) for line in table])
    slopes = np.array([basis.slopes(line[:-1]) for line in table])
    shares = basis.grids.spread(positions, learner.weights / learner.weights.sum())
    posterior = root * np.sqrt(estimate.dispersion / data.weight)
    errors = _errors(basis, posterior)
    intercept = np.zeros(1) if solution.of_loss and loss.has_thresholds else table[:, -1].copy()
    model = AdditiveModel(basis.grids, heights, intercept, loss, shares, errors, slopes)
    return AdditiveFit(model, descent, [], basis, posterior, loss_errors(solution))


def _extremes(rows: Rows) -> Array:
    """Each column's lowest and highest value, or NaN where it has none."""
    lows, highs = zip(*rows.map(_block_extremes), strict=True)
    return np.array([np.fmin.reduce(lows), np.fmax.reduce(highs)])


def _block_extremes(block: Block) -> tuple[Array, Array]:
    return np.fmin.reduce(block.X), np.fmax.reduce(block.X)


def _guide(loss: Loss, block: Block) -> Guide:
    """Under any loss for classes, the logistic one chooses the terms."""
    return Guide(loss if loss.classes is None else make_loss("logistic", loss.classes), block)


def _constant(rows: Rows, guide: Guide) -> Array:
    if (constant := best_constant(rows, guide.loss)) is not None:
        return constant
    guide.loss.check_targets(guide.block.y.min(), guide.block.y.max())
    guess = np.zeros(guide.loss.outputs) + guide.loss.best_constant(guide.block.y, guide.block.row_weights())
    if not np.isfinite(guide.cost(guess[:, None] + np.zeros(len(guide.block.y)))):
        raise InputError("An additive model starts from a constant prediction, and the loss is undefined there.")
    return guess


def _expanded(rows: Rows, basis: Basis) -> Rows:
    """In memory the rows are placed once, and elsewhere at each pass."""
    if not isinstance(rows, MemoryRows):
        return MappedRows(rows, basis.expand, basis.n_columns, basis)
    positions, first = np.empty((len(basis.sides), rows.n_rows), np.float32), 0
    for own in rows.map(partial(_located, basis)):
        positions[:, first : (first := first + own.shape[1])] = own
    return MemoryRows(rows.block._replace(X=basis.matrix(positions)), rows.n_jobs)


def _located(basis: Basis, block: Block) -> Array:
    return basis.grids.locate(block.X)


def _errors(basis: Basis, root: Array) -> Array:
    """Of the curves' heights. Rootᵀ root is the coefficients' covariance, with the penalty taken as a prior."""
    errors = np.zeros(basis.grids.n_cells)
    for term, columns, cells in zip(basis.terms, basis.columns, basis.grids.spans, strict=True):
        if not term.is_pair:
            errors[cells] = np.linalg.norm(root[:, columns] @ term.heights, axis=0)
    return errors
