"""Error indicators along each axis of a tensor-product space."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from symbolic_pinn.solver.spectral.tensor.space import along
from symbolic_pinn.solver.spectral.tensor.terms import SeparableTerms

_NEXT_BAND = 0.4  # the weight of the second highest band, since by symmetry the highest alone may vanish
# What two more bands leave of an axis's indicator, as a multiple of its decay over the last two, and in range.
_LEFT, _LEFT_RANGE = 2.5, (0.3, 1.5)
_NEGLIGIBLE = 0.03  # of the allowed error


class AxisIndicators:
    """For (times, size) states and an `allowed` error for each field.

    `errors` is each axis's part of the error, as a multiple of what is allowed, and `decays` the factor by which its
    modes fall over two bands. It counts the highest modes, the misfits of the conditions, and the response to what
    the modes miss of the pointwise terms and the boundary data.
    Above its `needed` degree an axis's modes are negligible.
    """

    polluted = 0.0

    def __init__(self, terms: SeparableTerms, times: np.ndarray, y: np.ndarray, allowed: np.ndarray) -> None:
        self._terms, self._times, self._y, space = terms, times, y, terms.space
        own = y.reshape(len(y), -1, space.modes)
        energy = (allowed**-2 @ np.einsum("tfm,tfm->fm", own, own) / len(y)).reshape(space.shape)
        energy.flat[0] = 0.0
        others = [tuple(np.delete(np.arange(energy.ndim), index)) for index in range(energy.ndim)]
        lines = list(zip(space.axes, (energy.sum(rest) for rest in others), strict=True))
        bands = np.array([np.bincount(axis.depths, line, 4)[:4] for axis, line in lines])
        self.needed = [
            int(axis.degrees[np.cumsum(line[::-1])[::-1] > _NEGLIGIBLE**2].max(initial=0)) for axis, line in lines
        ]
        self.decays = np.sqrt(bands[:, :2].sum(axis=1) / (bands[:, 2:].sum(axis=1) + 1e-300))
        misfits, missed = self._on_walls()
        squares = bands[:, 0] + _NEXT_BAND**2 * bands[:, 1] + misfits @ allowed**-2
        squares *= np.clip(_LEFT * self.decays, *_LEFT_RANGE) ** 2
        self.errors = np.sqrt(np.maximum(squares, np.nan_to_num(missed + self._within()) @ allowed**-2))
        self.total = self.unresolved = math.hypot(*self.errors)

    def _on_walls(self) -> tuple[np.ndarray, np.ndarray]:
        """(axes, fields) mean squares of the layers that the misfits stand for, and that missed data would cause."""
        terms, space = self._terms, self._terms.space
        own = self._y.reshape(len(self._y), -1, *space.shape)
        misfits, missed = np.zeros((2, len(space.axes), own.shape[1]))
        degrees = np.array([axis.degree + 1 for axis in space.axes])
        for wall in terms.walls:
            face, stretch = wall.condition, space.stretch[0, wall.condition.axis]
            misfit, count = along(own[:, face.field], wall.trace[None], face.axis), 1 + space.axes[face.axis].mirrored
            if face.data:
                misfit += terms.data(wall, self._times)
                lacking = space.unresolved(partial(terms.evaluate, face.data, times=self._times), face[:2])
                waves = degrees * space.stretch[0]
                response = np.minimum(stretch / waves, 1.0) / (abs(wall.value) + abs(wall.slope) * waves) ** 2
                missed[:, face.field] += count * lacking.mean(axis=(1, 2)) * response
            depth = 1 / degrees[face.axis] ** 2
            size = abs(wall.value) + abs(wall.slope) * stretch / 2 / depth
            misfits[face.axis, face.field] += count * np.vdot(misfit, misfit) / len(own) * depth / size**2
        return misfits, missed

    def _within(self) -> np.ndarray:
        """(axes, fields) mean squares of the response to the missed terms, were they just beyond the highest mode."""
        terms, space, rows = self._terms, self._terms.space, self._terms.separable.rows
        squares = np.zeros((len(space.axes), terms.weak.fields))
        if rows:
            lacking = space.unresolved(partial(terms.evaluate, terms.weak.volume, times=self._times, y=self._y))
            squares[:, rows] = lacking.mean(axis=1) / self._resistance()[:, rows] ** 2
        return squares

    def _resistance(self) -> np.ndarray:
        """(axes, fields): the least load for a unit response. A load may keep step with a wave for the whole span."""
        terms, space, form = self._terms, self._terms.space, self._terms.weak.form
        waves = np.array([axis.degree + 1 for axis in space.axes]) * space.stretch[0]
        even = np.arange(0, terms.factors.shape[2], 2)
        stiffness = np.vecdot(np.abs(terms.factors[..., even]), waves[:, None] ** even).T
        if form.time is None:
            return stiffness
        span, masses = form.scales.lengths[form.time], np.abs(np.diagonal(terms.masses, axis1=1, axis2=2))
        orders = np.array(terms.weak.rates)
        inertia = masses[orders, np.arange(len(orders))]
        frequency = (stiffness / inertia) ** (1 / orders) + 1 / span
        return np.where(orders == 1, stiffness, 0.0) + inertia * frequency ** (orders - 1) / span
