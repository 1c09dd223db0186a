"""Dask arrays and data frames as an estimator's input. They are checked, encoded and predicted where they lie."""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import count, pairwise, zip_longest
from typing import NamedTuple, TypeVar

import dask
import dask.array as da
import numpy as np
from sklearn.utils.validation import check_array, column_or_1d

from downslope.arrays import Array, Matrix, is_dask, is_sparse
from downslope.errors import InputError
from downslope.estimators import checks
from downslope.estimators.class_weights import class_factors, class_totals, weighed
from downslope.estimators.inputs import ClassWeight, TargetKind, Unchecked
from downslope.estimators.loss_columns import side_by_side
from downslope.models.labels import MOST_CLASSES, check_classes, places_among
from downslope.rows import Block
from downslope.rows.cluster import ClusterRows, Later, fetch, keep, later

T = TypeVar("T")

NAMES = ("X", "y", "sample_weight")
#: How the names end of the functions with which Dask's methods deal a frame's rows out to other partitions.
SHUFFLERS = ("shuffle_group", "shuffle_transfer", "merge_transfer")
UNSETTLED = (
    "These rows come from a Dask shuffle (sort_values, set_index, merge and the like), which can order them "
    "differently each time it runs, so {what} wouldn't match row for row. Call frame = frame.persist() first, and "
    "take every column from that."
)


def stand_in(X: Unchecked) -> Matrix:
    """A few made-up rows with X's columns, for the checks that need no values."""
    checks.refuse_other_shapes(X)
    if hasattr(X, "columns"):
        return X._meta_nonempty
    if np.isnan(X.shape[1]):
        raise InputError("Dask doesn't know how many columns X has. Call X.compute_chunk_sizes() first.")
    return np.zeros((1, X.shape[1]), X.dtype)


class Report(NamedTuple):
    """What a worker reports of one partition."""

    lengths: list[int | None]  # of X, y and the weights; None for one that isn't there
    n_values: int = 0
    sparse: bool = False
    has_weight: bool = False
    labels: Array | None = None  # the distinct ones, among rows that have weight
    fault: ValueError | None = None


class Partitions:
    """X, y and the weights on the workers, checked, and cut at the same rows."""

    def __init__(self, X: Unchecked, y: Unchecked, sample_weight: Unchecked, target: TargetKind) -> None:
        self.target = target
        self.n_columns = len(X.columns) if hasattr(X, "columns") else X.shape[1]
        given = [X, y, sample_weight]
        pieces = [_pieces(name, values, X) for name, values in zip(NAMES, given, strict=True)]
        if len({_shuffles(column) for column in pieces if column}) > 1:
            raise InputError(UNSETTLED.format(what="X, y and the weights"))
        self.columns = keep(pieces)
        self.reports = self._examine()
        lengths = [[report.lengths[i] or 0 for report in self.reports[: len(self.columns[i])]] for i in range(3)]
        self.sizes = lengths[0]
        checks.refuse_no_rows(sum(self.sizes))
        misaligned = [i for i in (1, 2) if self.columns[i] and lengths[i] != self.sizes]
        for i in misaligned:
            checks.check_length(NAMES[i], (sum(lengths[i]),), sum(self.sizes))
            self.columns[i] = keep(_recut(self.columns[i], lengths[i], self.sizes))
        if misaligned:
            self.reports = self._examine()
        self._raise_faults()

    @property
    def blocks(self) -> list[Block]:
        return [Block(*parts) for parts in zip_longest(*self.columns)]

    def _examine(self) -> list[Report]:
        return fetch([later(_examine, self.target, 0)(*block[:3]) for block in self.blocks])

    def _raise_faults(self) -> None:
        for number, report in enumerate(self.reports):
            if report.fault is not None:  # only now is it known which row its partition starts at
                again = later(_examine, self.target, sum(self.sizes[:number]))(*self.blocks[number][:3])
                raise fetch([again])[0].fault
        checks.refuse_no_weight(any(report.has_weight for report in self.reports))

    def classes(self) -> Array:
        classes = np.unique(np.concatenate([report.labels for report in self.reports if report.labels is not None]))
        if len(classes) > MOST_CLASSES:
            raise InputError(
                f"The target has over {MOST_CLASSES:,} classes, the limit. For a quantity, use a regression."
            )
        check_classes(classes)
        return classes

    def weigh_classes(self, class_weight: ClassWeight) -> None:
        classes = self.classes()
        totals = np.sum(self.each(partial(_class_totals, classes)), axis=0)
        weigh = later(weighed, classes, class_factors(class_weight, classes, totals))
        self.columns[2] = keep([weigh(block.y, block.weights) for block in self.blocks])
        self.reports = self._examine()
        self._raise_faults()

    def rows(self, classes: Array | None, read: dict[str, Unchecked]) -> ClusterRows:
        """X isn't copied: the rows refer to the very partitions that were checked."""
        encode = later(_floats) if classes is None else later(places_among, classes)
        X, y, weights = self.columns
        encoded = keep([list(map(encode, y)), list(map(later(_floats), weights))])
        blocks = [Block(*parts) for parts in zip_longest(X, *encoded, [], self._beside(read))]
        n_values = sum(report.n_values for report in self.reports)
        return ClusterRows(blocks, self.sizes, self.n_columns, n_values, any(report.sparse for report in self.reports))

    def _beside(self, read: dict[str, Unchecked]) -> list[Later]:
        """The columns that a loss reads, cut like X. They come here to be checked."""
        if any(is_dask(values) and _shuffles(_pieces(name, values, values)) for name, values in read.items()):
            raise InputError(UNSETTLED.format(what="X, y and the loss's columns"))
        here = {name: values.compute() if is_dask(values) else values for name, values in read.items()}
        table = side_by_side(here, sum(self.sizes))
        if table is None:
            return []
        return keep([later(np.copy, own)() for own in np.split(table, np.cumsum(self.sizes)[:-1])])

    def each(self, work: Callable[..., T]) -> list[T]:
        """`work(X, y, weights)` on every partition in which some row has weight."""
        counted = [block for block, report in zip(self.blocks, self.reports, strict=True) if report.has_weight]
        return fetch([later(work)(*block[:3]) for block in counted])


