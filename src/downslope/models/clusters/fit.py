"""Fitting k-means: search where rows are few, then descend on all of them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

import numpy as np

from downslope.arrays import Array
from downslope.descent import (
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
    within_own_noise,
)
from downslope.errors import InputError
from downslope.models.clusters.lloyd import BatchLloyd, JumpOnArrival, Lloyd, QuickLloyd, fill_empty, too_few_points
from downslope.models.clusters.model import Clusters
from downslope.models.clusters.nearest import dense, squared_distances, worth_compiling
from downslope.models.clusters.objective import ClusterCost
from downslope.models.clusters.sample import EVEN, merge_repeats, prepare, telling_rows
from downslope.models.clusters.search import Search, seed_centres
from downslope.models.columns import column_name, describe_columns
from downslope.rows import Rows, single_threaded_blas
from downslope.settings import Settings, check_count

MOST_CLUSTERS = 10_000
ENOUGH_ITERATIONS = 1_000
EXACT = 1e-15  # where passes are cheap, go on until no row changes sides


@dataclass(frozen=True, eq=False)
class ClusterFit:
    model: Clusters
    descent: Descent
    notes: list[str]
    sizes: Array  # the weight of each cluster's rows: without weights, their number
    inertia: float  # the weighted sum of squared distances, in standardised units if standardising


def fit_clusters(
    rows: Rows, n_clusters: int, settings: Settings, names: list[str] | None = None, unscaled: Array | None = None
) -> ClusterFit:
    """`unscaled` marks the columns that standardising leaves alone: a table's categories."""
    _check(rows, n_clusters, settings)
    passes_before, rng = rows.passes, make_rng(settings.random_state)
    with single_threaded_blas(), np.errstate(all="ignore"):
        scale, notes = np.ones(rows.n_columns), []
        if settings.standardizes():
            columns = describe_columns(rows, names)
            scale = np.where(columns.constant, 1.0, columns.spread)
            scale[[] if unscaled is None else unscaled] = 1.0
            notes.append("Columns were standardised, so that each counts the same whatever its units.")
        cost = ClusterCost(rows, 1 / scale, worth_compiling(rows, n_clusters))
        outcome, method, tol = _descend(cost, n_clusters, settings, names, rng)
        run = outcome.run if isinstance(outcome, RuleRun) else outcome
        if run.ending is not Ending.DIVERGED and cost.has_empty(run.point):
            run.point = fill_empty(cost, run.point)
            notes.append("The steps left a cluster without rows, so its centre was moved onto the farthest row.")
        found, tally = _assess(cost, run, tol, names), cost.tally(run.point.params)
    coordinates = "on standardised columns" if settings.standardizes() else "on the columns as they are"
    descent = conclude(outcome, found, rows.passes - passes_before, f"{method} {coordinates}".strip())
    model = Clusters(descent.params.reshape(n_clusters, -1).copy(), scale)
    return ClusterFit(model, descent, notes, tally.sizes, float(tally.inertia))


def _check(rows: Rows, n_clusters: int, settings: Settings) -> None:
    check_count("The number of clusters", 0 if n_clusters is None else n_clusters)
    if n_clusters > MOST_CLUSTERS:
        raise InputError(f"The limit is {MOST_CLUSTERS:,} clusters, and {n_clusters:,} were asked for.")
    if settings.l1 or settings.l2:
        raise InputError(
            "K-means takes no penalty: it has centres, and no coefficients to shrink. Leave out l1 and l2."
        )


