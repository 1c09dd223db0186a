"""Inverting a curvature matrix, whatever the columns' scales and however nearly they repeat each other."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array, is_all
from downslope.models.linear import policy
from downslope.models.linear.hessian.arrow import times_blocks
from downslope.rows.threads import single_threaded_blas

#: Once the diagonal is scaled to 1, a direction flatter than this is measured again from the rows.
NEARLY_FLAT = 1e-9
#: What is then left of a direction that is exactly flat.
FLAT = 1e-25
#: A curvature below this is no rounding of a positive one.
NEGATIVE = -1e-4
#: Stands in for a curvature of zero, so that it can be divided by.
SMALLEST = 1e-290
MOST_INVERTED_WHOLE = 32  # columns of a triangle

Remeasure = Callable[[Array], tuple[Array, Array]]  # directions V, as columns -> H V and Vᵀ H V


class Inverse(NamedTuple):
    """H⁻¹ = root rootᵀ. In the coordinates of root's columns, every direction curves alike."""

    root: Array
    flat: Array  # which of those columns have no curvature that rounding doesn't explain
    negative_curvature: Array | None = None  # a direction of negative curvature, if there is one

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(~self.flat))

    @property
    def flat_directions(self) -> Array:
        return self.root[:, self.flat]

    @property
    def curved_root(self) -> Array:
        return self.root[:, ~self.flat]

    def over(self, factor: float) -> "Inverse":
        """That of the matrix times a factor above 0."""
        return Inverse(self.root / factor**0.5, self.flat, self.negative_curvature)

    def solve(self, vector: Array) -> Array:
        """With no step along a flat direction."""
        return self.root.dot(vector.dot(self.root) * ~self.flat)


class BlockInverse(NamedTuple):
    """The same for a stack of matrices. Columns of zeros fill up `roots` and `flat_directions`."""

    roots: Array  # of the curved directions alone
    flat_directions: Array  # orthonormal, once the diagonal is scaled to 1
    rank: int
    nearly_singular: bool = False  # whether some direction is nearly flat, but not quite
    negative_curvature: Array | None = None

    def solve(self, stack: Array) -> Array:
        return times_blocks(self.roots, times_blocks(self.roots.mT, stack))


def invert(
    hessian: Array, remeasure: Remeasure | None, noise: Array | None = None, diagonal: Array | None = None
) -> Inverse:
    """`noise` is the share of each column's curvature that the rounding of its own values could explain.

    `diagonal` is what the matrix's was before anything was subtracted from it.
    """
    diagonal = hessian.diagonal() if diagonal is None else diagonal
    if is_all(diagonal > SMALLEST):
        try:
            root = invert_triangle(np.linalg.cholesky(hessian)).T
        except np.linalg.LinAlgError:
            pass
        else:
            # Once the diagonal is 1, the inverse's trace is at least 1 / the least curvature.
            trace = diagonal.dot(np.vecdot(root, root))
            if trace * NEARLY_FLAT < 1 and (noise is None or is_all(trace * noise < 1)):
                return Inverse(root, np.zeros(len(root), bool))
    scale = _equilibration(diagonal)
    curvatures, directions = _eigenpairs(hessian * scale * scale[:, None], scale, remeasure)
    floor = FLAT if noise is None else FLAT + directions.T**2 @ noise
    root = scale[:, None] * directions / np.sqrt(np.maximum(abs(curvatures), floor))
    negative_curvature = root[:, curvatures.argmin()] if curvatures.min() < NEGATIVE else None
    return Inverse(root, abs(curvatures) <= floor, negative_curvature)


def invert_blocks(blocks: Array, moving: Array, remeasure: Remeasure | None) -> BlockInverse:
    """Each among its `moving` places. `remeasure` takes and gives stacks."""
    scale = _equilibration(np.linalg.diagonal(blocks)) * moving
    equilibrated = blocks * scale[:, None] * scale[..., None] + ~moving[:, None] * np.eye(moving.shape[1])
    roots = _inverse_choleskys(equilibrated)
    doubtful = ~(np.einsum("nij,nij->n", roots, roots) * NEARLY_FLAT < 1)
    if not doubtful.any():
        return BlockInverse(scale[..., None] * roots, roots[..., :0], int(moving.sum()))

    def of_doubtful(directions: Array) -> tuple[Array, Array]:
        assert remeasure is not None
        of_all = np.zeros((len(blocks), *directions.shape[1:]))
        of_all[doubtful] = directions
        images, forms = remeasure(of_all)
        return images[doubtful], forms[doubtful]

    curvatures, directions = _eigenpairs(equilibrated[doubtful], scale[doubtful], of_doubtful if remeasure else None)
    flat = abs(curvatures) <= FLAT
    roots[doubtful] = directions * (~flat / np.sqrt(np.maximum(abs(curvatures), FLAT)))[:, None]
    roots *= scale[..., None]
    flat_directions, negative_curvature = np.zeros_like(roots), None
    flat_directions[doubtful] = directions * flat[:, None] * moving[doubtful, :, None]
    if curvatures.min() < NEGATIVE:
        steepest, column = np.unravel_index(curvatures.argmin(), curvatures.shape)
        block, negative_curvature = np.flatnonzero(doubtful)[steepest], np.zeros(moving.shape)
        negative_curvature[block] = roots[block, :, column]
    nearly_singular = bool((abs(curvatures[~flat]) < NEARLY_FLAT).any())
    return BlockInverse(roots, flat_directions, int(moving.sum() - flat.sum()), nearly_singular, negative_curvature)


