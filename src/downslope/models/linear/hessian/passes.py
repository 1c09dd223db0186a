"""What the curvature needs from a block of rows. With z a shifted row and then 1, the Hessian is the sum of h z zᵀ."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array, Matrix, beside, is_sparse, is_tensor, namespace, to_numpy
from downslope.costs import Loss
from downslope.costs.class_losses import is_class
from downslope.jit.twins import kernel_or_twin
from downslope.models.columns import Columns, describe_block, piece_rows
from downslope.models.linear import policy
from downslope.models.linear.data.partition import Partition
from downslope.models.linear.hessian.arrow import Arrow
from downslope.models.linear.hessian.coded import block_of_each_row, coded_gram
from downslope.models.linear.hessian.factoring import SMALLEST
from downslope.models.linear.passes import (
    MOST_PREDICTIONS,
    Evaluated,
    LinearPredictor,
    apply,
    apply_transposed,
    predicted,
    predictions,
    rows_at_once,
    weighted,
)
from downslope.models.linear.pieces import shifted
from downslope.rows import Block, add_up
from downslope.rows.coded import Coded, Implicit, is_coded, level_sums

MOST_NARROW_COLUMNS = 12  # with so few, the products cost less than taking each row's root would save


class Curved(NamedTuple):
    Z: Matrix  # shifted rows
    h: Array  # (rows, outputs): the loss's weighted curvature
    coupling: Array | None  # for softmax, c such that two different outputs have curvature -c_k c_l
    tally: Array  # how many rows are curved, and the sum of their curvatures, before any damping


class HessianWeights(NamedTuple):
    """Each row's weight h in the Hessian: the loss's curvature on this line. With no loss, 1: the Gram matrix."""

    line: LinearPredictor
    loss: Loss | None
    #: Damping. Each row gets |slope| / radius more curvature, so that on its own it would move no farther than this.
    radius: float = np.inf
    #: And, in proportion, the curvature of the kinks that lie beyond the smoothing's width but within this.
    foresight: float = 0.0
    columns: Array | None = None  # those wanted; None is all
    coupled: bool = False  # whether to take softmax's outputs together
    downweighting: Array | None = (
        None  # a row's curvature is divided by 1 + sum(downweighting z²), to count far-out rows for less
    )
    expected: bool = False  # whether to take Fisher's information in place of the curvature
    compiled: bool = False
    eliminated: Partition | None = None  # of a coded X's columns, for the Hessian as an `Arrow`

    @property
    def outputs_together(self) -> int:
        """How many share one Hessian."""
        return len(self.line.table) if self.coupled else 1

    def pieces(self, block: Block, least_rows: int = 0) -> Iterator[Curved]:
        most = min(2 * piece_rows(block), rows_at_once(block, self.line, compiled=False))
        for piece in block.split(max(most, least_rows)):
            Z = shifted(piece.X, self.line.shift, self.compiled)
            p: Any = None if self.loss is None else predictions(piece, Z, self.line.table)
            yield self.curved(piece, Z, p)

    def curved(self, piece: Block, Z: Matrix, p: Array, slopes: Array | None = None) -> Curved:
        h, tally = self.curvatures(piece, p, slopes)
        if self.downweighting is not None:
            h = h / (1 + (Z * Z) @ beside(Z, self.downweighting))[:, None]
        return Curved(Z if self.columns is None else Z[:, beside(Z, self.columns)], h, self.coupling(piece, p), tally)

    def in_place(self, block: Block) -> Iterator[tuple[Block, Array, Array]]:
        """Pieces as they are, with their `h` and `tally`, for work that needs no shifted copy."""
        for piece in block.split(rows_at_once(block, self.line, self.compiled)):
            p = None if self.loss is None else predicted(piece, self.line, self.compiled)
            yield piece, *self.curvatures(piece, p)

    def curvatures(self, piece: Block, p: Any, slopes: Array | None = None) -> tuple[Array, Array]:
        """The `h` and `tally` of rows with these predictions, and these slopes if they are known."""
        xp = namespace(piece.y)
        if self.loss is None:
            return (xp.ones_like(piece.y) if piece.weights is None else piece.weights)[:, None], np.zeros(2)
        if self.expected:
            h = self.loss.information(piece.y, p)
        elif slopes is None:
            h = self.loss.curvature(piece.y, p)
        else:
            h = self.loss.curvature_beside(piece.y, p, slopes)
        h = weighted(piece, h)
        tally = np.array([float(xp.count_nonzero(h)) / self.loss.outputs, float(abs(h).sum())])
        if self.coupled:
            h = weighted(piece, self._coupling(piece, p)[0])
        elif self.radius < np.inf:
            damping = abs(self.loss.slope(piece.y, p) if slopes is None else slopes)
            if self.foresight:
                damping = damping + self.foresight * self.loss.curvature_nearby(piece.y, p, self.foresight)
            h = h + weighted(piece, damping / self.radius)
        return h[:, None] if h.ndim == 1 else h, tally

    def coupling(self, piece: Block, p: Array) -> Array | None:
        """Of rows with these predictions, each times the root of its weight. None unless the outputs are coupled."""
        if not self.coupled or self.loss is None:
            return None
        xp = namespace(piece.y)
        return self._coupling(piece, p)[1] * xp.sqrt(weighted(piece, xp.ones_like(piece.y)))[:, None]

    def changes(self, step: Array, piece: Block, Z: Matrix) -> tuple[Array, Array]:
        """How each row's slope changes under this curvature, and its prediction, for a step given as a table."""
        assert self.loss is not None
        move = apply(Z, step)
        if self.loss.quadratic and self.radius == np.inf:  # its curvature is the same at any prediction
            return self.loss.curvature(piece.y, move) * move, move
        p = predictions(piece, Z, self.line.table)
        if not self.coupled:
            h = self.curvatures(piece._replace(weights=None), p)[0]
            return h[:, 0] * move if move.ndim == 1 else h * move, move
        h, coupling = self._coupling(piece, p)
        return h * move - coupling * _of_other_classes(coupling * move, p), move

    def _coupling(self, piece: Block, p: Array) -> tuple[Array, Array]:
        """Softmax's `h` and `coupling`. Damping adds to its probabilities, so that still only differences count."""
        assert self.loss is not None
        xp, chances = namespace(p), self.loss.predict(p)
        chances = chances + abs(chances - is_class(piece.y, p)) / self.radius
        total = xp.sum(chances, axis=1, keepdims=True)
        return chances * _of_other_classes(chances, p) / total, chances / xp.sqrt(total)


