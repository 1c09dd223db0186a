"""SOAP (Vyas et al. 2024): Adam, in the eigenbasis of each layer's gradient covariances."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from downslope.errors import InputError
from downslope.settings import check_number

LARGEST_BLOCK = 128  # a longer side is cut into blocks, so that time and memory grow only as the weights do
LONGEST_SIDE = 8192  # a matrix with a longer one is a table of words or items, where rotating costs more than it gains
REFRESH_EVERY = 10  # steps
USUAL_WEIGHT = 0.3  # a matrix of larger weights, such as a fresh embedding, takes steps that are larger in proportion
ROUNDING = 1e-6  # of a layer's largest gradient. It stands for Adam's epsilon, and doesn't depend on the loss's units

#: For the rows and for the columns of a matrix: a stack of square blocks, or None to leave that side as it is.
Sides = list[Tensor | None]
State = dict[str, Any]


class SOAP(torch.optim.Optimizer):
    """The rule behind `train`, for a loop of your own: `SOAP(model.parameters(), lr=descent.rate)`.

    Its first step only finds the bases. Let the rate rise for a twentieth of the steps, and then fall to 0.
    """

    def __init__(self, params: Iterable[Any], lr: float, betas: tuple[float, float] = (0.9, 0.95)) -> None:
        check_number("lr", float(lr))
        if not all(0 <= beta < 1 for beta in betas):
            raise InputError(f"betas must be at least 0 and below 1, not {betas!r}.")
        super().__init__(params, {"lr": lr, "betas": betas})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None and parameter.numel():
                        _update(parameter, self.state[parameter], group["lr"], *group["betas"])
        return loss

    def load_state_dict(self, state_dict: State) -> None:
        """PyTorch would round the state to each parameter's type, which for bfloat16 ruins the bases."""
        super().load_state_dict(state_dict)
        saved_ids = [index for group in state_dict["param_groups"] for index in group["params"]]
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        for index, parameter in zip(saved_ids, parameters, strict=True):
            for name, saved in state_dict["state"].get(index, {}).items():
                self.state[parameter][name] = _copied_to(parameter.device, saved)


def _copied_to(device: torch.device, saved: Any) -> Any:
    if isinstance(saved, list):
        return [_copied_to(device, item) for item in saved]
    return saved.to(device, copy=True) if isinstance(saved, Tensor) else saved


def _update(parameter: Tensor, state: State, rate: float, beta1: float, beta2: float) -> None:
    weights = torch.view_as_real(parameter) if parameter.is_complex() else parameter
    rows, gradient = _gradient_of(parameter, state)
    if not state:  # in its own eigenbasis a gradient is diagonal, and Adam would blow up the rounding beside that
        state.update(_first_state(weights, gradient, is_sparse=rows is not None))
        _add_to_covariances(state["covariances"], gradient, 1.0)
        _refresh_bases(state)
        return

    state["step"] += 1
    step = state["step"]
    length = rate * (1 - beta2**step) ** 0.5 / (1 - beta1**step)
    if rows is None:
        direction = _direction(gradient, state["mean"], state["square"], state["bases"], beta1, beta2)
        _move(weights, state.get("remainder"), direction, state["scale"], length)
    elif len(rows):  # as in SparseAdam, only the rows that occur are touched
        wholes = [weights, state["mean"], state["square"], state.get("remainder")]
        parts = [None if whole is None else whole[rows] for whole in wholes]
        some_weights, mean, square, remainder = parts
        direction = _direction(gradient, mean, square, state["bases"], beta1, beta2)
        _move(some_weights, remainder, direction, state["scale"], length)
        for whole, part in zip(wholes, parts, strict=True):
            if whole is not None:
                whole[rows] = part

    _add_to_covariances(state["covariances"], gradient, 1 - beta2)
    if step % REFRESH_EVERY == 0 or step in (1, 2, 4):  # the first few gradients change the covariances most
        _refresh_bases(state)


def _gradient_of(parameter: Tensor, state: State) -> tuple[Tensor | None, Tensor]:
    """The rows that a sparse gradient has, and its values as a real matrix of at least single precision."""
    gradient, rows = parameter.grad, None
    if gradient.is_sparse:
        mixes_rows = bool(state) and state["bases"][0] is not None
        if gradient.sparse_dim() == 1 and gradient.ndim > 1 and not mixes_rows:
            gradient = gradient.coalesce()
            rows, gradient = gradient.indices()[0], gradient.values()
        else:
            gradient = gradient.to_dense()
    if gradient.is_complex():
        gradient = torch.view_as_real(gradient.resolve_conj())
    gradient = gradient.to(torch.promote_types(gradient.dtype, torch.float32))
    return rows, gradient.flatten(1) if parameter.ndim > 1 else gradient.reshape(1, -1)


