"""Boxes on which the given factors of integrals over space are resolved.

No indicator sees the error of such an integral: the fields may be smooth however narrow or wavy their weight is.
"""

from __future__ import annotations

import numpy as np

from symbolic_pinn.ir.features import expressions_by_place
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.nonlocal_terms import SpaceIntegral, nonlocal_terms
from symbolic_pinn.solver.kernels import ParameterValues, site_values
from symbolic_pinn.solver.spectral.space.basis import gauss
from symbolic_pinn.symbolic.expr.atoms import jet_of
from symbolic_pinn.symbolic.expr.nodes import facts
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.features.found import Features

_POINTS = 8  # along an axis; an element has about as many at a loose tolerance, and more at a tight one
_ACCURACY = 1e-5  # of each box's integral, relative to that of the integrand's size over the domain
_MOST_BOXES = 128
_MOST_AXES = 3


def resolving_boxes(form: Form, features: Features, setting: ParameterValues) -> np.ndarray:
    """(K, 2, coordinates) boxes within the cells that the `features` make. Integrands with a jump get none."""
    found, space = [features.boxes[:0]], {form.coordinates[axis].symbol for axis in form.space}
    exprs = [expr for each in expressions_by_place(form).values() for expr in each] if form.nonlocal_terms else []
    for term in nonlocal_terms(form, exprs) if len(form.space) <= _MOST_AXES else ():
        smooth = not facts(term.operand).switches and not term.operand.is_polynomial(*space)
        if isinstance(term, SpaceIntegral) and smooth and not term.place.boundary:
            axes = [axis for axis in form.space if axis not in dict(term.place.pinned)]
            found += [_halved(_Rule(form, term, axes, setting), features.without(form.time))] if axes else []
    return np.concatenate(found)


class _Rule:
    """Gauss's rule for an operand along some axes, with every field at a typical value."""

    def __init__(self, form: Form, term: SpaceIntegral, axes: list[int], setting: ParameterValues) -> None:
        self.form, self.axes, self._pinned, self._setting = form, axes, term.place.pinned, setting
        self._program, levels = Program([term.operand]), form.scales.field_shift + form.scales.field_scale
        self._given = {symbol: levels[jet.field] if (jet := jet_of(symbol)) else 1.0 for symbol in self._program.inputs}
        nodes, weights = gauss(_POINTS)
        index = np.indices((_POINTS,) * len(axes)).reshape(len(axes), -1).T
        self._shares, self._weights = (nodes[index] + 1) / 2, weights[index].prod(axis=1)

    def __call__(self, boxes: np.ndarray) -> np.ndarray:
        """The integral over each box."""
        sides = np.ptp(boxes, axis=1)[:, self.axes]
        points = np.repeat(boxes.mean(axis=1)[:, None], len(self._shares), axis=1)
        points[..., self.axes] = boxes[:, :1, self.axes] + sides[:, None] * self._shares
        for axis, value in self._pinned:
            points[..., axis] = value
        site = site_values(self.form, points.reshape(-1, points.shape[2]), 0, None)
        values = self._program(self._given | site | self._setting.scalars, self._setting.functions)[0]
        values = np.nan_to_num(np.broadcast_to(values, points[..., 0].size), posinf=0.0, neginf=0.0)
        return values.reshape(len(boxes), -1) @ self._weights * sides.prod(axis=1)


def _halved(rule: _Rule, features: Features) -> np.ndarray:
    """Halves each cell along its worst axis, until that changes its integral no more."""
    boxes, found, total = features.cells(*features.extent), features.boxes[:0], 0.0
    while len(boxes) and len(found) + 2 * len(boxes) <= _MOST_BOXES:
        halves = np.tile(boxes, (len(rule.axes), 2, 1, 1, 1))
        for along, axis in zip(halves, rule.axes, strict=True):
            along[0, :, 1, axis] = along[1, :, 0, axis] = boxes[:, :, axis].mean(axis=1)
        parts = rule(halves.reshape(-1, *boxes.shape[1:])).reshape(halves.shape[:3])
        changes, total = np.abs(parts.sum(axis=1) - rule(boxes)), max(total, np.abs(parts).sum(axis=(1, 2)).max())
        rough = np.flatnonzero(changes.max(axis=0) > _ACCURACY * total)
        boxes = halves[changes.argmax(axis=0)[rough], :, rough].reshape(-1, *boxes.shape[1:])
        found = np.concatenate([found, boxes])
    return found
