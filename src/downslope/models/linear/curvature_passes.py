"""What the curvature needs from a block of rows. With z a shifted row and then 1, the Hessian is the sum of h z zᵀ."""

from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array, Matrix, beside, is_sparse, namespace, to_numpy
from downslope.costs import KinkedLoss, Loss, Softmax
from downslope.models.columns import Columns, describe_block, piece_rows
from downslope.models.linear.passes import (
    Line,
    apply,
    apply_transposed,
    in_kernels,
    predicted,
    predictions,
    rows_at_once,
    shifted,
    weighted,
)
from downslope.rows import Block, add_up, stack

MOST_KERNEL_COLUMNS = 150  # past these, BLAS multiplies faster


class Curved(NamedTuple):
    Z: Matrix  # shifted rows
    h: Array  # (rows, outputs): the loss's weighted curvature
    coupling: Array | None  # for softmax, c such that two different outputs have curvature -c_k c_l
    tally: Array  # how many rows are curved, their share of the smoothing gap, and the kinks' part in that


class Bending(NamedTuple):
    """Where to measure the loss's curvature. With no loss, each row has curvature 1: the shape of the data alone."""

    line: Line
    loss: Loss | None
    columns: Array | None = None  # those wanted; None is all
    coupled: bool = False  # whether to take softmax's outputs together
    fading: Array | None = None  # a row's curvature is divided by 1 + sum(fading z²), to count far-out rows for less
    compiled: bool = False

    def pieces(self, block: Block, least_rows: int = 0) -> Iterator[Curved]:
        for piece in block.split(max(2 * piece_rows(block), least_rows)):
            Z, xp, coupling = shifted(piece.X, self.line.shift), namespace(piece.y), None
            p: Any = None if self.loss is None else predictions(piece, Z, self.line.table)
            h, tally = self.curvatures(piece, p)
            if self.fading is not None:
                h = h / (1 + (Z * Z) @ beside(Z, self.fading))[:, None]
            if self.coupled and isinstance(self.loss, Softmax):
                coupling = self.loss.predict(p) * xp.sqrt(weighted(piece, xp.ones_like(piece.y)))[:, None]
            yield Curved(Z if self.columns is None else Z[:, beside(Z, self.columns)], h, coupling, tally)

    def curvatures(self, piece: Block, p: Any) -> tuple[Array, Array]:
        """The `h` and `tally` of rows with these predictions."""
        h = beside(piece.y, np.ones(len(piece.y))) if self.loss is None else self.loss.curvature(piece.y, p)
        tally = _tally(piece, self.loss, p, h) if isinstance(self.loss, KinkedLoss) else np.array([len(h), 0.0, 0.0])
        h = weighted(piece, h)
        return h[:, None] if h.ndim == 1 else h, tally

    def in_place(self, block: Block) -> Iterator[tuple[Block, Array, Array]]:
        """Pieces as they are, with their `h` and `tally`, for work that needs no shifted copy."""
        for piece in block.split(rows_at_once(block, self.line, self.compiled)):
            p = None if self.loss is None else predicted(piece, self.line, self.compiled)
            yield piece, *self.curvatures(piece, p)


def _tally(piece: Block, loss: KinkedLoss, p: Array, h: Array) -> Array:
    """Smoothing moves the lowest cost by at most half of L(p - width) + L(p + width) - 2 L(p), summed over rows.

    For a smooth loss that equals h width², and how far it is from doing so shows whether there are kinks.
    """
    xp = namespace(p)
    near = piece._replace(X=None)
    if loss.convex:  # a row with no curvature then adds nothing
        curved = xp.nonzero(h != 0 if h.ndim == 1 else xp.any(h != 0, axis=1))[0]
        near, p, h = near.take(curved), p[curved], h[curved]
    bend = loss.value(near.y, p - loss.width) + loss.value(near.y, p + loss.width) - 2 * loss.value(near.y, p)
    rough = bend - (h if h.ndim == 1 else xp.sum(h, axis=1)) * loss.width**2
    halves = [float(weighted(near, abs(part)).sum()) / 2 for part in (bend, rough)]
    return np.array([float(xp.count_nonzero(weighted(near, h))) / loss.outputs, *halves])


def _only_curved(Z: Matrix, h: Array) -> tuple[Matrix, Array]:
    """Near a kink, few rows have any curvature."""
    curved = namespace(h).nonzero(h != 0)[0]
    return (Z[curved], h[curved]) if len(curved) < 0.8 * len(h) else (Z, h)


def _times_rows(Z: Matrix, factors: Array) -> Matrix:
    if is_sparse(Z):
        return type(Z)((Z.data * np.repeat(factors, np.diff(Z.indptr)), Z.indices, Z.indptr), Z.shape)
    return Z * factors[:, None]


def products(left: Matrix, right: Matrix) -> Array:
    """leftᵀ right, as a NumPy array."""
    result = left.T @ right
    if not is_sparse(result):
        return to_numpy(result)
    entries, table = result.tocoo(), np.zeros(result.shape)
    table[entries.row, entries.col] = entries.data
    return table


def _gram(Z: Matrix, h: Array) -> Array:
    Z, h = _only_curved(Z, h)
    xp, gram = namespace(h), np.empty((Z.shape[1] + 1,) * 2)
    if xp.any(h < 0):
        gram[:-1, :-1] = products(_times_rows(Z, h), Z)
    else:
        rooted = _times_rows(Z, xp.sqrt(h))
        gram[:-1, :-1] = products(rooted, rooted)  # a matrix with itself costs half as much
    gram[-1] = gram[:, -1] = apply_transposed(Z, h)[0]
    return gram


