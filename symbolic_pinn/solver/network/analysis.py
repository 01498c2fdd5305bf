"""Reading from a `Form` what its network should be like."""

from __future__ import annotations

import itertools

import numpy as np
import sympy

from symbolic_pinn.geometry.primitives import Ellipse
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.network.ansatz import Ansatz, Face, lift, usual_degree, value_on
from symbolic_pinn.solver.network.coefficients import MANY_AXES, MOST_INPUTS, evaluated, faces_of, order_along
from symbolic_pinn.solver.network.singularities import Singularities, beside
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.calculus import total_derivative
from symbolic_pinn.symbolic.features.found import NARROW, Features, shares
from symbolic_pinn.symbolic.model import Place

_ANALYTIC = (sympy.Add, sympy.Mul, sympy.sin, sympy.cos, sympy.exp, sympy.tanh, sympy.sinh, sympy.cosh)


def _is_analytic(form: Form, expr: sympy.Basic) -> bool:
    if expr.is_Atom:
        return expr.is_number or expr in [c.symbol for c in form.coordinates]
    whole_power = expr.is_Pow and (expr.base.is_number or (expr.exp.is_Integer and expr.exp > 0))
    return (whole_power or isinstance(expr, _ANALYTIC)) and all(_is_analytic(form, part) for part in expr.args)


def _built_in(form: Form, field: int) -> list[Face]:
    """The faces of a box on which a field has smooth values, if those agree at its edges and repeat with it."""
    start = [] if form.time is None else faces_of(form, [form.time])[:1]
    values = {face: value_on(form, field, face) for face in [*start, *faces_of(form, form.space)]}
    faces = [face for face, value in values.items() if value is not None and _is_analytic(form, value)]
    if not faces or len(form.fields[field].axes) < len(form.coordinates):
        return []
    total, symbols = lift(form, field, faces), [c.symbol for c in form.coordinates]
    gaps = [(total.xreplace({symbols[axis]: sympy.Rational(end)}) - values[axis, end], 1.0) for axis, end in faces]
    for axis, c in enumerate(form.coordinates):
        slope = total
        for order in range(order_along(form, axis) + 1 if c.periodic else 0):
            ends = [slope.xreplace({c.symbol: sympy.Rational(end)}) for end in (c.low, c.high)]
            gaps.append((ends[0] - ends[1], (c.high - c.low) ** order))
            slope = total_derivative(slope, axis, symbols)
    points = places.sample(form, Place(), 16, np.random.default_rng(0)).points
    allowed = 1e-10 * form.scales.field_scale[field] + 1e-14 * abs(form.scales.field_shift[field])
    return faces if all((np.abs(evaluated(form, gap, points)) * size <= allowed).all() for gap, size in gaps) else []


def ansatz_for(form: Form, features: Features, sharp: Singularities, build_in: bool) -> Ansatz:
    axes, (broken, corners, thin, layers) = len(form.coordinates), sharp
    if axes >= MANY_AXES:
        return Ansatz(degree=usual_degree(axes))
    narrow = shares(features.boxes, features.extent)
    steps = {
        (axis, float(box[:, axis].mean()), float(np.ptp(box[:, axis])) / 4)
        for box, sides in zip(features.boxes, narrow, strict=True)
        for axis in np.flatnonzero((sides > 0) & (sides < NARROW)).tolist()
    }
    ramps = [(axis, float(at), order_along(form, axis)) for axis in range(axes) for at in features.breaks[axis]]
    steps, ramps = (  # type: ignore[assignment]
        [each for each in sorted(kind) if not form.coordinates[each[0]].periodic and each[2]][:MOST_INPUTS]
        for kind in (steps, ramps)
    )
    plain = build_in and form.shape is None and not (form.variants or broken or len(features.boxes) or len(corners))
    faces = [(field, *face) for field in range(len(form.fields)) if plain for face in _built_in(form, field)]
    polar = tuple((form.space[0], x, form.space[1], y) for x, y in (beside(form, corner) for corner in corners))
    time = form.time if broken else None
    return Ansatz(time, tuple(layers), (*steps, *thin), tuple(ramps), polar, 0, tuple(faces), _poles(form, features))


def _poles(form: Form, features: Features) -> tuple[tuple[float, ...], ...]:
    """Round holes, and peaks that are narrow along all of space. Around either, a field is like a point source's."""
    space, shape, found = form.space, places.space_shape(form), []
    if len(space) not in (1, 2, 3) or form.variants or any(form.coordinates[axis].periodic for axis in space):
        return ()
    assert shape is not None
    for leaf in shape.leaves:
        if (
            len(space) > 1
            and isinstance(leaf, Ellipse)
            and shape.level(np.array([leaf.centre]))[0] > min(leaf.radii) / 2
        ):
            found.append((min(leaf.radii), 0.0, np.array(leaf.centre)))
    peaks = features.boxes[(shares(features.boxes, features.extent)[:, space] < NARROW).all(axis=1)][..., space]
    for box in sorted(peaks, key=lambda box: np.ptp(box, axis=0).max()):
        size = float(np.ptp(box, axis=0).max()) / 4
        if size and all(np.abs(box.mean(axis=0) - centre).max() > 2 * size for *_, centre in found):
            found.append((size, size, box.mean(axis=0)))
    poles = ((size, core, *itertools.chain(*zip(space, at.tolist(), strict=True))) for size, core, at in found)
    return tuple(poles)[:MOST_INPUTS]
