"""The processes that share one solve. Without `distributed=True` there is one, and nothing here imports torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import numpy as np

from symbolic_pinn.errors import Error, UsageError

T = TypeVar("T")

_PATIENCE = timedelta(minutes=5)  # for a process that hangs; one that dies closes its connection at once


class ProcessError(Error):
    """Another process of the job has died or cannot be reached."""


class _Job(NamedTuple):
    """`host` is a process group that takes CPU tensors, which the user's own may not."""

    rank: int = 0
    size: int = 1
    host: Any = None


_ALONE = _Job()
_job = ContextVar("job", default=_ALONE)


def launched() -> bool:
    """Whether `torchrun` or a like launcher has started several processes."""
    return {"RANK", "MASTER_ADDR"} <= os.environ.keys() and int(os.environ.get("WORLD_SIZE", "1")) > 1


@contextmanager
def sharing(wanted: bool) -> Iterator[None]:
    """Shares the work within the default process group, which is made from the launcher's environment if need be."""
    token = _job.set(_joined() if wanted else _ALONE)
    try:
        yield
    finally:
        _job.reset(token)


def _joined() -> _Job:
    import torch.distributed as group

    if not (group.is_available() and (group.is_initialized() or launched())):
        return _ALONE
    with _connected():
        if not group.is_initialized():
            group.init_process_group("gloo", timeout=_PATIENCE)
        host = None if "gloo" in group.get_backend() else group.new_group(backend="gloo", timeout=_PATIENCE)
    return _Job(group.get_rank(), group.get_world_size(), host)


def size() -> int:
    return _job.get().size


def rank() -> int:
    return _job.get().rank


def share(count: int) -> slice:
    """This process's part of `count` items. The parts follow each other in the order of the ranks."""
    return slice(count * rank() // size(), count * (rank() + 1) // size())


@contextmanager
def _connected() -> Iterator[Any]:
    import torch.distributed as group

    try:
        yield group
    except RuntimeError as error:
        raise ProcessError(
            f"process {rank()} of {size()} lost contact with another, which has probably died",
            fix="see that process's output for the cause; a run with a checkpoint can be resumed from it",
        ) from error


def total(array: T) -> T:
    """The sum over the processes of a NumPy array, or of a contiguous tensor, which is overwritten."""
    if size() == 1:
        return array
    import torch

    summed = array if isinstance(array, torch.Tensor) else torch.from_numpy(np.array(array, order="C"))
    with _connected() as group:
        group.all_reduce(summed, group=_job.get().host if summed.is_cpu else None)
    return summed if isinstance(array, torch.Tensor) else summed.numpy()  # type: ignore[return-value]


def gather(item: T) -> list[T]:
    """Every process's item, in the order of their ranks."""
    items = [item] * size()
    if len(items) > 1:
        with _connected() as group:
            group.all_gather_object(items, item, group=_job.get().host)
    return items


def anyone(flag: bool) -> bool:
    """Whether the flag is set in any process. Decisions that depend on a clock must go through this."""
    return bool(total(np.array([float(flag)]))[0])


def require_agreement(facts: dict[str, Any]) -> None:
    """Raises in every process unless all have the same value for each name."""
    everyone = gather(facts)
    for name, value in everyone[0].items():
        if others := [other for other, theirs in enumerate(everyone) if theirs.get(name) != value]:
            raise UsageError(
                f"process {others[0]} and process 0 differ in {name}, so they cannot share one solve",
                fix="give every process the same, or leave out distributed=True to let each solve its own",
            )