def _coupled_gram(Z: Matrix, h: Array, coupling: Array) -> Array:
    xp, outputs, size = namespace(h), h.shape[1], Z.shape[1] + 1
    if is_sparse(Z):
        from scipy.sparse import hstack

        with_one = hstack([Z, np.ones((len(h), 1))], format="csr")
        spread_out = hstack([_times_rows(with_one, coupling[:, k]) for k in range(outputs)], format="csr")
    else:
        with_one = xp.concat([Z, xp.ones_like(h[:, :1])], axis=1)
        spread_out = xp.reshape(coupling.T[:, None, :] * with_one.T[None, :, :], (outputs * size, -1)).T
    gram = -products(spread_out, spread_out)
    for k in range(outputs):
        gram[k * size : (k + 1) * size, k * size : (k + 1) * size] = _gram(Z, h[:, k])
    return gram


def hessians(block: Block, bending: Bending) -> tuple[Any, ...]:
    """A Hessian for each output, or one for all if they are coupled; and how many rows have any curvature."""

    def of_piece(piece: Curved) -> tuple[Array, Array]:
        Z, h, coupling, tally = piece
        grams = [_gram(Z, h[:, k]) for k in range(h.shape[1])] if coupling is None else [_coupled_gram(Z, h, coupling)]
        return np.array(grams), tally

    def by_kernel(piece: Block, h: Array, tally: Array) -> tuple[Array, Array]:
        from downslope.models.linear.gram_kernel import gram

        return np.array([gram(piece.X, bending.line.shift, line, bending.fading) for line in h.T]), tally

    size = block.X.shape[1] if bending.columns is None else len(bending.columns)
    suits_kernel = bending.columns is None and size <= MOST_KERNEL_COLUMNS and not bending.coupled
    with np.errstate(all="ignore"):
        if suits_kernel and in_kernels(block, bending.compiled):
            return add_up(starmap(by_kernel, bending.in_place(block)))
        return add_up(map(of_piece, bending.pieces(block, least_rows=2 * size)))


def hessian_products(block: Block, bending: Bending, outputs: range, tables: Array) -> tuple[Any, ...]:
    """H V and Vᵀ H V for directions V, given as tables of shape (outputs, directions, columns + 1).

    Predicting along V first keeps the digits that forming H loses in a nearly flat direction.
    """

    def of_piece(piece: Curved) -> tuple[Array, Array]:
        Z, h, coupling, _ = piece
        moves = [namespace(h).reshape(apply(Z, table), (len(h), -1)) for table in tables]
        forces = [h[:, k, None] * move for k, move in zip(outputs, moves, strict=True)]
        if coupling is not None:
            shares = [coupling[:, k, None] * move for k, move in zip(outputs, moves, strict=True)]
            everyone = sum(shares)
            forces = [forces[k] - coupling[:, k, None] * (everyone - shares[k]) for k in outputs]
        energy = sum(move.T @ force for move, force in zip(moves, forces, strict=True))
        return np.array([apply_transposed(Z, force) for force in forces]), to_numpy(energy)

    with np.errstate(all="ignore"):
        return add_up(map(of_piece, bending.pieces(block)))


def curved_columns(block: Block, bending: Bending, compiled: bool) -> tuple[list[Columns], Array]:
    """For each output, the columns' statistics when rows are weighted by their curvature."""
    with np.errstate(all="ignore"):
        parts = [(abs(to_numpy(piece.h)), piece.tally) for piece in bending._replace(columns=None).pieces(block)]
    h = np.concatenate([h for h, _ in parts])
    described = [describe_block(Block(block.X, weights=h[:, k]), compiled) for k in range(h.shape[1])]
    return described, np.sum([tally for _, tally in parts], axis=0)


def curved_rows(block: Block, bending: Bending) -> tuple[list[Block], Array]:
    """For each output, the shifted rows that have curvature, with that as their weight."""

    def of_piece(piece: Curved) -> list[Block]:
        kept = (_only_curved(piece.Z, abs(piece.h[:, k])) for k in range(piece.h.shape[1]))
        return [Block(to_numpy(Z), weights=to_numpy(h)) for Z, h in kept]

    with np.errstate(all="ignore"):
        return join_curved((of_piece(piece), piece.tally) for piece in bending.pieces(block))


def join_curved(parts: Iterable[tuple[list[Block], Array]]) -> tuple[list[Block], Array]:
    blocks, tallies = zip(*parts, strict=True)
    return [stack(list(of_output)) for of_output in zip(*blocks, strict=True)], np.sum(tallies, axis=0)


def farthest_move(block: Block, bending: Bending, step: Array) -> float:
    """The most that a step changes the prediction of any row that has curvature."""
    xp, farthest = namespace(block.y), 0.0
    with np.errstate(all="ignore"):
        for piece, h, _ in bending.in_place(block):
            moves = predicted(Block(piece.X), Line(step, bending.line.shift), bending.compiled)
            farthest = max(farthest, float(xp.max(xp.where(h != 0, abs(xp.reshape(moves, (len(h), -1))), 0.0))))
    return farthest
