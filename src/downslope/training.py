"""`train`: a PyTorch model of your own."""

import warnings
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from downslope.errors import ConvergenceWarning, InputError
from downslope.models.module.result import Training
from downslope.settings import Callback, LearningRate, Seed, Settings, check_count

if TYPE_CHECKING:
    from torch import Tensor, nn

_ASKED_FOR = ("iterations", "callback", "interrupt")  # ways to fall short that the user chose


def train(
    model: "nn.Module",
    loss: Callable[[Any, Any], "Tensor"],
    batches: Iterable[Any] | None = None,
    held_out: Iterable[Any] | None = None,
    steps: int | None = None,
    *,
    learning_rate: LearningRate | None = None,
    callback: Callback | None = None,
    log_every: int | None = None,
    random_state: Seed = 0,
) -> Training:
    """Train `model` in place, on its own device, and leave it with its best weights. Read the result's `verdict`.

    `loss(model, batch)` returns one number. `batches` and `held_out` are any iterables that can be read again, such as
    a `DataLoader`. With no `batches`, `batch` is None. `steps` bounds the backward passes, with those of the trials
    that find the rate. Left out, training stops when the held-out loss, or else the training loss, stops falling.
    """
    check_count("steps", steps)
    if callable(learning_rate) and steps is None:
        raise InputError("A learning_rate that is a function of the step needs steps too.")
    settings = Settings(learning_rate=learning_rate, callback=callback, log_every=log_every, random_state=random_state)
    if find_spec("torch") is None:
        raise ImportError('train needs PyTorch: pip install "downslope[torch]".')
    from downslope.models.module.fit import train_module

    training = train_module(model, loss, batches, held_out, steps, settings)
    if training.without_gradient or not (training.succeeded or training.cause in _ASKED_FOR):
        warnings.warn(str(training), ConvergenceWarning, stacklevel=2)
    return training
