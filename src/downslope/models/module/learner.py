"""The user's model and loss: forward and backward passes, modes, random numbers, and copies of the weights."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.models.module.batches import Batch, copy_of

Loss = Callable[[Any, Any], Any]
Snapshot = dict[str, Any]

CUT_OFF = (
    "The loss is cut off from the model: no gradient reaches any parameter. Compute it from the model that it is "
    "passed, with no .item(), .detach(), .numpy(), torch.tensor(...), argmax or torch.no_grad() on the way."
)


class Learner:
    """Losses stay on the model's device until `to_host` reads many at once.

    With `copies_batches`, the loss may change or take apart the batch that it gets, and the batch can be used again.
    """

    def __init__(self, model: nn.Module, loss: Loss, seed: int, copies_batches: bool = False) -> None:
        self.model = model
        self.loss = loss
        self.seed = seed
        self.passes = 0  # backward ones
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        if not self.parameters:
            raise InputError("The model has nothing to train: no parameter has requires_grad=True.")
        self.devices = {parameter.device for parameter in model.parameters()}
        (device, *others) = self.devices
        self._batch_device = None if others or device.type == "cpu" else device
        self._copies_batches = copies_batches or self._batch_device is not None
        self._loss_takes_derivatives = False

    def forward(self, batch: Batch) -> Tensor:
        if self._copies_batches:
            batch = copy_of(batch, self._batch_device)
        loss = self.loss(self.model, batch)
        if isinstance(loss, float | int | np.number | np.ndarray):
            raise InputError(CUT_OFF)
        if not isinstance(loss, Tensor):
            raise InputError(f"loss(model, batch) must return a tensor of one number, not {type(loss).__name__}.")
        if loss.numel() != 1:
            raise InputError(f"loss(model, batch) must return one number, not {tuple(loss.shape)}. Take the mean.")
        return loss.reshape(())

    def backward(self, batch: Batch) -> Tensor:
        """Leaves the gradient in the parameters. Returns the loss, or NaN if the gradient isn't finite."""
        for parameter in self.parameters:
            parameter.grad = None
        loss = self.forward(batch)
        if loss.requires_grad:
            self.passes += 1
            loss.backward()
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        if not gradients:
            raise InputError(CUT_OFF)
        values = [gradient._values() if gradient.is_sparse else gradient for gradient in gradients]
        norm = nn.utils.get_total_norm(values).to(loss.device)
        return loss.detach().add(norm * 0)

    def score(self, batch: Batch) -> Tensor:
        """The loss alone."""
        if not self._loss_takes_derivatives:
            # The loss of a differential equation raises without a graph. Any other error comes again below.
            with suppress(RuntimeError), torch.no_grad():
                return self.forward(batch)
        loss = self.forward(batch).detach()
        self._loss_takes_derivatives = True
        return loss

    def evaluate(self, batches: Iterable[Batch]) -> Array:
        """Each batch's loss in eval mode, with the same random numbers every time."""
        with self.keeping_modes(), self.same_random_numbers():
            self.model.eval()
            return to_host([self.score(batch) for batch in batches])

    @contextmanager
    def keeping_modes(self) -> Iterator[None]:
        modes = [(module, module.training) for module in self.model.modules()]
        try:
            yield
        finally:
            for module, training in modes:
                module.training = training

    @contextmanager
    def same_random_numbers(self) -> Iterator[None]:
        """PyTorch's generators start from the seed, and are put back afterwards."""
        accelerators = [device for device in self.devices if device.type not in ("cpu", "meta")]
        kind = accelerators[0].type if accelerators else "cpu"
        with torch.random.fork_rng(accelerators, device_type=kind):
            torch.default_generator.manual_seed(self.seed)
            for device in accelerators:
                seeded = torch.Generator(device).manual_seed(self.seed)
                torch.get_device_module(device).set_rng_state(seeded.get_state(), device)
            yield

    def snapshot(self) -> Snapshot:
        """All that training changes: buffers too, but no frozen parameter. Tied parameters are copied once."""
        state = self.model.state_dict(keep_vars=True)
        frozen = {name for name, value in state.items() if isinstance(value, nn.Parameter) and not value.requires_grad}
        changing = self.model.state_dict()
        for name in frozen:
            del changing[name]
        return copy.deepcopy(changing)

    def restore(self, snapshot: Snapshot) -> None:
        self.model.load_state_dict(snapshot, strict=False)


def to_host(losses: list[Tensor]) -> Array:
    return np.array(torch.stack(losses).tolist() if losses else [], dtype=float)
