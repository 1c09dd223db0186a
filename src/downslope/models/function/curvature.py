"""Finding the directions in which the cost curves least. A saddle or a long valley shows there, if anywhere."""

from collections.abc import Callable

import numpy as np

from downslope.arrays import Array
from downslope.models.function.frame import Frame
from downslope.models.function.survey import Line, Survey


def principal_lines(survey: Survey, widths: Array, learned: Frame) -> tuple[list[Line], bool]:
    """The cost along its principal directions, and whether they show a plain bowl.

    Each round measures the curvature in the last round's frame, and so resolves directions a thousand times flatter.
    """
    scaled = learned.matrix / widths[:, None]
    axes = np.linalg.svd(scaled)[0] if np.isfinite(scaled).all() else np.eye(len(widths))
    steps = axes * widths[:, None]
    for _ in range(6):
        lines = [survey.line(step) for step in steps.T]
        frame = Frame(np.array([line.step for line in lines]).T)
        survey.adopt(frame)
        if any(line.order < 1.5 for line in lines):
            break
        units = np.eye(len(widths))
        hessian = np.array([survey.slopes(frame, unit) - survey.slopes(frame, -unit) for unit in units]) / 2
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        newton = -axes @ (survey.slopes(frame, 0 * widths) @ axes / np.maximum(abs(curvatures), 1e-6))
        survey.ray(frame.move(newton))
        if curvatures[0] > 0.5:
            return lines, all(line.is_bowl for line in lines)
        if any(line.step @ line.step == 0 or np.max(abs(line.step) / survey.sizes) > 1e3 for line in lines):
            break
        steps = frame.steps @ axes
    return lines, False


def weakest_lines(survey: Survey, widths: Array) -> tuple[list[Line], bool]:
    """The same for many parameters, with no matrix. Solving with the curvature magnifies its flattest directions."""
    frame = Frame(widths)
    survey.adopt(frame)
    slopes = survey.slopes(frame, 0 * widths)

    def curvature_times(amounts: Array) -> Array:
        reach = 30 / abs(amounts).max()
        return (survey.slopes(frame, reach * amounts) - slopes) / reach

    if slopes.any():
        survey.ray(frame.move(_solve(curvature_times, -slopes, 2 * len(widths))[0]))
    weakest, solved = _solve(curvature_times, survey.objective.rng.normal(size=len(widths)), 500)
    line = survey.line(frame.move(weakest / np.linalg.norm(weakest)))
    return [line], solved and line.is_bowl


def _solve(curvature_times: Callable[[Array], Array], target: Array, limit: int) -> tuple[Array, bool]:
    """Conjugate gradients. A direction that doesn't curve upward is returned in place of a solution."""
    solution, residual, direction = np.zeros_like(target), target, target
    for _ in range(limit):
        bent = curvature_times(direction)
        if not direction @ bent > 1e-10 * (direction @ direction):
            return direction, False
        squared = residual @ residual
        length = squared / (direction @ bent)
        solution, residual = solution + length * direction, residual - length * bent
        if residual @ residual < 1e-3 * (target @ target) / len(target):
            return solution, True
        direction = residual + (residual @ residual) / squared * direction
    return solution, False
