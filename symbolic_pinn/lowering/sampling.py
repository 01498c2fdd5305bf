"""The random numbers and the counts with which a problem draws its points."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import distributed

from symbolic_pinn.errors import UsageError
from symbolic_pinn.symbolic.model import Context

Seed = torch.Generator | np.random.Generator | int | None

INTERIOR, BOUNDARY = 1024, 256  # points for the equations, and for each other constraint


def require_domain(model: Context, purpose: str) -> None:
    missing = [c.name for c in model.coordinates if not math.isfinite(c.high - c.low)]
    if missing:
        raise UsageError(
            f"{purpose} needs a domain, but {missing[0]} has no range",
            fix=f"add a line such as {missing[0]} in [0, 1], or call residual() with your own points",
        )


def require_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if count is not None and (isinstance(count, bool) or not (isinstance(count, int | np.integer) and count > 0)):
            raise UsageError(f"{name} is {count!r}", fix="pass a positive whole number of points")


def rank() -> int:
    return distributed.get_rank() if distributed.is_available() and distributed.is_initialized() else 0


def rng_of(generator: Seed) -> np.random.Generator:
    """Without a generator, torch's global one gives the seed, and each rank makes its own of that."""
    if generator is None or isinstance(generator, torch.Generator):
        seed = int(torch.randint(2**62, (), generator=generator, device=generator.device if generator else "cpu"))
        return np.random.default_rng(seed if generator else [seed, rank()])
    if not (isinstance(generator, np.random.Generator) or (isinstance(generator, int | np.integer) and generator >= 0)):
        raise UsageError(f"generator is {generator!r}", fix="pass a seed of 0 or more, or a torch or NumPy generator")
    return np.random.default_rng(generator)


@dataclass
class KeptPoints:
    """The points that `loss` keeps, as plain arrays that a copy of the problem takes along.

    `rank` is the process that the default generator was seeded for; it is None once the user has given one.
    """

    interior: int = INTERIOR
    boundary: int = BOUNDARY
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    rank: int | None = 0
    arrays: list[tuple[Any, ...]] | None = None

    @property
    def stale(self) -> bool:
        """Whether there are no points yet, or they were drawn before this process had its rank."""
        return self.arrays is None or self.rank not in (None, rank())

    def update(self, interior: int | None, boundary: int | None, generator: Seed) -> None:
        require_counts(interior=interior, boundary=boundary)
        if generator is not None:
            self.rng, self.rank = rng_of(generator), None
        self.interior, self.boundary = interior or self.interior, boundary or self.boundary

    def generator(self) -> np.random.Generator:
        if self.rank not in (None, rank()):
            self.rank, self.rng = rank(), np.random.default_rng(rank())
        return self.rng
