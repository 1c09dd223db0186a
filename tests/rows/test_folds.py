import numpy as np
import pytest
from scipy import sparse

from downslope.costs import make_loss
from downslope.errors import InputError
from downslope.models.clusters import fit_clusters
from downslope.models.linear import fit_linear
from downslope.models.network import fit_network
from downslope.rows import Block, MemoryRows, stack
from downslope.rows.disk import DiskRows, Shelf
from downslope.rows.folds import Folds
from downslope.settings import Settings

rng = np.random.default_rng(0)
X = rng.normal(size=(203, 3))
y = X @ [1.0, -2.0, 0.5] + rng.normal(size=203)
BLOCK = Block(X, y)


@pytest.fixture
def on_disk():
    with Shelf(0) as shelf:
        yield lambda block: DiskRows([shelf.put_block(piece) for piece in block.split(30)])


def whole(rows):
    return stack(list(rows.map(lambda block: block)))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_folds_are_the_same_wherever_rows_live_and_test_each_row_once(on_disk, form):
    block = Block(form(X), y)
    here, there = Folds(MemoryRows(block)), Folds(on_disk(block))
    for k in range(5):
        assert np.array_equal(whole(here.test(k)).y, whole(there.test(k)).y)
        assert np.array_equal(whole(there.training(k)).y, y[~np.isin(y, whole(here.test(k)).y)])
    assert sorted(np.concatenate([whole(there.test(k)).y for k in range(5)])) == sorted(y)


def test_every_part_gets_its_share_of_a_rare_class():
    classes = np.arange(203) < 10
    parts = Folds(MemoryRows(Block(X, 1.0 * classes)), stratified=True).parts
    assert np.bincount(parts[classes]).tolist() == [2] * 5
    assert np.ptp(np.bincount(parts)) == 1


def test_rows_of_weight_0_change_nothing():
    counted = np.arange(203) % 3 > 0
    parts = Folds(MemoryRows(Block(X, y, 1.0 * counted))).parts
    assert np.array_equal(parts[counted], Folds(MemoryRows(BLOCK.take(counted))).parts)
    assert (parts[~counted] == -1).all()


def test_groups_stay_whole_in_folds_within_folds(on_disk):
    groups = rng.integers(17, size=203)
    outer = Folds(on_disk(Block(X, 1.0 * groups)), groups=groups)
    for folds in (outer, outer.within(2)):
        for k in range(len(folds)):
            assert not set(whole(folds.test(k)).y) & set(whole(folds.training(k)).y)
    assert np.ptp(np.bincount(outer.parts)) < 15
    assert len(Folds(MemoryRows(BLOCK), groups=groups % 3)) == 3


def test_folds_in_time_fit_all_of_the_past_and_nothing_else(on_disk):
    times = np.sort(rng.integers(40, size=203))[::-1]
    folds = Folds(on_disk(Block(X, 1.0 * times)), times=times)
    assert len(folds) == 5
    for k in range(5):
        assert np.array_equal(whole(folds.training(k)).y, times[times < whole(folds.test(k)).y.min()])


def test_every_model_fits_a_view_as_it_does_the_rows_themselves(on_disk):
    view = Folds(on_disk(BLOCK)).training(1)
    plain, loss = MemoryRows(whole(view)), make_loss("squared")
    lines = [fit_linear(rows, loss, Settings()).model.coefficients for rows in (view, plain)]
    assert np.allclose(*lines)
    assert np.isclose(*(fit_clusters(rows, 2, Settings()).inertia for rows in (view, plain)), rtol=0.02)
    network = fit_network(view, loss, Settings(max_iter=30), (8,), "relu")
    assert np.corrcoef(network.model.raw(X), y)[0, 1] > 0.8
    batches = list(view.batches(50, rng))
    assert sorted(stack(batches).y) == sorted(plain.block.y) and len(batches) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [({"count": 1}, "from 2"), ({"groups": np.zeros(203)}, "2 groups"), ({"times": np.zeros(3)}, "203 rows")],
)
def test_impossible_folds_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        len(Folds(MemoryRows(BLOCK), **options))
