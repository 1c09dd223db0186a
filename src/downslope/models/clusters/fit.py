"""Fitting k-means: search where rows are few, then descend on all of them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.descent import (
    DEFAULT_OPTIMIZER,
    KINK_TOLERANCE,
    Assessment,
    Descent,
    Ending,
    Method,
    Point,
    RuleRun,
    Run,
    conclude,
    descend,
    follow_rule,
    given_start,
    make_rng,
    make_rule,
)
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.clusters.lloyd import BatchLloyd, JumpOnArrival, LeapingLloyd, Lloyd, QuasiNewtonLloyd, fill_empty
from downslope.models.clusters.model import Clusters
from downslope.models.clusters.nearest import worth_compiling
from downslope.models.clusters.objective import ClusterCost
from downslope.models.clusters.starting import Starter, refuse_values
from downslope.models.columns import column_name, describe_columns
from downslope.models.footprint import Footprint
from downslope.rows import Rows, single_threaded_blas
from downslope.rows.threads import thread_count
from downslope.settings import Settings, check_count

MOST_CLUSTERS = 10_000
ENOUGH_ITERATIONS = 1_000
EXACT, EXACT_ROWS = 1e-15, 10_000  # where passes are cheap, go on until no row changes sides


@dataclass(frozen=True, eq=False)
class ClusterFit:
    model: Clusters
    descent: Descent
    notes: list[str]
    sizes: Array  # the weight of each cluster's rows: without weights, their number
    inertia: float  # the weighted sum of squared distances, in standardised units if standardising
    labels: Array | None  # each row's cluster, if that was asked for


def fit_clusters(
    rows: Rows,
    n_clusters: int,
    settings: Settings,
    names: list[str] | None = None,
    categorical: Array | None = None,
    labels: bool = False,
    scale: Array | None = None,
) -> ClusterFit:
    """`categorical` marks a table's category columns, which standardising leaves alone.

    `scale` is what each column is divided by, if that has been chosen already.
    """
    _check(rows, n_clusters, settings)
    n_clusters, passes_before, rng = int(n_clusters), rows.passes, make_rng(settings.random_state)
    with single_threaded_blas(), np.errstate(all="ignore"):
        if scale is None:
            scale = column_scales(rows, settings, names, categorical)
        notes = []
        if settings.standardizes():
            notes.append("Columns were standardised, so that each counts the same whatever its units.")
        cost = ClusterCost(rows, 1 / scale, worth_compiling(rows, n_clusters), labels)
        goal = Goal(cost, settings)
        outcome, method = _descend(cost, n_clusters, goal, names, rng)
        run = outcome.run if isinstance(outcome, RuleRun) else outcome
        lost_a_centre = run.ending is not Ending.DIVERGED and cost.has_empty(run.point)
        if lost_a_centre:
            run.point = fill_empty(cost, run.point)
        tally, found = cost.tally(run.point.params), _assess(cost, run, goal, names)
        if lost_a_centre:
            found.correction = "The steps left a cluster without rows, so its centre was moved onto the farthest row."
            notes.append(found.correction)
        if lost_a_centre and isinstance(outcome, RuleRun):
            found.obstacle, found.cures = "A centre lost all its rows, and with them its slope.", [DEFAULT_OPTIMIZER]
    coordinates = "on standardised columns" if settings.standardizes() else "on the columns as they are"
    descent = conclude(outcome, found, rows.passes - passes_before, f"{method} {coordinates}".strip())
    model = Clusters(descent.params.reshape(n_clusters, -1).copy(), scale)
    return ClusterFit(
        model,
        descent,
        notes,
        tally.sizes,
        float(tally.inertia),
        np.concatenate(tally.labels, dtype=int) if labels else None,
    )


def column_scales(rows: Rows, settings: Settings, names: list[str] | None, categorical: Array | None) -> Array:
    if not settings.standardizes():
        return np.ones(rows.n_columns)
    columns = describe_columns(rows, names, may_compile=False)  # a scale's last digit can lead to another minimum
    scale = np.where(columns.constant, 1.0, columns.spread)
    scale[[] if categorical is None else categorical] = 1.0
    return scale


def _check(rows: Rows, n_clusters: int, settings: Settings) -> None:
    check_count("The number of clusters", 0 if n_clusters is None else n_clusters)
    if n_clusters > MOST_CLUSTERS:
        raise InputError(f"The limit is {MOST_CLUSTERS:,} clusters, and {n_clusters:,} were asked for.")
    Footprint("clusters", int(n_clusters) * rows.n_columns).require("Ask for fewer clusters, or use fewer columns.")
    make_rule(settings.optimizer)
    if settings.l1 or settings.l2:
        raise InputError(
            "K-means takes no penalty: it has centres, and no coefficients to shrink. "
            f"Leave out {named('l1')} and {named('l2')}."
        )


class Goal:
    """Whether a point is a local minimum, or in batches as near to one as their noise allows."""

    def __init__(self, cost: ClusterCost, settings: Settings) -> None:
        self.cost, self.settings = cost, settings
        self.tol = settings.tol or KINK_TOLERANCE
        self.costs: list[float] = []

    def arrived(self, point: Point) -> bool:
        self.costs.append(point.cost)
        return self.cost.is_minimum(point, self.tol) or self.is_within_noise(point)

    def is_within_noise(self, point: Point) -> bool:
        """The mean of m rows misses its centre by 1/m of their cost, so k centres from one batch miss by k / size."""
        if self.settings.batch_size is None or len(self.costs) < 20:
            return False
        noise = len(self.cost.centres(point.params)) / min(self.settings.batch_size, self.cost.rows.n_rows)
        gain = np.mean(self.costs[-20:-10]) - np.mean(self.costs[-10:])
        still = gain <= 0 or self.cost.is_minimum(point, noise / 1000)
        return bool(still) and self.cost.is_minimum(point, min(noise, 0.01))


def _descend(
    cost: ClusterCost, n_clusters: int, goal: Goal, names: list[str] | None, rng: np.random.Generator
) -> tuple[Run | RuleRun, str]:
    settings = goal.settings
    given = given_start(settings.start, n_clusters * cost.rows.n_columns, rng)
    starter = None
    if given is not None:
        centres, origin = cost.centres(given) * cost.stretch, "from the given start"
    elif (starter := Starter(cost, n_clusters, names, rng, thread_count(settings.n_jobs))).whole:
        # The descent shows the way down from the seeds, and then what the search gained.
        centres, origin = (
            starter.rows_near_the_best() if settings.names_a_rule else starter.seeds,
            "with restarts and relocation,",
        )
    else:
        centres, origin = starter.best_centres(), "after restarts and relocation on a sample,"
    start = cost.at(centres.ravel())
    if not np.isfinite(start.cost):
        refuse_values(cost.rows, names)
    start = fill_empty(cost, start)
    if settings.names_a_rule:
        return follow_rule(cost, start, settings, goal.arrived, 1 / cost.rates(start).min()), ""

    if settings.tol is None and cost.rows.n_rows <= EXACT_ROWS:
        goal.tol = EXACT
    method: Method = Lloyd() if starter is None else _quickest_method(cost, starter, goal)
    name = "Lloyd's steps (gradient descent with a rate for each centre)"
    if settings.batch_size is not None:
        method, name = BatchLloyd(settings.batch_size, rng), f"{name} in batches of {settings.batch_size}"
    run = Run(cost, start, settings, ENOUGH_ITERATIONS)
    if starter is not None and starter.whole:
        jumping = JumpOnArrival(
            Lloyd() if settings.batch_size is None else method, method, goal.arrived, starter.jump_from
        )
        return descend(cost, jumping, run, jumping.arrived), f"{name} {origin}"
    return descend(cost, method, run, goal.arrived), f"{name} {origin}"


def _quickest_method(cost: ClusterCost, starter: Starter, goal: Goal) -> Method:
    if cost.rows.n_rows <= EXACT_ROWS:
        return Lloyd()
    if not starter.by_hartigan or is_sparse(starter.search.trials.X) or cost.rows.remote:
        return QuasiNewtonLloyd()
    from downslope.models.clusters.leap import leap

    return LeapingLloyd(partial(leap, cost, goal.tol, thread_count(goal.settings.n_jobs)), goal.tol)


def _assess(cost: ClusterCost, run: Run, goal: Goal, names: list[str] | None) -> Assessment:
    point, diverged = run.point, run.ending is Ending.DIVERGED
    rates = cost.rates(cost.at(run.history.entries[0][1]) if diverged else point)
    found = Assessment(at_minimum=False, local=True, stable_rate=2 * float(rates[rates > 0].min()))
    if diverged:
        return found
    found.at_minimum, found.gap = cost.is_minimum(point, run.settings.tol or KINK_TOLERANCE), cost.gap(point)
    if len(point.params) <= 10_000:
        columns = [column_name(names, j) for j in range(cost.rows.n_columns)]
        found.names = [f"{column} of centre {k}" for k in range(len(cost.centres(point.params))) for column in columns]
    if goal.is_within_noise(point):
        found.settled = f"Settled after {run.iterations:,} epochs, within the batches' own noise of a local minimum."
    elif not found.at_minimum:  # one step's gain is only the beginning, because rows then change sides
        unrecorded = Run(cost, point, Settings(), 100)
        bottom = descend(
            cost, QuasiNewtonLloyd(), unrecorded, lambda point: cost.is_minimum(point, KINK_TOLERANCE)
        ).point
        found.gap, found.best = point.cost - bottom.cost, cost.in_data_units(bottom.params)
    return found
