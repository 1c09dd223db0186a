"""A wave's frequency is read from a periodogram, since its valley is too narrow to be hit by a guess.

Frequencies are counted in *turns* across the data.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.models.curve.model import Curve
from downslope.models.curve.problem import CurveProblem
from downslope.models.curve.tree import PERIODIC, Node

MOST_TURNS = 2**18  # in a periodogram
FINENESS = 4  # bins to the shortest wave, and frequencies to a turn
PEAKS = 6  # of a periodogram that are tried
ALIKE = 0.75  # a wave with this much of its amplitude in the mean looks constant on the rows


@dataclass(frozen=True, eq=False)
class Wave:
    """A sine, cosine or tangent whose angle is a straight function of its `axis`, with an unknown frequency."""

    curve: Curve
    angle: Node
    axis: Node  # holds columns alone, such as x or log(x)
    ends: Array  # the rows of X where the axis is lowest and highest
    frequency: int  # the parameter's place
    power: float  # the turns go as this power of it: -1 for a period
    phase: int | None  # a parameter that is only added to the angle
    nyquist: float  # the most turns that the rows can tell from fewer

    def turns(self, params: Array) -> Array:
        return _turns(self.curve, self.angle, self.ends, params)

    def tuned(self, params: Array, turns: Array) -> Array:
        """For each candidate, the frequency's value that gives so many turns."""
        return abs(params[:, self.frequency]) * (turns / self.turns(params)) ** (1 / self.power)

    def peaks(self, X: Array, residuals: Array) -> tuple[Array, Array]:
        """The turns of the periodogram's highest peaks, and each one's z score if the residuals' spread is 1."""
        places = _places(self.curve, self.axis, self.ends, X)
        turns, amplitudes = _periodogram(places, residuals - residuals.mean(), self.nyquist)
        around = np.pad(amplitudes, 1)
        peaks = np.flatnonzero((amplitudes >= around[:-2]) & (amplitudes >= around[2:]))
        peaks = peaks[np.argsort(-amplitudes[peaks])[:PEAKS]]
        return np.maximum(turns[peaks], 1 / FINENESS), amplitudes[peaks] * np.sqrt(2 * len(residuals))

    def respelled(self, params: Array) -> Iterator[Array]:
        """What may be the same wave: with its phase in the first turn, and a positive frequency."""
        if self.phase is None:
            return
        mirrored = params.copy()
        mirrored[[self.frequency, self.phase]] *= np.sign(params[self.frequency])
        for shift in (0, np.pi):  # half a turn changes the amplitude's sign
            other = mirrored.copy()
            other[self.phase] = (mirrored[self.phase] + shift) % (2 * np.pi)
            yield other


def waves_in(problem: CurveProblem, unknown: Array) -> list[Wave]:
    """For each `unknown` parameter that is a frequency, the slowest wave that it sets."""
    curve, X = problem.curve, problem.block.X
    probe = np.linspace(1.1, 1.9, len(curve.parameters))  # any values do to see how the angle depends on them
    waves: dict[int, Wave] = {}
    for angle in (node.parts[0] for node in curve.tree.nodes() if node.operation in PERIODIC):
        axis = _axis_of(curve, angle, X, probe)
        if axis is None:
            continue
        along = axis.value(curve.variables(X, probe))
        ends = X[[along.argmin(), along.argmax()]]
        turns = _turns(curve, angle, ends, probe)
        twice, four_times = (_turns(curve, angle, ends, probe * (1 + k * np.eye(len(probe)))) / turns for k in (1, 3))
        frequencies = np.flatnonzero(unknown & ~np.isclose(twice, 1) & np.isclose(twice**2, four_times)).tolist()
        if not frequencies or (frequencies[0] in waves and waves[frequencies[0]].turns(probe) <= turns):
            continue
        place = frequencies[0]
        nyquist = _nyquist(_places(curve, axis, ends, X), problem.all.rows.n_rows)
        power = float(np.log2(twice[place]))
        waves[place] = Wave(curve, angle, axis, ends, place, power, _phase_of(curve, angle), nyquist)
    return list(waves.values())


def _axis_of(curve: Curve, angle: Node, X: Array, probe: Array) -> Node | None:
    """None unless the angle holds parameters, and is a straight function of one expression of the columns."""
    columns = set(curve.columns)
    mixed = [node for node in angle.nodes() if node.names - columns]
    axes = {part for node in mixed for part in node.parts if part.names and part.names <= columns}
    if len(axes) != 1:
        return None
    axis, variables = axes.pop(), curve.variables(X, probe)
    correlation = np.corrcoef(axis.value(variables), angle.value(variables))[0, 1]
    return axis if abs(correlation) > 1 - 1e-9 else None


def _phase_of(curve: Curve, angle: Node) -> int | None:
    added = [node.name for node in angle.summands() if node.name in curve.parameters]
    return curve.parameters.index(added[0]) if added else None


def _turns(curve: Curve, angle: Node, ends: Array, params: Array) -> Array:
    angles = angle.value(curve.variables(ends, params))
    return abs(angles[..., 1] - angles[..., 0]) / (2 * np.pi)


def _places(curve: Curve, axis: Node, ends: Array, X: Array) -> Array:
    """Of the rows along the axis, from 0 to 1."""
    low, high = axis.value(curve.columns_of(ends))
    return np.nan_to_num((axis.value(curve.columns_of(X)) - low) / (high - low)).clip(0, 1)


def _periodogram(places: Array, values: Array, most_turns: float) -> tuple[Array, Array]:
    """Turns, and |mean(values * exp(2 pi i turns places))| at each. The rows are put in fine bins for an FFT."""
    unit = 2 ** max(int(np.log2(most_turns)) - 1, 0)  # an FFT is quick on a small multiple of a power of 2
    n_bins = unit * int(np.ceil(FINENESS * most_turns / unit))
    scale = abs(values).max() or 1.0  # so that single precision holds them
    sums = np.bincount(np.rint(places * n_bins).astype(np.intp), values / scale).astype(np.float32)
    means = np.fft.rfft(sums, FINENESS * n_bins, norm="forward")[: int(FINENESS * most_turns) + 1]
    amplitudes = abs(means).astype(float) * (scale * FINENESS * n_bins / len(values))
    return np.arange(len(amplitudes)) / FINENESS, amplitudes


def _nyquist(places: Array, n_rows: int) -> float:
    """Half the sampling rate: the first frequency that looks constant on the rows. Uneven rows may have none.

    The `places` may be a sample of `n_rows`.
    """
    distinct = np.unique(places)
    usual_rate = 1 / np.median(np.diff(distinct))
    most_turns = min(max(8 * usual_rate, n_rows * len(distinct) / len(places) * 1.5), MOST_TURNS)
    turns, amplitudes = _periodogram(distinct, np.ones(len(distinct)), most_turns)
    aliases = turns[(amplitudes > ALIKE) & (turns > ALIKE * usual_rate)]
    return float(aliases[0] + 0.5 if len(aliases) else most_turns) / 2  # its peak is half a turn further on
