"""The narrow features that even collocation points would miss: peaks, pulses, patches and thin layers."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import sympy

from symbolic_pinn.ir.features import FormFeatures
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.constraints import Constraint
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.features.found import NARROW, shares


class NarrowBoxes:
    """Boxes around the features of each constraint."""

    def __init__(self, form: Form) -> None:
        self.form, self._features, self._extent = form, FormFeatures(form), np.array([form.low, form.high])

    def of(self, constraint: Constraint, scalars: Mapping[sympy.Basic, float]) -> np.ndarray:
        """(K, 2, coordinates). The equations must also hold where a condition's feature enters the domain."""
        found = [self._extent[None][:0]]
        if constraint.kind in ("equation", "boundary", "initial"):
            found += [self._features.of(block, scalars).boxes for block in constraint.blocks]
        if constraint.kind == "equation":
            conditions = self.form.of_kind("boundary", "initial")
            found += [self._thickened(self._features.of(block, scalars).boxes) for block in conditions]
            found += self._thin_materials()
        return np.unique(np.concatenate(found), axis=0)

    def _thickened(self, boxes: np.ndarray) -> np.ndarray:
        """A box on a face reaches as far inward as it is wide."""
        sides = shares(boxes, self._extent)
        depth = np.where(sides > 0, sides, 1.0).min(axis=1, keepdims=True) * (sides == 0) * np.ptp(self._extent, axis=0)
        return np.clip(boxes + depth[:, None] * np.array([[-1], [1]]), *self._extent)

    def _thin_materials(self) -> list[np.ndarray]:
        parts = [part for part in places.materials(self.form) if not part.is_empty] if self.form.regions else []
        boxes = np.tile(self._extent, (len(parts), 1, 1))
        for box, part in zip(boxes, parts, strict=True):
            box[:, self.form.space] = part.bounds
        return [boxes[shares(boxes, self._extent).prod(axis=1) < NARROW]]
