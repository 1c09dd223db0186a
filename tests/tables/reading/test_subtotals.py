"""The quick look for subtotals that have no label misses none that the full search finds."""

import numpy as np
import pytest

from downslope.tables.reading.summaries import sums


def with_subtotals(rng):
    """Groups of any size and sign, with gaps. Their sums stand above or below them, and a grand total anywhere."""
    n_columns, largest = rng.integers(2, 5), rng.choice([4, 40, 400])
    lows = rng.choice([0, 0, -900], n_columns)
    groups = [
        rng.uniform(lows, 1000, (rng.integers(2, largest), n_columns)).round(2) for _ in range(rng.integers(2, 6))
    ]
    for group in groups:
        if len(group) > 10:
            group[rng.integers(len(group)), -1] = np.nan
    table = np.vstack([np.vstack([group, np.nansum(group, axis=0)]) for group in groups])
    total = np.nansum(table, axis=0) / 2
    table = [table, np.vstack([table, total]), np.vstack([total, table])][rng.integers(3)]
    return table[:: rng.choice([-1, 1])], len(groups)


@pytest.mark.parametrize("seed", range(40))
def test_subtotals_are_found_whichever_way_they_run(seed):
    table, n_groups = with_subtotals(np.random.default_rng(seed))
    with np.errstate(all="ignore"):
        assert len(next(sums.sums_in(table)).rows) == n_groups


def test_the_quick_look_changes_no_answer(monkeypatch):
    rng = np.random.default_rng(0)
    tables = [rng.integers(-2, 5, (rng.integers(6, 14), rng.integers(2, 5))) * 111.0 for _ in range(150)]
    for _ in range(50):
        table, _ = with_subtotals(rng)
        tables.append(table * rng.uniform(0.9993, 1.0007, table.shape))

    @np.errstate(all="ignore")
    def found():
        return [[each.rows.tolist() for each in sums.sums_in(table)] for table in tables]

    quickly = found()
    monkeypatch.setattr(sums, "_sum_their_neighbours", lambda ends: [[True, True]] * 2)
    assert quickly == found()
    assert sum(map(bool, quickly)) > 20