def _pieces(name: str, values: Unchecked, X: Unchecked) -> list[Later]:
    """Where Dask knows the sizes of the chunks, the pieces are cut like X's."""
    if values is None:
        return []
    if name == "sample_weight" and np.isscalar(values):
        return [later(np.full)(piece.shape[0], values) for piece in _pieces("X", X, X)]
    if not is_dask(values):
        values = np.asarray(checks.on_host(name, values))
        values = da.from_array(values, chunks=-1, name=False)
    if name != "X" and not (values.ndim == 1 or (name == "y" and values.shape[1:] == (1,))):
        raise InputError(f"{name} must be 1D, with one value for each row of X, but it has {values.ndim} dimensions.")
    if isinstance(values, da.Array):
        same_rows = isinstance(X, da.Array) and values.shape[0] == X.shape[0]  # unknown sizes are NaN, and never equal
        chunks = {0: X.chunks[0]} if same_rows else {}
        if values.ndim > 1:
            chunks[1] = -1
        values = values.rechunk(chunks)
    # Optimised apart, X and y of one frame would each run its shuffles, and could end with their rows in two orders.
    pieces = values.to_delayed(optimize_graph=False)
    pieces = pieces.ravel().tolist() if isinstance(pieces, np.ndarray) else pieces
    return list(map(later(_matrix) if name == "X" else later(_vector, name), pieces))


def _shuffles(pieces: list[Later]) -> frozenset[Hashable]:
    """The keys of the tasks that would shuffle rows on the way to these pieces. A persisted frame has none."""
    graph = dask.delayed(pieces).dask

    def function_name(task: object) -> str:
        return getattr(task[0] if type(task) is tuple and task else getattr(task, "func", None), "__name__", "")

    return frozenset(key for key, task in graph.items() if function_name(task).endswith(SHUFFLERS))


def refuse_unsettled_order(X: Unchecked) -> None:
    """An answer for each row is of use only if the rows come in the same order whenever they are asked for."""
    if _shuffles(_pieces("X", X, X)):
        raise InputError(UNSETTLED.format(what="the answers and the frame"))


def _matrix(piece: Unchecked) -> Matrix:
    piece = checks.unmasked("X", piece, " of a partition")
    return checks.plain_matrix(check_array(piece, "csr", ensure_all_finite=False, ensure_min_samples=0))


def _vector(name: str, piece: Unchecked) -> Array:
    piece = checks.unmasked(name, piece, " of a partition")
    return column_or_1d(piece) if len(piece) else np.asarray(piece).ravel()


def _class_totals(classes: Array, X: Matrix, y: Array, weights: Array | None) -> Array:
    return class_totals(classes, y, weights)


def _floats(values: Array) -> Array:
    return values.astype(float, copy=False)


def _examine(target: TargetKind, first_row: int, X: Matrix, y: Array | None, weights: Array | None) -> Report:
    """A fault is returned: raising it would fill the worker's log."""
    lengths = [None if part is None else part.shape[0] for part in (X, y, weights)]
    if X is None or not lengths[0] or len(set(lengths) - {None}) > 1:
        return Report(lengths)
    try:
        counted = np.full(lengths[0], True) if weights is None else checks.non_negative_weights(weights, first_row) > 0
        labels = None
        if y is not None and target == "classes":
            labels = np.unique(checks.checked_labels(y, first_row)[counted])[: MOST_CLASSES + 1]
        elif y is not None:
            checks.finite_numbers("y", y, first_row)
    except ValueError as fault:
        return Report(lengths, fault=fault)
    return Report(lengths, X.nnz if is_sparse(X) else X.size, is_sparse(X), bool(counted.any()), labels)


def _recut(pieces: list[Later], lengths: list[int], wanted: list[int]) -> list[Later]:
    """The same values in pieces of the `wanted` lengths."""
    starts = np.cumsum([0, *lengths]).tolist()
    recut = []
    for first, last in pairwise(np.cumsum([0, *wanted]).tolist()):
        overlapping = range(int(np.searchsorted(starts, first, "right")) - 1, int(np.searchsorted(starts, last)))
        parts = [pieces[i][max(first - starts[i], 0) : last - starts[i]] for i in overlapping if lengths[i]]
        recut.append(later(np.concatenate)(parts) if parts else pieces[0][:0])
    return recut


def lazily(method: Callable[[Matrix], Array], X: Unchecked, n_columns: int) -> da.Array:
    """A Dask array of `method` on every row of X, which is worked out only when it is asked for."""
    refuse_unsettled_order(X)
    nothing = method(np.zeros((1, n_columns)))[:0]
    work = partial(_on_piece, method, nothing)
    sizes = (np.nan,) * X.npartitions if hasattr(X, "columns") else X.chunks[0]
    shapes = [(size, *nothing.shape[1:]) for size in sizes]
    results = zip(map(later(work), _pieces("X", X, X), count()), shapes, strict=True)
    return da.concatenate([da.from_delayed(result, shape, meta=nothing) for result, shape in results])


def _on_piece(method: Callable[[Matrix], Array], nothing: Array, X: Matrix, number: int) -> Array:
    try:
        return method(X) if X.shape[0] else nothing
    except InputError as error:
        raise InputError(f"In partition {number} of the Dask collection: {error}") from None
