"""The elements' degree: the first, when it is raised instead of cutting them, and when it is lowered again."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from symbolic_pinn.solver.spectral.galerkin.adaptivity import Indicators
from symbolic_pinn.solver.spectral.galerkin.space import Space
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm


class Regime(NamedTuple):
    """A refinement aims at `goal` times the allowed error. The degree rises if the share `most` of the elements is
    flagged. On a plane it starts `further` above a steady problem's, and rises up to `highest`.
    """

    goal: float
    most: float
    further: int
    highest: int


# In time the flags move on, and the next refinement should be some way off. No indicator sees errors of phase add up.
_STEADY, _DIFFUSION, _WAVES = Regime(0.55, 0.55, 0, 18), Regime(0.4, 0.3, 1, 16), Regime(0.4, 0.1, 4, 14)
_FIRST = {1: (5, 1.2), 2: (2, 1.0), 3: (2.5, 0.75)}  # by dimension: a degree, and more for each digit of the tolerance
_HIGHEST_FIRST = 16
_HIGHEST_IN_SOLID = 12
_HIGH = 12  # from this degree on, two more change a rough wave too little to show its error
_HIGHEST_ALONE = 16  # for one field on one solid element, which has no faces within to pay for
_SMOOTH = 0.45  # the decay over two degrees, below which raising them pays
_FASTEST = 1e-3  # and the least that is counted on
_IN_A_LAYER = 2.5  # the power of the degree with which the error of a boundary layer falls
_CURVED = 3  # further degrees for the parts of a curved solid, whose cuts must shrink along every axis at once
_CHEAP = {1: 1200, 2: 600, 3: 400}  # unknowns, up to which a solve costs little more than its set-up
_WIDESPREAD = 0.45  # the share of the domain that must be flagged for a leap in the degree while that is cheap
_WIDEST = 140  # unknowns of an element on a plane, past which more elements are cheaper
_SLIVERS = 0.02  # the share of the domain whose elements may be too thin for the degree


class Degrees:
    """`coupled` fields are factorised together. A `given` degree is the first, and steps in time keep it."""

    def __init__(self, weak: WeakForm, tol: float, coupled: int, given: int | None) -> None:
        self._dimension, self._coupled, self._steady = weak.dimension, coupled, weak.form.time is None
        self.regime = _STEADY if self._steady else _DIFFUSION if weak.parabolic else _WAVES
        least, per_digit = _FIRST[weak.dimension]
        usual = least - per_digit * math.log10(tol) + self.regime.further * (weak.dimension == 2)
        order = max((normal + 1 for _, _, normal in weak.cauchy), default=1)
        self.first = (given or min(round(usual), _HIGHEST_FIRST)) + max(order - 2, 0)
        self._held = given is not None and not self._steady

    def is_high(self, degree: int) -> bool:
        return self.regime is _WAVES and self._dimension == 2 and degree >= _HIGH

    def _unknowns(self, count: int, degree: int) -> int:
        return count * self._coupled * math.comb(degree + self._dimension, self._dimension)

    def raised(self, space: Space, indicators: Indicators, flagged: np.ndarray) -> int:
        """The next degree, where the error is everywhere and falls fast enough with it; else the present one."""
        solid, decay, goal = self._dimension == 3, indicators.decay(flagged), self.regime.goal
        in_solid = _HIGHEST_ALONE if space.count * self._coupled == 1 else _HIGHEST_IN_SOLID
        highest = (0, self.regime.highest, in_solid)[self._dimension - 1]
        # Cuts cannot follow a layer along a curved surface, so a solid stays one element while a degree may do.
        layered = solid and space.count == len(space.cut) == 1
        falls = layered and indicators.total < (highest / space.degree) ** _IN_A_LAYER
        thin = space.shares[space.degrees < space.degree].sum() > _SLIVERS
        if self._held or thin or indicators.singular or not (decay < _SMOOTH or falls):
            return space.degree
        needed = 2 * math.ceil(math.log(goal / indicators.total) / math.log(np.clip(decay, _FASTEST, _SMOOTH)))
        leap = min(space.degree + min(needed, 12 // self._dimension), highest)
        if self._unknowns(space.count, leap) <= _CHEAP[self._dimension] and space.shares[flagged].sum() > _WIDESPREAD:
            return leap
        if solid:  # two degrees cost more than cutting whole elements does
            dear = not layered and decay > _SMOOTH / (2 if space.elements.cut[flagged].any() else 4)
        else:
            dear = self._unknowns(1, space.degree + 2) > _WIDEST
        return space.degree if dear or flagged.mean() <= self.regime.most else min(space.degree + 2, highest)

    def after_cutting(self, space: Space, count: int, decay: float) -> int:
        """A degree that was raised while that was cheap is wasted on the many small elements at a singularity."""
        if self.regime is _WAVES:  # which would carry along what a lower degree breaks off
            return space.degree
        if self._dimension == 3 and len(space.cut):
            return self.first + _CURVED if space.count == 1 else space.degree
        wasted = self._steady and decay > _SMOOTH / 2 and self._unknowns(count, space.degree) > _CHEAP[self._dimension]
        return min(space.degree, self.first + 1) if wasted or (self._dimension, space.count) == (3, 1) else space.degree