def _of_other_classes(values: Array, p: Array) -> Array:
    """For each class, the sum of the others' values. The likeliest's is kept apart: it would round the rest away."""
    xp = namespace(p)
    likeliest = xp.argmax(p, axis=1, keepdims=True) == xp.arange(p.shape[1], device=p.device)
    of_rest = xp.sum(xp.where(likeliest, 0.0, values), axis=1, keepdims=True)
    return xp.where(likeliest, of_rest, xp.sum(values, axis=1, keepdims=True) - values)


def intercept_inverse(h: Array, coupling: Array | None) -> Array:
    """The inverse of the Hessian among the intercepts, from the rows' `h` and `coupling`."""
    totals = h.sum(axis=0)
    if coupling is None:
        return np.diag(np.divide(1.0, totals, out=np.zeros(len(totals)), where=totals > SMALLEST))
    totals = totals + SMALLEST
    hessian = -coupling.T @ coupling
    np.fill_diagonal(hessian, totals * (1 + 1e-14))
    pin = np.outer(totals, totals / totals.sum())  # adding the same to every class changes nothing
    return np.linalg.inv(hessian + pin)


def _only_curved(Z: Matrix, h: Array) -> tuple[Matrix, Array]:
    curved = namespace(h).nonzero(h != 0)[0]
    return (Z[curved], h[curved]) if len(curved) < 0.8 * len(h) else (Z, h)


def times_rows(Z: Matrix, factors: Array) -> Matrix:
    if is_sparse(Z):
        return type(Z)((Z.data * np.repeat(factors, np.diff(Z.indptr)), Z.indices, Z.indptr), Z.shape)
    return Z * factors[:, None]


def products(left: Matrix, right: Matrix) -> Array:
    """leftᵀ right, as a NumPy array."""
    result = left.T @ right
    return result.toarray() if is_sparse(result) else to_numpy(result)


