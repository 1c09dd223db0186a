"""What is kept of a column's response, for its figure."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.tables.estimates.responses import Response
from downslope.tables.files.records import check_array, require

MOST_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Profile:
    """Raw predictions, measured from a number's average or from the first level."""

    name: str
    at: Array  # a number's values, or a date's days
    is_date: bool
    levels: list[str]  # empty for a number or a date
    leaves_out_levels: bool
    outputs: list[int]
    heights: Array  # (outputs, points)
    margins: Array  # half the width of each 95% interval, or NaN

    @classmethod
    def of(cls, name: str, response: Response) -> "Profile":
        bins, outputs = response.bins, response.evidence.outputs
        shown, units = _shown(response), np.eye(len(response.present))
        origin = response.shares if bins.is_ordered else units[shown[0]]
        each = [response.estimates(response.sums(units[shown] - origin, output, raw=True)) for output in outputs]
        heights = np.array([response.heights(output, raw=True) for output in outputs])
        return cls(
            name=name,
            at=response.at[shown].astype(float),
            is_date=bins.column.kind == "date",
            levels=[] if bins.is_ordered else [bins.levels[code] for code in response.present[shown]],
            leaves_out_levels=bins.leaves_out_levels or len(shown) < len(bins.levels),
            outputs=outputs,
            heights=heights[:, shown] - (heights @ origin)[:, None],
            margins=np.array([own.margins for own in each]),
        )

    def check(self, n_outputs: int) -> None:
        check_array(self.at, "at", (len(self.levels) or self.at.size,))
        is_sound = self.at.size and self.outputs and all(0 <= output < n_outputs for output in self.outputs)
        require(is_sound, "a profile makes no sense")
        check_array(self.heights, "heights", (len(self.outputs), self.at.size), finite=False)
        check_array(self.margins, "margins", self.heights.shape, finite=False)


def _shown(response: Response) -> Array:
    """Of many levels, the highest and the lowest."""
    places = np.arange(len(response.present))
    if response.bins.is_ordered or len(places) <= MOST_LEVELS:
        return places
    order = np.argsort(response.heights(max(response.evidence.outputs, key=response.spread)), kind="stable")
    return np.sort(np.append(order[: MOST_LEVELS // 2], order[-MOST_LEVELS // 2 :]))
