"""What sampling, quadrature and the search for corners ask of a shape."""

from __future__ import annotations

from collections.abc import Sequence
from operator import ge, le
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from symbolic_pinn.geometry.samples import Samples
from symbolic_pinn.geometry.surfaces import Corner, Surface

Bounds = tuple[np.ndarray, np.ndarray]


class SweepWindow(NamedTuple):
    """A box, and per axis the distance below which two positions are the same."""

    low: Corner
    high: Corner
    blur: Corner

    @property
    def centre(self) -> np.ndarray:
        return np.array([[(low + high) / 2 for low, high, _ in zip(*self, strict=True)]])

    @property
    def free(self) -> list[int]:
        """The axes along which it is not flat."""
        return [axis for axis, (low, high, blur) in enumerate(zip(*self, strict=True)) if high - low > blur]

    def meets(self, surface: Surface) -> bool:
        if not (all(map(le, surface.low, self.high)) and all(map(ge, surface.high, self.low))):
            return False
        sides = list(zip(*self, strict=True))
        return surface.meets([low - blur for low, _, blur in sides], [high + blur for _, high, blur in sides])

    def is_side(self, surface: Surface) -> bool:
        """Whether a surface that meets the box lies in one of its sides, and so cuts nothing."""
        if (plane := surface.square_plane()) is None:
            return False
        axis, position = plane
        return not self.low[axis] + self.blur[axis] < position < self.high[axis] - self.blur[axis]


class Solid(Protocol):
    """`ShapeBase` implements it, and documents each member."""

    @property
    def dimension(self) -> int: ...

    @property
    def hull(self) -> Bounds: ...

    @property
    def bounded(self) -> bool: ...

    @property
    def leaves(self) -> Sequence[Solid]: ...

    @property
    def surfaces(self) -> list[Surface]: ...

    def level(self, points: np.ndarray) -> np.ndarray: ...

    def contains(self, points: ArrayLike) -> np.ndarray: ...

    def touches(self, points: ArrayLike) -> np.ndarray: ...

    def oriented(self, found: Samples) -> Samples: ...

    def window(self, low: np.ndarray, high: np.ndarray) -> SweepWindow: ...

    def surfaces_in(self, window: SweepWindow) -> list[Surface]: ...

    def near(self, window: SweepWindow) -> Solid: ...

    def sample(self, n: int, rng: np.random.Generator) -> Samples: ...

    def sample_in(self, low: ArrayLike, high: ArrayLike, n: int, rng: np.random.Generator) -> Samples: ...

    def sample_boundary(self, n: int, rng: np.random.Generator) -> Samples: ...