def _descend(
    cost: ClusterCost, n_clusters: int, settings: Settings, names: list[str] | None, rng: np.random.Generator
) -> tuple[Run | RuleRun, str, float]:
    """The run, a description of it, and the tolerance that it was held to."""
    rows, named = cost.rows, settings.optimizer != "auto" or settings.learning_rate is not None
    size = _sample_size(rows, n_clusters)
    whole = size >= rows.n_rows
    tol = settings.tol or (EXACT if whole and not named else KINK_TOLERANCE)
    arrived = partial(cost.is_minimum, tol=tol)

    search, given = None, given_start(settings.start, n_clusters * rows.n_columns, rng)
    if given is not None:
        centres, origin = cost.centres(given) * cost.stretch, "from the given start"
    else:
        new_search = partial(_new_search, cost, n_clusters, names, rng)
        search = new_search(size)
        centres = _seeds(search)
        if not whole and len(np.unique(centres, axis=0)) == n_clusters:
            finalists = search.finalists(centres)
            larger = _sample_size(rows, n_clusters, 10)
            centres = finalists[0] if len(finalists) == 1 else new_search(larger).winner(finalists)
        elif whole and named:  # the rows nearest to the best centres lie in the same valley, with some way left to go
            X = search.sample.X
            centres = dense(X[[squared_distances(X, centre[None]).argmin() for centre in search.finalists(centres)[0]]])
        origin = "with restarts and relocation," if whole else "after restarts and relocation on a sample,"
    start = cost.at(centres.ravel())
    if not np.isfinite(start.cost):
        _refuse_values(rows, names)
    start = fill_empty(cost, start)

    if named:
        return follow_rule(cost, start, settings, arrived, 1 / cost.rates(start).min()), "", tol
    method: Method = Lloyd() if given is not None or whole else QuickLloyd()
    name = "Lloyd's steps (gradient descent with a rate for each centre)"
    if settings.batch_size is not None:
        method, name = BatchLloyd(settings.batch_size, rng), f"{name} in batches of {settings.batch_size}"
    if search is not None and whole:  # small data shows the descent from the seeds, and then what the search gained
        method = JumpOnArrival(method, arrived, partial(_search_from, search, cost))
        arrived = method.arrived  # type: ignore[assignment]
    return descend(cost, method, Run(cost, start, settings, ENOUGH_ITERATIONS), arrived), f"{name} {origin}", tol


def _sample_size(rows: Rows, n_clusters: int, times: int = 1) -> int:
    """Enough rows to tell good minima from poor ones, and few enough to copy."""
    affordable = 2_000_000 * rows.n_rows // max(rows.n_values, 1)
    return max(min(times * max(10_000, 100 * n_clusters), affordable), 20 * n_clusters)


def _new_search(
    cost: ClusterCost, n_clusters: int, names: list[str] | None, rng: np.random.Generator, size: int
) -> Search:
    rows, whole = cost.rows, size >= cost.rows.n_rows
    sample = prepare(rows.sample(size if whole else EVEN, rng), cost.stretch)
    if not np.isfinite(sample.X.sum() ** 2):
        _refuse_values(rows, names)
    if not whole:
        rough = seed_centres(sample, min(n_clusters, 8), rng)
        drawn = telling_rows(rows, cost.stretch, rough, sample, size, cost.compiled, int(rng.integers(2**32)))
        if drawn is None:
            _refuse_values(rows, names)
        sample = prepare(drawn, cost.stretch)
    return Search(merge_repeats(sample) if whole else sample, n_clusters, cost.compiled, whole, rng)


def _refuse_values(rows: Rows, names: list[str] | None) -> NoReturn:
    describe_columns(rows, names)  # names a value that is missing or infinite
    raise InputError("The values are too large for their squared distances to be held. Divide them by a constant.")


def _seeds(search: Search) -> Array:
    seeds = seed_centres(search.sample, search.n_clusters, search.rng)
    if len(seeds) < search.n_clusters and search.whole:
        raise too_few_points(len(seeds), search.n_clusters)
    return np.resize(seeds, (search.n_clusters, seeds.shape[1]))  # repeats start empty, and get rows of their own


def _search_from(search: Search, cost: ClusterCost, point: Point) -> Point:
    """The search's best centres, each in the place of a nearby old one, so that the path shows few jumps."""
    old = cost.centres(point.params)
    new = search.finalists(old)[0]
    table, places = squared_distances(new, old), np.arange(len(old))
    for place in np.argsort(table.min(axis=1)):
        places[place] = table[place].argmin()
        table[:, places[place]] = np.inf
    return cost.at(new[places].ravel())


def _assess(cost: ClusterCost, run: Run, tol: float, names: list[str] | None) -> Assessment:
    point, rates = run.point, cost.rates(run.point)
    columns = [column_name(names, j) for j in range(cost.rows.n_columns)]
    found = Assessment(
        at_minimum=cost.is_minimum(point, run.settings.tol or max(tol, KINK_TOLERANCE)),
        gap=cost.gap(point),
        local=True,
        names=[f"{column} of centre {k}" for k in range(len(cost.centres(point.params))) for column in columns],
        stable_rate=2 * float(rates[rates > 0].min()),
    )
    means = cost.in_data_units(point.params - rates * point.gradient)
    if run.settings.batch_size is not None and within_own_noise(run, means):
        settled = f"Settled after {run.iterations:,} epochs, within the batches' own noise of a local minimum."
        return replace(found, settled=settled)
    return found
