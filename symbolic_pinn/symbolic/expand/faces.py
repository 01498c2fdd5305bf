"""Tests that single out a flat face of the boundary, as `y > 0.999999` does, read as that face."""

import math
from dataclasses import replace

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.symbolic.expr.algebra import compare, logic, rounded, substitute
from symbolic_pinn.symbolic.expr.nodes import facts
from symbolic_pinn.symbolic.features.enclosure import Enclosure
from symbolic_pinn.symbolic.model import Place

_SLIVER = 1.001e-5  # of an extent: a test that changes this near to an end is written to allow for rounding
_ON = 1e-12  # of an extent: a point this near to an end is on it

Face = tuple[int, float]


def with_faces(scope: Scope, place: Place) -> Place:
    """The place with such tests moved to the faces themselves, and pinned to the face if it lies on one."""
    if not place.boundary or place.on is not None or any(axis in scope.space for axis, _ in place.pinned):
        return place
    tests: dict[Face, sympy.Basic] = {}
    moved = {test: _at_ends(scope, test, tests) for test in facts(place.where).switches if test.is_Relational}
    where = substitute(place.where, moved.get) if tests else place.where
    parts = sympy.And.make_args(where)
    faces = [face for face, test in tests.items() if test in parts]
    if len(faces) > 1:  # a corner, whose size matters
        return place
    if not faces:
        return replace(place, where=where)
    rest = logic(sympy.And, *(part for part in parts if part != tests[faces[0]]))
    return replace(place, pinned=tuple(sorted([*place.pinned, *faces])), boundary=False, where=rest)


def _at_ends(scope: Scope, test: sympy.Basic, tests: dict[Face, sympy.Basic]) -> sympy.Basic | None:
    """A test of one coordinate that has one outcome but for slivers at flat ends, as a test for those ends."""
    symbol, *others = facts(test).symbols or [None]
    if others or (axis := scope.axis_of.get(symbol)) not in scope.space:
        return None
    c = scope.coordinates[axis]
    if math.isnan(c.low) or c.periodic or any(end is not None for end in c.ends):
        return None
    margin = _SLIVER * (c.high - c.low)
    starts, stops = np.array([[c.low + margin, c.low, c.high], [c.high - margin, c.low, c.high]])
    surely, possibly = Enclosure([test])({symbol: (starts, stops)})[0]
    ends = [end for end, holds in zip((c.low, c.high), surely[1:], strict=True) if holds != surely[0]]
    if surely[0] != possibly[0] or not ends or not all(_is_face(scope, axis, end) for end in ends):
        return None
    for end in ends:
        inward = _ON * (c.high - c.low) * (1 if end == c.low else -1)
        tests[axis, end] = compare(symbol, "<=" if end == c.low else ">=", rounded(end + inward))
    on_face = logic(sympy.Or, *(tests[axis, end] for end in ends))
    return logic(sympy.Not, on_face) if surely[0] else on_face


def _is_face(scope: Scope, axis: int, end: float) -> bool:
    """A centre, an axis or a pole is none, and neither is the top of a round shape."""
    frame = scope.frame
    if frame.system != "cartesian" and frame.volume.xreplace({scope.symbols[axis]: S(end)}).evalf(chop=True) == 0:
        return False
    return scope.shape is None or bool(np.isclose(scope.shape.planes()[scope.space.index(axis)], end, 1e-12, 0).any())