def _equilibration(diagonal: Array) -> Array:
    """What scales the diagonal to 1."""
    sizes = abs(diagonal)
    sizes[~(sizes > SMALLEST)] = 1.0
    return 1 / np.sqrt(sizes)


def _eigenpairs(equilibrated: Array, scale: Array, remeasure: Remeasure | None) -> tuple[Array, Array]:
    """Of a matrix or a stack. Rounding swamps the smallest, so Rayleigh and Ritz's method finds those from the rows."""
    values, vectors = np.linalg.eigh(equilibrated)
    order = np.argsort(abs(values), axis=-1)
    values, vectors = np.take_along_axis(values, order, -1), np.take_along_axis(vectors, order[..., None, :], -1)
    small = abs(values) < NEARLY_FLAT
    count = int(small.sum(axis=-1).max())
    if remeasure is None or not count:
        return values, vectors
    picked = small[..., :count]
    trial = vectors[..., :count] * picked[..., None, :]
    images, form = remeasure(scale[..., None] * trial)
    overlap = vectors.mT @ (scale[..., None] * images)
    correction = overlap / np.where(small, np.inf, values)[..., None]  # the part of the others in each trial vector
    # A matrix with fewer than `count` gets 1s for the rest, which then come last.
    ritz_values, turn = np.linalg.eigh(form - overlap.mT @ correction + ~picked[..., None] * np.eye(count))
    ritz_vectors = (trial - vectors @ correction) @ turn
    values[..., :count] = np.where(picked, ritz_values, values[..., :count])
    vectors[..., :count] = np.where(picked[..., None, :], ritz_vectors, vectors[..., :count])
    return values, vectors


def _inverse_choleskys(stack: Array) -> Array:
    """Upper triangles R with Rᵀ A R = I, by bordering; NaN where A isn't positive definite.

    LAPACK would take a call for each matrix, and refuse all for one that fails.
    """
    roots = np.zeros_like(stack)
    with np.errstate(all="ignore"):
        for j in range(stack.shape[1]):
            overlap = times_blocks(roots[:, :j, :j].mT, stack[:, :j, j])
            roots[:, j, j] = 1 / np.sqrt(stack[:, j, j] - np.einsum("ni,ni->n", overlap, overlap))
            roots[:, :j, j] = -times_blocks(roots[:, :j, :j], overlap) * roots[:, j, j, None]
    return roots


def invert_triangle(lower: Array) -> Array:
    if len(lower) <= MOST_INVERTED_WHOLE:
        return np.linalg.inv(lower.T).T  # an upper triangle is never pivoted, so its columns' scales don't matter
    if len(lower) < policy.CHOLESKY_FROM:  # NumPy has no inverse for a triangle, and its halves' are a quarter the work
        half, inverse = len(lower) // 2, np.zeros(lower.shape)
        inverse[:half, :half] = first = invert_triangle(lower[:half, :half])
        inverse[half:, half:] = second = invert_triangle(lower[half:, half:])
        inverse[half:, :half] = -second @ (lower[half:, :half] @ first)
        return inverse
    from scipy.linalg.lapack import dtrtri

    with single_threaded_blas():
        return dtrtri(lower.T)[0].T


class Cholesky:
    """L Lᵀ = matrix + diag(ridge), in the matrix's own precision. Only the lower triangle is read.

    Raises `LinAlgError` unless that is positive definite.
    """

    def __init__(self, matrix: Array, ridge: Array | float = 0.0) -> None:
        from scipy.linalg import cho_factor, get_blas_funcs

        diagonal = matrix.diagonal() + ridge
        #: What would scale the diagonal to 1.
        self.scale = 1 / np.sqrt(np.maximum(diagonal, SMALLEST, dtype=float))
        transposed = np.array(matrix.T, order="F")
        np.fill_diagonal(transposed, diagonal)
        with single_threaded_blas():  # SciPy's own BLAS may have been loaded only now
            self.upper = cho_factor(transposed, overwrite_a=True, check_finite=False)[0]
        if not np.isfinite(self.upper.diagonal()).all():
            raise np.linalg.LinAlgError("The matrix is not finite.")
        self._solve_triangle = get_blas_funcs("trsv", [self.upper])

    def solve(self, vector: Array) -> Array:
        size = abs(vector).max(initial=0.0) or 1.0  # single precision has a narrow range
        half = self._solve_triangle(self.upper, (vector / size).astype(self.upper.dtype), trans=1)
        return self._solve_triangle(self.upper, half).astype(float) * size

    def flattest(self) -> float:
        """About the least curvature once the diagonal is 1, by inverse iteration. One far below the rest stands out."""
        direction = np.random.default_rng(0).normal(size=len(self.scale))
        for _ in range(3):
            direction = self.solve(direction / np.linalg.norm(direction) / self.scale) / self.scale
        return float(1 / np.linalg.norm(direction))
