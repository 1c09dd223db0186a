"""A column far from 0, such as a date, can ask for numbers that no float holds: exp(-0.1*day) is 1e-793 in 2020."""

from dataclasses import replace

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.models.curve.problem import CurveProblem
from downslope.models.curve.solve import Solver
from downslope.models.curve.tree import Node
from downslope.rows import MemoryRows
from downslope.settings import Settings
from downslope.text import listing

HUGE = 1e100  # a slope's square is summed over the rows, and floats end at 1e308
EXPONENTIALS = {"exp", "expm1", "sinh", "cosh", "**"}


def refuse_far_origins(problem: CurveProblem, rng: np.random.Generator) -> None:
    """For a fit with no clear minimum: if the curve that fits from the first row on is out of range from 0 on."""
    curve, X = problem.curve, problem.block.X
    is_far = abs(X).min(axis=0) > np.ptp(X, axis=0)
    far = {name for name, own in zip(curve.columns, is_far, strict=True) if own}
    exposed = [node for node in curve.tree.nodes() if node.operation in EXPONENTIALS and _counts_from_0(node, far)]
    if not exposed:
        return
    far &= set().union(*(node.names for node in exposed))
    origins = {name: np.floor(values.min()) for name, values in curve.columns_of(X).items() if name in far}
    params = _minimum_from(np.array([origins.get(name, 0.0) for name in curve.columns]), problem, rng)
    if params is None:
        return
    variables = curve.variables(X, params)
    if all(1 / HUGE < abs(node.value(variables)).max() < HUGE for node in exposed):
        return
    differences = [_difference(name, origin) for name, origin in origins.items()]
    raise InputError(
        f"The curve's numbers grow too large or too small to hold, since the values of {listing(origins)} lie far from "
        f"0 (a date counts days since 1970). Subtract an origin: write {listing(differences)}."
    )


def _counts_from_0(node: Node, columns: set[str]) -> bool:
    """Whether one of these columns is in it with no origin of its own, as there is in x - m and in b + k*x."""
    if node.operation in ("+", "-") and any(part.names.isdisjoint(columns) for part in node.parts):
        return False
    return node.name in columns or any(_counts_from_0(part, columns) for part in node.parts)


def _difference(name: str, origin: float) -> str:
    spelled = name if name.isidentifier() else f"`{name}`"
    return f"({spelled} {'+' if origin < 0 else '-'} {abs(origin):.0f})"


def _minimum_from(origins: Array, problem: CurveProblem, rng: np.random.Generator) -> Array | None:
    """On the sample, with these origins subtracted from its columns."""
    block = problem.block._replace(X=problem.block.X - origins)
    objective = replace(problem.sample, rows=MemoryRows(block, 1))
    shifted = replace(problem.on_sample, all=objective, sample=objective, block=block)
    try:
        return Solver(shifted, np.full(len(problem.curve.parameters), np.nan), rng).run(Settings())[1].point.params
    except InputError:
        return None
