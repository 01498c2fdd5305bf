"""Makes the operators of one weak form: the first, finer ones, and ones of higher degree."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from symbolic_pinn.solver.frequencies import half_waves
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.breakpoints import Breakpoints
from symbolic_pinn.solver.spectral.galerkin.adaptivity import Indicators
from symbolic_pinn.solver.spectral.galerkin.degrees import Degrees
from symbolic_pinn.solver.spectral.galerkin.geometry import Geometry
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.space import Space, total_degree
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.solver.spectral.space.fields import Elements
from symbolic_pinn.symbolic.features.found import Features

ENRICHMENT = 2  # degrees, since a symmetric field may lack every other one
PER_HALF_WAVE = 2.0  # degrees, at which a wave is held well enough to grow; fewer than pi/2 cannot hold it
_MOST_ENTRIES = 1.6e8  # of a matrix and its factors, which keeps a solve under 2 GB
_MOST_ELEMENTS = 6000
_DENSE_COPIES = 12  # of a kernel's matrix, while it is made and for both solves
# Tolerances, for the indicators of the solve before the check, whose error is a third of that one's or less. In
# bending there is none to spare, since errors spread further than the indicators show.
_SLACK = 2.0
# On the first target. A step damps the waves that it cannot follow, and its indicator shows only a thirtieth of them.
_WAVE_AIM, _WAVE_SLACK = 0.04, 6.0
_ROOM = 0.2  # the least factor on it after a failed check


class Discretiser:
    """`system` makes systems that are more than local. `degree` is the first, and steps in time keep it.

    `dense` counts the kernels, which join every element to every other.
    """

    aim, slack, split, _target = 1.0, 1.0, False, 0.0
    pattern = 0.0  # half waves across the domain, of the finest instability that a run has shown
    waves: np.ndarray | float = 0.0  # the same of the given terms, along each axis

    def __init__(
        self,
        weak: WeakForm,
        breakpoints: Breakpoints,
        tol: float,
        system: Any = None,
        degree: int | None = None,
        dense: int = 0,
    ) -> None:
        self.weak, self.breakpoints, self.system, self.dense = weak, breakpoints, system, dense
        plain = weak.dimension > 1 and system is None
        self.geometry, self.split = Geometry(weak.form, tol, folded=plain), plain and weak.separate
        if plain and weak.form.time is not None and not weak.parabolic:
            self.aim, self.slack = _WAVE_AIM, _WAVE_SLACK
        elif plain and weak.safety == 1:
            self.slack = _SLACK
        self.degrees = Degrees(weak, tol, 1 if self.split else weak.fields, degree)
        self._knots: list[np.ndarray] = []

    def first(self, setting: ParameterValues) -> GalerkinOperator:
        breaks, knots = ([each[axis] for axis in self.weak.form.space] for each in self.breakpoints.at(setting))
        self._knots = knots
        for axis in np.flatnonzero(self.geometry.powers):  # so that a radius weights each element about evenly
            breaks[axis] = np.union1d(breaks[axis], self.geometry.model.high[axis] / 2)
        self.waves = half_waves(self.weak.form, setting)
        return self.resolving(self.fitted(breaks, self.breakpoints.features, setting))

    def fitted(self, breaks: list[np.ndarray], features: Features, setting: ParameterValues) -> GalerkinOperator:
        """On the coarsest mesh that ends at the breaks and sees the features."""
        form, domain = self.weak.form, self.geometry.model
        features = features.without(form.time)

        def around(low: np.ndarray, high: np.ndarray) -> tuple[int, float] | None:
            box = np.array([form.low, form.high])
            box[:, form.space] = low, high
            cut = features.cut(*box)
            return (form.space.index(cut[0]), cut[1]) if cut else self.geometry.landmarks.cut(low, high)

        elements = self.geometry.elements(self.geometry.first_mesh(self.geometry.low, domain.high, breaks, around))
        return self.operator(elements, self.degrees.first, self.breakpoints.loads(setting))

    def operator(self, elements: Elements, degree: int, loads: list[float], spare: int = 0) -> GalerkinOperator:
        weak = self.weak
        # Products of three polynomials need half as many points again; in more dimensions part of that must do.
        extra = 2 if weak.linear else 1 + (degree + 1) // 2 if weak.dimension == 1 else 2 + degree // 5
        basis = total_degree(weak.dimension, degree, degree + extra - (weak.dimension == 3))
        return GalerkinOperator(weak, Space(self.geometry, elements, basis, loads, spare))

    def aim_at(self, target: float, worst: float) -> None:
        """A tighter target asks for a finer space, even if the last run's `worst` indicator had room to spare."""
        if target < self._target and worst:
            self.slack *= min(max(worst, _ROOM), 1.0)
        self._target = target

    @property
    def needed_degrees(self) -> np.ndarray:
        """Across the domain, along each axis, to hold the `pattern` and the `waves`."""
        return np.asarray(PER_HALF_WAVE * np.maximum(self.pattern, self.waves) + 1e-9)

    def resolving(self, operator: GalerkinOperator) -> GalerkinOperator:
        """An operator that can hold the `pattern` and the `waves`. No indicator sees what lies far above its degree."""
        space, mesh = operator.space, operator.space.elements.mesh
        longest = self.weak.form.scales.lengths[self.weak.form.space] * space.degree / self.needed_degrees

        def halve(low: np.ndarray, high: np.ndarray) -> tuple[int, float, bool] | None:
            axis = int(((high - low) / longest).argmax())
            return (axis, (low + high)[axis] / 2, False) if (high - low)[axis] > longest[axis] else None

        count = int(np.ceil((mesh.highs - mesh.lows) / longest).prod(axis=1).sum())
        if count == len(mesh) or not self.fits(count, space.degree):
            return operator
        elements = self.geometry.elements(mesh.refined(dict.fromkeys(range(len(mesh)), halve)))
        return self.operator(elements, space.degree, space.loads)

    def enriched(self, operator: GalerkinOperator) -> GalerkinOperator:
        space = operator.space
        more = ENRICHMENT * (1 + self.degrees.is_high(space.degree))
        return self.operator(space.elements, space.degree + more, space.loads, space.spare + more)

    def finer(self, operator: GalerkinOperator, indicators: Indicators) -> GalerkinOperator | None:
        """The operator of a higher degree or on more elements; None if there can be neither."""
        space, flagged = operator.space, indicators.flagged(self.degrees.regime.goal)
        if not flagged.any():
            return None
        raised = self.degrees.raised(space, indicators, flagged)
        if raised > space.degree and self.fits(space.count, raised):
            return self.operator(space.elements, raised, space.loads)
        if not (cutters := indicators.cutters(flagged, self._knots, self.weak.form.time is None)):
            return None
        elements = self.geometry.elements(space.elements.mesh.refined(cutters), space.elements)
        degree = self.degrees.after_cutting(space, len(elements), indicators.decay(flagged))
        return self.operator(elements, degree, space.loads) if self.fits(len(elements), degree) else None

    def fits(self, count: int, degree: int, whole: bool = False) -> bool:
        """Whether the check of higher degree, which follows every solve, would fit in memory, split or `whole`."""
        dimension, fields = self.weak.dimension, self.weak.fields
        pairs = fields if self.split and not whole else fields**2
        block = pairs * math.comb(degree + ENRICHMENT + dimension, dimension) ** 2
        fill = {1: 12.0, 2: 5 + 2.2 * math.log2(count), 3: 7 + 3 * count ** (1 / 3)}[dimension]
        entries: float = count * block * min(fill + 2 * dimension + 1, 2 * count + 2)
        entries += _DENSE_COPIES * count**2 * block / pairs * self.dense
        return entries < 2 * _MOST_ENTRIES and count < _MOST_ELEMENTS