def _first_state(weights: Tensor, gradient: Tensor, is_sparse: bool) -> State:
    shape = (len(weights), gradient.shape[1]) if is_sparse else gradient.shape
    bases: Sides = []
    for side, size in zip(shape, _block_sizes(shape[0], shape[1], is_sparse), strict=True):
        identity = torch.eye(size, dtype=gradient.dtype, device=gradient.device)
        bases.append(identity.repeat(side // size, 1, 1) if size > 1 else None)
    typical_weight = torch.linalg.vector_norm(weights, dtype=gradient.dtype) / weights.numel() ** 0.5
    state = {
        "step": 0,
        "mean": gradient.new_zeros(shape),
        "square": gradient.new_zeros(shape),
        "bases": bases,
        "covariances": [None if basis is None else torch.zeros_like(basis) for basis in bases],
        "scale": (typical_weight / USUAL_WEIGHT).clamp(min=1) if min(shape) > 1 else gradient.new_ones(()),
    }
    if weights.dtype != gradient.dtype:
        state["remainder"] = gradient.new_zeros(weights.shape)
    return state


def _block_sizes(n_rows: int, n_columns: int, is_sparse: bool) -> tuple[int, int]:
    """How many rows, and how many columns, are rotated together. With 1 and 1 the rule is Adam."""
    if n_rows == 1 or max(n_rows, n_columns) > LONGEST_SIDE:
        return 1, 1
    return 1 if is_sparse else _block_size(n_rows, n_columns), _block_size(n_columns, n_rows)


def _block_size(side: int, other_side: int) -> int:
    if side <= LARGEST_BLOCK:
        return side
    largest = min(LARGEST_BLOCK, 2 * other_side)  # so that a thin matrix's bases don't dwarf it
    return max(size for size in range(1, largest + 1) if side % size == 0)


def _direction(gradient: Tensor, mean: Tensor, square: Tensor, bases: Sides, beta1: float, beta2: float) -> Tensor:
    """Adam's, with Nesterov's momentum. It updates the two moments, which are kept in the rotated coordinates."""
    rotated = _rotate(gradient, bases)
    mean.lerp_(rotated, 1 - beta1)
    square.mul_(beta2).addcmul_(rotated, rotated, value=1 - beta2)
    size = square.sqrt()
    size += size.max().mul_(ROUNDING).clamp_(min=torch.finfo(size.dtype).tiny)
    return _rotate(mean.lerp(rotated, 1 - beta1).div_(size), bases, back=True)


def _move(weights: Tensor, remainder: Tensor | None, direction: Tensor, scale: Tensor, length: float) -> None:
    """bfloat16 would round most steps away, so what it drops is kept in `remainder` and added to the next."""
    direction = direction.reshape(weights.shape)
    if remainder is None:
        weights.addcmul_(direction, scale, value=-length)
        return
    exact = remainder.addcmul_(direction, scale, value=-length).add_(weights)
    weights.copy_(exact)
    remainder.sub_(weights)


def _rotate(matrix: Tensor, bases: Sides, back: bool = False) -> Tensor:
    """L' G R, or back, L G R'."""
    left, right = bases
    shape = matrix.shape
    if left is not None:
        matrix = torch.bmm(left if back else left.mT, _row_blocks(matrix, left)).view(shape)
    if right is not None:
        column_blocks = _row_blocks(matrix.T, right).mT
        matrix = torch.bmm(column_blocks, right.mT if back else right).transpose(0, 1).reshape(shape)
    return matrix


def _row_blocks(matrix: Tensor, stack: Tensor) -> Tensor:
    return matrix.unflatten(0, stack.shape[:2])


def _add_to_covariances(covariances: Sides, gradient: Tensor, share: float) -> None:
    """Running means of G G' and of G' G."""
    for covariance, matrix in zip(covariances, (gradient, gradient.T), strict=True):
        if covariance is not None:
            blocks = _row_blocks(matrix, covariance)
            covariance.baddbmm_(blocks, blocks.mT, beta=1 - share, alpha=share)


def _refresh_bases(state: State) -> None:
    """One step of orthogonal iteration towards each covariance's eigenvectors. Adam's moments turn with the bases."""
    turns: Sides = [None, None]
    for side, (covariance, basis) in enumerate(zip(state["covariances"], state["bases"], strict=True)):
        if basis is None:
            continue
        largest = covariance.amax((1, 2), keepdim=True).clamp(min=torch.finfo(covariance.dtype).tiny)
        image = (covariance / largest) @ basis + ROUNDING * basis  # directions that no gradient had stay as they are
        by_eigenvalue = (basis * image).sum(1, keepdim=True).argsort(descending=True)
        state["bases"][side] = torch.linalg.qr(image.take_along_dim(by_eigenvalue, 2)).Q.contiguous()
        turns[side] = basis.mT @ state["bases"][side]
    state["mean"] = _rotate(state["mean"], turns)
    state["square"] = _rotate(state["square"], [None if turn is None else turn.square() for turn in turns])
