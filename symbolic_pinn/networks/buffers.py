"""Large CPU tensors whose memory is used again in the next training step.

A GPU's allocator does this itself. On a CPU freed memory goes back to the system, and fetching it again a page at a
time takes half of a step.
"""

from __future__ import annotations

import math
import weakref
from collections import deque

import numpy as np
import torch
from torch import Tensor

_LEAST = 128 << 10  # bytes; smaller blocks are reused well enough by the system's allocator
_MOST_KEPT = 256 << 20
_SIZES = 8  # more than one network needs
_ALIGNMENT = 64

_free: dict[int, deque[np.ndarray]] = {}  # by size, in the order of their last use


def empty(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """As like.new_empty(shape). The memory is free again once the tensor and all its views are gone."""
    size = math.prod(shape) * like.element_size()
    if not like.is_cpu or not _LEAST <= size <= _MOST_KEPT // 4:
        return like.new_empty(shape)
    blocks = _free[size] = _free.pop(size, deque())
    try:
        block = blocks.pop()
    except IndexError:
        _release()
        block = np.empty(size + _ALIGNMENT, np.uint8)
        block = block[-block.ctypes.data % _ALIGNMENT :][:size]
    lent = block[:]
    weakref.finalize(lent, _keep, block)
    return torch.from_numpy(lent).view(like.dtype).view(shape)


def _keep(block: np.ndarray) -> None:
    if (blocks := _free.get(len(block))) is not None and _kept() + len(block) <= _MOST_KEPT:
        blocks.append(block)


def _kept() -> int:
    return sum(size * len(blocks) for size, blocks in list(_free.items()))


def _release() -> None:
    """Drops the sizes that were not used lately, so that changing the number of points leaves nothing behind."""
    for size in list(_free)[:-_SIZES]:
        _free.pop(size, None)
