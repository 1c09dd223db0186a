"""`auto` on a kink with many rows: one long step, found by solving on the band of rows near the kink."""

import numpy as np

from downslope.descent import Objective, Point, Run, descend
from downslope.models.linear.band import on_band
from downslope.models.linear.kink_search import KinkSearch
from downslope.models.linear.newton import Newton
from downslope.models.linear.problem import MOST_SAMPLED_VALUES
from downslope.settings import Settings

LARGEST_SHARE = 0.15  # of the rows; a wider band saves too little time
MEMORY_SHARE = 0.04  # of X's size; the band can turn out twice as wide as expected, and is briefly held twice


class BandSearch(KinkSearch):
    bands_left = 4

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        found = self._through_band(point) if self.bands_left and not self.finishing and not self.shortcut else None
        return super().advance(objective, point, iteration) if found is None else found

    def _through_band(self, point: Point) -> Point | None:
        """The minimum, if a band proves it. Rows that turn out to cross the kink join the band for another try."""
        newton, objective, width = self.newton, self.newton.objective, self.loss.width
        step, curved_rows = newton.plan(point).direction, newton.curvature(point).curved_rows
        reach = max(width, newton.shape.length(step) / 2)  # the step's own error is a small part of its length
        share = curved_rows / objective.rows.n_rows * reach / width
        if not 0 < share <= self._largest_share():
            return None
        expected = point.params + step
        anchors = [expected - step, expected + step]  # the farther the step moves a row, the more it is in doubt
        while self.bands_left:
            self.bands_left -= 1
            if (band := on_band(objective, anchors, reach, share)) is None:
                break
            on_few = Newton(band, newton.shape, reach, None, lambda: newton.shape)
            search = KinkSearch(on_few, self.yardstick, spare=1.0, runs_away=None)
            run = descend(band, search, Run(band, band.at(expected), Settings(), enough=1000), search.arrived)
            if search.proven is None:
                self.bands_left = 0
                break
            self.raise_floor(run.point.cost - search.gap(run.point), run.point)
            if self.is_on_floor(found := objective.at(run.point.params)):
                self.shortcut = f"Newton's steps on the {band.rows.n_rows:,} rows nearest the kink, checked on all rows"
                return found
            anchors.append(found.params)
        return None

    def _largest_share(self) -> float:
        n_values, value_size = self.newton.objective.rows.n_values, self.yardstick.probe.X.dtype.itemsize
        room = np.clip(MEMORY_SHARE * n_values * value_size / 8, 400_000, MOST_SAMPLED_VALUES)  # in float64 values
        return min(LARGEST_SHARE, room / n_values)