def weighted_gram(Z: Matrix, h: Array, compiled: bool = False) -> Array:
    """The sum of h z zᵀ."""
    if isinstance(Z, Implicit):
        return Z.gram(h)
    if is_coded(Z):
        return coded_gram(Z, h, Partition.all_border(Z.shape[1] + 1)).border
    if compiled and is_sparse(Z):
        from downslope.models.linear.kernels.gram import gram as by_kernel

        return kernel_or_twin(lambda: by_kernel(Z, None, h, None), lambda: weighted_gram(Z, h))
    xp = namespace(h)
    if Z.shape[1] > MOST_NARROW_COLUMNS:  # a matrix with itself costs half as much
        if len(h) and h[0] == 1 and xp.all(h == 1):
            return _bordered(products(Z, Z), Z, h)
        Z, h = _only_curved(Z, h)
        if not xp.any(h < 0):
            rooted = times_rows(Z, xp.sqrt(h))
            return _bordered(products(rooted, rooted), Z, h)
    return _bordered(products(times_rows(Z, h), Z), Z, h)


def _bordered(among_columns: Array, Z: Matrix, h: Array) -> Array:
    """With the intercept's line and column."""
    gram = np.empty((Z.shape[1] + 1,) * 2)
    gram[:-1, :-1] = among_columns
    gram[-1, :-1] = gram[:-1, -1] = to_numpy(h @ Z)
    gram[-1, -1] = float(h.sum())
    return gram


def weighted_grams(Z: Matrix, h: Array, compiled: bool) -> Array:
    """A `weighted_gram` for each column of h. On few rows, one product for all saves the calls."""
    if h.shape[1] == 1:
        return weighted_gram(Z, h[:, 0], compiled)[None]
    if not isinstance(Z, np.ndarray) or Z.size * h.shape[1] > MOST_PREDICTIONS:
        return np.array([weighted_gram(Z, h[:, k], compiled) for k in range(h.shape[1])])
    with_one = np.vstack([Z.T, np.ones(len(Z))])
    return (h.T[:, None] * with_one) @ with_one.T


def _coupled_arrow(Z: Coded, h: Array, coupling: Array, partition: Partition) -> Arrow:
    outputs = range(h.shape[1])
    pairs = {(k, k): coded_gram(Z, np.ascontiguousarray(h[:, k]), partition) for k in outputs}
    for k, other in combinations(outputs, 2):
        pairs[k, other] = pairs[other, k] = coded_gram(Z, -coupling[:, k] * coupling[:, other], partition)
    return Arrow.of_outputs([[pairs[k, other] for other in outputs] for k in outputs])


def _coded_hessians(block: Block, weighting: HessianWeights) -> tuple[Array, Array]:
    """Of the whole block at once, since each piece's sums would be as large as its own."""
    Z, partition = shifted(block.X, weighting.line.shift, weighting.compiled), weighting.eliminated
    if partition and weighting.coupled:
        p = predictions(block, Z, weighting.line.table)
        (h, tally), coupling = weighting.curvatures(block, p), weighting.coupling(block, p)
        assert coupling is not None
        return np.fromiter([_coupled_arrow(Z, h, coupling, partition)], object), tally
    h, tally = row_curvatures(block, weighting)
    lines = np.ascontiguousarray(h.T)
    if partition:
        return np.fromiter((coded_gram(Z, line, partition) for line in lines), object), tally
    return np.array([weighted_gram(Z, line) for line in lines]), tally


def _coupled_gram(Z: Matrix, h: Array, coupling: Array, compiled: bool) -> Array:
    xp, outputs, size = namespace(h), h.shape[1], Z.shape[1] + 1
    if is_sparse(Z) or is_coded(Z):
        gram = np.empty((outputs, size, outputs, size))
        for k, other in combinations(range(outputs), 2):
            gram[k, :, other] = gram[other, :, k] = -weighted_gram(Z, coupling[:, k] * coupling[:, other], compiled)
    else:
        with_one = xp.concat([Z, xp.ones_like(h[:, :1])], axis=1)
        spread_out = xp.reshape(coupling.T[:, None, :] * with_one.T[None, :, :], (outputs * size, -1)).T
        gram = -products(spread_out, spread_out).reshape(outputs, size, outputs, size)
    for k, own in enumerate(weighted_grams(Z, h, compiled)):
        gram[k, :, k] = own
    return gram.reshape(outputs * size, -1)


