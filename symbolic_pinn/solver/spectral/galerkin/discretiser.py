"""Makes the operators of one weak form: the first, finer ones, and ones of higher degree."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.breakpoints import Breakpoints
from symbolic_pinn.solver.spectral.galerkin.adaptivity import Indicators
from symbolic_pinn.solver.spectral.galerkin.geometry import Geometry
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.space import Space, total_degree
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.solver.spectral.space.fields import Elements
from symbolic_pinn.symbolic.features.found import Features

ENRICHMENT = 2  # degrees, since a symmetric field may lack every other one
PER_HALF_WAVE = 2.0  # degrees, at which a wave is held well enough to grow; fewer than pi/2 cannot hold it
_HIGHEST = {2: 20, 3: 12}  # the degree that is raised to, by dimension
_FURTHER = {
    "steady": 0,
    "diffusion": 1,
    "waves": 4,
}  # first degrees on a plane; no indicator sees errors of phase add up
_HIGHEST_ALONE = 16  # for one field on one solid element, which has no faces within to pay for
_SMOOTH = 0.45  # the decay over two degrees, below which raising them pays
_MOST_ENTRIES = 1.6e8  # of a matrix and its factors, which keeps a solve under 2 GB
_CHEAP = {1: 1200, 2: 600, 3: 400}  # unknowns, up to which a solve costs little more than its set-up
_WIDESPREAD = 0.45  # the share of the domain that must be flagged for a higher degree to be tried while it is cheap
_MOST = {"steady": 0.55, "diffusion": 0.3, "waves": 0.1}  # and that of the elements later; in time, the flags move on
_WIDEST = 190  # unknowns of an element on a plane, past which more elements are cheaper
_SLIVERS = 0.02  # the share of the domain whose elements may be too thin for the degree
# A refinement aims at this share of the allowed error: in time, so that the next is some way off.
_GOAL_IN_TIME, _GOAL_STEADY = 0.4, 0.55
# Tolerances, for the indicators of the solve before the check, whose error is a third of that one's or less. In
# bending there is none to spare, since errors spread further than the indicators show.
_SLACK = 2.0


class Discretiser:
    """`system` makes systems that are more than local. `degree` is the first, and steps in time keep it."""

    slack, split = 1.0, False
    pattern = 0.0  # half waves across the domain, of the finest instability that a run has shown

    def __init__(
        self, weak: WeakForm, breakpoints: Breakpoints, tol: float, system: Any = None, degree: int | None = None
    ) -> None:
        self.system = system
        self.weak, self.breakpoints, self.geometry = (
            weak,
            breakpoints,
            Geometry(weak.form, weak.dimension > 1 and system is None),
        )
        digits, order = -math.log10(tol), max(q for _, _, q in [(0, 0, 0), *weak.cauchy]) + 1
        self._kind = "steady" if weak.form.time is None else "diffusion" if weak.parabolic else "waves"
        first = {1: 5 + 1.2 * digits, 2: 2 + digits + _FURTHER[self._kind], 3: 2.5 + 0.75 * digits}[weak.dimension]
        self._degree = (degree or min(round(first), 16)) + max(order - 2, 0)
        self._held = degree is not None and weak.form.time is not None
        self._goal = _GOAL_STEADY if weak.form.time is None else _GOAL_IN_TIME
        self.slack = _SLACK if weak.dimension > 1 and system is None and weak.safety == 1 else 1.0
        self.split = weak.dimension > 1 and system is None and weak.separate
        self._knots: list[np.ndarray] = []

    def first(self, setting: ParameterValues) -> GalerkinOperator:
        breaks, knots = ([each[axis] for axis in self.weak.form.space] for each in self.breakpoints.at(setting))
        self._knots = knots
        for axis in np.flatnonzero(self.geometry.powers):  # so that a radius weights each element about evenly
            breaks[axis] = np.union1d(breaks[axis], self.geometry.model.high[axis] / 2)
        return self.fitted(breaks, self.breakpoints.features, setting)

    def fitted(self, breaks: list[np.ndarray], features: Features, setting: ParameterValues) -> GalerkinOperator:
        """On the coarsest mesh that ends at the breaks and sees the features."""
        form, domain = self.weak.form, self.geometry.model
        features = features.without(form.time)

        def around(low: np.ndarray, high: np.ndarray) -> tuple[int, float] | None:
            box = np.array([form.low, form.high])
            box[:, form.space] = low, high
            return (
                (form.space.index(cut[0]), cut[1])
                if (cut := features.cut(*box))
                else self.geometry.landmarks.cut(low, high)
            )

        elements = self.geometry.elements(self.geometry.first_mesh(self.geometry.low, domain.high, breaks, around))
        return self.operator(elements, self._degree, self.breakpoints.loads(setting))

    def operator(self, elements: Elements, degree: int, loads: list[float]) -> GalerkinOperator:
        weak = self.weak
        # Products of three polynomials need half as many points again; in more dimensions part of that must do.
        extra = 2 if weak.linear else 1 + (degree + 1) // 2 if weak.dimension == 1 else 2 + degree // 5
        basis = total_degree(weak.dimension, degree, degree + extra - (weak.dimension == 3))
        return GalerkinOperator(weak, Space(self.geometry, elements, basis, loads))

    def resolving(self, operator: GalerkinOperator) -> GalerkinOperator:
        """An operator that can hold the `pattern`, whose seed may be too faint for any indicator to see."""
        space, mesh = operator.space, operator.space.elements.mesh
        longest = (mesh.high - mesh.low) * space.degree / (PER_HALF_WAVE * self.pattern + 1e-9)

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
        return self.operator(space.elements, space.degree + ENRICHMENT, space.loads)

    def finer(self, operator: GalerkinOperator, indicators: Indicators) -> GalerkinOperator | None:
        """The operator of a higher degree or on more elements; None if there can be neither."""
        space, flagged = operator.space, indicators.flagged(self._goal)
        if not flagged.any():
            return None
        raised = space.degree if self._held else self._raised(space, indicators, flagged)
        if raised > space.degree and self.fits(space.count, raised):
            return self.operator(space.elements, raised, space.loads)
        cutters = indicators.cutters(flagged, self._knots, self.weak.form.time is None)
        if not cutters:
            return None
        elements = self.geometry.elements(space.elements.mesh.refined(cutters), space.elements)
        if self.weak.dimension == 3 and space.count == 1 and len(elements) > 4:
            return self.operator(elements, max(self._degree, space.degree * 3 // 4), space.loads)  # as fine, and more
        # A degree that was raised while that was cheap is wasted on the many small elements around a singularity.
        singular = (
            indicators.decay(flagged) > _SMOOTH / 2
            and len(elements) * self._coupled * space.modes > _CHEAP[self.weak.dimension]
        )
        degree = (
            min(space.degree, self._degree + 1)
            if singular and self.weak.form.time is None and not (self.weak.dimension == 3 and len(space.cut))
            else space.degree
        )
        if not self.fits(len(elements), degree):
            return None
        return self.operator(elements, degree, space.loads)

    def _raised(self, space: Space, indicators: Indicators, flagged: np.ndarray) -> int:
        """The next degree, where the error is everywhere and falls fast enough with it; else the present one."""
        dimension, decay = self.weak.dimension, indicators.decay(flagged)
        # In a curved solid, cuts cannot follow a layer along the surface, and polynomials can.
        curved = space.elements.cut.all() and space.count == 1 and dimension == 3
        if dimension == 1 or (decay > _SMOOTH and not curved) or indicators.singular:
            return space.degree
        if space.shares[space.degrees < space.degree].sum() > _SLIVERS:
            return space.degree
        highest = _HIGHEST_ALONE if dimension == 3 and space.count * self._coupled == 1 else _HIGHEST[dimension]
        needed = 2 * math.ceil(math.log(self._goal / indicators.total) / math.log(min(decay, _SMOOTH)))
        degree = min(space.degree + min(needed, 12 // dimension), highest)
        cheap = space.count * self._coupled * math.comb(degree + dimension, dimension) <= _CHEAP[dimension]
        if cheap and indicators.shares[flagged].sum() > _WIDESPREAD:
            return degree
        if dimension == 2:
            dear = self._coupled * math.comb(space.degree + 4, 2) > _WIDEST
        else:  # two degrees cost more than cutting whole elements does
            dear = not space.elements.cut[flagged].any() and decay > _SMOOTH / 4
        return min(space.degree + 2, highest) if flagged.mean() > _MOST[self._kind] and not dear else space.degree

    @property
    def _coupled(self) -> int:
        """The fields that are factorised together."""
        return 1 if self.split else self.weak.fields

    def fits(self, count: int, degree: int, whole: bool = False) -> bool:
        """Whether the check of higher degree, which follows every solve, would fit in memory, split or `whole`."""
        dimension, fields = self.weak.dimension, self.weak.fields
        block = (
            fields * (fields if whole else self._coupled) * math.comb(degree + ENRICHMENT + dimension, dimension) ** 2
        )
        fill = {1: 12.0, 2: 5 + 2.2 * math.log2(count), 3: 7 + 3 * count ** (1 / 3)}[dimension]
        return count * block * min(fill + 2 * dimension + 1, 2 * count + 2) < 2 * _MOST_ENTRIES and count < 6000
