"""The processes of a `torchrun` job. With one process nothing here imports torch."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np

from symbolic_pinn.errors import Error

T = TypeVar("T")

_PATIENCE = timedelta(minutes=5)  # for a process that hangs; one that dies closes its connection at once


class ProcessError(Error):
    """Another process of the job has died or cannot be reached."""


def _group() -> Any:
    """torch.distributed, if this process has joined a group."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def size() -> int:
    if group := _group():
        return int(group.get_world_size())
    return int(os.environ.get("WORLD_SIZE", "1")) if {"RANK", "MASTER_ADDR"} <= os.environ.keys() else 1


def rank() -> int:
    if group := _group():
        return int(group.get_rank())
    return int(os.environ["RANK"]) if size() > 1 else 0


def share(count: int) -> slice:
    """This process's part of `count` items. The parts follow each other in the order of the ranks."""
    return slice(count * rank() // size(), count * (rank() + 1) // size())


@contextmanager
def _together() -> Iterator[Any]:
    """Joins the group that torchrun's environment describes, unless the user has made one."""
    import torch.distributed as group

    me, everyone = rank(), size()
    try:
        if not group.is_initialized():
            group.init_process_group("gloo", timeout=_PATIENCE)
        yield group
    except RuntimeError as error:
        raise ProcessError(
            f"process {me} of {everyone} lost contact with another, which has probably died",
            fix="see that process's output for the cause; a run with a checkpoint can be resumed from it",
        ) from error


def total(array: T) -> T:
    """The sum over the processes of a NumPy array or a tensor."""
    if size() == 1:
        return array
    import torch

    summed = (
        array.clone(memory_format=torch.contiguous_format)
        if isinstance(array, torch.Tensor)
        else torch.from_numpy(np.array(array, order="C"))
    )
    with _together() as group:
        group.all_reduce(summed)
    return summed if isinstance(array, torch.Tensor) else summed.numpy()  # type: ignore[return-value]


def gather(item: T) -> list[T]:
    """Every process's item, in the order of their ranks."""
    items = [item] * size()
    if len(items) > 1:
        with _together() as group:
            group.all_gather_object(items, item)
    return items


def anyone(flag: bool) -> bool:
    """Whether the flag is set in any process. Decisions that depend on a clock must go through this."""
    return any(gather(flag))
