"""The user's batches, whose structure is their own affair."""

import copy
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from itertools import count
from typing import Any, NamedTuple

import torch

from downslope.errors import InputError

Batch = Any
NO_BATCHES = (None,)  # for a loss that needs none


class Dealt(NamedTuple):
    batch: Batch
    epoch: int  # from 1
    position: int  # in that epoch, from 0


def check_readable_again(name: str, batches: object) -> None:
    if isinstance(batches, Iterator):
        raise InputError(
            f"{name} is an iterator, which can be read only once. Pass a list, a DataLoader, or an object whose "
            "__iter__ starts afresh."
        )
    if isinstance(batches, Mapping | torch.Tensor):
        raise InputError(f"{name} must hold batches, and a {type(batches).__name__} is one batch. Put it in a list.")
    if batches is not None and not hasattr(batches, "__iter__") and not hasattr(batches, "__getitem__"):
        raise InputError(f"{name} must be a list of batches, a DataLoader or the like, not {batches!r}.")


def deal(batches: Iterable[Batch]) -> Iterator[Dealt]:
    """Epoch after epoch, for ever."""
    for epoch in count(1):
        position = None
        for position, batch in enumerate(batches):
            yield Dealt(batch, epoch, position)
        if position is None:
            raise InputError("batches is empty." if epoch == 1 else "batches gave nothing when it was read again.")


def copy_of(batch: Batch, device: torch.device | None) -> Batch:
    """Through any lists, tuples and dictionaries. Given a device, whatever has a `to` is moved there."""
    if isinstance(batch, torch.Tensor):
        return batch.to(device or batch.device, copy=True)
    if isinstance(batch, MutableMapping):
        copied = copy.copy(batch)
        copied.update({key: copy_of(part, device) for key, part in batch.items()})
        return copied
    if callable(getattr(batch, "to", None)):
        return batch if device is None else batch.to(device)
    if isinstance(batch, list | tuple):
        parts = [copy_of(part, device) for part in batch]
        return batch._make(parts) if hasattr(batch, "_make") else type(batch)(parts)
    return batch


def size_of(batch: Batch) -> int:
    """About how many values it holds, as a guide to the work that it takes."""
    if isinstance(batch, torch.Tensor):
        return max(batch.numel(), 1)
    if isinstance(batch, Mapping):
        return size_of(list(batch.values()))
    if isinstance(batch, list | tuple):
        return max(sum(map(size_of, batch)), 1)
    return 1