def hessians(block: Block, weighting: HessianWeights) -> tuple[Any, ...]:
    """A Hessian for each output, or one for all if they are coupled; and the tally."""

    def by_kernel(piece: Block, h: Array, tally: Array) -> tuple[Array, Array]:
        from downslope.models.linear.kernels.gram import gram

        return np.array([gram(piece.X, weighting.line.shift, line, weighting.downweighting) for line in h.T]), tally

    size = block.X.shape[1] if weighting.columns is None else len(weighting.columns)
    in_place = weighting.compiled and weighting.columns is None and not weighting.coupled and not is_tensor(block.X)
    with np.errstate(all="ignore"):
        if weighting.eliminated or (is_coded(block.X) and weighting.columns is None and not weighting.coupled):
            return _coded_hessians(block, weighting)
        if in_place and (size <= policy.MOST_KERNEL_COLUMNS or is_sparse(block.X)):
            return kernel_or_twin(
                lambda: add_up(by_kernel(*piece) for piece in weighting.in_place(block)),
                lambda: hessians(block, weighting._replace(compiled=False)),
            )
        pieces = weighting.pieces(block, least_rows=2 * size)
        return add_up(_of_piece(piece, weighting.compiled) for piece in pieces)


def hessians_along(weighting: HessianWeights, block: Block, known: Evaluated | None) -> tuple[Any, ...]:
    """The same within a gradient's pass, whose predictions and slopes it shares."""
    if known is None or weighting.eliminated:
        return hessians(block, weighting)
    return _of_piece(weighting.curved(block, *known), weighting.compiled)


def _of_piece(piece: Curved, compiled: bool) -> tuple[Array, Array]:
    Z, h, coupling, tally = piece
    if coupling is not None:
        return _coupled_gram(Z, h, coupling, compiled)[None], tally
    return weighted_grams(Z, h, compiled), tally


def hessian_products(
    block: Block, weighting: HessianWeights, outputs: range, tables: Array, by_block: bool = False
) -> tuple[Array, ...]:
    """H V and Vᵀ H V for directions V, given as tables of shape (outputs, directions, columns + 1).

    Predicting along V first keeps the digits that forming H loses in a nearly flat direction. `by_block` gives a stack
    of Vᵀ H V, each from the rows of one eliminated block.
    """

    def of_piece(piece: Curved) -> tuple[Array, Array]:
        Z, h, coupling, _ = piece
        moves = [namespace(h).reshape(apply(Z, table), (len(h), -1)) for table in tables]
        slope_changes = [h[:, k, None] * move for k, move in zip(outputs, moves, strict=True)]
        if coupling is not None:
            shares = [coupling[:, k, None] * move for k, move in zip(outputs, moves, strict=True)]
            everyone = sum(shares)
            slope_changes = [slope_changes[k] - coupling[:, k, None] * (everyone - shares[k]) for k in outputs]
        inner = partial(_inner_by_block, Z, weighting.eliminated) if by_block else products
        form = sum(inner(move, change) for move, change in zip(moves, slope_changes, strict=True))
        return np.array([apply_transposed(Z, change) for change in slope_changes]), np.asarray(form)

    few_enough = block.split(max(1_000, 2_000_000 // (tables.shape[0] * tables.shape[1])))  # moves to hold at once
    with np.errstate(all="ignore"):
        return add_up(of_piece(piece) for part in few_enough for piece in weighting.pieces(part))


def _inner_by_block(Z: Coded, partition: Partition | None, left: Array, right: Array) -> Array:
    assert partition is not None
    codes, n_blocks = block_of_each_row(Z, partition).astype(np.intp), len(partition.places)
    return np.transpose([[level_sums(codes, one * other, n_blocks) for one in left.T] for other in right.T])


def row_curvatures(block: Block, weighting: HessianWeights) -> tuple[Array, Array]:
    """Each row's `h`, and the tally."""
    with np.errstate(all="ignore"):
        _, h, tallies = zip(*weighting.in_place(block), strict=True)
    return np.concatenate([to_numpy(part) for part in h]), np.sum(tallies, axis=0)


def curved_columns(block: Block, weighting: HessianWeights) -> tuple[list[Columns], Array]:
    """For each output, the columns' statistics when rows are weighted by their curvature; and the tally."""
    h, tally = row_curvatures(block, weighting)
    return [describe_block(Block(block.X, weights=abs(line)), weighting.compiled) for line in h.T], tally
