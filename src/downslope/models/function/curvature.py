"""Finding the directions in which the cost curves least. A saddle or a long valley shows there, if anywhere."""

import numpy as np

from downslope.arrays import Array
from downslope.descent import conjugate_gradients
from downslope.models.function.frame import Frame
from downslope.models.function.neighbourhood import LineProbe, Neighbourhood

FLAT = 1e-10  # a direction with less than this share of the axes' curvature has none


def principal_lines(around: Neighbourhood, widths: Array, learned: Frame) -> list[LineProbe]:
    """The cost along its principal directions.

    Each round measures the curvature in the last round's frame, and so resolves directions a thousand times flatter.
    """
    scaled = learned.matrix / widths[:, None]
    axes = np.linalg.svd(scaled)[0] if np.isfinite(scaled).all() else np.eye(len(widths))
    steps = axes * widths[:, None]
    for _ in range(3):
        lines = [around.line(step) for step in steps.T]
        frame = Frame(np.array([line.step for line in lines]).T)
        around.adopt(frame)
        if any(line.order < 1.5 for line in lines):
            break
        slopes = around.slopes(frame, 0 * widths)
        hessian = _hessian(around, frame, slopes)
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        newton = -axes @ (slopes @ axes / np.maximum(abs(curvatures), 1e-6))
        around.ray(frame.move(newton))
        if curvatures[0] > 0.5:
            break
        if any(line.step @ line.step == 0 or np.max(abs(line.step) / around.sizes) > 1e3 for line in lines):
            break
        steps = frame.steps @ axes
    return lines


def _hessian(around: Neighbourhood, frame: Frame, slopes: Array) -> Array:
    """A given gradient is precise enough for differences on one side, if they reach farther."""
    units = np.eye(len(slopes))
    if around.objective.derivative is not None:
        return np.array([around.slopes(frame, 4 * unit) - slopes for unit in units]) / 4
    return np.array([around.slopes(frame, unit) - around.slopes(frame, -unit) for unit in units]) / 2


def weakest_lines(around: Neighbourhood, widths: Array) -> tuple[list[LineProbe], bool]:
    """For many parameters: the cost along its flattest direction, and whether that bears out a quadratic model.

    It needs no matrix, since solving with the curvature magnifies its flattest directions.
    """
    frame = Frame(widths)
    around.adopt(frame)
    slopes = around.slopes(frame, 0 * widths)

    def curvature_times(amounts: Array) -> Array:
        reach = 30 / abs(amounts).max()
        return (around.slopes(frame, reach * amounts) - slopes) / reach - FLAT * amounts

    def solve(target: Array, most_steps: int) -> tuple[Array, bool]:
        tolerance = (1e-3 / len(target)) ** 0.5  # far below one direction's share of a random target
        return conjugate_gradients(curvature_times, target, None, tolerance, most_steps, return_flat=True)

    weakest, solved = solve(around.objective.rng.normal(size=len(widths)), 500)
    if solved and slopes.any():  # otherwise there is no Newton's step to try, and descents from nearby will follow
        around.ray(frame.move(solve(-slopes, 2 * len(widths))[0]))
    line = around.line(frame.move(weakest / np.linalg.norm(weakest)))
    return [line], solved and line.is_quadratic
