"""The search proposes, and the certificate decides."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.descent import Ending, Objective, Point, Run, descend
from downslope.models.linear import policy
from downslope.models.linear.certificate import Certificate, certify
from downslope.models.linear.hessian import Curvature
from downslope.models.linear.objective import Measured
from downslope.models.linear.problem import LinearProblem, Proposal
from downslope.models.linear.profiled import Profile
from downslope.models.linear.routes import routes
from downslope.settings import Settings

ENOUGH_ITERATIONS = 1_000  # ten times as many for wide data or several outputs


class Judged(NamedTuple):
    point: Measured
    method: str
    certificate: Certificate | None  # None until some dual point has been weighed
    ray: Array | None
    done: bool
    curvature: Curvature | None = None


class LossSearch(NamedTuple):
    """How the search for a loss's own parameters ended. The certificate speaks only of the coefficients."""

    converged: bool
    gap: float
    is_proven: bool  # whether no other minimum can exist
    profile: Profile
    unbounded: str | None = None  # why there is none


@dataclass(frozen=True, eq=False)
class Solution:
    problem: LinearProblem
    run: Run
    point: Measured
    certificate: Certificate
    method: str
    ray: Array | None  # the columns along which the cost falls for ever, if it does
    best: Measured | None  # the minimum, where it is known
    curvature: Curvature | None = None  # the last that guided the search, of a sample or of all rows
    of_loss: LossSearch | None = None  # if the loss's own parameters were fitted too

    @property
    def params(self) -> Array:
        """In the data's units."""
        return self.problem.objective().in_data_units(self.point.params)


def solve(
    problem: LinearProblem, start: Array | None = None, own: Array | None = None, loop: Settings | None = None
) -> Solution:
    """`start` is the user's, and `own` a better one than the constant. `loop` has the limit, stop rule and callback."""
    objective, loop = problem.objective(), loop or Settings()
    first = None if start is None else objective.at(problem.penalty.clip(start))
    params = problem.penalty.clip(problem.baseline.constant if own is None else own)
    if first is not None and (not problem.baseline.convex or first.cost < problem.baseline.cost):
        params = first.params  # where there are several valleys, it chooses one
    steps = _Steps(_judged(problem, problem.null_space.smallest(params)), first)
    enough = ENOUGH_ITERATIONS * (10 if problem.wide or problem.loss.outputs > 1 or problem.loss.opaque else 1)
    run = descend(objective, steps, Run(objective, steps.now.point, loop, enough), steps.arrived)

    end = steps.now
    proven = end.certificate if end.done and end.ray is None else None
    certificate = proven or _reweighed(problem, end.point, end.certificate if problem.baseline.convex else None)
    cut_short = run.ending is not Ending.STALLED and not end.done
    if cut_short and problem.data.rows.n_values <= policy.FINISHED_UNSEEN_UP_TO:
        finished = steps.finish(enough)
        if finished.certificate is not None and finished.certificate.converged and finished.ray is None:
            certificate = _reweighed(problem, end.point, finished.certificate)
            return Solution(problem, run, end.point, certificate, end.method, None, finished.point)
    if not certificate.converged:
        problem.data.refuse_bad_values()
    best = end.point if certificate.converged and end.ray is None else None
    return Solution(problem, run, end.point, certificate, end.method, end.ray, best, end.curvature)


def _reweighed(problem: LinearProblem, point: Measured, other: Certificate | None) -> Certificate:
    own = certify(problem.baseline, problem.penalty, point.params)
    return own if other is None else own.with_bound_of(other)


def _judged(problem: LinearProblem, params: Array) -> Iterator[Judged]:
    """Each route's proposals in turn, with the certificate's word on them, until it is satisfied."""
    baseline, best = problem.baseline, None
    # A route that has gone astray mustn't hand the next one a worse start than the constant.
    lowest = baseline.cost if problem.penalty.allows(baseline.constant) else math.inf
    for route in routes(problem):
        last, proven = None, False
        for proposal in route(problem, params):
            point = proposal.point
            if not math.isfinite(point.cost):
                problem.data.refuse_bad_values()
                continue
            if point.cost <= lowest:
                params, lowest = point.params, point.cost
            certificate = _weigh(problem, proposal, best, polishing=proven)
            best = certificate or best
            proven = certificate is not None and certificate.converged
            done = proposal.ray is not None or (proven and not proposal.polishing)
            last = Judged(point, proposal.method, best, proposal.ray, done, proposal.curvature)
            yield last
            if done:
                return
        if last is not None and proven:
            yield last._replace(done=True)
            return
        if last is None:
            problem.data.refuse_bad_values()
    # Nothing was proven, so end at the lowest point that was seen.
    point = problem.objective().at(params)
    certificate = _reweighed(problem, point, best if baseline.convex else None)
    yield Judged(point, last.method if last else "no step", certificate, None, certificate.converged)


def _weigh(
    problem: LinearProblem, proposal: Proposal, earlier: Certificate | None, polishing: bool
) -> Certificate | None:
    """With no dual point a proof is tried only where it needs none: just after another, or at a perfect fit."""
    point = proposal.point
    perfect = (problem.wide or problem.loss.kinked) and problem.height(point) <= problem.aim(0.0)
    if proposal.dual_point is None and not polishing and not perfect:
        return None
    earlier = earlier if problem.baseline.convex or polishing else None
    certificate = certify(problem.baseline, problem.penalty, point.params, proposal.dual_point)
    return certificate if earlier is None else certificate.with_bound_of(earlier)


class _Steps:
    """The judged proposals as a method of the loop. A proposal that only adds a dual point is no iteration."""

    def __init__(self, judged: Iterator[Judged], first: Measured | None) -> None:
        self.judged = judged
        self.now = next(judged) if first is None else Judged(first, "no step", None, None, False)

    def arrived(self, point: Point) -> bool:
        return self.now.done

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        for self.now in self.judged:  # noqa: B020
            if np.count_nonzero(self.now.point.params != point.params):
                return self.now.point
        return None

    def finish(self, most_steps: int) -> Judged:
        last = self.now
        for _, last in zip(range(most_steps), self.judged, strict=False):  # noqa: B007
            pass
        return last
